"""Conjugate blocks against closed forms, and together in a joint test."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastmcmc as fm
from fastmcmc import blocks
from tests import battery
from tests.blocks.models import POSITIVE, assert_follows, assert_means, quiet_sample

Y = np.array([0.3, 2.1, 1.4, 0.8, 3.0, 1.1])
COUNTS = np.array([0, 3, 1, 2, 5, 0])
GROUPS = np.array([0, 1, 1, 0, 1, 0])


def draws_of(block, log_prob, start, bound=None, **options):
    options = {"warmup": 0, "draws": 600, "seed": 2, "bounds": {"x": bound}} | options
    kernel = fm.kernels.Gibbs({"x": block})
    return quiet_sample(lambda p: log_prob(p["x"]), {"x": start}, kernel=kernel, **options)["x"]


SCALARS = {
    "gamma-Poisson": (
        blocks.GammaPoisson(counts=COUNTS, exposure=Y, prior_shape=2, prior_rate=0.5),
        lambda x: np.sum(COUNTS * np.log(x) - x * Y) + np.log(x) - 0.5 * x,
        stats.gamma(2 + COUNTS.sum(), scale=1 / (0.5 + Y.sum())),
    ),
    "gamma rate": (
        blocks.GammaRate(observed=Y, shape=0.05, prior_shape=0.1, prior_rate=2),
        lambda x: np.sum(0.05 * np.log(x) - x * Y) - 0.9 * np.log(x) - 2 * x,
        stats.gamma(0.4, scale=1 / (2 + Y.sum())),
    ),
    "beta-binomial": (
        blocks.BetaBinomial(successes=COUNTS, trials=5, prior_a=0.5, prior_b=2),
        lambda x: 10.5 * np.log(x) + 20 * np.log1p(-x),
        stats.beta(11.5, 21),
    ),
    "normal mean": (
        blocks.NormalMean(observed=Y, variance=3, prior_mean=-1, prior_variance=0.5),
        lambda x: -np.sum((Y - x) ** 2) / 6 - (x + 1) ** 2,
        stats.norm((Y.sum() / 3 - 2) / 4, 0.5),
    ),
    "normal variance": (
        blocks.NormalVariance(observed=Y, mean=1, prior_shape=0, prior_scale=0),
        lambda x: -4 * np.log(x) - np.sum((Y - 1) ** 2) / (2 * x),
        stats.invgamma(3, scale=np.sum((Y - 1) ** 2) / 2),
    ),
}


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_block_draws_its_posterior(name):
    block, log_prob, posterior = SCALARS[name]
    assert_follows(draws_of(block, log_prob, 0.5, posterior.support()), posterior)


@pytest.mark.parametrize("low", [0.0, 1.3])  # few draws are above the second
def test_bounds_truncate_a_conditional(low):
    block, log_prob, posterior = SCALARS["normal mean"]
    mean, sd = posterior.mean(), posterior.std()
    truncated = stats.truncnorm((low - mean) / sd, np.inf, mean, sd)
    draws = draws_of(block, log_prob, low + 0.1, (low, None), warmup=60, draws=1500)
    assert draws.min() > low
    assert_means(np.dstack([draws, draws**2]), [truncated.mean(), truncated.moment(2)])


def test_groups_and_broadcasting_say_the_same():
    def log_prob(x):
        return np.sum(COUNTS * np.log(x[GROUPS]) - x[GROUPS]) - np.sum(x)

    prior = {"prior_shape": 1, "prior_rate": 1}
    table = np.column_stack([COUNTS[GROUPS == 0], COUNTS[GROUPS == 1]])
    forms = [
        blocks.GammaPoisson(counts=COUNTS, groups=GROUPS, **prior),
        blocks.GammaPoisson(counts=pd.Series(COUNTS, dtype="f4"), groups=GROUPS == 1, **prior),
        blocks.GammaPoisson(counts=pd.DataFrame(table), **prior),
        blocks.GammaPoisson(counts=[2, 9], exposure=lambda p: 3, **prior),
    ]
    first, *others = (draws_of(form, log_prob, np.ones(2), POSITIVE) for form in forms)
    assert_follows(first[..., 1], stats.gamma(10, scale=1 / 4))
    assert all(np.array_equal(first, other) for other in others)


def test_dirichlet_rows_from_labels_or_counts():
    labels, counts = COUNTS % 3, np.array([[2, 0, 1], [1, 1, 1]])

    def log_prob(x):
        return np.sum(np.log(x[GROUPS, labels])) - 0.5 * np.sum(np.log(x))

    forms = [
        blocks.DirichletCategorical(labels=labels, groups=GROUPS, prior_concentration=0.5),
        blocks.DirichletCategorical(counts=counts, prior_concentration=0.5),
    ]
    first, second = (draws_of(f, log_prob, np.full((2, 3), 1 / 3), fm.Simplex()) for f in forms)
    np.testing.assert_array_equal(first, second)
    for row, column in np.ndindex(2, 3):
        shape = counts[row, column] + 0.5
        assert_follows(first[..., row, column], stats.beta(shape, 4.5 - shape))


@pytest.mark.parametrize("variance", [0.7, Y])
@pytest.mark.parametrize("prior", [np.inf, 0.3, [1, 4, 9], [[2, 1, 0], [1, 2, 1], [0, 1, 2]]])
def test_regression_draws_its_posterior(variance, prior):
    design, mean = np.column_stack([np.ones(6), COUNTS, COUNTS**2]), np.array([1.0, 0, -1])
    inverse = np.linalg.inv(prior) if np.ndim(prior) == 2 else np.eye(3) / prior
    block = blocks.Regression(
        design=design, observed=Y, variance=variance, prior_mean=mean, prior_variance=prior
    )

    def log_prob(x):
        return -0.5 * (np.sum((Y - design @ x) ** 2 / variance) + (x - mean) @ inverse @ (x - mean))

    precision = (design.T / variance) @ design + inverse
    centre = np.linalg.solve(precision, design.T @ (Y / variance) + inverse @ mean)
    scores = (draws_of(block, log_prob, np.zeros(3)) - centre) @ np.linalg.cholesky(precision)
    z = battery.features(scores).mean(axis=(0, 1)) * np.sqrt(8 * 600)
    assert np.abs(z).max() < battery.LIMIT


def test_an_ordered_block_keeps_its_order():
    block = blocks.NormalMean(observed=[0, 0], variance=1, prior_variance=np.inf)
    draws = draws_of(block, lambda x: -0.5 * np.sum(x**2), np.array([0.0, 1.0]), fm.Ordered())
    assert_follows(np.diff(draws), stats.halfnorm(scale=np.sqrt(2)))


def test_a_vague_prior_whose_draws_underflow():
    block = blocks.GammaPoisson(counts=0, prior_shape=0.001, prior_rate=1)
    draws = draws_of(block, lambda x: -0.999 * np.log(x) - 2 * x, 1.0, POSITIVE)
    assert_means(draws < 1e-100, stats.gamma(0.001, scale=0.5).cdf(1e-100))


@pytest.mark.parametrize(
    "block",
    [
        blocks.DirichletCategorical(counts=[0, 0], prior_concentration=[0.001, 0.003], check=False),
        blocks.Conditional(lambda p, rng: rng.dirichlet([0.001, 0.003]), check=False),
    ],
)
def test_a_sparse_simplex_whose_deviates_all_underflow(block):
    draws = draws_of(block, lambda x: 0 * x[0], np.full(2, 0.5), fm.Simplex(), draws=200)[..., 0]
    assert np.mean(abs(draws - 0.5) < 0.1) < 0.01


def test_a_beta_whose_deviates_both_underflow():
    block = blocks.BetaBinomial(successes=0, trials=0, prior_a=0.001, prior_b=0.003, check=False)
    draws = draws_of(block, lambda x: 0 * x, 0.5, (0, 1))
    assert_means(draws > 0.7, stats.beta(0.001, 0.003).sf(0.7))


def test_categorical_draws_each_element_from_its_weights():
    chances = np.array([[0.2, 0.0, 0.8], [0.5, 0.4, 0.1]])
    logs = 900 + np.log(chances, out=np.full((2, 3), -np.inf), where=chances > 0)
    model = lambda x: logs[0, x[0] - 4] + logs[1, x[1] - 4], np.array([4, 4]), fm.Integer(4, 6)
    draws = draws_of(blocks.Categorical(log_weights=logs), *model)
    assert_means(np.dstack([draws == 4, draws == 6]), chances[:, ::2].T.ravel())
    assert (draws[..., 0] != 5).all()
    with pytest.raises(blocks.ConditionalError, match="has probability"):
        draws_of(blocks.Categorical(log_weights=logs * [[1], [0]]), *model)
    with pytest.raises(ValueError, match="an entry for each value"):
        draws_of(blocks.Categorical(log_weights=logs[:, :2]), *model)
    with pytest.raises(blocks.ConditionalError, match="NaN or"):
        draws_of(blocks.Categorical(log_weights=lambda p: [0, np.nan, 0]), *model)


def label_weights(p):
    return np.log(p["w"]) - (p["y"][:, None] - p["mu"]) ** 2 / (2 * p["v"])


@pytest.mark.parametrize(
    ("scan", "labels"),
    [("fixed", fm.kernels.Enumerate()), ("random", blocks.Categorical(log_weights=label_weights))],
)
def test_a_mixture_and_its_data_keep_their_joint_distribution(scan, labels):
    """Geweke (2004), "Getting it right": with the data drawn too, the marginals are the priors."""

    def log_prob(p):
        w, z, mu, v = p["w"], p["z"], p["mu"], p["v"]
        data = np.sum(np.log(w[z])) - np.sum((p["y"] - mu[z]) ** 2) / (2 * v) - 1.5 * np.log(v)
        return data + np.sum(np.log(w)) - 0.5 * np.sum(mu**2) - 6 * np.log(v) - 8 / v

    kernel = fm.kernels.Gibbs(
        {
            "w": blocks.DirichletCategorical(labels="z", prior_concentration=2),
            "mu": blocks.NormalMean(observed="y", variance="v", groups="z", prior_variance=1),
            "v": blocks.NormalVariance(
                observed="y", mean=lambda p: p["mu"][p["z"]], prior_shape=5, prior_scale=8
            ),
            "y": lambda p, rng: rng.normal(p["mu"][p["z"]], np.sqrt(p["v"])),
            "z": labels,
        },
        scan=scan,
    )
    start = {"w": [0.5, 0.5], "mu": [0, 0], "v": 1, "y": [0, 1, 2], "z": [0, 1, 0]}
    bounds = {"w": fm.Simplex(), "v": POSITIVE, "z": fm.Integer(0, 1)}
    r = quiet_sample(log_prob, start, bounds=bounds, kernel=kernel, draws=800, seed=3)
    w, z, y = r["w"][..., 0], r["z"], r["y"]
    found = [w, w**2, r["mu"] ** 2, 1 / r["v"], y**2, y[..., 0] * y[..., 1], z[..., 0] == z[..., 1]]
    assert_means(np.dstack(found), [0.5, 0.3, 1, 1, 5 / 8, 3, 3, 3, 0.6, 0.6])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": [1, 2, 3]}, r"do not broadcast: counts \(3,\).*give groups"),
        ({"counts": [1, -2]}, "counts must be at least 0"),
        ({"counts": [1, np.nan]}, r"counts of block 'x'\[1\] is nan"),
        ({"prior_rate": "b"}, "prior_rate='b' is not a parameter"),
        ({"prior_rate": "x"}, "which the block itself draws"),
        ({"prior_rate": [1, 2, 3]}, r"prior_rate has shape \(3,\)"),
        ({"groups": [1, 2]}, "observation 1 has label 2, not one of 0 to 1"),
        ({"groups": [0, 0], "prior_shape": 0}, "not a distribution: element 1"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    block = blocks.GammaPoisson(**{"counts": [1, 2], "prior_shape": 1, "prior_rate": 1} | changes)
    with pytest.raises(ValueError, match=message):
        draws_of(block, lambda x: -np.sum(x), np.ones(2), POSITIVE)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"design": 1e200 * np.eye(2)}, "design overflow"),
        ({"variance": np.nan}, "variance holds NaN"),
    ],
)
def test_a_regression_names_its_bad_numbers(changes, message):
    given = {"design": np.eye(2), "observed": [0, 1], "variance": 1, "prior_variance": 1}
    with pytest.raises(ValueError, match=message):
        draws_of(blocks.Regression(**given | changes), lambda x: -np.sum(x), np.ones(2), POSITIVE)


def test_a_block_must_suit_its_parameters():
    block = blocks.DirichletCategorical(counts=[1, 2], prior_concentration=1)
    with pytest.raises(ValueError, match=r"it draws a Simplex\(\)"):
        draws_of(block, lambda x: -np.sum(x), np.ones(2), POSITIVE)
