"""Gibbs sweeps against the NumPy loops that a scientist would write for the same models.

Each side has one core and takes the same updates. Our time is that of the whole `fm.sample` call:
tracing, checking the conditionals, warm-up and diagnostics included. Warm-up's sweeps earn nothing.
"""

import math
import warnings

import numpy as np
from scipy.special import gammaln

import fastmcmc as fm
from bench.timing import print_ratios, time_calls
from fastmcmc.blocks import GammaPoisson, GammaRate, NormalMean, NormalVariance, Regression

CHAINS = 8
FAILURES = np.array([5.0, 1, 5, 14, 3, 19, 1, 1, 4, 22])
HOURS = np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48])


def pumps(thin=1):
    def log_prob(p):
        rate, alpha, beta = p["rate"], p["alpha"], p["beta"]
        terms = np.sum((FAILURES + alpha - 1) * np.log(rate) - rate * (HOURS + beta))
        return terms + (10 * alpha - 0.9) * np.log(beta) - 10 * gammaln(alpha) - alpha - beta

    def loop(sweeps, rng):
        draws, alpha, beta = np.empty((sweeps // thin, 12)), 1.0, 1.0
        for sweep in range(sweeps):
            rate = rng.standard_gamma(FAILURES + alpha) / (HOURS + beta)
            beta = rng.standard_gamma(0.1 + 10 * alpha) / (1 + rate.sum())
            slope = np.log(rate).sum() + 10 * math.log(beta) - 1
            new = alpha * math.exp(step := 0.7 * rng.standard_normal())
            ratio = (new - alpha) * slope - 10 * (math.lgamma(new) - math.lgamma(alpha)) + step
            alpha = new if math.log(rng.random()) < ratio else alpha
            if sweep % thin == 0:
                draw = draws[sweep // thin]
                draw[:10], draw[10], draw[11] = rate, alpha, beta
        return draws

    blocks = {
        "rate": GammaPoisson(
            counts=FAILURES, exposure=HOURS, prior_shape="alpha", prior_rate="beta"
        ),
        "beta": GammaRate(observed="rate", shape="alpha", prior_shape=0.1, prior_rate=1),
        "alpha": fm.kernels.Metropolis(),
    }
    start = {"rate": np.ones(10), "alpha": 1.0, "beta": 1.0}
    return log_prob, start, list(start), blocks, loop


def regression(rows=100, columns=5):
    data = np.random.default_rng(0)
    X = data.normal(size=(rows, columns))
    y = X @ data.normal(size=columns) + data.normal(size=rows)

    def log_prob(p):
        squares = np.sum((y - X @ p["b"]) ** 2) / 2
        return -(rows / 2 + 2) * np.log(p["v"]) - (squares + 1) / p["v"] - p["b"] @ p["b"] / 200

    def loop(sweeps, rng):
        draws, v = np.empty((sweeps, columns + 1)), 1.0
        gram, projected, prior = X.T @ X, X.T @ y, np.eye(columns) / 100
        for draw in draws:
            root = np.linalg.inv(np.linalg.cholesky(gram / v + prior))
            draw[:-1] = b = (root @ projected / v + rng.standard_normal(columns)) @ root
            residuals = y - X @ b
            draw[-1] = v = (1 + residuals @ residuals / 2) / rng.standard_gamma(1 + rows / 2)
        return draws

    blocks = {
        "b": Regression(design=X, observed=y, variance="v", prior_variance=100),
        "v": NormalVariance(observed=y, mean=lambda p: X @ p["b"], prior_shape=1, prior_scale=1),
    }
    return log_prob, {"b": np.zeros(columns), "v": 1.0}, ["v"], blocks, loop


def random_effects(groups=50, rows=1000):
    data = np.random.default_rng(0)
    group = data.integers(groups, size=rows)
    y = data.normal(size=groups)[group] + data.normal(size=rows)

    def log_prob(p):
        within, between = np.sum((y - p["u"][group]) ** 2) / 2, np.sum(p["u"] ** 2) / 2
        logs = (rows / 2 + 2) * np.log(p["v"]) + (groups / 2 + 2) * np.log(p["t"])
        return -logs - (within + 1) / p["v"] - (between + 1) / p["t"]

    def loop(sweeps, rng):
        draws, v, t = np.empty((sweeps, groups + 2)), 1.0, 1.0
        sizes, sums = np.bincount(group), np.bincount(group, y)
        for draw in draws:
            variance = 1 / (sizes / v + 1 / t)
            draw[:-2] = u = variance * sums / v + np.sqrt(variance) * rng.standard_normal(groups)
            residuals = y - u[group]
            draw[-2] = v = (1 + residuals @ residuals / 2) / rng.standard_gamma(1 + rows / 2)
            draw[-1] = t = (1 + u @ u / 2) / rng.standard_gamma(1 + groups / 2)
        return draws

    prior = {"prior_shape": 1, "prior_scale": 1}
    blocks = {
        "u": NormalMean(observed=y, groups=group, variance="v", prior_variance="t"),
        "v": NormalVariance(observed=y, mean=lambda p: p["u"][group], **prior),
        "t": NormalVariance(observed="u", mean=0, **prior),
    }
    return log_prob, {"u": np.zeros(groups), "v": 1.0, "t": 1.0}, ["v", "t"], blocks, loop


def seconds_per_sweep(model, sweeps, thin=1):
    log_prob, start, positive, blocks, loop = model
    options = {"bounds": dict.fromkeys(positive, (0, None)), "kernel": fm.kernels.Gibbs(blocks)}
    options |= {"chains": CHAINS, "draws": sweeps // (CHAINS * thin), "thin": thin}
    options |= {"workers": 1, "native": True}
    few = 4000  # a loop's time for each sweep does not depend on their number
    calls = {
        "fastmcmc": lambda: fm.sample(log_prob, start, seed=1, progress=False, **options).draws,
        "NumPy loop": lambda: loop(few, np.random.default_rng(1)),
    }
    ours, theirs = calls["fastmcmc"](), calls["NumPy loop"]()[None, 100 // thin :]
    errors = np.hypot(fm.diagnostics.mcse(ours[:, :2000]), fm.diagnostics.mcse(theirs))
    assert (np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) < 5 * errors).all()
    times = time_calls(calls, seconds=0.7)
    return {"fastmcmc": times["fastmcmc"] / sweeps, "NumPy loop": times["NumPy loop"] / few}


def main():
    warnings.simplefilter("ignore", fm.ConvergenceWarning)
    cases = {
        "pumps, 1,000,000 sweeps, one in 20 kept": (pumps(20), 1_000_000, 20),
        "pumps, 1,000,000 sweeps": (pumps(), 1_000_000),
        "pumps, 200,000 sweeps": (pumps(), 200_000),
        "pumps, 16,000 sweeps": (pumps(), 16_000),
        "regression, 100 x 5, 200,000 sweeps": (regression(), 200_000),
        "50 random effects, 1,000 rows, 80,000 sweeps": (random_effects(), 80_000),
    }
    print_ratios("Time per sweep", {name: seconds_per_sweep(*case) for name, case in cases.items()})


if __name__ == "__main__":
    main()
