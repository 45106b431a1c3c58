"""The target contract. See target.pxd."""

import numpy as np


cdef class Target:
    def __init__(
        self, dimension, *, outputs=0, has_gradient=False, native=False, lanes=1, work=1e4,
        gradient_work=3e4,
    ):
        self.dimension = dimension
        self.width = dimension + 1 + outputs
        self.has_gradient = has_gradient
        self.native = native
        self.lanes = lanes
        self.work = work
        self.gradient_work = gradient_work

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        with gil:
            raise NotImplementedError

    def fork(self, batch):
        """The same density with a workspace of its own, tuned for about `batch` points a call.

        One target serves one thread at a time. Forks for the same `batch` agree to the last bit.
        """
        return self

    def __call__(self, positions, *, gradient=False):
        """The rows of `positions` (count, dimension); with `gradient`, (rows, gradients)."""
        positions = np.asarray(positions, dtype=float)
        if positions.ndim != 2 or positions.shape[1] != self.dimension:
            raise ValueError(
                f"expected points of shape (count, {self.dimension}), got {positions.shape}"
            )
        if gradient and not self.has_gradient:
            raise ValueError("this target has no gradient")
        cdef Py_ssize_t i, count = len(positions)
        cdef bint wanted = gradient
        rows = np.empty((count, self.width))
        rows[:, :self.dimension] = positions
        gradients = np.empty((count, self.dimension if wanted else 0))
        cdef double[:, ::1] row_view = rows, gradient_view = gradients
        cdef unsigned char[::1] storage = bytearray((count + 1) * sizeof(Point))
        cdef Point* points = <Point*>&storage[0]
        with nogil:
            for i in range(count):
                points[i].row = &row_view[i, 0]
                points[i].gradient = &gradient_view[i, 0] if wanted else NULL
            if count:
                self.evaluate(points, count)
        return (rows, gradients) if wanted else rows
