"""Kernels that update integer parameters one after another.

A coordinate rounds to its integer. Moving it by whole steps leaves its place within the cell
alone, so these kernels mix with continuous ones that move the same coordinates.
"""

from libc.math cimport INFINITY, ceil, exp, fabs, floor, log
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.metropolis cimport accept
from mcmc_core.random cimport next_bits, normal, uniform

cdef enum:
    BATCH = 32  # values of one integer that are evaluated together

cdef double LONG_SHARE = 0.25  # of a walk's steps, whose length is log-uniform up to its reach


cdef class Enumerate(Kernel):
    """Draws each integer from all its values. A running choice keeps the memory to one batch."""

    cdef const double[::1] low, high
    cdef double* chosen
    cdef Py_ssize_t element, asked
    cdef double value, top, total  # the next to ask for; the weights so far sum to total * e^top
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, low, high):
        super().__init__(
            dimension, width, stream, capacity=max(1, min(BATCH, int((high - low).max())))
        )
        self.low, self.high, self.chosen = low, high, self.allocate(width)
        cdef double* rows = self.allocate(self.capacity * width)
        cdef Py_ssize_t i
        for i in range(self.capacity):
            self.requests[i].row = rows + i * self.width
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.element = self.asked = 0
        self.begin_element()

    cdef void begin_element(self) noexcept nogil:
        self.value, self.top, self.total = self.low[self.element], self.current[self.dimension], 1
        self.chosen[self.dimension] = -INFINITY

    cdef void weigh(self) noexcept nogil:
        cdef Py_ssize_t i, d = self.dimension
        cdef double weight
        cdef double* row
        cdef double* choice = NULL
        for i in range(self.asked):
            row = self.requests[i].row
            if row[d] > self.top:
                self.total, self.top, weight = self.total * exp(self.top - row[d]), row[d], 1
            elif row[d] > self.top - 45:  # below this, a weight is lost in the rounding of the sum
                weight = exp(row[d] - self.top)
            else:
                continue
            self.total += weight
            if uniform(self.stream) * self.total < weight:
                choice = row
        if choice != NULL:
            memcpy(self.chosen, choice, self.width * sizeof(double))

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef double now
        cdef double* row
        self.weigh()
        self.asked = 0
        while True:
            now = floor(self.current[self.element] + 0.5)
            while self.value <= self.high[self.element] and self.asked < self.capacity:
                if self.value != now:
                    row = self.requests[self.asked].row
                    memcpy(row, self.current, self.dimension * sizeof(double))
                    row[self.element] += self.value - now
                    self.asked += 1
                self.value += 1
            if self.asked:
                return self.asked
            if self.chosen[self.dimension] > -INFINITY:
                memcpy(self.current, self.chosen, self.width * sizeof(double))
            self.element += 1
            if self.element == self.dimension:
                self.restart()
                return self.end_step()
            self.begin_element()


cdef class DiscreteWalk(Kernel):
    """A Metropolis step for each integer: mostly of about `scales`, some of any size to `reach`."""

    cdef const double[::1] scales, reach
    cdef double* trial
    cdef Py_ssize_t element, accepted
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, scales, reach):
        super().__init__(dimension, width, stream, statistics=["accepted"])
        self.trial = self.requests[0].row = self.allocate(width)
        self.use(scales, reach)

    def use(self, const double[::1] scales not None, const double[::1] reach not None):
        if scales.shape[0] != self.dimension or reach.shape[0] != self.dimension:
            raise ValueError(f"expected {self.dimension} scales")
        self.scales, self.reach = scales, reach
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.element = self.accepted = 0

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t d = self.dimension
        cdef double length
        if self.element and accept(self.stream, self.trial[d] - self.current[d]):
            memcpy(self.current, self.trial, self.width * sizeof(double))
            self.accepted += 1
        if self.element == d:
            self.statistics[0] = <double>self.accepted / d
            self.restart()
            return self.end_step()
        if uniform(self.stream) < LONG_SHARE:
            length = floor(exp(uniform(self.stream) * log(self.reach[self.element] + 1)))
        else:
            length = ceil(fabs(normal(self.stream)) * self.scales[self.element])
        memcpy(self.trial, self.current, d * sizeof(double))
        self.trial[self.element] += length if next_bits(self.stream) >> 63 else -length
        self.element += 1
        return 1
