"""Gaussian processes against careful NumPy, which is faster than scikit-learn and GPy."""

import functools
import math
import time
import warnings

import emcee
import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import fastmcmc as fm
from bench.features.jobs import Seconds, job
from fastmcmc import gp

SIZES = (20, 200, 2000)
VARIANCE, SCALES, NOISE = 0.8, np.array([0.9, 1.4, 2.2]), 0.05
LOGS = np.log([VARIANCE, *SCALES, NOISE])


def observations(count, inputs=3, seed=0):
    random = np.random.default_rng([count, seed])
    X = random.normal(size=(count, inputs))
    return X, np.cos(X @ np.linspace(1.5, 0.3, inputs)) + 0.25 * random.normal(size=count)


def process():
    covariance = gp.SquaredExponential(variance=VARIANCE, length_scale=SCALES)
    return gp.GaussianProcess(covariance, noise_variance=NOISE, mean=0)


def agreeing(ours, peer):
    for mine, theirs in zip(*map(as_tuple, (ours(), peer())), strict=True):
        assert_allclose(mine, theirs, rtol=1e-6, atol=1e-7)
    return ours, peer


def as_tuple(returned):
    return returned if isinstance(returned, tuple) else (returned,)


# The peer works in place, on one triangle where LAPACK can, and checks nothing.


def squared_exponential(first, second, variance=VARIANCE, scales=SCALES):
    matrix = cdist(first / scales, second / scales, "sqeuclidean")
    matrix *= -0.5
    matrix += math.log(variance)
    return np.exp(matrix, out=matrix)


def conditioned(matrix, y, noise=NOISE):
    """The lower factor, in place of the matrix; the weights; and the log likelihood."""
    matrix.flat[:: len(y) + 1] += noise
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    weights = blas.dtrsv(factor, blas.dtrsv(factor, y, lower=True), lower=True, trans=True)
    value = -0.5 * (y @ weights + len(y) * math.log(2 * math.pi)) - np.log(factor.diagonal()).sum()
    return factor, weights, -math.inf if failed else value


def value_and_gradient(logs, X, y):
    sizes = np.exp(logs)
    scaled, matrix = X / sizes[1:-1], squared_exponential(X, X, sizes[0], sizes[1:-1])
    factor, weights, value = conditioned(matrix.copy(), y, sizes[-1])
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    terms = blas.dsyr(-1.0, weights, a=inverse, lower=True, overwrite_a=True).T
    trace = terms.trace()
    terms *= matrix
    sums = terms.sum(axis=0) + terms.sum(axis=1)
    lengths = 2 * (scaled * (terms @ scaled)).sum(axis=0) - sums @ scaled**2
    return value, np.array([(sizes[0] * trace - sums.sum()) / 2, *lengths, -sizes[-1] * trace / 2])


def likelihood_job(name, gradient, rebuilt):
    @job(name, peer="NumPy", unit="points", sizes=SIZES)
    def prepare(count):
        (X, y), kept = observations(count), process()
        return agreeing(
            lambda: (process() if rebuilt else kept).log_marginal_likelihood(
                X, y, gradient=gradient
            ),
            (lambda: value_and_gradient(LOGS, X, y))
            if gradient
            else (lambda: conditioned(squared_exponential(X, X), y)[2]),
        )

    return prepare


likelihood = likelihood_job("`log_marginal_likelihood`", False, False)
with_gradient = likelihood_job("the same, with gradient", True, False)
built_anew = likelihood_job("the same, process built for each call", True, True)


def matern(X):
    s = cdist(*[math.sqrt(5) / SCALES * X] * 2)
    matrix = s * (VARIANCE / 3)
    matrix += VARIANCE
    matrix *= s
    matrix += VARIANCE
    matrix *= np.exp(np.negative(s, out=s), out=s)
    return matrix


def rational(X):
    matrix = cdist(*[X / (SCALES * math.sqrt(1.4))] * 2, "sqeuclidean")
    np.log1p(matrix, out=matrix)
    matrix *= -0.7
    matrix += math.log(VARIANCE)
    return np.exp(matrix, out=matrix)


def seasonal(X):
    """A periodic function is a squared exponential on a circle, which needs only 2n sines."""
    angles = 2 * math.pi / 1.3 * X[:, 0]
    lifted = np.column_stack([X / SCALES, np.cos(angles), np.sin(angles)])
    matrix = squared_exponential(lifted, lifted, scales=1.0)
    return blas.dgemm(0.3, X, X, 1.0, matrix.T, trans_b=True, overwrite_c=True).T


def family_job(name, covariance, matrix):
    @job(f"likelihood, {name}", peer="NumPy", unit="points", sizes=(15, 100, 1000))
    def prepare(count):
        (X, y), model = observations(count), gp.GaussianProcess(covariance, noise_variance=NOISE)
        return agreeing(
            lambda: model.log_marginal_likelihood(X, y), lambda: conditioned(matrix(X), y)[2]
        )

    return prepare


