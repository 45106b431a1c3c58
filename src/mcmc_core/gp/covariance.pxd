# A covariance function: a tree of sums and products, evaluated one row of a matrix at a time.
#
# Its hyperparameters are `values`. With m input columns, each leaf owns a run of them:
#   constant             variance
#   linear               m variances, m origins
#   periodic             variance, m length scales, m periods
#   rational quadratic   variance, m length scales, alpha
#   the others           variance, m length scales

cimport cython

from mcmc_core.gp.cholesky cimport Buffer, padded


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


cdef inline void transpose(
    const double* points, Py_ssize_t count, Py_ssize_t dimension, double* inputs
) noexcept nogil:
    # To shape (dimension, padded count). The padding repeats a real point: its covariances are
    # finite, so zero weights kill them.
    cdef Py_ssize_t i, d, size = padded(count)
    for i in range(size):
        for d in range(dimension):
            inputs[d * size + i] = points[min(i, count - 1) * dimension + d]


@cython.final
cdef class Covariance:
    cdef readonly Py_ssize_t slots, node_count, column_count
    cdef readonly bint is_stationary
    cdef readonly tuple description  # the bytes of `nodes` and of `columns`, and `slots`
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
    # k(point, point) for the function at a node; the whole one is the last.
    cdef double variance_at(self, const double* point, Py_ssize_t index) noexcept nogil
    # k(point, other j) for j < count, a multiple of PADDING up to the capacity. Input d of other j
    # is others[d * stride + j]. The result lasts until the next call.
    cdef const double* row(
        self, const double* point, const double* others, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil
    # The upper triangle among `count` points, whose transpose is `inputs`. Returns the mean of its
    # diagonal.
    cdef double fill_triangle(
        self, const double* points, const double* inputs, Py_ssize_t count, Py_ssize_t dimension,
        double* matrix, Py_ssize_t stride,
    ) noexcept nogil
    # Differentiate the last row's dot product with `weights`. With `point_gradient`, the gradient
    # in the point is added to that. With NULL, the one in the log values is added to running sums.
    cdef void differentiate(self, const double* weights, double* point_gradient) noexcept nogil
    # Take the running sum of one slot, which starts again from zero.
    cdef double take_sum(self, Py_ssize_t slot) noexcept nogil

    cdef double* scratch(self, Py_ssize_t node, Py_ssize_t which) noexcept nogil
    cdef const double* slope(self, Py_ssize_t node) noexcept nogil
    cdef void fill_leaf(self, Py_ssize_t index) noexcept nogil
    cdef void add_value_gradient(self, Py_ssize_t index, const double* weights) noexcept nogil
    cdef void add_point_gradient(
        self, Py_ssize_t index, const double* weights, double* gradient
    ) noexcept nogil
