# Ranks and quantiles of one parameter. Rejected proposals repeat a draw, so what is sorted is the
# runs of equal draws. One sort serves the ranks, the folded ranks and the quantiles.

ctypedef struct Runs:
    int count
    int* of_draw  # the run that each draw belongs to
    int* start  # the first draw of each run, and then the number of draws
    double* value  # of each run; scoring replaces it by the run's score

ctypedef struct Ranking:
    double* value  # ascending, with a spare place at each end
    int* run  # whose value that is
    int* below  # the number of draws that are less than it

ctypedef int (*SortFunction)(void* values, Py_ssize_t count, void* unused) noexcept nogil

cdef extern from "numpy/arrayobject.h":
    """
    #define QUICKSORT_OF(type) PyDataType_GetArrFuncs((PyArray_Descr*)(type))->sort[NPY_QUICKSORT]
    """
    void* QUICKSORT_OF(object dtype)

# NumPy's vectorised sorts, which need no GIL.
cdef SortFunction sort_integers = <SortFunction>QUICKSORT_OF(np.dtype(np.uint64))
cdef SortFunction sort_floats = <SortFunction>QUICKSORT_OF(np.dtype(np.float64))


cdef void find_runs(const double* x, int size, Runs* runs) noexcept nogil:
    cdef int i, run = 0
    cdef int* of_draw = runs.of_draw
    cdef int* start = runs.start
    cdef double* value = runs.value
    start[0] = of_draw[0] = 0
    for i in range(1, size):
        start[run + 1] = i
        run += x[i] != x[i - 1]
        of_draw[i] = run
    runs.count = run + 1
    start[run + 1] = size
    for i in range(run + 1):
        value[i] = x[start[i]]


cdef inline uint64_t ordered_bits(double x) noexcept nogil:
    # An integer that sorts as x does. Adding zero turns -0.0 into 0.0.
    cdef int64_t bits
    x += 0.0
    memcpy(&bits, &x, 8)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | (<uint64_t>1 << 63))


cdef void sort_runs(const double* value, int* run, uint64_t* keys, int count, int run_bits
                    ) noexcept nogil:
    # Sorting integers is several times quicker than an argsort. So each key holds the leading bits
    # in which the values differ, and then the run's number. `keys` arrives as the ordered bits.
    cdef uint64_t low = keys[0], high = keys[0], mask = (<uint64_t>1 << run_bits) - 1
    cdef int i, j, first, shift, clashes = 0
    for i in range(count):
        low, high = min(low, keys[i]), max(high, keys[i])
    if low == high:
        return
    shift = leading_zeros(high - low)
    for i in range(count):
        keys[i] = ((keys[i] - low) << shift) & ~mask | <uint64_t>run[i]
    sort_integers(keys, count, NULL)
    for i in range(count):
        run[i] = keys[i] & mask
    for i in range(1, count):
        clashes += keys[i] ^ keys[i - 1] <= mask
    if shift >= run_bits or not clashes:
        return
    # Values that agree in those bits are sorted again, by the bits that follow.
    first = 0
    for i in range(1, count + 1):
        if i == count or keys[i] ^ keys[first] > mask:
            if i - first > 1:
                for j in range(first, i):
                    keys[j] = ordered_bits(value[run[j]])
                sort_runs(value, run + first, keys + first, i - first, run_bits)
            first = i


cdef void rank_runs(const Runs* runs, Ranking* ranking) noexcept nogil:
    cdef int i, count = runs.count
    cdef uint64_t* keys = <uint64_t*>ranking.value
    for i in range(count):
        keys[i], ranking.run[i] = ordered_bits(runs.value[i]), i
    sort_runs(runs.value, ranking.run, keys, count, 64 - leading_zeros(count))
    for i in range(count):
        ranking.value[i] = runs.value[ranking.run[i]]


cdef void score_runs(Runs* runs, Ranking* ranking, const double* table) noexcept nogil:
    cdef int i, j, count = runs.count, total = 0, tied_from = 0, ties = 0
    cdef const double* value = ranking.value
    cdef const int* run = ranking.run
    cdef const int* start = runs.start
    cdef int* below = ranking.below
    cdef double* score = runs.value
    for i in range(count):
        below[i] = total
        total += start[run[i] + 1] - start[run[i]]
        score[run[i]] = table[below[i] + total]
    below[count] = total
    for i in range(1, count):
        ties += value[i] == value[i - 1]
    i = 1
    while ties:
        while value[i] != value[i - 1]:
            i += 1
        tied_from = i - 1
        while i < count and value[i] == value[tied_from]:
            i, ties = i + 1, ties - 1
        for j in range(tied_from, i):
            score[run[j]] = table[below[tied_from] + below[i]]


cdef int first_at_least(const int* ascending, int count, int wanted) noexcept nogil:
    cdef int low = 0, middle
    while low < count:
        middle = (low + count) // 2
        if ascending[middle] < wanted:
            low = middle + 1
        else:
            count = middle
    return low


cdef inline int place_of(const Ranking* ranking, int count, int k) noexcept nogil:
    # Where in the ranking the draw is that has k draws before it.
    return first_at_least(ranking.below, count, k + 1) - 1


cdef double order_statistic(
    const Ranking* ranking, int count, const double* others, int other_count, int k
) noexcept nogil:
    # The value with k before it, among the ranked draws and some sorted others.
    cdef int taken = max(0, k + 1 - ranking.below[count])
    cdef double value = -INFINITY
    while taken <= k:
        value = ranking.value[place_of(ranking, count, k - taken)]
        if taken == other_count or others[taken] >= value:
            break
        taken, value = taken + 1, -INFINITY
    return max(value, others[taken - 1]) if taken else value


cdef bint fold(Ranking* ranking, int count, Ranking* folded) noexcept nogil:
    # Rank the distances from the median, by merging the two sides. False if they are undefined.
    cdef double* value = ranking.value
    cdef const int* run = ranking.run
    cdef double* distance = folded.value
    cdef int* folded_run = folded.run
    cdef Py_ssize_t half = ranking.below[count] // 2
    cdef Py_ssize_t right = place_of(ranking, count, half), left = right - 1
    cdef double median = (value[place_of(ranking, count, half - 1)] + value[right]) / 2
    cdef Py_ssize_t i, side, place, low = 0, high = count - 1, middle = right
    if not isfinite(median):
        return False
    for i in range(count):
        value[i] = fabs(value[i] - median)
    # Distances are not negative, so they sort as their bits do, and all ones is beyond infinity.
    cdef uint64_t* bits = <uint64_t*>value
    memset(value - 1, 255, 8)
    memset(value + count, 255, 8)
    # Each step waits for the last, so two merges overlap: from the median, and from the extremes.
    for i in range((count + 1) // 2):
        side = bits[left] <= bits[right]
        place = left if side else right
        distance[i], folded_run[i] = value[place], run[place]
        left, right = left - side, right + 1 - side
        side = (bits[low] > bits[high]) | (high < middle)
        place = low if side else high
        distance[count - 1 - i], folded_run[count - 1 - i] = value[place], run[place]
        low, high = low + side, high - 1 + side
    return True
