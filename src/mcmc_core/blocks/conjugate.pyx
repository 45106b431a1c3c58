"""Conjugate conditionals, as in Gelman et al. (2013), "Bayesian Data Analysis", chapters 2, 3, 14.

Observation `i` belongs to element `groups[i]` of the block. The elementwise families differ only
in the two sums that they keep for each element, and in what they draw from those.
"""

from libc.math cimport INFINITY, log, log1p, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dpotrf

from mcmc_core.blocks.update cimport MOST_DRAWS, TINY, Update
from mcmc_core.random cimport Stream, normal, standard_gamma
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport add_rows, add_scaled, dot

import numpy as np

from mcmc_core.blocks.update import ConditionalError

cdef double BELOW_ONE = 1 - 2.0 ** -53

cdef enum Source:
    CONSTANT
    PARAMETERS
    FUNCTION

ctypedef struct Input:
    Source source
    const double* values
    const Py_ssize_t* index  # where in `values` each element of the broadcast input is
    Point point              # a function's row

cdef enum:
    MOST_INPUTS = 5


cdef inline double at(const Input* given, Py_ssize_t i) noexcept nogil:
    return given.values[given.index[i]]


cdef class Conjugate(Update):
    """`inputs` are `fastmcmc.blocks.inputs.Input`s, in the order that the family reads them."""

    cdef Input[MOST_INPUTS] inputs
    cdef Py_ssize_t input_count, observations, parameter_count
    cdef list functions
    cdef void* targets[MOST_INPUTS]
    cdef str family

    def __init__(self, site, family, inputs, observations):
        super().__init__(site)
        self.family, self.observations, self.input_count = family, observations, len(inputs)
        self.parameter_count, self.functions = site.space.layout.size, []
        cdef Input* given
        cdef Target target
        for k, described in enumerate(inputs):
            given = &self.inputs[<Py_ssize_t>k]
            given.index, given.source = self.integers(described.index), PARAMETERS
            if described.values is not None:
                given.source, given.values = CONSTANT, self.doubles(described.values)
            elif described.function is not None:
                target = described.function.fork(1)
                self.functions.append(target)
                self.targets[<Py_ssize_t>k] = <void*>target
                self.native &= target.native
                given.point = Point(self.doubles(np.zeros(target.width + 8)), NULL)
                given.source, given.values = FUNCTION, given.point.row + target.dimension + 1

    cdef int read(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t k
        cdef Input* given
        for k in range(self.input_count):
            given = &self.inputs[k]
            if given.source == PARAMETERS:
                given.values = parameters
            elif given.source == FUNCTION:
                memcpy(given.point.row, parameters, self.parameter_count * sizeof(double))
                (<Target>self.targets[k]).evaluate(&given.point, 1)
        return 0

    cdef int improper(self, str what) except -1:
        raise ConditionalError(
            f"the {self.family} conditional of block {self.label!r} is not a distribution: {what}. "
            "Check its arguments, and that the parameters which they use have bounds"
        )

    cdef inline Py_ssize_t label_at(
        self, const Input* given, Py_ssize_t i, Py_ssize_t count
    ) except -1 nogil:
        cdef double label = at(given, i)
        if not (0 <= label < count and <Py_ssize_t>label == label):
            with gil:
                self.improper(f"observation {i} has label {label:g}, not one of 0 to {count - 1}")
        return <Py_ssize_t>label


cdef class Elementwise(Conjugate):
    """Inputs: the two of the prior, the two of the observations, and the groups."""

    cdef double* first
    cdef double* second
    cdef double* first_sums   # what the observations add to `first` and `second`
    cdef double* second_sums
    cdef const double* parameters
    cdef bint fixed, summed   # the sums never change; and they have been taken

    def __init__(self, site, family, inputs, observations):
        super().__init__(site, family, inputs, observations)
        self.first = self.doubles(np.zeros(4 * self.size + 16)) + 8
        self.second = self.first + self.size
        self.first_sums, self.second_sums = self.second + self.size, self.second + 2 * self.size
        self.fixed = all([described.values is not None for described in inputs[2:]])

    cdef int add_up(self) except -1 nogil:
        """By default, the plain sums of the observations' two inputs."""
        cdef Py_ssize_t i, j
        for i in range(self.observations):
            j = self.label_at(&self.inputs[4], i, self.size)
            self.first_sums[j] += at(&self.inputs[2], i)
            self.second_sums[j] += at(&self.inputs[3], i)
        return 0

    cdef int combine(self) except -1 nogil:
        """By default, two positive numbers that start from the prior's."""
        cdef Py_ssize_t j
        cdef double first, second
        for j in range(self.size):
            first = self.first[j] = at(&self.inputs[0], j) + self.first_sums[j]
            second = self.second[j] = at(&self.inputs[1], j) + self.second_sums[j]
            if not (0 < first < INFINITY and 0 < second < INFINITY):
                with gil:
                    self.improper(f"element {j} has parameters {first:g} and {second:g}")
        return 0

    cdef double one_draw(self, Stream* stream, double first, double second) noexcept nogil:
        return 0

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return 0

    cdef int prepare(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t j
        self.parameters = parameters
        self.read(parameters)
        if not self.summed:
            for j in range(self.size):
                self.first_sums[j] = self.second_sums[j] = 0
            self.add_up()
            self.summed = self.fixed
        return self.combine()

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j, tries
        cdef double x
        for j in range(self.size):
            x, tries = self.one_draw(stream, self.first[j], self.second[j]), 1
            # Elements that only a box ties together are redrawn one by one.
            while not self.low[j] <= x <= self.high[j] and self.transform is None:
                if tries == MOST_DRAWS:
                    x = self.parameters[self.indices[j]]
                    break
                x, tries = self.one_draw(stream, self.first[j], self.second[j]), tries + 1
            self.drawn[j] = x
        return 0

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += self.one_density(self.drawn[j], self.first[j], self.second[j])
        return total


cdef class Gamma(Elementwise):
    """Shape and rate."""

    cdef double one_draw(self, Stream* stream, double first, double second) noexcept nogil:
        return max(standard_gamma(stream, first) / second, TINY)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return (first - 1) * log(x) - second * x


cdef class InverseGamma(Elementwise):
    """Shape and scale, from normal observations and their means."""

    cdef int add_up(self) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef double residual
        for i in range(self.observations):
            j = self.label_at(&self.inputs[4], i, self.size)
            residual = at(&self.inputs[2], i) - at(&self.inputs[3], i)
            self.first_sums[j] += 0.5
            self.second_sums[j] += 0.5 * residual * residual
        return 0

    cdef double one_draw(self, Stream* stream, double first, double second) noexcept nogil:
        return min(second / standard_gamma(stream, first), 1 / TINY)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return -(first + 1) * log(x) - second / x


cdef class Beta(Elementwise):
    """The two shapes, from successes and trials."""

    cdef int add_up(self) except -1 nogil:
        cdef Py_ssize_t j
        Elementwise.add_up(self)
        for j in range(self.size):
            self.second_sums[j] -= self.first_sums[j]
        return 0

    cdef double one_draw(self, Stream* stream, double first, double second) noexcept nogil:
        cdef double share = max(standard_gamma(stream, first), TINY)
        return min(share / (share + max(standard_gamma(stream, second), TINY)), BELOW_ONE)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return (first - 1) * log(x) + (second - 1) * log1p(-x)


cdef class Normal(Elementwise):
    """Mean and standard deviation, from normal observations and their variances."""

    cdef int add_up(self) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef double precision
        for i in range(self.observations):
            j, precision = self.label_at(&self.inputs[4], i, self.size), 1 / at(&self.inputs[3], i)
            self.first_sums[j] += precision * at(&self.inputs[2], i)
            self.second_sums[j] += precision
        return 0

    cdef int combine(self) except -1 nogil:
        cdef Py_ssize_t j
        cdef double prior, variance, mean
        for j in range(self.size):
            prior = 1 / at(&self.inputs[1], j)
            variance = 1 / (prior + self.second_sums[j])
            mean = variance * (prior * at(&self.inputs[0], j) + self.first_sums[j])
            if not (0 < variance < INFINITY and -INFINITY < mean < INFINITY):
                with gil:
                    self.improper(f"element {j} has mean {mean:g} and variance {variance:g}")
            self.first[j], self.second[j] = mean, sqrt(variance)
        return 0

    cdef double one_draw(self, Stream* stream, double first, double second) noexcept nogil:
        return first + second * normal(stream)

    cdef double one_density(self, double x, double first, double second) noexcept nogil:
        return -0.5 * ((x - first) / second) ** 2


cdef class Dirichlet(Conjugate):
    """Inputs: the concentration; then the count, category and simplex of each observation."""

    cdef Py_ssize_t categories
    cdef double* shapes

    def __init__(self, site, family, inputs, observations):
        super().__init__(site, family, inputs, observations)
        self.categories, self.shapes = site.shape[len(site.shape) - 1], self.doubles(
            np.zeros(self.size + 8)
        )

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
                with gil:
                    self.improper(f"element {j} has concentration {self.shapes[j]:g}")
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t row, j
        cdef double total
        for row in range(self.size // self.categories):
            total = 0
            for j in range(row * self.categories, (row + 1) * self.categories):
                self.drawn[j] = max(standard_gamma(stream, self.shapes[j]), TINY)
                total += self.drawn[j]
            for j in range(row * self.categories, (row + 1) * self.categories):
                self.drawn[j] /= total
        return 0

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += (self.shapes[j] - 1) * log(self.drawn[j])
        return total


cdef class Regression(Conjugate):
    """Inputs: the prior's means and variances, then the observations and their variances.

    `gram` is `design.T @ design` if the observations share one variance, or else None.
    `prior_precision` is a matrix that is added to the inverse prior variances.
    """

    cdef const double* design
    cdef const double* gram
    cdef const double* prior_precision
    cdef double* factor     # U, in the upper triangle, where the precision is U.T @ U
    cdef double* centre     # U @ mean
    cdef double* projected  # design.T @ (the observations, weighted if their variances differ)
    cdef double* weighted
    cdef double squares     # of the last draw's standard normal deviates
    cdef bint projected_once

    def __init__(self, site, family, inputs, design, gram, prior_precision):
        super().__init__(site, family, inputs, len(design))
        self.design, self.prior_precision = self.doubles(design), self.doubles(prior_precision)
        if gram is not None:
            self.gram = self.doubles(gram)
        self.factor = self.doubles(np.zeros(self.size * (self.size + 2) + len(design) + 8))
        self.centre = self.factor + self.size * self.size
        self.projected, self.weighted = self.centre + self.size, self.centre + 2 * self.size

    cdef void project(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.observations):
            self.weighted[i] = at(&self.inputs[2], i)
            if self.gram == NULL:
                self.weighted[i] /= at(&self.inputs[3], i)
        for i in range(self.size):
            self.projected[i] = 0
        add_rows(self.weighted, self.design, self.projected, self.observations, self.size)
        self.projected_once = self.gram != NULL and self.inputs[2].source == CONSTANT

    cdef int prepare(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t i, j, p = self.size
        cdef int order = p, failed = 0
        cdef double prior, weight = 1
        cdef double* factor = self.factor
        self.read(parameters)
        if not self.projected_once:
            self.project()
        memcpy(factor, self.prior_precision, p * p * sizeof(double))
        if self.gram != NULL:
            weight = 1 / at(&self.inputs[3], 0)
            add_scaled(weight, self.gram, factor, p * p)
        else:
            for j in range(p):
                for i in range(self.observations):
                    self.weighted[i] = self.design[i * p + j] / at(&self.inputs[3], i)
                add_rows(self.weighted, self.design, factor + j * p, self.observations, p)
        for j in range(p):
            self.drawn[j] = at(&self.inputs[0], j)
        for j in range(p):
            prior = 1 / at(&self.inputs[1], j)
            factor[j * p + j] += prior
            self.centre[j] = weight * self.projected[j] + prior * self.drawn[j]
            self.centre[j] += dot(self.prior_precision + j * p, self.drawn, p)
        dpotrf("L", &order, factor, &order, &failed)
        for j in range(p):
            self.centre[j] /= factor[j * p + j]
            if failed or not -INFINITY < self.centre[j] < INFINITY:
                with gil:
                    self.improper("its precision is not positive definite, or its mean not finite")
            add_scaled(-self.centre[j], factor + j * p + j + 1, self.centre + j + 1, p - j - 1)
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j, p = self.size
        cdef double deviate, later
        self.squares = 0
        for j in reversed(range(p)):
            deviate = normal(stream)
            self.squares += deviate * deviate
            later = dot(self.factor + j * p + j + 1, self.drawn + j + 1, p - j - 1)
            self.drawn[j] = (self.centre[j] + deviate - later) / self.factor[j * p + j]
        return 0

    cdef double log_density(self) noexcept nogil:
        return -0.5 * self.squares
