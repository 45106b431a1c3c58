# The vector helpers of tiles.h, for modules that are compiled once per instruction set.

from mcmc_core.vector.elementary cimport VECTOR_WIDTH


cdef extern from "mcmc_core/gp/tiles.h" nogil:
    ctypedef double lanes  # VECTOR_WIDTH doubles, with the arithmetic of one
    enum:
        TILE_ROWS
        TILE_COLUMNS
    lanes spread(double x) noexcept
    lanes fused(lanes a, lanes b, lanes c) noexcept
    void multiply_tiles(
        double* c, Py_ssize_t c_row, const double* a, Py_ssize_t a_step, Py_ssize_t a_row,
        const double* b, Py_ssize_t b_step, Py_ssize_t depth, Py_ssize_t columns, int sign,
    ) noexcept
    void substitute_tiles(
        double* c, Py_ssize_t c_row, const double* t, Py_ssize_t t_step, Py_ssize_t t_row,
        Py_ssize_t columns,
    ) noexcept
    void decay(const double* x, double rate, double scale, double* out, Py_ssize_t count) noexcept
    double folded_sine(double x) noexcept
    double turn_sine(double x) noexcept


cdef inline double total(const double* x) noexcept nogil:
    # Of one vector.
    cdef double result = 0
    cdef int i
    for i in range(VECTOR_WIDTH):
        result += x[i]
    return result
