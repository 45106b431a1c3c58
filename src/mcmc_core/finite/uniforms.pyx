"""What is drawn straight from a NumPy Generator."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint64_t
from numpy.random cimport bitgen_t

from mcmc_core.vector.routines cimport exp_array

import numpy as np


cdef inline bitgen_t* bits_of(generator) except NULL:
    return <bitgen_t*>PyCapsule_GetPointer(generator.bit_generator.capsule, "BitGenerator")


def draw_streams(generator, Py_ssize_t count):
    """`count` streams, one to a row. Spawning them takes longer than a short walk does."""
    cdef bitgen_t* bits = bits_of(generator)
    cdef Py_ssize_t i, j
    streams = np.empty((count, 4), np.uint64)
    cdef uint64_t[:, ::1] words = streams
    with generator.bit_generator.lock:
        for i in range(count):
            for j in range(4):
                words[i, j] = bits.next_uint64(bits.state)
    return streams


def draw_indices(generator, const double[::1] weights, Py_ssize_t count):
    """`count` indices in proportion to `weights`, by inverting their running sum.

    A guide table says where each search starts, as in Chen and Asau (1974), "On generating random
    variates from an empirical distribution".
    """
    cdef bitgen_t* bits = bits_of(generator)
    cdef Py_ssize_t i, index = 0, size = weights.shape[0], slots = 1
    cdef double uniform, total = 0
    while slots < min(count // 4, 16 * size, max(size, 1 << 15)):  # most searches end at once
        slots *= 2
    indices = np.empty(count, np.int64)
    cdef int64_t[::1] out = indices, guide = np.empty(slots + 1, np.int64)
    cdef double[::1] below = np.empty(size)
    cdef Py_ssize_t last, middle
    for i in range(size):
        total += weights[i]
        below[i] = total
    for i in range(size):
        below[i] /= total  # exactly 1 from the last positive weight on
    for i in range(slots):
        while below[index] * slots <= i:
            index += 1
        guide[i] = index
    guide[slots] = size - 1
    with generator.bit_generator.lock, nogil:
        for i in range(count):
            uniform = bits.next_double(bits.state)
            middle = <Py_ssize_t>(uniform * slots)
            index, last = guide[middle], guide[middle + 1]
            while index < last:
                middle = (index + last) >> 1
                if below[middle] <= uniform:
                    index = middle + 1
                else:
                    last = middle
            out[i] = index
    return indices


def draw_successes(generator, const double[::1] log_chances):
    """The indices of the trials that succeed. One whose chance is NaN fails."""
    cdef bitgen_t* bits = bits_of(generator)
    cdef Py_ssize_t i, found = 0, count = log_chances.shape[0]
    indices = np.empty(count, np.int64)
    cdef int64_t[::1] out = indices
    cdef double[::1] chances = np.empty(count)
    exp_array(&log_chances[0], &chances[0], count)
    with generator.bit_generator.lock, nogil:
        for i in range(count):
            out[found] = i
            found += bits.next_double(bits.state) < chances[i]
    return indices[:found]
