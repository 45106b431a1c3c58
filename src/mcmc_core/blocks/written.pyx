"""An update that the user wrote as a function: called as Python, or traced."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isfinite, log, nextafter
from libc.string cimport memcmp, memcpy

from mcmc_core.blocks.update cimport TINY, Update
from mcmc_core.random cimport Stream, fill_gamma, fill_normal, uniform
from mcmc_core.target cimport Point, Target

import numpy as np

from mcmc_core.blocks.update import ConditionalError

cpdef enum Deviate:
    NORMAL
    UNIFORM
    GAMMA

ctypedef struct Call:
    Deviate kind
    Py_ssize_t count

cdef Py_ssize_t MOST_REJECTIONS = 1_000_000
cdef double SIGNAL_WORK = 2e7  # nominal nanoseconds of rejections between looks for Ctrl-C


cdef class Written(Update):
    """The draw is the end of `function`'s row, at the position [parameters | deviates]."""

    cdef Target function
    cdef Point point
    cdef Py_ssize_t parameter_count
    cdef const double* counts  # 1 for an integer parameter

    def __init__(self, site, Target function):
        super().__init__(site)
        self.counts = self.doubles(site.own.constraints.kinds == "integer")
        self.function, self.native = function, function.native
        self.parameter_count = site.space.layout.size
        self.point = Point(self.doubles(np.full(function.width + 8, 0.5)), NULL)

    cdef int prepare(self, const double* parameters) except -1 nogil:
        memcpy(self.point.row, parameters, self.parameter_count * sizeof(double))
        return 0

    cdef int read_draw(self) except -1 nogil:
        cdef Py_ssize_t j
        cdef double x
        for j in range(self.size):
            x = self.point.row[self.function.width - self.size + j]
            if not isfinite(x):
                self.refuse("drew {}", x)
            # A draw that rounding put on a bound, where densities are often infinite, goes inside.
            if x == self.low[j] and not self.counts[j]:
                x = max(nextafter(x, INFINITY), x + TINY)
            elif x == self.high[j] and not self.counts[j]:
                x = min(nextafter(x, -INFINITY), x - TINY)
            self.drawn[j] = x
        return 0

    cdef int refuse(self, const char* what, double x) except -1 with gil:
        raise ConditionalError(f"the conditional of block {self.label!r} {what.decode().format(x)}")


cdef class Called(Written):
    """`function` takes no deviates, but draws from `words`. All chains share it, and a thread."""

    cdef Stream* borrowed

    def __init__(self, site, Target function, words):
        super().__init__(site, function)
        self.borrowed = <Stream*>self.doubles(words.view(float))

    cdef int draw(self, Stream* stream) except -1 nogil:
        self.borrowed[0] = stream[0]
        self.function.evaluate(&self.point, 1)
        stream[0] = self.borrowed[0]
        return self.read_draw()


cdef class Scripted(Written):
    """`calls` lists the (kind, count) of the deviates, in the order that they are drawn.

    The outputs are [shapes of the gamma deviates | log of the chance to accept | draw]. Shapes are
    taken to be constant until they are seen to change. That trial is then made again from the same
    random numbers, so no draw depends on when it was seen.
    """

    cdef Call* calls
    cdef Py_ssize_t call_count, shape_count
    cdef const double* shapes
    cdef double* usual_shapes
    cdef bint shapes_vary
    cdef double wasted

    def __init__(self, site, Target function, calls):
        super().__init__(site, function)
        self.call_count = len(calls)
        self.calls = <Call*>self.doubles(np.zeros(1 + len(calls) * sizeof(Call) // sizeof(double)))
        for k, (kind, count) in enumerate(calls):
            self.calls[<Py_ssize_t>k] = Call(kind, count)
        self.shapes = self.point.row + function.dimension + 1
        self.shape_count = function.width - function.dimension - 2 - self.size
        self.usual_shapes = self.doubles(np.zeros(self.shape_count + 1))

    cdef int draw(self, Stream* stream) except -1 nogil:
        cdef Py_ssize_t _
        cdef double log_chance
        for _ in range(MOST_REJECTIONS):
            self.make_trial(stream)
            log_chance = self.shapes[self.shape_count]
            if log_chance >= 0 or log(uniform(stream)) < log_chance:
                return self.read_draw()
            self.wasted += self.function.work
            if self.wasted > SIGNAL_WORK:
                self.wasted = 0
                with gil:
                    PyErr_CheckSignals()
        return self.refuse("had {:,.0f} proposals in a row rejected", MOST_REJECTIONS)

    cdef int make_trial(self, Stream* stream) except -1 nogil:
        cdef Stream before = stream[0]
        cdef size_t size = self.shape_count * sizeof(double)
        cdef bint known = self.usual_shapes[0] > 0
        self.evaluate(stream, self.shapes_vary or not known)
        if not known:
            memcpy(self.usual_shapes, self.shapes, size)
        elif not self.shapes_vary and memcmp(self.usual_shapes, self.shapes, size):
            stream[0], self.shapes_vary = before, True
            self.evaluate(stream, True)
        return 0

    cdef int evaluate(self, Stream* stream, bint afresh) except -1 nogil:
        cdef Py_ssize_t j, k
        cdef double* deviates = self.point.row + self.parameter_count
        cdef const double* shapes = self.shapes if afresh else self.usual_shapes
        cdef Call call
        for k in range(self.call_count):
            call = self.calls[k]
            if call.kind == NORMAL:
                fill_normal(stream, deviates, call.count)
            elif call.kind == UNIFORM:
                for j in range(call.count):
                    deviates[j] = uniform(stream)
            else:
                if afresh:
                    self.function.evaluate(&self.point, 1)
                for j in range(call.count):
                    if not 0 <= shapes[j] < INFINITY:
                        self.refuse("asked for a distribution of shape {:g}", shapes[j])
                fill_gamma(stream, shapes, deviates, call.count)
                for j in range(call.count):
                    deviates[j] = max(deviates[j], TINY)
                shapes += call.count
            deviates += call.count
        return self.function.evaluate(&self.point, 1)
