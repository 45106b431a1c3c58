import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from fastmcmc.proposals import RandomWalk

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def bell(x):
    return -0.5 * np.sum(x**2)


def draws(log_prob=bell, x0=(1.0, 2.0), **options):
    return fm.sample(log_prob, x0, **({"draws": 30, "seed": 1} | options)).draws


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "x0",
    [
        [1, 2],
        np.array([1, 2]),
        np.float32([1, 2]),
        pd.Series([1.0, 2.0], index=["a", "b"]),
        read_only(np.array([1.0, 2.0])),
        np.array([1.0, 0, 2.0])[::2],
        [[1.0, 2.0]],
    ],
)
def test_any_form_of_x0(x0):
    np.testing.assert_array_equal(draws(x0=x0), draws())


@pytest.mark.parametrize("form", [int, np.int32, np.float32, np.array, lambda v: np.array([v])])
@pytest.mark.parametrize("native", [False, None])
def test_any_form_of_value(form, native):
    def steps(x):
        return -np.floor(np.sum(x**2))

    options = {"kernel": Metropolis(RandomWalk(1)), "warmup": 0, "native": native}
    np.testing.assert_array_equal(
        draws(lambda x: form(steps(x)), **options), draws(steps, **options)
    )


@pytest.mark.parametrize(
    "bounds",
    [
        np.array([[0, np.inf], [-np.inf, 5]]),
        {"a": (0, None), "b": [None, 5]},
        Bounds([0, -np.inf], [np.inf, 5]),
        pd.DataFrame({"low": [0, -np.inf], "high": [np.inf, 5]}),
    ],
)
def test_any_form_of_bounds(bounds):
    expected = draws(bounds=[(0, None), (None, 5)])
    np.testing.assert_array_equal(draws(bounds=bounds, names=["a", "b"]), expected)


def test_every_kind_of_seed_repeats():
    sequence, generator = np.random.SeedSequence(5), np.random.default_rng(5)
    np.testing.assert_array_equal(draws(seed=sequence), draws(seed=sequence))
    state, first = generator.bit_generator.state, draws(seed=generator)
    assert not np.array_equal(draws(seed=generator), first)
    generator.bit_generator.state = state
    np.testing.assert_array_equal(draws(seed=generator), first)
    legacy = [draws(seed=np.random.RandomState(5)) for _ in range(2)]
    np.testing.assert_array_equal(*legacy)
    assert not np.array_equal(draws(seed=None), draws(seed=None))


@pytest.mark.parametrize("kernel", [None, Metropolis()])
@pytest.mark.parametrize(("warmup", "count", "chains"), [(0, 1, 1), (1, 7, 3), (19, 1, 9)])
def test_the_smallest_runs(kernel, warmup, count, chains):
    result = fm.sample(
        bell, 0.5, kernel=kernel, warmup=warmup, draws=count, chains=chains, keep_warmup=True
    )
    assert result.draws.shape == (chains, count, 1)
    assert result.warmup_draws.shape == (chains, warmup, 1)
    assert not result.converged
    assert "NOT converged" in str(result.summary())


def test_one_chain_converges():
    assert fm.sample(bell, [1.0], chains=1, seed=1).converged


def test_an_explicit_kernel_without_warm_up_starts_at_x0():
    x0 = np.array([[30.0, 1], [-30, 2]])
    found = draws(x0=x0, kernel=Metropolis(RandomWalk(1e-12)), warmup=0, draws=1)
    np.testing.assert_allclose(found[:, 0], x0, atol=1e-4)


@pytest.mark.parametrize("kernel", [None, Metropolis()])
@pytest.mark.parametrize("width", [0, 1e-4])
def test_starts_that_are_bunched_get_spread(kernel, width):
    x0 = 1 + width * np.random.default_rng(0).standard_normal((32, 2))
    first = fm.sample(bell, x0, kernel=kernel, keep_warmup=True, draws=1, seed=1).warmup_draws[:, 0]
    assert len(np.unique(first[:, 0].round(3))) > 28
    assert first.std(axis=0).min() > 0.5


@pytest.mark.parametrize("native", [False, None])
def test_dicts_names_and_extras(native):
    def log_prob(p, shift, *, scale):
        if p["s"] > 3:
            return -np.inf
        total = p["m"].sum()
        return bell(p["m"] - shift) - p["s"] / scale, {"total": total, "twice": 2 * p["m"][0]}

    result = fm.sample(
        log_prob,
        {"s": 1, "m": np.zeros((2, 3))},
        args=(4.0,),
        kwargs={"scale": 2},
        bounds={"s": (0, None)},
        native=native,
        draws=50,
        seed=1,
    )
    assert result.names[:3] == ["s", "m[0, 0]", "m[0, 1]"]
    assert result["m"].shape == (8, 50, 2, 3)
    np.testing.assert_allclose(result["total"], result["m"].sum(axis=(2, 3)))
    np.testing.assert_allclose(result["twice"], 2 * result["m"][:, :, 0])
    own = -0.5 * ((result["m"] - 4) ** 2).sum(axis=(2, 3)) - result["s"] / 2
    np.testing.assert_allclose(result.log_prob, own)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result))["twice"], result["twice"])
    with pytest.raises(KeyError, match="total"):
        result["nothing"]


