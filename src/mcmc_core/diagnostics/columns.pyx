# Compiled once per instruction set.
"""The diagnostics of each column of a (chain, draw, dimension) array.

From Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding, and
localization: an improved R-hat for assessing convergence of MCMC".
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, floor, isfinite, log, log10, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from mcmc_core.vector.elementary cimport multiply_add, vector_log
from mcmc_core.vector.routines cimport dot

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t bits) noexcept

include "scores.pxi"
include "ranks.pxi"
include "series.pxi"

cdef enum:
    # The rows of a result. Then comes, for each probability, its quantile and that quantile's ESS.
    RHAT, ESS_BULK, MEAN, SD, ESS_MEAN, QUANTILES

cdef enum:
    LINE = 8  # doubles in a cache line
    TILE_VALUES = 1 << 21  # columns are copied several at a time, up to this many values
    TILE_DRAWS = 32

ROWS = ("rhat", "ess_bulk", "mean", "sd", "ess_mean")
MOST_DRAWS = 10 ** 9  # twice a rank must fit in an int


cdef inline Py_ssize_t whole_lines(Py_ssize_t doubles) noexcept nogil:
    return (doubles + LINE - 1) // LINE * LINE


cdef class Columns:
    """The diagnostics that are wanted, and the memory to find them in.

    A column is copied as its half-chains, followed by the middle draws of chains of odd length.
    Those count towards moments and quantiles only.
    """

    cdef const double[:, :, :] draws
    cdef const double[::1] probabilities
    cdef bint want_rhat, want_bulk, want_moments, want_ranks
    cdef int quantile_sizes, size, split_size
    cdef Py_ssize_t tile_columns, tile_stride
    cdef cnp.ndarray memory
    cdef double* tile
    cdef double* scores
    cdef Series series
    cdef Runs runs
    cdef Ranking ranking, folded

    def __init__(self, draws, probabilities, quantile_sizes, rhat, bulk, moments):
        self.draws, self.probabilities, self.quantile_sizes = draws, probabilities, quantile_sizes
        self.want_rhat, self.want_bulk, self.want_moments = rhat, bulk, moments
        self.want_ranks = rhat or bulk or len(probabilities)
        self.series.chains, self.series.length = 2 * self.draws.shape[0], self.draws.shape[1] // 2
        self.series.stride = whole_lines(self.series.length + LAGS_PER_PASS)
        self.size = self.draws.shape[0] * self.draws.shape[1]
        self.split_size = self.series.chains * self.series.length
        self.tile_columns = max(1, min(LINE, self.draws.shape[2], TILE_VALUES // self.size))
        self.tile_stride = whole_lines(self.size) + LINE
        self.allocate()

    cdef allocate(self):
        # One block, which the allocator hands back at the next call without new page faults.
        cdef Py_ssize_t doubles = self.tile_stride, ints = whole_lines(self.size // 2 + 1)
        cdef Py_ssize_t series = self.series.chains * self.series.stride
        cdef Py_ssize_t means = whole_lines(self.series.chains), tile = self.tile_columns * doubles
        self.memory = np.empty(
            LINE + tile + series + means + self.series.stride + 5 * doubles + 5 * ints
        )
        self.tile = <double*>(8 * whole_lines(<Py_ssize_t>self.memory.data // 8))
        self.series.values = self.tile + tile
        self.series.means = self.series.values + series
        self.series.products = self.series.means + means
        self.scores = self.series.products + self.series.stride
        self.runs.value = self.scores + 2 * doubles
        self.ranking.value = self.runs.value + doubles
        self.folded.value = self.ranking.value + doubles
        self.runs.of_draw = <int*>(self.folded.value + doubles)
        self.runs.start = self.runs.of_draw + 2 * ints
        self.ranking.run = self.runs.start + 2 * ints
        self.folded.run = self.ranking.run + 2 * ints
        self.ranking.below = self.folded.below = self.folded.run + 2 * ints
        memset(self.series.values, 0, 8 * series)

    def diagnose(self, double[:, :] out):
        """Fill in the wanted rows of `out`, which has a column for each column of the draws."""
        cdef Py_ssize_t column, place, dimension = self.draws.shape[2]
        with nogil:
            if self.want_ranks:
                tabulate_scores(self.scores, self.split_size)
            for column in range(dimension):
                place = column % self.tile_columns
                if place == 0:
                    self.copy_tile(column, min(self.tile_columns, dimension - column))
                self.diagnose_column(self.tile + place * self.tile_stride, out[:, column])

    cdef void copy_tile(self, Py_ssize_t first, Py_ssize_t columns) noexcept nogil:
        cdef Py_ssize_t half, block, start, column, t, count, n = self.series.length
        cdef Py_ssize_t step = self.draws.strides[1], later = self.draws.shape[1] - n
        cdef const char* source
        cdef double* copy
        for half in range(self.series.chains):
            for block in range((n - 1) // TILE_DRAWS + 1):
                start = block * TILE_DRAWS
                count = min(<Py_ssize_t>TILE_DRAWS, n - start)
                for column in range(columns):
                    source = <char*>&self.draws[half // 2, half % 2 * later + start, first + column]
                    copy = self.tile + column * self.tile_stride + half * n + start
                    for t in range(count):
                        copy[t] = (<const double*>(source + t * step))[0]
        for column in range(columns):
            copy = self.tile + column * self.tile_stride + self.split_size
            for t in range(self.size - self.split_size):
                copy[t] = self.draws[t, n, first + column]

    cdef int diagnose_column(self, double* x, double[:] out) except -1 nogil:
        cdef int i, missing = 0
        for i in range(self.size):
            missing += x[i] != x[i]
        if missing:
            return 0
        if self.want_ranks:
            self.diagnose_ranks(x, out)
        if self.want_moments:
            self.diagnose_moments(x, out)
        return 0

    cdef int diagnose_ranks(self, double* x, double[:] out) except -1 nogil:
        cdef Py_ssize_t i
        cdef double folded_rhat
        find_runs(x, self.split_size, &self.runs)
        rank_runs(&self.runs, &self.ranking)
        score_runs(&self.runs, &self.ranking, self.scores)
        if self.want_rhat or self.want_bulk:
            self.load_scores()
            out[RHAT] = split_rhat(&self.series)
        if self.want_bulk:
            out[ESS_BULK] = effective_size(&self.series)
        sort_floats(x + self.split_size, self.size - self.split_size, NULL)
        for i in range(self.probabilities.shape[0]):
            self.diagnose_quantile(x, i, out)
        if self.want_rhat and fold(&self.ranking, self.runs.count, &self.folded):
            score_runs(&self.runs, &self.folded, self.scores)
            self.load_scores()
            folded_rhat = split_rhat(&self.series)
            if folded_rhat > out[RHAT]:
                out[RHAT] = folded_rhat
        return 0

    cdef void load_scores(self) noexcept nogil:
        cdef Py_ssize_t half, t, n = self.series.length
        cdef const double* score = self.runs.value
        cdef const int* run
        cdef double* values
        for half in range(self.series.chains):
            values = self.series.values + half * self.series.stride
            run = self.runs.of_draw + half * n
            if self.runs.count == self.split_size:
                memcpy(values, score + half * n, 8 * n)
            else:
                for t in range(n):
                    values[t] = score[run[t]]
        centre_chains(&self.series)

    cdef int diagnose_quantile(self, double* x, Py_ssize_t which, double[:] out) except -1 nogil:
        # Rounded as SciPy's mquantiles rounds it, since that decides on which side tied draws fall.
        cdef double probability = self.probabilities[which]
        cdef double position = self.size * probability + (1 - probability)
        cdef int k = <int>floor(min(max(position, 1), self.size - 1))
        cdef double weight = min(max(position - k, 0), 1)
        cdef int count = self.runs.count, middles = self.size - self.split_size
        cdef double low = order_statistic(&self.ranking, count, x + self.split_size, middles, k - 1)
        cdef double high = order_statistic(&self.ranking, count, x + self.split_size, middles, k)
        cdef double quantile = (1 - weight) * low + weight * high
        cdef Py_ssize_t half, t, n = self.series.length
        cdef double* values
        out[QUANTILES + 2 * which] = low if low == high or weight == 0 else quantile
        if which < self.quantile_sizes:
            for half in range(self.series.chains):
                values = self.series.values + half * self.series.stride
                for t in range(n):
                    values[t] = 1.0 if x[half * n + t] <= quantile else 0.0
            centre_chains(&self.series)
            out[QUANTILES + 2 * which + 1] = effective_size(&self.series)
        return 0

    cdef int diagnose_moments(self, double* x, double[:] out) except -1 nogil:
        cdef Py_ssize_t i, n = self.series.length
        cdef uint64_t largest = 0, bits
        cdef double scale
        if not isfinite(sum_about(x, self.size, 0)):
            out[MEAN] = sum_about(x, self.size, 0)
            return 0
        out[MEAN] = centre(x, self.size)
        # Deviations are scaled to at most 1, so that their squares neither overflow nor vanish.
        for i in range(self.size):
            bits = ordered_bits(fabs(x[i]))
            largest = max(largest, bits)
        memcpy(&scale, &largest, 8)
        scale = max(fabs(scale), 1e-300)
        for i in range(self.size):
            x[i] *= 1 / scale
        out[SD] = scale * sqrt(dot(x, x, self.size) / (self.size - 1))
        for i in range(self.series.chains):
            memcpy(self.series.values + i * self.series.stride, x + i * n, 8 * n)
        centre_chains(&self.series)
        out[ESS_MEAN] = effective_size(&self.series)
        return 0
