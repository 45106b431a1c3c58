"""Each primitive against NumPy and SciPy, which are called directly and not through the graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, special

import fastmcmc.tracing.graph as g
from fastmcmc.tracing.compiler import Program
from fastmcmc.tracing.graph import special as derivatives
from fastmcmc.tracing.graph.elementwise import UFUNCS
from tests.tracing.graph.checks import LANES, check, compiled, in_lanes, no_miss

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def check_array(build, reference, points, **options):
    """The array is an output, and a weighted sum of it is the value."""
    graph = g.Graph(points.shape[1])
    array = build(graph.position)
    assert array.shape == np.shape(reference(points[0]))
    weights = np.random.default_rng(1).uniform(0.5, 1.5, array.shape)
    program = Program(graph, g.Path([], g.total(array * weights), [array]), no_miss)
    check(
        program,
        lambda x: np.append(np.sum(reference(x) * weights), reference(x)),
        points,
        **options,
    )


EDGES = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -2.5, 1e-310, 1e-9, 720.0, -750.0, 3e7, 1e300]
EDGES += [np.inf, -np.inf, np.nan]
OWN = [ufunc for ufunc in UFUNCS if getattr(np, ufunc.__name__, None) is ufunc]


QUICK = [special.expit, special.log_expit, special.logit, special.erf, special.erfc, special.ndtr]
QUICK += [special.log_ndtr, np.hypot, np.reciprocal, np.radians, np.rad2deg]


@pytest.mark.parametrize("ufunc", [*OWN, *QUICK], ids=lambda f: f.__name__)
def test_special_values(ufunc):
    points = np.stack(np.meshgrid(*[EDGES] * ufunc.nin), -1).reshape(-1, ufunc.nin)
    points = np.vstack([points, RNG.normal(0, 5, (200, ufunc.nin))])
    program = compiled(
        lambda x: g.apply(ufunc, *(g.element(x, k) for k in range(x.size))), ufunc.nin
    )
    with np.errstate(all="ignore"):
        expected = ufunc(*points.T)
    for lanes in LANES:
        assert_allclose(in_lanes(program, lanes)(points)[:, -1], expected, rtol=3e-13, atol=1e-305)


@pytest.mark.parametrize("ufunc", [np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tanh])
def test_accuracy(ufunc):
    sizes = 10 ** RNG.uniform(-18, 2.8, 3000) * RNG.choice([-1, 1], 3000)
    points = np.hstack([sizes, 1 + sizes, 10 ** RNG.uniform(-320, 308, 1000), -0.0])[:, None]
    with np.errstate(all="ignore"):
        expected = ufunc(points)
    found = compiled(lambda x: g.apply(ufunc, x), 1)(points)[:, 1:]
    assert_allclose(found, expected, rtol=7e-16, atol=1e-323)


@pytest.mark.parametrize("ufunc", [special.erf, special.erfc, special.ndtr, special.log_ndtr])
def test_the_error_functions_far_into_their_tails(ufunc):
    points = np.hstack([np.linspace(-40, 40, 4001), 10 ** RNG.uniform(-20, 1, 500)])
    found, expected = compiled(lambda x: g.apply(ufunc, x), 1)(points[:, None])[:, 1], ufunc(points)
    assert (abs(found - expected) <= 4e-15 * (1 + points**2) * abs(expected) + 1e-308).all()
    if ufunc is not special.log_ndtr:
        assert ((found == 0) == (expected == 0)).all()


@pytest.mark.parametrize("ufunc", [special.gammaln, special.psi])
def test_the_gamma_family(ufunc):
    points = np.hstack([EDGES, RNG.normal(0, 5, 300), 10 ** RNG.uniform(-40, 40, 300)])
    points = points[points != 1e-310]  # SciPy's gammaln overflows on subnormal numbers
    for lanes in LANES:
        found = in_lanes(compiled(lambda x: g.apply(ufunc, x), 1), lanes)(points[:, None])[:, 1]
        assert_allclose(found, ufunc(points), rtol=1e-12, atol=3e-14)


@pytest.mark.parametrize("power", [3, -2, 7, -0.5, 1.5, -1.5, 2.5, 0.3, 40])
def test_constant_exponents(power):
    points = np.array(EDGES)[:, None]
    check(compiled(lambda x: x**power, 1), lambda x: x**power, points, gradients=0)
    check(compiled(lambda x: x**power, 1), lambda x: x**power, RNG.uniform(0.8, 1.2, (3, 1)))


SMOOTH = OWN + [getattr(np, name) for name in derivatives._NUMPY]
SMOOTH += [getattr(special._ufuncs, name) for name in derivatives._SCIPY if "[" not in name]


@pytest.mark.parametrize("ufunc", SMOOTH, ids=lambda f: f.__name__)
def test_derivatives(ufunc):
    """Every argument varies that has a derivative: the first as an array, the rest as scalars."""
    rules = derivatives._SCIPY.get(ufunc.__name__, ()) if ufunc not in OWN else ()
    fixed = [k for k, rule in enumerate(rules) if rule in (derivatives.UNKNOWN, None)]
    shift = 1.0 if ufunc is np.arccosh else 0.0
    points = shift + np.array([[0.21, 0.52, 0.83, 0.37], [0.74, 0.13, 0.45, 0.59]])

    def arguments(first, second):
        return [2.0 + k if k in fixed else second if k % 2 else first for k in range(ufunc.nin)]

    check_array(
        lambda x: g.apply(ufunc, *arguments(g.view(x, 0, (3,)), g.element(x, 3))),
        lambda x: ufunc(*arguments(x[:3], x[3])).astype(float),
        points,
    )


def test_an_unknown_derivative_leaves_the_value_native():
    program = compiled(lambda x: g.apply(special.gammainc, x, 1.5), 1)
    assert program.native
    assert not program.has_gradient
    check(program, lambda x: special.gammainc(x, 1.5), RNG.uniform(1, 2, (5, 1)), gradients=0)
    assert compiled(lambda x: g.apply(special.gammainc, 1.5, x), 1).has_gradient


def test_an_error_in_an_inner_loop_is_raised():
    program = compiled(lambda x: g.apply(special.loggamma, x), 1)
    with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
        program(np.zeros((1, 1)))


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.minimum])
def test_reductions(ufunc):
    points = RNG.permuted(np.tile(np.linspace(0.5, 1.5, 60), (9, 1)), axis=1)  # far from ties
    if ufunc is np.multiply:
        points[0, [3, 20, 21]] = 0.0
    shape = (2, 3, 10)
    for axis in [None, 0, 1, 2, (0, 2), (1, 2)]:
        check_array(
            lambda x, axis=axis: g.reduce(ufunc, g.reshape(x, shape), axis),
            lambda x, axis=axis: ufunc.reduce(x.reshape(shape), axis),
            points,
            gradients=2,
        )
    for axis in range(3):
        check_array(
            lambda x, axis=axis: g.accumulate(ufunc, g.reshape(x, shape), axis),
            lambda x, axis=axis: ufunc.accumulate(x.reshape(shape), axis),
            points,
            gradients=2,
        )


INDICES = RNG.integers(0, 12, 1500)
KNOTS = np.linspace(-1, 1, 7)
WEIGHTS = RNG.normal(size=1500)
ROWS = RNG.integers(0, 900, 1500)
ARRAYS = {
    "gather": (lambda x: g.take(x, INDICES), lambda x: x[INDICES]),
    "scatter": (
        lambda x: g.scatter_add(g.take(x, INDICES) * WEIGHTS, INDICES // 2, 9),
        lambda x: np.bincount(INDICES // 2, x[INDICES] * WEIGHTS, 9),
    ),
    "overlapping views": (
        lambda x: g.view(x * x, 1, (11,)) - g.view(x * x, 0, (11,)) * g.element(x * x, 0),
        lambda x: x[1:] ** 2 - x[:-1] ** 2 * x[0] ** 2,
    ),
    "concatenate": (
        lambda x: g.concatenate([g.element(x, 3), [1.0, 2.0], g.exp(x), 7.0, g.total(x)]),
        lambda x: np.hstack([x[3], 1.0, 2.0, np.exp(x), 7.0, x.sum()]),
    ),
    "broadcast": (
        lambda x: g.reshape(x, (12, 1)) * x + KNOTS[:, None, None],
        lambda x: x[:, None] * x + KNOTS[:, None, None],
    ),
    "sort": (lambda x: g.sort(g.reshape(x, (2, 6))), lambda x: np.sort(x.reshape(2, 6))),
    "argsort": (lambda x: x * g.argsort(x), lambda x: x * np.argsort(x)),
    "constant table": (
        lambda x: x * g.lookup(WEIGHTS, g.searchsorted(KNOTS, x)),
        lambda x: x * WEIGHTS[np.searchsorted(KNOTS, x)],
    ),
    "variable table": (
        lambda x: g.lookup(x, g.searchsorted(g.sort(x), WEIGHTS.round(), "right")),
        lambda x: x[np.searchsorted(np.sort(x), WEIGHTS.round(), "right").clip(0, 11)],
    ),
    "sparse": (
        lambda x: g.sparse_product(ROWS, INDICES, WEIGHTS, x, 900),
        lambda x: np.bincount(ROWS, WEIGHTS * x[INDICES], 900),
    ),
    "recurrence": (
        lambda x: g.recurrence(g.exp(x), 0.3 * g.view(x, 0, (3,))),
        lambda x: signal.lfilter([1], np.append(1, -0.3 * x[:3]), np.exp(x)),
    ),
    "any and all": (
        lambda x: (
            g.reduce(np.logical_or, g.reshape(x, (6, 2)) > 0, 1)
            + 2 * g.reduce(np.logical_and, g.reshape(x, (6, 2)) > 0, 1)
        ),
        lambda x: (x.reshape(6, 2) > 0).any(1) + 2.0 * (x.reshape(6, 2) > 0).all(1),
    ),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_moving_elements(name):
    check_array(*ARRAYS[name], np.random.default_rng(5).normal(size=(11, 12)))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "knots", [KNOTS, np.logspace(-3, 3, 50), [0, 0, 1, 1, 1, 2], [0, 1, np.inf]]
)
def test_searching_constant_knots(knots, side):
    points = np.hstack([EDGES, knots, np.nextafter(knots, -np.inf), RNG.normal(size=99)])[:, None]
    program = compiled(lambda x: g.searchsorted(knots, x, side), 1)
    check(program, lambda x: np.searchsorted(knots, x, side), points, gradients=0)


@pytest.mark.parametrize("length", [17, 24, 39, 1500])
def test_long_reductions(length):
    points = RNG.normal(size=(length + 3, length))[:40]
    points[np.arange(len(points)), -np.arange(len(points)) % length] = 9.0
    points[-1, 3] = np.nan
    for ufunc in (np.maximum, np.minimum):
        check_array(lambda x, ufunc=ufunc: g.reduce(ufunc, x), ufunc.reduce, points, gradients=0)


def test_single_precision():
    points = RNG.normal(size=(9, 3))
    check_array(g.to_float32, lambda x: x.astype(np.float32).astype(float), points, gradients=0)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((7, 5), (5,)),
        ((1003, 11), (11,)),
        ((11, 1003), (1003,)),
        ((1, 9), (9,)),
        ((5,), (5, 13)),
        ((6, 3), (3, 9)),
        ((2, 1, 7, 3), (3, 3, 2)),
        ((3,), (2, 3, 4)),
        ((30, 25), (25, 20)),
    ],
)
@pytest.mark.parametrize("varying", ["left", "right", "both"])
def test_matrix_products(left, right, varying):
    a, b = RNG.normal(size=left), RNG.normal(size=right)
    picks = RNG.integers(0, 4, left), RNG.integers(0, 4, right)

    def product(x, take, matmul):
        first = a if varying == "right" else a * take(x, picks[0])
        return matmul(first, b if varying == "left" else b + take(x, picks[1]))

    check_array(
        lambda x: product(x, g.take, g.matmul),
        lambda x: product(x, np.take, np.matmul),
        RNG.normal(size=(9, 4)),
    )


FACTORIZATIONS = {
    "cholesky": (lambda a, b: g.cholesky(a)[0], lambda a, b: np.linalg.cholesky(a)),
    "solve": (g.solve, np.linalg.solve),
    "solve transposed": (
        lambda a, b: g.solve(a, b, transposed=True),
        lambda a, b: np.linalg.solve(a.T, b),
    ),
    "solve a vector": (
        lambda a, b: g.solve(a, g.view(b, 0, a.shape[:1])),
        lambda a, b: np.linalg.solve(a, b.ravel()[: len(a)]),
    ),
    "inverse": (lambda a, b: g.inverse(a), lambda a, b: np.linalg.inv(a)),
    "inverse times": (lambda a, b: g.matmul(g.inverse(a), b), lambda a, b: np.linalg.inv(a) @ b),
    "times inverse": (
        lambda a, b: g.matmul(g.transpose(b), g.inverse(a)),
        lambda a, b: b.T @ np.linalg.inv(a),
    ),
    "slogdet": (
        lambda a, b: g.concatenate(g.slogdet(a)),
        lambda a, b: np.array(np.linalg.slogdet(a)),
    ),
}
for lower in (False, True):
    for flip in (False, True):
        FACTORIZATIONS[f"triangle {lower} {flip}"] = (
            lambda a, b, lower=lower, flip=flip: g.solve_triangular(
                a, b, lower=lower, transposed=flip
            ),
            lambda a, b, lower=lower, flip=flip: linalg.solve_triangular(a, b, int(flip), lower),
        )


@pytest.mark.parametrize("name", FACTORIZATIONS)
@pytest.mark.parametrize("n", [1, 6, 35])
def test_factorizations(name, n):
    rng = np.random.default_rng(n)
    base = (n + 3) * np.eye(n)
    if not name.startswith(("cholesky", "triangle")):
        base = base[rng.permutation(n)] * rng.choice([-1, 1], n)  # so that rows are swapped
    spread, picks, right = (
        rng.uniform(-1, 1, (n, n)),
        rng.integers(0, 3, (n, n)),
        rng.normal(size=(n, 2)),
    )
    build, reference = FACTORIZATIONS[name]
    points = rng.uniform(-1, 1, (9, 4))
    check_array(
        lambda x: build(base + spread * g.take(x, picks), right * g.element(x, 3)),
        lambda x: reference(base + spread * x[picks], right * x[3]),
        points,
    )
    if name not in ("cholesky", "inverse", "slogdet"):
        check_array(
            lambda x: build(base + spread, right * g.element(x, 3)),
            lambda x: reference(base + spread, right * x[3]),
            points,
        )


@pytest.mark.parametrize("n", [3, 40])
def test_failure_is_a_value(n):
    corner = np.zeros((n, n))
    corner[1, 1] = 1

    def failures(x):
        matrix = np.eye(n) + corner * g.element(x, 0)
        return g.cholesky(matrix)[1] + 2 * g.is_singular(matrix)

    points = np.array([[0.0], [-1.0], [-2.0], [np.nan], [5.0]])
    for lanes in LANES:
        assert in_lanes(compiled(failures, 1), lanes)(points)[:, 1].tolist() == [0, 3, 1, 1, 0]


def test_calling_a_target():
    inner = compiled(lambda x: g.total(g.exp(x) * KNOTS[:3]), 3)
    check(
        compiled(lambda x: g.square(g.call(inner, g.view(x * x, 1, (3,)))) + g.total(x), 4),
        lambda x: (np.exp(x[1:] ** 2) @ KNOTS[:3]) ** 2 + x.sum(),
        RNG.uniform(-1, 1, (11, 4)),
    )
