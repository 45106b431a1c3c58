"""Steepest descent, as in Boyd and Vandenberghe (2004), "Convex optimization", chapter 9."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcmp, memcpy

from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport dot

import numpy as np

cdef double SUFFICIENT = 0.3  # of the fall that the slope promises: Armijo's condition
cdef double ROUNDING = 4 * DBL_EPSILON
cdef double LONGEST = 1e150  # a move beyond this means that there is no minimum
cdef double LEVEL = 1e-12  # of the slope at its start: where an exact search ends
# Rounding in the values hides any further fall from a gradient of about 1e-8 of its usual size, or
# more in a narrow valley. One that has shrunk to this share has come as far as it could.
cdef double SHRUNK = 1e-4


cpdef enum Rule:
    FIXED
    BACKTRACKING
    EXACT


cpdef enum Ending:
    VANISHED      # the gradient has
    LOWEST        # rounding hides whatever is left to gain
    STUCK         # no step gains, though the gradient says that one should
    SPENT
    OUT_OF_RANGE  # the next point, or its value, is


@cython.final
cdef class Descent:
    """A descent of `sign` times the target, which counts as +inf wherever it is not finite.

    `gradient_at(row)` gives the gradient at an evaluated row, or is None for the target's own.
    `slope` is the gradient's squared length.
    """

    cdef readonly Py_ssize_t evaluations
    cdef readonly double slope
    cdef Target target
    cdef object gradient_at
    cdef Py_ssize_t dimension, count
    cdef double sign, value
    cdef double tried, trial_value  # the step that `trial` is at
    cdef bint has_trial_gradient
    cdef double[::1] position, trial
    cdef double[::1] here_gradient, trial_gradient  # of the target, without the sign
    cdef double[:, ::1] record

    def __init__(self, Target target, gradient_at, start, double sign):
        cdef Py_ssize_t d = target.dimension
        self.target, self.gradient_at, self.dimension, self.sign = target, gradient_at, d, sign
        self.position, self.trial = np.array(start), np.empty(target.width)
        self.here_gradient, self.trial_gradient = np.zeros(d), np.zeros(d)
        self.record, self.tried = np.empty((64, d + 2)), -1
        self.try_step(0, True)
        self.move()

    @property
    def gradient(self):
        return np.array(self.here_gradient)

    @property
    def path(self):
        """A row [position | the target's value | the step that led there] for each point."""
        return self.record.base[:self.count]

    def run(self, Rule rule, double step, Py_ssize_t max_steps, double tolerance):
        """Returns the `Ending`. `step` is the fixed one, or the first trial of a search."""
        cdef double first = sqrt(self.slope)
        cdef bint has_shrunk
        # A gradient that is small only beside the first may still be far up a steep wall.
        while sqrt(self.slope) > tolerance * min(first, max(1.0, fabs(self.value))):
            if self.count > max_steps:
                return SPENT
            has_shrunk = sqrt(self.slope) <= (tolerance if rule == FIXED else SHRUNK) * first
            if rule != FIXED:
                step = self.backtracked(step)
            if rule == EXACT and step:
                step = self.exact(step)
            if not step:
                return LOWEST if has_shrunk or self.is_smooth_bottom() else STUCK
            if self.try_step(step, True) == INFINITY:
                return OUT_OF_RANGE
            if not memcmp(&self.trial[0], &self.position[0], self.dimension * sizeof(double)):
                return LOWEST if has_shrunk else STUCK
            self.move()
            if rule != FIXED:
                step *= 2
        return VANISHED

    cdef double try_step(self, double step, bint with_gradient) except? -1:
        """The value a step along the line. Nothing that is known already is evaluated again."""
        cdef Py_ssize_t i, d = self.dimension
        cdef double* trial = &self.trial[0]
        cdef double* gradient = &self.trial_gradient[0]
        cdef bint is_known = step == self.tried, in_range = True
        cdef Point point = Point(trial, NULL)
        if with_gradient and self.gradient_at is None:
            point.gradient = gradient
        if is_known and (self.has_trial_gradient or not with_gradient):
            return self.trial_value
        self.tried, self.has_trial_gradient, self.trial_value = step, with_gradient, INFINITY
        for i in range(d):
            trial[i] = self.position[i] - self.sign * step * self.here_gradient[i]
            in_range &= fabs(trial[i]) < LONGEST
        if not in_range:
            return INFINITY
        if not is_known or point.gradient != NULL:
            with nogil:
                self.target.evaluate(&point, 1)
            self.evaluations += 1
            PyErr_CheckSignals()
        if not isfinite(trial[d]):
            return INFINITY
        if with_gradient and self.gradient_at is not None:
            self.trial_gradient.base[:] = self.gradient_at(self.trial.base)
        if not with_gradient or isfinite(dot(gradient, gradient, d)):
            self.trial_value = self.sign * trial[d]
        return self.trial_value

    cdef double slope_at(self, double step) except? -1:
        """Along the line: minus `slope` at its start, and +inf where the value is."""
        if self.try_step(step, True) == INFINITY:
            return INFINITY
        return -dot(&self.trial_gradient[0], &self.here_gradient[0], self.dimension)

    cdef int move(self) except -1:
        cdef Py_ssize_t d = self.dimension
        if self.count == self.record.shape[0]:
            grown = np.empty((4 * self.count, d + 2))
            grown[:self.count] = self.record.base
            self.record = grown
        memcpy(&self.record[self.count, 0], &self.trial[0], (d + 1) * sizeof(double))
        self.record[self.count, d + 1] = self.tried
        memcpy(&self.position[0], &self.trial[0], d * sizeof(double))
        memcpy(&self.here_gradient[0], &self.trial_gradient[0], d * sizeof(double))
        self.slope = dot(&self.here_gradient[0], &self.here_gradient[0], d)
        self.value, self.tried = self.trial_value, -1
        self.count += 1
        return 0

    cdef double shortest(self) noexcept:
        """The step below which rounding hides the move, or the fall in value."""
        cdef double* position = &self.position[0]
        cdef double step = 0
        cdef Py_ssize_t i
        for i in range(self.dimension):
            step += fabs(position[i] * self.here_gradient[i])
        return (ROUNDING * fabs(self.value) + 0.5 * DBL_EPSILON * step) / self.slope

    cdef double backtracked(self, double step) except? -1:
        """The first of `step`, `step` / 2, ... that meets Armijo's condition; 0 if none can."""
        cdef double shortest = self.shortest()
        step = min(max(step, 64 * shortest), 1e300)
        while step > shortest and step * self.slope > 0:
            if self.try_step(step, False) <= self.value - SUFFICIENT * step * self.slope:
                return step
            step /= 2
        return 0

    cdef bint is_smooth_bottom(self) except -1:
        """Whether the slope turns within the last step tried, and steadily, unlike at a kink."""
        cdef double step = self.tried, rise = self.slope_at(step) + self.slope
        return (
            0.5 * self.slope < rise < INFINITY
            and self.slope_at(2 * step) + self.slope > 1.5 * rise
        )

    cdef double exact(self, double step) except? -1:
        """Where the slope along the line turns: a root has twice the digits that a minimum has."""
        cdef double short = 0, short_slope = -self.slope, long = INFINITY, lowest = self.value
        cdef double slope, root
        while short < step < long:
            slope = self.slope_at(step)
            if 0 <= slope < INFINITY:
                root = self.root(short, short_slope, step, slope)
                if self.try_step(root, False) <= lowest:
                    return root
                long = min(step, root)  # that was a minimum beyond a hump
            elif self.trial_value > lowest:
                long = step
            else:
                short, short_slope, lowest = step, slope, self.trial_value
            step = 2 * step if long == INFINITY else (short + long) / 2
        return short

    cdef double root(
        self, double far, double far_slope, double last, double last_slope
    ) except? -1:
        """The Illinois method (Dowell and Jarratt 1971), between slopes of opposite signs."""
        cdef double step, slope, width = INFINITY, shortest = self.shortest()
        cdef int rounds = 0
        while fabs(last_slope) > LEVEL * self.slope and (
            fabs(last - far) > max(ROUNDING * last, 1e-3 * shortest)
        ):
            step = last + (far - last) * (last_slope / (last_slope - far_slope))
            rounds += 1
            if rounds % 4 == 0:  # on a very bent line, secants creep
                step = (far + last) / 2 if fabs(last - far) > width / 2 else step
                width = fabs(last - far)
            if not min(far, last) < step < max(far, last):
                step = (far + last) / 2
            slope = self.slope_at(step)
            if (slope < 0) == (last_slope < 0):
                far_slope /= 2
            else:
                far, far_slope = last, last_slope
            last, last_slope = step, slope
        return last
