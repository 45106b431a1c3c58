# Compiled once per instruction set.
"""The loops of dense state reduction; `fastmcmc.finite.stationary` explains the method."""

from libc.math cimport frexp, ilogb, ldexp

cdef double SMALLEST_EXIT = 1e-290  # leaves room to divide a sum of probabilities by it


cdef inline void add_scaled(double factor, const double* x, double* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if factor != 0:  # as most are, where the states come from a sparse matrix
        for i in range(n):
            y[i] += factor * x[i]


def remove_states(double[:, ::1] rates, double[::1] exits, Py_ssize_t low, Py_ssize_t high):
    """Remove states high - 1 down to low, leaving the update of `rates[:low, :low]` to the caller.

    Returns a state whose chance of leaving underflows, if there is one.
    """
    cdef Py_ssize_t state, i
    cdef double total
    cdef double* row
    for state in range(high - 1, low - 1, -1):
        row, total = &rates[state, 0], 0
        for i in range(state):
            total += row[i]
        if total < SMALLEST_EXIT:
            return state
        exits[state] = total
        for i in range(state):
            row[i] /= total
        for i in range(low, state):
            add_scaled(rates[i, state], row, &rates[i, 0], state)
    for state in range(high - 1, low, -1):
        for i in range(low):
            add_scaled(rates[i, state], &rates[state, low], &rates[i, low], state - low)
    return None


def restore_states(
    const double[:, ::1] inflows, const double[::1] exits, double[::1] weights, int[::1] powers
):
    """Extend the stationary `weights * 2**powers` to the last states, which had been removed.

    Each has a row of `inflows`. Plain floats would lose a mode beyond a deep valley.
    """
    cdef Py_ssize_t state, i, known = weights.shape[0] - inflows.shape[0]
    cdef double total, term
    cdef int power, shift
    for state in range(known, weights.shape[0]):
        total, power = 0, 0
        for i in range(state):
            term = weights[i] * inflows[state - known, i]
            if powers[i] == power or term == 0:
                total += term
            elif total == 0 or powers[i] + ilogb(term) > power + ilogb(total):
                total, power = ldexp(total, power - powers[i]) + term, powers[i]
            else:
                total += ldexp(term, powers[i] - power)
        total /= exits[state]
        if not 1e-9 < total < 1e9:
            total = frexp(total, &shift)
            power += shift
        weights[state], powers[state] = total, power
