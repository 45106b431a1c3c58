"""The kernel contract. See kernel.pxd."""

from libc.string cimport memcpy

import numpy as np

cdef enum:
    CACHE_LINE = 8  # doubles of padding, so that units on different threads share no line


cdef class Kernel:
    def __init__(self, dimension, width, stream, *, statistics=(), hints=0, members=1, capacity=1):
        """`stream` is a row of `spawn_streams`; the kernel goes on from a copy of it."""
        self.dimension, self.width, self.members = dimension, width, members
        self.capacity, self.native = capacity, True
        self.statistic_names = tuple(statistics)
        self.statistic_count, self.hint_count = len(statistics), hints
        self.state, self.children, self.buffers = {}, {}, []
        self.stream = <Stream*>self.allocate(4, "stream")
        self.state["stream"] = self.state["stream"].view(np.uint64)
        self.state["stream"][:] = stream
        self.current = self.allocate(members * width, "current")
        self.statistics = self.allocate(members * (self.statistic_count + hints))
        self.requests = <Point*>self.allocate(capacity * sizeof(Point) // sizeof(double))

    cdef double* allocate(self, Py_ssize_t count, str name=None) except NULL:
        array = np.zeros(count + 2 * CACHE_LINE)
        self.buffers.append(array)
        if name is not None:
            self.state[name] = array[CACHE_LINE:CACHE_LINE + count]
        cdef double[::1] view = array
        return &view[CACHE_LINE]

    cdef Py_ssize_t advance(self) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef void restart(self) noexcept nogil:
        pass

    cdef Py_ssize_t end_step(self) noexcept nogil:
        cdef double* row
        if self.watch_count < self.watch_capacity:
            row = &self.watched[self.watch_count, 0]
            memcpy(row, self.current, (self.dimension + 1) * sizeof(double))
            memcpy(
                row + self.dimension + 1,
                self.statistics,
                (self.statistic_count + self.hint_count) * sizeof(double),
            )
            self.watch_count += 1
        return 0

    @property
    def rows(self):
        """A copy of `current`, of shape (members, width)."""
        return self.state["current"].reshape(self.members, self.width).copy()

    def place(self, rows):
        """Move the unit to rows that the target has evaluated."""
        self.state["current"][:] = np.ravel(rows)
        self.restart()

    def watch(self, Py_ssize_t steps):
        """Start a new history, of the next `steps` steps."""
        columns = self.dimension + 1 + self.statistic_count + self.hint_count
        self.watched = np.empty((steps, columns))
        self.watch_capacity, self.watch_count = steps, 0

    @property
    def history(self):
        """A row [position | value | statistics | hints] for each step watched so far."""
        if self.watch_capacity == 0:
            self.watch(0)
        return np.asarray(self.watched)[:self.watch_count]

    def save(self):
        """Copies of everything that the next step depends on, the children's included."""
        saved = {name: array.copy() for name, array in self.state.items()}
        if self.watch_count:
            saved["history"] = self.history  # rows are only ever added, so a view will do
        for label, child in self.children.items():
            saved |= {f"{label}/{name}": array for name, array in child.save().items()}
        return saved

    def restore(self, saved, str prefix=""):
        """Go back to what `save` returned."""
        for name, array in self.state.items():
            array[...] = saved[prefix + name]
        self.watch_count = 0
        if self.watch_capacity and prefix + "history" in saved:
            self.watch_count = min(len(saved[prefix + "history"]), self.watch_capacity)
            self.history[:] = saved[prefix + "history"][:self.watch_count]
        for label, child in self.children.items():
            child.restore(saved, f"{prefix}{label}/")
        self.restart()
