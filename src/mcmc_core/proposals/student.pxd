from mcmc_core.proposal cimport Proposal
from mcmc_core.proposals.shape cimport Shape

ctypedef struct Component:
    Shape shape
    const double* centre
    double freedom        # degrees of freedom; inf for a Gaussian
    double log_constant   # of the density times its weight


cdef class StudentMixture(Proposal):
    cdef Component* components
    cdef const double[::1] weights
    cdef Py_ssize_t count
    cdef list keep

    # The log density. Leaves each component's share of it in scratch[2 d : 2 d + count].
    cdef double shares(self, const double* point, double* scratch) noexcept nogil
