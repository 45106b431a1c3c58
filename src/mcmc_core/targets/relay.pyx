"""A target that hands each batch to Python, so that its answers can be written down."""

from libc.string cimport memcpy

from mcmc_core.target cimport Point, Target

import numpy as np


cdef class RelayTarget(Target):
    """`answer(positions, gradient=...)` is called as the target `like` would be."""

    cdef object answer

    def __init__(self, Target like, answer):
        super().__init__(
            like.dimension, outputs=like.width - like.dimension - 1, has_gradient=like.has_gradient
        )
        self.answer = answer

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        with gil:
            self.fill(points, count, False)
            self.fill(points, count, True)
        return 0

    cdef int fill(self, Point* points, Py_ssize_t count, bint gradient) except -1:
        cdef Py_ssize_t i, j, size = self.dimension * sizeof(double)
        chosen = [i for i in range(count) if (points[i].gradient != NULL) == gradient]
        if not chosen:
            return 0
        cdef double[:, ::1] rows, gradients, positions = np.empty((len(chosen), self.dimension))
        for j, i in enumerate(chosen):
            memcpy(&positions[j, 0], points[i].row, size)
        found = self.answer(np.asarray(positions), gradient=gradient)
        rows, gradients = found if gradient else (found, None)
        for j, i in enumerate(chosen):
            memcpy(points[i].row, &rows[j, 0], self.width * sizeof(double))
            if gradient:
                memcpy(points[i].gradient, &gradients[j, 0], size)
        return 0
