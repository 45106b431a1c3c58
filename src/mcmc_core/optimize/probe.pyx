"""The standard deviation that the curvature along each direction implies. See probe.pxd.

A step is grown or shrunk until the log density bends by about 1 over it, so that neither the units
of a parameter nor a solver's noise matter. Beside a wall, the slope is used instead.

With a gradient and many coordinates, all are shaken at once, and the scales are those that give
the Hessian rows of length 1: Bradley and Murray (2011), "Matrix-free approximate equilibration".
"""

from libc.math cimport INFINITY, fabs, floor, isfinite, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.target cimport Target

import numpy as np

cdef enum:
    MOST_ROUNDS = 30
    MOST_SHAKES = 16
    SHAKEN = 8  # points in a shake, of which the first stays where it is
    MOST_BY_AXES = 32  # coordinates that are measured one by one even if there is a gradient
    BATCH_DOUBLES = 131072

cdef double LEAST_BEND = 0.03, MOST_BEND = 5
NO_STREAM = np.ones(4, np.uint64)


cdef inline double sign_of(uint64_t slot, uint64_t i) noexcept nogil:
    """Random-looking, but the same in every measurement, so that their errors cancel."""
    cdef uint64_t bits = (SHAKEN * i + slot) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 31)) * 0xBF58476D1CE4E5B9ULL
    return 2.0 * (bits >> 63) - 1


