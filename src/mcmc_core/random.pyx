"""Distributions on a stream.

Normal deviates use the ziggurat of Marsaglia and Tsang (2000), "The ziggurat method for generating
random variables"; gamma deviates their "A simple method for generating gamma variables" (2000).
"""

from libc.math cimport M_PI, erfc, exp, fabs, log, sqrt
from libc.stdint cimport uint32_t
from numpy.random.bit_generator cimport BitGenerator

import numpy as np

cdef enum:
    LAYERS = 256

cdef double TAIL_START = 3.6541528853610088  # makes the 256 layers close at the top
cdef double[LAYERS + 1] edge, height


cdef void build_ziggurat() noexcept:
    cdef int i
    cdef double base = exp(-0.5 * TAIL_START * TAIL_START)
    cdef double area = TAIL_START * base + sqrt(M_PI / 2) * erfc(TAIL_START / sqrt(2.0))
    edge[0], edge[1], edge[LAYERS] = area / base, TAIL_START, 0
    height[0], height[1], height[LAYERS] = 0, base, 1
    for i in range(2, LAYERS):
        height[i] = height[i - 1] + area / edge[i - 1]
        edge[i] = sqrt(-2 * log(height[i]))


build_ziggurat()


cdef double normal_from_edge(Stream* stream, int layer, double x) noexcept nogil:
    cdef double excess
    if layer == 0:
        while True:
            excess = -log(uniform(stream)) / TAIL_START
            if -2 * log(uniform(stream)) > excess * excess:
                return TAIL_START + excess if x > 0 else -TAIL_START - excess
    if height[layer] + uniform(stream) * (height[layer + 1] - height[layer]) < exp(-0.5 * x * x):
        return x
    return normal(stream)


cdef inline double draw_normal(Stream* stream) noexcept nogil:
    cdef uint64_t bits = next_bits(stream)
    cdef int layer = bits & (LAYERS - 1)
    cdef double x = ((<int64_t>bits >> 12) + 0.5) * (1.0 / 2251799813685248.0) * edge[layer]
    return x if fabs(x) < edge[layer + 1] else normal_from_edge(stream, layer, x)


cdef double normal(Stream* stream) noexcept nogil:
    return draw_normal(stream)


cdef void fill_normal(Stream* stream, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = draw_normal(stream)


cdef inline bint plainly_accepted(double d, double t, double u) noexcept nogil:
    # The log of a trial's chance is 3 d times what is left of log(1 + t) after three terms, which
    # is at least -t^4 / (4 min(1, 1 + t)). So logarithms are seldom needed.
    return (1 - u) * (1 + 0.5 * (t - fabs(t))) > 0.75 * d * (t * t) * (t * t)


cdef double settle_gamma(Stream* stream, double d, double t, double u) noexcept nogil:
    cdef double v
    while d > 0:  # false only for a NaN shape, which must not loop for ever
        v = (1 + t) * (1 + t) * (1 + t)
        if plainly_accepted(d, t, u) or (t > -1 and log(u) < d * (4.5 * t * t + 1 - v + log(v))):
            return d * v
        t = draw_normal(stream) / sqrt(9 * d)
        u = uniform(stream)
    return d


cdef double small_gamma(Stream* stream, double shape) noexcept nogil:
    cdef double logarithm = log(uniform(stream))
    return -logarithm if shape == 1 else exp(logarithm / shape) * gamma_above_one(stream, shape + 1)


cdef inline double gamma_above_one(Stream* stream, double shape) noexcept nogil:
    cdef double d = shape - 1.0 / 3, t = draw_normal(stream) / sqrt(9 * d), u = uniform(stream)
    if plainly_accepted(d, t, u):
        return d * ((1 + t) * (1 + t) * (1 + t))
    return settle_gamma(stream, d, t, u)


cdef double standard_gamma(Stream* stream, double shape) noexcept nogil:
    return small_gamma(stream, shape) if shape <= 1 else gamma_above_one(stream, shape)


cdef void fill_gamma(
    Stream* stream, const double* shapes, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if shapes[i] <= 1:
            out[i] = small_gamma(stream, shapes[i])
        else:
            out[i] = gamma_above_one(stream, shapes[i])


cdef uint64_t stream_uint64(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream)


cdef uint32_t stream_uint32(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream) >> 32


cdef double stream_double(void* stream) noexcept nogil:
    return uniform(<Stream*>stream)


cdef class StreamBits(BitGenerator):
    cdef uint64_t[::1] words

    def __init__(self, uint64_t[::1] words):
        super().__init__(0)
        self.words = words
        self._bitgen.state = &words[0]
        self._bitgen.next_raw = self._bitgen.next_uint64 = stream_uint64
        self._bitgen.next_uint32 = stream_uint32
        self._bitgen.next_double = stream_double


def as_generator(stream):
    """A NumPy Generator that draws from, and advances, `stream` (four uint64 words)."""
    return np.random.Generator(StreamBits(stream))


def draw_normal_and_gamma(uint64_t[::1] stream, double shape, Py_ssize_t count):
    """`count` deviates of each kind, so that they can be compared with SciPy's distributions."""
    cdef Stream* state = <Stream*>&stream[0]
    return np.array([(normal(state), standard_gamma(state, shape)) for _ in range(count)]).T


def draw_normal_vector(uint64_t[::1] stream, Py_ssize_t count):
    """What `fill_normal` gives, so that a reference in Python can follow a kernel draw for draw."""
    cdef double[::1] deviates = np.empty(count)
    fill_normal(<Stream*>&stream[0], &deviates[0], count)
    return np.asarray(deviates)
