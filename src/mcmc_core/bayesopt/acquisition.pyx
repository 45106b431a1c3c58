"""Acquisition functions as logarithms, which keep a slope where the plain forms underflow.

See Ament, Daulton, Eriksson, Balandat and Bakshy (2023). Lower values of the objective are better.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, log, log1p
from libc.string cimport memset

from mcmc_core.gp.ascent cimport Ascent
from mcmc_core.gp.cholesky cimport Buffer
from mcmc_core.gp.posterior cimport Posterior
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport add_scaled

import numpy as np


cpdef enum Rule:
    IMPROVEMENT  # the expected amount by which the function is below the level
    PROBABILITY  # that it is below the level
    BOUND        # how far mean - width * sd is below the level, smoothed to stay positive


cdef enum:
    BLOCK = 24  # points predicted at once

cdef double LEAST_SD = 1e-9, SOFTNESS = 1e-2  # the functions are standardised
cdef double FAR_TAIL = -25, LOG_ROOT_TWO_PI = 0.5 * log(2 * M_PI)


ctypedef struct Score:
    double value, by_mean, by_sd


cdef Score score(Rule rule, double gap, double sd, double width) noexcept nogil:
    # `gap` is the level less the mean.
    cdef double z = gap / sd, density, mass, gain, log_unit = 0, w
    if rule == BOUND:
        z = (gap + width * sd) / SOFTNESS
        if z < FAR_TAIL:
            return Score(z, -1 / SOFTNESS, width / SOFTNESS)
        gain = z + log1p(exp(-z)) if z > 0 else log1p(exp(z))
        w = 1 / ((1 + exp(-z)) * gain * SOFTNESS)
        return Score(log(gain), -w, width * w)
    if z > FAR_TAIL:
        density, mass = exp(-0.5 * z * z - LOG_ROOT_TWO_PI), 0.5 * erfc(-z * M_SQRT1_2)
        gain = density + z * mass
    else:  # in units of the density, from the asymptotic series of Mills's ratio
        log_unit, density, w = -0.5 * z * z - LOG_ROOT_TWO_PI, 1, 1 / (z * z)
        gain = w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))
        mass = (gain - 1) / z
    if rule == PROBABILITY:
        w = density / (mass * sd)
        return Score(log_unit + log(mass), -w, -z * w)
    return Score(log_unit + log(sd * gain), -mass / (sd * gain), density / (sd * gain))


@cython.final
cdef class Factor:
    """The logarithm of one rule's mean over some posteriors."""

    cdef tuple posteriors
    cdef Rule rule
    cdef double level, width
    cdef Py_ssize_t dimension
    cdef Buffer slopes

    def __init__(self, Rule rule, posteriors, double level, double width=0):
        self.rule, self.posteriors, self.width = rule, tuple(posteriors), width
        self.level = level
        for posterior in self.posteriors:
            posterior.reserve()
        self.dimension = self.posteriors[0].dimension
        self.slopes = Buffer(3 * self.dimension)

    cdef int add(
        self, const double* points, Py_ssize_t count, double* values, double* gradient
    ) except -1:
        # Add to up to BLOCK values; a gradient takes a single point.
        cdef double[BLOCK] means, sds, tops, totals
        cdef Py_ssize_t i, j, k, n = self.dimension
        cdef double* of_mean = self.slopes.data if gradient != NULL else NULL
        cdef double* of_sd = of_mean + n if gradient != NULL else NULL
        cdef double* mixed = self.slopes.data + 2 * n
        cdef double kept, weight
        cdef Posterior posterior
        cdef Score found
        memset(mixed, 0, n * sizeof(double))
        for i in range(count):
            tops[i], totals[i] = -INFINITY, 0
        for k in range(len(self.posteriors)):
            posterior = self.posteriors[k]
            with nogil:
                posterior.predict(points, count, means, sds, of_mean, of_sd)
            for i in range(count):
                found = score(self.rule, self.level - means[i], sds[i] + LEAST_SD, self.width)
                kept, weight = 1, 1
                if found.value > tops[i]:
                    kept, tops[i] = exp(tops[i] - found.value), found.value
                else:
                    weight = exp(found.value - tops[i])
                totals[i] = kept * totals[i] + weight
                for j in range(n if gradient != NULL else 0):
                    mixed[j] = kept * mixed[j] + weight * (
                        found.by_mean * of_mean[j] + found.by_sd * of_sd[j]
                    )
        for i in range(count):
            values[i] += tops[i] + log(totals[i] / len(self.posteriors))
        if gradient != NULL:
            add_scaled(1 / totals[0], mixed, gradient, n)
        return 0


@cython.final
cdef class Acquisition(Target):
    """The sum of some factors: one for the objective, and one for each constraint."""

    cdef tuple factors
    cdef double tolerance  # of a climb

    def __init__(self, factors):
        self.factors = tuple(factors)
        cdef Factor factor = self.factors[0]
        # Near the level a bound is linear, not logarithmic, so small gains in it still matter.
        self.tolerance = 1e-7 if factor.rule == BOUND else 1e-3
        work = 0
        for factor in self.factors:
            work += sum([500 + each.count ** 2 / 4 for each in factor.posteriors])
        Target.__init__(
            self, factor.dimension, has_gradient=True, work=work, gradient_work=2 * work
        )

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            if points[i].gradient != NULL:
                memset(points[i].gradient, 0, self.dimension * sizeof(double))
            with gil:
                self.fill(points[i].row, 1, points[i].row + self.dimension, points[i].gradient)
        return 0

    cdef int fill(
        self, const double* points, Py_ssize_t count, double* values, double* gradient
    ) except -1:
        memset(values, 0, count * sizeof(double))
        for factor in self.factors:
            (<Factor>factor).add(points, count, values, gradient)
        return 0

    def values(self, const double[:, ::1] points):
        """The value at each point."""
        cdef Py_ssize_t start, count = points.shape[0]
        result = np.empty(count)
        cdef double[::1] out = result
        for start in range(0, count, BLOCK):
            self.fill(&points[start, 0], min(<Py_ssize_t>BLOCK, count - start), &out[start], NULL)
            PyErr_CheckSignals()
        return result

    def climb(self, const double[:, ::1] starts, const double[::1] reaches, low, high, free):
        """The top of each start's hill in a box, moving only the `free` coordinates.

        A start's `reach` is a guess at the width of its hill.
        """
        tops = np.array(starts)
        cdef double[:, ::1] positions = tops
        cdef double[::1] lows = np.array(low), highs = np.array(high)
        cdef const Py_ssize_t[::1] held = np.flatnonzero(~free)
        cdef Ascent ascent = Ascent(self, lows, highs, tolerance=self.tolerance, max_evaluations=60)
        cdef Py_ssize_t i, j
        for i in range(positions.shape[0]):
            for j in range(held.shape[0]):
                lows[held[j]] = highs[held[j]] = positions[i, held[j]]
            ascent.longest_step = min(0.5, 4 * reaches[i])
            ascent.reset(1 / reaches[i] ** 2)
            ascent.climb(&positions[i, 0])
        return tops
