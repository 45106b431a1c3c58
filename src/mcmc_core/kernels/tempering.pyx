"""Syed, Bouchard-Côté, Deligiannidis and Doucet (2022), "Non-reversible parallel tempering".

Rung k has the log density (1 - β) reference + β target. Even and odd pairs of rungs take turns to
swap, so a point keeps travelling the same way until a swap is refused.

A rung's record is the target's row followed by the reference's value. Only at β = 0 may the
target's value be -inf.
"""

from libc.math cimport INFINITY, exp
from libc.string cimport memcpy

from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.metropolis cimport accept
from mcmc_core.kernels.view cimport View
from mcmc_core.target cimport Point, Target
from mcmc_core.targets.reference cimport BroadTarget

import numpy as np

cdef enum:
    RISING = 1   # the point was at the reference more lately than at the target
    FALLING = 2  # it rose all the way, and has not yet been back


cdef class Rung(View):
    """The child's rows end in a record. Its gradients come with the reference's mixed in."""

    cdef double beta
    cdef bint busy

    def __init__(self, Kernel child, width, beta):
        super().__init__(child, range(child.dimension), child.dimension, width + 1)
        self.beta = beta

    cdef int finish(self, Point point, const double* gradient) except -1 nogil:
        cdef Py_ssize_t d = self.dimension
        cdef double* record = point.row + d + 1
        point.row[d] = blend(self.beta, record[self.width - 1], record[d])
        if point.gradient != NULL:
            memcpy(point.gradient, gradient, d * sizeof(double))
        return 0


cdef inline double blend(double beta, double reference, double target) noexcept nogil:
    return reference if beta == 0 else target if beta == 1 else reference + beta * (
        target - reference if reference > -INFINITY else 0
    )


