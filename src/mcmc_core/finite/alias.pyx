# Compiled once per instruction set.
"""Walks on a finite chain, in constant time per step.

Each row has an alias table, built as in Vose (1991), "A linear algorithm for generating random
numbers with a given distribution". A step waits for the one before, so chains take turns: the
processor then overlaps their arithmetic and their cache misses. However a chain is run, its step
uses one number of its own stream in the same way, so its path is the same.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from mcmc_core.finite.rows cimport Rows
from mcmc_core.random cimport Stream, next_bits

import numpy as np

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address) noexcept

cdef enum:
    STATE_BITS = 0x7fffffff
    LANES = 32  # walks that take turns
    CACHED_LANES = 8  # enough where there are no cache misses to overlap
    FEWEST_CACHED_LANES = 4  # fewer chains are quicker one after another
    ROUNDS = 120  # steps of each lane in a batch
    FEWEST_ROUNDS = 24  # shorter stretches of one chain would be mostly corrections
    CACHED_CELLS = 1 << 15  # larger tables do not stay near the processor

ctypedef struct Cell:
    uint64_t threshold  # a fraction of 2**64; below it the outcome is `own`
    uint32_t own, alias  # a state; the top bit marks a stay that is counted

ctypedef struct Table:
    const Cell* cells
    const int64_t* starts  # of the rows
    uint64_t width  # of every row, or 0 where they differ

ctypedef struct Streams:
    # The words of the lanes' streams lie apart, so that they advance as vectors.
    uint64_t[LANES] a, b, c, counter

ctypedef struct Path:
    int64_t* out  # where the next record goes
    Py_ssize_t thin, due  # steps between records, and until the next
    uint64_t counted


cdef void build_row(
    const double* weights, const int32_t* targets, Py_ssize_t count, double stay, uint32_t state,
    Cell* cells, Py_ssize_t width, double* mass, int32_t* stack,
) noexcept nogil:
    # After the moves comes the counted stay, and then cells with no mass of their own. Light cells
    # stack up from the front of `stack` and heavy ones from its back.
    cdef Py_ssize_t i, light = 0, heavy = width, giver, taker
    cdef double total = stay
    cdef bint is_light
    for i in range(count):
        total += weights[i]
    for i in range(width):
        mass[i] = (weights[i] if i < count else stay if i == count else 0) * (width / total)
        cells[i].own = cells[i].alias = <uint32_t>targets[i] if i < count else state | ~STATE_BITS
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


cdef inline uint32_t outcome_of(const Cell* cell, uint64_t fraction) noexcept nogil:
    # A branch here would be mispredicted half of the time.
    cdef uint32_t is_own = -<uint32_t>(fraction < cell.threshold)
    return cell.alias ^ ((cell.own ^ cell.alias) & is_own)


cdef inline uint32_t step(Table table, uint32_t last, uint64_t bits) noexcept nogil:
    cdef uint64_t fraction
    cdef const Cell* cell = choose(table, last & STATE_BITS, bits, &fraction)
    return outcome_of(cell, fraction)


cdef inline void record(
    Path* path, const uint32_t* outcomes, Py_ssize_t stride, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, due = path.due, thin = path.thin
    cdef int64_t* out = path.out
    cdef uint32_t counted = 0
    for i in range(count):
        counted += outcomes[i * stride] >> 31
    if thin == 1:
        for i in range(count):
            out[i] = outcomes[i * stride] & STATE_BITS
        out += count
    else:
        while due <= count:
            out[0] = outcomes[(due - 1) * stride] & STATE_BITS
            out, due = out + 1, due + thin
        due -= count
    path.out, path.due, path.counted = out, due, path.counted + counted


cdef void step_in_turns(
    Table table, const uint64_t* bits, uint32_t* outcomes, Py_ssize_t lanes, Py_ssize_t rounds
) noexcept nogil:
    # Both arrays are [round][LANES]. The first row of `outcomes` is where the lanes start.
    cdef const Cell* cells[LANES]
    cdef uint64_t[LANES] fractions
    cdef Py_ssize_t i, _
    for _ in range(rounds):
        for i in range(lanes):
            cells[i] = choose(table, outcomes[i] & STATE_BITS, bits[i], &fractions[i])
            prefetch(cells[i])
        bits, outcomes = bits + LANES, outcomes + LANES
        for i in range(lanes):
            outcomes[i] = outcome_of(cells[i], fractions[i])
            if not table.width:
                prefetch(table.starts + (outcomes[i] & STATE_BITS))


cdef void step_in_registers(
    Table table, const uint64_t* bits, uint32_t* outcomes, Py_ssize_t rounds
) noexcept nogil:
    # The same for a cached table of one width, with arrays of [round][CACHED_LANES].
    cdef const Cell* columns[ROUNDS * CACHED_LANES]
    cdef uint64_t[ROUNDS * CACHED_LANES] fractions
    cdef uint32_t[CACHED_LANES] last
    cdef uint32_t width = table.width
    cdef Py_ssize_t i, j, turn
    for i in range(rounds * CACHED_LANES):
        columns[i], fractions[i] = table.cells + column_of(bits[i], width), bits[i] * width
    for i in range(CACHED_LANES):
        last[i] = outcomes[i]
    for turn in range(rounds):
        for i in range(CACHED_LANES):
            j = turn * CACHED_LANES + i
            last[i] = outcome_of(columns[j] + (last[i] & STATE_BITS) * width, fractions[j])
            outcomes[j + CACHED_LANES] = last[i]


cdef void walk_together(
    Table table, bint is_cached, Stream* saved, int64_t* states, Path* paths, Py_ssize_t lanes,
    Py_ssize_t steps,
) noexcept nogil:
    cdef Streams streams
    cdef Stream stream
    cdef uint64_t[ROUNDS * LANES] bits
    cdef uint32_t[(ROUNDS + 1) * LANES] outcomes
    cdef Py_ssize_t i, turn, rounds, stride = CACHED_LANES if is_cached else LANES
    for i in range(stride):  # spare lanes repeat the others
        stream, outcomes[i] = saved[i % lanes], states[i % lanes]
        streams.a[i], streams.b[i], streams.c[i] = stream.a, stream.b, stream.c
        streams.counter[i] = stream.counter
    while steps:
        rounds = min(steps, <Py_ssize_t>ROUNDS)
        for turn in range(rounds):
            for i in range((lanes + 7) // 8 * 8):  # whole vectors
                stream = Stream(streams.a[i], streams.b[i], streams.c[i], streams.counter[i])
                bits[turn * stride + i] = next_bits(&stream)
                streams.a[i], streams.b[i], streams.c[i] = stream.a, stream.b, stream.c
                streams.counter[i] = stream.counter
        if is_cached:
            step_in_registers(table, bits, outcomes, rounds)
        else:
            step_in_turns(table, bits, outcomes, lanes, rounds)
        for i in range(lanes):
            record(paths + i, &outcomes[stride + i], stride, rounds)
            outcomes[i] = outcomes[rounds * stride + i]
        steps -= rounds
    for i in range(lanes):
        saved[i] = Stream(streams.a[i], streams.b[i], streams.c[i], streams.counter[i])
        states[i] = outcomes[i] & STATE_BITS


cdef inline Py_ssize_t walk_ahead(
    Table table, bint is_cached, Stream* saved, int64_t* state, Path* path, Py_ssize_t steps
) noexcept nogil:
    # One chain in many lanes: each takes a stretch of its random numbers, from a guessed state.
    # Walks that share their numbers stay together once they meet, so a stretch is corrected only
    # until the true walk meets it. Returns the steps that are left when that stops paying.
    cdef uint64_t[ROUNDS * LANES] bits
    cdef uint32_t[(ROUNDS + 1) * LANES] outcomes
    cdef uint32_t last = state[0]
    cdef Stream stream = saved[0]
    cdef Py_ssize_t i, turn, rounds, corrected, lanes = CACHED_LANES if is_cached else LANES
    while steps >= FEWEST_ROUNDS * lanes:
        rounds = min(steps // lanes, <Py_ssize_t>ROUNDS)
        for i in range(lanes):
            outcomes[i] = last
            for turn in range(rounds):
                bits[turn * lanes + i] = next_bits(&stream)
        if is_cached:
            step_in_registers(table, bits, outcomes, rounds)
        else:
            step_in_turns(table, bits, outcomes, lanes, rounds)
        corrected = 0
        for i in range(lanes):
            for turn in range(rounds):
                last = step(table, last, bits[turn * lanes + i])
                if last == outcomes[(turn + 1) * lanes + i]:
                    break
                outcomes[(turn + 1) * lanes + i] = last
                corrected += 1
            record(path, &outcomes[lanes + i], lanes, rounds)
            last = outcomes[rounds * lanes + i]
        steps -= rounds * lanes
        if 4 * corrected >= rounds * lanes * (1 if is_cached else 3):
            break
    saved[0], state[0] = stream, last & STATE_BITS
    return steps


cdef void walk_alone(
    Table table, Stream* saved, int64_t* state, Path* path, Py_ssize_t steps
) noexcept nogil:
    cdef Stream stream = saved[0]  # a copy stays in registers
    cdef uint32_t[ROUNDS] outcomes
    cdef uint32_t last = state[0]
    cdef Py_ssize_t turn, rounds
    while steps:
        rounds = min(steps, <Py_ssize_t>ROUNDS)
        for turn in range(rounds):
            last = step(table, last, next_bits(&stream))
            outcomes[turn] = last
        record(path, outcomes, 1, rounds)
        steps -= rounds
    saved[0], state[0] = stream, last & STATE_BITS


cdef class AliasTables:
    """From each state, one of its `moves` or else a counted stay, in proportion to their weights.

    `stays` has a weight for each state, or is None.
    """

    cdef Table table
    cdef object starts, cells  # they own the table's memory

    def __init__(self, Rows moves, const double[::1] stays=None):
        cdef Py_ssize_t row, first, count, widest = 0, rows = moves.size
        cdef bint has_stays = stays is not None
        cdef int64_t[::1] starts = np.empty(rows + 1, np.int64)
        starts[0] = 0
        for row in range(rows):
            count = moves.start[row + 1] - moves.start[row] + (has_stays and stays[row] > 0)
            starts[row + 1], widest = starts[row] + count, max(widest, count)
        # Rows of one width save a memory access at each step, which is worth some padding.
        cdef bint is_padded = rows * widest <= max(2 * starts[rows], CACHED_CELLS)
        cdef double[::1] work = np.empty(2 * widest)
        self.starts = starts
        self.cells = np.empty((rows * widest if is_padded else starts[rows], 2), np.uint64)
        cdef uint64_t[:, ::1] words = self.cells
        cdef Cell* cells = <Cell*>&words[0, 0]
        self.table = Table(cells, &starts[0], widest if is_padded else 0)
        with nogil:
            for row in range(rows):
                first = moves.start[row]
                count = widest if is_padded else starts[row + 1] - starts[row]
                build_row(
                    moves.weight + first, moves.target + first, moves.start[row + 1] - first,
                    stays[row] if has_stays else 0, row, cells, count, &work[0],
                    <int32_t*>&work[widest],
                )
                cells += count

    def walk(self, uint64_t[:, ::1] streams, int64_t[::1] states, int64_t[:, :] out,
             Py_ssize_t thin):
        """Advance each chain's stream and state, and put every `thin`-th state in its row of `out`.

        Those rows must be contiguous. Returns the number of counted stays.
        """
        cdef Py_ssize_t i, first = 0, lanes, left, steps = out.shape[1] * thin, counted = 0
        cdef bint is_cached = self.table.width and len(self.cells) <= CACHED_CELLS
        cdef Py_ssize_t most_lanes = CACHED_LANES if is_cached else LANES
        cdef Path[LANES] paths
        cdef Stream* stream
        if not steps:
            return 0
        with nogil:
            while first < states.shape[0]:
                lanes = min(states.shape[0] - first, most_lanes)
                if is_cached and lanes < FEWEST_CACHED_LANES:
                    lanes = 1
                stream = <Stream*>&streams[first, 0]
                for i in range(lanes):
                    paths[i] = Path(&out[first + i, 0], thin, thin, 0)
                if lanes > 1:
                    walk_together(
                        self.table, is_cached, stream, &states[first], paths, lanes, steps
                    )
                else:
                    left = walk_ahead(self.table, is_cached, stream, &states[first], paths, steps)
                    walk_alone(self.table, stream, &states[first], paths, left)
                for i in range(lanes):
                    counted += paths[i].counted
                first += lanes
        return counted
