"""The sums over groups in the conjugate marginal likelihoods."""

from libc.math cimport lgamma, log, log1p

from mcmc_core.vector.routines cimport dot, log_array

cdef enum:
    CHUNK = 256


cdef class Terms:
    """Numbers `x`, each with a weight `w`."""

    cdef const double[::1] x, w

    def __init__(self, x, w):
        self.x, self.w = x, w
        if len(x) != len(w):
            raise ValueError("expected a weight for each number")

    def log1p(self, double factor, double shift):
        """The sum of (w + shift) log(1 + factor x)."""
        cdef double[CHUNK] sums, logs, weights
        cdef Py_ssize_t i, count, start = 0
        cdef double lost, total = 0
        cdef const double* x
        cdef const double* w
        while start < self.x.shape[0]:
            count = min(<Py_ssize_t>CHUNK, self.x.shape[0] - start)
            x, w = &self.x[start], &self.w[start]
            for i in range(count):
                sums[i] = 1 + factor * x[i]
            log_array(sums, logs, count)
            for i in range(count):
                lost = factor * x[i] - (sums[i] - 1)  # to rounding, which matters only near 1
                logs[i] += lost if sums[i] < 2 else 0
                weights[i] = w[i] + shift
            total += dot(weights, logs, count)
            start += count
        return total

    def moments(self, double centre, double spread, bint with_logs=False):
        """The sums of (x - centre)^k / (1 / w + spread), for k of 0, 1 and 2.

        A fourth is that of log(1 + spread w), if it is asked for.
        """
        cdef double[CHUNK] widths, weights, offsets, pulls
        cdef double total = 0, first = 0, second = 0, logs = 0
        cdef Py_ssize_t i, count, start = 0
        cdef const double* x
        cdef const double* w
        while start < self.x.shape[0]:
            count = min(<Py_ssize_t>CHUNK, self.x.shape[0] - start)
            x, w = &self.x[start], &self.w[start]
            for i in range(count):
                widths[i] = 1 + spread * w[i]
                weights[i], offsets[i] = w[i] / widths[i], x[i] - centre
                pulls[i] = weights[i] * offsets[i]
            total += dot(weights, ONES, count)
            first += dot(pulls, ONES, count)
            second += dot(pulls, offsets, count)
            if with_logs:
                log_array(widths, pulls, count)
                logs += dot(pulls, ONES, count)
            start += count
        return total, first, second, logs

    def log_rising(self, double a):
        """The sum of w log(a (a + 1) ... (a + x - 1) / a^x)."""
        cdef Py_ssize_t i
        cdef double k, term, total = 0, log_a = log(a), first = lgamma(a) if a < 100 else tail(a)
        for i in range(self.x.shape[0]):
            k = self.x[i]
            if a < 100:
                term = lgamma(a + k) - k * log_a
            else:  # Stirling's series, because the difference loses every digit as `a` grows
                term = (a + k - 0.5) * log1p(k / a) - k + tail(a + k)
            total += self.w[i] * (term - first)
        return total


cdef inline double tail(double z) noexcept:
    return (1.0 / 12 - 1 / (360 * z * z)) / z


cdef double[CHUNK] ONES = [1] * 256
