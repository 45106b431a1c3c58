# Compiled once per instruction set.
"""More element-wise kernels: the transcendental functions."""

from libc cimport math

from mcmc_core.program.lanes cimport (
    a, below, each, each_double, exponential, lane_bits, load, logarithm, logarithm_1p, magnitude,
    splat, vector, x,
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
