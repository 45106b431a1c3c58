/* One vector register of doubles. Arrays are padded with zeros to whole packs, so that loops over
   short ones have no remainder. */
#include "mcmc_core/vector/elementary.h"

#if VECTOR_WIDTH == 8
#include <immintrin.h>
#endif

typedef double Pack __attribute__((vector_size(8 * VECTOR_WIDTH), aligned(8), may_alias));

VECTOR_INLINE Pack splat(double x) { return x - (Pack){0}; }

VECTOR_INLINE double pack_sum(Pack x) {
#if VECTOR_WIDTH == 8
    return _mm512_reduce_add_pd(x);
#elif VECTOR_WIDTH == 4
    return (x[0] + x[2]) + (x[1] + x[3]);
#else
    return x[0] + x[1];
#endif
}
