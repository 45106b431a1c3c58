"""Empirical Bayes, against the SciPy fits that a scientist would write."""

import math
import warnings
from functools import cache, partial

import numpy as np
from scipy import optimize
from scipy.special import betaln, digamma, gammaln

import fastmcmc as fm
from bench.features.jobs import job

warnings.simplefilter("ignore", fm.ConvergenceWarning)

CHAINS = 8


def closed_form(name):
    """For a function that gives the data, a loss with its gradient, and the posterior's moments."""

    def decorate(make):
        peer = "SciPy's L-BFGS-B with the gradient"

        @job(f"`{name}`", peer=peer, unit="groups", sizes=(12, 1000, 10_000))
        def prepare(groups):
            data, loss, moments = make(groups, np.random.default_rng(groups))
            ours = partial(getattr(fm.empirical_bayes, name), *data)

            def theirs():
                return moments(optimize.minimize(loss, [0, 0], jac=True, method="L-BFGS-B").x)

            np.testing.assert_allclose([ours().mean, ours().sd], theirs(), rtol=1e-3, atol=1e-4)
            return ours, theirs

        return prepare

    return decorate


@closed_form("normal_normal")
def normal_normal(groups, data):
    variances = data.uniform(0.3, 2, groups)
    y = data.normal(2, np.sqrt(variances + 3))

    def loss(z):
        weights = 1 / (variances + math.exp(z[1]))
        pulls = weights * (y - z[0])
        slope = [-pulls.sum(), math.exp(z[1]) * (weights.sum() - pulls @ pulls) / 2]
        return (pulls @ (y - z[0]) - np.log(weights).sum()) / 2, slope

    def moments(z):
        trust = 1 / (1 + variances / math.exp(z[1]))
        return z[0] + trust * (y - z[0]), np.sqrt(trust * variances)

    return (y, np.sqrt(variances)), loss, moments


@closed_form("gamma_poisson")
def gamma_poisson(groups, data):
    exposure = data.uniform(1, 30, groups)
    counts = data.poisson(exposure * data.gamma(2, 0.5, groups))

    def loss(z):
        a, b = np.exp(z)
        shapes, logs = a + counts, np.log(b + exposure)
        value = gammaln(shapes).sum() + groups * (a * z[1] - gammaln(a)) - shapes @ logs
        along_a = digamma(shapes).sum() + groups * (z[1] - digamma(a)) - logs.sum()
        return -value, [-a * along_a, b * (shapes / (b + exposure)).sum() - groups * a]

    def moments(z):
        shapes, rates = math.exp(z[0]) + counts, math.exp(z[1]) + exposure
        return shapes / rates, np.sqrt(shapes) / rates

    return (counts, exposure), loss, moments


@closed_form("beta_binomial")
def beta_binomial(groups, data):
    trials = data.integers(20, 400, groups)
    hits = data.binomial(trials, data.beta(4, 9, groups))

    def loss(z):
        a, b = prior = np.exp(z)
        shapes = np.array([a + hits, b + trials - hits])
        slope = digamma(shapes).sum(axis=1) - digamma(a + b + trials).sum()
        slope -= groups * (digamma(prior) - digamma(a + b))
        return groups * betaln(a, b) - betaln(*shapes).sum(), -prior * slope

    def moments(z):
        totals = np.exp(z).sum() + trials
        means = (math.exp(z[0]) + hits) / totals
        return means, np.sqrt(means * (1 - means) / (totals + 1))

    return (hits, trials), loss, moments


@job(
    "`monte_carlo_em`, Poisson-lognormal",
    peer="NumPy Metropolis and SciPy's BFGS, 12 rounds",
    unit="groups",
    sizes=(8, 30, 300),
    seeded=True,
)
def monte_carlo_em(groups):
    data = np.random.default_rng(groups)
    counts = data.poisson(np.exp(data.normal(2, 1, groups)))
    guess = np.log(counts + 0.5)

    def log_joint(u, prior):
        z = (u - prior[0]) / prior[1]
        return np.sum(counts * u - np.exp(u) - 0.5 * z**2 - np.log(prior[1]))

    @cache
    def ours(seed):
        options = {"hyperparameter_bounds": [(None, None), (0, None)], "workers": 1, "seed": seed}
        return fm.empirical_bayes.monte_carlo_em(log_joint, guess, [0, 3], **options)

    def terms(u, mean, sd):
        return counts * u - np.exp(u) - 0.5 * ((u - mean) / sd) ** 2

    def expected_loss(z, draws):
        return z[1] + 0.5 * np.mean((draws - z[0]) ** 2) * math.exp(-2 * z[1])

    def peer(seed):
        """It knows that the groups are independent, and steps them all at once."""
        rng, u, z = np.random.default_rng(seed), np.tile(guess, (CHAINS, 1)), [0, math.log(3)]
        for steps in [50] * 11 + [1000]:  # the last is for the posterior's draws
            draws, mean, sd = np.empty((steps, *u.shape)), z[0], math.exp(z[1])
            old, scales = terms(u, mean, sd), 2.4 / np.sqrt(counts + sd**-2)
            for draw in draws:
                trial = u + scales * rng.standard_normal(u.shape)
                new = terms(trial, mean, sd)
                accepted = old - new < rng.standard_exponential(u.shape)
                draw[:] = u = np.where(accepted, trial, u)
                old = np.where(accepted, new, old)
            z = optimize.minimize(expected_loss, z, args=(draws[::4],)).x
        return z[0], math.exp(z[1])

    fit = ours(0)
    assert (np.abs(fit.hyperparameters - peer(0)) < 0.25 * fit.standard_errors).all()
    return ours, peer
