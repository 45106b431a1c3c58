"""Monte Carlo EM against the closed forms. Five of its own Monte Carlo errors on two
hyperparameters, and five on each posterior mean, give a false alarm under once in 1e4."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import betaln, gammaln

import fastmcmc as fm
from fastmcmc import empirical_bayes as eb

RANDOM = np.random.default_rng(5)
GROUPS = 12
ERRORS = RANDOM.uniform(0.5, 1.5, GROUPS)
Y = RANDOM.normal(3, np.hypot(2, ERRORS))
EXPOSURE = RANDOM.uniform(2, 10, GROUPS)
COUNTS = RANDOM.poisson(EXPOSURE * RANDOM.gamma(3, 1, GROUPS))
TRIALS = RANDOM.integers(20, 60, GROUPS)
SUCCESSES = RANDOM.binomial(TRIALS, RANDOM.beta(2, 4, GROUPS))
POSITIVE = (0, None)


def normal(theta, prior, y=Y, errors=ERRORS):
    z = (theta - prior["mean"]) / prior["sd"]
    return np.sum(-0.5 * ((y - theta) / errors) ** 2 - 0.5 * z**2 - np.log(prior["sd"]))


def poisson(theta, prior):
    shape, rate = prior["shape"], prior["rate"]
    terms = (COUNTS + shape - 1) * np.log(theta) - (EXPOSURE + rate) * theta
    return np.sum(terms + shape * np.log(rate) - gammaln(shape))


def binomial(theta, prior):
    alpha, beta = prior["alpha"], prior["beta"]
    terms = (SUCCESSES + alpha - 1) * np.log(theta) + (TRIALS - SUCCESSES + beta - 1) * np.log1p(
        -theta
    )
    return np.sum(terms - betaln(alpha, beta))


CASES = {
    "normal": (normal, eb.normal_normal(Y, ERRORS), (None, None), {"sd": POSITIVE}),
    "poisson": (
        poisson,
        eb.gamma_poisson(COUNTS, EXPOSURE),
        POSITIVE,
        {"shape": POSITIVE, "rate": POSITIVE},
    ),
    "binomial": (
        binomial,
        eb.beta_binomial(SUCCESSES, TRIALS),
        (0, 1),
        {"alpha": POSITIVE, "beta": POSITIVE},
    ),
}


def run(name, seed, **options):
    log_joint, exact, bounds, hyperparameter_bounds = CASES[name]
    return eb.monte_carlo_em(
        log_joint,
        np.full(GROUPS, 0.5),
        dict.fromkeys(exact.hyperparameters, 1.0),
        bounds=[bounds] * GROUPS,
        hyperparameter_bounds=hyperparameter_bounds,
        seed=seed,
        **options,
    )


@pytest.mark.parametrize("name", CASES)
def test_matches_the_closed_form(name):
    fit, exact = run(name, seed=0), CASES[name][1]
    assert fit.converged
    for key, value in exact.hyperparameters.items():
        error = fit.monte_carlo_errors[key]
        assert abs(fit.hyperparameters[key] - value) < 5 * error < 0.26 * fit.standard_errors[key]
    # The posterior has an ESS of 1,000, and its prior is off by a twentieth of a standard error.
    assert (abs(fit.posterior.draws.mean(axis=(0, 1)) - exact.mean) < 0.25 * exact.sd).all()


def test_flat_hyperparameters_in_other_units_and_their_standard_errors():
    y = 1e5 + 1e3 * Y

    def log_joint(p, prior, y):
        return normal(p["theta"], {"mean": prior[0], "sd": prior[1]}, y, 1e3)

    fit = eb.monte_carlo_em(
        log_joint,
        {"theta": y},
        [0.0, 1e5],
        args=(y,),
        hyperparameter_bounds=[(None, None), POSITIVE],
        seed=0,
    )
    sd = np.sqrt(y.var() - 1e6)
    assert (abs(fit.hyperparameters - [y.mean(), sd]) < 5 * fit.monte_carlo_errors).all()
    expected = [np.sqrt(y.var() / GROUPS), y.var() / sd / np.sqrt(2 * GROUPS)]
    assert_allclose(fit.standard_errors, expected, rtol=0.2)
    assert_allclose(fit.history[[0, -1]], [[0, 1e5], fit.hyperparameters])


def test_running_out_of_rounds_is_said():
    with pytest.warns(fm.ConvergenceWarning, match="still moving after 1 rounds"):
        fit = run("normal", seed=0, max_rounds=1)
    assert not fit.converged


def test_an_option_that_cannot_be_honoured_is_refused():
    with pytest.raises(TypeError, match="draws"):
        run("normal", seed=0, draws=10)
