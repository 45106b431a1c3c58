"""Loops over a square matrix in compressed rows. Its entries are the moves between states."""

cimport numpy as cnp
from libc.math cimport INFINITY, copysign, exp, fabs

cnp.import_array()

cdef enum:
    UNSEEN = -1
    BARRED = -2

cdef double SMALLEST_MASS = 1e-150  # a ratio of larger ones neither overflows nor underflows
cdef double SURE = 1 - 1e-14  # a Hastings ratio above this misses 1 by rounding alone


cdef inline object zeros(cnp.npy_intp count, int kind=cnp.NPY_FLOAT64):
    return cnp.PyArray_ZEROS(1, &count, kind, False)


cdef inline object unseen(Py_ssize_t count):
    depths = zeros(count, cnp.NPY_INT32)
    cnp.PyArray_FILLWBYTE(depths, UNSEEN)
    return depths


cdef inline void* data(array) noexcept:
    return cnp.PyArray_DATA(<cnp.ndarray>array)


def compress(const double[:, ::1] matrix):
    """The starts, targets and weights of the entries that are not 0."""
    cdef Py_ssize_t i, j, count = 0, size = matrix.shape[0]
    for i in range(size):
        for j in range(size):
            count += matrix[i, j] != 0
    starts, targets = zeros(size + 1, cnp.NPY_INT64), zeros(count + 1, cnp.NPY_INT32)
    weights = zeros(count + 1)
    cdef int64_t* start = <int64_t*>data(starts)
    cdef int32_t* target = <int32_t*>data(targets)
    cdef double* weight = <double*>data(weights)
    cdef const double* row
    count = 0
    for i in range(size):
        row = &matrix[i, 0]
        for j in range(size):
            target[count], weight[count] = j, row[j]
            count += row[j] != 0
        start[i + 1] = count
    return starts, targets[:count], weights[:count]


