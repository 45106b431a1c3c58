/* The vector type of the interpreter's kernels, and the loops that they share. */
#ifndef MCMC_CORE_LANES_H
#define MCMC_CORE_LANES_H

#include "mcmc_core/vector/elementary.h"
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define VECTOR_BYTES (8 * VECTOR_WIDTH)
#define EACH_LANE for (int j = 0; j < VECTOR_WIDTH; j++)
typedef double vector __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
/* All bits set in the lanes where a comparison holds. Also a vector's bits. */
typedef __typeof__((vector){0} < (vector){0}) mask;
typedef uint64_t unsigned_mask __attribute__((vector_size(VECTOR_BYTES)));

VECTOR_INLINE vector splat(double x) { return x - (vector){0}; }
VECTOR_INLINE vector load(const double* x) { return *(const vector*)x; }
/* One element of an array of either layout; with one lane, it is repeated across the vector. */
VECTOR_INLINE vector get(const double* x, Py_ssize_t i, int lanes) {
    return lanes == 1 ? splat(x[i]) : ((const vector*)x)[i];
}
VECTOR_INLINE void put(double* x, Py_ssize_t i, int lanes, vector value) {
    if (lanes == 1) x[i] = value[0]; else ((vector*)x)[i] = value;
}

#define below(x, y) ((x) < (y))
#define at_most(x, y) ((x) <= (y))
#define same(x, y) ((x) == (y))
#define is_zero(x) ((x) == 0)
#define both_nonzero(x, y) (((x) != 0) & ((y) != 0))
#define is_nan(x) ((x) != (x))
VECTOR_INLINE vector choose(mask m, vector x, vector y) {
    return (vector)((m & (mask)x) | (~m & (mask)y));
}
VECTOR_INLINE vector only(mask m, vector x) { return (vector)(m & (mask)x); }
VECTOR_INLINE vector truth(mask m) { return only(m, splat(1.0)); }
VECTOR_INLINE vector magnitude(vector x) { return (vector)((mask)x & INT64_MAX); }
VECTOR_INLINE vector times_sign(vector x, vector y) {
    return (vector)((mask)x ^ ((mask)y & INT64_MIN));
}
/* These two pass NaN on, as NumPy's do. */
VECTOR_INLINE vector larger(vector x, vector y) { return choose((x >= y) | (x != x), x, y); }
VECTOR_INLINE vector smaller(vector x, vector y) { return choose((x <= y) | (x != x), x, y); }
/* x, with zeros from lane n on. */
VECTOR_INLINE vector leading(vector x, Py_ssize_t n) {
    mask index;
    EACH_LANE index[j] = j;
    return only(index < n, x);
}
VECTOR_INLINE double across(vector x) {
    for (int half = VECTOR_WIDTH / 2; half; half /= 2)
        for (int j = 0; j < half; j++) x[j] += x[j + half];
    return x[0];
}

/* A positive normal number is 2^exponent * mantissa. Any other has an `exponent` of 2047 or more
   (negative, infinite, NaN) or of 0. */
VECTOR_INLINE mask exponent(vector x) { return (mask)((unsigned_mask)x >> 52); }
VECTOR_INLINE vector mantissa(vector x) {
    return (vector)(((mask)x & 0xfffffffffffffLL) | (mask)splat(1.0));
}
/* For integers from 0 to 2^52. */
VECTOR_INLINE vector to_vector(mask n) { return (vector)(n | (mask)splat(0x1p52)) - 0x1p52; }

#ifdef __AVX512F__
#define exponential(x) ((vector)register_exp(x))
#define logarithm(x) ((vector)register_log(x))
#else
#define BY_LANES(function, x) ({ \
    double numbers[VECTOR_WIDTH]; \
    *(vector*)numbers = x; \
    EACH_LANE numbers[j] = function(numbers[j]); \
    load(numbers); })
VECTOR_INLINE vector exponential(vector x) { return BY_LANES(vector_exp, x); }
VECTOR_INLINE vector logarithm(vector x) { return BY_LANES(vector_log, x); }
#endif
VECTOR_INLINE vector logarithm_1p(vector x) {
    /* The second term makes up for the rounding of 1 + x. */
    vector u = 1.0 + x, lost = (x - (u - 1.0)) / u;
    return logarithm(u) + only(lost == lost, lost);
}

