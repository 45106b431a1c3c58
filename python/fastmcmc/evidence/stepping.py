"""Xie, Lewis, Fan, Kuo and Chen (2011), "Improving marginal likelihood estimation for Bayesian
phylogenetic model selection". Each step here is taken from both sides, to the density midway.
"""

import numpy as np

from fastmcmc.diagnostics import mcse
from fastmcmc.evidence.estimate import LogEvidence, log_mean, require_draws
from fastmcmc.kernels.tempering import Tempering
from fastmcmc.result.result import Result


def stepping_stone(result: Result) -> LogEvidence:
    """The log evidence from the rungs of a `Tempering` run. It costs no further evaluations.

    A prior that was given as the `reference` must integrate to 1 within the bounds.
    """
    require_draws(result)
    if not isinstance(result.kernel, Tempering):
        raise ValueError("stepping_stone needs a run of kernels.Tempering(); use bridge_sampling")
    ratios = result.statistics
    value, influence = 0.0, np.zeros(result.log_prob.shape)
    for k, gap in enumerate(np.diff(result.kernel.rungs)):
        # At the reference, a point that is outside both supports has the ratio NaN.
        up, up_terms = log_mean(np.fmax(gap / 2 * ratios[f"log_ratio[{k}]"], -np.inf))
        down, down_terms = log_mean(-gap / 2 * ratios[f"log_ratio[{k + 1}]"])
        value, influence = value + up - down, influence + up_terms - down_terms
    return LogEvidence(value, float(mcse(influence)))
