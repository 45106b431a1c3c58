"""Conditioning and prediction (Rasmussen and Williams 2006, algorithm 2.1). See posterior.pxd."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_PI, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from mcmc_core.gp.cholesky cimport PADDING, Buffer, factorize, padded, row_stride, solve
from mcmc_core.gp.covariance cimport Covariance
from mcmc_core.vector.routines cimport dot, log_array

import numpy as np

cnp.import_array()

# Relative to the mean prior variance. A squared pivot below the first is mostly rounding error.
cdef double LEAST_PIVOT = 1e-14, FIRST_JITTER = 1e-10, LAST_JITTER = 1e-2

cdef enum:
    CHUNK = 264  # points between checks for Ctrl-C


cdef bint copy_finite(object source, double* out, Py_ssize_t rows, Py_ssize_t columns) except -1:
    if not cnp.PyArray_CheckExact(source):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>source
    if not (
        (cnp.PyArray_ISFLOAT(array) or cnp.PyArray_ISINTEGER(array)) and 1 <= array.ndim <= 2
        and array.shape[0] == rows and cnp.PyArray_SIZE(array) == rows * columns
    ):
        return False
    array = cnp.PyArray_FROM_OTF(
        array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    memcpy(out, array.data, rows * columns * sizeof(double))
    cdef Py_ssize_t i
    for i in range(rows * columns):
        if not isfinite(out[i]):
            return False
    return True


@cython.final
cdef class Posterior:
    def __init__(self, description, Py_ssize_t count, Py_ssize_t dimension, double least_jitter):
        self.covariance = Covariance(*description, count)
        self.count, self.dimension, self.least_jitter = count, dimension, least_jitter
        cdef Py_ssize_t size = padded(count)
        self.size, self.stride = size, row_stride(count)
        self.memory = Buffer(
            size * (self.stride + 2 * dimension + 4 + PADDING) + PADDING * dimension
        )
        self.factor = self.memory.data
        self.points = self.factor + size * self.stride
        self.inputs = self.points + size * dimension
        self.observed = self.inputs + size * dimension
        self.known_noise = self.observed + size
        self.weights = self.known_noise + size
        self.row_weights = self.weights + size
        self.sides = self.row_weights + size
        self.repeated = self.sides + size * PADDING

    def load(self, points, observed, known_noise):
        """Copy the data in. False unless they are plain, finite arrays of the right shapes."""
        if not (
            copy_finite(points, self.points, self.count, self.dimension)
            and copy_finite(observed, self.observed, self.count, 1)
            and (known_noise is None or copy_finite(known_noise, self.known_noise, self.count, 1))
        ):
            return False
        self.transpose_points()
        return True

    cdef void transpose_points(self) noexcept nogil:
        # The padding repeats a real point: its covariances are finite, so zero weights kill them.
        cdef Py_ssize_t i, d
        for i in range(self.size):
            for d in range(self.dimension):
                self.inputs[d * self.size + i] = self.points[
                    min(i, self.count - 1) * self.dimension + d
                ]

    def with_room(self, Py_ssize_t extra):
        """An unconditioned posterior of the same data, with room for `extra` more points."""
        cdef Posterior other = Posterior(
            self.covariance.description, self.count + extra, self.dimension, self.least_jitter
        )
        memcpy(other.points, self.points, self.count * self.dimension * sizeof(double))
        memcpy(other.observed, self.observed, self.count * sizeof(double))
        memcpy(other.known_noise, self.known_noise, self.count * sizeof(double))
        other.transpose_points()
        return other

    cdef void pad(self, double diagonal) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.count, self.size):
            for i in range(j):
                self.factor[i * self.stride + j] = 0
            self.factor[j * self.stride + j] = diagonal

    cdef bint decompose(self, const double* values) except -1 nogil:
        cdef Py_ssize_t i, start, size = self.size, stride = self.stride
        cdef double scale, least_noise = INFINITY
        self.covariance.set_values(values)
        self.noise_variance = values[self.covariance.slots]
        for i in range(self.count):
            least_noise = min(least_noise, self.known_noise[i] + self.noise_variance)
        self.jitter_level = self.least_jitter
        while self.jitter_level <= LAST_JITTER:
            scale = 0
            for i in range(self.count):
                start = i - i % PADDING
                memcpy(
                    self.factor + i * stride + start,
                    self.covariance.row(
                        self.points + i * self.dimension, self.inputs + start, size, size - start
                    ),
                    (size - start) * sizeof(double),
                )
                scale += self.factor[i * stride + i]
            scale /= self.count
            if not isfinite(scale + least_noise):
                return False
            self.jitter = max(0.0, self.jitter_level * scale - least_noise)
            for i in range(self.count):
                self.factor[i * stride + i] += (
                    self.known_noise[i] + self.noise_variance + self.jitter
                )
            self.pad(scale + least_noise)
            if factorize(self.factor, size, stride, LEAST_PIVOT * scale):
                return True
            self.jitter_level = max(FIRST_JITTER, 10 * self.jitter_level)
        return False

    cdef void whiten(self, double mean, bint learn_mean) noexcept nogil:
        cdef Py_ssize_t i, count = self.count
        cdef double* sides = self.sides
        cdef double cross = 0, squares = 0, shift, total = 0
        if learn_mean:
            mean = self.observed[0]  # any value near the data, so that an offset costs no digits
        memset(sides, 0, self.size * PADDING * sizeof(double))
        for i in range(count):
            sides[i * PADDING], sides[i * PADDING + 1] = self.observed[i] - mean, 1
            self.row_weights[i] = self.factor[i * self.stride + i]
        solve(self.factor, self.size, self.stride, sides, PADDING, False)
        if learn_mean:  # by generalised least squares
            for i in range(count):
                cross += sides[i * PADDING] * sides[i * PADDING + 1]
                squares += sides[i * PADDING + 1] ** 2
            shift = cross / squares
            mean += shift
            for i in range(count):
                sides[i * PADDING] -= shift * sides[i * PADDING + 1]
        log_array(self.row_weights, self.row_weights, count)
        for i in range(count):
            total += 0.5 * sides[i * PADDING] ** 2 + self.row_weights[i]
        self.mean, self.log_likelihood = mean, -total - 0.5 * count * log(2 * M_PI)

    cdef void find_weights(self) noexcept nogil:
        cdef Py_ssize_t i
        solve(self.factor, self.size, self.stride, self.sides, PADDING, True)
        for i in range(self.count):
            self.weights[i] = self.sides[i * PADDING]

    def condition(self, const double[::1] values, double mean, bint learn_mean):
        """Get ready to predict. False if the covariance matrix cannot be factorised."""
        cdef bint factorized
        with nogil:
            factorized = self.decompose(&values[0])
            if factorized:
                self.whiten(mean, learn_mean)
                self.find_weights()
        return factorized

    def extended(self, const double[::1] point, double observed, double known_noise):
        """The posterior with one more point, in O(n²). The hyperparameters and mean stay."""
        cdef Posterior new = self.with_room(1)
        cdef Py_ssize_t i, n = self.count
        memcpy(new.points + n * self.dimension, &point[0], self.dimension * sizeof(double))
        new.observed[n], new.known_noise[n] = observed, known_noise
        new.transpose_points()
        new.covariance.set_values(self.covariance.values)
        new.noise_variance, new.jitter_level = self.noise_variance, self.jitter_level
        new.jitter = self.jitter
        self.project(&point[0], 1, self.sides)
        cdef double prior = self.prior_variance(&point[0]), rest = prior
        for i in range(n):
            memcpy(
                new.factor + i * (new.stride + 1), self.factor + i * (self.stride + 1),
                (n - i) * sizeof(double),
            )
            new.factor[i * new.stride + n] = self.sides[i * PADDING]
            rest -= self.sides[i * PADDING] ** 2
        rest += known_noise + self.noise_variance + self.jitter
        if rest > max(LEAST_PIVOT, 0.5 * self.least_jitter) * prior:
            new.factor[n * new.stride + n] = sqrt(rest)
            new.pad(1)
            new.whiten(self.mean, False)
            new.find_weights()
            return new
        # The point is so near an old one that all of them need more jitter.
        values = [self.covariance.values[i] for i in range(self.covariance.slots)]
        new.condition(np.array([*values, self.noise_variance]), self.mean, False)
        return new

    cdef double prior_variance(self, const double* point) noexcept nogil:
        cdef Py_ssize_t d, j
        for d in range(self.dimension):
            for j in range(PADDING):
                self.repeated[d * PADDING + j] = point[d]
        return self.covariance.row(point, self.repeated, PADDING, PADDING)[0]

    cdef void project(self, const double* points, Py_ssize_t count, double* out) noexcept nogil:
        # Solve U'X = k(data, points) into `out`, of shape (size, padded count).
        cdef Py_ssize_t i, j, columns = padded(count)
        cdef const double* row
        memset(out, 0, self.size * columns * sizeof(double))
        for j in range(count):
            row = self.covariance.row(
                points + j * self.dimension, self.inputs, self.size, self.size
            )
            for i in range(self.count):
                out[i * columns + j] = row[i]
        solve(self.factor, self.size, self.stride, out, columns, False)

    cpdef void reserve(self):
        if self.workspace is None:
            # A factor that is far from the processor is best read once for many points.
            self.batch = 24 if self.size <= 768 else CHUNK
            self.workspace = Buffer(self.size * self.batch)

    cdef void predict(
        self, const double* points, Py_ssize_t count, double* means, double* sds,
        double* mean_gradients, double* sd_gradients,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, d, part, columns, start = 0
        cdef Py_ssize_t size = self.size, dimension = self.dimension
        cdef double* solved = self.workspace.data
        cdef double* gradient
        cdef const double* point
        cdef const double* row
        while start < count:
            part = min(self.batch, count - start)
            columns = padded(part)
            if sds != NULL:
                memset(solved, 0, size * columns * sizeof(double))
            for j in range(start, start + part):
                row = self.covariance.row(points + j * dimension, self.inputs, size, size)
                means[j] = self.mean + dot(row, self.weights, size)
                if sds != NULL:
                    for i in range(self.count):
                        solved[i * columns + j - start] = row[i]
                if mean_gradients != NULL:
                    memset(mean_gradients + j * dimension, 0, dimension * sizeof(double))
                    self.covariance.differentiate(self.weights, mean_gradients + j * dimension)
            if sds != NULL:
                solve(self.factor, size, self.stride, solved, columns, False)
                column_squares(solved, self.count, columns, part, sds + start)
                for j in range(start, start + part):
                    sds[j] = sqrt(max(0.0, self.prior_variance(points + j * dimension) - sds[j]))
            if sd_gradients != NULL:
                solve(self.factor, size, self.stride, solved, columns, True)
                for j in range(start, start + part):
                    point, gradient = points + j * dimension, sd_gradients + j * dimension
                    # Half the variance's gradient: k(x, x) is symmetric, and k'K⁻¹k quadratic.
                    memset(gradient, 0, dimension * sizeof(double))
                    memset(self.row_weights, 0, PADDING * sizeof(double))
                    self.row_weights[0] = 1
                    self.prior_variance(point)
                    self.covariance.differentiate(self.row_weights, gradient)
                    for i in range(size):
                        self.row_weights[i] = -solved[i * columns + j - start]
                    self.covariance.row(point, self.inputs, size, size)
                    self.covariance.differentiate(self.row_weights, gradient)
                    for d in range(dimension):
                        gradient[d] = gradient[d] / sds[j] if sds[j] > 0 else 0
            start += part

    def moments(self, const double[:, ::1] points, bint sd, bint gradient):
        """[means, sds, mean gradients, sd gradients], without those not asked for."""
        cdef Py_ssize_t i, start, count = points.shape[0], dimension = self.dimension
        cdef double* out[4]
        cdef cnp.ndarray array
        results = []
        for i, wanted in enumerate((True, sd, gradient, sd and gradient)):
            out[i] = NULL
            if wanted:
                array = np.empty([count] if i < 2 else [count, dimension])
                out[i] = <double*>array.data
                results.append(array)
        self.reserve()
        for start in range(0, count, CHUNK):
            with nogil:
                self.predict(
                    &points[start, 0], min(<Py_ssize_t>CHUNK, count - start), out[0], out[1],
                    out[2], out[3],
                )
                for i in range(4):
                    if out[i] != NULL:
                        out[i] += CHUNK * (1 if i < 2 else dimension)
            PyErr_CheckSignals()
        return results

    def joint_covariance(self, const double[:, ::1] points):
        """The covariance matrix of the noise-free function at the points."""
        cdef Py_ssize_t count = points.shape[0]
        if count == 0:
            return np.empty((0, 0))
        cdef double[:, ::1] view = np.empty((self.size, padded(count)))
        with nogil:
            self.project(&points[0, 0], count, &view[0, 0])
        solved = np.asarray(view)[:, :count]
        values = np.asarray(<double[:self.covariance.slots]>self.covariance.values)
        matrix = covariance_matrix(self.covariance.description, values, points, points)
        matrix -= solved.T @ solved
        return matrix


cdef void column_squares(
    const double* matrix, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    cdef double[PADDING] sums
    cdef Py_ssize_t i, j, block
    for block in range(padded(count) // PADDING):
        for j in range(PADDING):
            sums[j] = 0
        for i in range(rows):
            for j in range(PADDING):
                sums[j] += matrix[i * stride + block * PADDING + j] ** 2
        for j in range(min(<Py_ssize_t>PADDING, count - block * PADDING)):
            out[block * PADDING + j] = sums[j]


def covariance_matrix(
    description, const double[::1] values, const double[:, ::1] first, const double[:, ::1] second
):
    """The prior covariance between two sets of points."""
    cdef Py_ssize_t i, count = second.shape[0], size = padded(count)
    matrix = np.empty((first.shape[0], count))
    if matrix.size == 0:
        return matrix
    cdef Covariance covariance = Covariance(*description, count)
    cdef double[:, ::1] out = matrix, inputs = np.zeros((second.shape[1], size))
    np.asarray(inputs)[:, :count] = np.asarray(second).T
    with nogil:
        covariance.set_values(&values[0])
        for i in range(first.shape[0]):
            memcpy(
                &out[i, 0], covariance.row(&first[i, 0], &inputs[0, 0], size, size),
                count * sizeof(double),
            )
    return matrix
