# An exact update: a draw of some parameters, in the user's own units, given all the others.
# One belongs to one chain.

from mcmc_core.random cimport Stream
from mcmc_core.transform cimport Transform

cdef enum:
    MOST_DRAWS = 32  # that fall outside the bounds, before a block stays where it is

cdef extern from *:
    # A shape near zero puts draws below the range of a double. This keeps their logarithms finite.
    const double TINY "1e-290"


cdef class Update:
    cdef readonly str label
    cdef readonly Py_ssize_t size
    cdef readonly bint native
    cdef list keep
    cdef const Py_ssize_t* indices       # of the block, among the parameters
    cdef const Py_ssize_t* coordinates   # and among the free coordinates
    cdef const double* low
    cdef const double* high
    cdef const double* whole             # 1 for an integer coordinate
    cdef bint any_whole
    cdef Transform transform             # None where the coordinates are the parameters
    cdef double* drawn
    cdef double* free

    # Read what the conditional depends on.
    cdef int prepare(self, const double* parameters) except -1 nogil
    # Fill in `drawn`.
    cdef int draw(self, Stream* stream) except -1 nogil
    # The log density of `drawn`, up to a constant.
    cdef double log_density(self) noexcept nogil
    # Fill in `drawn`, and `free` if there is a transform, within the bounds; False if that failed.
    cdef bint draw_inside(self, Stream* stream, const double* parameters) except -1 nogil
    # Write a draw to both forms of the point, which may be the same memory. Returns 1, or 0 if
    # the bounds refused every draw.
    cdef int move(self, double* position, double* parameters, Stream* stream) except -1 nogil

    cdef double* doubles(self, values) except NULL
    cdef const Py_ssize_t* integers(self, values) except NULL
