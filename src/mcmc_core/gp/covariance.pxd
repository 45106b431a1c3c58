# A covariance function: a tree of sums and products, evaluated one row of a matrix at a time.
#
# Its hyperparameters are `values`. With m input columns, each leaf owns a run of them:
#   constant             variance
#   linear               m variances, m origins
#   periodic             variance, m length scales, m periods
#   rational quadratic   variance, m length scales, alpha
#   the others           variance, m length scales

cimport cython

from mcmc_core.gp.cholesky cimport Buffer


cpdef enum Kind:
    SUM
    PRODUCT
    CONSTANT
    LINEAR
    PERIODIC
    SQUARED_EXPONENTIAL
    MATERN12
    MATERN32
    MATERN52
    RATIONAL_QUADRATIC


# Children come before their parent. A branch has nodes `first` and `second`. A leaf has the input
# columns `columns[first:second]`, and its values start at `slot`.
ctypedef struct Node:
    Py_ssize_t kind, first, second, slot


@cython.final
cdef class Covariance:
    cdef readonly Py_ssize_t slots, node_count, column_count
    cdef readonly object description  # the arguments that make another one
    cdef const Node* nodes
    cdef const Py_ssize_t* columns
    cdef Buffer memory
    cdef Py_ssize_t capacity
    cdef double* values
    cdef double* reciprocals
    cdef double* sums
    cdef double* rows
    # The arguments of the last `row`.
    cdef const double* point
    cdef const double* others
    cdef Py_ssize_t stride, count

    cdef void set_values(self, const double* values) noexcept nogil
    # k(point, other j) for j < count, a multiple of PADDING up to the capacity. Input d of other j
    # is others[d * stride + j]. The result lasts until the next call.
    cdef const double* row(
        self, const double* point, const double* others, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil
    # Differentiate the last row's dot product with `weights`. With `point_gradient`, the gradient
    # in the point is added to that. With NULL, the one in the log values is added to running sums.
    cdef void differentiate(self, const double* weights, double* point_gradient) noexcept nogil
    # Take the running sum of one slot, which starts again from zero.
    cdef double take_sum(self, Py_ssize_t slot) noexcept nogil

    cdef double* scratch(self, Py_ssize_t node, Py_ssize_t which) noexcept nogil
    cdef void fill_leaf(self, Py_ssize_t index) noexcept nogil
    cdef void add_value_gradient(self, Py_ssize_t index, const double* weights) noexcept nogil
    cdef void add_point_gradient(
        self, Py_ssize_t index, const double* weights, double* gradient
    ) noexcept nogil
