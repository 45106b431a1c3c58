"""Whether divergent trajectories put the draws in doubt, and where they happen."""

import math

import numpy as np

from fastmcmc.kernels.contract import Evidence

MOST_LOCATED = 200  # divergences
MOST_COMPARED = 1000  # other draws


def cast_doubt(evidence: Evidence) -> bool:
    """Whether the mass that the chains cannot reach may exceed their Monte Carlo error.

    Each effective draw that should have landed in such a region leaves at least one divergence.
    So its mass is about count / ESS at most, and a 5% quantile is known to 0.22 / sqrt(ESS).
    """
    return evidence.totals["divergent"] > max(1, 0.22 * math.sqrt(evidence.ess))


def call_for_smaller_steps(evidence: Evidence) -> bool:
    """A third of what casts doubt: a mean feels the loss of a far tail more than a quantile."""
    return evidence.totals["divergent"] > max(1, 0.07 * math.sqrt(evidence.ess))


def mostly_undefined(evidence: Evidence) -> bool:
    """Whether they come from gradients that are NaN or infinite, which count as blocked too."""
    divergent = evidence.statistics["divergent"]
    return bool((divergent * evidence.statistics["blocked"]).sum() > divergent.sum() / 2)


def describe(evidence: Evidence, labels: list[str]) -> str:
    count, total = evidence.totals["divergent"], evidence.steps * len(evidence.draws)
    if mostly_undefined(evidence):
        return (
            f"{count:,.0f} of {total:,} trajectories diverged because the gradient was not finite "
            f"where the log-probability was{locate(evidence, labels)}, so part of the posterior "
            "may be missing. Mend the gradient, or use a kernel that needs none."
        )
    return (
        f"{count:,.0f} of {total:,} trajectories diverged{locate(evidence, labels)}, so part of "
        "the posterior may be missing. Reparameterise the model there: write a hierarchy in "
        "non-centred form (theta = mu + tau * z), and declare the bounds of a parameter at whose "
        "edge the density is steep."
    )


def locate(evidence: Evidence, labels: list[str]) -> str:
    """The parameter in whose tail the divergences lie, if there is one."""
    chains, steps = np.nonzero(evidence.statistics["divergent"])
    if not len(chains):
        return ""
    every = -(-len(chains) // MOST_LOCATED)
    points = evidence.draws[chains[::every], steps[::every]]
    others = evidence.draws[:, :: max(1, evidence.log_prob.size // MOST_COMPARED)]
    medians = np.median(points, axis=0)
    shares = (others < medians).mean(axis=(0, 1))
    worst = int(np.abs(shares - 0.5).argmax())
    if abs(shares[worst] - 0.5) < 0.25:
        return ", in no one region"
    side, beyond = ("low", "below") if shares[worst] < 0.5 else ("high", "above")
    return f", mostly where {labels[worst]} is {side} (half of them {beyond} {medians[worst]:.3g})"
