from mcmc_core.random cimport Stream
from mcmc_core.target cimport Target


cdef class BroadTarget(Target):
    cdef const double[::1] centres, scales
    cdef double log_constant

    cdef void draw(self, Stream* stream, double* position) noexcept nogil
