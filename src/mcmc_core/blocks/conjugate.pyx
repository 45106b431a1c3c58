"""Conjugate conditionals, as in Gelman et al. (2013), "Bayesian Data Analysis", chapters 2 and 3.

Observation `i` belongs to element `groups[i]` of the block. The elementwise families differ only
in the two sums that they keep for each element, and in what they draw from those.
"""

from libc.math cimport INFINITY, log, log1p, sqrt
from libc.string cimport memcpy

from mcmc_core.blocks.inputs cimport Conjugate, Input, at
from mcmc_core.blocks.update cimport MOST_DRAWS, TINY
from mcmc_core.random cimport Stream, fill_gamma, fill_normal, standard_gamma, uniform
from mcmc_core.vector.routines cimport add_scaled, dot

import numpy as np

cdef double BELOW_ONE = 1 - 2.0 ** -53

cdef enum:
    CHUNK = 512  # residuals that are squared together

cdef enum Terms:  # what an observation's two inputs, a and b, add to the two sums
    PLAIN      # a, b
    WEIGHTED   # a / b, 1 / b
    SQUARED    # 1 / 2, (a - b)^2 / 2


cdef inline void add_terms(Terms terms, double a, double b, double* sums) noexcept nogil:
    if terms == WEIGHTED:
        b = 1 / b
        a *= b
    elif terms == SQUARED:
        a, b = 0.5, 0.5 * (a - b) * (a - b)
    sums[0] += a
    sums[1] += b


cdef void draw_shares(
    Stream* stream, const double* shapes, double* shares, Py_ssize_t count
) noexcept nogil:
    """A Dirichlet draw. If every gamma deviate underflows, the largest is so in proportion to its
    shape, and has all the weight."""
    cdef Py_ssize_t j, largest = 0
    cdef double total = 0, mass = 0
    for j in range(count):
        shares[j] = standard_gamma(stream, shapes[j])
        total += shares[j]
    if total < TINY:
        for j in range(count):
            mass += shapes[j]
            largest = j if uniform(stream) * mass < shapes[j] else largest
        total = shares[largest] = 1
    total = 1 / total
    for j in range(count):
        shares[j] = max(shares[j] * total, TINY)


