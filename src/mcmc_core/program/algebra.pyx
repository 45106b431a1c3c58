# Compiled once per instruction set.
"""Matrix products and factorisations. Large ones in a single lane go to lapack.pyx instead."""

from libc.math cimport NAN

from mcmc_core.program.lanes cimport (
    across, below, choose, fused, get, inlined, is_nan, is_zero, lane_bits, leading, load,
    magnitude, mask, put, root, splat, vector,
)
from mcmc_core.program.step cimport Step
from mcmc_core.vector.elementary cimport VECTOR_WIDTH

# The arguments called `together` and `lanes` below are constants at each call, so that once the
# function is inlined its sums stay in registers.


cdef inline vector entry(const double* row, Py_ssize_t i, int lanes) noexcept nogil:
    """What the i-th vector of an array meets in a row of a constant table."""
    return load(row + i * VECTOR_WIDTH) if lanes == 1 else splat(row[i])


cdef inline inlined expand_some(Step* step, Py_ssize_t i, int together, int lanes) noexcept nogil:
    cdef vector[8] sums
    cdef vector weight
    cdef Py_ssize_t j, k
    for j in range(together):
        sums[j] = splat(0)
    for k in range(step.details[0]):
        weight = get(step.a, k, lanes)
        for j in range(together):
            sums[j] = fused(weight, entry(step.b + k * step.details[1], i + j, lanes), sums[j])
    for j in range(together):
        (<vector*>step.out)[i + j] = sums[j]


cdef inline inlined expand_all(Step* step, int lanes) noexcept nogil:
    cdef Py_ssize_t i, n = (step.count * lanes + VECTOR_WIDTH - 1) // VECTOR_WIDTH
    for i in range(0, n - 7, 8):
        expand_some(step, i, 8, lanes)
    if n & 4:
        expand_some(step, n & ~7, 4, lanes)
    for i in range(n & ~3, n):
        expand_some(step, i, 1, lanes)


cdef api int expand(Step* step) noexcept nogil:
    """a @ b, for `count` columns of the constant b. Details: its shape."""
    if step.lanes == 1:
        expand_all(step, 1)
    else:
        expand_all(step, VECTOR_WIDTH)
    return 0


