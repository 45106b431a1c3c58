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
        cdef double x, value
        for i in range(count):
            value = self.log_constant
            for j in range(self.dimension):
                x = points[i].row[j]
                if self.scales[j]:
                    x = (x - self.centres[j]) / self.scales[j]
                    value -= 2.5 * log(1 + 0.25 * x * x)
                else:
                    value -= fabs(x) + 2 * log(1 + exp(-fabs(x)))
                if points[i].gradient != NULL:
                    points[i].gradient[j] = (
                        -5 * x / ((4 + x * x) * self.scales[j]) if self.scales[j] else -tanh(x / 2)
                    )
            points[i].row[self.dimension] = value
        return 0
