"""Kernels that update integer parameters one after another.

A coordinate rounds to its integer. Its place within the cell is left alone or drawn uniformly,
so these kernels mix with continuous ones that move the same coordinates.
"""

from libc.math cimport INFINITY, ceil, exp, fabs, floor, log
from libc.string cimport memcpy

from mcmc_core.blocks.weights cimport cumulate, pick
from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.metropolis cimport accept
from mcmc_core.random cimport next_bits, normal, uniform
from mcmc_core.target cimport Point, Target

cdef enum:
    BATCH = 32  # values of one integer that are evaluated together

cdef double LONG_SHARE = 0.25  # of a walk's steps, whose length is log-uniform up to its reach

ctypedef struct Table:
    void* target              # its outputs are the log weights; NULL if there is no table
    Py_ssize_t count, values  # of the integers that it is for, and of each one's weights


cdef class Enumerate(Kernel):
    """Draws each integer from all its values. A running choice keeps the memory to one batch.

    `tables` maps the first of a run of integers to their number and a target, which gives their log
    weights from the parameters at `first_column` of a row. Such a run is drawn at once. The draw is
    then tested as a Metropolis proposal, which passes unless rounding has spoilt the table.
    """

    cdef const double[::1] low, high
    cdef double* chosen
    cdef Py_ssize_t element, asked
    cdef double value, top, total  # the next to ask for; the weights so far sum to total * e^top
    cdef dict targets
    cdef Table* tables  # by element
    cdef Point weighed
    cdef double* totals
    cdef Py_ssize_t first_column, drawn  # how many integers the point that was asked for moves
    cdef double log_ratio
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, low, high, dict tables, first_column):
        super().__init__(
            dimension, width, stream, capacity=max(1, min(BATCH, int((high - low).max())))
        )
        self.low, self.high, self.chosen = low, high, self.allocate(width)
        cdef double* rows = self.allocate(self.capacity * width)
        cdef Py_ssize_t i
        for i in range(self.capacity):
            self.requests[i].row = rows + i * self.width
        self.targets, self.first_column = tables, first_column
        self.tables = <Table*>self.allocate(dimension * sizeof(Table) // sizeof(double))
        for i, (count, target) in tables.items():
            values = (target.width - target.dimension - 1) // count
            self.tables[i] = Table(<void*><Target?>target, count, values)
        widest = max([target.width for _, target in tables.values()], default=0) + 8
        self.weighed, self.totals = Point(self.allocate(widest), NULL), self.allocate(widest)
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.element = self.asked = self.drawn = 0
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

    cdef bint draw_from(self, Table* table) except -1 nogil:
        """Fill in the first request; False if some weight is NaN or +inf."""
        cdef Py_ssize_t j, old, new, size = (<Target>table.target).dimension
        cdef double* logs = self.weighed.row + size + 1
        cdef double* row = self.requests[0].row
        memcpy(self.weighed.row, self.current + self.first_column, size * sizeof(double))
        (<Target>table.target).evaluate(&self.weighed, 1)
        if cumulate(logs, self.totals, table.count, table.values) >= 0:
            return False
        memcpy(row, self.current, self.dimension * sizeof(double))
        self.drawn, self.log_ratio = table.count, 0
        for j in range(self.element, self.element + table.count):
            old = <Py_ssize_t>(floor(row[j] + 0.5) - self.low[j])
            new = pick(self.stream, self.totals + (j - self.element) * table.values, table.values)
            # A fresh place in the cell too, or a block that shares it would seem not to mix.
            row[j] = self.low[j] + new + (uniform(self.stream) - 0.5)
            self.log_ratio += logs[old] - logs[new]
            logs += table.values
        return True

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t d = self.dimension
        cdef double now
        cdef double* row = self.requests[0].row
        cdef Table* table
        if self.drawn:
            if accept(self.stream, row[d] - self.current[d] + self.log_ratio):
                memcpy(self.current, row, self.width * sizeof(double))
            self.element, self.drawn = self.element + self.drawn, 0
            if self.element < d:
                self.begin_element()
        self.weigh()
        self.asked = 0
        while self.element < d:
            table = self.tables + self.element
            if table.target != NULL and self.value == self.low[self.element]:
                if self.draw_from(table):
                    return 1
            now = floor(self.current[self.element] + 0.5)
            while self.value <= self.high[self.element] and self.asked < self.capacity:
                if self.value != now:
                    row = self.requests[self.asked].row
                    memcpy(row, self.current, d * sizeof(double))
                    row[self.element] += self.value - now
                    self.asked += 1
                self.value += 1
            if self.asked:
                return self.asked
            if self.chosen[d] > -INFINITY:
                memcpy(self.current, self.chosen, self.width * sizeof(double))
            self.element += 1
            if self.element < d:
                self.begin_element()
        self.restart()
        return self.end_step()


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
