"""Constraining transforms and their Jacobians. See transform.pxd.

A simplex is the softmax of an orthonormal embedding of its coordinates among the vectors that sum
to zero (the isometric log-ratio), so no element is treated differently from another.
"""

from libc.math cimport INFINITY, exp, fabs, floor, log, sqrt
from libc.string cimport memcpy

from mcmc_core.target cimport Point, Target

import numpy as np

KINDS = {
    "free": FREE, "integer": INTEGER, "above": ABOVE, "below": BELOW, "between": BETWEEN,
    "increment": INCREMENT, "simplex": SIMPLEX,
}

cdef enum:
    CHUNK = 64  # points transformed at a time by a native target


cdef double simplex_forward(const double* u, double* x, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0, top, root = sqrt(size)
    for i in range(size - 1):
        total += u[i]
    top = x[size - 1] = -total / root
    for i in range(size - 1):
        x[i] = u[i] - total / (size + root)
        top = max(top, x[i])
    total = 0
    for i in range(size):
        x[i] = exp(x[i] - top)
        total += x[i]
    for i in range(size):
        x[i] /= total
        if not x[i] > 0:
            return -INFINITY
    return log(root) - size * (top + log(total))


cdef void simplex_inverse(const double* x, double* u, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef double mean = 0, root = sqrt(size)
    for i in range(size):
        mean += log(x[i]) / size
    for i in range(size - 1):
        u[i] = log(x[i]) - mean - (log(x[size - 1]) - mean) / (root + 1)


cdef void simplex_pull_back(
    const double* x, const double* outer, double* gradient, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double shift = size
    for i in range(size):
        shift += outer[i] * x[i]
    cdef double last = x[size - 1] * (outer[size - 1] - shift) + 1
    for i in range(size - 1):
        gradient[i] = x[i] * (outer[i] - shift) + 1 - last / (sqrt(size) + 1)


cdef class Transform:
    def __init__(self, pieces):
        """`pieces` lists (kind, size, low, high): `size` parameters that share a constraint."""
        self.count = len(pieces)
        self.storage = bytearray(self.count * sizeof(Piece))
        self.pieces = <Piece*>&self.storage[0]
        for i, (kind, size, low, high) in enumerate(pieces):
            self.pieces[i] = Piece(KINDS[kind], size, low, high)
            self.size += size
            self.dimension += size - (kind == "simplex")
            if kind == "between":
                self.log_widths += size * log(high - low)

    cdef double forward(self, const double* u, double* x, double* scratch) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef Piece piece
        cdef double grown, gap, log_jacobian = self.log_widths, divisor = 1
        cdef bint inside = True
        for k in range(self.count):
            piece = self.pieces[k]
            if piece.kind == SIMPLEX:
                log_jacobian += simplex_forward(u, x, piece.size)
                for i in range(piece.size):
                    scratch[i] = x[i]
            elif piece.kind == FREE and piece.low == -INFINITY and piece.high == INFINITY:
                memcpy(x, u, piece.size * sizeof(double))
            elif piece.kind == FREE:
                for i in range(piece.size):
                    x[i] = u[i]
                    if not piece.low <= u[i] <= piece.high:
                        inside = False
            elif piece.kind == INTEGER:
                for i in range(piece.size):
                    x[i] = floor(u[i] + 0.5)
                    inside &= (x[i] >= piece.low) & (x[i] <= piece.high)
            elif piece.kind == BETWEEN:
                for i in range(piece.size):
                    grown = exp(-fabs(u[i]))
                    scratch[i] = grown / (1 + grown)
                    gap = (piece.high - piece.low) * scratch[i]
                    x[i] = piece.low + gap if u[i] < 0 else piece.high - gap
                    inside &= (x[i] > piece.low) & (x[i] < piece.high)
                    log_jacobian -= fabs(u[i])
                    divisor *= 1 + grown
                    if divisor > 1e300:
                        log_jacobian, divisor = log_jacobian - 2 * log(divisor), 1
            else:
                for i in range(piece.size):
                    if piece.kind == INCREMENT:
                        piece.low = x[i - 1]
                    gap = scratch[i] = exp(u[i])
                    x[i] = piece.high - gap if piece.kind == BELOW else piece.low + gap
                    inside &= (x[i] > piece.low) & (x[i] < piece.high)
                    log_jacobian += u[i]
            u += piece.size - (piece.kind == SIMPLEX)
            x += piece.size
            scratch += piece.size
        if not inside:
            return -INFINITY
        return log_jacobian if divisor == 1 else log_jacobian - 2 * log(divisor)

    cdef void inverse(self, const double* x, double* u) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef Piece piece
        for k in range(self.count):
            piece = self.pieces[k]
            if piece.kind == SIMPLEX:
                simplex_inverse(x, u, piece.size)
            else:
                for i in range(piece.size):
                    u[i] = (
                        log(x[i] - piece.low) if piece.kind == ABOVE
                        else log(piece.high - x[i]) if piece.kind == BELOW
                        else log((x[i] - piece.low) / (piece.high - x[i])) if piece.kind == BETWEEN
                        else log(x[i] - x[i - 1]) if piece.kind == INCREMENT
                        else x[i]
                    )
            u += piece.size - (piece.kind == SIMPLEX)
            x += piece.size

    cdef void pull_back(
        self, const double* u, const double* scratch, const double* outer, double* gradient
    ) noexcept nogil:
        cdef Py_ssize_t i, k, free = self.dimension, at = self.size
        cdef Piece piece
        cdef double slope, share, later = 0  # `later` sums over the increments that build on this x
        for k in reversed(range(self.count)):
            piece = self.pieces[k]
            free -= piece.size - (piece.kind == SIMPLEX)
            at -= piece.size
            if piece.kind == SIMPLEX:
                simplex_pull_back(scratch + at, outer + at, gradient + free, piece.size)
                continue
            if piece.kind == FREE:
                memcpy(gradient + free, outer + at, piece.size * sizeof(double))
                if later:
                    gradient[free + piece.size - 1] += later
                later = 0
                continue
            for i in reversed(range(piece.size)):
                slope, share = outer[at + i] + later, scratch[at + i]
                later = slope if piece.kind == INCREMENT else 0
                if piece.kind == INTEGER:
                    gradient[free + i] = 0
                elif piece.kind == BETWEEN:
                    gradient[free + i] = slope * (piece.high - piece.low) * share * (1 - share) + (
                        1 - 2 * share if u[free + i] < 0 else 2 * share - 1
                    )
                else:
                    gradient[free + i] = 1 + (-slope if piece.kind == BELOW else slope) * share

    def constrain(self, const double[:, ::1] free):
        """The parameters and log Jacobians of free points (count, dimension)."""
        if free.shape[1] != self.dimension:
            raise ValueError(f"expected {self.dimension} coordinates, got {free.shape[1]}")
        points, log_jacobians = np.empty((free.shape[0], self.size)), np.empty(free.shape[0])
        cdef double[:, ::1] x = points
        cdef double[::1] scratch = np.empty(self.size), log_jacobian = log_jacobians
        for i in range(free.shape[0]):
            log_jacobian[i] = self.forward(&free[i, 0], &x[i, 0], &scratch[0])
        return points, log_jacobians

    def unconstrain(self, const double[:, ::1] points):
        """The free points of parameters (count, size)."""
        if points.shape[1] != self.size:
            raise ValueError(f"expected {self.size} parameters, got {points.shape[1]}")
        free = np.empty((points.shape[0], self.dimension))
        cdef double[:, ::1] u = free
        for i in range(points.shape[0]):
            self.inverse(&points[i, 0], &u[i, 0])
        return free


cdef class TransformedTarget(Target):
    """`inner` on free coordinates. Its outputs are the whole inner row.

    `inner` never sees a point that breaks a constraint.
    """

    cdef Target inner
    cdef Transform transform
    cdef Py_ssize_t room
    cdef double[:, ::1] workspace  # a point's [transform's scratch | inner gradient | log Jacobian]
    cdef unsigned char[::1] storage

    def __init__(self, Target inner, Transform transform):
        if transform.size != inner.dimension:
            raise ValueError(f"expected a transform onto {inner.dimension} parameters")
        extra = 5 + sum([
            transform.pieces[k].size * (0.2 if transform.pieces[k].kind == FREE else 7)
            for k in range(transform.count)
        ])
        super().__init__(
            transform.dimension, outputs=inner.width, has_gradient=inner.has_gradient,
            native=inner.native, lanes=inner.lanes, work=inner.work + extra,
            gradient_work=inner.gradient_work + 1.5 * extra,
        )
        self.inner, self.transform = inner, transform

    def fork(self, batch):
        return TransformedTarget(self.inner.fork(batch), self.transform)

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n = 0, d = self.dimension, size = self.transform.size
        cdef double* row
        cdef double* work
        if self.native and count > CHUNK:
            for i in range((count + CHUNK - 1) // CHUNK):
                self.evaluate(points + i * CHUNK, min(<Py_ssize_t>CHUNK, count - i * CHUNK))
            return 0
        if count > self.room:
            with gil:
                self.workspace = np.empty((count, 2 * size + 1))
                self.storage, self.room = bytearray(count * sizeof(Point)), count
        cdef Point* allowed = <Point*>&self.storage[0]
        for i in range(count):
            row, work = points[i].row, &self.workspace[i, 0]
            work[2 * size] = self.transform.forward(row, row + d + 1, work)
            if work[2 * size] > -INFINITY:
                allowed[n].row = row + d + 1
                allowed[n].gradient = work + size if points[i].gradient != NULL else NULL
                n += 1
        if n:
            self.inner.evaluate(allowed, n)
        for i in range(count):
            row, work = points[i].row, &self.workspace[i, 0]
            row[d] = work[2 * size] + row[d + 1 + size] if work[2 * size] > -INFINITY else -INFINITY
            if points[i].gradient != NULL and row[d] > -INFINITY:
                self.transform.pull_back(row, work, work + size, points[i].gradient)
        return 0
