"""The kernels of algebra.pyx for large matrices in a single lane.

A module of their own, because loading SciPy's LAPACK takes longer than most fits. To LAPACK, a
C-ordered matrix is its transpose.
"""

from libc.math cimport NAN
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm, dswap, dtrsm
from scipy.linalg.cython_lapack cimport dgetrf, dpotrf

from mcmc_core.program.step cimport Step


cdef api int matmul(Step* step) noexcept nogil:
    cdef int rows = step.details[0], inner = step.details[1], columns = step.details[2]
    cdef double one = 1, zero = 0
    cdef Py_ssize_t k
    for k in range(step.count):
        dgemm("N", "N", &columns, &rows, &inner, &one, step.b + k * inner * columns, &columns,
              step.a + k * rows * inner, &inner, &zero, step.out + k * rows * columns, &columns)
    return 0


cdef void transpose(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j, start
    for start in range(0, n, 8):
        for j in range(n):
            for i in range(start, min(start + 8, n)):
                out[j * n + i] = x[i * n + j]


cdef api int cholesky(Step* step) noexcept nogil:
    # Factorising the lower triangle is quicker by more than the two transpositions cost.
    cdef int n = step.count, failed
    cdef Py_ssize_t i, j
    transpose(step.a, step.out, n)
    dpotrf("L", &n, step.out, &n, &failed)
    if failed or not step.out[step.count * n - 1] > 0:
        for i in range(step.count * n):
            step.out[i] = NAN
        return 0
    for i in range(n):
        for j in range(i):
            step.out[i * n + j] = step.out[j * n + i]
            step.out[j * n + i] = 0
    return 0


cdef void reverse_cholesky(double* factor, double* out, int n, int stride) noexcept nogil:
    """By halves: the last diagonal block, the block beside it, then the first diagonal block."""
    if n == 1:
        out[0] /= factor[0]
        return
    cdef int first = n // 2, second = n - first
    cdef Py_ssize_t i, j, below = <Py_ssize_t>first * stride
    cdef double one = 1, minus = -1
    reverse_cholesky(factor + below + first, out + below + first, second, stride)
    dgemm("N", "N", &first, &second, &second, &minus, factor + below, &stride,
          out + below + first, &stride, &one, out + below, &stride)
    dtrsm("L", "U", "N", "N", &first, &second, &one, factor, &stride, out + below, &stride)
    dgemm("N", "T", &first, &first, &second, &minus, factor + below, &stride, out + below, &stride,
          &one, out, &stride)
    for i in range(first):
        for j in range(first, n):
            out[i * stride + j] = out[j * stride + i]
    reverse_cholesky(factor, out, first, stride)


cdef api int cholesky_adjoint(Step* step) noexcept nogil:
    memcpy(step.out, step.b, step.count * step.count * sizeof(double))
    reverse_cholesky(step.a, step.out, step.count, step.count)
    return 0


cdef void substitute(Step* step, char* triangle, bint transposed, char* diagonal) noexcept nogil:
    """Solve in place with a as LAPACK sees it, or with its transpose."""
    cdef int n = step.count, columns = step.details[0]
    cdef double one = 1
    cdef char flipped = b"N" if transposed else b"T"
    dtrsm("R", triangle, &flipped, diagonal, &columns, &n, &one, step.a, &n, step.out, &columns)


cdef api int solve_triangular(Step* step) noexcept nogil:
    cdef char triangle = b"U" if step.details[1] else b"L"
    memcpy(step.out, step.b, step.count * step.details[0] * sizeof(double))
    substitute(step, &triangle, not step.details[2], "N")
    return 0


cdef api int lu(Step* step) noexcept nogil:
    cdef int n = step.count, singular
    cdef Py_ssize_t i
    cdef int* pivots = <int*>(step.out + step.count * (n + 1))
    transpose(step.a, step.out, n)
    dgetrf(&n, &n, step.out, &n, pivots, &singular)
    for i in range(n):
        step.out[step.count * n + i] = pivots[i] - 1
    return 0


cdef api int lu_solve(Step* step) noexcept nogil:
    cdef int columns = step.details[0], one = 1
    cdef Py_ssize_t i, row, other, n = step.count
    cdef bint transposed = step.details[1]
    memcpy(step.out, step.b, n * columns * sizeof(double))
    if transposed:
        substitute(step, "U", True, "N")
        substitute(step, "L", True, "U")
    for i in range(n):
        row = n - 1 - i if transposed else i
        other = <Py_ssize_t>step.a[n * n + row]
        if other != row:
            dswap(&columns, step.out + row * columns, &one, step.out + other * columns, &one)
    if not transposed:
        substitute(step, "L", False, "U")
        substitute(step, "U", False, "N")
    return 0
