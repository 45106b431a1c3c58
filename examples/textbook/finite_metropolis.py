"""Metropolis-Hastings on eight states: the proposal changes the speed, never the answer."""

import matplotlib.pyplot as plt
import numpy as np

import fastmcmc as fm

weights = np.arange(9, 17)  # the target, up to a constant
states = np.arange(8)
proposals = {
    "complete graph": fm.finite.complete_proposal(8),
    "random rows": fm.finite.random_proposal(8, seed=0),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for offset, (name, Q) in zip((-0.2, 0.2), proposals.items(), strict=True):
    run = fm.finite.metropolis(weights, Q, steps=1_000_000, burn_in=0.01, start=0, seed=1)
    chain = run.chain  # the exact transition matrix, and all that follows from it
    print(f"{name}: frequencies {run.frequencies.round(3)}")
    print(f"  accepts {run.acceptance_rate:.3f} (exactly {chain.acceptance_rate:.3f})")
    print(f"  spectral gap {chain.spectral_gap:.2f}")

    label = f"{name}, accepts {run.acceptance_rate:.0%}"
    left.bar(states + offset, run.frequencies, width=0.4, label=label)
    later = np.array([chain.distribution_after(steps, states == 0) for steps in range(13)])
    distance = abs(later - chain.pmf).sum(axis=1) / 2
    right.semilogy(distance, "o-", label=f"{name}, gap {chain.spectral_gap:.2f}")

left.hlines(weights / weights.sum(), states - 0.45, states + 0.45, color="black", label="target")
left.set(xlabel="state", ylabel="frequency", ylim=(0, 0.19), title="Both reach the target")
right.set(
    xlabel="steps from state 0",
    ylabel="total variation distance to the target",
    title="The spectral gap sets how soon",
)
left.legend(loc="upper left")
right.legend()
figure.savefig("finite_metropolis.png", dpi=120)
