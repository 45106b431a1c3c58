"""The proposal contract. See proposal.pxd."""

from libc.math cimport isnan


cdef class Proposal:
    def __init__(
        self, dimension, *, scratch=0, has_density=False, independent=False, symmetric=False,
        native=True, work=0,
    ):
        self.dimension, self.scratch, self.has_density = dimension, scratch, has_density
        self.independent, self.symmetric = independent, symmetric
        self.native, self.work = native, work

    cdef int draw(self, Move* move) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        with gil:
            raise NotImplementedError

    cdef int propose(self, Move* move) except -1 nogil:
        move.log_ratio = 0
        self.draw(move)
        if self.symmetric or not self.has_density:
            return 0
        if not self.independent or isnan(move.at_current):
            move.at_current = self.log_density(move.current, move.proposed, move.scratch)
        move.at_proposed = self.log_density(move.proposed, move.current, move.scratch)
        move.log_ratio = move.at_current - move.at_proposed
        return 0
