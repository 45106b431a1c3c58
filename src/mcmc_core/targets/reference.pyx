"""A broad, normalised density that can be drawn from exactly."""

from libc.math cimport exp, fabs, log, sqrt, tanh

from mcmc_core.random cimport normal, standard_gamma, uniform
from mcmc_core.target cimport Point


cdef class BroadTarget(Target):
    """Independent Student-t coordinates with 4 degrees of freedom.

    One whose scale is 0 is logistic instead, which is uniform on the interval that it maps to.
    """

    def __init__(self, centres, scales):
        work = 8 * len(centres)
        super().__init__(
            len(centres), has_gradient=True, native=True, work=work, gradient_work=work
        )
        self.centres, self.scales = centres, scales
        self.log_constant = sum([log(3 / (8 * scale)) for scale in scales if scale])

    cdef void draw(self, Stream* stream, double* position) noexcept nogil:
        cdef Py_ssize_t j
        cdef double x
        for j in range(self.dimension):
            if self.scales[j]:
                x = normal(stream) * sqrt(2 / standard_gamma(stream, 2))
                position[j] = self.centres[j] + self.scales[j] * x
            else:
                x = uniform(stream)
                position[j] = log(x / (1 - x))

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef double x, value, heavy, light  # products, so that a point takes few logarithms
        for i in range(count):
            value, heavy, light = self.log_constant, 1, 1
            for j in range(self.dimension):
                x = points[i].row[j]
                if self.scales[j]:
                    x = (x - self.centres[j]) / self.scales[j]
                    heavy *= 1 + 0.25 * x * x
                else:
                    value, light = value - fabs(x), light * (1 + exp(-fabs(x)))
                if heavy * light > 1e30 or j == self.dimension - 1:
                    value, heavy, light = value - 2.5 * log(heavy) - 2 * log(light), 1, 1
                if points[i].gradient != NULL:
                    points[i].gradient[j] = (
                        -5 * x / ((4 + x * x) * self.scales[j]) if self.scales[j] else -tanh(x / 2)
                    )
            points[i].row[self.dimension] = value
        return 0
