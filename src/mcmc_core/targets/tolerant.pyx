"""A target for searches, which probe far from where the function was meant to work."""

from libc.math cimport INFINITY, NAN, isfinite, isnan

from mcmc_core.target cimport Point, Target


cdef class TolerantTarget(Target):
    """Gives -inf where `inner` gives NaN or +inf, or raises anything but a `fatal` type."""

    cdef Target inner
    cdef tuple fatal

    def __init__(self, Target inner, fatal=()):
        super().__init__(
            inner.dimension, outputs=inner.width - inner.dimension - 1,
            has_gradient=inner.has_gradient, native=inner.native, lanes=inner.lanes,
            work=inner.work, gradient_work=inner.gradient_work,
        )
        self.inner, self.fatal = inner, tuple(fatal)

    def fork(self, batch):
        return TolerantTarget(self.inner.fork(batch), self.fatal)

    cdef bint attempt(self, Point* points, Py_ssize_t count) except -1:
        try:
            with nogil:
                self.inner.evaluate(points, count)
        except self.fatal:
            raise
        except Exception:
            return False
        return True

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, d = self.dimension
        for i in range(count):
            points[i].row[d] = NAN
        with gil:
            if not self.attempt(points, count):
                for i in range(count):
                    # Only a point without a gradient is sure to be complete once it has a value.
                    if isnan(points[i].row[d]) or points[i].gradient != NULL:
                        if count == 1 or not self.attempt(points + i, 1):
                            points[i].row[d] = NAN
        for i in range(count):
            if not isfinite(points[i].row[d]):
                points[i].row[d] = -INFINITY
        return 0
