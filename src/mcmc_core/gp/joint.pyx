"""A posterior at several new points together: their covariance, draws, and adding them as data."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport isfinite, sqrt
from libc.string cimport memcpy, memmove

from mcmc_core.gp.cholesky cimport (
    PADDING,
    Buffer,
    factorize,
    least_pivot,
    pad,
    padded,
    row_stride,
    side_columns,
    solve,
    subtract_products,
)
from mcmc_core.gp.covariance cimport Covariance, transpose
from mcmc_core.gp.posterior cimport Posterior
from mcmc_core.vector.routines cimport add_rows

import numpy as np


@cython.final
cdef class Joint:
    """The noise-free function at one or more `points`, whose means are `mean`."""

    cdef readonly object mean
    cdef Posterior posterior
    cdef Covariance prior
    cdef const double[:, ::1] points
    cdef Py_ssize_t count, size, stride, columns
    cdef Buffer memory
    cdef double* solved  # U'X = k(data, points)
    cdef double* inputs

    def __init__(self, Posterior posterior, const double[:, ::1] points):
        cdef Py_ssize_t start, count = points.shape[0], columns = side_columns(count)
        self.posterior, self.points, self.count, self.columns = posterior, points, count, columns
        self.size, self.stride = padded(count), row_stride(count)
        self.prior = Covariance(posterior.covariance.description, count)
        self.prior.set_values(posterior.covariance.values)
        self.memory = Buffer(posterior.size * columns + self.size * posterior.dimension)
        self.solved, self.inputs = self.memory.data, self.memory.data + posterior.size * columns
        transpose(&points[0, 0], count, posterior.dimension, self.inputs)
        posterior.reserve()
        for start from 0 <= start < count by posterior.batch:
            posterior.fill_cross(
                &points[start, 0], min(posterior.batch, count - start), self.solved + start, columns
            )
            PyErr_CheckSignals()
        cdef double[::1] means = np.zeros(columns)
        with nogil:
            add_rows(posterior.weights, self.solved, &means[0], posterior.count, columns)
            solve(posterior.factor, posterior.size, posterior.stride, self.solved, columns, False)
        self.mean = means.base[:count] + posterior.mean

    cdef double fill(self, double* matrix) except? -1:
        # The upper triangle of the covariance, padded. Returns the mean prior variance.
        cdef double scale
        with nogil:
            scale = self.prior.fill_triangle(
                &self.points[0, 0], self.inputs, self.count, self.posterior.dimension, matrix,
                self.stride,
            )
            subtract_products(self.solved, self.posterior.size, self.columns, matrix, self.stride)
            pad(matrix, self.count, self.stride, scale)
        return scale

    def covariance(self):
        """The whole symmetric matrix."""
        cdef double[:, ::1] matrix = np.empty((self.size, self.stride))
        cdef Py_ssize_t i, j, start
        self.fill(&matrix[0, 0])
        for start from 0 <= start < self.count by PADDING:
            for j in range(start, self.count):
                for i in range(start, min(start + PADDING, j)):
                    matrix[j, i] = matrix[i, j]
        for i in range(self.count):  # close up the padding
            memmove(&matrix[0, 0] + i * self.count, &matrix[i, 0], self.count * sizeof(double))
        return matrix.base.ravel()[:self.count * self.count].reshape(self.count, self.count)

    def draws(self, normals):
        """A function for each row of standard normal numbers."""
        cdef double[:, ::1] factor = np.zeros((self.size, self.stride))
        cdef double* matrix = &factor[0, 0]
        cdef Py_ssize_t i
        # The matrix is singular wherever points are close, so its diagonal gets jitter of the size
        # of its rounding error, which follows each point's prior variance.
        cdef double scale, level = 4 * sqrt(self.size) * DBL_EPSILON
        cdef bint done = False
        while not done:
            scale = self.fill(matrix)
            if not (isfinite(scale) and level < 1):
                raise ValueError("the covariance overflows at these points; check the size of X")
            for i in range(self.size):
                if i < self.count:
                    scale = self.posterior.prior_variance(&self.points[i, 0])
                factor[i, i] += level * scale + DBL_MIN
            with nogil:
                done = factorize(matrix, self.size, self.stride, 0)
            level *= 10
        for i in range(self.count):
            factor[i, i - i % PADDING:i] = 0
        return self.mean + normals @ factor.base[:self.count, :self.count]

    def observed(self, const double[::1] values, const double[::1] known_noise):
        """The posterior with these points too, in O(n²) for each. Hyperparameters and mean stay."""
        cdef Posterior old = self.posterior, new = old.with_room(self.count)
        cdef Py_ssize_t i, n = old.count, count = self.count, stride = self.stride
        cdef Buffer corner = Buffer(self.size * stride)
        cdef double scale = self.fill(corner.data)
        memcpy(
            new.points + n * old.dimension, &self.points[0, 0],
            count * old.dimension * sizeof(double),
        )
        transpose(new.points, new.count, new.dimension, new.inputs)
        for i in range(count):
            new.observed[n + i], new.known_noise[n + i] = values[i], known_noise[i]
            corner.data[i * stride + i] += known_noise[i] + old.noise_variance + old.jitter
        if not factorize(
            corner.data, self.size, stride, max(least_pivot(scale), 0.5 * old.least_jitter * scale)
        ):
            # Some point is so near another that all of them need more jitter.
            settings = [old.covariance.values[i] for i in range(old.covariance.slots)]
            if not new.condition(np.array([*settings, old.noise_variance]), old.mean, False):
                raise ValueError("the covariance overflows at these points; check the size of X")
            return new
        for i in range(n):
            memcpy(
                new.factor + i * (new.stride + 1), old.factor + i * (old.stride + 1),
                (n - i) * sizeof(double),
            )
            memcpy(
                new.factor + i * new.stride + n, self.solved + i * self.columns,
                count * sizeof(double),
            )
        for i in range(count):
            memcpy(
                new.factor + (n + i) * (new.stride + 1), corner.data + i * (stride + 1),
                (count - i) * sizeof(double),
            )
        pad(new.factor, new.count, new.stride, 1)
        new.covariance.set_values(old.covariance.values)
        new.noise_variance, new.jitter_level = old.noise_variance, old.jitter_level
        new.jitter = old.jitter
        new.whiten(old.mean, False)
        new.find_weights()
        return new
