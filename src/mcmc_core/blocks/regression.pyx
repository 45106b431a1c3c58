"""The coefficients of a normal linear model, drawn through the Cholesky factor of their precision.

Rue (2001), "Fast sampling of Gaussian Markov random fields".
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dpotrf

from mcmc_core.blocks.inputs cimport CONSTANT, Conjugate, at
from mcmc_core.random cimport Stream, fill_normal, normal
from mcmc_core.vector.routines cimport add_rows, add_scaled, dot

import numpy as np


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
                self.improper("its precision is singular, or its mean is not finite", 0, 0, 0)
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


cdef class Ridge(Regression):
    """With one prior variance and one for the observations, the precision has the eigenvectors of
    `gram`, and is never factored. `centre` and `factor` are the means and deviations along those.
    """

    cdef const double* eigenvalues
    cdef const double* columns
    cdef const double* rows
    cdef double* along

    def __init__(self, site, family, inputs, design, gram, prior_precision, values, vectors):
        super().__init__(site, family, inputs, design, gram, prior_precision)
        self.eigenvalues, self.along = self.doubles(values), self.doubles(np.zeros(self.size + 8))
        self.columns, self.rows = self.doubles(vectors), self.doubles(vectors.T)

    cdef int prepare(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t j, p = self.size
        self.read(parameters)
        if not self.projected_once:
            self.project()
        cdef double variance, prior = 1 / at(&self.inputs[1], 0)
        cdef double weight = 1 / at(&self.inputs[3], 0)
        for j in range(p):
            self.drawn[j] = weight * self.projected[j] + prior * at(&self.inputs[0], j)
            self.centre[j] = 0
        add_rows(self.drawn, self.columns, self.centre, p, p)
        for j in range(p):
            variance = 1 / (weight * self.eigenvalues[j] + prior)
            self.centre[j], self.factor[j] = variance * self.centre[j], sqrt(variance)
            if not (variance > 0 and -INFINITY < self.centre[j] < INFINITY):
                self.improper("its precision is singular, or its mean is not finite", 0, 0, 0)
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j, p = self.size
        cdef double* along = self.along
        fill_normal(stream, along, p)
        self.squares = dot(along, along, p)
        for j in range(p):
            along[j], self.drawn[j] = self.centre[j] + self.factor[j] * along[j], 0
        add_rows(along, self.rows, self.drawn, p, p)
        return 0
