from libc.stdint cimport int32_t, int64_t


cdef class Rows:
    # Row i of a square matrix has weight[k] in column target[k], for start[i] <= k < start[i + 1].
    # Its columns ascend. The three arrays own that memory.
    cdef readonly Py_ssize_t size
    cdef readonly object starts, targets, weights
    cdef const int64_t* start
    cdef const int32_t* target
    cdef const double* weight

    cdef Py_ssize_t explore(
        self, Py_ssize_t root, const double* usable, int32_t* depth, int32_t* order
    ) noexcept