#if defined(__AVX512F__)
#define fused(x, y, z) ((vector)_mm512_fmadd_pd(x, y, z))
#define lane_bits(m) ((unsigned)_mm512_movepi64_mask((__m512i)(m)))
#define root(x) ((vector)_mm512_sqrt_pd(x))
#define round_down(x) ((vector)_mm512_floor_pd(x))
#define HAS_FUSED 1
#elif defined(__AVX2__)
#define fused(x, y, z) ((vector)_mm256_fmadd_pd(x, y, z))
#define lane_bits(m) ((unsigned)_mm256_movemask_pd((__m256d)(m)))
#define root(x) ((vector)_mm256_sqrt_pd(x))
#define round_down(x) ((vector)_mm256_floor_pd(x))
#define HAS_FUSED 1
#else
#define fused(x, y, z) ((x) * (y) + (z))
VECTOR_INLINE unsigned lane_bits(mask m) { return (m[0] & 1) | (m[1] & 2); }
VECTOR_INLINE vector root(vector x) { return (vector){sqrt(x[0]), sqrt(x[1])}; }
VECTOR_INLINE vector round_down(vector x) { return (vector){floor(x[0]), floor(x[1])}; }
#define HAS_FUSED 0
#endif

/* exp(x^2) erfc(x) for x >= 0, to 1e-15. Times x + 4, it is smooth in t = (x - 4) / (x + 4): see
   Shepherd and Laframboise (1981). The polynomial interpolates that at 22 Chebyshev points. */
VECTOR_INLINE vector scaled_tail(vector x) {
    static const double terms[] = {
        2.84577746713224e-10, -8.623492880969132e-09, 7.231975946692043e-10, 1.0670130275362857e-07,
        -7.574212784148622e-08, -8.223652366675742e-07, 1.4246600917926605e-06,
        4.674603923675233e-06, -1.886125175868638e-05, -3.624661258673423e-06,
        0.0001768129723057041, -0.00045505626172326444, -0.0002809589027232773, 0.00611205641582098,
        -0.02637005333530504, 0.07638151481492944, -0.17401093724027128, 0.33085158788403357,
        -0.5408538313132265, 0.773208702265087, -0.9765487290808821, 1.0959956610004917};
    vector r = 1.0 / (x + 4.0), t = 1.0 - 8.0 * r, odd = splat(terms[0]), even = splat(terms[1]);
    for (int k = 2; k < 22; k += 2)
        odd = fused(odd, t * t, splat(terms[k])), even = fused(even, t * t, splat(terms[k + 1]));
    return fused(odd, t, even) * r;
}

/* The loops. `value` is an expression in the operands' current vectors, a, b and c, or for
   each_double in the first operand's current number, x. */
#define OPERANDS(step) \
    const char *at_a = (char*)step->a, *at_b = (char*)step->b, *at_c = (char*)step->c; \
    const size_t by_a = step->strides[0], by_b = step->strides[1], by_c = step->strides[2]
#define NEXT(value) ({ \
    __attribute__((unused)) vector a = *(vector*)at_a, b = *(vector*)at_b, c = *(vector*)at_c; \
    at_a += by_a, at_b += by_b, at_c += by_c; \
    value; })

/* The steps of a scalar loop have one vector each, and need none of the loop's preparations. */
#define each(step, value) ({ \
    vector* to = (vector*)step->out; \
    Py_ssize_t left = step->count; \
    if (__builtin_expect(left == 1, 1)) { \
        OPERANDS(step); \
        *to = NEXT(value); \
    } else { \
        OPERANDS(step); \
        if (left & 1) *to++ = NEXT(value); \
        for (left >>= 1; left; left--, to += 2) { \
            vector one = NEXT(value), two = NEXT(value); \
            to[0] = one, to[1] = two; \
        } \
    } \
    0; })

#define each_double(step, value) ({ \
    const double* from = step->a; \
    double* to = step->out; \
    Py_ssize_t n = step->count * VECTOR_WIDTH; \
    _Pragma("GCC ivdep") for (Py_ssize_t i = 0; i < n; i++) { double x = from[i]; to[i] = value; } \
    0; })

/* Adds a vector of partial sums to a step's result. */
#define add_to_result(step, sums) ({ \
    vector result = sums; \
    if (step->lanes == 1) result = splat(across(result)); \
    *(vector*)step->out += result; \
    0; })

/* `count` is in elements. Four sums hide the latency of an addition. */
#define summed(step, value) ({ \
    OPERANDS(step); \
    size_t n = step->count * step->lanes, left = n / VECTOR_WIDTH; \
    vector s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0}; \
    for (; left >= 4; left -= 4) \
        s0 += NEXT(value), s1 += NEXT(value), s2 += NEXT(value), s3 += NEXT(value); \
    for (; left; left--) s0 += NEXT(value); \
    if (n % VECTOR_WIDTH) s1 += leading(NEXT(value), n % VECTOR_WIDTH); \
    add_to_result(step, (s0 + s1) + (s2 + s3)); })

#endif
