"""Posteriors of posteriordb, written as a user would write them, with their reference draws.

The data is read from the clone that the POSTERIORDB environment variable names. Credit: Magnusson,
Bürkner and Vehtari (2023), "posteriordb: a set of posteriors for Bayesian inference and
probabilistic programming"; BSD-3-Clause.
"""

import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate

import fastmcmc as fm

ROOT = os.environ.get("POSTERIORDB")
needs_posteriordb = pytest.mark.skipif(not ROOT, reason="POSTERIORDB names no posteriordb clone")
POSITIVE = (0, None)


@cache
def read(folder, name):
    path = Path(ROOT, "posterior_database", folder, f"{name}.json.zip")
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(f"{name}.json"))


def data(name, *keys):
    return [np.array(read("data/data", name)[key]) for key in keys]


@dataclass(frozen=True)
class Posterior:
    log_prob: Callable
    x0: dict
    bounds: dict
    reference_name: str | None = None
    reported: Callable = dict  # from the draws by name to the quantities of the reference

    def sample(self, **options):
        return fm.sample(self.log_prob, self.x0, bounds=self.bounds, **options)

    def compare(self, draws):
        """Our draws and the reference's, as two arrays (chain, draw, quantity)."""
        chains = read("reference_posteriors/draws/draws", self.reference_name)
        ours = {}
        for name, values in self.reported({name: draws[name] for name in self.x0}).items():
            ours[name] = values
            if values.ndim == 3:
                ours |= {f"{name}[{i + 1}]": values[..., i] for i in range(values.shape[2])}
        reference = np.array([[chain[name] for name in chains[0]] for chain in chains])
        return np.stack([ours[name] for name in chains[0]], axis=-1), reference.transpose(0, 2, 1)

    def z_scores(self, draws):
        return z_scores(*self.compare(draws))


def estimates(draws):
    """Means and 5%, 50% and 95% quantiles of (chain, draw, quantity), and their errors."""
    levels = (0.05, 0.5, 0.95)
    values = [draws.mean(axis=(0, 1)), *np.quantile(draws, levels, axis=(0, 1))]
    errors = [fm.diagnostics.mcse(draws, "quantile", probability=level) for level in levels]
    return np.array(values), np.array([fm.diagnostics.mcse(draws), *errors])


def z_scores(draws, reference):
    """(4, quantity). Within Monte Carlo error means that all are below 5 in size."""
    (ours, our_errors), (theirs, their_errors) = estimates(draws), estimates(reference)
    return (ours - theirs) / np.hypot(our_errors, their_errors)


def normal(x, mean, sd):
    return np.sum(-0.5 * ((x - mean) / sd) ** 2 - np.log(sd))


def cauchy(x, scale):
    return -np.log1p((x / scale) ** 2)


def eight_schools():
    y, sigma = data("eight_schools", "y", "sigma")

    def log_prob(p):
        prior = normal(p["z"], 0, 1) + normal(p["mu"], 0, 5) + cauchy(p["tau"], 5)
        return prior + normal(y, p["mu"] + p["tau"] * p["z"], sigma)

    return Posterior(
        log_prob,
        {"z": np.zeros(8), "mu": 0.0, "tau": 1.0},
        {"tau": POSITIVE},
        "eight_schools-eight_schools_noncentered",
        lambda p: p | {"theta": p["mu"][..., None] + p["tau"][..., None] * p["z"]},
    )


def centred_eight_schools():
    y, sigma = data("eight_schools", "y", "sigma")

    def log_prob(p):
        prior = normal(p["theta"], p["mu"], p["tau"]) + normal(p["mu"], 0, 5) + cauchy(p["tau"], 5)
        return prior + normal(y, p["theta"], sigma)

    x0 = {"theta": np.linspace(-1, 1, 8), "mu": 0.0, "tau": 1.0}
    return Posterior(log_prob, x0, {"tau": POSITIVE}, "eight_schools-eight_schools_noncentered")