SHAPE = {"variance": VARIANCE, "length_scale": SCALES}
materns = family_job("`Matern52`", gp.Matern52(**SHAPE), matern)
rationals = family_job("`RationalQuadratic`", gp.RationalQuadratic(**SHAPE, alpha=0.7), rational)
composites = family_job(
    "`Linear` + `Periodic` product",
    gp.Linear(variance=0.3)
    + gp.SquaredExponential(**SHAPE) * gp.Periodic(length_scale=1.0, period=1.3, columns=0),
    seasonal,
)


@job("`condition`", peer="NumPy", unit="points", sizes=(15, 100, 1000))
def condition(count):
    (X, y), model = observations(count), process()
    return agreeing(
        lambda: model.condition(X, y).log_likelihood,
        lambda: conditioned(squared_exponential(X, X), y)[2],
    )


@job("`fit`, one start", peer="NumPy, L-BFGS-B", unit="points", sizes=(20, 80, 800))
def fit(count):
    (X, y), model = observations(count), process()

    def loss(logs):
        value, gradient = value_and_gradient(logs, X, y)
        return -value, -gradient

    calls = (
        lambda: model.fit(X, y, restarts=0).log_likelihood,
        lambda: -minimize(loss, LOGS, jac=True, method="L-BFGS-B", bounds=[(-12, 12)] * 5).fun,
    )
    assert calls[0]() > calls[1]() - 0.01
    return calls


def prediction_job(name, ours, peer, *, at, sizes=SIZES):
    """`peer(cross, new, X, factor, weights)` gets the covariance of `X` with `new`."""

    @job(name, peer="NumPy", unit="points", sizes=sizes)
    def prepare(count):
        (X, y), new = observations(count), observations(at, seed=1)[0]
        fit, (factor, weights, _) = (
            process().condition(X, y),
            conditioned(squared_exponential(X, X), y),
        )
        return agreeing(
            lambda: ours(fit, new),
            lambda: peer(squared_exponential(X, new), new, X, factor, weights),
        )

    return prepare


def solved(factor, cross):
    """One row for each new point."""
    return blas.dtrsm(1.0, factor, cross.T, side=1, lower=True, trans_a=True, overwrite_b=True)


def mean_and_sd(cross, new, X, factor, weights):
    mean, rows = weights @ cross, solved(factor, cross)
    return mean, np.sqrt(VARIANCE - np.einsum("ij,ij->i", rows, rows))


def mean_and_sd_at_one(cross, new, X, factor, weights):
    row = blas.dtrsv(factor, cross[:, 0], lower=True)
    return weights @ cross, math.sqrt(VARIANCE - row @ row)


def mean_and_covariance(cross, new, X, factor, weights):
    mean, rows, matrix = weights @ cross, solved(factor, cross), squared_exponential(new, new)
    matrix -= rows @ rows.T
    return mean, matrix


def mean_gradient(cross, new, X, factor, weights):
    return (cross.T @ (weights[:, None] * X) - (weights @ cross)[:, None] * new) / SCALES**2


def with_sd(fit, new):
    return fit.predict(new, return_std=True)


means = prediction_job(
    "`predict` at 500 points", gp.Fit.predict, lambda cross, *rest: rest[-1] @ cross, at=500
)
sds = prediction_job("the same, with sd", with_sd, mean_and_sd, at=500)
covariances = prediction_job(
    "the same, with covariance",
    lambda fit, new: fit.predict(new, return_cov=True),
    mean_and_covariance,
    at=500,
)
one_point = prediction_job("`predict` at one point, with sd", with_sd, mean_and_sd_at_one, at=1)
gradients = prediction_job(
    "`predict_gradient` at 500 points", gp.Fit.predict_gradient, mean_gradient, at=500
)


@job("`draw` 10 functions, given 100 points", peer="NumPy", unit="points", sizes=(20, 100, 1000))
def draws(count):
    (X, y), new = observations(100), observations(count, seed=1)[0]
    fit, fitted = process().condition(X, y), conditioned(squared_exponential(X, X), y)[:2]

    def peer():
        mean, matrix = mean_and_covariance(squared_exponential(X, new), new, X, *fitted)
        matrix.flat[:: count + 1] += 1e-10
        root = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
        return mean + np.random.default_rng(0).standard_normal((10, count)) @ root.T

    return lambda: fit.draw(new, draws=10, seed=0), peer


def adding_job(name, extra):
    @job(name, peer="NumPy", unit="points", sizes=(15, 100, 1000))
    def prepare(count):
        (X, y), (new, values) = observations(count), observations(extra, seed=1)
        fit, factor = process().condition(X, y), conditioned(squared_exponential(X, X), y)[0]

        def peer():
            rows, corner = (
                solved(factor, squared_exponential(X, new)),
                squared_exponential(new, new),
            )
            corner -= rows @ rows.T
            corner.flat[:: extra + 1] += NOISE
            grown = np.empty((count + extra, count + extra), order="F")
            grown[:count, :count], grown[count:, :count] = factor, rows
            grown[count:, count:] = lapack.dpotrf(corner.T, lower=True, overwrite_a=True)[0]
            white = blas.dtrsv(grown, np.append(y, values), lower=True)
            weights = blas.dtrsv(grown, white, lower=True, trans=True)
            constant = len(white) * math.log(2 * math.pi)
            value = -0.5 * (white @ white + constant) - np.log(grown.diagonal()).sum()
            return np.vstack([X, new]), weights, value

        assert_allclose(fit.add(new, values).log_likelihood, peer()[2])
        return lambda: fit.add(new, values), peer

    return prepare


