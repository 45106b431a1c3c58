# Quasi-Newton ascent of a target inside a box, for up to a few hundred coordinates. It expects
# them on a scale where 1 is a large step, as log hyperparameters are.

cimport cython

from mcmc_core.gp.cholesky cimport Buffer
from mcmc_core.target cimport Target


@cython.final
cdef class Ascent:
    cdef readonly Target target
    cdef readonly object curvature    # estimates minus the Hessian; a climb starts from it
    cdef readonly double value        # of the last climb
    cdef readonly Py_ssize_t evaluations
    cdef readonly bint converged
    cdef public double tolerance      # stop when a step promises less gain than this
    cdef public double longest_step   # in any one coordinate
    cdef public Py_ssize_t max_evaluations

    cdef Py_ssize_t dimension
    cdef const double[::1] low, high
    cdef double[:, ::1] hessian
    cdef Buffer memory
    cdef double* row
    cdef double* gradient
    cdef double* trial_gradient
    cdef double* step
    cdef double* held
    cdef double* pushed
    cdef double* sides
    cdef double* system
    cdef double radius, unchecked_work

    # Forget the curvature: it becomes `scale` times the identity.
    cdef void reset(self, double scale) noexcept nogil
    # Move `position` uphill in place.
    cdef int climb(self, double* position) except -1 nogil

    cdef double try_step(self, const double* position, double length) except? -1 nogil
    cdef double plan(self, const double* position) except? -2 nogil
    cdef void learn(self, const double* position) noexcept nogil
