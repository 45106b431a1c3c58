"""Modes that are known already. See basins.pxd."""

cimport cython

import numpy as np


@cython.final
cdef class Basins:
    def __init__(self, centres, values, inverses):
        self.centres, self.values = np.array(centres), np.array(values)
        inverses = [np.atleast_2d(inverse).T for inverse in inverses]
        if len({inverse.shape for inverse in inverses}) > 1:
            inverses = [np.diag(m[:, 0]) if m.shape[1] == 1 else m for m in inverses]
        self.inverses = np.array(inverses, order="C")

    def holding(self, const double[::1] position, double value):
        """The index of the mode that a point belongs to, or -1."""
        return self.find(&position[0], value)

    cdef Py_ssize_t find(self, const double* position, double value) noexcept nogil:
        cdef Py_ssize_t k, i, j, d = self.centres.shape[1]
        cdef double squared, deviate, reach = 9 + 2 * d
        for k in range(self.centres.shape[0]):
            squared = 0
            for i in range(d):
                if self.inverses.shape[2] == 1:
                    deviate = self.inverses[k, i, 0] * (position[i] - self.centres[k, i])
                else:
                    deviate = 0
                    for j in range(i + 1):
                        deviate += self.inverses[k, i, j] * (position[j] - self.centres[k, j])
                squared += deviate * deviate
                if squared > reach:
                    break
            # A point well above the Gaussian's value, -squared / 2, is held up by something else.
            if squared <= reach and value < self.values[k] + 0.5 - 0.4 * squared:
                return k
        return -1
