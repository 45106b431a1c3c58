"""Conditioning and prediction (Rasmussen and Williams 2006, algorithm 2.1). See posterior.pxd."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_PI, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from mcmc_core.gp.cholesky cimport (
    PADDING,
    Buffer,
    column_squares,
    factorize,
    least_pivot,
    pad,
    padded,
    row_stride,
    side_columns,
    solve,
)
from mcmc_core.gp.covariance cimport Covariance, transpose
from mcmc_core.vector.routines cimport add_rows, add_scaled, dot, log_array

cnp.import_array()

# Relative to the mean prior variance.
cdef double FIRST_JITTER = 1e-10, LAST_JITTER = 1e-2

cdef enum:
    LONGEST_BATCH = 264  # of points that are solved for at once


def plain_floats(source):
    """A C-ordered float64 copy of a NumPy array of finite real numbers; None for anything else."""
    if not is_plain(source):
        return None
    cdef cnp.ndarray copy = cnp.PyArray_EMPTY(
        cnp.PyArray_NDIM(source), cnp.PyArray_DIMS(source), cnp.NPY_DOUBLE, 0
    )
    return copy if copy_finite(source, <double*>copy.data) else None


cdef inline bint is_plain(object source) noexcept:
    return cnp.PyArray_CheckExact(source) and (
        cnp.PyArray_ISFLOAT(<cnp.ndarray>source) or cnp.PyArray_ISINTEGER(<cnp.ndarray>source)
    )


cdef bint copy_finite(cnp.ndarray array, double* out) except -1:
    array = cnp.PyArray_FROM_OTF(
        array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(array)
    memcpy(out, array.data, count * sizeof(double))
    for i in range(count):
        if not isfinite(out[i]):
            return False
    return True


cdef bint copy_table(object source, double* out, Py_ssize_t rows, Py_ssize_t columns) except -1:
    return (
        is_plain(source) and 1 <= cnp.PyArray_NDIM(source) <= 2
        and cnp.PyArray_DIM(source, 0) == rows and cnp.PyArray_SIZE(source) == rows * columns
        and copy_finite(source, out)
    )


@cython.final
cdef class Posterior:
    def __init__(self, description, Py_ssize_t count, Py_ssize_t dimension, double least_jitter):
        cdef Py_ssize_t size = padded(count)
        # A factor that is far from the processor is best read once for many points.
        self.batch = 120 if size <= 768 else LONGEST_BATCH
        self.covariance = Covariance(description, max(count, self.batch))
        self.count, self.dimension, self.least_jitter = count, dimension, least_jitter
        self.size, self.stride = size, row_stride(count)
        self.memory = Buffer(size * (self.stride + 2 * dimension + 4))
        self.factor = self.memory.data
        self.points = self.factor + size * self.stride
        self.inputs = self.points + size * dimension
        self.observed = self.inputs + size * dimension
        self.known_noise = self.observed + size
        self.weights = self.known_noise + size
        self.scratch = self.weights + size

    def load(self, points, observed, known_noise):
        """Copy the data in. False unless they are plain, finite arrays of the right shapes."""
        if not (
            copy_table(points, self.points, self.count, self.dimension)
            and copy_table(observed, self.observed, self.count, 1)
            and (known_noise is None or copy_table(known_noise, self.known_noise, self.count, 1))
        ):
            return False
        transpose(self.points, self.count, self.dimension, self.inputs)
        return True

    def with_room(self, Py_ssize_t extra):
        """An unconditioned posterior of the same data, with room for `extra` more points."""
        cdef Posterior other = Posterior(
            self.covariance.description, self.count + extra, self.dimension, self.least_jitter
        )
        memcpy(other.points, self.points, self.count * self.dimension * sizeof(double))
        memcpy(other.observed, self.observed, self.count * sizeof(double))
        memcpy(other.known_noise, self.known_noise, self.count * sizeof(double))
        transpose(other.points, other.count, other.dimension, other.inputs)
        return other

    cdef bint decompose(self, const double* values) except -1 nogil:
        cdef Py_ssize_t i, size = self.size, stride = self.stride
        cdef double scale, least_noise = INFINITY
        self.covariance.set_values(values)
        self.noise_variance = values[self.covariance.slots]
        for i in range(self.count):
            least_noise = min(least_noise, self.known_noise[i] + self.noise_variance)
        self.jitter_level = self.least_jitter
        while self.jitter_level <= LAST_JITTER:
            scale = self.covariance.fill_triangle(
                self.points, self.inputs, self.count, self.dimension, self.factor, stride
            )
            if not isfinite(scale + least_noise):
                return False
            self.jitter = max(0.0, self.jitter_level * scale - least_noise)
            for i in range(self.count):
                self.factor[i * stride + i] += (
                    self.known_noise[i] + self.noise_variance + self.jitter
                )
            pad(self.factor, self.count, stride, scale + least_noise)
            if factorize(self.factor, size, stride, least_pivot(scale)):
                return True
            self.jitter_level = max(FIRST_JITTER, 10 * self.jitter_level)
        return False

    cdef void whiten(self, double mean, bint learn_mean) noexcept nogil:
        # Until `find_weights`, the weights are the whitened residuals.
        cdef Py_ssize_t i, count = self.count
        cdef double* white = self.weights
        cdef double* ones = self.scratch
        cdef double shift, total
        if learn_mean:
            mean = self.observed[0]  # any value near the data, so that an offset costs no digits
        for i in range(self.size):
            white[i], ones[i] = self.observed[i] - mean if i < count else 0, i < count
        solve(self.factor, self.size, self.stride, white, 1, False)
        if learn_mean:  # by generalised least squares
            solve(self.factor, self.size, self.stride, ones, 1, False)
            shift = dot(white, ones, count) / dot(ones, ones, count)
            mean += shift
            add_scaled(-shift, ones, white, count)
        total = 0.5 * (dot(white, white, count) + count * log(2 * M_PI))
        for i in range(count):
            self.scratch[i] = self.factor[i * self.stride + i]
        log_array(self.scratch, self.scratch, count)
        for i in range(count):
            total += self.scratch[i]
        self.mean, self.log_likelihood = mean, -total

    cdef void find_weights(self) noexcept nogil:
        solve(self.factor, self.size, self.stride, self.weights, 1, True)

    def condition(self, const double[::1] values, double mean, bint learn_mean):
        """Get ready to predict. False if the covariance matrix cannot be factorised."""
        cdef bint factorized
        with nogil:
            factorized = self.decompose(&values[0])
            if factorized:
                self.whiten(mean, learn_mean)
                self.find_weights()
        return factorized

    cpdef void reserve(self):
        if self.workspace is None:
            self.workspace = Buffer(self.batch * (self.size + self.dimension + 1))

    cdef double prior_variance(self, const double* point) noexcept nogil:
        return self.covariance.variance_at(point, self.covariance.node_count - 1)

    cdef void fill_cross(
        self, const double* points, Py_ssize_t count, double* out, Py_ssize_t columns
    ) noexcept nogil:
        # k(data, points) for up to a batch of them, as right-hand sides with `columns` in all.
        cdef Py_ssize_t i, width = padded(count)
        cdef double* inputs = self.workspace.data + self.batch * self.size
        if columns == 1:
            memcpy(
                out, self.covariance.row(points, self.inputs, self.size, self.size),
                self.count * sizeof(double),
            )
        else:
            transpose(points, count, self.dimension, inputs)
            for i in range(self.count):
                memcpy(
                    out + i * columns,
                    self.covariance.row(self.points + i * self.dimension, inputs, width, width),
                    width * sizeof(double),
                )
        for i in range(self.count, self.size):
            memset(out + i * columns, 0, min(width, columns) * sizeof(double))

    cdef void predict(
        self, const double* points, Py_ssize_t count, double* means, double* sds,
        double* mean_gradients, double* sd_gradients,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, size = self.size, n = self.dimension, columns = side_columns(count)
        cdef double* sides = self.workspace.data
        cdef double* sums = sides + self.batch * (size + n)
        cdef double prior
        if means != NULL:
            self.fill_cross(points, count, sides, columns)
            memset(sums, 0, columns * sizeof(double))
            add_rows(self.weights, sides, sums, self.count, columns)
            for j in range(count):
                means[j] = self.mean + sums[j]
        if sds != NULL:
            solve(self.factor, size, self.stride, sides, columns, False)
            column_squares(sides, size, columns, sums)
            for j in range(count):
                prior = self.prior_variance(points + j * n)
                sds[j] = sqrt(max(0.0, prior - sums[j])) if prior < INFINITY else INFINITY
        if sd_gradients != NULL:
            solve(self.factor, size, self.stride, sides, columns, True)
        for j in range(count if mean_gradients != NULL else 0):
            memset(mean_gradients + j * n, 0, n * sizeof(double))
            self.covariance.row(points + j * n, self.inputs, size, size)
            self.covariance.differentiate(self.weights, mean_gradients + j * n)
            if sd_gradients != NULL:
                for i in range(size):
                    self.scratch[i] = -sides[i * columns + j]
                self.fill_sd_gradient(points + j * n, sds[j], sd_gradients + j * n)

    cdef void fill_sd_gradient(
        self, const double* point, double sd, double* gradient
    ) noexcept nogil:
        # The covariance has just made the point's row k, and the scratch holds -K⁻¹k. Both terms of
        # the variance, k(x, x) - k'K⁻¹k, are symmetric, so each gives half its gradient here.
        cdef double* inputs = self.workspace.data + self.batch * self.size
        cdef Py_ssize_t d
        memset(gradient, 0, self.dimension * sizeof(double))
        self.covariance.differentiate(self.scratch, gradient)
        if not self.covariance.is_stationary:
            memset(self.scratch, 0, PADDING * sizeof(double))
            self.scratch[0] = 1
            transpose(point, 1, self.dimension, inputs)
            self.covariance.row(point, inputs, PADDING, PADDING)
            self.covariance.differentiate(self.scratch, gradient)
        for d in range(self.dimension):
            gradient[d] = gradient[d] / sd if sd > 0 else 0

    def moments(self, const double[:, ::1] points, bint sd, bint gradient):
        """[means, sds, mean gradients, sd gradients]; without `sd`, only the first or the third."""
        cdef cnp.npy_intp[2] shape = [points.shape[0], self.dimension]
        cdef bint[4] wanted = [sd or not gradient, sd, gradient, sd and gradient]
        cdef double* out[4]
        cdef Py_ssize_t i, start
        results = []
        for i in range(4):
            out[i] = NULL
            if wanted[i]:
                array = cnp.PyArray_EMPTY(1 + i // 2, shape, cnp.NPY_DOUBLE, 0)
                out[i] = <double*>cnp.PyArray_DATA(array)
                results.append(array)
        self.reserve()
        for start from 0 <= start < shape[0] by self.batch:
            with nogil:
                self.predict(
                    &points[start, 0], min(self.batch, shape[0] - start), out[0], out[1], out[2],
                    out[3],
                )
            for i in range(4):
                if wanted[i]:
                    out[i] += self.batch * (1 if i < 2 else self.dimension)
            PyErr_CheckSignals()
        return results
