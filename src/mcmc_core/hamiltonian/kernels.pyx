# Compiled once per instruction set.
"""Hamiltonian Monte Carlo with trajectories of a fixed length, and with none that turn back.

Betancourt (2017), "A conceptual introduction to Hamiltonian Monte Carlo", appendix A.
"""

cimport cython
from libc.math cimport INFINITY, exp, sqrt
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.metropolis cimport accept
from mcmc_core.random cimport fill_normal, uniform
from mcmc_core.target cimport Point
from mcmc_core.vector.elementary cimport vector_exp

import numpy as np

include "metric.pxi"
include "leapfrog.pxi"

cdef enum:
    DEEPEST = 20

MOST_DEPTH = DEEPEST
cdef double MOST_LOG_WEIGHT = 500  # beyond which weights are rescaled, so that none overflows

# A run of consecutive points of a trajectory, by its momenta.
ctypedef struct Span:
    Pack* first
    Pack* last
    Pack* total


cdef inline int either(bint condition, int one, int other) noexcept nogil:
    return other + condition * (one - other)


cdef inline bint join(Span older, Span newer, Py_ssize_t packs) noexcept nogil:
    # Adds `newer` to the total of `older`, and says whether they turn back: as a whole, or either
    # one with the nearest point of the other, which catches a turn that falls on the seam.
    cdef Pack[6] along
    cdef Pack whole, early, late
    cdef Py_ssize_t j
    cdef bint onwards = True
    for j in range(6):
        along[j] = splat(0)
    for j in range(packs):
        whole = older.total[j] + newer.total[j]
        early = older.total[j] + newer.first[j]
        late = older.last[j] + newer.total[j]
        along[0] += whole * older.first[j]
        along[1] += whole * newer.last[j]
        along[2] += early * older.first[j]
        along[3] += early * newer.first[j]
        along[4] += late * older.last[j]
        along[5] += late * newer.last[j]
        older.total[j] = whole
    for j in range(6):
        onwards &= pack_sum(along[j]) > 0
    return not onwards


cdef inline bint pair(Span older, const Pack* momentum, Py_ssize_t packs) noexcept nogil:
    # `join` for two single points, of which the older is in `first` alone.
    cdef Pack whole, early = splat(0), late = splat(0)
    cdef Py_ssize_t j
    for j in range(packs):
        whole = older.total[j] = older.first[j] + momentum[j]
        early += whole * older.first[j]
        late += whole * momentum[j]
    return not (pack_sum(early) > 0) & (pack_sum(late) > 0)