cdef class Probe(Kernel):
    def __init__(self, Target target, discrete, *, basis=None, widest=1e12):
        """It measures along the rows of `basis`, or else along the axes.

        A flat one gets the scale `widest`, or 1,000 times the coordinate's size if that is more.
        """
        cdef Py_ssize_t i, d = target.dimension, n = d if basis is None else len(basis)
        cdef Py_ssize_t capacity = 2 * min(n, max(SHAKEN // 2, BATCH_DOUBLES // target.width))
        super().__init__(d, target.width, NO_STREAM, capacity=capacity)
        self.directions, self.along_axes, self.widest = n, basis is None, widest
        self.scale = self.allocate(n, "scales")
        self.scales = self.state["scales"]
        self.reading = <Reading*>self.allocate(sizeof(Reading) // sizeof(double), "reading")
        self.slope = self.allocate(6 * n + capacity, "directions")
        self.wall, self.discrete = self.slope + n, self.slope + 2 * n
        self.too_short, self.too_long = self.slope + 3 * n, self.slope + 4 * n
        self.rounds, self.pending = self.slope + 5 * n, <Py_ssize_t*>(self.slope + 6 * n)
        self.points = self.allocate(capacity * self.width)
        for i in range(capacity):
            self.requests[i].row = self.points + i * self.width
        if basis is None:
            self.by_gradient = target.has_gradient and d > MOST_BY_AXES
            for i in discrete.nonzero()[0]:
                self.discrete[i], self.by_gradient = True, False
        else:
            self.basis = basis
        if self.by_gradient:
            self.gradients = self.allocate(SHAKEN * d)

    def begin(self, const double[:] position, double value, const double[:] scales):
        """Start afresh at a point of finite value, from a guess of the scales."""
        cdef Py_ssize_t i
        if len(position) != self.dimension or len(scales) != self.directions:
            raise ValueError("the point or its scales do not fit the target")
        for i in range(self.dimension):
            self.current[i] = position[i]
        for i in range(self.directions):
            self.scale[i] = scales[i]
        self.current[self.dimension], self.reading.done, self.reading.evaluations = value, False, 0
        self.begin_measuring()

    @property
    def done(self):
        return self.reading.done

    @property
    def unresolved(self):
        return self.reading.unresolved

    @property
    def evaluations(self):
        return self.reading.evaluations

    @property
    def highest(self):
        """The direction, offset and value of the highest point that the measurement met."""
        return self.reading.best_direction, self.reading.best_offset, self.reading.best_value

    @property
    def position(self):
        return self.state["current"][:self.dimension].copy()

    @property
    def value(self):
        return self.current[self.dimension]

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t count = 0 if self.reading.done else self.measure()
        self.reading.evaluations += count
        self.reading.done = count == 0
        return count

    cdef double resolution(self) noexcept nogil:
        return max(1.0, 1e-10 * fabs(self.current[self.dimension]))

    cdef double rise(self, Py_ssize_t slot) noexcept nogil:
        return self.requests[slot].row[self.dimension] - self.current[self.dimension]

    cdef void ask(self, Py_ssize_t slot, Py_ssize_t direction, double offset) noexcept nogil:
        cdef Py_ssize_t j
        cdef double* row = self.requests[slot].row
        self.requests[slot].gradient = NULL
        memcpy(row, self.current, self.dimension * sizeof(double))
        if self.along_axes:
            row[direction] += offset
        else:
            for j in range(self.dimension):
                row[j] += offset * self.basis[direction, j]

    cdef double limited(self, Py_ssize_t i, double step) noexcept nogil:
        cdef double size = fabs(self.current[i]) if self.along_axes else 0
        step = min(max(step, 1e-14 * size, 1e-100), max(self.widest, 1e3 * size), 1e100)
        return max(1.0, floor(step + 0.5)) if self.discrete[i] else step

    cdef void begin_measuring(self) noexcept nogil:
        cdef Reading* reading = self.reading
        cdef Py_ssize_t i
        cdef double stretch = sqrt(self.resolution())
        for i in range(self.directions):
            # An integer's nearest neighbours are always seen, so that a climb misses none.
            self.scale[i] = 1 if self.discrete[i] else self.limited(i, stretch * self.scale[i])
            self.too_short[i], self.too_long[i], self.rounds[i] = 0, INFINITY, MOST_ROUNDS
            self.wall[i] = 0
        reading.asked, reading.best_value, reading.best_offset = 0, self.current[self.dimension], 0
        reading.unresolved = False
        reading.shakes, reading.amplitude = MOST_SHAKES if self.by_gradient else 0, 0.5

    cdef Py_ssize_t measure(self) noexcept nogil:
        cdef Reading* reading = self.reading
        cdef Py_ssize_t i, k
        if reading.shakes:
            if reading.asked and self.equilibrate():
                return 0
            if reading.shakes:
                return self.shake()
            reading.asked = 0
        for k in range(reading.asked):
            self.judge(self.pending[k], self.rise(2 * k), self.rise(2 * k + 1))
        k = 0
        for i in range(self.directions):
            if self.rounds[i] and 2 * k < self.capacity:
                self.ask(2 * k, i, self.scale[i])
                self.ask(2 * k + 1, i, -self.scale[i])
                self.pending[k] = i
                k += 1
        reading.asked = k
        return 2 * k

    cdef void judge(self, Py_ssize_t i, double up, double down) noexcept nogil:
        """From the rises over one step each way, settle on a scale or choose the next step."""
        cdef Reading* reading = self.reading
        cdef double step = self.scale[i], higher = max(up, down), unit = self.resolution()
        cdef bint walled = not isfinite(up + down)
        cdef double bend = fabs(higher if walled else up + down), factor, following
        if self.current[self.dimension] + higher > reading.best_value:
            reading.best_value = self.current[self.dimension] + higher
            reading.best_direction, reading.best_offset = i, step if up > down else -step
        self.wall[i] = isfinite(down) - <double>isfinite(up)
        self.slope[i] = (
            (up - down) / (2 * step) if not walled
            else -self.wall[i] * higher / step if self.wall[i] else 0
        )
        self.rounds[i] -= 1
        # On a steep slope, a step that is short beside the way to the top is short enough.
        if LEAST_BEND * unit < bend < max(MOST_BEND * unit, 0 if walled else 0.1 * higher):
            self.rounds[i], following = 0, step / sqrt(bend)
        else:
            if bend <= LEAST_BEND * unit:
                self.too_short[i] = step
                factor = min(sqrt(unit / bend), 10.0 ** min(3.0, MOST_ROUNDS - self.rounds[i]))
            else:
                self.too_long[i] = step
                factor = max(sqrt(unit / bend), 1e-3 if isfinite(bend) else 0.1)
            following = step * factor
            if self.too_short[i] > 0 and self.too_long[i] < INFINITY:
                following = sqrt(self.too_short[i]) * sqrt(self.too_long[i])
            following = self.limited(i, following)
            # A plateau between walls is about as wide as the longest step that stays on it.
            if self.too_long[i] <= 2 * self.too_short[i] or following == step:
                self.rounds[i] = 0
                following = 0.5 if self.discrete[i] and not self.too_short[i] else following
            if not self.rounds[i] and not self.too_short[i] and not self.discrete[i]:
                reading.unresolved = True
        self.scale[i] = max(following, 0.5) if self.discrete[i] else following

    cdef Py_ssize_t shake(self) noexcept nogil:
        cdef Py_ssize_t i, k, d = self.dimension
        cdef double amplitude = self.reading.amplitude
        cdef double* row
        for k in range(SHAKEN):
            row, self.requests[k].gradient = self.requests[k].row, self.gradients + k * d
            for i in range(d):
                row[i] = self.current[i] + (k > 0) * amplitude * self.scale[i] * sign_of(k, i)
        self.reading.asked = SHAKEN
        return SHAKEN

    cdef bint equilibrate(self) noexcept nogil:
        """Whether that is all. Beside a wall it leaves the work to the axes, unless too many."""
        cdef Reading* reading = self.reading
        cdef Py_ssize_t i, k, d = self.dimension
        cdef double total, factor, wanted, unit = self.resolution()
        cdef bint settled = True
        reading.shakes, reading.unresolved = reading.shakes - 1, False
        for k in range(SHAKEN):
            if not isfinite(self.rise(k)):
                reading.amplitude *= 0.1
                reading.shakes *= reading.amplitude > 1e-7
                reading.unresolved = not reading.shakes and d > 10 * MOST_BY_AXES
                return reading.unresolved
        for i in range(d):
            total = 0
            for k in range(1, SHAKEN):
                total += (self.scale[i] * (self.gradients[k * d + i] - self.gradients[i])) ** 2
            factor = sqrt(unit * reading.amplitude / sqrt(total / (SHAKEN - 1)))
            factor = min(factor, 30.0) if factor > 1e-3 else 1e-3
            wanted = factor
            factor = self.limited(i, factor * self.scale[i]) / self.scale[i]
            reading.unresolved |= wanted < 0.5 * factor or (wanted < 0.01 and not reading.shakes)
            settled &= 0.6 < factor < 1.6
            self.scale[i] *= factor
        if not settled and reading.shakes:
            return False
        for i in range(d):
            self.scale[i] /= sqrt(unit)
        return True
