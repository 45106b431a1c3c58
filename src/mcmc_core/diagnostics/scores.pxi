# Normal scores of ranks. The quantile function is that of Wichura (1988), "Algorithm AS 241: the
# percentage points of the normal distribution", whose first two ranges reach down to 1.4e-11.

cdef double[8] CENTRE_ABOVE = [
    2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
    13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665,
]
cdef double[8] CENTRE_BELOW = [
    5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
    5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0,
]
cdef double[8] TAIL_ABOVE = [
    0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
    3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835,
]
cdef double[8] TAIL_BELOW = [
    1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
    0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0,
]


cdef inline double rational(const double* above, const double* below, double x) noexcept nogil:
    cdef double numerator = above[0], denominator = below[0]
    cdef int i
    for i in range(1, 8):
        numerator = multiply_add(numerator, x, above[i])
        denominator = multiply_add(denominator, x, below[i])
    return numerator / denominator


cdef void tabulate_scores(double* table, int size) noexcept nogil:
    # table[a + b] is the score of tied draws that have `a` draws below them and `b` at or below:
    # the normal quantile of (rank - 3/8) / (size + 1/4), for their mean rank (a + b + 1) / 2.
    cdef double step = 0.5 / (size + 0.25), offset
    cdef int k, tail = <int>(0.075 / step)
    for k in range(tail):
        table[k] = -rational(TAIL_ABOVE, TAIL_BELOW, sqrt(-vector_log((k + 0.25) * step)) - 1.6)
    for k in range(tail, size + 1):
        offset = (k - size) * step
        table[k] = offset * rational(CENTRE_ABOVE, CENTRE_BELOW, 0.180625 - offset * offset)
    for k in range(size):
        table[2 * size - k] = -table[k]
