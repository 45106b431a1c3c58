# Compiled once per instruction set.
"""Sums of `count` elements, which add to the result that is there, and reductions along axes."""

from libc.math cimport INFINITY, M_LN2

from mcmc_core.program.lanes cimport (
    a, across, add_to_result, at_most, b, below, both_nonzero, c, choose, exponent, fused, get,
    is_zero, lane_bits, larger, leading, load, logarithm, logarithm_1p, mantissa, mask, only, put,
    smaller, splat, summed, to_vector, vector,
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


cdef inline void add_row_sums(Step* step, Py_ssize_t rows, Py_ssize_t length) noexcept nogil:
    """With one lane."""
    cdef Py_ssize_t row, i, whole = length - length % VECTOR_WIDTH
    cdef vector total
    for row in range(rows):
        total = leading(load(step.a + row * length + whole), length - whole)
        for i in range(whole // VECTOR_WIDTH):
            total += load(step.a + row * length + i * VECTOR_WIDTH)
        step.out[row] = across(total)


cdef inline vector combine(int kind, vector left, vector right) noexcept nogil:
    if kind == 0:
        return left + right
    if kind == 1:
        return left * right
    return larger(left, right) if kind == 2 else smaller(left, right)


cdef inline int along_axis(Step* step, bint running) noexcept nogil:
    """Details: (outer, length, inner), and add, multiply, maximum or minimum as 0 to 3."""
    cdef Py_ssize_t outer = step.details[0], length = step.details[1], inner = step.details[2]
    cdef Py_ssize_t i, j, k, at
    cdef int kind = step.details[3], lanes = step.lanes
    cdef vector total
    if lanes == 1 and kind == 0 and inner == 1 and length > VECTOR_WIDTH and not running:
        add_row_sums(step, outer, length)
        return 0
    for i in range(outer):
        for j in range(inner):
            at = i * length * inner + j
            total = get(step.a, at, lanes)
            for k in range(1, length):
                if running:
                    put(step.out, at + (k - 1) * inner, lanes, total)
                total = combine(kind, total, get(step.a, at + k * inner, lanes))
            put(step.out, at + (length - 1) * inner if running else i * inner + j, lanes, total)
    return 0


cdef api int reduce(Step* step) noexcept nogil:
    return along_axis(step, False)


cdef api int accumulate(Step* step) noexcept nogil:
    return along_axis(step, True)
