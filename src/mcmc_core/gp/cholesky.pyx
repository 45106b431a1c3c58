# Compiled once per instruction set.
"""Cholesky factorisation, inverse and solves. See cholesky.pxd.

A matrix goes through register tiles as long as packing it and waking BLAS threads would cost more
than they gain. A larger one goes to LAPACK, a panel at a time, so that Ctrl-C is seen in between.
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

# Beyond this, LAPACK is as fast, and has threads. Narrow tiles wait for memory sooner.
cdef Py_ssize_t LARGEST_TILED = 2048 if VECTOR_WIDTH == 8 else 1024
cdef int PANEL = 384
cdef double ONE = 1, MINUS_ONE = -1

# In a large matrix, tiles go in bands of rows and their sums in pieces, so that a band's piece
# stays in the second cache while the rest streams past it once. Both are multiples of TILE_COLUMNS.
cdef enum:
    BAND = 96
    PIECE = 384
    LARGEST_UNBANDED = 600000  # doubles

cdef enum Shape:
    FULL
    UPPER_C  # only the upper triangle of the result is wanted
    LOWER_B  # the second factor is lower triangular


cdef class Buffer:
    def __init__(self, cnp.npy_intp count):
        count += PADDING
        self.owner = cnp.PyArray_ZEROS(1, &count, cnp.NPY_DOUBLE, 0)
        self.data = <double*>((<size_t>cnp.PyArray_DATA(self.owner) + 63) & ~<size_t>63)


cdef inline Py_ssize_t band_of(Py_ssize_t size, Py_ssize_t columns) noexcept nogil:
    return BAND if size * columns > LARGEST_UNBANDED else size


cdef void multiply_band(
    double* c, Py_ssize_t c_row, const double* a, Py_ssize_t a_step, Py_ssize_t a_row,
    const double* b, Py_ssize_t b_step, Py_ssize_t depth, Py_ssize_t rows, Py_ssize_t columns,
    int sign, Shape shape,
) noexcept nogil:
    # As `multiply_tiles`, for up to a band of rows.
    cdef Py_ssize_t start, stop, j, end, r, k, left
    for start from 0 <= start < depth by PIECE:
        stop = min(start + PIECE, depth)
        for j from 0 <= j < (min(stop, columns) if shape == LOWER_B else columns) by TILE_COLUMNS:
            end, k = min(j + TILE_COLUMNS, columns), max(start, j) if shape == LOWER_B else start
            for r from 0 <= r < (min(rows, end) if shape == UPPER_C else rows) by TILE_ROWS:
                left = max(j, r) if shape == UPPER_C else j
                multiply_tiles(
                    c + r * c_row + left, c_row, a + k * a_step + r * a_row, a_step, a_row,
                    b + k * b_step + left, b_step, stop - k, end - left, sign,
                )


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
    cdef Py_ssize_t i, top = 0, band = band_of(size, size)
    cdef double* corner
    cdef double* above
    if size > LARGEST_TILED:
        return factorize_panels(matrix, size, stride, least)
    for i from 0 <= i < size by TILE_ROWS:
        corner = matrix + i * stride + i
        if i == top + band:
            top = i
            multiply_band(
                corner, stride, matrix + i, stride, 1, matrix + i, stride, i, min(band, size - i),
                size - i, -1, UPPER_C,
            )
        above = matrix + top * stride + i
        multiply_tiles(corner, stride, above, stride, 1, above, stride, i - top, size - i, -1)
        if not factorize_tile(corner, stride, least):
            return False
        substitute_tiles(corner + TILE_ROWS, stride, corner, stride, 1, size - i - TILE_ROWS)
    return True


cdef void invert_triangle(double* matrix, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    # Solve U'V = I into the lower triangle, which uses up U one column of tiles at a time.
    cdef double[8][8] triangle
    cdef Py_ssize_t i, j, k, r, top = 0, band = band_of(size, size)
    cdef double* rows
    for i from 0 <= i < size by TILE_ROWS:
        rows = matrix + i * stride
        if i == top + band:
            top = i
            for r in range(min(band, size - i)):
                memset(rows + r * stride, 0, i * sizeof(double))
            multiply_band(
                rows, stride, matrix + i, stride, 1, matrix, stride, i, min(band, size - i), i, -1,
                LOWER_B,
            )
        for r in range(TILE_ROWS):
            for j in range(TILE_ROWS):
                triangle[r][j] = rows[r * stride + i + j]
            memset(rows + r * stride + top, 0, (i + TILE_ROWS - top) * sizeof(double))
            rows[r * stride + i + r] = 1
        for j from 0 <= j < i by TILE_COLUMNS:
            k = max(j, top)
            multiply_tiles(
                rows + j, stride, matrix + k * stride + i, stride, 1, matrix + k * stride + j,
                stride, i - k, min(<Py_ssize_t>TILE_COLUMNS, i - j), -1,
            )
        substitute_tiles(rows, stride, &triangle[0][0], 8, 1, i + TILE_ROWS)
        # A tile that straddles the diagonal must find zeros above it.
        for r in range(max(0, i - TILE_COLUMNS), i):
            memset(matrix + r * stride + i, 0, TILE_ROWS * sizeof(double))


cdef void square_triangle(double* matrix, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    # V'V, into the upper triangle.
    cdef Py_ssize_t i, j, top, end, band = band_of(size, size)
    for top from 0 <= top < size by band:
        end = min(top + band, size)
        for i from top <= i < end by TILE_ROWS:
            for j from i <= j < end by TILE_COLUMNS:
                multiply_tiles(
                    matrix + i * stride + j, stride, matrix + j * stride + i, stride, 1,
                    matrix + j * stride + j, stride, size - j,
                    min(<Py_ssize_t>TILE_COLUMNS, end - j), 0,
                )
        for i in range(top, end):
            memset(matrix + i * stride + end, 0, (size - end) * sizeof(double))
        multiply_band(
            matrix + top * stride + end, stride, matrix + end * stride + top, stride, 1,
            matrix + end * (stride + 1), stride, size - end, end - top, size - end, 1, LOWER_B,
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
    invert_triangle(matrix, size, stride)
    square_triangle(matrix, size, stride)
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
    cdef Py_ssize_t top = 0, band = band_of(size, columns)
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
        if i == top + band:
            top = i
            multiply_band(
                sides + i * side_row, side_row, factor + i * row, step, row, sides, side_row, i,
                min(band, size - i), columns, -1, FULL,
            )
        multiply_tiles(
            sides + i * side_row, side_row, factor + top * step + i * row, step, row,
            sides + top * side_row, side_row, i - top, columns, -1,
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
    cdef Py_ssize_t i
    if columns == 1:
        matrix[0] -= dot(sides, sides, size)
        return 0
    for i from 0 <= i < columns by BAND:
        multiply_band(
            matrix + i * stride + i, stride, sides + i, columns, 1, sides + i, columns, size,
            min(<Py_ssize_t>BAND, columns - i), columns - i, -1, UPPER_C,
        )
        if columns > LARGEST_TILED:
            check_signals()
    return 0
