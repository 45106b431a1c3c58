# Compiled once per instruction set.
"""Element-wise kernels, named after the graph's operations. A result may replace an operand."""

from libc cimport math

from mcmc_core.program.lanes cimport (
    HAS_FUSED, a, at_most, b, below, both_nonzero, c, choose, each, each_double, exponential, fused,
    is_nan, is_zero, lane_bits, larger, magnitude, only, root, round_down, same, smaller, splat,
    times_sign, truth, vector, x,
)
from mcmc_core.program.step cimport Step
from mcmc_core.vector.elementary cimport VECTOR_WIDTH

WIDTH = VECTOR_WIDTH


cdef api int fill(Step* step) noexcept nogil:
    return each(step, a)


cdef api int add(Step* step) noexcept nogil:
    return each(step, a + b)


cdef api int subtract(Step* step) noexcept nogil:
    return each(step, a - b)


cdef api int multiply(Step* step) noexcept nogil:
    return each(step, a * b)


cdef api int divide(Step* step) noexcept nogil:
    return each(step, a / b)


cdef api int negative(Step* step) noexcept nogil:
    return each(step, -a)


cdef api int square(Step* step) noexcept nogil:
    return each(step, a * a)


cdef api int sqrt(Step* step) noexcept nogil:
    return each(step, root(a))


cdef api int absolute(Step* step) noexcept nogil:
    return each(step, magnitude(a))


cdef api int maximum(Step* step) noexcept nogil:
    return each(step, larger(a, b))


cdef api int minimum(Step* step) noexcept nogil:
    return each(step, smaller(a, b))


cdef api int where(Step* step) noexcept nogil:
    return each(step, choose(is_zero(a), c, b))


cdef api int sign(Step* step) noexcept nogil:
    return each(step, choose(is_nan(a), a, truth(below(splat(0), a)) - truth(below(a, splat(0)))))


cdef api int masked_product(Step* step) noexcept nogil:
    return each(step, only(both_nonzero(a, b), a * b))


cdef api int decay(Step* step) noexcept nogil:
    return each(step, exponential(only(~same(a, b), -magnitude(a - b))))


cdef api int share(Step* step) noexcept nogil:
    return each(step, choose(at_most(b, a), splat(1), c) / (splat(1) + c))


# Pairs of operations in one pass. Each rounds twice, as the pair does.

cdef api int product_plus(Step* step) noexcept nogil:
    return each(step, a * b + c)


cdef api int product_minus(Step* step) noexcept nogil:
    return each(step, a * b - c)


cdef api int minus_product(Step* step) noexcept nogil:
    return each(step, c - a * b)


cdef api int product_times(Step* step) noexcept nogil:
    return each(step, a * b * c)


cdef api int product_over(Step* step) noexcept nogil:
    return each(step, a * b / c)


cdef api int masked_product_plus(Step* step) noexcept nogil:
    return each(step, only(both_nonzero(a, b), a * b) + c)


cdef api int sum_plus(Step* step) noexcept nogil:
    return each(step, a + b + c)


cdef api int sum_times(Step* step) noexcept nogil:
    return each(step, (a + b) * c)


cdef api int difference_times(Step* step) noexcept nogil:
    return each(step, (a - b) * c)


cdef api int difference_over(Step* step) noexcept nogil:
    return each(step, (a - b) / c)


cdef api int difference_squared(Step* step) noexcept nogil:
    return each(step, (a - b) * (a - b))


cdef api int first_if_greater(Step* step) noexcept nogil:
    return each(step, choose(below(b, a), a, b))


cdef api int first_if_less(Step* step) noexcept nogil:
    return each(step, choose(below(a, b), a, b))


# Truth values.

cdef api int less(Step* step) noexcept nogil:
    return each(step, truth(below(a, b)))


cdef api int less_equal(Step* step) noexcept nogil:
    return each(step, truth(at_most(a, b)))


cdef api int greater(Step* step) noexcept nogil:
    return each(step, truth(below(b, a)))


cdef api int greater_equal(Step* step) noexcept nogil:
    return each(step, truth(at_most(b, a)))


cdef api int equal(Step* step) noexcept nogil:
    return each(step, truth(same(a, b)))


cdef api int not_equal(Step* step) noexcept nogil:
    return each(step, truth(~same(a, b)))


cdef api int logical_and(Step* step) noexcept nogil:
    return each(step, truth(both_nonzero(a, b)))


cdef api int logical_or(Step* step) noexcept nogil:
    return each(step, truth(~(is_zero(a) & is_zero(b))))


cdef api int logical_xor(Step* step) noexcept nogil:
    return each(step, truth(is_zero(a) ^ is_zero(b)))


cdef api int logical_not(Step* step) noexcept nogil:
    return each(step, truth(is_zero(a)))


cdef api int isnan(Step* step) noexcept nogil:
    return each(step, truth(is_nan(a)))


cdef api int isinf(Step* step) noexcept nogil:
    return each(step, truth(same(magnitude(a), splat(math.INFINITY))))


cdef api int isfinite(Step* step) noexcept nogil:
    return each(step, truth(below(magnitude(a), splat(math.INFINITY))))


cdef api int is_moderate(Step* step) noexcept nogil:
    return each(
        step, truth(~(below(magnitude(a), splat(1e-100)) | below(splat(1e100), magnitude(a))))
    )


cdef api int signbit(Step* step) noexcept nogil:
    return each_double(step, math.copysign(1, x) < 0)


# Rounding.

cdef api int floor(Step* step) noexcept nogil:
    return each(step, round_down(a))


cdef api int ceil(Step* step) noexcept nogil:
    return each(step, -round_down(-a))


cdef api int trunc(Step* step) noexcept nogil:
    return each_double(step, math.trunc(x))


cdef api int rint(Step* step) noexcept nogil:
    return each_double(step, math.rint(x))


cdef api int to_float32(Step* step) noexcept nogil:
    return each_double(step, <float>x)


cdef inline vector modulo(vector left, vector right) noexcept nogil:
    cdef vector quotient = round_down(left / right), rest = fused(-quotient, right, left)
    cdef double* results = <double*>&rest
    cdef double divisor
    cdef int lane
    # A fused multiply-add makes this exact, unless the divisor or the quotient is unusual.
    if HAS_FUSED and not lane_bits(
        ~(below(magnitude(left), splat(1e15) * right) & below(right, splat(1e290)))
    ):
        return choose(below(rest, splat(0)), rest + right, rest)
    for lane in range(VECTOR_WIDTH):
        divisor = (<double*>&right)[lane]
        results[lane] = math.fmod((<double*>&left)[lane], divisor)
        if results[lane] != 0 and (results[lane] < 0) != (divisor < 0):
            results[lane] += divisor
    return rest


cdef api int remainder(Step* step) noexcept nogil:
    return each(step, modulo(a, b))


cdef inline vector with_sign(vector size, vector base, vector power) noexcept nogil:
    cdef vector half = splat(0.5) * power
    cdef vector whole = choose(same(round_down(half), half), size, times_sign(size, base))
    cdef vector broken = choose(
        below(base, splat(0)) & below(splat(-math.INFINITY), base), splat(math.NAN), size
    )
    return choose(same(round_down(power), power), whole, broken)


cdef api int signed_power(Step* step) noexcept nogil:
    """b ** c, given |b| ** c as a."""
    return each(step, with_sign(a, b, c))