@cython.final
cdef class NUTS(Hamiltonian):
    """Multinomial NUTS. Its `length` is the greatest depth of a tree.

    The recursion is a binary counter: `spans` is a stack of the finished subtrees that await their
    twins, with the whole tree of the last doubling at the bottom.
    """

    cdef Span[DEEPEST + 1] spans
    cdef Py_ssize_t height, depth, room
    cdef int tail, candidate  # sites: the end that is not growing, and the new half's draw
    cdef bint forwards
    cdef double weight, new_weight, reference_energy, acceptance
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream):
        super().__init__(dimension, width, stream, ("depth",))

    def use(self, Metric metric not None, double step_size, Py_ssize_t length):
        if not 1 <= length <= DEEPEST:
            raise ValueError(f"the depth must be from 1 to {DEEPEST}, got {length}")
        Hamiltonian.use(self, metric, step_size, length)
        cdef Pack* memory
        cdef Py_ssize_t k
        if length >= self.room:
            memory = self.allocate_packs(3 * self.packs * (length + 1))
            self.room = length + 1
            for k in range(self.room):
                self.spans[k] = Span(memory, memory + self.packs, memory + 2 * self.packs)
                memory += 3 * self.packs

    cdef inline void stack(self, const Pack* momentum) noexcept nogil:
        copy(self.spans[self.height].first, momentum, self.packs)
        self.height += 1

    cdef Py_ssize_t begin(self) noexcept nogil:
        self.head = self.tail = self.candidate = self.chosen
        self.height, self.depth, self.forwards = 0, 0, True
        self.weight, self.reference_energy, self.acceptance = 1, self.first_energy, 0
        self.stack(self.sites[self.chosen].momentum)
        return self.double_tree()

    cdef inline Py_ssize_t double_tree(self) noexcept nogil:
        # Indexing, because a branch on a coin is mispredicted half of the time.
        cdef bint forwards = uniform(self.stream) < 0.5
        cdef int flip = (forwards != self.forwards) & (self.depth > 0)
        cdef int[2] ends = [self.head, self.tail]
        cdef (Pack*)[2] momenta = [self.spans[0].first, self.spans[0].last]
        self.forwards, self.head, self.tail = forwards, ends[flip], ends[1 - flip]
        self.spans[0].first, self.spans[0].last = momenta[flip], momenta[1 - flip]
        self.new_weight, self.candidate = 0, self.chosen
        self.depth += 1
        return self.extend()

    cdef inline Py_ssize_t extend(self) noexcept nogil:
        cdef int taken = 1 << self.tail | 1 << self.chosen | 1 << self.candidate
        cdef int free = (taken & 1) + (taken & 3 == 3) + (taken & 7 == 7)
        return self.leap(self.head, free, (2 * self.forwards - 1) * self.step)

    cdef Py_ssize_t arrive(self, Outcome outcome) noexcept nogil:
        if outcome != FINE:
            return self.finish(outcome)
        self.weigh()
        cdef Pack* momentum = self.sites[self.head].momentum
        if not self.leapfrogs & 1:
            self.stack(momentum)
            return self.extend()
        self.height -= 1
        cdef bint turned = pair(self.spans[self.height], momentum, self.packs)
        cdef Py_ssize_t count = self.leapfrogs >> 1
        cdef Span newer
        while count & 1:
            if turned:
                return self.finish(FINE)  # within the new half, which is dropped
            newer = Span(self.spans[self.height].first, momentum, self.spans[self.height].total)
            self.height -= 1
            turned = join(self.spans[self.height], newer, self.packs)
            count >>= 1
        if self.height == 0:
            # Favouring the new half moves the draw further, and leaves the distribution alone.
            self.chosen = either(
                uniform(self.stream) * self.weight < self.new_weight, self.candidate, self.chosen
            )
            self.weight += self.new_weight
            turned |= self.depth == (self.learning_length if self.is_learning() else self.length)
        if turned:
            return self.finish(FINE)
        copy(self.spans[self.height].last, momentum, self.packs)
        self.height += 1
        return self.double_tree() if self.height == 1 else self.extend()

    cdef inline void weigh(self) noexcept nogil:
        # Make the new point the candidate with the probability of its share of the new half.
        cdef double weight, energy = self.sites[self.head].energy
        if self.reference_energy - energy > MOST_LOG_WEIGHT:
            weight, self.reference_energy = exp(energy - self.reference_energy), energy
            self.weight *= weight
            self.new_weight *= weight
        weight = vector_exp(self.reference_energy - energy)
        self.acceptance += min(weight, 1.0)
        self.new_weight += weight
        self.candidate = either(
            uniform(self.stream) * self.new_weight < weight, self.head, self.candidate
        )

    cdef inline Py_ssize_t finish(self, Outcome outcome) noexcept nogil:
        self.statistics[5] = self.depth
        return self.conclude(outcome, self.acceptance / self.leapfrogs)


@cython.final
cdef class HMC(Hamiltonian):
    """Its `length` is the number of leapfrog steps, shortened together by up to `jitter`."""

    cdef double jitter
    cdef char[64] padding

    def __init__(self, dimension, width, stream, double jitter):
        super().__init__(dimension, width, stream)
        self.jitter = jitter

    cdef Py_ssize_t begin(self) noexcept nogil:
        cdef double step = self.step * (1 - self.jitter * uniform(self.stream))
        return self.leap(self.chosen, self.chosen ^ 1, step)

    cdef Py_ssize_t arrive(self, Outcome outcome) noexcept nogil:
        if outcome != FINE:
            return self.conclude(outcome, 0)
        if self.leapfrogs < self.length:
            return self.leap(self.head, self.head, self.signed_step)
        cdef double log_ratio = self.first_energy - self.sites[self.head].energy
        if accept(self.stream, log_ratio):
            self.chosen = self.head
        return self.conclude(FINE, exp(min(log_ratio, 0)))