cdef class Ladder(Kernel):
    """`children` has a kernel for each of `betas`, which rise from 0 to 1.

    The first is None if the reference can be drawn from. The statistics are those of the last
    child, the round trips completed, and each rung's log ratio of target to reference. The hints
    are each pair's chance of refusing a swap.
    """

    cdef Target reference
    cdef list views
    cdef void** rungs
    cdef const double[::1] betas
    cdef Py_ssize_t count, asked, own, stride
    cdef double* records
    cdef double* headings
    cdef double* flags      # whether the rungs have been placed; which pairs swap next
    cdef double* spare
    cdef double* request_betas
    cdef Point* probes      # of the reference, one for each request
    cdef bint begun, direct
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, children, betas, Target reference):
        top, count = children[len(children) - 1], len(children)
        kernels = {str(k): child for k, child in enumerate(children) if child is not None}
        names = [*top.statistic_names, "round_trips", *[f"log_ratio[{k}]" for k in range(count)]]
        super().__init__(
            dimension, width, stream, statistics=names, hints=count - 1,
            capacity=1 + sum([child.capacity for child in kernels.values()]),
        )
        self.children.update(kernels)
        self.native = reference.native and all([child.native for child in kernels.values()])
        self.reference, self.betas, self.count = reference, betas, count
        self.own, self.stride = len(top.statistic_names), width + 1
        self.direct = children[0] is None
        if self.direct and not isinstance(reference, BroadTarget):
            raise ValueError("this reference cannot be drawn from, so it needs a kernel")
        self.views = [c and Rung(c, width, beta) for c, beta in zip(children, betas, strict=True)]
        self.rungs = <void**>self.allocate(count)
        cdef Py_ssize_t k
        for k in range(self.direct, count):
            self.rungs[k] = <void*>self.views[k]
        self.records = self.allocate(count * self.stride, "records")
        self.headings, self.flags = self.allocate(count, "headings"), self.allocate(2, "flags")
        self.spare, self.request_betas = self.allocate(self.stride), self.allocate(self.capacity)
        self.probes = <Point*>self.allocate(self.capacity * sizeof(Point) // sizeof(double))
        for k in range(self.capacity):
            self.probes[k].row = self.allocate(reference.width + dimension)

    @property
    def rung_rows(self):
        return self.state["records"].reshape(self.count, self.stride)[:, :self.width].copy()

    def place(self, rows):
        """One row for the top rung, and for the others if they have none; or a row for each."""
        records = self.state["records"].reshape(self.count, self.stride)
        first = self.count - 1 if len(rows) == 1 or np.ndim(rows) == 1 else 0
        records[first if self.flags[0] else 0:, :self.width] = rows
        records[:, self.width] = self.reference(records[:, :self.dimension])[:, self.dimension]
        if not np.isfinite(records[:self.count - 1, self.width]).all():
            raise ValueError("the reference must be finite where the chains start")
        self.flags[0] = True
        super().place(records[self.count - 1, :self.width])

    cdef void restart(self) noexcept nogil:
        self.begun, self.asked = False, 0

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t k, n, j
        if self.asked:
            self.evaluate_reference()
        self.asked = 0
        if not self.begun:
            self.begun = True
            for k in range(self.direct, self.count):
                (<Rung>self.rungs[k]).enter(self.records + k * self.stride)
                (<Rung>self.rungs[k]).busy = True
            if self.direct:
                (<BroadTarget>self.reference).draw(self.stream, self.records)
                self.requests[0].row, self.requests[0].gradient = self.records, NULL
                self.request_betas[0], self.asked = 0, 1
        for k in range(self.direct, self.count):
            if not (<Rung>self.rungs[k]).busy:
                continue
            n = (<Rung>self.rungs[k]).advance(self.requests + self.asked)
            for j in range(n):
                self.request_betas[self.asked + j] = self.betas[k]
            self.asked += n
            if n == 0:
                (<Rung>self.rungs[k]).busy = False
                memcpy(
                    self.records + k * self.stride, (<Rung>self.rungs[k]).row(),
                    self.stride * sizeof(double),
                )
        if self.asked:
            return self.asked
        self.begun = False
        self.swap()
        return self.end_step()

    cdef int evaluate_reference(self) except -1 nogil:
        """At the points that the target has just evaluated, completing their records."""
        cdef Py_ssize_t i, j, d = self.dimension
        cdef Point request, probe
        cdef double value
        for i in range(self.asked):
            memcpy(self.probes[i].row, self.requests[i].row, d * sizeof(double))
            self.probes[i].gradient = (
                self.probes[i].row + self.reference.width if self.requests[i].gradient != NULL
                else NULL
            )
        self.reference.evaluate(self.probes, self.asked)
        for i in range(self.asked):
            request, probe = self.requests[i], self.probes[i]
            value = probe.row[d]
            request.row[self.width] = value if value < INFINITY else -INFINITY
            if request.gradient != NULL:
                for j in range(d):
                    request.gradient[j] = blend(
                        self.request_betas[i], probe.gradient[j], request.gradient[j]
                    )
        return 0

    cdef inline double log_ratio(self, Py_ssize_t k) noexcept nogil:
        cdef double* record = self.records + k * self.stride
        return record[self.dimension] - record[self.width]

    cdef void swap(self) noexcept nogil:
        cdef Py_ssize_t k, top = self.count - 1, size = self.stride * sizeof(double)
        cdef double gain
        cdef double* ratios = self.statistics + self.own + 1
        cdef double* lower
        for k in range(self.count):
            ratios[k] = self.log_ratio(k)
        for k in range(top):
            gain = (self.betas[k + 1] - self.betas[k]) * (ratios[k] - ratios[k + 1])
            if self.watch_count < self.watch_capacity:
                ratios[self.count + k] = 0 if gain >= 0 else 1 - exp(gain) if gain < 0 else 1
            if k % 2 == self.flags[1] and accept(self.stream, gain):
                lower = self.records + k * self.stride
                memcpy(self.spare, lower, size)
                memcpy(lower, lower + self.stride, size)
                memcpy(lower + self.stride, self.spare, size)
                self.headings[k], self.headings[k + 1] = self.headings[k + 1], self.headings[k]
        self.flags[1] = 1 - self.flags[1]
        self.statistics[self.own] = self.headings[0] == FALLING
        self.headings[0] = RISING
        if self.headings[top] == RISING:
            self.headings[top] = FALLING
        memcpy(self.current, self.records + top * self.stride, self.width * sizeof(double))
        memcpy(self.statistics, (<Rung>self.rungs[top]).child.statistics, self.own * sizeof(double))