def kidiq():
    score, iq = data("kidiq", "kid_score", "mom_iq")

    def log_prob(p):
        return cauchy(p["sigma"], 2.5) + normal(score, p["beta"][0] + p["beta"][1] * iq, p["sigma"])

    x0 = {"beta": np.zeros(2), "sigma": 10.0}
    return Posterior(log_prob, x0, {"sigma": POSITIVE}, "kidiq-kidscore_momiq")


def ark():
    y, order = data("arK", "y", "K")
    lags = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])

    def log_prob(p):
        prior = normal(p["alpha"], 0, 10) + normal(p["beta"], 0, 10) + cauchy(p["sigma"], 2.5)
        return prior + normal(y[len(p["beta"]) :], p["alpha"] + lags @ p["beta"], p["sigma"])

    x0 = {"alpha": 0.0, "beta": np.zeros(order), "sigma": 1.0}
    return Posterior(log_prob, x0, {"sigma": POSITIVE}, "arK-arK")


def garch():
    y, first = data("garch", "y", "sigma1")

    def log_prob(p):
        mu, alpha0, alpha1, beta1 = p["mu"], p["alpha0"], p["alpha1"], p["beta1"]
        if alpha1 + beta1 >= 1:
            return -np.inf
        shocks = alpha0 + alpha1 * (y - mu) ** 2
        variance = np.empty(len(y))
        variance[0] = first**2
        for t in range(1, len(y)):
            variance[t] = shocks[t - 1] + beta1 * variance[t - 1]
        return -0.5 * np.sum((y - mu) ** 2 / variance + np.log(variance))

    x0 = {"mu": 5.0, "alpha0": 1.0, "alpha1": 0.3, "beta1": 0.3}
    bounds = {"alpha0": POSITIVE, "alpha1": (0, 1), "beta1": (0, 1)}
    return Posterior(log_prob, x0, bounds, "garch-garch11")


def diamonds():
    x, y = data("diamonds", "X", "Y")
    centred = x[:, 1:] - x[:, 1:].mean(axis=0)

    def log_prob(p):
        prior = normal(p["b"], 0, 1) - 2 * np.log1p(((p["Intercept"] - 8) / 10) ** 2 / 3)
        prior -= 2 * np.log1p((p["sigma"] / 10) ** 2 / 3)
        return prior + normal(y, p["Intercept"] + centred @ p["b"], p["sigma"])

    x0 = {"b": np.zeros(24), "Intercept": 8.0, "sigma": 1.0}
    return Posterior(log_prob, x0, {"sigma": POSITIVE}, "diamonds-diamonds")


def mixture():
    (y,) = data("low_dim_gauss_mix", "y")

    def log_prob(p):
        mu, sigma, theta = p["mu"], p["sigma"], p["theta"]
        prior = normal(mu, 0, 2) + normal(sigma, 0, 2) + 4 * np.log(theta * (1 - theta))
        one = np.log(theta / sigma[0]) - 0.5 * ((y - mu[0]) / sigma[0]) ** 2
        two = np.log((1 - theta) / sigma[1]) - 0.5 * ((y - mu[1]) / sigma[1]) ** 2
        return prior + np.sum(np.logaddexp(one, two))

    x0 = {"mu": np.array([-1.0, 1.0]), "sigma": np.ones(2), "theta": 0.5}
    bounds = {"mu": fm.Ordered(), "sigma": POSITIVE, "theta": (0, 1)}
    return Posterior(log_prob, x0, bounds, "low_dim_gauss_mix-low_dim_gauss_mix")


