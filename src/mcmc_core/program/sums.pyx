# Compiled once per instruction set.
"""Sums of `count` elements, which add to the result that is there, and reductions along axes."""

from libc.math cimport INFINITY, M_LN2

from mcmc_core.program.lanes cimport (
    a, add_to_result, at_most, b, below, both_nonzero, c, choose, exponent, fused, get, inlined,
    is_zero, larger, lane_bits, leading, load, logarithm, logarithm_1p, mantissa, mask, put,
    only, smaller, splat, summed, to_vector, vector,
)
from mcmc_core.program.step cimport Step
from mcmc_core.vector.elementary cimport VECTOR_WIDTH


cdef api int sum(Step* step) noexcept nogil:
    return summed(step, a)


cdef api int sum_products(Step* step) noexcept nogil:
    return summed(step, a * b)


cdef api int sum_triple_products(Step* step) noexcept nogil:
    return summed(step, a * b * c)


cdef api int sum_masked_products(Step* step) noexcept nogil:
    return summed(step, only(both_nonzero(a, b), a * b))


cdef api int sum_quotients(Step* step) noexcept nogil:
    return summed(step, a / b)


cdef api int sum_squared_differences(Step* step) noexcept nogil:
    return summed(step, (a - b) * (a - b))


cdef inline vector either_log(vector values, bint plus_one) noexcept nogil:
    return logarithm_1p(values) if plus_one else logarithm(values)


cdef inline vector tail(Step* step, double filler) noexcept nogil:
    """The elements after the last whole vector, then `filler`."""
    cdef size_t n = step.count * step.lanes, rest = n % VECTOR_WIDTH
    if rest == 0:
        return splat(filler)
    return choose(is_zero(leading(splat(1), rest)), splat(filler), load(step.a + n - rest))


