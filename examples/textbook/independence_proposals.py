"""Laplace, mixture and data-driven proposals for a posterior with two unequal, skewed modes.

A position x is seen through its square: y = x² + noise, with the prior x ~ N(0.5, 1.5²). The
Hastings ratio corrects any proposal in the long run, but one that misses a mode needs a very long
run indeed.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm
from fastmcmc.proposals import DataDriven, Laplace, Mixture, RandomWalk

observed, noise = 4.0, 0.8


def log_prob(x):
    return -0.5 * ((observed - x[0] ** 2) / noise) ** 2 - 0.5 * ((x[0] - 0.5) / 1.5) ** 2


def simulate(rng):
    x = rng.normal(0.5, 1.5)
    return x, rng.normal(x**2, noise)


found = fm.optimize.find_modes(log_prob, [1.0], seed=0)
laplaces = [Laplace(mode.x, mode.hess, scale=1.2) for mode in found.modes]
proposals = {
    "Laplace at the highest mode": laplaces[0],
    "Both Laplaces and a random walk": Mixture([*laplaces, RandomWalk(0.2)], [*found.weights, 0.2]),
    "Data-driven, with no search": DataDriven(simulate, seed=0).given(observed),
}

grid = np.linspace(-3.2, 3.2, 641)
density = np.exp(log_prob([grid]))
density /= np.trapezoid(density, grid)
print(f"P(x < 0) is {density[grid < 0].sum() / density.sum():.3f}")

warnings.simplefilter("ignore", fm.ConvergenceWarning)
figure, panels = plt.subplots(1, 3, figsize=(13, 4), sharey=True, layout="constrained")
for panel, (name, proposal) in zip(panels, proposals.items(), strict=True):
    kernel = fm.kernels.Metropolis(proposal)
    run = fm.sample(log_prob, found.x, kernel=kernel, warmup=0, draws=5000, seed=1)
    outcome = f"accepts {run.acceptance_rate:.0%}, P(x < 0) = {np.mean(run.draws < 0):.3f}"
    print(f"{name}: {outcome}")
    panel.hist(run.draws.ravel(), grid[::8], density=True, label="draws")
    panel.plot(grid, density, "k", linewidth=1, label="posterior")
    panel.set(xlabel="x", title=f"{name}\n{outcome}")
panels[0].set_ylabel("density")
panels[0].legend()
figure.savefig("independence_proposals.png", dpi=120)