def gp_poisson():
    x, counts = data("gp_pois_regr", "x", "k")
    apart = np.subtract.outer(x, x) ** 2

    def latent(rho, alpha, z):
        covariance = alpha**2 * np.exp(-apart / (2 * rho**2)) + 1e-10 * np.eye(len(x))
        return np.linalg.cholesky(covariance) @ z

    def log_prob(p):
        prior = 24 * np.log(p["rho"]) - 4 * p["rho"] + normal(p["alpha"], 0, 2)
        try:
            f = latent(p["rho"], p["alpha"], p["z"])
        except np.linalg.LinAlgError:
            return -np.inf
        return prior + normal(p["z"], 0, 1) + np.sum(counts * f - np.exp(f))

    def reported(p):
        rho, alpha = p["rho"][..., None, None], p["alpha"][..., None, None]
        return p | {"f": latent(rho, alpha, p["z"][..., None])[..., 0]}

    x0 = {"rho": 6.0, "alpha": 2.0, "z": np.zeros(11)}
    bounds = {"rho": POSITIVE, "alpha": POSITIVE}
    return Posterior(log_prob, x0, bounds, "gp_pois_regr-gp_pois_regr", reported)


def drug():
    times, seen, dose, volume = data("one_comp_mm_elim_abs", "times", "C_hat", "D", "V")
    times, dose, volume = np.append(0.0, times), float(dose), float(volume)

    def flow(level, t, k_a, k_m, v_m):
        level = level[0]
        return np.exp(-k_a * t) * dose * k_a / volume - v_m / volume * level / (k_m + abs(level))

    def log_prob(p):
        rates = float(p["k_a"]), float(p["K_m"]), float(p["V_m"])
        levels, report = integrate.odeint(flow, [0.0], times, args=rates, full_output=True)
        if report["message"] != "Integration successful." or levels[1:].min() <= 0:
            return -np.inf
        prior = sum(cauchy(value, 1) for value in p.values())
        return prior + normal(np.log(seen), np.log(levels[1:, 0]), p["sigma"])

    x0 = {"k_a": 1.0, "K_m": 1.0, "V_m": 1.0, "sigma": 0.2}
    name = "one_comp_mm_elim_abs-one_comp_mm_elim_abs"
    return Posterior(log_prob, x0, dict.fromkeys(x0, POSITIVE), name)


def wells():
    switched, distance = data("wells_data", "switched", "dist")

    def log_prob(p):
        odds = p["alpha"] + p["beta"] * (distance / 100)
        return np.sum(switched * odds - np.logaddexp(0, odds))

    return Posterior(log_prob, {"alpha": 0.0, "beta": 0.0}, {})


def radon(name="radon_mn"):
    level, floor, county, counties = data(name, "log_radon", "floor_measure", "county_idx", "J")
    county = county - 1

    def log_prob(p):
        prior = normal(p["z"], 0, 1) + normal(p["beta"], 0, 10) + normal(p["mu"], 0, 10)
        prior += normal(p["sigma_a"], 0, 1) + normal(p["sigma_y"], 0, 1)
        intercepts = p["mu"] + p["sigma_a"] * p["z"]
        return prior + normal(level, intercepts[county] + p["beta"] * floor, p["sigma_y"])

    x0 = {"z": np.zeros(counties), "beta": 0.0, "mu": 0.0, "sigma_a": 0.5, "sigma_y": 1.0}
    return Posterior(log_prob, x0, {"sigma_a": POSITIVE, "sigma_y": POSITIVE})


def gauss100_factor():
    """Rows z of standard normal deviates give exact draws z @ factor."""
    rotation = np.linalg.qr(np.random.default_rng(100).standard_normal((100, 100)))[0]
    return np.logspace(-1, 1, 100)[:, None] * rotation


def gauss100():
    factor = gauss100_factor()
    precision = np.linalg.inv(factor.T @ factor)

    def log_prob(p):
        return -0.5 * p["x"] @ precision @ p["x"]

    return Posterior(log_prob, {"x": np.ones(100)}, {})


WITH_REFERENCE = [eight_schools, kidiq, ark, garch, diamonds, mixture, gp_poisson]
