# The proposal contract: a new point and its Hastings ratio, and optionally a density. A proposal
# holds only constants, so one serves every chain and thread; what varies is in the chain's Move.

from mcmc_core.random cimport Stream

ctypedef struct Move:
    Stream* stream
    const double* current
    double* proposed
    double* scratch       # `Proposal.scratch` doubles
    Py_ssize_t choice     # which component of a mixture proposed
    double log_ratio      # log q(current | proposed) - log q(proposed | current)
    # The log density of the independent part of the outermost proposal at each point, or NaN
    # where it is not known. It is carried over from the move that led to `current`.
    double at_current, at_proposed


cdef class Proposal:
    cdef readonly Py_ssize_t dimension, scratch
    cdef readonly bint has_density  # `log_density` is a normalised density over all coordinates
    cdef readonly bint independent  # ... that ignores the origin
    cdef readonly bint symmetric    # ... or that is the same in both directions
    cdef readonly bint native       # never enters Python
    cdef readonly double work       # nominal nanoseconds for a draw or a density

    # Fill in `move.proposed`. A proposal without a density also sets `move.log_ratio`.
    cdef int draw(self, Move* move) except -1 nogil
    cdef double log_density(
        self, const double* point, const double* origin, double* scratch
    ) except? 1e308 nogil
    # Fill in `move.proposed` and `move.log_ratio`.
    cdef int propose(self, Move* move) except -1 nogil
