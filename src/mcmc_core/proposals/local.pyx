"""Symmetric proposals that step away from the current point.

Differential evolution with an archive is that of ter Braak and Vrugt (2008), "Differential
evolution Markov chain with snooker updater and fewer chains".
"""

from libc.math cimport M_PI, log

from mcmc_core.proposal cimport Move, Proposal
from mcmc_core.proposals.shape cimport Shape, add_mapped, shape_of, squared_distance
from mcmc_core.random cimport fill_normal, index_below, uniform

cdef double WHOLE_DIFFERENCES = 0.1  # share of unscaled steps, which carry a chain between modes
cdef double JITTER = 1e-3  # of the archive's spread; without it, moves lie on a lattice


cdef class RandomWalk(Proposal):
    cdef Shape shape
    cdef list keep
    cdef double scale, log_constant

    def __init__(self, ellipse, double scale):
        self.keep = []
        self.shape, self.scale = shape_of(ellipse, self.keep), scale
        cdef Py_ssize_t d = self.shape.dimension
        self.log_constant = -self.shape.log_determinant - d * (log(scale) + 0.5 * log(2 * M_PI))
        super().__init__(d, scratch=2 * d, has_density=True, symmetric=True, work=ellipse.work)

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t j
        fill_normal(move.stream, move.scratch, self.dimension)
        for j in range(self.dimension):
            move.scratch[j] *= self.scale
            move.proposed[j] = move.current[j]
        add_mapped(&self.shape, self.shape.forward, move.scratch, move.proposed)
        return 0

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        cdef double distance = squared_distance(&self.shape, point, origin, scratch)
        return self.log_constant - 0.5 * distance / (self.scale * self.scale)


cdef class DifferentialEvolution(Proposal):
    cdef const double[:, ::1] archive
    cdef RandomWalk jitter
    cdef double scale

    def __init__(self, archive, double scale, ellipse):
        self.archive, self.scale = archive, scale
        self.jitter = RandomWalk(ellipse, JITTER * scale)
        super().__init__(
            archive.shape[1], scratch=self.jitter.scratch, symmetric=True, work=self.jitter.work
        )

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t j, count = self.archive.shape[0]
        cdef Py_ssize_t first = index_below(move.stream, count)
        cdef Py_ssize_t second = (first + 1 + index_below(move.stream, count - 1)) % count
        cdef double scale = 1 if uniform(move.stream) < WHOLE_DIFFERENCES else self.scale
        self.jitter.draw(move)
        for j in range(self.dimension):
            move.proposed[j] += scale * (self.archive[first, j] - self.archive[second, j])
        return 0
