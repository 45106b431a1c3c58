# Draws of `count` integers from a table of log weights, which has `values` entries for each.

from libc.math cimport INFINITY

from mcmc_core.random cimport Stream, uniform
from mcmc_core.vector.routines cimport exp_array


cdef inline Py_ssize_t cumulate(
    double* logs, double* totals, Py_ssize_t count, Py_ssize_t values
) noexcept nogil:
    """Take each row's largest from `logs`, and write its running sums of weights to `totals`.

    Returns the first row that is not a distribution, or -1.
    """
    cdef Py_ssize_t j, k
    cdef double top, total
    for j in range(count):
        top = -INFINITY
        for k in range(j * values, (j + 1) * values):
            top = max(top, logs[k])
        for k in range(j * values, (j + 1) * values):
            logs[k] -= top
    exp_array(logs, totals, count * values)
    for j in range(count):
        total = 0
        for k in range(j * values, (j + 1) * values):
            total += totals[k]
            totals[k] = total
        if not total > 0:
            return j
    return -1


cdef inline Py_ssize_t pick(Stream* stream, const double* totals, Py_ssize_t values) noexcept nogil:
    """A place in one row."""
    cdef Py_ssize_t k, below = 0
    cdef double level = uniform(stream) * totals[values - 1]
    for k in range(values - 1):
        below += totals[k] < level
    return below
