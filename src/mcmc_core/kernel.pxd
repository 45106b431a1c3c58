# The kernel contract: a resumable state machine for one independent unit (a chain, a ladder, an
# ensemble, a climb). It never calls a target. `advance` asks for points, and the next call finds
# their values filled in.

from mcmc_core.random cimport Stream
from mcmc_core.target cimport Point


cdef class Kernel:
    cdef readonly Py_ssize_t dimension, width  # of the rows of target.pxd
    cdef readonly Py_ssize_t members           # rows in `current`: one, but for an ensemble
    cdef readonly Py_ssize_t capacity          # the most points that one call may ask for
    cdef readonly bint native                  # never enters Python, so it can run on any thread
    cdef readonly tuple statistic_names
    cdef readonly dict state                   # named arrays: all that outlives a step
    cdef readonly dict children                # the kernels that this one is made of, by name
    cdef list buffers

    cdef Stream* stream
    cdef double* current      # where the unit is; the value of each row is finite
    cdef Point* requests
    # About the step that just ended, for each member: the named statistics, which the user gets,
    # then `hints`, which only adaptation sees.
    cdef double* statistics
    cdef Py_ssize_t statistic_count, hint_count

    cdef double[:, ::1] watched
    cdef Py_ssize_t watch_capacity, watch_count

    # Ask for `requests[:n]` and return n, or end the step with `return self.end_step()`. Values
    # come back finite or -inf, never NaN.
    cdef Py_ssize_t advance(self) except -1 nogil
    cdef Py_ssize_t end_step(self) noexcept nogil
    # `current`, or the density itself, was changed from outside: drop any step in progress, and
    # whatever is cached about the point. This must change no draw if nothing did change.
    cdef void restart(self) noexcept nogil

    # Zeroed memory that lives as long as the kernel. With a name, it is part of `state`.
    cdef double* allocate(self, Py_ssize_t count, str name=*) except NULL
