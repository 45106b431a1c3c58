"""A child kernel's view of its parent. See view.pxd."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

import numpy as np


def child_width(coordinates, parent_width):
    """The width of the rows of a child that moves `coordinates`."""
    return len(coordinates) + 1 + parent_width


cdef class View:
    def __init__(self, Kernel child, coordinates, dimension, width):
        if child.dimension != len(coordinates) or child.width < child_width(coordinates, width):
            raise ValueError("the child was built for another view")
        self.child, self.dimension, self.width = child, dimension, width
        self.coordinates = np.array(coordinates, dtype=np.intp)
        self.gradients, self.held = np.empty((child.capacity, dimension)), np.empty(dimension)

    cdef double* row(self) noexcept nogil:
        return self.child.current + self.child.dimension + 1

    cdef int enter(self, const double* row) except -1 nogil:
        cdef Py_ssize_t j
        memcpy(self.row(), row, self.width * sizeof(double))
        memcpy(&self.held[0], row, self.dimension * sizeof(double))
        for j in range(self.child.dimension):
            self.child.current[j] = row[self.coordinates[j]]
        self.finish(Point(self.child.current, NULL), NULL)
        self.asked = 0
        self.child.restart()
        return 0

    cdef int finish(self, Point point, const double* gradient) except -1 nogil:
        cdef Py_ssize_t j, d = self.child.dimension
        point.row[d] = point.row[d + 1 + self.dimension]
        if point.gradient != NULL and point.row[d] > -INFINITY:
            for j in range(d):
                point.gradient[j] = gradient[self.coordinates[j]]
        return 0

    cdef Py_ssize_t advance(self, Point* requests) except -1 nogil:
        cdef Py_ssize_t i, j, d = self.child.dimension
        cdef Point point
        for i in range(self.asked):
            self.finish(self.child.requests[i], &self.gradients[i, 0])
        self.asked = self.child.advance()
        for i in range(self.asked):
            point = self.child.requests[i]
            requests[i].row = point.row + d + 1
            requests[i].gradient = &self.gradients[i, 0] if point.gradient != NULL else NULL
            memcpy(requests[i].row, &self.held[0], self.dimension * sizeof(double))
            for j in range(d):
                requests[i].row[self.coordinates[j]] = point.row[j]
        return self.asked
