"""Gaussian processes against scikit-learn, GPy, george and tinygp, and Monte Carlo EM.

python -m bench.gp [likelihood] [mauna_loa] [prediction] [memory] [monte_carlo_em]
"""

import resource
import subprocess
import sys
import time
import warnings

import numpy as np
from scipy.linalg.lapack import dpotrf
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from threadpoolctl import threadpool_limits

from bench.timing import format_time, print_ratios, print_table, time_calls
from fastmcmc import gp

SCALES, VARIANCE, NOISE = np.array([0.4, 0.5, 0.6, 0.7, 0.8]), 1.3, 0.1
PROCESS = gp.GaussianProcess(
    gp.SquaredExponential(variance=VARIANCE, length_scale=SCALES), noise_variance=NOISE, mean=0
)


def observations(count):
    random = np.random.default_rng(count)
    X = random.random((count, len(SCALES)))
    return X, np.sin(3 * X).sum(axis=1) + 0.3 * random.normal(size=count)


# Each of these gives (value alone, value with gradient) as calls. All but ours hold their data.


def fastmcmc_calls(X, y):
    return (
        lambda: PROCESS.log_marginal_likelihood(X, y),
        lambda: PROCESS.log_marginal_likelihood(X, y, gradient=True),
    )


def scikit_learn_calls(X, y):
    kernel = sk.ConstantKernel(VARIANCE) * sk.RBF(SCALES) + sk.WhiteKernel(NOISE)
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    theta = model.kernel_.theta
    return (
        lambda: model.log_marginal_likelihood(theta, clone_kernel=False),
        lambda: model.log_marginal_likelihood(theta, eval_gradient=True, clone_kernel=False),
    )


def gpy_calls(X, y):
    import GPy

    kernel = GPy.kern.RBF(len(SCALES), VARIANCE, SCALES, ARD=True)
    model = GPy.models.GPRegression(X, y[:, None], kernel, noise_var=NOISE)
    position = model.optimizer_array.copy()

    def both():
        model.optimizer_array = position
        return model.log_likelihood(), model.gradient

    return None, both  # it always computes the gradient


def george_calls(X, y):
    import george

    inputs = len(SCALES)
    kernel = VARIANCE * george.kernels.ExpSquaredKernel(SCALES**2, ndim=inputs)
    model = george.GP(kernel, white_noise=np.log(NOISE), fit_white_noise=True)

    def value():
        model.compute(X)
        return model.log_likelihood(y)

    return value, lambda: (value(), model.grad_log_likelihood(y))


def tinygp_calls(X, y):
    import jax
    import tinygp

    jax.config.update("jax_enable_x64", True)

    def value(logs, X, y):
        sizes = jax.numpy.exp(logs)
        kernel = sizes[0] * tinygp.kernels.ExpSquared()
        return tinygp.GaussianProcess(kernel, X / sizes[1:-1], diag=sizes[-1]).log_probability(y)

    arguments = jax.device_put((np.log([VARIANCE, *SCALES, NOISE]), X, y))
    alone, both = jax.jit(value), jax.jit(jax.value_and_grad(value))
    return (
        lambda: alone(*arguments).block_until_ready(),
        lambda: jax.block_until_ready(both(*arguments)),
    )


def factorisation_call(X):
    """`dpotrf` in place on the lower triangle, and the copy that it needs before each run."""
    matrix = np.asfortranarray(PROCESS.covariance_matrix(X) + NOISE * np.eye(len(X)))
    work = matrix.copy(order="F")

    def refill():
        work[:] = matrix

    return lambda: (refill(), dpotrf(work, lower=True, clean=False, overwrite_a=True)), refill


def likelihood():
    contenders = {
        "fastmcmc": fastmcmc_calls,
        "tinygp": tinygp_calls,
        "GPy": gpy_calls,
        "george": george_calls,
        "scikit-learn": scikit_learn_calls,
    }
    values, gradients = {}, {}
    for count in (20, 100, 500, 2000):
        X, y = observations(count)
        calls = {name: make(X, y) for name, make in contenders.items()}
        for name, (_, both) in calls.items():
            np.testing.assert_allclose(both()[0], calls["fastmcmc"][0](), rtol=1e-5, err_msg=name)
        alone = {name: pair[0] for name, pair in calls.items() if pair[0]}
        alone["dpotrf"], alone["refill"] = factorisation_call(X)
        times = values[f"n = {count:,}"] = time_calls(alone, seconds=0.1)
        times["dpotrf"] -= times.pop("refill")
        gradients[f"n = {count:,}"] = time_calls(
            {name: pair[1] for name, pair in calls.items()}, seconds=0.1 + count * 1e-4
        )
    print_ratios("Value with gradient", gradients)
    print_ratios("Value", values)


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


def prediction():
    def times(count, points):
        (X, y), new = observations(count), observations(points)[0]
        fit = PROCESS.condition(X, y)
        kernel = sk.ConstantKernel(VARIANCE) * sk.RBF(SCALES)
        model = GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None).fit(X, y)
        calls = {
            "fastmcmc": lambda: fit.predict(new, return_std=True),
            "scikit-learn": lambda: model.predict(new, return_std=True),
        }
        return time_calls(calls, seconds=0.1)

    sizes = [(50, 1), (50, 1000), (500, 1), (500, 1000), (2000, 1000)]
    print_ratios("Mean and sd", {f"n = {n:,}, at {m:,}": times(n, m) for n, m in sizes})


def memory_growth(count):
    """The rise in this process's peak memory during one call, in n x n arrays."""
    X, y = observations(count)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    PROCESS.log_marginal_likelihood(X, y, gradient=True)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / (8 * count**2)


def memory():
    script = "from bench.gp import memory_growth; print(memory_growth(10_000))"
    arrays = float(subprocess.check_output([sys.executable, "-c", script]))
    print(f"n = 10,000 with gradient: {arrays:.2f} n x n arrays of memory\n")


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
    parts = {
        part.__name__: part for part in (likelihood, mauna_loa, prediction, memory, monte_carlo_em)
    }
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
