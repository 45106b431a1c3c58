"""Gradients by central differences, which turn one-sided beside a wall."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, isfinite
from libc.string cimport memcpy

from mcmc_core.target cimport Point, Target

import numpy as np

cdef enum:
    MOST_AXES = 32  # in one batch


@cython.final
cdef class Differences:
    cdef readonly Py_ssize_t evaluations
    cdef Target target
    cdef double[:, ::1] rows
    cdef unsigned char[::1] points

    def __init__(self, Target target):
        count = 2 * min(target.dimension, <Py_ssize_t>MOST_AXES)
        self.target, self.rows = target, np.empty((count, target.width))
        self.points = bytearray(count * sizeof(Point))

    def __call__(self, const double[::1] row, const double[::1] steps):
        """The gradient at an evaluated row. A coordinate whose step is 0 gets a slope of 0."""
        cdef double[::1] gradient = np.zeros(self.target.dimension)
        cdef Py_ssize_t i, k, count, axis = 0, d = self.target.dimension
        cdef Py_ssize_t[MOST_AXES] axes
        cdef Point* points = <Point*>&self.points[0]
        cdef double ahead, behind
        while axis < d:
            count = 0
            while axis < d and count < MOST_AXES:
                if steps[axis]:
                    for k in range(2 * count, 2 * count + 2):
                        points[k] = Point(&self.rows[k, 0], NULL)
                        memcpy(points[k].row, &row[0], d * sizeof(double))
                        points[k].row[axis] += -steps[axis] if k % 2 else steps[axis]
                    axes[count] = axis
                    count += 1
                axis += 1
            if count:
                with nogil:
                    self.target.evaluate(points, 2 * count)
            self.evaluations += 2 * count
            for k in range(count):
                i = axes[k]
                ahead = (self.rows[2 * k, d] - row[d]) / (self.rows[2 * k, i] - row[i])
                behind = (self.rows[2 * k + 1, d] - row[d]) / (self.rows[2 * k + 1, i] - row[i])
                if isfinite(ahead):
                    gradient[i] = (ahead + behind) / 2 if isfinite(behind) else ahead
                else:
                    gradient[i] = behind if isfinite(behind) else NAN
            PyErr_CheckSignals()
        return gradient.base
