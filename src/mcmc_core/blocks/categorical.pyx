"""Integers that are independent given the other parameters, each drawn from its own weights."""

from libc.math cimport INFINITY

from mcmc_core.blocks.inputs cimport Conjugate, at
from mcmc_core.random cimport Stream, uniform
from mcmc_core.vector.routines cimport exp_array

import numpy as np


cdef class Categorical(Conjugate):
    """The one input has each element's log weights, for `values` values from `first` up."""

    cdef Py_ssize_t values
    cdef const double* first
    cdef double* logs    # less each element's largest
    cdef double* totals  # of each element's weights, up to each value

    def __init__(self, site, family, inputs, first, values):
        super().__init__(site, family, inputs, len(first) * values)
        self.values, self.first = values, self.doubles(first)
        self.logs = self.doubles(np.zeros(2 * self.observations + 8))
        self.totals = self.logs + self.observations

    cdef int prepare(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t j, k, start
        cdef double top, total
        self.read(parameters)
        for j in range(self.size):
            start, top = j * self.values, -INFINITY
            for k in range(start, start + self.values):
                self.logs[k] = at(&self.inputs[0], k)
                top = max(top, self.logs[k])
            for k in range(start, start + self.values):
                self.logs[k] -= top
        exp_array(self.logs, self.totals, self.observations)
        for j in range(self.size):
            total = 0
            for k in range(j * self.values, (j + 1) * self.values):
                total += self.totals[k]
                self.totals[k] = total
            if not total > 0:
                self.improper("element {} has a log weight of NaN or +inf, or only -inf", j, 0, 0)
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j, k, below
        cdef double level
        cdef const double* totals = self.totals
        for j in range(self.size):
            level, below = uniform(stream) * totals[self.values - 1], 0
            for k in range(self.values - 1):
                below += totals[k] < level
            self.drawn[j] = self.first[j] + below
            totals += self.values
        return 0

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += self.logs[j * self.values + <Py_ssize_t>(self.drawn[j] - self.first[j])]
        return total