cdef int finish_logs(Step* step, vector quick, mask good, bint plus_one) noexcept nogil:
    """Add `quick` where it is `good`, and elsewhere the logarithms one by one."""
    cdef vector slow
    cdef Py_ssize_t i
    if lane_bits(~good):
        slow = either_log(tail(step, 1 - plus_one), plus_one)
        for i in range(step.count * step.lanes // VECTOR_WIDTH):
            slow += either_log((<vector*>step.a)[i], plus_one)
        quick = choose(good, quick, slow)
    return add_to_result(step, quick)


cdef api int sum_logs(Step* step) noexcept nogil:
    """One logarithm, of the product. Mantissas stay in range for up to 1,000 vectors."""
    cdef Py_ssize_t i, n = step.count * step.lanes // VECTOR_WIDTH
    cdef vector* values = <vector*>step.a
    cdef vector last = tail(step, 1), even = mantissa(last), odd = splat(1)
    cdef mask exponents = exponent(last), good = is_normal(last)
    for i in range(0, n - 1, 2):
        even *= mantissa(values[i])
        odd *= mantissa(values[i + 1])
        exponents += exponent(values[i]) + exponent(values[i + 1])
        good &= is_normal(values[i]) & is_normal(values[i + 1])
    if n % 2:
        even *= mantissa(values[n - 1])
        exponents += exponent(values[n - 1])
        good &= is_normal(values[n - 1])
    even *= odd
    cdef vector doublings = to_vector(exponents + exponent(even)) - splat(1023.0 * (n + 2))
    return finish_logs(
        step, fused(doublings, splat(M_LN2), logarithm(mantissa(even))), good, False
    )


cdef inline mask is_normal(vector values) noexcept nogil:
    return at_most(splat(2.2250738585072014e-308), values) & below(values, splat(INFINITY))


cdef inline vector grown(vector excess, vector more) noexcept nogil:
    """(1 + excess) (1 + more) - 1, which loses no digits if neither is negative."""
    return fused(excess, more, excess + more)


cdef api int sum_log1ps(Step* step) noexcept nogil:
    cdef Py_ssize_t i, j, n = step.count * step.lanes // VECTOR_WIDTH
    cdef vector* values = <vector*>step.a
    cdef vector[4] parts
    cdef vector excess = tail(step, 0)
    cdef mask good = at_most(splat(0), excess)
    for j in range(4):
        parts[j] = splat(0)
    for i in range(0, n - 3, 4):
        for j in range(4):
            parts[j] = grown(parts[j], values[i + j])
            good &= at_most(splat(0), values[i + j])
    for i in range(n - n % 4, n):
        excess = grown(excess, values[i])
        good &= at_most(splat(0), values[i])
    excess = grown(excess, grown(grown(parts[0], parts[1]), grown(parts[2], parts[3])))
    return finish_logs(step, logarithm_1p(excess), good & below(excess, splat(INFINITY)), True)


cdef inline vector combine(int kind, vector left, vector right) noexcept nogil:
    if kind == 0:
        return left + right
    if kind == 1:
        return left * right
    return larger(left, right) if kind == 2 else smaller(left, right)


cdef inline double reduce_row(const double* row, Py_ssize_t length, int kind) noexcept nogil:
    """Of at least one vector, in a single lane."""
    cdef Py_ssize_t i, vectors = length // VECTOR_WIDTH
    cdef vector even = load(row), odd
    if vectors > 1:
        odd = load(row + (vectors - 1) * VECTOR_WIDTH)
        for i in range(1, vectors - 2, 2):
            even = combine(kind, even, load(row + i * VECTOR_WIDTH))
            odd = combine(kind, odd, load(row + (i + 1) * VECTOR_WIDTH))
        if vectors % 2:
            even = combine(kind, even, load(row + (vectors - 2) * VECTOR_WIDTH))
        even = combine(kind, even, odd)
    cdef vector total = splat((<double*>&even)[0])
    for i in range(1, VECTOR_WIDTH):
        total = combine(kind, total, splat((<double*>&even)[i]))
    for i in range(vectors * VECTOR_WIDTH, length):
        total = combine(kind, total, splat(row[i]))
    return (<double*>&total)[0]


cdef inline inlined reduce_as(Step* step, int kind) noexcept nogil:
    cdef Py_ssize_t outer = step.details[0], length = step.details[1], inner = step.details[2]
    cdef Py_ssize_t i, j, k, row = inner * step.lanes, vectors = row // VECTOR_WIDTH
    cdef double* values = step.a
    cdef double* out = step.out
    cdef vector total
    for i in range(outer):
        if row == 1 and length > 2 * VECTOR_WIDTH and kind != 1:  # a product keeps NumPy's order
            out[i] = reduce_row(values + i * length, length, kind)
            continue
        for j in range(vectors):
            total = load(values + i * length * row + j * VECTOR_WIDTH)
            for k in range(1, length):
                total = combine(
                    kind, total, load(values + (i * length + k) * row + j * VECTOR_WIDTH)
                )
            (<vector*>(out + i * row))[j] = total
        for j in range(vectors * VECTOR_WIDTH, row):
            total = splat(values[i * length * row + j])
            for k in range(1, length):
                total = combine(kind, total, splat(values[(i * length + k) * row + j]))
            put(out, i * row + j, 1, total)


cdef api int reduce(Step* step) noexcept nogil:
    """Details: (outer, length, inner), and add, multiply, maximum or minimum as 0 to 3."""
    if step.details[3] == 0:
        reduce_as(step, 0)
    elif step.details[3] == 2:
        reduce_as(step, 2)
    else:
        reduce_as(step, step.details[3])
    return 0


cdef api int accumulate(Step* step) noexcept nogil:
    """Details: as for `reduce`, and whether to run from the end."""
    cdef Py_ssize_t outer = step.details[0], length = step.details[1], inner = step.details[2]
    cdef Py_ssize_t i, j, _, at, way = -inner if step.details[4] else inner
    cdef int kind = step.details[3]
    cdef Step local = step[0]
    cdef vector total
    for i in range(outer):
        for j in range(inner):
            at = (i * length + (length - 1 if way < 0 else 0)) * inner + j
            total = get(local.a, at, local.lanes)
            put(local.out, at, local.lanes, total)
            for _ in range(1, length):
                at += way
                total = combine(kind, total, get(local.a, at, local.lanes))
                put(local.out, at, local.lanes, total)
    return 0
