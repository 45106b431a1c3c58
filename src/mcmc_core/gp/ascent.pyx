"""Damped BFGS with bounds (Nocedal and Wright 2006, sections 6.1 and 18.3). See ascent.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy, memset

from mcmc_core.gp.cholesky cimport Buffer, factorize, padded, solve
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport add_scaled, dot

import numpy as np

cdef double WORK_BETWEEN_SIGNAL_CHECKS = 2e7
# A gain this small, promised but not found, is lost in the target's rounding error.
cdef double ROUNDING_GAIN = 1e-2


@cython.final
cdef class Ascent:
    def __init__(
        self, Target target, low, high, *, curvature=None, tolerance=1e-7, longest_step=2.0,
        max_evaluations=1000,
    ):
        cdef Py_ssize_t n = target.dimension, size = padded(n)
        self.target, self.dimension, self.low, self.high = target, n, low, high
        self.tolerance, self.longest_step = tolerance, longest_step
        self.max_evaluations = max_evaluations
        self.hessian = self.curvature = np.eye(n) if curvature is None else np.array(curvature)
        self.memory = Buffer(size * (size + 6) + target.width)
        self.system = self.memory.data
        self.sides = self.system + size * size
        self.gradient = self.sides + size
        self.trial_gradient = self.gradient + size
        self.step = self.trial_gradient + size
        self.held = self.step + size
        self.pushed = self.held + size
        self.row = self.pushed + size

    def __call__(self, start):
        """The top of the hill that `start` is on."""
        position = np.array(start, dtype=float)
        cdef double[::1] view = position
        with nogil:
            self.climb(&view[0])
        return position

    cdef void reset(self, double scale) noexcept nogil:
        cdef Py_ssize_t i, j
        for i in range(self.dimension):
            for j in range(self.dimension):
                self.hessian[i, j] = scale if i == j else 0

    cdef double try_step(self, const double* position, double length) except? -1 nogil:
        cdef Py_ssize_t i
        cdef Point point = Point(self.row, self.trial_gradient)
        cdef double x, margin
        for i in range(self.dimension):
            # A step to a bound must end on it, whatever the rounding.
            x, margin = position[i] + length * self.step[i], 1e-12 * fabs(length * self.step[i])
            self.row[i] = (
                self.low[i] if x <= self.low[i] + margin
                else self.high[i] if x >= self.high[i] - margin else x
            )
        self.unchecked_work += self.target.gradient_work
        if self.unchecked_work > WORK_BETWEEN_SIGNAL_CHECKS:
            self.unchecked_work = 0
            with gil:
                PyErr_CheckSignals()
        self.target.evaluate(&point, 1)
        self.evaluations += 1
        x = self.row[self.dimension]
        if isfinite(x) and isfinite(dot(point.gradient, point.gradient, self.dimension)):
            return x
        return -INFINITY

    cdef double plan(self, const double* position) except? -2 nogil:
        # Follow the quadratic model towards its top, holding each coordinate that meets a bound.
        # Returns the gain that the slope promises, which is negative if the model has broken down.
        cdef Py_ssize_t i, j, blocked, n = self.dimension, size = padded(n)
        cdef double move, room, length
        for i in range(n):
            self.step[i] = 0
            self.held[i] = (
                (position[i] <= self.low[i] and self.gradient[i] <= 0)
                or (position[i] >= self.high[i] and self.gradient[i] >= 0)
            )
        while True:
            memset(self.system, 0, size * (size + 1) * sizeof(double))  # and the sides
            for i in range(size):
                if i >= n or self.held[i]:
                    self.system[i * size + i] = 1
                    continue
                self.sides[i] = self.gradient[i] - dot(&self.hessian[i, 0], self.step, n)
                for j in range(i, n):
                    self.system[i * size + j] = 0 if self.held[j] else self.hessian[i, j]
            if not factorize(self.system, size, size, 0):
                return -1
            solve(self.system, size, size, self.sides, 1, False)
            solve(self.system, size, size, self.sides, 1, True)
            length, blocked = 1, -1
            for i in range(n):
                move = self.sides[i]
                if move == 0:
                    continue
                room = (self.high[i] if move > 0 else self.low[i]) - position[i] - self.step[i]
                if room / move < length:
                    length, blocked = room / move, i
                room = (self.radius if move > 0 else -self.radius) - self.step[i]
                if room / move < length:
                    length, blocked = room / move, -1
            for i in range(n):
                self.step[i] += length * self.sides[i]
            if blocked < 0:
                return dot(self.gradient, self.step, n)
            self.held[blocked] = True

    cdef void learn(self, const double* position) noexcept nogil:
        # Update the curvature for the move from `position` to `row`. This uses up `gradient`.
        cdef Py_ssize_t i, n = self.dimension
        cdef double* change = self.gradient
        for i in range(n):
            self.step[i] = self.row[i] - position[i]
            change[i] -= self.trial_gradient[i]
        for i in range(n):
            self.pushed[i] = dot(&self.hessian[i, 0], self.step, n)
        cdef double expected = dot(self.step, self.pushed, n), found = dot(self.step, change, n)
        cdef double share
        if not expected > 0:
            return
        if found < 0.2 * expected:  # Powell's damping keeps the estimate positive definite
            share = 0.8 * expected / (expected - found)
            for i in range(n):
                change[i] = share * change[i] + (1 - share) * self.pushed[i]
            found = 0.2 * expected
        for i in range(n):
            add_scaled(change[i] / found, change, &self.hessian[i, 0], n)
            add_scaled(-self.pushed[i] / expected, self.pushed, &self.hessian[i, 0], n)

    cdef int climb(self, double* position) except -1 nogil:
        cdef Py_ssize_t n = self.dimension
        cdef double promise, length, trial
        cdef bint fresh = False, moved
        self.evaluations, self.converged = 0, False
        # A long step on little knowledge can gain and yet land on a plateau, with no way back.
        self.radius = self.longest_step / 4
        memset(self.step, 0, n * sizeof(double))
        trial = self.try_step(position, 0)
        moved = trial > -INFINITY
        self.value = trial
        if not moved:
            return 0
        while True:
            if moved:
                self.value = trial
                memcpy(position, self.row, n * sizeof(double))
                memcpy(self.gradient, self.trial_gradient, n * sizeof(double))
            promise = self.plan(position)
            if 0 <= promise <= self.tolerance:
                # Curvature learnt on a far steeper slope can hide a gain, so check the slope too.
                if fresh or free_slope(self.gradient, self.held, n) <= 1e4 * self.tolerance:
                    self.converged = True
                    return 0
                promise = -1
            length, moved = 1, False
            while length * promise > 0.1 * self.tolerance and length > 1e-10 and not moved:
                if self.evaluations >= self.max_evaluations:
                    return 0
                trial = self.try_step(position, length)
                moved = trial >= self.value + 1e-4 * length * promise and trial > self.value
                if not moved:  # to the top of the parabola through what is known
                    length *= max(0.1, 0.5 / (1 + (self.value - trial) / (length * promise)))
            if moved:
                self.learn(position)
                if length == 1:
                    self.radius = min(1.5 * self.radius, self.longest_step)
                else:
                    self.radius = max(0.5 * self.radius, self.longest_step / 4)
                fresh = False
            elif fresh or 0 <= promise < ROUNDING_GAIN:
                self.converged = True  # no step along the slope itself gains anything
                return 0
            else:
                self.reset(1)
                fresh = True


cdef double free_slope(const double* gradient, const double* held, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += 0 if held[i] else gradient[i] ** 2
    return total
