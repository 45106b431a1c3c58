"""The one loop: gather the points that units ask for, evaluate them together, hand them back."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from mcmc_core.kernel cimport Kernel
from mcmc_core.target cimport Point, Target

import numpy as np

cdef double SIGNAL_INTERVAL = 0.05  # seconds between looks for Ctrl-C

ctypedef struct Unit:
    PyObject* kernel
    Py_ssize_t steps  # finished in this run
    Py_ssize_t skip   # steps until one is recorded
    Py_ssize_t draw   # where the next is recorded


class InfiniteDensity(ArithmeticError):
    """The target gave +inf. `args[0]` is the row."""


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef class Driver:
    """Runs a group of units on one thread. No unit waits for another until the run's end.

    If the target raises, `excuse(error, positions)` says whether one of these points may count as
    NaN instead.
    """

    cdef Target target
    cdef list kernels
    cdef object excuse
    cdef Py_ssize_t evaluating  # points that the target is working on
    cdef unsigned char[::1] unit_storage, point_storage
    cdef Unit* units
    cdef Point* points
    cdef Py_ssize_t count, thin, first_column
    cdef double[:, :, ::1] draws
    cdef double[:, ::1] sums
    cdef double[::1] example
    cdef bint recording
    cdef public bint stopped  # set from another thread to end a run early
    cdef readonly Py_ssize_t evaluations, gradients, not_a_number  # in the last run

    def __init__(self, Target target, kernels, excuse=None):
        cdef Kernel kernel
        self.excuse = excuse
        self.target, self.kernels, self.count = target, list(kernels), len(kernels)
        self.unit_storage = bytearray(self.count * sizeof(Unit))
        self.point_storage = bytearray((1 + sum([k.capacity for k in kernels])) * sizeof(Point))
        self.units, self.points = <Unit*>&self.unit_storage[0], <Point*>&self.point_storage[0]
        for i, kernel in enumerate(self.kernels):
            if (kernel.dimension, kernel.width) != (target.dimension, target.width):
                raise ValueError("the kernel was built for rows of another target")
            self.units[i].kernel = <PyObject*>kernel
        self.example = np.zeros(target.width)

    @property
    def finished(self):
        """Steps of the last run that every unit finished, also if it ended in an error."""
        return min([self.units[i].steps for i in range(self.count)])

    @property
    def not_a_number_row(self):
        """The last row of the last run whose value was NaN."""
        return np.array(self.example)

    def run(
        self, Py_ssize_t steps, draws=None, sums=None, Py_ssize_t start=0, Py_ssize_t thin=1,
        Py_ssize_t first_column=0,
    ):
        """Advance each unit by `steps`, of which `start` went before.

        Every `thin`-th step is written to `draws` (member, draw, column): its row from
        `first_column` on, then its statistics. Those of all steps are added to `sums`.
        """
        cdef Kernel kernel = self.kernels[0]
        self.recording, self.thin, self.first_column = draws is not None, thin, first_column
        if self.recording:
            chains = self.count * kernel.members
            columns = kernel.width - first_column + kernel.statistic_count
            if (
                draws.shape[::2] != (chains, columns)
                or draws.shape[1] < (start + steps) // thin
                or sums.shape != (chains, kernel.statistic_count)
            ):
                raise ValueError("the draws do not fit the array given for them")
            self.draws, self.sums = draws, sums
        for i in range(self.count):
            self.units[i].steps = 0
            self.units[i].skip = thin - start % thin
            self.units[i].draw = start // thin
        self.evaluations = self.gradients = self.not_a_number = 0
        try:
            while True:
                self.evaluating = 0
                try:
                    with nogil:
                        self.loop(steps)
                    return
                except Exception as error:
                    if not self.is_excused(error, 0, self.evaluating) or not self.evaluate_singly():
                        raise
                self.screen(self.evaluating)
        finally:
            self.draws = self.sums = None

    cdef bint is_excused(self, error, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t i, j, d = self.target.dimension
        if self.excuse is None or start == stop:
            return False
        positions = [[self.points[i].row[j] for j in range(d)] for i in range(start, stop)]
        return self.excuse(error, np.array(positions))

    cdef bint evaluate_singly(self) except -1:
        """Find the points of a batch that raise. Returns whether any did."""
        cdef Py_ssize_t i
        cdef bint found = False
        self.evaluations += self.evaluating
        for i in range(self.evaluating):
            try:
                self.target.evaluate(self.points + i, 1)
            except Exception as error:
                if not self.is_excused(error, i, i + 1):
                    raise error from None
                self.points[i].row[self.target.dimension], found = NAN, True
        return found

    cdef int loop(self, Py_ssize_t steps) except -1 nogil:
        cdef Py_ssize_t asked, rounds = 0, interval = 1
        cdef double time, looked = now(), signalled = looked
        while not self.stopped:
            asked = self.gather(steps)
            if asked < 0:
                break
            if asked:
                self.evaluating = asked
                self.target.evaluate(self.points, asked)
                self.evaluating = 0
                self.screen(asked)
            rounds += 1
            if rounds == interval:  # the clock is too slow to read in every round
                time, rounds = now(), 0
                interval = min(2 * interval, 256) if time - looked < 1e-3 else 1
                looked = time
                if time - signalled > SIGNAL_INTERVAL:
                    signalled = time
                    with gil:
                        PyErr_CheckSignals()
        return 0

    cdef Py_ssize_t gather(self, Py_ssize_t steps) except -2 nogil:
        """The number of points asked for, or -1 once every unit has finished."""
        cdef Py_ssize_t i, j, n, _, asked = 0
        cdef bint running = False
        cdef Unit* unit
        for i in range(self.count):
            unit = self.units + i
            # A unit whose steps need no points still gives way, or Ctrl-C would go unheard.
            for _ in range(8):
                if unit.steps == steps:
                    break
                running = True
                n = (<Kernel>unit.kernel).advance()
                if n:
                    for j in range(n):
                        self.points[asked + j] = (<Kernel>unit.kernel).requests[j]
                    asked += n
                    break
                unit.steps += 1
                if self.recording:
                    self.record(<Kernel>unit.kernel, unit, i)
        return asked if running else -1

    cdef inline void record(self, Kernel kernel, Unit* unit, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t member, chain, j, kept = kernel.width - self.first_column
        cdef double* statistics
        cdef double* draw
        unit.skip -= 1
        for member in range(kernel.members):
            chain = index * kernel.members + member
            statistics = kernel.statistics + member * (kernel.statistic_count + kernel.hint_count)
            for j in range(kernel.statistic_count):
                self.sums[chain, j] += statistics[j]
            if unit.skip == 0:
                draw = &self.draws[chain, unit.draw, 0]
                memcpy(
                    draw,
                    kernel.current + member * kernel.width + self.first_column,
                    kept * sizeof(double),
                )
                for j in range(kernel.statistic_count):
                    draw[kept + j] = statistics[j]
        if unit.skip == 0:
            unit.skip = self.thin
            unit.draw += 1

    cdef int screen(self, Py_ssize_t asked) except -1 nogil:
        """Count the points, turn NaN into a rejection, and refuse +inf."""
        cdef Py_ssize_t i
        cdef double* value
        self.evaluations += asked
        for i in range(asked):
            self.gradients += self.points[i].gradient != NULL
            value = self.points[i].row + self.target.dimension
            if value[0] < INFINITY:
                continue
            memcpy(&self.example[0], self.points[i].row, self.target.width * sizeof(double))
            if value[0] == INFINITY:
                with gil:
                    raise InfiniteDensity(np.array(self.example))
            self.not_a_number += 1
            value[0] = -INFINITY
        return 0
