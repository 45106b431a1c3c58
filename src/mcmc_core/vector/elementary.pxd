# For modules that are compiled once per instruction set. Loops over these vectorise.

cdef extern from "mcmc_core/vector/elementary.h" nogil:
    enum: VECTOR_WIDTH
    double multiply_add(double a, double b, double c) noexcept
    double vector_exp(double x) noexcept
    double vector_log(double x) noexcept
    double vector_expm1(double x) noexcept
    double vector_tanh(double x) noexcept
    const double WAVE_RANGE
    double vector_wave(double x, int quarter) noexcept
    double vector_log_gamma(double x) noexcept
    double vector_digamma(double x) noexcept
