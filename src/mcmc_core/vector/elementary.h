/* exp and log without branches or tables, so that a plain loop over them vectorises.
   Both are within 2 ulp over the whole range and treat 0, inf and NaN as libm does. */
#ifndef MCMC_CORE_ELEMENTARY_H
#define MCMC_CORE_ELEMENTARY_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define VECTOR_INLINE static inline __attribute__((always_inline))

/* Doubles in one vector register. */
#if defined(__AVX512F__)
#define VECTOR_WIDTH 8
#elif defined(__AVX2__)
#define VECTOR_WIDTH 4
#else
#define VECTOR_WIDTH 2
#endif

/* a * b + c, fused where the hardware does that. */
#ifdef __FP_FAST_FMA
#define multiply_add(a, b, c) __builtin_fma(a, b, c)
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

/* log(2) in two parts; the first has enough trailing zeros for exact products with exponents. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
/* Adding this rounds a small number to an integer, held in the low bits of the sum. */
#define ROUNDER 0x1.8p52

VECTOR_INLINE uint64_t to_bits(double x) { uint64_t u; memcpy(&u, &x, 8); return u; }
VECTOR_INLINE double from_bits(uint64_t u) { double x; memcpy(&x, &u, 8); return x; }

VECTOR_INLINE double vector_exp(double x) {
    x = x > 710.0 ? 710.0 : x;
    x = x < -746.0 ? -746.0 : x;
    double shifted = multiply_add(x, 0x1.71547652b82fep0, ROUNDER), k = shifted - ROUNDER;
    double r = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x)), r2 = r * r;
    /* The Taylor series past 1 + r, as two interleaved halves for a short dependency chain. */
    double even = multiply_add(r2, 1.0 / 479001600, 1.0 / 3628800);
    double odd = multiply_add(r2, 1.0 / 6227020800, 1.0 / 39916800);
    even = multiply_add(even, r2, 1.0 / 40320), odd = multiply_add(odd, r2, 1.0 / 362880);
    even = multiply_add(even, r2, 1.0 / 720), odd = multiply_add(odd, r2, 1.0 / 5040);
    even = multiply_add(even, r2, 1.0 / 24), odd = multiply_add(odd, r2, 1.0 / 120);
    even = multiply_add(even, r2, 0.5), odd = multiply_add(odd, r2, 1.0 / 6);
    double series = 1.0 + multiply_add(multiply_add(odd, r, even), r2, r);
    /* 2^k as two factors, so that results near overflow and subnormal ones come out right. */
    uint64_t biased = to_bits(shifted) - to_bits(ROUNDER) + 2046, half = biased >> 1;
    return series * from_bits(half << 52) * from_bits((biased - half) << 52);
}

VECTOR_INLINE double vector_log(double x) {
    int subnormal = x < 0x1p-1022;
    double normal = x * (subnormal ? 0x1p54 : 1.0);
    /* normal = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
    uint64_t root = to_bits(0x1.6a09e667f3bcdp-1), moved = to_bits(normal) + to_bits(1.0) - root;
    double k = from_bits(to_bits(0x1p52) | moved >> 52) - (0x1p52 + (subnormal ? 1077.0 : 1023.0));
    double f = from_bits((moved & 0xfffffffffffffULL) + root) - 1.0;
    /* log(1 + f) = 2 atanh(s) = f - s (f - s^2 (2/3 + 2 s^2 / 5 + ...)). */
    double s = f / (2.0 + f), z = s * s, z2 = z * z;
    double even = multiply_add(z2, 2.0 / 19, 2.0 / 15), odd = multiply_add(z2, 2.0 / 21, 2.0 / 17);
    even = multiply_add(even, z2, 2.0 / 11), odd = multiply_add(odd, z2, 2.0 / 13);
    even = multiply_add(even, z2, 2.0 / 7), odd = multiply_add(odd, z2, 2.0 / 9);
    even = multiply_add(even, z2, 2.0 / 3), odd = multiply_add(odd, z2, 2.0 / 5);
    double rest = multiply_add(s, multiply_add(z, multiply_add(odd, z, even), -f), k * LN2_LOW);
    double result = multiply_add(k, LN2_HIGH, f + rest);
    result = x < INFINITY ? result : x;
    result = x == 0.0 ? -INFINITY : result;
    return x < 0.0 ? NAN : result;
}

#endif