cdef class Elementwise(Conjugate):
    """Inputs: the two of the prior, the two of the observations, and the groups.

    If the observations are sorted by fixed groups, `ends` says where each element's end.
    """

    cdef Terms terms
    cdef const Py_ssize_t* ends
    cdef double* sums         # a pair for each element
    cdef double* first        # the two parameters of each element's conditional
    cdef double* second
    cdef bint fixed, summed   # the sums never change; and they have been taken

    def __init__(self, site, family, inputs, observations, ends):
        super().__init__(site, family, inputs, observations)
        self.first = self.doubles(np.zeros(4 * self.size + 16)) + 8
        self.second, self.sums = self.first + self.size, self.first + 2 * self.size
        self.fixed = all([described.values is not None for described in inputs[2:5]])
        if ends is not None:
            self.ends = self.integers(ends)

    cdef int add_up(self) except -1 nogil:
        cdef Py_ssize_t i = 0, j
        cdef Input a = self.inputs[2], b = self.inputs[3]
        cdef Terms terms = self.terms
        cdef double[2] sums
        for j in range(self.size):
            sums[0] = sums[1] = 0
            while self.ends != NULL and i < self.ends[j]:
                add_terms(terms, at(&a, i), at(&b, i), sums)
                i += 1
            self.sums[2 * j], self.sums[2 * j + 1] = sums[0], sums[1]
        for i in range(i, self.observations):
            j = self.label_at(&self.inputs[4], i, self.size)
            add_terms(terms, at(&a, i), at(&b, i), self.sums + 2 * j)
        return 0

    cdef int combine(self) except -1 nogil:
        """By default, two positive numbers: the prior's plus the sums."""
        cdef Py_ssize_t j
        cdef Input a = self.inputs[0], b = self.inputs[1]
        cdef double first, second
        for j in range(self.size):
            first = self.first[j] = at(&a, j) + self.sums[2 * j]
            second = self.second[j] = at(&b, j) + self.sums[2 * j + 1]
            if not (min(first, second) > 0 and first + second < INFINITY):
                self.improper("element {} has parameters {:g} and {:g}", j, first, second)
        return 0

    cdef void fill(self, Stream* stream, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return 0

    cdef int prepare(self, const double* parameters) except -1 nogil:
        self.read(parameters)
        if not self.summed:
            self.add_up()
            self.summed = self.fixed
        return self.combine()

    cdef int draw(self, Stream* stream) except -1 nogil:
        self.fill(stream, 0, self.size)
        return 0

    cdef bint draw_inside(self, Stream* stream, const double* parameters) except -1 nogil:
        cdef Py_ssize_t j, tries
        if self.transform is not None:
            return Conjugate.draw_inside(self, stream, parameters)
        self.fill(stream, 0, self.size)
        for j in range(self.size):  # elements that nothing ties together are redrawn one by one
            tries = 1
            while not self.low[j] <= self.drawn[j] <= self.high[j]:
                if tries == MOST_DRAWS:
                    self.drawn[j] = parameters[self.indices[j]]
                    break
                self.fill(stream, j, j + 1)
                tries += 1
        return True

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += self.one_density(self.drawn[j], self.first[j], self.second[j])
        return total


cdef class Gamma(Elementwise):
    """Shape and rate."""

    cdef void fill(self, Stream* stream, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t j
        fill_gamma(stream, self.first + start, self.drawn + start, stop - start)
        for j in range(start, stop):
            self.drawn[j] = max(self.drawn[j] / self.second[j], TINY)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return (first - 1) * log(x) - second * x


cdef class InverseGamma(Elementwise):
    """Shape and scale, from normal observations and their means."""

    cdef bint in_order  # one variance, and both inputs lie end to end

    def __init__(self, site, family, inputs, observations, ends):
        super().__init__(site, family, inputs, observations, ends)
        self.terms = SQUARED
        self.in_order = (
            self.size == 1 and ends is not None and inputs[2].is_run and inputs[3].is_run
        )

    cdef int add_up(self) except -1 nogil:
        cdef double[CHUNK] residuals
        cdef Py_ssize_t count, i = 0
        if not self.in_order:
            return Elementwise.add_up(self)
        cdef const double* observed = self.inputs[2].values + self.inputs[2].index[0]
        cdef const double* means = self.inputs[3].values + self.inputs[3].index[0]
        self.sums[0], self.sums[1] = 0.5 * self.observations, 0
        while i < self.observations:
            count = min(<Py_ssize_t>CHUNK, self.observations - i)
            memcpy(residuals, observed + i, count * sizeof(double))
            add_scaled(-1, means + i, residuals, count)
            self.sums[1] += 0.5 * dot(residuals, residuals, count)
            i += count
        return 0

    cdef void fill(self, Stream* stream, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(start, stop):
            self.drawn[j] = min(self.second[j] / standard_gamma(stream, self.first[j]), 1 / TINY)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return -(first + 1) * log(x) - second / x


cdef class Beta(Elementwise):
    """The two shapes, from successes and trials."""

    cdef int add_up(self) except -1 nogil:
        cdef Py_ssize_t j
        Elementwise.add_up(self)
        for j in range(self.size):
            self.sums[2 * j + 1] -= self.sums[2 * j]
        return 0

    cdef void fill(self, Stream* stream, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t j
        cdef double[2] shapes, shares
        for j in range(start, stop):
            shapes[0], shapes[1] = self.first[j], self.second[j]
            draw_shares(stream, shapes, shares, 2)
            self.drawn[j] = min(shares[0], BELOW_ONE)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return (first - 1) * log(x) + (second - 1) * log1p(-x)


cdef class Normal(Elementwise):
    """Mean and standard deviation, from normal observations and their variances.

    A last input multiplies all the variances, so that the sums need not change with it.
    """

    def __init__(self, site, family, inputs, observations, ends):
        super().__init__(site, family, inputs, observations, ends)
        self.terms = WEIGHTED

    cdef int combine(self) except -1 nogil:
        cdef Py_ssize_t j
        cdef Input means = self.inputs[0], variances = self.inputs[1]
        cdef double prior = 0, variance, mean, weight = 1 / at(&self.inputs[5], 0)
        cdef const double* sums = self.sums
        cdef double* first = self.first
        cdef double* second = self.second
        for j in range(self.size):
            if j == 0 or variances.index[j] != variances.index[j - 1]:
                prior = 1 / at(&variances, j)
            variance = 1 / (prior + weight * sums[2 * j + 1])
            mean = variance * (prior * at(&means, j) + weight * sums[2 * j])
            if not (0 < variance < INFINITY and -INFINITY < mean < INFINITY):
                self.improper("element {} has mean {:g} and variance {:g}", j, mean, variance)
            first[j], second[j] = mean, sqrt(variance)
        return 0

    cdef void fill(self, Stream* stream, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t j
        fill_normal(stream, self.drawn + start, stop - start)
        for j in range(start, stop):
            self.drawn[j] = self.first[j] + self.second[j] * self.drawn[j]

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return -0.5 * ((x - first) / second) ** 2


cdef class Dirichlet(Conjugate):
    """Inputs: the concentration; then the count, category and simplex of each observation."""

    cdef Py_ssize_t categories
    cdef double* shapes

    def __init__(self, site, family, inputs, observations):
        super().__init__(site, family, inputs, observations)
        self.categories = site.shape[len(site.shape) - 1]
        self.shapes = self.doubles(np.zeros(self.size + 8))

    cdef int prepare(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t i, j, rows = self.size // self.categories
        self.read(parameters)
        for j in range(self.size):
            self.shapes[j] = at(&self.inputs[0], j)
        for i in range(self.observations):
            j = self.label_at(&self.inputs[2], i, self.categories)
            j += self.label_at(&self.inputs[3], i, rows) * self.categories
            self.shapes[j] += at(&self.inputs[1], i)
        for j in range(self.size):
            if not 0 < self.shapes[j] < INFINITY:
                self.improper("element {} has concentration {:g}", j, self.shapes[j], 0)
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t row, count = self.categories
        for row in range(self.size // count):
            draw_shares(stream, self.shapes + row * count, self.drawn + row * count, count)
        return 0

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += (self.shapes[j] - 1) * log(self.drawn[j])
        return total
