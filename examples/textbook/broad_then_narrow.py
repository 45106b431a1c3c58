"""Adaptation that starts broad can leave a poor start; one that starts narrow may never see why to.

The chains begin in a small spike, far from the mode that holds nearly all the mass.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm


def log_prob(x):
    spike = np.log(0.001 / 0.1) - 0.5 * (x[0] / 0.1) ** 2
    return np.logaddexp(spike, np.log(0.999) - 0.5 * (x[0] - 12) ** 2)


warnings.simplefilter("ignore", fm.ConvergenceWarning)
figure, panels = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for panel, broad in zip(panels, (1, 50), strict=True):
    # An explicit random walk looks for no other mode, as the default kernel would.
    kernel = fm.kernels.Metropolis(adaptation=fm.adaptation.Windowed(broad=broad))
    run = fm.sample(
        log_prob, [0.0], kernel=kernel, warmup=1000, keep_warmup=True, draws=500, seed=1
    )
    step = np.sqrt(np.ravel(run.kernel.proposal.covariance)[0])
    outcome = f"mean {run.draws.mean():.2f} (true 11.99), final step {step:.2f}"
    print(f"broad={broad}: {outcome}")
    panel.plot(np.hstack([run.warmup_draws, run.draws])[:4, :, 0].T, linewidth=0.6)
    panel.axvline(1000, color="black", linestyle=":", label="end of warm-up")
    panel.set(xlabel="step", title=f"Windowed(broad={broad})\n{outcome}")
panels[0].set_ylabel("x")
panels[0].legend()
figure.savefig("broad_then_narrow.png", dpi=120)
