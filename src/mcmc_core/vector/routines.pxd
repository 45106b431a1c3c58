# Array routines at the processor's vector width, callable from any module. Each result depends on
# its inputs alone, never on alignment or on a thread count, as a BLAS call's may.

cdef void exp_array(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef void log_array(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil
# y += factor * x
cdef void add_scaled(double factor, const double* x, double* y, Py_ssize_t n) noexcept nogil
# y += weights @ matrix, for a C-ordered matrix of shape (rows, n)
cdef void add_rows(
    const double* weights, const double* matrix, double* y, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil
