"""The log marginal likelihood and its gradient (Rasmussen and Williams 2006, section 5.4.1)."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, exp
from libc.string cimport memcpy, memset

from mcmc_core.gp.cholesky cimport PADDING, Buffer, invert
from mcmc_core.gp.posterior cimport Posterior
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport add_scaled

cnp.import_array()


cpdef enum Mean:
    GIVEN       # the `mean` argument
    LIKELIEST   # maximised over
    COORDINATE  # one more coordinate, after the log hyperparameters
    RESIDUALS   # zero; the observations, then their noise variances, are the last coordinates


# The log density of a coordinate u: constant + slope u - ((u - center) / width)² / 2
# - rate exp(power u), between two bounds. That covers log-normal, gamma and inverse gamma priors
# on exp(u).
ctypedef struct Prior:
    double constant, slope, center, width, rate, power, low, high


@cython.final
cdef class Likelihood(Target):
    """A target over log hyperparameters, which uses `posterior` as its workspace.

    Value i of the posterior is exp(position[sources[i]]), or values[i] where sources[i] < 0.
    `priors` is None, or has a row of `Prior` for each coordinate.
    """

    cdef readonly Posterior posterior
    cdef object arguments
    cdef const Py_ssize_t[::1] sources
    cdef const Prior* priors
    cdef Buffer values
    cdef Py_ssize_t logs
    cdef Mean mode
    cdef public double mean

    def __init__(
        self, Posterior posterior, const double[::1] values, const Py_ssize_t[::1] sources,
        Mean mode, double mean, const double[:, ::1] priors=None,
    ):
        self.arguments = (values, sources, mode, mean, priors)
        self.posterior, self.sources, self.mode, self.mean = posterior, sources, mode, mean
        self.priors = <Prior*>&priors[0, 0] if priors is not None and priors.shape[0] else NULL
        self.values = Buffer(values.shape[0])
        cdef Py_ssize_t i
        for i in range(values.shape[0]):
            self.values.data[i] = values[i]
            self.logs = max(self.logs, sources[i] + 1)
        cdef double n = posterior.size
        cdef double fill = n * n * (
            0.4 * posterior.covariance.node_count + 0.03 * posterior.covariance.column_count
        )
        cdef double work = 200 + 40 * n + fill + n * n * n / 200
        Target.__init__(
            self, self.logs + (mode == COORDINATE) + 2 * posterior.count * (mode == RESIDUALS),
            has_gradient=True, native=True, work=work, gradient_work=2.7 * work,
        )

    def fork(self, batch):
        return Likelihood(self.posterior.with_room(0), *self.arguments)

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            points[i].row[self.dimension] = self.log_density(points[i].row, points[i].gradient)
        return 0

    def at(self, const double[::1] position, bint gradient):
        """The value at one position, or (value, gradient), with little overhead."""
        cdef cnp.npy_intp length = self.dimension
        cdef double* slopes = NULL
        cdef const double* start = &position[0] if length else NULL
        cdef double value
        if gradient:
            array = cnp.PyArray_ZEROS(1, &length, cnp.NPY_DOUBLE, 0)
            slopes = <double*>cnp.PyArray_DATA(array)
        with nogil:
            value = self.log_density(start, slopes)
        return (value, array) if gradient else value

    cdef double log_density(self, const double* position, double* gradient) except? -1 nogil:
        cdef Py_ssize_t i, count = self.posterior.count
        cdef double* values = self.values.data
        for i in range(self.sources.shape[0]):
            if self.sources[i] >= 0:
                values[i] = exp(position[self.sources[i]])
                if values[i] == 0:
                    return -INFINITY
        if self.mode == RESIDUALS:
            memcpy(self.posterior.observed, position + self.logs, count * sizeof(double))
            memcpy(self.posterior.known_noise, position + self.logs + count, count * sizeof(double))
        if not self.posterior.decompose(values):
            return -INFINITY
        self.posterior.whiten(
            position[self.logs] if self.mode == COORDINATE else self.mean, self.mode == LIKELIEST
        )
        if gradient != NULL:
            memset(gradient, 0, self.dimension * sizeof(double))
            self.posterior.find_weights()
            invert(self.posterior.factor, self.posterior.size, self.posterior.stride)
            self.contract(self.posterior, gradient)
            if self.mode == COORDINATE:
                for i in range(count):
                    gradient[self.logs] += self.posterior.weights[i]
            elif self.mode == RESIDUALS:
                add_scaled(-1, self.posterior.weights, gradient + self.logs, count)
        return self.posterior.log_likelihood + self.log_prior(position, gradient)

    cdef void contract(self, Posterior posterior, double* gradient) noexcept nogil:
        # The gradient is half the sum of (ww' - K⁻¹) * dK, taken a row of one triangle at a time.
        # K⁻¹ is where the factor was.
        cdef Py_ssize_t i, j, start, size = posterior.size, stride = posterior.stride
        cdef Py_ssize_t slots = posterior.covariance.slots
        cdef const double* weights = posterior.weights
        cdef double* row
        cdef double* noise_gradient = gradient + self.logs + posterior.count
        cdef double part, trace = 0, through_jitter = 0
        cdef Py_ssize_t quietest = 0
        for i in range(posterior.count):
            part = weights[i] ** 2 - posterior.factor[i * stride + i]
            trace += part
            if self.mode == RESIDUALS:
                noise_gradient[i] = 0.5 * part
                if posterior.known_noise[i] < posterior.known_noise[quietest]:
                    quietest = i
        if posterior.jitter > 0:  # it follows the prior variance, and cancels the least noise
            through_jitter = posterior.jitter_level * trace / posterior.count
            if self.mode == RESIDUALS:
                noise_gradient[quietest] -= 0.5 * trace
            trace = 0
        for i in range(posterior.count):
            start, row = i - i % PADDING, posterior.factor + i * stride
            add_scaled(-weights[i], weights + start, row + start, size - start)
            for j in range(start, i):
                row[j] = 0
            row[i] = 0.5 * (row[i] - through_jitter)
        for i in range(posterior.count):
            start = i - i % PADDING
            posterior.covariance.row(
                posterior.points + i * posterior.dimension, posterior.inputs + start, size,
                size - start,
            )
            posterior.covariance.differentiate(posterior.factor + i * stride + start, NULL)
        for i in range(slots):
            part = posterior.covariance.take_sum(i)
            if self.sources[i] >= 0:
                gradient[self.sources[i]] -= part
        if self.sources[slots] >= 0:
            gradient[self.sources[slots]] += 0.5 * trace * posterior.noise_variance

    cdef double log_prior(self, const double* position, double* gradient) noexcept nogil:
        cdef double z, tail, total = 0
        cdef Prior prior
        cdef Py_ssize_t i
        for i in range(self.dimension if self.priors != NULL else 0):
            prior = self.priors[i]
            if position[i] < prior.low or position[i] > prior.high:
                return -INFINITY
            z = (position[i] - prior.center) / prior.width
            tail = prior.rate * exp(prior.power * position[i]) if prior.rate else 0
            total += prior.constant + prior.slope * position[i] - 0.5 * z * z - tail
            if gradient != NULL:
                gradient[i] += prior.slope - z / prior.width - prior.power * tail
        return total
