"""Gradient descent on f = 2x² + y² from (1, 1): a fixed step, exact line search, backtracking.

Backtracking is lucky here: its halved steps, 1/4 and 1/2, are exact for one coordinate each.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm


def f(x):
    return 2 * x[0] ** 2 + x[1] ** 2


rules = {"fixed step 0.1": 0.1, "exact line search": "exact", "backtracking": "backtracking"}
figure, (plane, line, falls) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
grid = np.meshgrid(np.linspace(-0.4, 1.2, 200), np.linspace(-0.4, 1.2, 200))
plane.contour(*grid, f(grid), levels=3 * np.linspace(0.1, 1, 8) ** 2, colors="0.8")
lengths, slope = np.linspace(0, 0.6, 100), np.array([4, 2])  # the gradient at (1, 1)
line.plot(lengths, f(1 - np.outer(slope, lengths)), color="0.5")

for name, step in rules.items():
    run = fm.optimize.gradient_descent(f, [1, 1], step=step)
    print(f"{name}: first step {run.steps[0]:.4f}, then {run.path[1].round(4)}, ", end="")
    print(f"{run.path[2].round(4)}; {run.nit} steps, {run.nfev} evaluations")
    plane.plot(*run.path.T, "o-", markersize=4, label=name)
    line.plot(run.steps[0], run.path_values[1], "o", label=f"{name}: {run.steps[0]:.3f}")
    falls.semilogy(np.maximum(run.path_values[:16], 1e-16), "o-", markersize=4)

round_bowl = fm.optimize.gradient_descent(lambda x: x @ x, [1, 1], step="exact")
print(f"x² + y² takes {round_bowl.nit} exact step, to {round_bowl.x}")

plane.set(xlabel="x", ylabel="y", aspect="equal", title="Exact steps turn at right angles")
line.set(xlabel="step", ylabel="f along the first line", title="The first step: 5/18 is best")
falls.set(xlabel="steps", ylabel="f", title="The error falls geometrically", xticks=range(0, 16, 3))
plane.legend(loc="lower right")
line.legend()
figure.savefig("gradient_descent.png", dpi=120)
