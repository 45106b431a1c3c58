"""Independent draws without a Markov chain, and estimates from them."""

from fastmcmc.direct.estimates import Estimate, estimate
from fastmcmc.direct.inversion import inverse_transform
from fastmcmc.direct.rejection import (
    EnvelopeError,
    RejectionSample,
    acceptance_rejection,
    rejection_draw,
)

__all__ = [
    "EnvelopeError",
    "Estimate",
    "RejectionSample",
    "acceptance_rejection",
    "estimate",
    "inverse_transform",
    "rejection_draw",
]
