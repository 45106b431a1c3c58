"""The effects of coaching in eight schools, from Rubin (1981), as a hierarchical model."""

import numpy as np

import fastmcmc as fm

effect = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
error = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def log_prob(p):
    theta = p["mu"] + p["tau"] * p["z"]
    prior = -0.5 * np.sum(p["z"] ** 2) - 0.5 * (p["mu"] / 5) ** 2 - np.log1p((p["tau"] / 5) ** 2)
    return prior - 0.5 * np.sum(((effect - theta) / error) ** 2), {"theta": theta}


start = {"mu": 0.0, "tau": 1.0, "z": np.zeros(8)}
result = fm.sample(log_prob, start, bounds={"tau": (0, None)}, seed=1)
print(result.summary(["mu", "tau", "theta"]))
