/* Lagged products of a series, several lags to a pass. */
#ifndef MCMC_CORE_LAGS_H
#define MCMC_CORE_LAGS_H

#include <stddef.h>

#include "mcmc_core/vector/elementary.h"

#define LAGS_PER_PASS (2 * VECTOR_WIDTH)

typedef double lag_vector __attribute__((vector_size(8 * VECTOR_WIDTH), aligned(8), may_alias));

/* out[k] = the sum over chains and t of x[t] * x[t + lag + k], for k below LAGS_PER_PASS.
   Each chain must be followed by LAGS_PER_PASS zeros. Unaligned loads are the bottleneck, so each
   serves two lags, a vector's width apart. */
static void lagged_products(const double* x, ptrdiff_t chains, ptrdiff_t stride, ptrdiff_t length,
                            ptrdiff_t lag, double* out) {
    lag_vector near[VECTOR_WIDTH] = {{0}}, far[VECTOR_WIDTH] = {{0}};
    for (; chains > 0; chains--, x += stride) {
        lag_vector before = {0};
        for (ptrdiff_t t = 0; t + lag < length; t += VECTOR_WIDTH) {
            lag_vector now = *(const lag_vector*)(x + t);
#pragma GCC unroll 8
            for (int k = 0; k < VECTOR_WIDTH; k++) {
                lag_vector later = *(const lag_vector*)(x + t + lag + k);
                near[k] += now * later;
                far[k] += before * later;
            }
            before = now;
        }
    }
#pragma GCC unroll 8
    for (int k = 0; k < VECTOR_WIDTH; k++) {
        out[k] = out[k + VECTOR_WIDTH] = 0;
        for (int lane = 0; lane < VECTOR_WIDTH; lane++) {
            out[k] += near[k][lane];
            out[k + VECTOR_WIDTH] += far[k][lane];
        }
    }
}

#endif
