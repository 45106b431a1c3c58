# Cholesky factorisation K = U'U, and what follows from it.
#
# A matrix is C-ordered, with `stride` doubles from row to row, and lives in its upper triangle
# (LAPACK's lower one); the rest of the square is scratch. Sizes are multiples of PADDING: pad a
# matrix with the identity, and right-hand sides with zeros.

cdef enum:
    PADDING = 8
    LARGEST_TILED = 2048  # a triangle of 16 MB; past the last cache, LAPACK is faster


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PADDING - 1) // PADDING * PADDING


cdef inline Py_ssize_t row_stride(Py_ssize_t count) noexcept nogil:
    # An odd number of cache lines spreads a column over all the sets of a cache.
    return padded(count) | PADDING


cdef class Buffer:
    cdef double* data  # zeroed, and aligned to a cache line
    cdef object owner


# K to U. False, with the matrix spoilt, unless every squared pivot exceeds `least`.
cdef bint factorize(
    double* matrix, Py_ssize_t size, Py_ssize_t stride, double least
) except -1 nogil
# U to the inverse of K.
cdef int invert(double* matrix, Py_ssize_t size, Py_ssize_t stride) except -1 nogil
# Solve U'X = B, or with `backward` UX = B, in place. B is C-ordered, of shape (size, columns).
cdef void solve(
    const double* factor, Py_ssize_t size, Py_ssize_t stride, double* sides, Py_ssize_t columns,
    bint backward,
) noexcept nogil
