# Compiled once per instruction set.
"""More element-wise kernels: the transcendental functions."""

from libc cimport math

from mcmc_core.program.lanes cimport (
    a, b, below, choose, each, each_double, exponential, fused, lane_bits, load, logarithm,
    logarithm_1p, magnitude, only, root, scaled_tail, splat, times_sign, vector, x,
)
from mcmc_core.program.step cimport Step
from mcmc_core.vector.elementary cimport (
    VECTOR_WIDTH, WAVE_RANGE, vector_digamma, vector_expm1, vector_log_gamma, vector_tanh,
    vector_wave,
)


cdef api int exp(Step* step) noexcept nogil:
    return each(step, exponential(a))


cdef api int expm1(Step* step) noexcept nogil:
    return each_double(step, vector_expm1(x))


cdef api int log(Step* step) noexcept nogil:
    return each(step, logarithm(a))


cdef api int log1p(Step* step) noexcept nogil:
    return each(step, logarithm_1p(a))


cdef api int tanh(Step* step) noexcept nogil:
    return each_double(step, vector_tanh(x))


cdef inline double any_wave(double angle, int quarter) noexcept nogil:
    if math.fabs(angle) > WAVE_RANGE:
        return math.cos(angle) if quarter else math.sin(angle)
    return vector_wave(angle, quarter)


cdef int wave(Step* step, int quarter) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(step.count):
        if lane_bits(below(splat(WAVE_RANGE), magnitude((<vector*>step.a)[i]))):
            return each_double(step, any_wave(x, quarter))
    return each_double(step, vector_wave(x, quarter))


cdef api int sin(Step* step) noexcept nogil:
    return wave(step, 0)


cdef api int cos(Step* step) noexcept nogil:
    return wave(step, 1)


cdef double any_log_gamma(double value) noexcept nogil:
    return value if math.isinf(value) else math.lgamma(value)


cdef double any_digamma(double value) noexcept nogil:
    if value >= 1e30:
        return math.log(value)
    if math.fabs(value) <= 1e-30:
        return -1 / value
    if not value > math.floor(value):
        return math.NAN
    return vector_digamma(1 - value) - math.M_PI / math.tan(math.M_PI * (value - math.rint(value)))


cdef inline vector gamma_family(vector values, bint derivative) noexcept nogil:
    cdef double[VECTOR_WIDTH] results
    cdef double* numbers = <double*>&values
    cdef unsigned int unusual = lane_bits(
        ~(below(splat(1e-30), values) & below(values, splat(1e30)))
    )
    cdef int i
    for i in range(VECTOR_WIDTH):
        results[i] = vector_digamma(numbers[i]) if derivative else vector_log_gamma(numbers[i])
    for i in range(VECTOR_WIDTH if unusual else 0):
        if unusual >> i & 1:
            results[i] = any_digamma(numbers[i]) if derivative else any_log_gamma(numbers[i])
    return load(results)


cdef api int log_gamma(Step* step) noexcept nogil:
    return each(step, gamma_family(a, False))


cdef api int digamma(Step* step) noexcept nogil:
    return each(step, gamma_family(a, True))


cdef inline vector tail(vector values, vector scaled) noexcept nogil:
    """erfc(|values|). It is zero where SciPy's is, a little before it would underflow."""
    cdef vector squares = values * values
    return only(~below(splat(709.782712893384), squares), exponential(-squares) * scaled)


cdef inline vector complement(vector values) noexcept nogil:
    cdef vector upper = tail(values, scaled_tail(magnitude(values)))
    return choose(below(values, splat(0)), splat(2) - upper, upper)


cdef inline vector error_function(vector values) noexcept nogil:
    cdef vector squares = values * values, series = splat(0)
    cdef int k
    for k in range(9, -1, -1):  # Taylor's, where 1 - erfc would lose digits
        series = fused(
            series, squares * splat(-1.0 / (k + 1)), splat(math.M_2_SQRTPI / (2 * k + 1))
        )
    cdef vector far = times_sign(splat(1) - complement(magnitude(values)), values)
    return choose(below(squares, splat(0.1)), series * values, far)


cdef inline vector log_half_complement(vector values) noexcept nogil:
    cdef vector scaled = splat(0.5) * scaled_tail(magnitude(values))
    cdef vector upper = tail(values, scaled), lower = splat(1) - upper
    # One logarithm serves both signs. What `lower` lost to rounding is added back.
    return logarithm(choose(below(values, splat(0)), lower, scaled)) + choose(
        below(values, splat(0)), (splat(1) - lower) - upper, -(values * values)
    )


cdef api int erf(Step* step) noexcept nogil:
    return each(step, error_function(a))


cdef api int erfc(Step* step) noexcept nogil:
    return each(step, complement(a))


cdef api int log_ndtr(Step* step) noexcept nogil:
    return each(step, log_half_complement(a * splat(-math.M_SQRT1_2)))


cdef inline vector length(vector first, vector second) noexcept nogil:
    cdef vector squares = first * first + second * second, result = root(squares)
    cdef int i
    cdef unsigned int unusual = lane_bits(
        ~(below(splat(1e-290), squares) & below(squares, splat(1e290)))
    )
    for i in range(VECTOR_WIDTH if unusual else 0):
        if unusual >> i & 1:
            (<double*>&result)[i] = math.hypot((<double*>&first)[i], (<double*>&second)[i])
    return result


cdef api int quick_hypot(Step* step) noexcept nogil:
    return each(step, length(a, b))
