# The smooth map from the free coordinates that kernels move in to constrained parameters.

cdef enum Kind:
    FREE       # x = u, with any bounds as walls
    INTEGER    # x = u rounded, with any bounds as walls
    ABOVE      # x = low + exp(u)
    BELOW      # x = high - exp(u)
    BETWEEN    # x = low + (high - low) / (1 + exp(-u))
    INCREMENT  # x = the previous x + exp(u)
    SIMPLEX    # `size` parameters that sum to 1, from size - 1 coordinates

ctypedef struct Piece:
    Kind kind
    Py_ssize_t size
    double low, high


cdef class Transform:
    cdef readonly Py_ssize_t dimension, size  # of the free and of the constrained vector
    cdef Piece* pieces
    cdef Py_ssize_t count
    cdef unsigned char[::1] storage
    cdef double log_widths

    # Returns the log Jacobian, or -inf if `x` is not strictly allowed. `scratch`, of `size`
    # doubles, is left as `pull_back` needs it.
    cdef double forward(self, const double* u, double* x, double* scratch) noexcept nogil
    cdef void inverse(self, const double* x, double* u) noexcept nogil
    # From the gradient in x to the gradient in u, with that of the log Jacobian added.
    cdef void pull_back(
        self, const double* u, const double* scratch, const double* outer, double* gradient
    ) noexcept nogil
