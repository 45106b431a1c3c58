"""Choose a Gaussian process's hyperparameters by marginal likelihood, with and without noise."""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm

random = np.random.default_rng(3)
x = np.sort(random.uniform(0, 10, 25))
noisy = np.sin(x) + 0.25 * random.normal(size=x.size)
grid = np.linspace(0, 10, 200)

cases = [
    ("Exact data, no noise", x[::4], np.sin(x[::4]), 0),
    ("Noisy data, no noise", x, noisy, 0),
    ("Noisy data, noise learnt", x, noisy, None),
]

figure, axes = plt.subplots(3, 2, figsize=(10, 10), layout="constrained")
for (left, right), (label, x, y, noise) in zip(axes, cases, strict=True):
    process = fm.gp.GaussianProcess(fm.gp.SquaredExponential(), noise_variance=noise, mean=0)
    fit = process.fit(x, y)
    error = np.sqrt(np.mean((fit.predict(grid) - np.sin(grid)) ** 2))
    print(f"{label}: the mean misses sin(x) by {error:.2f}.\n{fit}\n")

    left.plot(grid, np.sin(grid), "C1--", label="truth")
    fit.plot(ax=left).set_title(label)

    # The likelihood around its maximum; the noise stays at its best value.
    best = fit.hyperparameters
    factors = np.geomspace(1 / 8, 8, 60)
    variances, lengths = best["variance"] * factors, best["length_scale"] * factors
    rest = [np.log(best["noise_variance"])] if noise is None else []
    at_best = fit.process
    surface = [
        [at_best.log_marginal_likelihood(x, y, at=[*np.log([v, s]), *rest]) for s in lengths]
        for v in variances
    ]
    levels = fit.log_likelihood + np.linspace(-10, 0, 11)
    filled = right.contourf(lengths, variances, surface, levels)
    figure.colorbar(filled, label="log marginal likelihood")
    right.plot(best["length_scale"], best["variance"], "r+")
    right.set(xscale="log", yscale="log", xlabel="length scale", ylabel="variance")
    right.tick_params(which="minor", labelbottom=False, labelleft=False)
print("Denied the noise that is there, the process shortens its length scale to meet every point.")
figure.savefig("type_ii_maximum_likelihood.png")
