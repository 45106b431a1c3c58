"""The inputs of a conjugate update. See inputs.pxd."""

from libc.string cimport memcpy

from mcmc_core.target cimport Target

import numpy as np

from mcmc_core.blocks.update import ConditionalError


cdef class Conjugate(Update):
    """`inputs` are `fastmcmc.blocks.inputs.Input`s, in the order that the family reads them."""

    def __init__(self, site, family, inputs, observations):
        super().__init__(site)
        self.family, self.observations, self.input_count = family, observations, len(inputs)
        self.parameter_count, self.functions = site.space.layout.size, []
        cdef Input* given
        cdef Target target
        for k, described in enumerate(inputs):
            given = &self.inputs[<Py_ssize_t>k]
            given.index, given.source = self.integers(described.index), PARAMETERS
            if described.values is not None:
                given.source, given.values = CONSTANT, self.doubles(described.values)
            elif described.function is not None:
                target = described.function.fork(1)
                self.functions.append(target)
                self.targets[<Py_ssize_t>k] = <void*>target
                self.native &= target.native
                given.point = Point(self.doubles(np.zeros(target.width + 8)), NULL)
                given.source, given.values = FUNCTION, given.point.row + target.dimension + 1

    cdef int read(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t k
        cdef Input* given
        for k in range(self.input_count):
            given = &self.inputs[k]
            if given.source == PARAMETERS:
                given.values = parameters
            elif given.source == FUNCTION:
                memcpy(given.point.row, parameters, self.parameter_count * sizeof(double))
                (<Target>self.targets[k]).evaluate(&given.point, 1)
        return 0

    cdef int improper(self, const char* what, Py_ssize_t i, double a, double b) except -1 with gil:
        raise ConditionalError(
            f"the {self.family} conditional of block {self.label!r} is not a distribution: "
            f"{what.decode().format(i, a, b)}. Check its arguments, and that the parameters which "
            "they use have bounds"
        )
