"""The loops of dense state reduction; `fastmcmc.finite.stationary` explains the method."""

from mcmc_core.vector.routines cimport add_scaled, dot

cdef double SMALLEST_EXIT = 1e-290  # leaves room to divide a sum of probabilities by it


def remove_states(double[:, ::1] rates, double[::1] exits, Py_ssize_t low, Py_ssize_t high):
    """Remove states high - 1 down to low, leaving the update of `rates[:low, :low]` to the caller.

    Returns a state whose chance of leaving underflows, if there is one.
    """
    cdef Py_ssize_t state, i
    cdef double total
    for state in range(high - 1, low - 1, -1):
        total = 0
        for i in range(state):
            total += rates[state, i]
        if total < SMALLEST_EXIT:
            return state
        exits[state] = total
        for i in range(state):
            rates[state, i] /= total
        for i in range(low, state):
            add_scaled(rates[i, state], &rates[state, 0], &rates[i, 0], state)
    for state in range(high - 1, low, -1):
        for i in range(low):
            add_scaled(rates[i, state], &rates[state, low], &rates[i, low], state - low)
    return None


def restore_states(const double[:, ::1] inflows, const double[::1] exits, double[::1] weights):
    """Fill in stationary `weights`, from the transposed rates once all states but 0 are removed."""
    cdef Py_ssize_t state, i
    weights[0] = 1
    for state in range(1, weights.shape[0]):
        weights[state] = dot(&weights[0], &inflows[state, 0], state) / exits[state]
        if weights[state] > 1:  # the largest stays at 1, so that none overflows
            for i in range(state + 1):
                weights[i] /= weights[state]
