"""Failure rates of ten pumps: a gamma-Poisson hierarchy, by Metropolis within Gibbs.

The data are from Gaver and O'Muircheartaigh (1987), "Robust empirical Bayes analyses of event
rates".

    failures[i] ~ Poisson(rate[i] * hours[i]),   rate[i] ~ Gamma(alpha, beta),
    alpha ~ Exponential(1),                      beta ~ Gamma(0.1, 1)
"""

import numpy as np
from scipy.special import gammaln

import fastmcmc as fm
from fastmcmc.blocks import GammaPoisson, GammaRate

failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
hours = np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48])  # 1000s


def log_prob(p):
    rate, alpha, beta = p["rate"], p["alpha"], p["beta"]
    data = np.sum(failures * np.log(rate) - rate * hours)
    pumps = np.sum(alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(rate) - beta * rate)
    return data + pumps - alpha - 0.9 * np.log(beta) - beta


kernel = fm.kernels.Gibbs(
    {
        "rate": GammaPoisson(
            counts=failures, exposure=hours, prior_shape="alpha", prior_rate="beta"
        ),
        "beta": GammaRate(observed="rate", shape="alpha", prior_shape=0.1, prior_rate=1.0),
        "alpha": fm.kernels.Metropolis(),  # its conditional is no standard distribution
    }
)
start = {"rate": failures / hours, "alpha": 1.0, "beta": 1.0}
result = fm.sample(log_prob, start, bounds=dict.fromkeys(start, (0, None)), kernel=kernel, seed=1)
print(result.summary())

print("\nPumps that were watched briefly are drawn most towards the others:")
for i in np.argsort(hours):
    alone, pooled = failures[i] / hours[i], result["rate"][..., i].mean()
    print(f"  pump {i}: {1000 * hours[i]:7,.0f} hours, rate {alone:.3f} alone, {pooled:.3f} pooled")
print(f"Steps of alpha were accepted {result.statistics['alpha.accepted'].mean():.0%} of the time.")
