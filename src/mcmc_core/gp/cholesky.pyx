# Compiled once per instruction set.
"""Cholesky factorisation, inverse and solves. See cholesky.pxd.

A matrix that fits in the cache goes through register tiles, because packing it and waking BLAS
threads would cost more than they gain. A larger one goes to LAPACK, a panel at a time, so that
Ctrl-C is seen in between.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrmm, dtrsm
from scipy.linalg.cython_lapack cimport dlauum, dpotrf, dtrtri

from mcmc_core.gp.tiles cimport (
    TILE_COLUMNS,
    TILE_ROWS,
    fused,
    lanes,
    multiply_tiles,
    spread,
    substitute_tiles,
    total,
)
from mcmc_core.vector.elementary cimport VECTOR_WIDTH, multiply_add
from mcmc_core.vector.routines cimport dot

cnp.import_array()

cdef int PANEL = 384
cdef double ONE = 1, MINUS_ONE = -1


cdef class Buffer:
    def __init__(self, cnp.npy_intp count):
        count += PADDING
        self.owner = cnp.PyArray_ZEROS(1, &count, cnp.NPY_DOUBLE, 0)
        self.data = <double*>((<size_t>cnp.PyArray_DATA(self.owner) + 63) & ~<size_t>63)


cdef inline bint factorize_tile(double* corner, Py_ssize_t stride, double least) noexcept nogil:
    cdef double[8][8] tile
    cdef double ratio, reciprocal
    cdef int i, j, k
    for i in range(TILE_ROWS):
        for j in range(TILE_ROWS):
            tile[i][j] = corner[i * stride + j] if j >= i else 0
    # The square roots come last, so that no pivot waits for one.
    for k in range(TILE_ROWS):
        if not tile[k][k] > least:
            return False
        reciprocal = 1 / tile[k][k]
        for i in range(k + 1, TILE_ROWS):
            ratio = tile[k][i] * reciprocal
            for j in range(TILE_ROWS):
                tile[i][j] -= ratio * tile[k][j]
    for i in range(TILE_ROWS):
        reciprocal = 1 / sqrt(tile[i][i])
        for j in range(TILE_ROWS):
            corner[i * stride + j] = tile[i][j] * reciprocal
    return True


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef bint factorize_panels(double* matrix, int size, int stride, double least) except -1 nogil:
    cdef int width, rest, failed
    cdef Py_ssize_t i, j
    cdef double* corner
    for i from 0 <= i < size by PANEL:
        corner, width = matrix + i * stride + i, min(PANEL, size - i)
        rest = size - i - width
        dpotrf("L", &width, corner, &stride, &failed)
        for j in range(width):
            if failed or not corner[j * stride + j] ** 2 > least:
                return False
        dtrsm("R", "L", "T", "N", &rest, &width, &ONE, corner, &stride, corner + width, &stride)
        dsyrk(
            "L", "N", &rest, &width, &MINUS_ONE, corner + width, &stride, &ONE,
            matrix + (i + width) * (stride + 1), &stride,
        )
        check_signals()
    return True


cdef bint factorize(
    double* matrix, Py_ssize_t size, Py_ssize_t stride, double least
) except -1 nogil:
    cdef Py_ssize_t i
    cdef double* corner
    if size > LARGEST_TILED:
        return factorize_panels(matrix, size, stride, least)
    for i from 0 <= i < size by TILE_ROWS:
        corner = matrix + i * stride + i
        multiply_tiles(corner, stride, matrix + i, stride, 1, matrix + i, stride, i, size - i, True)
        if not factorize_tile(corner, stride, least):
            return False
        substitute_tiles(corner + TILE_ROWS, stride, corner, stride, 1, size - i - TILE_ROWS)
    return True


cdef void invert_tiled(double* matrix, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    cdef double[8][8] triangle
    cdef Py_ssize_t i, j, r
    cdef double* rows
    # Solve U'V = I into the lower triangle, which uses up U one column of tiles at a time.
    for i from 0 <= i < size by TILE_ROWS:
        rows = matrix + i * stride
        for r in range(TILE_ROWS):
            for j in range(TILE_ROWS):
                triangle[r][j] = rows[r * stride + i + j]
            memset(rows + r * stride, 0, (i + TILE_ROWS) * sizeof(double))
            rows[r * stride + i + r] = 1
        for j from 0 <= j < i by TILE_COLUMNS:
            multiply_tiles(
                rows + j, stride, matrix + j * stride + i, stride, 1, matrix + j * stride + j,
                stride, i - j, min(<Py_ssize_t>TILE_COLUMNS, i - j), True,
            )
        substitute_tiles(rows, stride, &triangle[0][0], 8, 1, i + TILE_ROWS)
        # A tile that straddles the diagonal must find zeros above it.
        for r in range(max(0, i - TILE_COLUMNS), i):
            memset(matrix + r * stride + i, 0, TILE_ROWS * sizeof(double))
    # V'V, into the upper triangle.
    for i from 0 <= i < size by TILE_ROWS:
        for j from i <= j < size by TILE_COLUMNS:
            multiply_tiles(
                matrix + i * stride + j, stride, matrix + j * stride + i, stride, 1,
                matrix + j * stride + j, stride, size - j,
                min(<Py_ssize_t>TILE_COLUMNS, size - j), False,
            )


cdef int invert_panels(double* matrix, int size, int stride) except -1 nogil:
    cdef int width, rest, done, failed
    cdef Py_ssize_t i
    cdef double* corner
    cdef double* below
    # The triangle's inverse. Nearly all the work is in `dtrmm`, which is much faster than `dtrtri`.
    for i from (size - 1) // PANEL * PANEL >= i >= 0 by PANEL:
        corner, width = matrix + i * stride + i, min(PANEL, size - i)
        below, rest = corner + width, size - i - width
        dtrtri("L", "N", &width, corner, &stride, &failed)
        dtrmm("R", "L", "N", "N", &rest, &width, &MINUS_ONE, corner, &stride, below, &stride)
        dtrmm(
            "L", "L", "N", "N", &rest, &width, &ONE, matrix + (i + width) * (stride + 1), &stride,
            below, &stride,
        )
        check_signals()
    # Its product with its own transpose.
    for i from 0 <= i < size by PANEL:
        corner, width, done = matrix + i * stride + i, min(PANEL, size - i), i
        below, rest = corner + width, size - i - width
        dtrmm("L", "L", "T", "N", &width, &done, &ONE, corner, &stride, matrix + i, &stride)
        dlauum("L", &width, corner, &stride, &failed)
        dgemm(
            "T", "N", &width, &done, &rest, &ONE, below, &stride, matrix + i + width, &stride, &ONE,
            matrix + i, &stride,
        )
        dsyrk("L", "T", &width, &rest, &ONE, below, &stride, &ONE, corner, &stride)
        check_signals()
    return 0


cdef int invert(double* matrix, Py_ssize_t size, Py_ssize_t stride) except -1 nogil:
    if size > LARGEST_TILED:
        return invert_panels(matrix, size, stride)
    invert_tiled(matrix, size, stride)
    return 0


# One right-hand side is bound by memory, so these two read the factor once, along its rows. The
# forward one rounds as the tiles do, so that a point gets the same prediction in any batch.
cdef void solve_forward(
    const double* factor, Py_ssize_t size, Py_ssize_t stride, double* side
) noexcept nogil:
    cdef double[PADDING] solved
    cdef const double* rows
    cdef lanes rest
    cdef Py_ssize_t i, j, k, r
    for i from 0 <= i < size by PADDING:
        rows = factor + i * stride
        for r in range(PADDING):
            solved[r] = side[i + r]
            for k in range(r):
                solved[r] = multiply_add(-solved[k], rows[k * stride + i + r], solved[r])
            solved[r] *= 1 / rows[r * stride + i + r]
            side[i + r] = solved[r]
        for j in range((i + PADDING) // VECTOR_WIDTH, size // VECTOR_WIDTH):
            rest = (<lanes*>side)[j]
            for r in range(PADDING):
                rest = fused(spread(-solved[r]), (<lanes*>(rows + r * stride))[j], rest)
            (<lanes*>side)[j] = rest


cdef void solve_backward(
    const double* factor, Py_ssize_t size, Py_ssize_t stride, double* side
) noexcept nogil:
    cdef lanes[PADDING] sums
    cdef const double* rows
    cdef double rest
    cdef Py_ssize_t i, j, k, r
    for i from size - PADDING >= i >= 0 by PADDING:
        rows = factor + i * stride
        for r in range(PADDING):
            sums[r] = spread(0)
        for j in range((i + PADDING) // VECTOR_WIDTH, size // VECTOR_WIDTH):
            for r in range(PADDING):
                sums[r] = fused((<lanes*>(rows + r * stride))[j], (<lanes*>side)[j], sums[r])
        for r in reversed(range(PADDING)):
            rest = side[i + r] - total(<double*>&sums[r])
            for k in reversed(range(r + 1, PADDING)):
                rest -= rows[r * stride + i + k] * side[i + k]
            side[i + r] = rest * (1 / rows[r * stride + i + r])


cdef void solve(
    const double* factor, Py_ssize_t size, Py_ssize_t stride, double* sides, Py_ssize_t columns,
    bint backward,
) noexcept nogil:
    cdef int order = size, leading = stride, count = columns
    cdef Py_ssize_t i, step = stride, row = 1, side_row = columns
    cdef char transpose = b"N" if backward else b"T"
    if columns == 1:
        (solve_backward if backward else solve_forward)(factor, size, stride, sides)
        return
    if size > LARGEST_TILED and columns > 24:
        dtrsm(
            "R", "L", &transpose, "N", &count, &order, &ONE, <double*>factor, &leading, sides,
            &count,
        )
        return
    if backward:
        # Read from its far corner, and transposed, U is upper triangular again.
        factor += (size - 1) * (stride + 1)
        sides += (size - 1) * columns
        step, row, side_row = -1, -stride, -columns
    for i from 0 <= i < size by TILE_ROWS:
        multiply_tiles(
            sides + i * side_row, side_row, factor + i * row, step, row, sides, side_row, i,
            columns, True,
        )
        substitute_tiles(
            sides + i * side_row, side_row, factor + i * (step + row), step, row, columns
        )


cdef void column_squares(
    const double* sides, Py_ssize_t size, Py_ssize_t columns, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double single = 0
    if columns == 1:
        for i in range(size):
            single += sides[i] ** 2
        out[0] = single
        return
    memset(out, 0, columns * sizeof(double))
    for i in range(size):
        for j in range(columns):
            out[j] += sides[i * columns + j] ** 2


cdef int subtract_products(
    const double* sides, Py_ssize_t size, Py_ssize_t columns, double* matrix, Py_ssize_t stride
) except -1 nogil:
    cdef Py_ssize_t i, start
    cdef const double* panel
    if columns == 1:
        matrix[0] -= dot(sides, sides, size)
        return 0
    for start from 0 <= start < size by PANEL:
        panel = sides + start * columns
        for i from 0 <= i < columns by TILE_ROWS:
            multiply_tiles(
                matrix + i * stride + i, stride, panel + i, columns, 1, panel + i, columns,
                min(<Py_ssize_t>PANEL, size - start), columns - i, True,
            )
        if columns > LARGEST_TILED:
            check_signals()
    return 0
