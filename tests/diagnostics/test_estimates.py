"""The diagnostics against ArviZ, and against what is known in closed form."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm, rankdata

from fastmcmc.diagnostics import columns, ess, mcse, mixing, rhat

with warnings.catch_warnings(action="ignore"):
    import arviz

OLD_ARVIZ = arviz.__version__.startswith("0.")
if OLD_ARVIZ:
    arviz.Numba.disable_numba()  # compiling would take longer than all these tests
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:(arviz|numpy|scipy)")


def autoregressive(rng, shape, correlation):
    return lfilter([1], [1, -correlation], rng.normal(size=shape), axis=1)


def repeating(rng, shape):
    moves = np.cumsum(rng.random(shape) < 0.25, axis=1)
    return np.take_along_axis(autoregressive(rng, (shape[0], shape[1] + 1), 0.6), moves, axis=1)


KINDS = {
    "independent": lambda rng, shape: rng.normal(size=shape),
    "antithetic": lambda rng, shape: autoregressive(rng, shape, -0.8),
    "slow": lambda rng, shape: autoregressive(rng, shape, 0.999),
    "repeating": repeating,
    "counts": lambda rng, shape: rng.poisson(3, shape) * 1.0,
    "stuck above counts": lambda rng, shape: np.where(
        np.arange(shape[1]) < 0.6 * shape[1], 9.0, rng.poisson(1, shape)
    ),
    "signed zeros": lambda rng, shape: np.round(rng.normal(size=shape)),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "apart": lambda rng, shape: rng.normal(np.arange(shape[0])[:, None], size=shape),
    "unequal scales": lambda rng, shape: rng.normal(0, 1 + np.arange(shape[0])[:, None], shape),
    "last bits": lambda rng, shape: np.where(
        rng.random(shape) < 0.2, rng.normal(0, 1e16, shape), 2**52 + rng.integers(99, size=shape)
    ),
}
# Quantiles of 101 draws fall exactly on a draw, where ArviZ 0.x and 1.x round to different sides.
ONE_CHAIN = (1, 101 if OLD_ARVIZ else 103)
SHAPES = [(2, 4), (3, 5), (40, 7), (2, 12), ONE_CHAIN, (4, 250), (3, 333), (2, 3501)]


def assert_agrees(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-12)


def split_rhat(x):
    # ArviZ refuses one chain, but will compare its halves.
    if len(x) > 1:
        return arviz.rhat(x)
    half = x.shape[1] // 2
    halves = np.array([x[0, :half], x[0, -half:]])
    both = halves, np.abs(halves - np.median(halves))
    scores = [norm.ppf((rankdata(each) - 3 / 8) / (each.size + 1 / 4)) for each in both]
    return max(arviz.rhat(each.reshape(2, half), method="identity") for each in scores)


def tail_ess(x):
    return arviz.ess(x, method="tail", prob=(0.05, 0.95))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_arviz(kind, shape):
    x = KINDS[kind](np.random.default_rng(shape), shape)
    expected = split_rhat(x), arviz.ess(x), tail_ess(x)
    assert_agrees(np.minimum(mixing(x), 1e9), np.minimum(expected, 1e9))
    assert_agrees((rhat(x), ess(x), ess(x, "tail")), mixing(x))
    for method in ("mean", "sd", "median"):
        assert_agrees(ess(x, method), arviz.ess(x, method=method))
        assert_agrees(mcse(x, method), arviz.mcse(x, method=method))
    for p in (0.01, 0.3, 0.999):
        assert_agrees(ess(x, "quantile", probability=p), arviz.ess(x, method="quantile", prob=p))
        assert_agrees(mcse(x, "quantile", probability=p), arviz.mcse(x, method="quantile", prob=p))


def test_ess_of_an_autoregression_is_known():
    # The estimate's relative error is about 2% here.
    x = autoregressive(np.random.default_rng(0), (4, 50_000), 0.8)
    assert ess(x, "mean") == pytest.approx(x.size * 0.2 / 1.8, rel=0.12)


def test_constant_missing_and_infinite_columns_leave_the_others_alone():
    x = np.random.default_rng(1).normal(size=(4, 101, 5))
    x[..., 0] = 0.1
    x[2, 50, 1] = np.nan
    x[1, 3, 2], x[0, 7, 2] = np.inf, -np.inf
    x[..., 3] = np.inf
    for column, found in enumerate(np.transpose(mixing(x))):
        y = x[..., column]
        assert_agrees(found, [arviz.rhat(y), arviz.ess(y), tail_ess(y)])
    assert np.isnan(mcse(x)).tolist() == [False, True, True, True, False]
    assert mcse(x)[0] == mcse(x, "sd")[0] == 0
    assert np.isnan(mcse(x[..., :2], "median")).tolist() == [False, True]


def test_chains_stuck_in_different_places_are_flagged():
    x = np.repeat([[0.1], [0.2], [0.7]], 100, axis=1)
    assert rhat(x) == np.inf
    assert ess(x) < 4


@pytest.mark.parametrize("shape", [(4, 3, 2), (4, 0, 2), (0, 10, 2), (4, 10, 0)])
def test_too_few_draws_give_nan(shape):
    x = np.random.default_rng(2).normal(size=shape)
    for found in (*mixing(x), mcse(x), mcse(x, "sd"), mcse(x, "median")):
        assert found.shape == shape[2:]
        assert np.isnan(found).all()


@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e200])
def test_units_do_not_matter(scale):
    x = autoregressive(np.random.default_rng(3), (4, 200), 0.7)
    assert_agrees(mixing(x * scale), mixing(x))
    for method in ("mean", "sd"):
        assert_agrees(mcse(x * scale, method) / scale, mcse(x, method))


def test_each_column_stands_alone_in_any_layout_batch_or_thread(monkeypatch):
    x = autoregressive(np.random.default_rng(4), (4, 2001, 38), 0.5)[::-1, 500:, ::2]
    x.flags.writeable = False
    alone = np.transpose([mixing(x[..., column].copy()) for column in range(19)])
    np.testing.assert_array_equal(mixing(x), alone)
    monkeypatch.setattr(columns, "THREAD_VALUES", 1000)
    np.testing.assert_array_equal(mixing(np.asfortranarray(x), workers=3), alone)
    np.testing.assert_array_equal(rhat(x[..., :6].reshape(4, -1, 2, 3)), alone[0, :6].reshape(2, 3))
    monkeypatch.setattr(columns, "BATCH_VALUES", 20_000)
    np.testing.assert_array_equal(mixing(x), alone)


def test_any_container_gives_the_same():
    x = np.random.default_rng(5).integers(9, size=(3, 40))
    for form in (x, x.tolist(), x.astype(np.float32), x.astype(">f8"), pd.DataFrame(x)):
        assert mixing(form) == mixing(x * 1.0)
    assert ess(pd.Series(x[0])) == ess(x[:1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ess(x, "blk"), "method must be one of"),
        (lambda x: mcse(x, "bulk"), "method must be one of"),
        (lambda x: ess(x, "quantile"), "between 0 and 1, got None"),
        (lambda x: mcse(x, "quantile", probability=95), "between 0 and 1, got 95"),
        (lambda x: ess(x, probability=0.5), "goes with"),
        (lambda x: rhat(1.0), "a single number"),
        (lambda x: rhat([[1, 2], [3]]), "array of real numbers"),
        (lambda x: rhat(np.broadcast_to(0.0, (4, 10**9))), "thin them"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones((2, 10)))
