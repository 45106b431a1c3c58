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
    return <Py_ssize_t>(min(index, <double>(size - 1)) if index > 0 else 0)


cdef api int lookup(Step* step) noexcept nogil:
    """Details: the size of the table a, and whether it has lanes or is one copy for all."""
    cdef Py_ssize_t i, size = step.details[0], stride = step.lanes if step.details[1] else 1
    for i in range(step.count * step.lanes):
        step.out[i] = step.a[clipped(step.b[i], size) * stride + (i & (stride - 1))]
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
    """Details: as for `lookup`, and whether ties go to the right."""
    cdef Py_ssize_t i, low, left, half, stride = step.lanes if step.details[1] else 1
    cdef bint right = step.details[2]
    cdef double value, knot
    cdef double* knots
    for i in range(step.count * step.lanes):
        value, knots = step.b[i], step.a + (i & (stride - 1))
        low, left = 0, step.details[0]
        while left:
            half = (left + 1) // 2
            knot = knots[(low + half - 1) * stride]
            low += half * ((not sorts_before(value, knot)) if right else sorts_before(knot, value))
            left -= half
        step.out[i] = low
    return 0


cdef void merge_sort(
    const double* keys, double* order, double* spare, Py_ssize_t n, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, half = n // 2, left = 0, right = half
    if n < 2:
        return
    merge_sort(keys, order, spare, half, stride)
    merge_sort(keys, order + half * stride, spare, n - half, stride)
    for i in range(half):
        spare[i] = order[i * stride]
    while left < half:
        i = (left + right - half) * stride
        if right < n and sorts_before(
            keys[<Py_ssize_t>order[right * stride] * stride], keys[<Py_ssize_t>spare[left] * stride]
        ):
            order[i] = order[right * stride]
            right += 1
        else:
            order[i] = spare[left]
            left += 1


cdef api int argsort(Step* step) noexcept nogil:
    """`count` rows. Details: their length."""
    cdef Py_ssize_t row, lane, i, start, n = step.details[0], lanes = step.lanes
    for row in range(step.count):
        for lane in range(lanes):
            start = row * n * lanes + lane
            for i in range(n):
                step.out[start + i * lanes] = i
            merge_sort(
                step.a + start, step.out + start, step.out + step.count * n * lanes, n, lanes
            )
    return 0
