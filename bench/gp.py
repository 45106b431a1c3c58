"""Gaussian processes against scikit-learn, GPy, george and tinygp, and Monte Carlo EM.

python -m bench.gp [likelihood] [mauna_loa] [monte_carlo_em]
"""

import sys
import time
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from threadpoolctl import threadpool_limits

from bench.timing import format_time, print_ratios, print_table, time_calls
from fastmcmc import gp

SCALES, VARIANCE, NOISE = np.array([0.4, 0.5, 0.6, 0.7, 0.8]), 1.3, 0.1


def observations(count):
    random = np.random.default_rng(count)
    X = random.random((count, len(SCALES)))
    return X, np.sin(3 * X).sum(axis=1) + 0.3 * random.normal(size=count)


def process():
    covariance = gp.SquaredExponential(variance=VARIANCE, length_scale=SCALES)
    return gp.GaussianProcess(covariance, noise_variance=NOISE, mean=0)


# Each of these gives a call for the value and gradient. The peers hold their data; ours starts from
# nothing each time.


def fastmcmc_call(X, y):
    return lambda: process().log_marginal_likelihood(X, y, gradient=True)


def scikit_learn_call(X, y):
    kernel = sk.ConstantKernel(VARIANCE) * sk.RBF(SCALES) + sk.WhiteKernel(NOISE)
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    theta = model.kernel_.theta
    return lambda: model.log_marginal_likelihood(theta, eval_gradient=True, clone_kernel=False)


def gpy_call(X, y):
    import GPy

    kernel = GPy.kern.RBF(len(SCALES), VARIANCE, SCALES, ARD=True)
    model = GPy.models.GPRegression(X, y[:, None], kernel, noise_var=NOISE)
    position = model.optimizer_array.copy()

    def both():
        model.optimizer_array = position
        return model.log_likelihood(), model.gradient

    return both


def george_call(X, y):
    import george

    inputs = len(SCALES)
    kernel = VARIANCE * george.kernels.ExpSquaredKernel(SCALES**2, ndim=inputs)
    model = george.GP(kernel, white_noise=np.log(NOISE), fit_white_noise=True)

    def both():
        model.compute(X)
        return model.log_likelihood(y), model.grad_log_likelihood(y)

    return both


def tinygp_call(X, y):
    import jax
    import tinygp

    jax.config.update("jax_enable_x64", True)

    def value(logs, X, y):
        sizes = jax.numpy.exp(logs)
        kernel = sizes[0] * tinygp.kernels.ExpSquared()
        return tinygp.GaussianProcess(kernel, X / sizes[1:-1], diag=sizes[-1]).log_probability(y)

    arguments = jax.device_put((np.log([VARIANCE, *SCALES, NOISE]), X, y))
    both = jax.jit(jax.value_and_grad(value))
    return lambda: jax.block_until_ready(both(*arguments))


def likelihood():
    contenders = {
        "fastmcmc": fastmcmc_call,
        "tinygp": tinygp_call,
        "GPy": gpy_call,
        "george": george_call,
        "scikit-learn": scikit_learn_call,
    }
    times = {}
    for count in (20, 100, 500, 2000):
        calls = {name: make(*observations(count)) for name, make in contenders.items()}
        for name, call in calls.items():
            np.testing.assert_allclose(call()[0], calls["fastmcmc"]()[0], rtol=1e-5, err_msg=name)
        times[f"n = {count:,}"] = time_calls(calls, seconds=0.1 + count * 2e-4)
    print_ratios("Value with gradient", times)


def mauna_loa():
    from statsmodels.datasets import co2

    months = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
    X = (months.index.year + months.index.month / 12).to_numpy()[:, None]
    y = months.to_numpy() - months.mean()
    ours = gp.GaussianProcess(
        gp.SquaredExponential(variance=50.0**2, length_scale=50.0)
        + gp.SquaredExponential(variance=2.0**2, length_scale=100.0)
        * gp.Periodic(length_scale=1.0, period=gp.Fixed(1.0))
        + gp.RationalQuadratic(variance=0.5**2, length_scale=1.0, alpha=1.0)
        + gp.SquaredExponential(variance=0.1**2, length_scale=0.1),
        noise_variance=0.1**2,
        mean=0,
    )
    theirs = GaussianProcessRegressor(
        50.0**2 * sk.RBF(50.0)
        + 2.0**2 * sk.RBF(100.0) * sk.ExpSineSquared(1.0, 1.0, periodicity_bounds="fixed")
        + 0.5**2 * sk.RationalQuadratic(1.0, 1.0)
        + 0.1**2 * sk.RBF(0.1)
        + sk.WhiteKernel(0.1**2)
    )
    calls = {
        "fastmcmc": lambda: ours.fit(X, y, restarts=0).log_likelihood,
        "with its default restart": lambda: ours.fit(X, y).log_likelihood,
        "scikit-learn": lambda: theirs.fit(X, y).log_marginal_likelihood_value_,
    }
    print_ratios("Mauna Loa CO2", {f"fit, n = {len(y)}": time_calls(calls)})
    print_table(["", *calls], [["log likelihood", *(f"{call():.3f}" for call in calls.values())]])


def monte_carlo_em(seeds=20):
    """Distances from the closed forms, in standard errors and in its own Monte Carlo errors."""
    from tests.empirical_bayes.test_em import CASES, run

    rows = []
    for name, (_, exact, *_) in CASES.items():
        start = time.perf_counter()
        fits = [run(name, seed) for seed in range(seeds)]
        seconds = (time.perf_counter() - start) / seeds
        gaps, errors, standard_errors = np.transpose(
            [
                (fit.hyperparameters[k] - value, fit.monte_carlo_errors[k], fit.standard_errors[k])
                for fit in fits
                for k, value in exact.hyperparameters.items()
            ]
        )
        worst, z = abs(gaps / standard_errors).max(), np.sqrt(np.mean((gaps / errors) ** 2))
        converged = sum(fit.converged for fit in fits)
        rows.append([name, converged, f"{worst:.2f}", f"{z:.2f}", format_time(seconds)])
    print_table(["Model", "Converged", "Largest gap, in standard errors", "RMS z", "Time"], rows)


def main(names=()):
    parts = {part.__name__: part for part in (likelihood, mauna_loa, monte_carlo_em)}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
