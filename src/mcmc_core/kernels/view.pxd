# How a kernel made of kernels runs a child: on some of its coordinates, with the others held.
#
# The child's rows are [its coordinates | its value | the parent's whole row]. So whatever point
# the child accepts, the parent's row comes with it, and nothing is evaluated twice.

from mcmc_core.kernel cimport Kernel
from mcmc_core.target cimport Point


cdef class View:
    cdef readonly Kernel child
    cdef const Py_ssize_t[::1] coordinates
    cdef Py_ssize_t dimension, width    # the parent's
    cdef Py_ssize_t asked               # points of the child that are being evaluated
    cdef double[:, ::1] gradients       # the parent's, for each of them
    cdef double[::1] held               # the parent's position as the child's step began

    # Put the child at the parent's row. What it has cached is then stale.
    cdef int enter(self, const double* row) except -1 nogil
    # The child's `advance`, with its requests written to `requests` in the parent's terms.
    cdef Py_ssize_t advance(self, Point* requests) except -1 nogil
    # The parent's row where the child is.
    cdef double* row(self) noexcept nogil
    # Set the value of the child's point (and its gradient, if wanted) from the parent's row and
    # gradient. A subclass changes the density here: a temperature, a transform.
    cdef int finish(self, Point point, const double* gradient) except -1 nogil
