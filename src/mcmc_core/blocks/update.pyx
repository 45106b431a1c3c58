"""Exact updates. See update.pxd.

Bounds may cut a conditional short. Drawing again until a draw is inside gives the truncated
conditional, and giving up after a fixed number leaves it invariant too, because the chance of
that does not depend on the block's own value.
"""

cimport numpy as cnp
from libc.math cimport NAN, floor, isfinite
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

import numpy as np

cnp.import_array()


class ConditionalError(ValueError):
    """A Gibbs block's conditional is not the one that the log-probability function implies."""


cdef class Update:
    def __init__(self, site):
        """`site` is a `fastmcmc.blocks.site.Site`."""
        self.label, self.size, self.native, self.keep = site.label, len(site.indices), True, [site]
        self.indices = self.integers(site.indices)
        self.coordinates = self.integers(site.coordinates)
        self.low, self.high = self.doubles(site.support[0]), self.doubles(site.support[1])
        self.whole, self.transform = self.doubles(site.own.discrete), site.transform
        self.any_whole = site.own.discrete.any()
        # The spare elements keep chains on different threads off each other's cache lines.
        self.drawn = self.doubles(np.zeros(2 * self.size + 16)) + 8
        self.free = self.drawn + self.size

    cdef double* doubles(self, values) except NULL:
        self.keep.append(np.ascontiguousarray(values, dtype=float))
        return <double*>cnp.PyArray_DATA(self.keep[len(self.keep) - 1])

    cdef const Py_ssize_t* integers(self, values) except NULL:
        self.keep.append(np.ascontiguousarray(values, dtype=np.intp))
        return <Py_ssize_t*>cnp.PyArray_DATA(self.keep[len(self.keep) - 1])

    cdef int prepare(self, const double* parameters) except -1 nogil:
        return 0

    cdef int draw(self, Stream* stream) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef double log_density(self) noexcept nogil:
        return NAN

    cdef bint draw_inside(self, Stream* stream, const double* parameters) except -1 nogil:
        cdef Py_ssize_t j, _
        cdef bint inside
        for _ in range(MOST_DRAWS):
            self.draw(stream)
            inside = True
            for j in range(self.size):
                inside &= (self.drawn[j] >= self.low[j]) & (self.drawn[j] <= self.high[j])
            if inside and self.transform is not None:
                self.transform.inverse(self.drawn, self.free)
                for j in range(self.transform.dimension):
                    inside &= isfinite(self.free[j]) != 0
            if inside:
                return True
        return False

    cdef int move(self, double* position, double* parameters, Stream* stream) except -1 nogil:
        cdef Py_ssize_t j
        cdef const double* free = self.drawn if self.transform is None else self.free
        cdef double* coordinate
        self.prepare(parameters)
        if not self.draw_inside(stream, parameters):
            return 0
        if self.transform is None and not self.any_whole:
            for j in range(self.size):
                position[self.coordinates[j]] = parameters[self.indices[j]] = free[j]
            return 1
        for j in range(self.size if self.transform is None else self.transform.dimension):
            coordinate = position + self.coordinates[j]
            if self.whole[j]:  # it keeps its place within the cell that rounds to it
                coordinate[0] += free[j] - floor(coordinate[0] + 0.5)
            else:
                coordinate[0] = free[j]
        for j in range(self.size):
            parameters[self.indices[j]] = self.drawn[j]
        return 1

    def sample(self, const double[::1] parameters, uint64_t[::1] stream, Py_ssize_t count):
        """`count` draws given `parameters`, and their log densities up to a constant."""
        draws, log_densities = np.empty((count, self.size)), np.empty(count)
        cdef double[:, ::1] drawn = draws
        cdef double[::1] log_density = log_densities
        self.prepare(&parameters[0])
        for i in range(count):
            self.draw(<Stream*>&stream[0])
            memcpy(&drawn[i, 0], self.drawn, self.size * sizeof(double))
            log_density[i] = self.log_density()
        return draws, log_densities
