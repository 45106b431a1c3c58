"""Proposals made from a mixture of Student-t distributions.

The Crank-Nicolson move is that of Cotter, Roberts, Stuart and White (2013), "MCMC methods for
functions", applied to a component and a latent scale that are drawn given the current point.
"""

from libc.math cimport INFINITY, M_PI, lgamma, log, sqrt
from libc.string cimport memcpy

from mcmc_core.proposal cimport Move
from mcmc_core.proposals.shape cimport add_mapped, shape_of, squared_distance
from mcmc_core.proposals.weights cimport choose, normalise
from mcmc_core.random cimport fill_normal, index_below, standard_gamma


cdef inline void add_noise(const Component* component, double size, Move* move) noexcept nogil:
    cdef Py_ssize_t j
    fill_normal(move.stream, move.scratch, component.shape.dimension)
    for j in range(component.shape.dimension):
        move.scratch[j] *= size
    add_mapped(&component.shape, component.shape.forward, move.scratch, move.proposed)


cdef class StudentMixture(Proposal):
    """An independence proposal. The weights sum to 1."""

    def __init__(self, weights, centres, ellipses, freedoms):
        cdef const double[:, ::1] centre_view = centres
        cdef unsigned char[::1] storage = bytearray(len(weights) * sizeof(Component))
        cdef Py_ssize_t k, d = centre_view.shape[1]
        cdef Component* component
        cdef double freedom
        self.weights, self.count, self.keep = weights, len(weights), [centre_view, storage]
        self.components = <Component*>&storage[0]
        for k in range(self.count):
            component = self.components + k
            component.shape = shape_of(ellipses[k], self.keep)
            component.centre = &centre_view[k, 0]
            component.freedom = freedom = freedoms[k]
            component.log_constant = log(self.weights[k]) - component.shape.log_determinant + (
                -0.5 * d * log(2 * M_PI) if freedom == INFINITY
                else lgamma(0.5 * (freedom + d)) - lgamma(0.5 * freedom)
                - 0.5 * d * log(freedom * M_PI)
            )
        super().__init__(
            d, scratch=2 * d + self.count, has_density=True, independent=True,
            work=self.count * ellipses[0].work,
        )

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Component* component = self.components + choose(
            move.stream, &self.weights[0], self.count
        )
        cdef double half = 0.5 * component.freedom
        cdef double size = 1 if half == INFINITY else sqrt(half / standard_gamma(move.stream, half))
        memcpy(move.proposed, component.centre, self.dimension * sizeof(double))
        add_noise(component, size, move)
        return 0

    cdef double shares(self, const double* point, double* scratch) noexcept nogil:
        cdef double* terms = scratch + 2 * self.dimension
        cdef Component* component
        cdef double distance
        cdef Py_ssize_t k
        for k in range(self.count):
            component = self.components + k
            distance = squared_distance(&component.shape, point, component.centre, scratch)
            if component.freedom != INFINITY:
                distance = (
                    (component.freedom + self.dimension) * log(1 + distance / component.freedom)
                )
            terms[k] = component.log_constant - 0.5 * distance
        return normalise(terms, self.count)

    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil:
        return self.shares(point, scratch)


cdef class CrankNicolson(Proposal):
    """A local move that leaves the mixture unchanged. A step of 1 forgets the direction."""

    cdef StudentMixture mixture
    cdef double step

    def __init__(self, StudentMixture mixture, double step):
        self.mixture, self.step = mixture, step
        super().__init__(mixture.dimension, scratch=mixture.scratch, work=2 * mixture.work)

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t j, d = self.dimension
        cdef double kept = sqrt(1 - self.step * self.step), size = self.step
        cdef double before = self.mixture.shares(move.current, move.scratch)
        cdef Component* component = self.mixture.components + choose(
            move.stream, move.scratch + 2 * d, self.mixture.count
        )
        if component.freedom != INFINITY:
            size *= sqrt(
                0.5 * (component.freedom + squared_distance(
                    &component.shape, move.current, component.centre, move.scratch
                )) / standard_gamma(move.stream, 0.5 * (component.freedom + d))
            )
        for j in range(d):
            move.proposed[j] = component.centre[j] + kept * (move.current[j] - component.centre[j])
        add_noise(component, size, move)
        move.log_ratio = before - self.mixture.shares(move.proposed, move.scratch)
        return 0


cdef class ModeHop(Proposal):
    """Carries the point to the same place, in whitened terms, in another of two or more modes."""

    cdef StudentMixture modes

    def __init__(self, StudentMixture modes):
        self.modes = modes
        super().__init__(modes.dimension, scratch=modes.scratch, work=2 * modes.work)

    cdef int draw(self, Move* move) except -1 nogil:
        cdef Py_ssize_t count = self.modes.count
        cdef double* shares = move.scratch + 2 * self.dimension
        self.modes.shares(move.current, move.scratch)
        cdef Py_ssize_t left = choose(move.stream, shares, count)
        cdef Py_ssize_t entered = (left + 1 + index_below(move.stream, count - 1)) % count
        cdef double chance_left = shares[left]
        cdef Component* origin = self.modes.components + left
        cdef Component* goal = self.modes.components + entered
        squared_distance(&origin.shape, move.current, origin.centre, move.scratch)
        memcpy(move.proposed, goal.centre, self.dimension * sizeof(double))
        add_mapped(&goal.shape, goal.shape.forward, move.scratch, move.proposed)
        self.modes.shares(move.proposed, move.scratch)
        move.log_ratio = (
            log(shares[entered] / chance_left)
            + goal.shape.log_determinant - origin.shape.log_determinant
        )
        return 0
