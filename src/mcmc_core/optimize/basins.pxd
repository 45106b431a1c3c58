# The Gaussian pictures of the modes found so far, for telling quickly whether a point is in one.

cimport cython


@cython.final
cdef class Basins:
    cdef const double[:, ::1] centres
    cdef const double[:, :, ::1] inverses  # of the ellipses, transposed; one column if diagonal
    cdef const double[::1] values

    # The index of the mode that a point belongs to, or -1.
    cdef Py_ssize_t find(self, const double* position, double value) noexcept nogil
