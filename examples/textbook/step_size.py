"""A random walk's step against its acceptance rate: tiny steps and huge ones both mix slowly.

On a standard normal the best step is about 2.38 / sqrt(dimension). It accepts 44% of proposals in
one dimension, and towards 23% in many.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm


def log_prob(x):
    return -0.5 * x @ x


def walk(dimension, step, draws):
    kernel = fm.kernels.Metropolis(fm.proposals.RandomWalk(step**2))
    exact = np.random.default_rng(0).standard_normal((8, dimension))
    return fm.sample(log_prob, exact, kernel=kernel, warmup=0, draws=draws, seed=1)


warnings.simplefilter("ignore", fm.ConvergenceWarning)  # most of these steps are meant to be poor
figure, panels = plt.subplot_mosaic("ade;bde;cde", figsize=(13, 5), layout="constrained")
for key, step in zip("abc", (0.1, 2.4, 40), strict=True):
    run = walk(1, step, 500)
    panels[key].plot(run.draws[0, :, 0], color="0.3", linewidth=0.8)
    panels[key].set(ylim=(-3.5, 3.5), ylabel="x")
    panels[key].set_title(f"step {step}: accepts {run.acceptance_rate:.0%}")
panels["c"].set_xlabel("draw")

sizes = 2.38 * 1.35 ** np.arange(-7, 8)
for dimension in (1, 3, 20):
    runs = [
        walk(dimension, size / np.sqrt(dimension), 10_000) for size in sizes[: 15 - dimension // 5]
    ]
    rates = np.array([run.acceptance_rate for run in runs])
    efficiency = np.array([fm.diagnostics.ess(run.draws).mean() / 80_000 for run in runs])
    best = efficiency.argmax()
    print(
        f"{dimension}-D: best step {sizes[best]:.2f} / sqrt(dimension), accepts {rates[best]:.0%}"
    )
    panels["d"].semilogx(sizes[: len(runs)], rates, "o-", label=f"{dimension}-D")
    panels["e"].plot(rates, dimension * efficiency, "o-")

panels["d"].set(
    xlabel="step × √dimension", ylabel="acceptance rate", title="Longer steps are refused"
)
panels["e"].set(
    xlabel="acceptance rate",
    ylabel="effective draws per step × dimension",
    title="The best rate is moderate",
)
panels["d"].legend()
figure.savefig("step_size.png", dpi=120)
