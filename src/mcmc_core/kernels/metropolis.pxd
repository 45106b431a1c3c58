from libc.math cimport exp

from mcmc_core.random cimport Stream, uniform


cdef inline bint accept(Stream* stream, double log_ratio) noexcept nogil:
    # The one Metropolis-Hastings decision. A NaN ratio rejects.
    cdef double u = uniform(stream)
    # 1 + r <= exp(r) <= 1 / (1 - r + r^2 / 2) for r <= 0 settle most cases without the exp.
    if u < 1 + log_ratio:
        return True
    if u * (1 + log_ratio * (0.5 * log_ratio - 1)) >= 1:
        return False
    return u < exp(log_ratio)
