"""Every kind of function gives the same draws."""

import ctypes

import cffi
import numba
import numpy as np
import pytest
from scipy import LowLevelCallable

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from fastmcmc.proposals import RandomWalk

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
DOUBLES = ctypes.POINTER(ctypes.c_double)


def plain(x):
    return -0.5 * (x[0] - 3) ** 2 - abs(x[1])


def run(log_prob, x0=(1, 1), **options):
    kernel = Metropolis(RandomWalk(2))
    return fm.sample(log_prob, x0, kernel=kernel, warmup=0, draws=100, seed=1, **options)


def with_numba():
    @numba.cfunc("float64(intp, CPointer(float64))")
    def log_prob(n, x):
        return -0.5 * (x[0] - 3) ** 2 - abs(x[n - 1])

    return log_prob


def with_ctypes():
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, DOUBLES)(lambda n, x: plain(x[:n]))


def with_cffi():
    return cffi.FFI().callback("double(int, double *, void *)", lambda n, x, _: plain(x))


def with_data(centre=ctypes.c_double(3)):  # noqa: B008 (it must outlive the call)
    @ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, DOUBLES, ctypes.c_void_p)
    def log_prob(n, x, data):
        value = -0.5 * (x[0] - ctypes.cast(data, DOUBLES)[0]) ** 2 - abs(x[1])
        x[0] = 99  # must not move the chain
        return value

    return LowLevelCallable(log_prob, ctypes.cast(ctypes.pointer(centre), ctypes.c_void_p))


@pytest.mark.parametrize("make", [with_numba, with_ctypes, with_cffi, with_data])
def test_c_functions(make):
    result = run(make())
    assert result.native
    np.testing.assert_array_equal(result.draws, run(plain, native=False).draws)


def test_a_c_function_of_another_type_is_refused():
    with pytest.raises(TypeError, match=r"got 'double \(double\)'"):
        run(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs))
    with pytest.raises(ValueError, match="args is for Python functions"):
        run(with_ctypes(), args=(1,))


def test_traced_and_vectorised_functions():
    expected = run(plain, native=False)
    for result in run(plain, native=True), run(lambda x: plain(x.T), vectorized=True):
        np.testing.assert_array_equal(result.draws, expected.draws)
        np.testing.assert_allclose(result.log_prob, expected.log_prob, rtol=1e-12)


def test_a_vectorised_function_with_names_and_extras():
    def log_prob(p):
        return plain([p["a"], p["b"][:, 0]]), {"both": np.column_stack([p["a"], p["b"]])}

    result = run(log_prob, {"a": 1, "b": [1]}, vectorized=True)
    np.testing.assert_array_equal(result["both"], run(plain).draws)
    with pytest.raises(ValueError, match="one number for each of the 8 points"):
        run(lambda x: -np.sum(x**2), vectorized=True)


def test_a_function_may_keep_or_change_its_point():
    kept = []

    def log_prob(x):
        kept.append(x)
        x -= [3, 0]
        return -0.5 * x[0] ** 2 - abs(x[1])

    np.testing.assert_array_equal(run(log_prob).draws, run(plain).draws)
    assert len({x[0] for x in kept}) > 790


def test_extras_must_keep_their_names():
    with pytest.raises(ValueError, match="same extra outputs"):
        run(lambda x: (plain(x), {"a" if x[0] < 4 else "b": 1.0}), native=False)
