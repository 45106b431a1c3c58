# Measures how wide a density is around `current`. One step of the kernel is one measurement.

from mcmc_core.kernel cimport Kernel

ctypedef struct Reading:
    bint done
    bint unresolved         # some scale is shorter than any step that could be taken
    Py_ssize_t evaluations  # since `begin`
    Py_ssize_t asked, shakes
    double amplitude        # of a shake, in scales
    # The highest point that the measurement met is `best_offset` along direction `best_direction`.
    double best_value, best_offset
    Py_ssize_t best_direction


cdef class Probe(Kernel):
    cdef readonly object scales  # the guess before a measurement, and the result after it
    cdef Reading* reading        # part of `state`, as is everything else that a step changes
    cdef Py_ssize_t directions
    cdef const double[:, ::1] basis
    cdef bint along_axes, by_gradient
    cdef double widest
    cdef double* scale
    cdef double* slope     # over the last step of each direction
    cdef double* wall      # 1 or -1 if only that side of the last step was outside the support
    cdef double* discrete
    cdef double* too_short
    cdef double* too_long
    cdef double* rounds    # left for each direction
    cdef double* points    # `capacity` rows
    cdef double* gradients
    cdef Py_ssize_t* pending

    cdef void begin_measuring(self) noexcept nogil
    # Ask for `requests[:n]` and return n, or return 0 once `scale` is measured.
    cdef Py_ssize_t measure(self) noexcept nogil
    # Make request `slot` the current point, moved by `offset` along a direction.
    cdef void ask(self, Py_ssize_t slot, Py_ssize_t direction, double offset) noexcept nogil
    # How much higher request `slot` is than the current point.
    cdef double rise(self, Py_ssize_t slot) noexcept nogil
    # The least change of value that stands well clear of its rounding error; 1 at the least.
    cdef double resolution(self) noexcept nogil

    cdef void judge(self, Py_ssize_t i, double up, double down) noexcept nogil
    cdef Py_ssize_t shake(self) noexcept nogil
    cdef bint equilibrate(self) noexcept nogil
    cdef double limited(self, Py_ssize_t i, double step) noexcept nogil