add_one = adding_job("`add` a point", 1)
add_many = adding_job("`add` 50 points", 50)


@job("`GaussianProcessRegressor`", peer="scikit-learn", unit="points", sizes=(15, 40, 400))
def estimator(count):
    """Fit from one start, and predict with sd."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, y = observations(count)
    ours = gp.GaussianProcessRegressor(
        process().covariance, noise_variance=NOISE, mean=0, restarts=0
    )
    theirs = GaussianProcessRegressor(
        kernels.ConstantKernel(VARIANCE) * kernels.RBF(SCALES) + kernels.WhiteKernel(NOISE)
    )
    warnings.filterwarnings("ignore", module="sklearn")
    assert ours.fit(X, y).log_likelihood_ > theirs.fit(X, y).log_marginal_likelihood_value_ - 0.01
    return [lambda m=model: m.fit(X, y).predict(X, return_std=True) for model in (ours, theirs)]


# Sampling: three log hyperparameters under standard normal priors about CENTRE, to an ESS of 1,000.

CENTRE, SAMPLED = np.log([1.0, 1.0, 0.1]), (8, 15, 150)
EMCEE = "emcee, NumPy (scaled from 400 steps)"


@functools.cache
def emcee_seconds(count):
    (X, y), walkers, steps, spreading = observations(count, inputs=1), 12, 400, 50

    def log_prob(logs):
        variance, length, noise = np.exp(logs)
        value = conditioned(squared_exponential(X, X, variance, length), y, noise)[2]
        return value - 0.5 * (logs - CENTRE) @ (logs - CENTRE)

    np.random.seed(count)
    sampler, started = emcee.EnsembleSampler(walkers, 3, log_prob), time.perf_counter()
    sampler.run_mcmc(CENTRE + 0.3 * np.random.randn(walkers, 3), steps)
    step_seconds = (time.perf_counter() - started) / steps
    # A run this short understates the autocorrelation time, which flatters emcee.
    tau = sampler.get_autocorr_time(discard=spreading, tol=0).max()
    return Seconds(step_seconds * (spreading + 1000 * tau / walkers))


def sampled_density(count):
    variance, length, noise = (gp.Learnt(prior=gp.LogNormal(m, 1.0)) for m in np.exp(CENTRE))
    covariance = gp.SquaredExponential(variance=variance, length_scale=length)
    model = gp.GaussianProcess(covariance, noise_variance=noise, mean=0)
    return model.density(*observations(count, inputs=1))


@job("`fm.sample` of `density`", peer=EMCEE, unit="points", sizes=SAMPLED, seeded=True)
def density(count):
    target = sampled_density(count)
    return (
        lambda seed: fm.sample(target, target.start, seed=seed, workers=1, progress=False),
        lambda seed: emcee_seconds(count),
    )


def traced_log_prob(logs, X, y):
    variance, length, noise = np.exp(logs)
    covariance = gp.SquaredExponential(variance=variance, length_scale=length)
    value = gp.GaussianProcess(covariance, noise_variance=noise).log_marginal_likelihood(X, y)
    return value - 0.5 * np.sum((logs - CENTRE) ** 2)


@job("likelihood in a traced function", peer=EMCEE, unit="points", sizes=SAMPLED, seeded=True)
def traced(count):
    options = {"args": observations(count, inputs=1), "native": True, "progress": False}
    return (
        lambda seed: fm.sample(traced_log_prob, CENTRE, seed=seed, workers=1, **options),
        lambda seed: emcee_seconds(count),
    )


@job("`average.predict` at 100 points", peer="NumPy", unit="points", sizes=(8, 30, 300))
def averaged(count):
    """The mean and sd of a mixture of 50 fits."""
    (X, y), new = observations(count, inputs=1), observations(100, inputs=1, seed=1)[0]
    positions = CENTRE + 0.3 * np.random.default_rng(0).normal(size=(50, 3))
    average = sampled_density(count).average(positions)

    def peer():
        means, variances = [], []
        for variance, length, noise in np.exp(positions):
            factor, weights, _ = conditioned(squared_exponential(X, X, variance, length), y, noise)
            cross = squared_exponential(X, new, variance, length)
            means.append(weights @ cross)
            rows = solved(factor, cross)
            variances.append(variance - np.einsum("ij,ij->i", rows, rows))
        return np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))

    return agreeing(lambda: with_sd(average, new), peer)
