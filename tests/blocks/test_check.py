"""Users' conditionals: right ones pass in all the ways that they are written, wrong ones do not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import fastmcmc as fm
from fastmcmc import blocks
from fastmcmc.blocks.recording import draws_with_densities
from tests.blocks.models import (
    FAILURES,
    HOURS,
    POSITIVE,
    PUMP_BLOCKS,
    assert_follows,
    quiet_sample,
    sample_pumps,
)

FACTOR = np.array([[2.0, 0.0], [1.5, 0.5]])
PAIR = stats.multivariate_normal([1, -1], FACTOR @ FACTOR.T)
GAMMA, NORMAL = stats.gamma(20, scale=0.25), stats.norm(1e4, 0.1)

# A draw, with `e` as its error, and the density that it has when e is 0.
READABLE = {
    "gamma": (lambda rng, e: rng.gamma(20 + e, 0.25), GAMMA.logpdf),
    "scaled gamma": (lambda rng, e: rng.standard_gamma(shape=20 + e) / 4, GAMMA.logpdf),
    "scipy": (lambda rng, e: stats.gamma.rvs(20 + e, scale=0.25, random_state=rng), GAMMA.logpdf),
    "inverse gamma": (lambda rng, e: 3 / rng.chisquare(6 + e), stats.invgamma(3, 0, 1.5).logpdf),
    "shifted normal": (lambda rng, e: 1e4 + 0.1 * (e + rng.normal()), NORMAL.logpdf),
    "inverse cdf": (lambda rng, e: rng.random() ** (1 / (3 + e)), stats.beta(3, 1).logpdf),
    "beta": (lambda rng, e: rng.beta(2, 3 + e), stats.beta(2, 3).logpdf),
    "lognormal": (lambda rng, e: rng.lognormal(e, 0.5), stats.lognorm(0.5).logpdf),
    "exponential": (lambda rng, e: rng.exponential(2 + e), stats.expon(scale=2).logpdf),
    "correlated": (lambda rng, e: PAIR.mean + (FACTOR + e) @ rng.standard_normal(2), PAIR.logpdf),
    "multivariate": (lambda rng, e: rng.multivariate_normal(PAIR.mean + e, PAIR.cov), PAIR.logpdf),
    "poisson": (lambda rng, e: 3 + rng.poisson(40 + e), stats.poisson(40, loc=3).logpmf),
    "binomial": (lambda rng, e: rng.binomial(90, 0.3 + e), stats.binom(90, 0.3).logpmf),
    "dirichlet": (lambda rng, e: rng.dirichlet([1 + e, 2, 3]), stats.dirichlet([1, 2, 3]).logpdf),
}


@pytest.mark.parametrize("name", READABLE)
def test_the_density_of_a_draw_is_read_from_its_generator(name):
    draw, log_density = READABLE[name]

    def mismatch(error):
        rng = np.random.default_rng(0)
        draws, found = draws_with_densities(lambda r: np.ravel(draw(r, error)) * 1.0, rng, 8)
        return np.ptp(found - np.ravel([log_density(x) for x in draws]))

    assert mismatch(0) < 1e-4
    assert mismatch(0.05) > 2e-3


def run(update, log_prob, start, bound=None, **options):
    options = {"warmup": 0, "draws": 300, "seed": 4, "bounds": {"x": bound}} | options
    kernel = fm.kernels.Gibbs({"x": update})
    return quiet_sample(lambda p: log_prob(p["x"]), {"x": start}, kernel=kernel, **options)["x"]


CHANCES = np.array([0.001, 0.2, 0.799])
# A right draw, a wrong one, the log density, a start and the bounds.
UNREADABLE = {
    "laplace": (
        lambda p, rng: rng.laplace(0, 1),
        lambda p, rng: rng.laplace(0, 2.5),
        lambda x: -abs(x),
        0.0,
        None,
    ),
    "single precision": (
        lambda p, rng: np.float32(rng.normal(3, 1)),
        lambda p, rng: np.float32(rng.normal(4, 1)),
        lambda x: -0.5 * (x - 3) ** 2,
        0.0,
        None,
    ),
    "folded": (
        lambda p, rng: abs(rng.normal(1.5)),
        lambda p, rng: abs(rng.normal(0.3)),
        lambda x: np.log(np.cosh(1.5 * x)) - 0.5 * x**2,
        1.0,
        POSITIVE,
    ),
    "labels": (
        lambda p, rng: rng.choice(3, p=CHANCES),
        lambda p, rng: rng.choice(3, p=[0.001, 0.5, 0.499]),
        lambda x: np.log(CHANCES[x]),
        1,
        fm.Integer(0, 2),
    ),
    "half the support": (
        lambda p, rng: rng.uniform(0, 2),
        lambda p, rng: rng.uniform(0, 1),
        lambda x: 0 * x,
        0.5,
        (0, 2),
    ),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_draws_are_tested_where_a_density_does_not_tell(name):
    right, wrong, *model = UNREADABLE[name]
    assert run(right, *model, draws=5).std() > 0
    with pytest.raises(blocks.ConditionalError, match=r"block 'x'.*standard errors"):
        run(wrong, *model)


WRONG_PUMPS = {
    "rate for scale": ("beta", lambda p, rng: rng.gamma(0.1 + 10 * p["alpha"], 1 + sum(p["rate"]))),
    "shape off by a tenth": (
        "beta",
        lambda p, rng: rng.gamma(10 * p["alpha"], 1 / (1 + sum(p["rate"]))),
    ),
    "right only at the start": ("rate", lambda p, rng: rng.gamma(FAILURES + 1, 1 / (HOURS + 1))),
    "another prior": ("beta", replace(PUMP_BLOCKS["beta"], prior_rate=1.1)),
    "names swapped": ("rate", replace(PUMP_BLOCKS["rate"], prior_shape="beta", prior_rate="alpha")),
}


@pytest.mark.parametrize("warmup", [0, 30])
@pytest.mark.parametrize("mistake", WRONG_PUMPS)
def test_a_wrong_conditional_is_reported_by_name(mistake, warmup):
    name, update = WRONG_PUMPS[mistake]
    with pytest.raises(blocks.ConditionalError, match=f"block '{name}'.*has probability"):
        sample_pumps({name: update}, warmup=warmup, draws=20)


def test_the_check_changes_no_draw_and_can_be_turned_off():
    def draw(p, rng):
        return rng.gamma(FAILURES + p["alpha"], 1 / (HOURS + p["beta"]))

    checked, unchecked = (
        sample_pumps({"rate": blocks.Conditional(draw, check=check)}, warmup=40, draws=20)
        for check in (True, False)
    )
    np.testing.assert_array_equal(checked.draws, unchecked.draws)
    assert checked.evaluations > unchecked.evaluations


def test_a_draw_outside_the_support_is_reported_without_the_check():
    update = blocks.Conditional(lambda p, rng: rng.normal(), check=False)
    with pytest.raises(blocks.ConditionalError, match="block 'x' drew a point where"):
        run(update, lambda x: -0.5 * x**2 if x**2 < 1 else -np.inf, 0.0)


@pytest.mark.parametrize(
    ("draw", "bound", "error", "message"),
    [
        (lambda p, rng: None, None, TypeError, "must return the new value"),
        (lambda p, rng: rng.normal(size=2), None, ValueError, r"must have shape \(\), got \(2,\)"),
        (lambda p, rng: np.nan, None, blocks.ConditionalError, "drew nan"),
        (lambda p, rng: np.random.normal(), None, ValueError, "from the rng that it is given"),
        (lambda p, rng: rng.normal(), fm.Integer(), blocks.ConditionalError, "declared Integer"),
        (lambda p, rng: rng.normal(-50), (-1, 1), blocks.ConditionalError, "within the bounds"),
        (lambda p, rng: p["y"], None, KeyError, "raised by the conditional of block 'x'"),
    ],
)
def test_a_broken_conditional_is_explained(draw, bound, error, message):
    with pytest.raises(error, match=message):
        run(draw, lambda x: -0.5 * x**2, 0.0, bound)


def test_acceptance_rejection():
    uniform = (lambda rng, size: rng.random(size), lambda x: 0.0)

    def log_density(x, p=None):
        return np.log(x) + 2 * np.log1p(-x)

    block = blocks.AcceptanceRejection(log_density, proposal=uniform, log_bound=lambda p: -1.9)
    assert_follows(run(block, log_density, 0.5, (0, 1)), stats.beta(2, 3))
    with pytest.raises(fm.direct.EnvelopeError):
        run(replace(block, log_bound=-2.5), log_density, 0.5, (0, 1))
    with pytest.raises(blocks.ConditionalError, match="has probability"):
        run(block, lambda x: log_density(x) + 0.1 * x, 0.5, (0, 1))
