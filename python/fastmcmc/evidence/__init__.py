"""The log evidence: the log of the integral of exp(`log_prob`), with its standard error.

It is the marginal likelihood only if `log_prob` includes every normalising constant.
"""

from fastmcmc.evidence.bridge import bridge_sampling
from fastmcmc.evidence.estimate import LogEvidence
from fastmcmc.evidence.stepping import stepping_stone

__all__ = ["LogEvidence", "bridge_sampling", "stepping_stone"]
