"""Uniform draws through a quantile function are exponential; through the CDF they come back."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fastmcmc as fm

rate, size = 1.5, 100_000


def cdf(x):
    return 1 - np.exp(-rate * x)


def quantile(u):
    return -np.log(1 - u) / rate


draws = fm.direct.inverse_transform(size, quantile=quantile, seed=1)
print(f"mean of the draws: {fm.direct.estimate(draws)} (exactly {1 / rate:.6f})")

# The converse holds for exponential draws from anywhere, such as NumPy's own sampler.
uniforms = cdf(np.random.default_rng(2).exponential(1 / rate, size))
test = stats.kstest(uniforms, "uniform")
print(f"cdf(exponential) against uniform: largest gap {test.statistic:.4f}, p = {test.pvalue:.2f}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
x, levels = np.linspace(0, 3, 200), np.arange(0.05, 1, 0.1)
left.plot(x, cdf(x), color="black")
left.hlines(levels, 0, quantile(levels), color="C1", linewidth=1)
left.vlines(quantile(levels), 0, levels, color="C0", linewidth=1)
left.set(xlabel="x", ylabel="u = F(x)", xlim=(0, 3), ylim=(0, 1))
left.set_title("Even levels land where F is steep")

middle.hist(draws, bins=np.arange(0, draws.max() + 0.1, 0.1), density=True, label="draws")
middle.plot(x, rate * np.exp(-rate * x), color="black", label="exact")
middle.set(xlabel="x", ylabel="density", xlim=(0, 3), title="$F^{-1}(U)$ is exponential")
middle.legend()

right.hist(uniforms, bins=20, range=(0, 1), density=True, color="C1")
right.axhline(1, color="black")
right.set(xlabel="u", ylabel="density", xlim=(0, 1), ylim=(0, 1.5), title="$F(X)$ is uniform")
figure.savefig("inverse_transform.png", dpi=120)
