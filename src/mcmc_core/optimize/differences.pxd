# Gradients by central differences, which turn one-sided beside a wall.

cimport cython

from mcmc_core.target cimport Point, Target


@cython.final
cdef class Differences:
    cdef readonly Py_ssize_t evaluations
    cdef Target target
    cdef double[:, ::1] rows
    cdef unsigned char[::1] points

    # `row` has been evaluated. A coordinate whose step is 0 gets a slope of 0.
    cdef int fill(self, const double* row, const double* steps, double* gradient) except -1
