"""A warped Gaussian process's likelihood (Snelson, Rasmussen and Ghahramani 2004).

Values u in [0, 1] become log(1 + (exp(bend) - 1) u) / bend, and are then standardised. A positive
bend squeezes the high values, a negative one the low values, and 0 leaves them alone.
"""

cimport cython
from libc.math cimport expm1, fabs, isfinite, log, log1p, sqrt

from mcmc_core.gp.cholesky cimport Buffer
from mcmc_core.gp.posterior cimport Posterior
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport dot

cdef double BEND_STEP = 1e-5  # of the central difference


@cython.final
cdef class WarpedLikelihood(Target):
    """A target over the coordinates of `likelihood`, then the bend, with a normal prior on all.

    `shares` are the values u, and `counts` how often each one's slope enters the Jacobian.
    """

    cdef Target likelihood
    cdef Posterior posterior
    cdef const double[::1] shares, counts, centre
    cdef const double[:, ::1] precision
    cdef Buffer scratch

    def __init__(self, likelihood, shares, counts, centre, precision):
        self.likelihood, self.posterior = likelihood, likelihood.posterior
        self.shares, self.counts, self.centre, self.precision = shares, counts, centre, precision
        Target.__init__(
            self, likelihood.dimension + 1, has_gradient=True, native=True, work=likelihood.work,
            gradient_work=likelihood.gradient_work,
        )
        self.scratch = Buffer(max(self.posterior.count, self.dimension))

    def fork(self, batch):
        return WarpedLikelihood(
            self.likelihood.fork(batch), self.shares, self.counts, self.centre, self.precision
        )

    cdef double warp(self, double bend, double* out) noexcept nogil:
        # Returns the log Jacobian.
        cdef Py_ssize_t i, count = self.posterior.count
        cdef double mean = 0, squares = 0, jacobian = 0, sd
        bend = bend if fabs(bend) > 1e-12 else 1e-12
        cdef double stretch = expm1(bend), log_slope = log(stretch / bend)
        for i in range(count):
            out[i] = log1p(stretch * self.shares[i])
            jacobian += self.counts[i] * (log_slope - out[i])
            out[i] /= bend
            mean += out[i] / count
        for i in range(count):
            squares += (out[i] - mean) ** 2
        sd = sqrt(squares / count)
        for i in range(count):
            out[i] = (out[i] - mean) / sd
        return jacobian - count * log(sd)

    cdef double bend_slope(self, double bend) noexcept nogil:
        # The likelihood's gradient in the warped values is minus the posterior's weights.
        cdef double* warped = self.scratch.data
        cdef double change = self.warp(bend + BEND_STEP, warped)
        change -= dot(self.posterior.weights, warped, self.posterior.count)
        change -= self.warp(bend - BEND_STEP, warped)
        change += dot(self.posterior.weights, warped, self.posterior.count)
        return change / (2 * BEND_STEP)

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j, last = self.dimension - 1
        cdef double* row
        cdef double* gradient
        cdef double* gaps = self.scratch.data
        cdef double bend, value, pull
        for i in range(count):
            row, gradient = points[i].row, points[i].gradient
            bend = row[last]
            value = self.warp(bend, self.posterior.observed)
            self.likelihood.evaluate(points + i, 1)  # which puts its value where the bend was
            value += row[last]
            row[last] = bend
            if gradient != NULL and isfinite(value):
                gradient[last] = self.bend_slope(bend)
            for j in range(self.dimension):
                gaps[j] = row[j] - self.centre[j]
            for j in range(self.dimension):
                pull = dot(&self.precision[j, 0], gaps, self.dimension)
                value -= 0.5 * pull * gaps[j]
                if gradient != NULL:
                    gradient[j] -= pull
            row[self.dimension] = value
        return 0
