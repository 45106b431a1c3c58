# The random-number contract. A stream is the four words of NumPy's SFC64 generator, held in a row
# of a uint64 array. Nothing is buffered, so that row is all there is to save.

from libc.stdint cimport int64_t, uint64_t

ctypedef struct Stream:
    uint64_t a, b, c, counter


cdef inline uint64_t next_bits(Stream* stream) noexcept nogil:
    cdef uint64_t result = stream.a + stream.b + stream.counter
    stream.counter += 1
    stream.a = stream.b ^ (stream.b >> 11)
    stream.b = stream.c + (stream.c << 3)
    stream.c = ((stream.c << 24) | (stream.c >> 40)) + result
    return result


cdef inline double uniform(Stream* stream) noexcept nogil:
    # Strictly between 0 and 1, so that its logarithm is finite.
    return (<int64_t>(next_bits(stream) >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef inline Py_ssize_t index_below(Stream* stream, Py_ssize_t n) noexcept nogil:
    return <Py_ssize_t>(uniform(stream) * n)


cdef double normal(Stream* stream) noexcept nogil
cdef void fill_normal(Stream* stream, double* out, Py_ssize_t n) noexcept nogil
cdef double standard_gamma(Stream* stream, double shape) noexcept nogil
cdef void fill_gamma(Stream* stream, const double* shapes, double* out, Py_ssize_t n) noexcept nogil
