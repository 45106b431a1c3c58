# Compiled once per instruction set.
"""Kernels that move `count` elements about, and those that take lanes off the path."""

from libc.string cimport memcpy, memset

from mcmc_core.program.lanes cimport get, is_zero, lane_bits, load, put, splat, vector
from mcmc_core.program.step cimport Status, Step
from mcmc_core.vector.elementary cimport VECTOR_WIDTH


cdef int leave(Status* status, unsigned int lanes, int guard) noexcept nogil:
    cdef int lane
    for lane in range(VECTOR_WIDTH):
        if (lanes & status.alive) >> lane & 1:
            status.failed_guard[lane] = guard
    status.alive &= ~lanes
    return status.alive == 0


cdef inline int check(Step* step, unsigned int failed) noexcept nogil:
    cdef Status* status = <Status*>step.c
    if failed & status.alive and step.count >= status.first_guard:
        return leave(status, failed, step.count)
    return 0


cdef api int guard_true(Step* step) noexcept nogil:
    """`count` is the guard's number, and c the Status."""
    return check(step, lane_bits(is_zero(load(step.a))))


cdef api int guard_false(Step* step) noexcept nogil:
    return check(step, ~lane_bits(is_zero(load(step.a))))


cdef api int provided(Step* step) noexcept nogil:
    """Copy a. Lanes in which b is false leave by guard -1."""
    cdef Status* status = <Status*>step.c
    cdef unsigned int failed = lane_bits(is_zero(load(step.b)))
    (<vector*>step.out)[0] = load(step.a)
    return leave(status, failed, -1) if failed & status.alive else 0


cdef api int zero(Step* step) noexcept nogil:
    """`count` is in vectors."""
    if step.count == 1:
        (<vector*>step.out)[0] = splat(0)
    else:
        memset(step.out, 0, step.count * sizeof(vector))
    return 0


cdef api int copy(Step* step) noexcept nogil:
    if step.count == 1:
        put(step.out, 0, step.lanes, get(step.a, 0, step.lanes))
    else:
        memcpy(step.out, step.a, step.count * step.lanes * sizeof(double))
    return 0


cdef api int spread(Step* step) noexcept nogil:
    """Repeat each number of a across a vector."""
    cdef Py_ssize_t i
    cdef vector* out = <vector*>step.out
    cdef double* numbers = step.a
    for i in range(step.count):
        out[i] = splat(numbers[i])
    return 0


cdef api int gather(Step* step) noexcept nogil:
    cdef Py_ssize_t i
    cdef Py_ssize_t* indices = <Py_ssize_t*>step.b
    cdef Step local = step[0]
    for i in range(local.count):
        put(local.out, i, local.lanes, get(local.a, indices[i], local.lanes))
    return 0


cdef api int scatter_add(Step* step) noexcept nogil:
    # A run of equal indices adds up in a register: through memory, each would wait for the last.
    cdef Py_ssize_t* indices = <Py_ssize_t*>step.b
    cdef Py_ssize_t i, current = indices[0]
    cdef Step local = step[0]
    cdef vector total = get(local.out, current, local.lanes)
    for i in range(local.count):
        if indices[i] != current:
            put(local.out, current, local.lanes, total)
            current = indices[i]
            total = get(local.out, current, local.lanes)
        total += get(local.a, i, local.lanes)
    put(local.out, current, local.lanes, total)
    return 0


cdef inline Py_ssize_t clipped(double index, Py_ssize_t size) noexcept nogil:
    cdef double last = size - 1, positive = index if index > 0 else 0
    return <Py_ssize_t>(positive if positive < last else last)


cdef api int lookup(Step* step) noexcept nogil:
    """Details: the size of the table a, and whether it has lanes or is one copy for all."""
    cdef Py_ssize_t size = step.details[0], stride = step.lanes if step.details[1] else 1
    cdef Py_ssize_t i, start, count = step.count * step.lanes
    cdef Py_ssize_t[64] places
    cdef Step local = step[0]
    for start in range(0, count, 64):  # the first loop vectorises
        for i in range(min(64, count - start)):
            places[i] = clipped(local.b[start + i], size) * stride + (i & (stride - 1))
        for i in range(min(64, count - start)):
            local.out[start + i] = local.a[places[i]]
    return 0


cdef api int deposit(Step* step) noexcept nogil:
    """Details: the size of the result."""
    cdef Py_ssize_t i, size = step.details[0], lanes = step.lanes
    for i in range(step.count * lanes):
        step.out[clipped(step.b[i], size) * lanes + (i & (lanes - 1))] += step.a[i]
    return 0


cdef inline bint sorts_before(double left, double right) noexcept nogil:
    return (left < right) | ((right != right) & (left == left))


cdef api int searchsorted(Step* step) noexcept nogil:
    """Details: as for `lookup`; whether ties go to the right; then a guide to the knots.

    The guide is the number of knots to search, where to start for each of a number of equal
    buckets, that number, and the origin and scale that give a value's bucket.
    """
    cdef Py_ssize_t i, start, size, left, half, stride = step.lanes if step.details[1] else 1
    cdef Py_ssize_t* starts = <Py_ssize_t*>step.details[4]
    cdef double origin = (<double*>step.details[6])[0], scale = (<double*>step.details[6])[1]
    cdef double knot, place, last = step.details[5] - 1
    cdef bint right = step.details[2]
    cdef double* values
    cdef Py_ssize_t[64] lows
    # Many searches take each step together, so that none waits for its own loads.
    for start in range(0, step.count * step.lanes, 64):
        values, size = step.b + start, min(64, step.count * step.lanes - start)
        for i in range(size):
            place = (values[i] - origin) * scale
            place = place if place < last else last
            lows[i] = starts[<Py_ssize_t>(place if place > 0 else 0)]
        left = step.details[3]
        while left:
            half = (left + 1) // 2
            for i in range(size):
                knot = step.a[(lows[i] + half - 1) * stride + (i & (stride - 1))]
                lows[i] += half & -<Py_ssize_t>(
                    (not sorts_before(values[i], knot)) if right else sorts_before(knot, values[i])
                )
            left -= half
        for i in range(size):
            step.out[start + i] = lows[i]
    return 0
