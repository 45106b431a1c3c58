# A Gaussian process given its data and hyperparameters. One posterior serves one thread at a time.
#
# `values` are the covariance function's, then a noise variance, which adds to each point's known
# one. Points are C-ordered, of shape (count, dimension).

cimport cython

from mcmc_core.gp.cholesky cimport Buffer
from mcmc_core.gp.covariance cimport Covariance


@cython.final
cdef class Posterior:
    cdef readonly Covariance covariance
    cdef readonly Py_ssize_t count, dimension
    cdef readonly double mean, noise_variance, log_likelihood
    # Jitter tops the smallest noise variance up to `jitter_level` times the mean prior variance.
    # The level starts from `least_jitter`, and rises until the matrix can be factorised.
    cdef readonly double jitter, jitter_level
    cdef readonly double least_jitter

    cdef Py_ssize_t size, stride, batch  # padded count; the factor's row stride; points per solve
    cdef Buffer memory, workspace
    cdef double* factor
    cdef double* points
    cdef double* inputs       # the points transposed: (dimension, size)
    cdef double* observed
    cdef double* known_noise
    cdef double* weights      # the inverse covariance times (observed - mean)
    cdef double* scratch      # (size)

    # Factorise. False if no jitter helps, which takes values that overflow.
    cdef bint decompose(self, const double* values) except -1 nogil
    # Then set the mean (with `learn_mean`, the likeliest one) and the log likelihood,
    cdef void whiten(self, double mean, bint learn_mean) noexcept nogil
    # and then the weights. The posterior is now ready to predict.
    cdef void find_weights(self) noexcept nogil

    # The mean and sd of the noise-free function at up to `batch` points, and their gradients in
    # the points, each (count, dimension). `sds` needs `means`, and `sd_gradients` needs all the
    # others; otherwise any may be NULL. Call `reserve` first, once.
    cdef void predict(
        self, const double* points, Py_ssize_t count, double* means, double* sds,
        double* mean_gradients, double* sd_gradients,
    ) noexcept nogil
    cpdef void reserve(self)

    cdef void fill_cross(
        self, const double* points, Py_ssize_t count, double* out, Py_ssize_t columns
    ) noexcept nogil
    cdef void fill_sd_gradient(
        self, const double* point, double sd, double* gradient
    ) noexcept nogil
    cdef double prior_variance(self, const double* point) noexcept nogil
