# Cholesky factorisation K = U'U, and what follows from it.
#
# A matrix is C-ordered, with `stride` doubles from row to row, and lives in its upper triangle
# (LAPACK's lower one); the rest of the square is scratch. Sizes are multiples of PADDING: pad a
# matrix with the identity, and right-hand sides with zeros. These are C-ordered, of shape
# (size, columns), where `columns` may also be 1.

cdef enum:
    PADDING = 8


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PADDING - 1) // PADDING * PADDING


cdef inline Py_ssize_t row_stride(Py_ssize_t count) noexcept nogil:
    # An odd number of cache lines spreads a column over all the sets of a cache.
    return padded(count) | PADDING


cdef inline Py_ssize_t side_columns(Py_ssize_t count) noexcept nogil:
    return 1 if count == 1 else padded(count)


cdef inline double least_pivot(double diagonal) noexcept nogil:
    # A squared pivot below this is mostly rounding error.
    return 1e-14 * diagonal


cdef inline void pad(
    double* matrix, Py_ssize_t count, Py_ssize_t stride, double diagonal
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(count, padded(count)):
        for i in range(j):
            matrix[i * stride + j] = 0
        matrix[j * stride + j] = diagonal


cdef class Buffer:
    cdef double* data  # zeroed, and aligned to a cache line
    cdef object owner


# K to U. False, with the matrix spoilt, unless every squared pivot exceeds `least`.
cdef bint factorize(
    double* matrix, Py_ssize_t size, Py_ssize_t stride, double least
) except -1 nogil
# U to the inverse of K.
cdef int invert(double* matrix, Py_ssize_t size, Py_ssize_t stride) except -1 nogil
# Solve U'X = B, or with `backward` UX = B, in place.
cdef void solve(
    const double* factor, Py_ssize_t size, Py_ssize_t stride, double* sides, Py_ssize_t columns,
    bint backward,
) noexcept nogil
# The sum of squares of each column of B.
cdef void column_squares(
    const double* sides, Py_ssize_t size, Py_ssize_t columns, double* out
) noexcept nogil
# Take B'B from a matrix of size `columns`.
cdef int subtract_products(
    const double* sides, Py_ssize_t size, Py_ssize_t columns, double* matrix, Py_ssize_t stride
) except -1 nogil
