"""Gibbs sampling is Metropolis-Hastings whose proposal, the conditional, is always accepted."""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm

RHO = 0.9
SD = np.sqrt(1 - RHO**2)  # of either coordinate, given the other


def log_prob(x):
    return -(x[0] ** 2 - 2 * RHO * x[0] * x[1] + x[1] ** 2) / (2 * SD**2)


def metropolis(width):
    """Proposes one coordinate from its conditional, made `width` times as wide."""

    def propose(x, rng):
        i, new = rng.integers(2), x.copy()
        mean, sd = RHO * x[1 - i], width * SD
        new[i] = rng.normal(mean, sd)
        return new, ((new[i] - mean) ** 2 - (x[i] - mean) ** 2) / (2 * sd**2)

    return fm.kernels.Metropolis(propose)


def gibbs(width):
    return fm.kernels.Gibbs(
        {
            0: lambda x, rng: rng.normal(RHO * x[1], width * SD),
            1: lambda x, rng: rng.normal(RHO * x[0], width * SD),
        }
    )


widths = 2.0 ** np.arange(-1, 2.1, 0.5)
options = {"warmup": 0, "target_ess": 100, "chains": 4, "seed": 1}
rates = [
    fm.sample(log_prob, [0, 0], kernel=metropolis(w), **options).acceptance_rate for w in widths
]
for width, rate in zip(widths, rates, strict=True):
    print(f"proposal {width:.2f} times as wide as the conditional: accepted {rate:.3f}")

# Gibbs skips the acceptance step, so it first checks that the step would never reject.
try:
    fm.sample(log_prob, [0, 0], kernel=gibbs(1.1), **options)
except fm.blocks.ConditionalError as error:
    print(f"\nA Gibbs kernel that is 10% too wide is refused: {error}")

start = [-2.5, 2.0]
sweeps = np.vstack([start, fm.sample(log_prob, start, kernel=gibbs(1), **options).draws[0, :15]])
corners = np.repeat(sweeps, 2, axis=0)  # a sweep moves x[0], then x[1]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
grid = np.mgrid[-3:3:100j, -3:3:100j]
left.contour(*grid, log_prob(grid), levels=[-4.5, -2, -0.5], colors="0.7", linestyles="solid")
left.plot(corners[1:, 0], corners[:-1, 1], ".-")
left.annotate("start", start, xytext=(0, 6), textcoords="offset points", ha="center")
left.set(xlabel="x[0]", ylabel="x[1]", title="Gibbs moves one coordinate at a time")
exact = 2.0 ** np.linspace(-1, 2, 301)
right.plot(exact, 4 / np.pi * np.arctan(np.minimum(exact, 1 / exact)), color="0.7", label="exact")
right.plot(widths, rates, "o", label="sampled")
right.annotate("Gibbs", (1, 1), xytext=(8, 0), textcoords="offset points")
right.set_xscale("log")
right.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
right.minorticks_off()
right.set(
    xlabel="width of the proposal / width of the conditional",
    ylabel="acceptance rate",
    ylim=(0, 1.08),
    title="Only the conditional is always accepted",
)
right.legend()
figure.savefig("gibbs_is_metropolis.png", dpi=120)
