"""Integers that are independent given the other parameters, each drawn from its own weights."""

from mcmc_core.blocks.inputs cimport Conjugate, at
from mcmc_core.blocks.weights cimport cumulate, pick
from mcmc_core.random cimport Stream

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
        cdef Py_ssize_t j, k
        self.read(parameters)
        for k in range(self.observations):
            self.logs[k] = at(&self.inputs[0], k)
        j = cumulate(self.logs, self.totals, self.size, self.values)
        if j >= 0:
            self.improper("element {} has a log weight of NaN or +inf, or only -inf", j, 0, 0)
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.drawn[j] = self.first[j] + pick(stream, self.totals + j * self.values, self.values)
        return 0

    cdef double log_density(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size):
            total += self.logs[j * self.values + <Py_ssize_t>(self.drawn[j] - self.first[j])]
        return total
