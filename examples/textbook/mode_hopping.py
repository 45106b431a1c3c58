"""A random walk stays in the mode it starts in. Hops between found modes get the weights right."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm
from fastmcmc.proposals import Mixture, ModeHopping, RandomWalk

centres = np.array([[-8.0, -4.0], [0.0, 6.0], [9.0, -2.0]])
weights, widths = np.array([0.2, 0.5, 0.3]), np.array([0.5, 1.0, 0.7])


def log_prob(x):
    squares = np.sum((x - centres) ** 2, axis=1) / widths**2
    return np.logaddexp.reduce(np.log(weights / widths**2) - squares / 2)


found = fm.optimize.find_modes(log_prob, bounds=[(-15, 15)] * 2, seed=0)
print(found.message)
for mode in found.modes:
    print(f"  {mode.x.round(2) + 0}: Laplace weight {mode.weight:.3f}")

walk = RandomWalk(0.5)
hop = ModeHopping([mode.x for mode in found.modes], [mode.hess_inv for mode in found.modes])
proposals = {"Random walk": walk, "With a hop in one step of ten": Mixture([walk, hop], [9, 1])}

warnings.simplefilter("ignore", fm.ConvergenceWarning)  # one short chain, for the picture
figure, panels = plt.subplots(2, 2, figsize=(11, 7), width_ratios=[2, 3], layout="constrained")
for (plane, trace), (name, proposal) in zip(panels, proposals.items(), strict=True):
    kernel = fm.kernels.Metropolis(proposal)
    run = fm.sample(log_prob, centres[0], kernel=kernel, chains=1, warmup=0, draws=20_000, seed=1)
    chain = run.draws[0]
    nearest = np.linalg.norm(chain[:, None] - centres, axis=2).argmin(axis=1)
    shares = np.bincount(nearest, minlength=3) / len(chain)
    print(f"{name}: shares {shares.round(2)}, against {weights}")
    plane.plot(*chain[::10].T, ".", markersize=2)
    for centre, share, weight in zip(centres, shares, weights, strict=True):
        plane.text(centre[0], centre[1] - 5, f"{share:.2f} (true {weight})", ha="center")
    plane.plot(*centres.T, "k+")
    plane.set(xlim=(-14, 14), ylim=(-11, 11), xlabel="x", ylabel="y", title=name)
    trace.plot(chain[:600, 0], linewidth=0.8)
    trace.set(ylim=(-12, 12), xlabel="step", ylabel="x")
figure.savefig("mode_hopping.png", dpi=120)
