# Compiled once per instruction set.
"""Walks on a finite chain, in constant time per step.

Each row has an alias table, built as in Vose (1991), "A linear algorithm for generating random
numbers with a given distribution". A step waits for the one before, so chains take turns: the
processor then overlaps their arithmetic and their cache misses.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from mcmc_core.random cimport Stream, next_bits

import numpy as np

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address) noexcept

cdef enum:
    LANES = 32  # chains that take turns
    CACHED_LANES = 8  # enough where there are no cache misses to overlap
    CACHED_CELLS = 1 << 15  # larger tables do not stay near the processor

ctypedef struct Cell:
    uint64_t threshold  # a fraction of 2**64; below it the outcome is `own`
    uint32_t own, alias  # a state; the top bit marks an outcome that is counted

ctypedef struct Table:
    const Cell* cells
    const int64_t* starts  # of the rows
    uint64_t width  # of every row, or 0 where they differ

ctypedef struct Lanes:
    # The words of the lanes' streams lie apart, so that they advance as vectors.
    uint64_t[LANES] a, b, c, counter
    uint64_t[LANES] bits, column, fraction


cdef void build_row(
    const double* weights, const uint32_t* outcomes, Py_ssize_t count, Cell* cells,
    Py_ssize_t width, double* mass, int32_t* stack,
) noexcept nogil:
    # Cells past `count` have no mass of their own. Light cells stack up from the front of `stack`
    # and heavy ones from its back.
    cdef Py_ssize_t i, light = 0, heavy = width, giver, taker
    cdef double total = 0
    cdef bint is_light
    for i in range(count):
        total += weights[i]
    for i in range(width):
        mass[i] = weights[i] * (width / total) if i < count else 0
        cells[i].own = cells[i].alias = outcomes[i if i < count else 0]
        cells[i].threshold = 0
        is_light = mass[i] < 1
        stack[light] = stack[heavy - 1] = i
        light, heavy = light + is_light, heavy - 1 + is_light
    while light and heavy < width:
        taker, giver = stack[light - 1], stack[heavy]
        cells[taker].threshold = <uint64_t><int64_t>(mass[taker] * 9223372036854775808.0) << 1
        cells[taker].alias = cells[giver].own
        mass[giver] = (mass[giver] + mass[taker]) - 1
        is_light = mass[giver] < 1
        stack[light - 1] = giver
        light, heavy = light - 1 + is_light, heavy + is_light


cdef inline uint64_t column_of(uint64_t bits, uint32_t width) noexcept nogil:
    # The upper half of bits * width. The lower half is a fresh fraction, for the threshold.
    return ((bits >> 32) * width + ((bits & 0xffffffffU) * width >> 32)) >> 32


cdef inline const Cell* choose(
    Table table, uint64_t state, uint64_t bits, uint64_t* fraction
) noexcept nogil:
    cdef uint64_t start = state * table.width, width = table.width
    if not table.width:
        start = table.starts[state]
        width = table.starts[state + 1] - start
    fraction[0] = bits * width
    return table.cells + column_of(bits, width) + start


cdef inline uint32_t move(const Cell* cell, uint64_t fraction, uint64_t* counted) noexcept nogil:
    # A branch here would be mispredicted half of the time.
    cdef uint32_t is_own = -<uint32_t>(fraction < cell.threshold)
    cdef uint32_t outcome = cell.alias ^ ((cell.own ^ cell.alias) & is_own)
    counted[0] += outcome >> 31
    return outcome & 0x7fffffffU


cdef uint64_t walk_alone(
    Table table, Stream* saved, int64_t* last, int64_t* out, Py_ssize_t records, Py_ssize_t thin
) noexcept nogil:
    cdef Stream stream = saved[0]  # a copy stays in registers
    cdef uint64_t state = last[0], counted = 0, fraction
    cdef const Cell* cell
    cdef Py_ssize_t record, _
    for record in range(records):
        for _ in range(thin):
            cell = choose(table, state, next_bits(&stream), &fraction)
            state = move(cell, fraction, &counted)
        out[record] = state
    saved[0], last[0] = stream, state
    return counted


cdef inline void draw_bits(Lanes* lanes, Py_ssize_t count, uint32_t width) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t i
    for i in range(count):
        stream = Stream(lanes.a[i], lanes.b[i], lanes.c[i], lanes.counter[i])
        lanes.bits[i] = next_bits(&stream)
        lanes.column[i], lanes.fraction[i] = column_of(lanes.bits[i], width), lanes.bits[i] * width
        lanes.a[i], lanes.b[i], lanes.c[i] = stream.a, stream.b, stream.c
        lanes.counter[i] = stream.counter


cdef uint64_t walk_together(
    Table table, bint is_cached, Stream* streams, int64_t* last, Py_ssize_t count,
    int64_t* out, Py_ssize_t stride, Py_ssize_t records, Py_ssize_t thin,
) noexcept nogil:
    cdef Lanes lanes
    cdef const Cell* cell
    cdef const Cell* cells[LANES]
    cdef uint64_t[LANES] states  # `last` may share a cache line with another thread's
    cdef uint64_t state, counted = 0
    cdef Py_ssize_t record, i, _
    cdef Stream stream
    for i in range(LANES):
        stream, states[i] = streams[i % count], last[i % count]
        lanes.a[i], lanes.b[i], lanes.c[i] = stream.a, stream.b, stream.c
        lanes.counter[i] = stream.counter
    for record in range(records):
        for _ in range(thin):
            draw_bits(&lanes, (count + 7) // 8 * 8, table.width)  # whole vectors
            if is_cached and table.width:
                for i in range(count):
                    cell = table.cells + lanes.column[i] + states[i] * table.width
                    state = move(cell, lanes.fraction[i], &counted)
                    states[i] = out[i * stride + record] = state
                continue
            for i in range(count):
                cells[i] = choose(table, states[i], lanes.bits[i], &lanes.fraction[i])
                prefetch(cells[i])
            for i in range(count):
                state = move(cells[i], lanes.fraction[i], &counted)
                states[i] = out[i * stride + record] = state
                if not table.width:
                    prefetch(table.starts + state)
    for i in range(count):
        streams[i] = Stream(lanes.a[i], lanes.b[i], lanes.c[i], lanes.counter[i])
        last[i] = states[i]
    return counted


cdef class AliasTables:
    """Row i gives `outcomes[starts[i]:starts[i + 1]]` in proportion to their positive `weights`.

    An outcome is the next state. Adding 2**31 to it has it counted as well.
    """

    cdef Table table
    cdef const int64_t[::1] starts
    cdef uint64_t[:, ::1] cells

    def __init__(
        self, const int64_t[::1] starts, const uint32_t[::1] outcomes, const double[::1] weights
    ):
        cdef Py_ssize_t row, count, rows = starts.shape[0] - 1, widest = np.diff(starts).max()
        # Rows of one width save a memory access at each step, which is worth some padding.
        cdef bint is_padded = rows * widest <= max(2 * starts[rows], CACHED_CELLS)
        cdef double[::1] mass = np.empty(widest)
        cdef int32_t[::1] stack = np.empty(widest, np.int32)
        self.starts = starts
        self.cells = np.empty((rows * widest if is_padded else starts[rows], 2), np.uint64)
        self.table = Table(<Cell*>&self.cells[0, 0], &starts[0], widest if is_padded else 0)
        with nogil:
            for row in range(rows):
                count = starts[row + 1] - starts[row]
                build_row(
                    &weights[starts[row]], &outcomes[starts[row]], count,
                    <Cell*>&self.cells[row * widest if is_padded else starts[row], 0],
                    widest if is_padded else count, &mass[0], &stack[0],
                )

    def walk(self, uint64_t[:, ::1] streams, int64_t[::1] states, int64_t[:, :] out,
             Py_ssize_t thin):
        """Advance each chain's stream and state, and put every `thin`-th state in its row of `out`.

        Those rows must be contiguous. Returns the number of counted outcomes.
        """
        cdef Py_ssize_t first = 0, count, records = out.shape[1]
        cdef uint64_t counted = 0
        cdef bint is_cached = self.cells.shape[0] <= CACHED_CELLS
        cdef Py_ssize_t lanes = CACHED_LANES if is_cached else LANES
        cdef Stream* stream
        with nogil:
            while first < states.shape[0]:
                count, stream = min(states.shape[0] - first, lanes), <Stream*>&streams[first, 0]
                if count == 1:
                    counted += walk_alone(
                        self.table, stream, &states[first], &out[first, 0], records, thin
                    )
                else:
                    counted += walk_together(
                        self.table, is_cached, stream, &states[first], count,
                        &out[first, 0], out.strides[0] // 8, records, thin,
                    )
                first += count
        return counted
