"""When did the rate of accidents change? A discrete change point, with and without a kernel.

    counts[year] ~ Poisson(rate[0] before the change, rate[1] from then on),
    rate[j] ~ Gamma(2, 1),   change uniform over the years

The counts are simulated, with a change in 1940. The rates can be integrated out, so the posterior
of the change is also known exactly.
"""

import numpy as np
from scipy.special import gammaln, softmax

import fastmcmc as fm

years = np.arange(1900, 2000)
counts = np.random.default_rng(0).poisson(np.where(years < 1940, 3.0, 1.0))


def log_prob(p):
    rate = p["rate"]
    expected = np.where(years < p["change"], rate[0], rate[1])
    return np.sum(counts * np.log(expected) - expected) + np.sum(np.log(rate) - rate)


start = {"change": 1950, "rate": [1.0, 1.0]}
bounds = {"change": fm.Integer(1901, 1999), "rate": (0, None)}
by_hand = fm.kernels.Gibbs(
    {
        "rate": fm.blocks.GammaPoisson(
            counts=counts, groups=lambda p: years >= p["change"], prior_shape=2, prior_rate=1
        ),
        "change": fm.kernels.Enumerate(),
    }
)
results = {
    "kernel=None": fm.sample(log_prob, start, bounds=bounds, seed=1),
    "conjugate": fm.sample(log_prob, start, bounds=bounds, kernel=by_hand, seed=1),
}
print(results["conjugate"].summary())

changes, lengths = years[1:], np.arange(1, 100)
before = np.cumsum(counts)[:-1]
shapes, rates = (
    2 + np.array([before, counts.sum() - before]),
    1 + np.array([lengths, 100 - lengths]),
)
exact = softmax(np.sum(gammaln(shapes) - shapes * np.log(rates), axis=0))

print(f"\nP(change)  exact  {'  '.join(f'{name:>11}' for name in results)}")
for i in np.sort(np.argsort(-exact)[:5]):
    shares = [np.mean(result["change"] == changes[i]) for result in results.values()]
    print(f"{changes[i]:>9}  {exact[i]:.3f}  {'  '.join(f'{share:11.3f}' for share in shares)}")
