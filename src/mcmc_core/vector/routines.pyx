# Compiled once per instruction set.
"""Array routines at the processor's vector width."""

from mcmc_core.vector.elementary cimport multiply_add, vector_exp, vector_log

cdef enum:
    PARTIAL_SUMS = 16


cdef void exp_array(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = vector_exp(x[i])


cdef void log_array(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = vector_log(x[i])


cdef double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    cdef double[PARTIAL_SUMS] partial
    cdef double total = 0
    cdef Py_ssize_t i, j, blocks = n // PARTIAL_SUMS
    if blocks:
        for j in range(PARTIAL_SUMS):
            partial[j] = x[j] * y[j]
        for i in range(1, blocks):
            for j in range(PARTIAL_SUMS):
                partial[j] = multiply_add(
                    x[i * PARTIAL_SUMS + j], y[i * PARTIAL_SUMS + j], partial[j]
                )
        for j in range(4):
            total += (partial[j] + partial[j + 8]) + (partial[j + 4] + partial[j + 12])
    for i in range(blocks * PARTIAL_SUMS, n):
        total = multiply_add(x[i], y[i], total)
    return total


cdef void add_scaled(double factor, const double* x, double* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] = multiply_add(factor, x[i], y[i])


cdef inline void add_columns(
    const double* weights, const double* matrix, double* y, Py_ssize_t rows, Py_ssize_t stride,
    int columns,
) noexcept nogil:
    # `columns` is a constant at each call, so the sums stay in registers.
    cdef double[32] total
    cdef Py_ssize_t i, j
    for j in range(columns):
        total[j] = y[j]
    for i in range(rows):
        for j in range(columns):
            total[j] = multiply_add(weights[i], matrix[i * stride + j], total[j])
    for j in range(columns):
        y[j] = total[j]


cdef void add_rows(
    const double* weights, const double* matrix, double* y, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + 32 <= n:
        add_columns(weights, matrix + j, y + j, rows, n, 32)
        j += 32
    while j + 8 <= n:
        add_columns(weights, matrix + j, y + j, rows, n, 8)
        j += 8
    while j + 2 <= n:
        add_columns(weights, matrix + j, y + j, rows, n, 2)
        j += 2
    if j < n:
        add_columns(weights, matrix + j, y + j, rows, n, 1)


def exp_and_log(const double[::1] x, double[::1] exponentials, double[::1] logarithms):
    """Fill in both functions of `x`, so that they can be compared with NumPy's."""
    exp_array(&x[0], &exponentials[0], x.shape[0])
    log_array(&x[0], &logarithms[0], x.shape[0])
