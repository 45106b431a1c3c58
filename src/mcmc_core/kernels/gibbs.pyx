"""Gelfand and Smith (1990), "Sampling-based approaches to calculating marginal densities".

Exact updates need no density, so the row is evaluated only when a kernel is about to start from
it, and at the end of a sweep.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from mcmc_core.blocks.update cimport Update
from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.view cimport View
from mcmc_core.random cimport index_below
from mcmc_core.target cimport Point

import numpy as np

from mcmc_core.blocks.update import ConditionalError

ctypedef struct Block:
    void* update          # an Update, or NULL
    void* view            # a View, or NULL
    Py_ssize_t first      # of its statistics, among the sweep's
    Py_ssize_t accepted   # which of them that is, or -1
    Py_ssize_t drawn_at   # the value of `evaluated` when it was last drawn


cdef class Gibbs(Kernel):
    """A step is a sweep over `blocks`, a dict of `Update`s and `View`s by label.

    Its statistics are the share of updates that were accepted, then those of each kernel's last
    step. The parameters are at `first_column` of a row, and `describe` puts them into words.
    """

    cdef public bint random_scan
    cdef dict members_by_label
    cdef object describe
    cdef Block* blocks
    cdef Block* block  # the one that is being updated, or NULL
    cdef Py_ssize_t count, done, first_column, evaluated
    cdef bint stale, waiting, entered
    cdef double accepted
    cdef char[64] padding  # keeps the next unit, which another thread may run, off this cache line

    def __init__(self, dimension, width, stream, dict blocks, first_column, describe):
        children = {label: b.child for label, b in blocks.items() if isinstance(b, View)}
        names = [f"{label}.{name}" for label, c in children.items() for name in c.statistic_names]
        capacity = max([child.capacity for child in children.values()], default=1)
        super().__init__(
            dimension, width, stream, statistics=["accepted", *names], capacity=capacity
        )
        self.children.update(children)
        # A random scan may pass a block over, and then repeats its last statistics.
        self.statistics = self.allocate(self.statistic_count, "statistics")
        self.members_by_label, self.count = blocks, len(blocks)
        self.first_column, self.describe, self.evaluated = first_column, describe, 1
        self.blocks = <Block*>self.allocate(self.count * sizeof(Block) // sizeof(double))
        cdef Py_ssize_t k, first = 1
        for k, member in enumerate(blocks.values()):
            if isinstance(member, View):
                own = member.child.statistic_names
                accepted = own.index("accepted") if "accepted" in own else -1
                self.blocks[k] = Block(NULL, <void*>member, first, accepted, 0)
                self.native &= member.child.native
                first += len(own)
            else:
                self.blocks[k] = Block(<void*><Update?>member, NULL, 0, -1, 0)
                self.native &= member.native

    cdef void restart(self) noexcept nogil:
        self.block, self.done, self.accepted = NULL, 0, 0
        self.stale = self.waiting = self.entered = False

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t asked
        if self.waiting:
            if self.current[self.dimension] == -INFINITY:
                with gil:
                    self.refuse()
            self.stale = self.waiting = False
            self.evaluated += 1
        while self.done < self.count:
            if self.block == NULL:
                self.block = self.blocks + (
                    index_below(self.stream, self.count) if self.random_scan else self.done
                )
            if self.block.update != NULL:
                self.accepted += (<Update>self.block.update).move(
                    self.current, self.current + self.first_column, self.stream
                )
                self.stale, self.block.drawn_at = True, self.evaluated
            elif self.stale:
                break
            else:
                asked = self.step_child(<View>self.block.view)
                if asked:
                    return asked
            self.block = NULL
            self.done += 1
        if self.stale:
            self.requests[0], self.waiting = Point(self.current, NULL), True
            return 1
        self.statistics[0] = self.accepted / self.count
        self.done, self.accepted = 0, 0
        return self.end_step()

    cdef inline Py_ssize_t step_child(self, View view) except -1 nogil:
        cdef Py_ssize_t j, asked
        if not self.entered:
            view.enter(self.current)
            self.entered = True
        asked = view.advance(self.requests)
        if asked:
            return asked
        self.entered = False
        memcpy(self.current, view.row(), self.width * sizeof(double))
        for j in range(view.child.statistic_count):
            self.statistics[self.block.first + j] = view.child.statistics[j]
        j = self.block.accepted
        self.accepted += 1 if j < 0 else view.child.statistics[j]
        return 0

    cdef int refuse(self) except -1:
        labels = list(self.members_by_label)
        suspects = [
            repr(labels[k]) for k in range(self.count) if self.blocks[k].drawn_at == self.evaluated
        ]
        point = self.describe(np.array(self.state["current"][self.first_column:]))
        raise ConditionalError(
            f"the conditional of block {' or '.join(suspects)} drew a point where the "
            f"log-probability is -inf or NaN: {point}. Either the conditional is wrong, or the "
            "function has a constraint that must also be given in bounds"
        )
