# R-hat and effective sample size of one series: half-chains of scores, indicators or plain values.

cdef extern from "mcmc_core/diagnostics/lags.h" nogil:
    enum: LAGS_PER_PASS
    void lagged_products(
        const double* x, Py_ssize_t chains, Py_ssize_t stride, Py_ssize_t length, Py_ssize_t lag,
        double* out,
    ) noexcept

cdef enum:
    PARTIAL_SUMS = 16
    DIRECT_LAGS = 20 * LAGS_PER_PASS  # this many lags cost about as much as an FFT of them all

ctypedef struct Series:
    double* values  # chains, `stride` apart, with zeros between them
    double* means  # of each chain
    double* products  # by lag, summed over the chains
    Py_ssize_t chains, length, stride
    Py_ssize_t known_lags
    double within, between  # the mean of the chains' variances, and the variance of their means


cdef double sum_about(const double* x, Py_ssize_t n, double origin) noexcept nogil:
    cdef double[PARTIAL_SUMS] partial
    cdef double total = 0
    cdef Py_ssize_t i, j, blocks = n // PARTIAL_SUMS
    for j in range(PARTIAL_SUMS):
        partial[j] = 0
    for i in range(blocks):
        for j in range(PARTIAL_SUMS):
            partial[j] += x[i * PARTIAL_SUMS + j] - origin
    for j in range(PARTIAL_SUMS):
        total += partial[j]
    for i in range(blocks * PARTIAL_SUMS, n):
        total += x[i] - origin
    return total


cdef inline double mean_of(const double* x, Py_ssize_t n) noexcept nogil:
    # Summing about the first value makes the mean of a constant exact.
    return x[0] + sum_about(x, n, x[0]) / n


cdef inline double centre(double* x, Py_ssize_t n) noexcept nogil:
    cdef double mean = mean_of(x, n)
    cdef Py_ssize_t i
    for i in range(n):
        x[i] -= mean
    return mean


cdef void centre_chains(Series* series) noexcept nogil:
    # To be called after each change to the values.
    cdef Py_ssize_t chain, chains = series.chains, n = series.length
    cdef double squares = 0
    cdef double* x
    for chain in range(chains):
        x = series.values + chain * series.stride
        series.means[chain] = centre(x, n)
        squares += dot(x, x, n)
    centre(series.means, chains)
    series.within = squares / (chains * (n - 1))
    series.between = dot(series.means, series.means, chains) / (chains - 1)
    series.known_lags = 0


cdef double split_rhat(const Series* series) noexcept nogil:
    return sqrt(series.between / series.within + (series.length - 1.0) / series.length)


cdef int all_products_by_fft(Series* series) except -1 with gil:
    from scipy import fft

    cdef Py_ssize_t n = series.length
    values = np.asarray(<double[:series.chains, :series.stride]>series.values)
    size = fft.next_fast_len(2 * n, real=True)
    parts = fft.rfft(values[:, :n], size).view(float)
    squares = np.einsum("ij,ij->j", parts, parts)
    np.asarray(<double[:n]>series.products)[:] = fft.irfft(squares[::2] + squares[1::2], size)[:n]
    series.known_lags = n
    return 0


cdef int find_more_lags(Series* series, double correlation) except -1 nogil:
    # Guess how many lags are to come, from how far the autocorrelation has fallen so far.
    cdef Py_ssize_t lag = series.known_lags
    cdef bint is_slow = lag > 0 and 2.5 * lag > -log(correlation) * DIRECT_LAGS
    if (is_slow or lag > 2 * DIRECT_LAGS) and series.length - lag > 2 * DIRECT_LAGS:
        return all_products_by_fft(series)
    lagged_products(
        series.values, series.chains, series.stride, series.length, lag, series.products + lag
    )
    series.known_lags += LAGS_PER_PASS
    return 0


cdef double effective_size(Series* series) except -1 nogil:
    # Geyer's initial monotone sequence: sum pairs of autocorrelations while they stay positive.
    cdef Py_ssize_t lag = 0
    cdef double size = series.chains * series.length
    cdef double variance = series.within * (series.length - 1) / series.length + series.between
    cdef double even, odd, pair = INFINITY, total = 0
    if variance == 0:
        return size
    while True:
        if lag + 1 >= series.known_lags:
            find_more_lags(series, pair / 2)
        even = 1 - (series.within - series.products[lag] / size) / variance if lag else 1
        odd = 1 - (series.within - series.products[lag + 1] / size) / variance
        if lag + 4 >= series.length or not even + odd > 0:
            break
        pair = min(pair, even + odd)
        total += pair
        lag += 2
    # The last even lag counts once, which steadies the estimate for antithetic chains.
    total = 2 * total - 1 + (even if even > 0 or even + odd >= 0 else 0)
    return size / max(total, 1 / log10(size))
