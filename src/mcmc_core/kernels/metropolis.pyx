"""Hastings (1970), "Monte Carlo sampling methods using Markov chains and their applications"."""

from libc.math cimport NAN
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.proposal cimport Move, Proposal


cdef class Metropolis(Kernel):
    """Its hints are the acceptance probability and the component that proposed."""

    cdef Proposal proposal
    cdef Move move
    cdef bint waiting
    cdef Py_ssize_t scratch
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, Proposal proposal):
        super().__init__(dimension, width, stream, statistics=["accepted"], hints=2)
        self.move.stream, self.move.current = self.stream, self.current
        self.move.proposed = self.requests[0].row = self.allocate(width)
        self.use(proposal)

    def use(self, Proposal proposal not None):
        """Take the next steps with `proposal`."""
        if proposal.dimension != self.dimension:
            raise ValueError(
                f"the proposal has {proposal.dimension} of {self.dimension} dimensions"
            )
        if proposal.scratch > self.scratch:
            self.scratch = 2 * proposal.scratch
            self.move.scratch = self.allocate(self.scratch)
        self.proposal, self.native = proposal, proposal.native
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.waiting, self.move.at_current = False, NAN

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Move* move = &self.move
        if not self.waiting:
            move.choice, move.at_proposed = 0, NAN
            self.proposal.propose(move)
            self.waiting = True
            return 1
        self.waiting = False
        cdef double log_ratio = (
            move.proposed[self.dimension] - self.current[self.dimension] + move.log_ratio
        )
        cdef bint accepted = accept(self.stream, log_ratio)
        if accepted:
            memcpy(self.current, move.proposed, self.width * sizeof(double))
            move.at_current = move.at_proposed
        self.statistics[0] = accepted
        if self.watch_count == self.watch_capacity:
            return 0
        self.statistics[1] = exp(log_ratio) if log_ratio < 0 else accepted
        self.statistics[2] = move.choice
        return self.end_step()
