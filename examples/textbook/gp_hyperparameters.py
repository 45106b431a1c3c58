"""What the variance and the length scale of a Gaussian process do.

The textbook covariance is σ² exp(-((x - x') / l)²), which is SquaredExponential with l / √2.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm

x = np.array([0.5, 1.2, 2.0, 4.1, 4.6, 6.5, 7.4])
y = np.sin(x)

figure, axes = plt.subplots(2, 3, figsize=(11, 6), sharex=True, sharey=True, layout="constrained")
for row, variance in zip(axes, [0.5, 4.0], strict=True):
    for ax, length in zip(row, [0.3, 1.0, 3.0], strict=True):
        covariance = fm.gp.SquaredExponential(variance=variance, length_scale=length / np.sqrt(2))
        fit = fm.gp.GaussianProcess(covariance, noise_variance=0, mean=0).condition(x, y)
        fit.plot(limits=(-1, 11), draws=3, seed=1, ax=ax)
        ax.set_title(f"σ² = {variance}, l = {length}")
        ax.get_legend().set_visible(ax is axes[0, 0])
        mean, sd = fit.predict([3.0, 30.0], return_std=True)
        print(
            f"σ² = {variance}, l = {length}: f(3) = {mean[0]:5.2f} ± {sd[0]:.2f}, "
            f"sd far from the data {sd[1]:.2f}"
        )
print("Without noise, σ² scales the band and leaves the mean; l sets how far each point reaches.")
figure.savefig("gp_hyperparameters.png")
