# Choosing among, and summing over, a few weighted alternatives.

from libc.math cimport INFINITY, exp, log

from mcmc_core.random cimport Stream, uniform


cdef inline Py_ssize_t choose(Stream* stream, const double* weights, Py_ssize_t n) noexcept nogil:
    # The weights sum to 1.
    cdef Py_ssize_t k, chosen = 0
    cdef double left = uniform(stream) if n > 1 else 0
    for k in range(n - 1):
        left -= weights[k]
        chosen += left > 0
    return chosen


cdef inline double normalise(double* terms, Py_ssize_t n) noexcept nogil:
    # Turn log weights into weights that sum to 1, and return the log of their sum.
    cdef Py_ssize_t k
    cdef double top = terms[0], total = 0
    for k in range(1, n):
        top = max(top, terms[k])
    if n == 1 or top == -INFINITY:
        terms[0] = 1
        return top
    for k in range(n):
        # Below exp(-38) a term is lost in the rounding of the sum.
        terms[k] = 1 if terms[k] == top else 0 if terms[k] < top - 38 else exp(terms[k] - top)
        total += terms[k]
    for k in range(n):
        terms[k] /= total
    return top if total == 1 else top + log(total)
