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


cdef inline double exponentiate(double* terms, Py_ssize_t n, double* top) noexcept nogil:
    # Turn log weights into weights relative to the largest, `top`, and return their sum.
    cdef Py_ssize_t k, other, best = 0
    cdef double total = 1
    for k in range(1, n):
        best = k if terms[k] > terms[best] else best
    top[0] = terms[best]
    # Visiting the others by arithmetic, not by a test, spares a branch that cannot be predicted.
    for other in range(n - 1):
        k = other + (other >= best)
        terms[k] = exp(terms[k] - top[0]) if terms[k] > -INFINITY else 0
        total += terms[k]
    terms[best] = 1
    return total


cdef inline double log_sum(double* terms, Py_ssize_t n) noexcept nogil:
    # The log of the sum of exp(terms), which are overwritten.
    cdef double top, total = exponentiate(terms, n, &top)
    return top + log(total)


cdef inline double normalise(double* terms, Py_ssize_t n) noexcept nogil:
    # Turn log weights into weights that sum to 1, and return the log of their sum.
    cdef Py_ssize_t k
    cdef double top, total = exponentiate(terms, n, &top)
    if n == 1:
        return top
    for k in range(n):
        terms[k] /= total
    return top + log(total)
