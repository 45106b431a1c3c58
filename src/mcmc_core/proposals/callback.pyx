"""A proposal written in Python."""

from libc.string cimport memcpy

from mcmc_core.proposal cimport Move, Proposal
from mcmc_core.random cimport Stream
from mcmc_core.targets.function cimport new_array

import numpy as np

from mcmc_core.random import as_generator


cdef class CallbackProposal(Proposal):
    """`propose(position, generator)` gives (position, log ratio).

    `density(position, origin)` is optional; with it, the ratio is not used. The generator draws
    from the chain's own stream. Such a proposal runs on one thread only.
    """

    cdef object function, density, generator
    cdef unsigned char[::1] words

    def __init__(self, dimension, propose, density=None, *, independent=False):
        super().__init__(
            dimension, has_density=density is not None,
            independent=independent and density is not None, native=False, work=1e4,
        )
        words = np.zeros(4, dtype=np.uint64)
        self.words, self.generator = words.view(np.uint8), as_generator(words)
        self.function, self.density = propose, density

    cdef int draw(self, Move* move) except -1 nogil:
        cdef const double[::1] proposed
        cdef Stream* borrowed = <Stream*>&self.words[0]
        with gil:
            borrowed[0] = move.stream[0]
            proposed, move.log_ratio = self.function(
                new_array(move.current, self.dimension), self.generator
            )
            move.stream[0] = borrowed[0]
            if proposed.shape[0] != self.dimension:
                raise ValueError(f"expected {self.dimension} coordinates, got {proposed.shape[0]}")
            memcpy(move.proposed, &proposed[0], self.dimension * sizeof(double))
        return 0

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        with gil:
            return self.density(new_array(point, self.dimension), new_array(origin, self.dimension))
