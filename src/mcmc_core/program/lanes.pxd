# See lanes.h. Cython takes the two vector types for numbers, which gives them their operators.

from mcmc_core.program.step cimport Step

cdef extern from "mcmc_core/program/lanes.h" nogil:
    ctypedef double vector
    ctypedef long mask
    ctypedef void inlined "__attribute__((always_inline)) void"
    enum: HAS_FUSED

    vector splat(double x) noexcept
    vector load(const double* x) noexcept
    vector get(const double* x, Py_ssize_t i, int lanes) noexcept
    void put(double* x, Py_ssize_t i, int lanes, vector value) noexcept

    mask below(vector x, vector y) noexcept
    mask at_most(vector x, vector y) noexcept
    mask same(vector x, vector y) noexcept
    mask is_zero(vector x) noexcept
    mask both_nonzero(vector x, vector y) noexcept
    mask is_nan(vector x) noexcept
    unsigned int lane_bits(mask m) noexcept
    vector choose(mask m, vector x, vector y) noexcept
    vector only(mask m, vector x) noexcept
    vector truth(mask m) noexcept
    vector leading(vector x, Py_ssize_t n) noexcept

    vector magnitude(vector x) noexcept
    vector times_sign(vector x, vector y) noexcept
    vector larger(vector x, vector y) noexcept
    vector smaller(vector x, vector y) noexcept
    vector fused(vector x, vector y, vector z) noexcept
    vector exponential(vector x) noexcept
    vector logarithm(vector x) noexcept
    vector logarithm_1p(vector x) noexcept
    vector scaled_tail(vector x) noexcept
    vector root(vector x) noexcept
    vector round_down(vector x) noexcept
    double across(vector x) noexcept
    mask exponent(vector x) noexcept
    vector mantissa(vector x) noexcept
    vector to_vector(mask n) noexcept

    # These exist only inside the last argument of the loops below.
    vector a, b, c
    double x
    int each(Step* step, vector value) noexcept
    int each_double(Step* step, double value) noexcept
    int summed(Step* step, vector value) noexcept
    int add_to_result(Step* step, vector sums) noexcept
