"""Empirical Bayes fixes the prior at its likeliest value; full Bayes averages over priors."""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm

y = np.array([-1.9, -0.6, 0.1, 0.4, 1.1, 1.5, 2.4, 3.9])  # one estimate for each group
errors = np.array([1.5, 1.0, 1.6, 1.1, 0.9, 1.2, 1.0, 1.7])

empirical = fm.empirical_bayes.normal_normal(y, errors)


def log_prob(p):  # flat priors on the mean and the sd
    theta = p["mean"] + p["sd"] * p["z"]
    return -0.5 * np.sum(p["z"] ** 2 + ((y - theta) / errors) ** 2), {"theta": theta}


start = {"mean": 0.0, "sd": 1.0, "z": np.zeros(len(y))}
full = fm.sample(log_prob, start, bounds={"sd": (0, 20)}, seed=0)

theta = full["theta"].reshape(-1, len(y))
answers = {
    "empirical Bayes": (empirical.mean, *empirical.interval(0.9)),
    "full Bayes": (theta.mean(axis=0), *np.quantile(theta, [0.05, 0.95], axis=0)),
}
best_sd = empirical.hyperparameters["sd"]
low, high = np.quantile(full["sd"], [0.05, 0.95])
print(f"The likeliest prior sd is {best_sd:.2f}, but its 90% interval is {low:.2f} to {high:.2f}.")
widths = [np.mean(upper - lower) for _, lower, upper in answers.values()]
print(f"Full Bayes allows for that: its intervals are {widths[1] / widths[0]:.1f} times as wide.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
groups = np.arange(len(y))
left.plot(groups, y, "kx", label="each group alone")
for shift, (label, (mean, lower, upper)) in zip([-0.15, 0.15], answers.items(), strict=True):
    left.errorbar(groups + shift, mean, [mean - lower, upper - mean], fmt="o", label=label)
left.set(xlabel="group", ylabel="θ, with 90% interval")
left.legend()
right.hist(full["sd"].ravel(), np.linspace(0, 5, 41), density=True, color="C1", label="full Bayes")
right.axvline(best_sd, color="C0", label="empirical Bayes")
right.set(xlabel="sd of the prior", ylabel="posterior density")
right.legend()
figure.savefig("hierarchical_and_empirical_bayes.png")
