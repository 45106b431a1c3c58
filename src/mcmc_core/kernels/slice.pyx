"""Neal (2003), "Slice sampling": stepping out and shrinkage, along one direction after another."""

from libc.math cimport log
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.random cimport index_below, uniform

cdef enum:
    MOST_STEPS = 64     # in stepping out, both sides together
    MOST_SHRINKS = 200  # reached only if the function gives different values for one point

cdef enum Stage:
    IDLE
    LEFT
    RIGHT
    SHRINKING


cdef class Slice(Kernel):
    """`directions` has a row for each, as long as its interval; or one row of widths on axes."""

    cdef const double[:, ::1] directions
    cdef double* trial
    cdef Stage stage
    cdef Py_ssize_t direction, left_steps, right_steps, shrinks, evaluations
    cdef double level, left, right, offset  # the last three in units of the direction
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, directions):
        super().__init__(dimension, width, stream, statistics=["evaluations"])
        self.trial = self.requests[0].row = self.allocate(width)
        self.use(directions)

    def use(self, const double[:, ::1] directions not None):
        if directions.shape[1] != self.dimension or directions.shape[0] not in (1, self.dimension):
            raise ValueError(f"expected directions in {self.dimension} dimensions")
        self.directions = directions
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.stage, self.direction, self.evaluations = IDLE, 0, 0

    cdef Py_ssize_t ask(self, double offset) noexcept nogil:
        cdef Py_ssize_t j
        if self.directions.shape[0] == 1:
            memcpy(self.trial, self.current, self.dimension * sizeof(double))
            self.trial[self.direction] += offset * self.directions[0, self.direction]
        else:
            for j in range(self.dimension):
                self.trial[j] = self.current[j] + offset * self.directions[self.direction, j]
        self.offset = offset
        self.evaluations += 1
        return 1

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef bint inside = self.stage != IDLE and self.trial[self.dimension] >= self.level
        if self.stage == LEFT:
            self.left -= inside
            self.left_steps = self.left_steps - 1 if inside else 0
        elif self.stage == RIGHT:
            self.right += inside
            self.right_steps = self.right_steps - 1 if inside else 0
        elif self.stage == SHRINKING:
            self.shrinks += 1
            if inside:
                memcpy(self.current, self.trial, self.width * sizeof(double))
            elif self.offset < 0:
                self.left = self.offset
            else:
                self.right = self.offset
            if inside or self.shrinks == MOST_SHRINKS:
                self.stage = IDLE
                self.direction += 1
        if self.direction == self.dimension:
            self.statistics[0] = self.evaluations
            self.restart()
            return self.end_step()
        if self.stage == IDLE:
            self.level = self.current[self.dimension] + log(uniform(self.stream))
            self.left = -uniform(self.stream)
            self.right, self.shrinks = self.left + 1, 0
            self.left_steps = index_below(self.stream, MOST_STEPS)
            self.right_steps = MOST_STEPS - 1 - self.left_steps
        if self.left_steps:
            self.stage = LEFT
            return self.ask(self.left)
        if self.right_steps:
            self.stage = RIGHT
            return self.ask(self.right)
        self.stage = SHRINKING
        return self.ask(self.left + uniform(self.stream) * (self.right - self.left))
