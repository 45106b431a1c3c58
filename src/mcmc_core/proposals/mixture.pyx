"""A random choice among proposals.

The components that have a density act as one proposal, whose density is their weighted sum. That
accepts at least as often as judging each by its own ratio: Tierney (1998), "A note on
Metropolis-Hastings kernels for general state spaces".
"""

from cpython.object cimport PyObject
from libc.math cimport INFINITY, isnan, log

from mcmc_core.proposal cimport Move, Proposal
from mcmc_core.proposals.weights cimport choose, exponentiate, log_sum

ctypedef struct Part:
    PyObject* proposal
    double log_weight


cdef class Mixture(Proposal):
    """No component is itself a Mixture, and the weights sum to 1."""

    cdef list proposals
    cdef const double[::1] weights
    cdef unsigned char[::1] storage
    cdef Part* parts
    cdef Py_ssize_t count

    def __init__(self, proposals, weights):
        self.proposals, self.weights, self.count = list(proposals), weights, len(proposals)
        self.storage = bytearray(self.count * sizeof(Part))
        self.parts = <Part*>&self.storage[0]
        cdef Py_ssize_t k
        for k, proposal in enumerate(self.proposals):
            self.parts[k] = Part(<PyObject*><Proposal?>proposal, log(self.weights[k]))
        super().__init__(
            proposals[0].dimension,
            scratch=2 * self.count + 2 + max([p.scratch for p in proposals]),
            native=all([p.native for p in proposals]),
            work=sum([p.work * (w + p.has_density) for p, w in zip(proposals, weights)]),
        )

    cdef double independent_density(self, const double* point, double* scratch) except? 1e308 nogil:
        cdef Py_ssize_t k, n = 0
        for k in range(self.count):
            if (<Proposal>self.parts[k].proposal).independent:
                scratch[n] = self.parts[k].log_weight + (
                    (<Proposal>self.parts[k].proposal).log_density(point, point, scratch + n + 1)
                )
                n += 1
        return log_sum(scratch, n) if n else -INFINITY

    cdef int propose(self, Move* move) except -1 nogil:
        move.log_ratio, move.choice = 0, choose(move.stream, &self.weights[0], self.count)
        cdef PyObject* part = self.parts[move.choice].proposal
        (<Proposal>part).draw(move)
        if not (<Proposal>part).has_density:
            return 0
        if isnan(move.at_current):
            move.at_current = self.independent_density(move.current, move.scratch)
        move.at_proposed = self.independent_density(move.proposed, move.scratch)

        cdef double* forward = move.scratch
        cdef double* backward = forward + self.count + 1
        cdef double* scratch = backward + self.count + 1
        cdef Py_ssize_t k, n = 1
        forward[0], backward[0] = move.at_proposed, move.at_current
        for k in range(self.count):
            part = self.parts[k].proposal
            if (<Proposal>part).has_density and not (<Proposal>part).independent:
                forward[n] = backward[n] = self.parts[k].log_weight + (
                    (<Proposal>part).log_density(move.proposed, move.current, scratch)
                )
                if not (<Proposal>part).symmetric:
                    backward[n] = self.parts[k].log_weight + (
                        (<Proposal>part).log_density(move.current, move.proposed, scratch)
                    )
                n += 1
        cdef double there, back
        cdef double rest = exponentiate(backward, n, &back) / exponentiate(forward, n, &there)
        move.log_ratio = back - there + log(rest)
        return 0
