# An update whose arguments are each data, parameters, or the outputs of a function of them.

from mcmc_core.blocks.update cimport Update
from mcmc_core.target cimport Point

cdef enum Source:
    CONSTANT
    PARAMETERS
    FUNCTION

ctypedef struct Input:
    Source source
    const double* values
    const Py_ssize_t* index  # where in `values` each element of the broadcast input is
    Point point              # a function's row

cdef enum:
    MOST_INPUTS = 6


cdef inline double at(const Input* given, Py_ssize_t i) noexcept nogil:
    return given.values[given.index[i]]


cdef class Conjugate(Update):
    cdef Input[MOST_INPUTS] inputs
    cdef Py_ssize_t input_count, observations, parameter_count
    cdef list functions
    cdef void* targets[MOST_INPUTS]
    cdef str family

    # Bring every input up to date.
    cdef int read(self, const double* parameters) except -1 nogil
    # Raise an error. `what` is a format for the other three.
    cdef int improper(self, const char* what, Py_ssize_t i, double a, double b) except -1 with gil

    cdef inline Py_ssize_t label_at(
        self, const Input* given, Py_ssize_t i, Py_ssize_t count
    ) except -1 nogil:
        cdef double label = at(given, i)
        if 0 <= label < count and <Py_ssize_t>label == label:
            return <Py_ssize_t>label
        return self.improper(
            "observation {} has label {:g}, not one of 0 to {:g}", i, label, count - 1
        )
