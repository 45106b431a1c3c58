"""Models from ten fields, written as their users would, without a thought for the tracer."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from scipy import constants, integrate, linalg, special
from scipy.spatial.distance import cdist

from tests.tracing.compare import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


def supernova_cosmology(rng):
    z = np.sort(rng.uniform(0.02, 1.4, 40))
    mu = 43.2 + 5 * np.log10(z * (1 + 0.6 * z)) + rng.normal(0, 0.15, 40)
    cov = 0.15**2 * np.eye(40) + 0.001

    def distance(z, H0, Om, Ol):
        zz = np.linspace(0, z.max(), 300)
        Ok = 1 - Om - Ol
        E2 = Om * (1 + zz) ** 3 + Ok * (1 + zz) ** 2 + Ol
        if np.any(E2 <= 0):
            return None
        dc = np.interp(z, zz, integrate.cumulative_trapezoid(E2**-0.5, zz, initial=0))
        if abs(Ok) < 1e-6:
            dm = dc
        elif Ok > 0:
            dm = np.sinh(np.sqrt(Ok) * dc) / np.sqrt(Ok)
        else:
            dm = np.sin(np.sqrt(-Ok) * dc) / np.sqrt(-Ok)
        return constants.c / 1e3 / H0 * (1 + z) * dm

    def log_prob(theta):
        H0, Om, Ol = theta
        if not (50 < H0 < 100 and 0 < Om < 1 and 0 < Ol < 1.5):
            return -np.inf
        dl = distance(z, H0, Om, Ol)
        if dl is None:
            return -np.inf
        delta = mu - 5 * np.log10(dl) - 25
        return -0.5 * delta.T @ np.linalg.solve(cov, delta)

    return log_prob, [70, 0.3, 0.65]


def radial_velocity(rng):
    t = np.sort(rng.uniform(0, 100, 30))
    rv = 10 * np.sin(t / 2) + rng.normal(0, 2, 30)

    def kepler(M, e, tol=1e-10):
        E = M.copy()
        for _ in range(50):
            dE = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
            E -= dE
            if np.max(np.abs(dE)) < tol:
                break
        return E

    def log_prob(p):
        P, K, h, k, t0, jitter = p
        e, w = h**2 + k**2, np.arctan2(h, k)
        if P <= 0 or K < 0 or e > 0.8 or jitter < 0:
            return -np.inf
        E = kepler(np.mod(2 * np.pi * (t - t0) / P, 2 * np.pi), e)
        nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
        return st.norm(K * (np.cos(nu + w) + e * np.cos(w)), np.hypot(2, jitter)).logpdf(rv).sum()

    return log_prob, [12.5, 10, 0.2, 0.3, 3, 1]


def epidemic(rng):
    cases = rng.poisson(20 + 10 * np.sin(np.arange(25) / 8))

    def rhs(y, beta, gamma):
        S, I, R = y
        return np.array([-beta * S * I, beta * S * I - gamma * I, gamma * I])

    def log_prob(theta):
        beta, gamma, phi = np.exp(theta)
        y, path = np.array([0.99, 0.01, 0.0]), []
        for day in range(len(cases)):
            k1 = rhs(y, beta, gamma)
            k2 = rhs(y + k1 / 2, beta, gamma)
            y = np.clip(y + k2, 0, None)
            path.append(y)
        mean = 500 * np.asarray(path)[:, 1] + 1e-6
        return (
            st.nbinom.logpmf(cases, phi, phi / (phi + mean)).sum()
            + st.norm.logpdf(theta, 0, 2).sum()
        )

    return log_prob, [-0.9, -1.3, 1.5]


def kalman_filter(rng):
    ys = np.cumsum(rng.normal(size=30))
    ys[7] = np.nan

    def log_prob(theta):
        q, r, rho = np.exp(theta[0]), np.exp(theta[1]), np.tanh(theta[2])
        F, H, Q = np.array([[1, 1], [0, rho]]), np.array([[1.0, 0.0]]), np.diag([q, 0.1 * q])
        x, P, ll = np.zeros((2, 1)), np.eye(2) * 10, 0
        for y in ys:
            x, P = F @ x, F @ P @ F.T + Q
            if np.isnan(y):
                continue
            v, S = y - H @ x, H @ P @ H.T + r
            gain = P @ H.T @ np.linalg.inv(S)
            x, P = x + gain @ v, (np.identity(2) - gain @ H) @ P
            ll += -0.5 * (np.log(2 * np.pi * np.linalg.det(S)) + (v.T @ linalg.inv(S) @ v).item())
        return ll

    return log_prob, [0.0, -1.0, 0.3]


def reinforcement_learning(rng):
    trials = pd.DataFrame(
        {
            "subject": np.repeat(["a", "b"], 25),
            "choice": rng.integers(0, 2, 50),
            "reward": rng.integers(0, 2, 50),
        }
    )

    def log_prob(params):
        gain, loss, beta = params
        if min(params) <= 0 or max(gain, loss) >= 1:
            return float("-inf")
        ll = 0
        for _, block in trials.groupby("subject"):
            Q = [0.5, 0.5]
            for row in block.itertuples():
                p = np.exp(beta * np.array(Q))
                p /= p.sum()
                ll += np.log(p[row.choice])
                error = row.reward - Q[row.choice]
                if error > 0:
                    Q[row.choice] += gain * error
                else:
                    Q[row.choice] += loss * error
        return ll + st.beta(2, 2).logpdf(gain) + st.gamma.logpdf(beta, a=2, scale=3)

    return log_prob, [0.3, 0.2, 2.0]


def mode_choice(rng):
    df = pd.DataFrame(
        {
            "trip": np.repeat(np.arange(20), 3),
            "cost": rng.uniform(1, 9, 60),
            "time": rng.uniform(0, 1, 60),
        }
    )
    df["chosen"] = np.tile([1, 0, 0], 20)

    def log_prob(b):
        d = df.copy()
        d["v"] = b[0] * d["cost"] + b[1] * d["time"]
        d["ev"] = np.exp(d["v"])
        d["p"] = d["ev"] / d.groupby("trip")["ev"].transform("sum")
        by_trip = (d.p * d.cost).groupby(d.trip).mean()
        return (
            np.log(d.loc[d.chosen == 1, "p"]).sum()
            - 0.01 * by_trip.sum()
            - (df[["cost", "time"]] * b).sum(axis=1).abs().mean()
        )

    return log_prob, [-0.2, -1.0]


def spectral_lines(rng):
    x = np.linspace(-5, 5, 120)
    y = rng.poisson(50 * np.exp(-(x**2)) + 5)

    @dataclass
    class Peak:
        area: float
        centre: float
        sigma: float
        gamma: float = 0.2

        def profile(self, x):
            z = (x - self.centre + 1j * self.gamma) / (self.sigma * 2**0.5)
            return self.area * np.real(special.wofz(z)) / self.sigma / math.sqrt(2 * math.pi)

    def components(theta):
        for i in range(0, len(theta) - 1, 3):
            yield Peak(*theta[i : i + 3])

    def log_prob(theta):
        peaks = list(components(theta))
        if any(p.area < 0 or p.sigma <= 0 for p in peaks) or theta[-1] <= 0:
            return -np.inf
        model = np.sum([p.profile(x) for p in peaks], axis=0) + theta[-1]
        return np.sum(y * np.log(model) - model - special.gammaln(y + 1))

    return log_prob, [60, 0.1, 0.6, 20, -0.5, 0.9, 5]


def animal_movement(rng):
    steps = rng.gamma(2, 1, 40)

    def log_prob(theta):
        stay = special.expit(theta[:2])
        T = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
        delta = np.linalg.solve((np.eye(2) - T + 1).T, np.ones(2))
        emit = np.column_stack([st.gamma.logpdf(steps, 2, scale=s) for s in np.exp(theta[2:])])
        alpha = np.empty((len(steps), 2))
        alpha[0] = np.log(delta) + emit[0]
        for t in range(1, len(steps)):
            alpha[t] = special.logsumexp(alpha[t - 1][:, None] + np.log(T), axis=0) + emit[t]
        return special.logsumexp(alpha[-1])

    return log_prob, [1.0, 1.5, -0.5, 0.5]


def kriging(rng):
    sites, values = rng.uniform(0, 10, (20, 2)), rng.normal(size=20)

    def log_prob(theta):
        sill, lx, ly, nugget = np.exp(theta)
        scaled = sites / [lx, ly]
        h = cdist(scaled, scaled)
        C = sill * (1 + np.sqrt(3) * h) * np.exp(-np.sqrt(3) * h)
        C[np.diag_indices_from(C)] += nugget
        try:
            L = linalg.cholesky(C, lower=True)
        except linalg.LinAlgError:
            return -np.inf
        r = linalg.solve_triangular(L, values - values.mean(), lower=True)
        return -0.5 * r.dot(r) - np.log(L.diagonal()).sum() - np.percentile(np.abs(r), 90)

    return log_prob, [0.0, 0.5, 0.7, -1.0]


def battery_and_survival(rng):
    w = 2 * np.pi * np.logspace(-2, 4, 30)
    Z = 0.1 + 0.5 / (1 + 0.5 * 0.02 * (1j * w) ** 0.8)
    life, failed = rng.weibull(2, 25) * 3, rng.random(25) < 0.7

    def log_prob(theta):
        p = dict(zip(("R0", "R1", "Q", "n", "shape", "scale"), theta))
        if not all(v > 0 for v in p.values()) or p["n"] > 1:
            return -np.inf
        model = p["R0"] + 1 / (1 / p["R1"] + p["Q"] * (1j * w) ** p["n"])
        residual = np.concatenate([(model - Z).real, (model - Z).imag]) / 0.01
        wear = st.weibull_min(c=p["shape"], scale=p["scale"])
        survival = np.where(failed, wear.logpdf(life), wear.logsf(life)).sum()
        return st.t.logpdf(residual, df=4).sum() + survival + st.norm.logpdf(wear.mean(), 3, 1)

    return log_prob, [0.11, 0.5, 0.021, 0.8, 2.0, 3.0]


MODELS = [
    supernova_cosmology,
    radial_velocity,
    epidemic,
    kalman_filter,
    reinforcement_learning,
    mode_choice,
    spectral_lines,
    animal_movement,
    kriging,
    battery_and_survival,
]


@pytest.mark.parametrize("model", MODELS)
def test_it_is_native_with_a_gradient(model):
    log_prob, x0 = model(np.random.default_rng(0))
    assert_same(log_prob, x0, count=30, widest=1.0, gradient=True)
