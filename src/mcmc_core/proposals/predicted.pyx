"""An independence proposal that was learnt in coordinates of its own."""

from libc.math cimport INFINITY, floor, isfinite, log
from libc.string cimport memcpy

from mcmc_core.proposal cimport Move, Proposal
from mcmc_core.proposals.student cimport StudentMixture
from mcmc_core.proposals.weights cimport choose, normalise
from mcmc_core.random cimport uniform
from mcmc_core.transform cimport Transform


cdef class Labelled(Proposal):
    """Integers from tables, and the other coordinates from a mixture; or at times all from `broad`.

    Coordinate `labels[j]` is `lowest[j] + k` with probability `tables[j, k]`. It is spread evenly
    over the cell that rounds to that, which makes the whole a density.
    """

    cdef StudentMixture mixture, broad
    cdef const Py_ssize_t[::1] smooth, labels
    cdef const double[::1] lowest
    cdef const double[:, ::1] tables
    cdef double broad_share

    def __init__(self, mixture, smooth, labels, lowest, tables, StudentMixture broad, broad_share):
        self.mixture, self.smooth = mixture, smooth
        self.broad, self.broad_share = broad, broad_share
        self.labels, self.lowest, self.tables = labels, lowest, tables
        parts = [broad] if mixture is None else [broad, mixture]
        super().__init__(
            broad.dimension, scratch=broad.dimension + max([part.scratch for part in parts]),
            has_density=True, independent=True, work=sum([part.work for part in parts]),
        )

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t j
        cdef Move inner = move[0]
        if uniform(move.stream) < self.broad_share:
            return self.broad.draw(move)
        if self.mixture is not None:
            inner.proposed, inner.scratch = move.scratch, move.scratch + self.dimension
            self.mixture.draw(&inner)
        for j in range(self.smooth.shape[0]):
            move.proposed[self.smooth[j]] = move.scratch[j]
        for j in range(self.labels.shape[0]):
            move.proposed[self.labels[j]] = self.lowest[j] + (uniform(move.stream) - 0.5)
            move.proposed[self.labels[j]] += choose(
                move.stream, &self.tables[j, 0], self.tables.shape[1]
            )
        return 0

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        cdef Py_ssize_t j
        cdef double place
        cdef double[2] terms
        terms[0] = log(self.broad_share) + self.broad.shares(point, scratch)
        terms[1] = log(1 - self.broad_share)
        for j in range(self.labels.shape[0]):
            place = floor(point[self.labels[j]] + 0.5) - self.lowest[j]
            if not 0 <= place < self.tables.shape[1]:
                return terms[0]
            terms[1] += log(self.tables[j, <Py_ssize_t>place])
        if self.mixture is not None:
            for j in range(self.smooth.shape[0]):
                scratch[j] = point[self.smooth[j]]
            terms[1] += self.mixture.shares(scratch, scratch + self.dimension)
        return normalise(terms, 2)


cdef class Mapped(Proposal):
    """The independence proposal `inner`, carried from its coordinates to the chain's.

    `own` and `chain` map each to the parameters, without rounding, and `inner`'s parameter i is
    the chain's parameter `order[i]`.
    """

    cdef Proposal inner
    cdef Transform own, chain
    cdef const Py_ssize_t[::1] order

    def __init__(self, Proposal inner, Transform own not None, Transform chain not None, order):
        self.inner, self.own, self.chain, self.order = inner, own, chain, order
        super().__init__(
            chain.dimension, scratch=4 * own.size + inner.scratch, has_density=True,
            independent=True, work=inner.work + 20 * own.size,
        )

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t i, size = self.own.size
        cdef double* ours = move.scratch + size
        cdef double* theirs = ours + size
        cdef Move inner = move[0]
        inner.proposed, inner.scratch = move.scratch, theirs + size
        self.inner.draw(&inner)
        if self.own.forward(inner.proposed, ours, inner.scratch) == -INFINITY:
            # So far out that it rounds onto a bound. To stay put is to reject it.
            memcpy(move.proposed, move.current, self.dimension * sizeof(double))
            return 0
        for i in range(size):
            theirs[self.order[i]] = ours[i]
        self.chain.inverse(theirs, move.proposed)
        return 0

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        cdef Py_ssize_t i, size = self.own.size
        cdef double* ours = scratch + size
        cdef double* theirs = ours + size
        cdef double* rest = theirs + size
        cdef double jacobians = self.chain.forward(point, theirs, rest)
        if not isfinite(jacobians):
            return -INFINITY
        for i in range(size):
            ours[i] = theirs[self.order[i]]
        self.own.inverse(ours, scratch)
        jacobians -= self.own.forward(scratch, ours, rest)
        if not isfinite(jacobians):
            return -INFINITY
        return jacobians + self.inner.log_density(scratch, scratch, rest)