def test_a_start_is_found_from_bounds_alone():
    def log_prob(x):
        return bell(x - [95, 2e4]) if x[0] > 90 and x[1] > 1e4 else -np.inf

    result = fm.sample(log_prob, bounds=[(0, 100), (0, None)], seed=1)
    assert result.converged
    np.testing.assert_allclose(result.draws.mean(axis=(0, 1)), [95, 2e4], atol=0.3)
    with pytest.raises(ValueError, match="not finite at any of"):
        fm.sample(lambda x: -np.inf, bounds=[(0, 1)])


def test_a_start_on_a_bound_and_bounds_that_stand_for_infinity():
    def log_prob(x):
        return np.log(x[0]) - x[0] + bell(1e6 * x[1:])

    result = fm.sample(
        log_prob, [0, 0, 0], bounds=[(0, 1e300), (-1e30, 1e30), (-1e12, None)], seed=1
    )
    assert result.converged
    np.testing.assert_allclose(result.draws.std(axis=(0, 1)), [2**0.5, 1e-6, 1e-6], rtol=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (0, 1)], "names": ["a", "s"]}, r"x0\[1\] \(s\) is 2.0, outside"),
        ({"bounds": [(0, 1)]}, "each of the 2 parameters"),
        ({"bounds": (0, 5)}, r"must be a pair"),
        ({"bounds": [(3, 0), (0, 5)]}, "low < high"),
        ({"bounds": {"q": (0, 1)}}, r"bounds names \['q'\]"),
        ({"bounds": fm.Simplex()}, "outside its bounds"),
        ({"x0": [0.5, 0.2], "bounds": fm.Simplex()}, "sums to 0.7"),
        ({"x0": [2, 1], "bounds": fm.Ordered()}, "above the one before"),
        ({"x0": [0.5, 1], "bounds": fm.Integer()}, "declared Integer"),
        ({"x0": [1, np.nan]}, r"x0\[1\] is nan"),
        ({"x0": []}, "no parameters"),
        ({"x0": None}, "give a starting point"),
        ({"x0": ["a", "b"]}, "real numbers"),
        ({"x0": np.zeros((3, 2)), "chains": 4}, "3 points, but chains is 4"),
        ({"names": ["a"]}, "names has 1 entries"),
        ({"names": ["a", "a"]}, "must differ"),
        ({"draws": 0}, "draws must be at least 1"),
        ({"chains": 2.5}, "whole number"),
        ({"target_ess": -1}, "target_ess must be positive"),
        ({"args": np.ones(3)}, "args must be a tuple"),
        ({"kernel": RandomWalk()}, r"Metropolis\(proposal\)"),
        ({"kernel": Metropolis(), "gradient": lambda x: -x}, "does not use one"),
        ({"kernel": Metropolis(), "mode_search": 3}, "does not look for modes"),
        ({"native": True, "vectorized": True}, "native=True traces"),
        ({"log_prob": lambda x: -np.inf}, r"-inf at the starting point x\[0\]=1.0, x\[1\]=2.0"),
        ({"log_prob": lambda x: np.nan}, "nan at the starting point"),
        ({"log_prob": lambda x: -(x**2)}, "is a sum missing"),
        ({"log_prob": lambda x: None}, "got None"),
        ({"log_prob": lambda x: (0.0, 1.0)}, "got a tuple of float, float"),
        ({"log_prob": lambda x: (0.0, {"x": 1.0})}, "names of their own"),
        ({"log_prob": lambda x: bell(x / 1e200), "x0": [1e200, 0]}, "Sample its log"),
        ({"log_prob": 3}, "must be a function"),
        ({"draws": 10**10}, "more than max_memory"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        draws(**options)


def test_a_tuned_kernel_is_reusable_with_the_same_bounds_only():
    tuned = fm.sample(bell, [1.0], bounds=[(0, None)], seed=1).kernel
    assert fm.sample(bell, [1.0], bounds=[(0, None)], kernel=tuned, seed=2).converged
    with pytest.raises(ValueError, match="give the same bounds"):
        fm.sample(bell, [1.0], kernel=tuned)
