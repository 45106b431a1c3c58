# The target contract: a log density, evaluated on a batch of points.
#
# A point lives in a row of `width` doubles: [position (dimension) | value | outputs]. The caller
# fills in the position and the target the rest. A target that wraps another keeps the inner row
# as its outputs, so accepting a point is one copy, and a stored draw is the tail of its row.
#
# What a point gets must not depend on the other points of its batch, on their number or on the
# thread: that is what lets a seed fix the draws.

ctypedef struct Point:
    double* row
    double* gradient  # `dimension` doubles to fill in, or NULL when not wanted


cdef class Target:
    cdef readonly Py_ssize_t dimension, width
    cdef readonly bint has_gradient
    cdef readonly bint native        # runs without the GIL, so forks can run on threads
    cdef readonly Py_ssize_t lanes   # a native target is fastest on multiples of this many points
    # The cost of one point, without and with its gradient, in nominal nanoseconds. It is counted
    # from the operations and never timed, because decisions are made from it.
    cdef readonly double work, gradient_work

    # The value may be -inf (outside the support), NaN or +inf; the caller decides what they mean.
    # The outputs and the gradient of a point whose value is not finite are undefined.
    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil
