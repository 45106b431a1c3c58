/* Elementary functions without branches or tables, so that a plain loop over them vectorises.
   All are within a few ulp (exp and log: 2) and treat 0, inf and NaN as libm does. */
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

/* exp(x) = (1 + result) * first * second, where the last two are powers of 2. */
VECTOR_INLINE double exp_parts(double x, double* first, double* second) {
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
    /* 2^k as two factors, so that results near overflow and subnormal ones come out right. */
    uint64_t biased = to_bits(shifted) - to_bits(ROUNDER) + 2046, half = biased >> 1;
    *first = from_bits(half << 52), *second = from_bits((biased - half) << 52);
    return multiply_add(multiply_add(odd, r, even), r2, r);
}

VECTOR_INLINE double vector_exp(double x) {
    double first, second, excess = exp_parts(x, &first, &second);
    return (1.0 + excess) * first * second;
}

#ifdef __AVX512F__
#include <immintrin.h>
#define ALL _mm512_set1_pd
/* The same on a whole register, in half the time: a table of 2^(j / 16) shortens the series. Its
   term in r^7 is folded into the lower ones (Chebyshev economisation). */
VECTOR_INLINE __m512d register_exp(__m512d x) {
    const __m512d low = {
        0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
        0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0};
    const __m512d high = {
        0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
        0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
    x = _mm512_max_pd(ALL(-746.0), _mm512_min_pd(ALL(710.0), x));
    __m512d shifted = _mm512_fmadd_pd(x, ALL(0x1.71547652b82fep0), ALL(ROUNDER / 16));
    __m512d k = shifted - ROUNDER / 16;
    __m512d r = _mm512_fmadd_pd(k, ALL(-LN2_LOW), _mm512_fmadd_pd(k, ALL(-LN2_HIGH), x));
    __m512d series = _mm512_fmadd_pd(r, ALL(1.0 / 720), ALL(0x1.11126f9f3720dp-7));
    series = _mm512_fmadd_pd(series, r, ALL(1.0 / 24));
    series = _mm512_fmadd_pd(series, r, ALL(0x1.5555555403cf0p-3));
    series = _mm512_fmadd_pd(series, r, ALL(0.5));
    series = _mm512_fmadd_pd(series, r, ALL(0x1.000000000000ap+0));
    __m512d power = _mm512_permutex2var_pd(low, _mm512_castpd_si512(shifted), high);
    return _mm512_scalef_pd(_mm512_fmadd_pd(power * r, series, power), k);
}

/* log, likewise. The mantissa times its reciprocal r, rounded to a multiple of 1/32, is close to 1.
   The table holds -log(r), or -log(2 r) below 3/4, so that nothing cancels for x near 1. */
VECTOR_INLINE __m512d register_log(__m512d x) {
    const __m512d low = {
        0.0, -0x1.f0a30c01162a6p-5, -0x1.e27076e2af2e6p-4, -0x1.5ff3070a793d4p-3,
        -0x1.c8ff7c79a9a22p-3, -0x1.1675cababa60ep-2, -0x1.4618bc21c5ec2p-2, -0x1.739d7f6bbd007p-2};
    const __m512d high = {
        0x1.269621134db92p-2, 0x1.f991c6cb3b379p-3, 0x1.a93ed3c8ad9e3p-3, 0x1.5bf406b543db2p-3,
        0x1.1178e8227e47cp-3, 0x1.9335e5d594989p-4, 0x1.08598b59e3a07p-4, 0x1.0415d89e74444p-5};
    __m512d m = _mm512_getmant_pd(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan);
    __m512d r = _mm512_roundscale_pd(_mm512_rcp14_pd(m), 5 << 4), k = _mm512_getexp_pd(x);
    k = _mm512_mask_add_pd(k, _mm512_cmp_pd_mask(r, ALL(0.75), _CMP_LT_OQ), k, ALL(1.0));
    __m512d f = _mm512_fmadd_pd(m, r, ALL(-1.0)), f2 = f * f;
    __m512d even = _mm512_fmadd_pd(f2, ALL(-1.0 / 10), ALL(-1.0 / 8));
    __m512d odd = _mm512_fmadd_pd(f2, ALL(1.0 / 9), ALL(1.0 / 7));
    even = _mm512_fmadd_pd(even, f2, ALL(-1.0 / 6)), odd = _mm512_fmadd_pd(odd, f2, ALL(1.0 / 5));
    even = _mm512_fmadd_pd(even, f2, ALL(-1.0 / 4)), odd = _mm512_fmadd_pd(odd, f2, ALL(1.0 / 3));
    even = _mm512_fmadd_pd(odd, f, _mm512_fmadd_pd(even, f2, ALL(-0.5)));
    __m512d table = _mm512_permutex2var_pd(low, _mm512_srli_epi64((__m512i)r, 48), high);
    return _mm512_fmadd_pd(k, ALL(LN2_HIGH + LN2_LOW), table + _mm512_fmadd_pd(even, f2, f));
}
#undef ALL
#endif

VECTOR_INLINE double vector_expm1(double x) {
    double first, second, excess = exp_parts(x, &first, &second), scale = first * second;
    return x > 700.0 ? (1.0 + excess) * first * second : multiply_add(excess, scale, scale - 1.0);
}

VECTOR_INLINE double vector_tanh(double x) {
    double e = vector_expm1(-2.0 * fabs(x));
    return copysign(e / (e + 2.0), x);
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

/* sin(x + quarter pi / 2), for |x| up to WAVE_RANGE: there the products with the first two parts
   of pi / 2 are exact. */
#define WAVE_RANGE 1e6
VECTOR_INLINE double vector_wave(double x, uint64_t quarter) {
    double shifted = multiply_add(x, 0x1.45f306dc9c883p-1, ROUNDER), k = shifted - ROUNDER;
    double r = multiply_add(k, -0x1.0b4611a6p-34, multiply_add(k, -0x1.921fb544p0, x));
    r = multiply_add(k, -0x1.3198a2e037073p-69, r);
    double z = r * r;
    double sine = multiply_add(z, -1.0 / 1307674368000, 1.0 / 6227020800);
    double cosine = multiply_add(z, 1.0 / 20922789888000, -1.0 / 87178291200);
    sine = multiply_add(sine, z, -1.0 / 39916800), cosine = multiply_add(cosine, z, 1.0 / 479001600);
    sine = multiply_add(sine, z, 1.0 / 362880), cosine = multiply_add(cosine, z, -1.0 / 3628800);
    sine = multiply_add(sine, z, -1.0 / 5040), cosine = multiply_add(cosine, z, 1.0 / 40320);
    sine = multiply_add(sine, z, 1.0 / 120), cosine = multiply_add(cosine, z, -1.0 / 720);
    sine = multiply_add(sine, z, -1.0 / 6), cosine = multiply_add(cosine, z, 1.0 / 24);
    sine = multiply_add(sine, z * r, r), cosine = multiply_add(multiply_add(cosine, z, -0.5), z, 1.0);
    uint64_t turn = to_bits(shifted) + quarter;
    return from_bits(to_bits(turn & 1 ? cosine : sine) ^ (turn >> 1 << 63));
}

/* These two are for x from 1e-30 to 1e30, with an absolute error under 2e-14 near their zeros.
   Stirling's series is taken at x + 8, and x (x + 1) ... (x + 7) brings it back. With
   u = x (x + 7), that product is u (u + 6) (u + 10) (u + 12). */
VECTOR_INLINE double vector_log_gamma(double x) {
    double u = x * (x + 7.0), y = x + 8.0, r = 1.0 / y, z = r * r;
    double series = multiply_add(z, 1.0 / 156, -691.0 / 360360);
    series = multiply_add(multiply_add(series, z, 1.0 / 1188), z, -1.0 / 1680);
    series = multiply_add(multiply_add(series, z, 1.0 / 1260), z, -1.0 / 360);
    series = multiply_add(multiply_add(series, z, 1.0 / 12), r, 0x1.d67f1c864beb5p-1 - y);
    double back = vector_log(u * (u + 6.0) * ((u + 10.0) * (u + 12.0)));
    double result = multiply_add(y - 0.5, vector_log(y), series) - back;
    return (x == 1.0) | (x == 2.0) ? 0.0 : result;
}

VECTOR_INLINE double vector_digamma(double x) {
    double u = x * (x + 7.0), y = x + 8.0, r = 1.0 / y, z = r * r;
    double series = multiply_add(z, 1.0 / 12, -691.0 / 32760);
    series = multiply_add(multiply_add(series, z, 1.0 / 132), z, -1.0 / 240);
    series = multiply_add(multiply_add(series, z, 1.0 / 252), z, -1.0 / 120);
    series = multiply_add(multiply_add(series, z, 1.0 / 12), z, 0.5 * r);
    double low = u * (u + 6.0), high = (u + 10.0) * (u + 12.0);
    double slope = (2.0 * u + 6.0) * high + (2.0 * u + 22.0) * low;
    return vector_log(y) - series - (2.0 * x + 7.0) * slope / (low * high);
}

#endif