cdef class Rows:
    """The arrays are those of a canonical CSR matrix. They are shared, not copied."""

    def __init__(self, starts, targets, weights):
        self.starts = cnp.PyArray_FROM_OTF(starts, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
        self.targets = cnp.PyArray_FROM_OTF(targets, cnp.NPY_INT32, cnp.NPY_ARRAY_IN_ARRAY)
        self.weights = cnp.PyArray_FROM_OTF(weights, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        self.size = len(starts) - 1
        self.start, self.target = <int64_t*>data(self.starts), <int32_t*>data(self.targets)
        self.weight = <double*>data(self.weights)

    def first_invalid(self):
        """The row, column and weight of an entry that is not positive and finite, or None."""
        cdef Py_ssize_t i, k
        for i in range(self.size):
            for k in range(self.start[i], self.start[i + 1]):
                if not 0 < self.weight[k] < INFINITY:
                    return i, self.target[k], self.weight[k]
        return None

    def row_sums(self):
        cdef Py_ssize_t i, k
        cdef double total
        sums = zeros(self.size)
        for i in range(self.size):
            total = 0
            for k in range(self.start[i], self.start[i + 1]):
                total += self.weight[k]
            (<double*>data(sums))[i] = total
        return sums

    def divide_rows(self, const double[::1] divisors):
        """In place, so only for weights that nothing else has seen."""
        cdef Py_ssize_t i, k
        cdef double divisor
        cdef double* weight = <double*>self.weight
        for i in range(self.size):
            divisor = divisors[i]
            for k in range(self.start[i], self.start[i + 1]):
                weight[k] /= divisor

    def is_complete(self):
        """Whether there is a move from each state to each other."""
        cdef Py_ssize_t i, count
        for i in range(self.size):
            count = self.start[i + 1] - self.start[i]
            # Where only the stay is missing, the columns skip from i - 1 to i + 1.
            if count < self.size - 1 or count < self.size and (
                i > 0 and self.target[self.start[i] + i - 1] != i - 1
                or i < count and self.target[self.start[i] + i] != i + 1
            ):
                return False
        return True

    def block(self, const int32_t[::1] places, const int32_t[::1] states, Py_ssize_t first):
        """The moves among `states` as a dense matrix. Their `places` count up from `first`."""
        cdef Py_ssize_t i, k, column, count = states.shape[0]
        matrix = zeros(count * count)
        cdef double* row = <double*>data(matrix)
        for i in range(count):
            for k in range(self.start[states[i]], self.start[states[i] + 1]):
                column = places[self.target[k]] - first
                if 0 <= column < count:
                    row[column] = self.weight[k]
            row += count
        return matrix.reshape(count, count)

    def reverse_weights(self):
        """For each move, the weight of the move back."""
        cdef Py_ssize_t i, j, k, place
        if len(self.weights) == self.size * self.size:
            return self.weights.reshape(self.size, self.size).T.flatten()
        backs, places = zeros(len(self.weights)), self.starts.copy()
        cdef double* back = <double*>data(backs)
        cdef int64_t* reached = <int64_t*>data(places)  # each row is asked for ascending columns
        for i in range(self.size):
            for k in range(self.start[i], self.start[i + 1]):
                j = self.target[k]
                place = reached[j]
                while place < self.start[j + 1] and self.target[place] < i:
                    place += 1
                if place < self.start[j + 1] and self.target[place] == i:
                    back[k] = self.weight[place]
                    place += 1
                reached[j] = place
        return backs

    def is_balanced(self, const double[::1] mass, const double[::1] back, double tolerance):
        """Whether the flow of `mass` along each move equals that along the move `back`."""
        cdef Py_ssize_t i, k
        cdef double inflow
        for i in range(self.size):
            for k in range(self.start[i], self.start[i + 1]):
                inflow = mass[self.target[k]] * back[k]
                if not fabs(mass[i] * self.weight[k] - inflow) <= tolerance * inflow + 1e-300:
                    return False
        return True

    cdef Py_ssize_t explore(
        self, Py_ssize_t root, const double* usable, int32_t* depth, int32_t* order
    ) noexcept:
        # A breadth-first search of unseen states along the usable moves. Returns how many it met.
        cdef Py_ssize_t k, state, done = 0, met = 1
        order[0], depth[root] = root, 0
        while done < met < self.size:
            state = order[done]
            done += 1
            for k in range(self.start[state], self.start[state + 1]):
                if depth[self.target[k]] == UNSEEN and usable[k] > 0:
                    order[met], depth[self.target[k]] = self.target[k], depth[state] + 1
                    met += 1
        return met

    def depths(self, Py_ssize_t root):
        """The fewest moves from `root` to each state, or -1 where there is no way."""
        depths, order = unseen(self.size), zeros(self.size, cnp.NPY_INT32)
        self.explore(root, self.weight, <int32_t*>data(depths), <int32_t*>data(order))
        return depths

    def periods(self, roots):
        """The period of each of the recurrent classes that hold `roots`."""
        depths, orders, periods = unseen(self.size), zeros(self.size, cnp.NPY_INT32), []
        cdef int32_t* depth = <int32_t*>data(depths)
        cdef int32_t* order = <int32_t*>data(orders)
        cdef Py_ssize_t i, k
        cdef int32_t period, detour
        for root in roots:
            period = 0
            for i in range(self.explore(root, self.weight, depth, order)):
                for k in range(self.start[order[i]], self.start[order[i] + 1]):
                    # Each cycle's length is the sum of these detours along it.
                    detour = depth[order[i]] + 1 - depth[self.target[k]]
                    while detour:
                        period, detour = detour, period % detour
                if period == 1:
                    break
            periods.append(period)
        return periods

    def verdicts(self, const double[::1] log_pmf):
        """What Metropolis-Hastings makes of these proposals.

        Returns the pmf; the weight of each move that is accepted; that of each state's rejections;
        and the states with mass that are never reached from the mode.
        """
        cdef Py_ssize_t i, j, k, mode = 0
        cdef double total = 0, ratio, flow, lost
        backs, pmf, rejections = self.reverse_weights(), zeros(self.size), zeros(self.size)
        depths, order = unseen(self.size), zeros(self.size, cnp.NPY_INT32)
        cdef double* back = <double*>data(backs)
        cdef double* mass = <double*>data(pmf)
        cdef int32_t* depth = <int32_t*>data(depths)
        for i in range(self.size):
            if log_pmf[i] > log_pmf[mode]:
                mode = i
        for i in range(self.size):
            mass[i] = exp(log_pmf[i] - log_pmf[mode])
            total += mass[i]
            if log_pmf[i] == -INFINITY:
                depth[i] = BARRED
        self.explore(mode, back, depth, <int32_t*>data(order))
        for i in range(self.size):
            lost = 0
            for k in range(self.start[i], self.start[i + 1]):
                j, flow = self.target[k], self.weight[k]
                if depth[i] != BARRED:
                    if mass[i] > SMALLEST_MASS and mass[j] > SMALLEST_MASS:
                        ratio = mass[j] / mass[i]
                    else:
                        ratio = exp(log_pmf[j] - log_pmf[i]) if back[k] else 0
                    # Written without a branch, which would be mispredicted half of the time.
                    flow = min(flow, back[k] * ratio)
                    flow = max(flow, copysign(self.weight[k], flow - SURE * self.weight[k]))
                back[k] = flow
                lost += self.weight[k] - flow
            (<double*>data(rejections))[i] = lost
        for i in range(self.size):
            mass[i] /= total
        return pmf, backs, rejections, (depths == UNSEEN).nonzero()[0]