cdef inline inlined contract_some(Step* step, Py_ssize_t k, int together, int lanes) noexcept nogil:
    cdef Py_ssize_t i, j, turn, stride = step.details[1], turns = 8 // together
    cdef Py_ssize_t n = step.count * lanes // VECTOR_WIDTH, rest = step.count * lanes % VECTOR_WIDTH
    cdef double* rows = step.b + k * stride
    cdef vector* values = <vector*>step.a
    cdef vector[8] sums
    for j in range(8):
        sums[j] = splat(0)
    for i in range(n // turns):
        for j in range(8):
            turn = i * turns + j // together
            sums[j] = fused(values[turn], entry(rows + j % together * stride, turn, lanes), sums[j])
    for i in range(n - n % turns, n):
        for j in range(together):
            sums[j] = fused(values[i], entry(rows + j * stride, i, lanes), sums[j])
    for j in range(together, 8):
        sums[j % together] += sums[j]
    for j in range(together):
        if lanes > 1:
            (<vector*>step.out)[k + j] += sums[j]
            continue
        if rest:
            sums[j] += leading(values[n] * entry(rows + j * stride, n, lanes), rest)
        step.out[k + j] += across(sums[j])


cdef inline inlined contract_all(Step* step, int lanes) noexcept nogil:
    cdef Py_ssize_t k, rows = step.details[0]
    for k in range(0, rows - 7, 8):
        contract_some(step, k, 8, lanes)
    for k in range(rows & ~7, rows - 1, 2):
        contract_some(step, k, 2, lanes)
    if rows & 1:
        contract_some(step, rows - 1, 1, lanes)


cdef api int contract(Step* step) noexcept nogil:
    """Add b @ a, for `count` columns of the constant b. Details: its shape."""
    if step.lanes == 1:
        contract_all(step, 1)
    else:
        contract_all(step, VECTOR_WIDTH)
    return 0


cdef api int sparse_product(Step* step) noexcept nogil:
    """`count` rows, whose entries start where b says. Details: their columns and weights."""
    cdef Py_ssize_t* starts = <Py_ssize_t*>step.b
    cdef Py_ssize_t* columns = <Py_ssize_t*>step.details[0]
    cdef double* weights = <double*>step.details[1]
    cdef Py_ssize_t i, k
    cdef int lanes = step.lanes
    cdef vector even, odd
    for i in range(step.count):
        even = odd = splat(0)
        for k in range(starts[i], starts[i + 1] - 1, 2):
            even = fused(splat(weights[k]), get(step.a, columns[k], lanes), even)
            odd = fused(splat(weights[k + 1]), get(step.a, columns[k + 1], lanes), odd)
        if (starts[i + 1] - starts[i]) & 1:
            k = starts[i + 1] - 1
            even = fused(splat(weights[k]), get(step.a, columns[k], lanes), even)
        put(step.out, i, lanes, even + odd)
    return 0


cdef inline inlined slide_some(Step* step, Py_ssize_t i, int together, int lanes) noexcept nogil:
    cdef Py_ssize_t* offsets = <Py_ssize_t*>step.c
    cdef vector[8] sums
    cdef vector weight
    cdef double* window
    cdef Py_ssize_t j, k
    for j in range(together):
        sums[j] = splat(0)
    for k in range(step.details[0]):
        weight, window = get(step.b, k, lanes), step.a + offsets[k] * lanes + i * VECTOR_WIDTH
        for j in range(together):
            sums[j] = fused(weight, load(window + j * VECTOR_WIDTH), sums[j])
    for j in range(together):
        (<vector*>step.out)[i + j] = sums[j]


cdef api int slide(Step* step) noexcept nogil:
    """The windows of a at the offsets c, weighted by b and summed. Details: the size of b."""
    cdef Py_ssize_t i, n = (step.count * step.lanes + VECTOR_WIDTH - 1) // VECTOR_WIDTH
    for i in range(0, n - 7, 8):
        slide_some(step, i, 8, step.lanes)
    if n & 4:
        slide_some(step, n & ~7, 4, step.lanes)
    for i in range(n & ~3, n):
        slide_some(step, i, 1, step.lanes)
    return 0


cdef api int recurrence(Step* step) noexcept nogil:
    """Details: the number of weights in b, and whether to run from the end."""
    cdef Py_ssize_t done, lag, lags = step.details[0], way = -1 if step.details[1] else 1
    cdef Step local = step[0]
    cdef Py_ssize_t t = 0 if way > 0 else local.count - 1
    cdef vector total, last = get(local.a, t, local.lanes), weight = get(local.b, 0, local.lanes)
    put(local.out, t, local.lanes, last)
    for done in range(1, local.count):
        t += way
        total = get(local.a, t, local.lanes)
        for lag in range(min(done, lags), 1, -1):
            total += get(local.b, lag - 1, local.lanes) * get(local.out, t - way * lag, local.lanes)
        last = total + weight * last
        put(local.out, t, local.lanes, last)
    return 0


# A row or a column of a matrix.
cdef struct Line:
    double* start
    Py_ssize_t stride


cdef inline Line line(double* x, Py_ssize_t start, Py_ssize_t stride, int lanes) noexcept nogil:
    cdef Line result
    result.start, result.stride = x + start * lanes, stride
    return result


cdef inline inlined some_products(
    Line out, Line first, Py_ssize_t apart, Line shared, Py_ssize_t length, Py_ssize_t i,
    bint subtract, int together, int lanes,
) noexcept nogil:
    cdef vector[8] sums
    cdef vector weight
    cdef Py_ssize_t j, k
    for j in range(together):
        sums[j] = splat(0)
    for k in range(length):
        weight = get(shared.start, k * shared.stride, lanes)
        for j in range(together):
            sums[j] = fused(
                weight, get(first.start, (i + j) * apart + k * first.stride, lanes), sums[j]
            )
    for j in range(together):
        if subtract:
            sums[j] = get(out.start, (i + j) * out.stride, lanes) - sums[j]
        put(out.start, (i + j) * out.stride, lanes, sums[j])


cdef void products(
    Line out, Py_ssize_t count, Line first, Py_ssize_t apart, Line shared, Py_ssize_t length,
    bint subtract, int lanes,
) noexcept nogil:
    """Each element of `out` gets, or loses, `shared` times a line. The lines lie `apart`."""
    cdef Py_ssize_t i
    if lanes == 1:
        for i in range(0, count - 3, 4):
            some_products(out, first, apart, shared, length, i, subtract, 4, 1)
        for i in range(count & ~3, count):
            some_products(out, first, apart, shared, length, i, subtract, 1, 1)
        return
    for i in range(0, count - 7, 8):
        some_products(out, first, apart, shared, length, i, subtract, 8, VECTOR_WIDTH)
    if count & 4:
        some_products(out, first, apart, shared, length, count & ~7, subtract, 4, VECTOR_WIDTH)
    for i in range(count & ~3, count):
        some_products(out, first, apart, shared, length, i, subtract, 1, VECTOR_WIDTH)


cdef inline void subtract_products(
    Line out, Py_ssize_t count, Line first, Py_ssize_t apart, Line shared, Py_ssize_t length,
    int lanes,
) noexcept nogil:
    products(out, count, first, apart, shared, length, True, lanes)


cdef void scale(Line values, Py_ssize_t count, vector factor, int lanes) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        put(values.start, i * values.stride, lanes,
            factor * get(values.start, i * values.stride, lanes))


cdef api int matmul(Step* step) noexcept nogil:
    """`count` products. Details: their rows, inner size and columns."""
    cdef Py_ssize_t rows = step.details[0], inner = step.details[1], columns = step.details[2]
    cdef Py_ssize_t k, i
    cdef int lanes = step.lanes
    for k in range(step.count):
        for i in range(columns if rows > columns else 0):
            products(
                line(step.out, k * rows * columns + i, columns, lanes), rows,
                line(step.a, k * rows * inner, 1, lanes), inner,
                line(step.b, k * inner * columns + i, columns, lanes), inner, False, lanes,
            )
        for i in range(0 if rows > columns else rows):
            products(
                line(step.out, (k * rows + i) * columns, 1, lanes), columns,
                line(step.b, k * inner * columns, columns, lanes), 1,
                line(step.a, (k * rows + i) * inner, 1, lanes), inner, False, lanes,
            )
    return 0


cdef api int cholesky(Step* step) noexcept nogil:
    """`count` is the order, here and below."""
    cdef Py_ssize_t i, j, n = step.count
    cdef int lanes = step.lanes
    cdef double* factor = step.out
    cdef vector pivot
    for i in range(n):
        for j in range(n):
            put(factor, i * n + j, lanes, get(step.a, i * n + j, lanes) if j <= i else splat(0))
    for j in range(n):
        subtract_products(
            line(factor, j * n + j, n, lanes), n - j, line(factor, j * n, 1, lanes), n,
            line(factor, j * n, 1, lanes), j, lanes,
        )
        pivot = get(factor, j * n + j, lanes)
        pivot = choose(below(splat(0), pivot), root(pivot), splat(NAN))
        put(factor, j * n + j, lanes, pivot)
        scale(line(factor, j * n + j + n, n, lanes), n - j - 1, splat(1) / pivot, lanes)
    cdef mask failed = is_nan(get(factor, n * n - 1, lanes))
    if lane_bits(failed):
        for i in range(n * n):
            put(factor, i, lanes, choose(failed, splat(NAN), get(factor, i, lanes)))
    return 0


cdef api int cholesky_adjoint(Step* step) noexcept nogil:
    """The symmetric S for which S a has the lower triangle of b, a column at a time."""
    cdef Py_ssize_t i, j, turn, n = step.count
    cdef int lanes = step.lanes
    cdef Line column, row
    cdef vector inverse, value
    for turn in range(n):
        j = n - 1 - turn
        column, row = line(step.a, j * n + j + n, n, lanes), line(step.out, j * n + j + 1, 1, lanes)
        inverse = splat(1) / get(step.a, j * n + j, lanes)
        products(row, turn, line(step.out, (j + 1) * (n + 1), 1, lanes), n, column, turn, False,
                 lanes)
        for i in range(j + 1, n):
            value = (get(step.b, i * n + j, lanes) - get(step.out, j * n + i, lanes)) * inverse
            put(step.out, i * n + j, lanes, value)
            put(step.out, j * n + i, lanes, value)
        products(line(step.out, j * n + j, 1, lanes), 1, row, 0, column, turn, False, lanes)
        value = (get(step.b, j * n + j, lanes) - get(step.out, j * n + j, lanes)) * inverse
        put(step.out, j * n + j, lanes, value)
    return 0


cdef void substitute(
    Step* step, Py_ssize_t row_stride, Py_ssize_t column_stride, bint forwards, bint unit
) noexcept nogil:
    """Solve in place with a triangle of a, for as many columns as the first detail says."""
    cdef Py_ssize_t i, row, known, start, width, n = step.count, columns = step.details[0]
    cdef int lanes = step.lanes
    cdef Line solved
    for start in range(0, columns, 8):  # so few columns stay in the first-level cache
        width = min(8, columns - start)
        for i in range(n):
            row = i if forwards else n - 1 - i
            known = 0 if forwards else row + 1
            solved = line(step.out, row * columns + start, 1, lanes)
            subtract_products(
                solved, width, line(step.out, known * columns + start, columns, lanes), 1,
                line(step.a, row * row_stride + known * column_stride, column_stride, lanes), i,
                lanes,
            )
            if not unit:
                scale(solved, width, splat(1) / get(step.a, row * (n + 1), lanes), lanes)


cdef void copy_right_side(Step* step) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(step.count * step.details[0]):
        put(step.out, i, step.lanes, get(step.b, i, step.lanes))


cdef api int solve_triangular(Step* step) noexcept nogil:
    """Details: the columns of b, and whether a is lower and is transposed."""
    copy_right_side(step)
    if step.details[2]:
        substitute(step, 1, step.count, not step.details[1], False)
    else:
        substitute(step, step.count, 1, step.details[1], False)
    return 0


cdef void swap_rows(
    double* x, Py_ssize_t row, const double* others, Py_ssize_t row_stride,
    Py_ssize_t column_stride, Py_ssize_t columns, int lanes,
) noexcept nogil:
    cdef Py_ssize_t lane, column, one, other
    for lane in range(lanes):
        if others[lane] != row:
            for column in range(columns):
                one = (row * row_stride + column * column_stride) * lanes + lane
                other = one + (<Py_ssize_t>others[lane] - row) * row_stride * lanes
                x[one], x[other] = x[other], x[one]


cdef api int lu(Step* step) noexcept nogil:
    """Crout's order, stored by columns, then the pivots."""
    cdef Py_ssize_t i, j, n = step.count
    cdef int lanes = step.lanes
    cdef double* factors = step.out
    cdef vector best, best_row, size, pivot
    for i in range(n):
        for j in range(n):
            put(factors, j * n + i, lanes, get(step.a, i * n + j, lanes))
    for j in range(n):
        subtract_products(
            line(factors, j * n + j, 1, lanes), n - j, line(factors, j, n, lanes), 1,
            line(factors, j * n, 1, lanes), j, lanes,
        )
        best, best_row = splat(-1), splat(j)
        for i in range(j, n):
            size = magnitude(get(factors, j * n + i, lanes))
            best_row = choose(below(best, size), splat(i), best_row)
            best = choose(below(best, size), size, best)
        put(factors, n * n + j, lanes, best_row)
        swap_rows(factors, j, factors + (n * n + j) * lanes, 1, n, n, lanes)
        subtract_products(
            line(factors, j * n + j + n, n, lanes), n - j - 1, line(factors, j * n + n, 1, lanes),
            n, line(factors, j, n, lanes), j, lanes,
        )
        pivot = get(factors, j * n + j, lanes)
        scale(line(factors, j * n + j + 1, 1, lanes), n - j - 1,
              choose(is_zero(pivot), splat(1), splat(1) / pivot), lanes)
    return 0


cdef api int lu_solve(Step* step) noexcept nogil:
    """Details: the columns of b, and whether the matrix is transposed."""
    cdef Py_ssize_t i, row, n = step.count, columns = step.details[0]
    cdef bint transposed = step.details[1]
    copy_right_side(step)
    if transposed:
        substitute(step, n, 1, True, False)
        substitute(step, n, 1, False, True)
    for i in range(n):
        row = n - 1 - i if transposed else i
        swap_rows(
            step.out, row, step.a + (n * n + row) * step.lanes, columns, 1, columns, step.lanes
        )
    if not transposed:
        substitute(step, 1, n, True, True)
        substitute(step, 1, n, False, False)
    return 0
