/* Register tiles: the two matrix steps that cholesky.pyx is made of, and the vector type and
   elementary functions of covariance.pyx. */
#ifndef MCMC_CORE_GP_TILES_H
#define MCMC_CORE_GP_TILES_H

#include <stddef.h>

#include "mcmc_core/vector/elementary.h"

typedef double lanes __attribute__((vector_size(8 * VECTOR_WIDTH), aligned(8), may_alias));

/* A tile's sums fill three quarters of the vector registers. */
#define TILE_ROWS (VECTOR_WIDTH == 8 ? 8 : 4)
#define TILE_COLUMNS (3 * VECTOR_WIDTH)
#define UNROLLED _Pragma("GCC unroll 8")

VECTOR_INLINE lanes spread(double x) { return x - (lanes){0}; }

#ifdef __FMA__
#include <immintrin.h>
#endif
VECTOR_INLINE lanes fused(lanes a, lanes b, lanes c) {
#if VECTOR_WIDTH == 8
    return _mm512_fmadd_pd(a, b, c);
#elif VECTOR_WIDTH == 4
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

/* c[r, j] += sign times the sum over k < depth of a[k * a_step + r * a_row] * b[k * b_step + j];
   a sign of 0 assigns the sum. Terms join c one by one, so the rounding does not depend on how a
   sum is cut up. */
VECTOR_INLINE void tile(
    double* c, ptrdiff_t c_row, const double* a, ptrdiff_t a_step, ptrdiff_t a_row,
    const double* b, ptrdiff_t b_step, ptrdiff_t depth, int sign, int vectors
) {
    lanes sums[TILE_ROWS][3], flip = spread(sign < 0 ? -1 : 1);
    UNROLLED for (int r = 0; r < TILE_ROWS; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[r][v] = flip * (sign ? ((lanes*)(c + r * c_row))[v] : spread(0));
    for (; depth > 0; depth--, a += a_step, b += b_step) {
        UNROLLED for (int v = 0; v < vectors * VECTOR_WIDTH; v += 8)
            __builtin_prefetch(b + 8 * b_step + v);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++)
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] = fused(spread(a[r * a_row]), ((const lanes*)b)[v], sums[r][v]);
    }
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        lanes* row = (lanes*)(c + r * c_row);
        UNROLLED for (int v = 0; v < vectors; v++) row[v] = flip * sums[r][v];
    }
}

/* The same for TILE_ROWS rows of any whole number of vectors. */
static inline void multiply_tiles(
    double* c, ptrdiff_t c_row, const double* a, ptrdiff_t a_step, ptrdiff_t a_row,
    const double* b, ptrdiff_t b_step, ptrdiff_t depth, ptrdiff_t columns, int sign
) {
    for (; columns >= TILE_COLUMNS; columns -= TILE_COLUMNS, b += TILE_COLUMNS, c += TILE_COLUMNS)
        if (a_row == 1) tile(c, c_row, a, a_step, 1, b, b_step, depth, sign, 3);
        else tile(c, c_row, a, a_step, a_row, b, b_step, depth, sign, 3);
    if (columns > VECTOR_WIDTH) tile(c, c_row, a, a_step, a_row, b, b_step, depth, sign, 2);
    else if (columns) tile(c, c_row, a, a_step, a_row, b, b_step, depth, sign, 1);
}

/* Forward substitution in TILE_ROWS rows of c, by the triangle t[k * t_step + r * t_row], k <= r. */
static inline void substitute_tiles(
    double* c, ptrdiff_t c_row, const double* t, ptrdiff_t t_step, ptrdiff_t t_row,
    ptrdiff_t columns
) {
    double reciprocal[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) reciprocal[r] = 1 / t[r * (t_step + t_row)];
    for (; columns > 0; columns -= VECTOR_WIDTH, c += VECTOR_WIDTH) {
        lanes solved[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            lanes rest = -*(lanes*)(c + r * c_row);
            UNROLLED for (int k = 0; k < r; k++)
                rest = fused(spread(t[k * t_step + r * t_row]), solved[k], rest);
            *(lanes*)(c + r * c_row) = solved[r] = -rest * reciprocal[r];
        }
    }
}

/* scale * exp(-rate x) for a whole number of vectors. The exponential is cut to zero below 1e-100,
   because subnormal numbers slow a factorisation down. */
#define LONGEST_DECAY 230.0
static inline void decay(const double* x, double rate, double scale, double* out, ptrdiff_t count) {
#if VECTOR_WIDTH == 8
    for (ptrdiff_t j = 0; j < count; j += 8) {
        lanes power = *(const lanes*)(x + j) * -rate, least = spread(-LONGEST_DECAY);
        __mmask8 kept = _mm512_cmp_pd_mask(power, least, _CMP_NLT_UQ);
        *(lanes*)(out + j) =
            _mm512_maskz_mul_pd(kept, spread(scale), register_exp(_mm512_max_pd(least, power)));
    }
#else
    for (ptrdiff_t j = 0; j < count; j++) {
        double power = x[j] * -rate;
        double value = scale * vector_exp(power < -LONGEST_DECAY ? -LONGEST_DECAY : power);
        out[j] = power < -LONGEST_DECAY ? 0.0 : value;
    }
#endif
}

/* sin(pi x), up to its sign, which is right when |x| <= 1/2. */
VECTOR_INLINE double folded_sine(double x) {
    double t = M_PI * (x - __builtin_rint(x)), square = t * t, series = 1.0;
    _Pragma("GCC unroll 10") for (int k = 20; k > 0; k -= 2)
        series = multiply_add(series, square * (-1.0 / (k * (k + 1))), 1.0);
    return t * series;
}

/* sin(2 pi x) */
VECTOR_INLINE double turn_sine(double x) {
    double t = x - __builtin_rint(x);
    return __builtin_copysign(folded_sine(2 * t), t);
}

#endif
