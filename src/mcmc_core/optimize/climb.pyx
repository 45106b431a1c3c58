"""Limited-memory BFGS (Nocedal and Wright 2006, section 7.2), one iteration a step.

Its first guess of the curvature is the probed scales, which it measures again as the ground
changes. Without a gradient it takes differences: forward ones, then central ones near the top.
Integers, and whatever else has no useful slope, move to the highest point that a probe met.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from mcmc_core.optimize.probe cimport Probe
from mcmc_core.target cimport Target
from mcmc_core.vector.routines cimport add_scaled, dot

import numpy as np

# Of a scale: long enough that a solver's noise of 1e-3 leaves the slope usable.
cdef double DIFFERENCE = 0.01
cdef double RUNAWAY = 1e15  # a log density that rises beyond this has no top

cdef enum Phase:
    MEASURING, DIFFERENCING, SEARCHING

cpdef enum Outcome:
    CLIMBING
    TOP        # nothing nearby is higher
    KNOWN      # it entered a mode that was found before
    ENOUGH     # it passed the value that was asked for
    SPENT      # it ran out of iterations or evaluations
    NARROWING  # the density narrows far faster than it rises, as in a funnel


@cython.final
cdef class Basins:
    """The Gaussian pictures of the modes found so far."""

    cdef const double[:, ::1] centres
    cdef const double[:, :, ::1] inverses  # of the ellipses; one row for a diagonal one
    cdef const double[::1] values

    def __init__(self, centres, values, inverses):
        self.centres, self.values = np.array(centres), np.array(values)
        inverses = [np.atleast_2d(inverse).T for inverse in inverses]
        if len({inverse.shape for inverse in inverses}) > 1:
            inverses = [np.diag(m[:, 0]) if m.shape[1] == 1 else m for m in inverses]
        self.inverses = np.array(inverses, order="C")

    def holding(self, const double[::1] position, double value):
        """The index of the mode that a point belongs to, or -1."""
        return self.find(&position[0], value)

    cdef Py_ssize_t find(self, const double* position, double value) noexcept nogil:
        cdef Py_ssize_t k, i, j, d = self.centres.shape[1]
        cdef double squared, deviate, reach = 9 + 2 * d
        for k in range(self.centres.shape[0]):
            squared = 0
            for i in range(d):
                if self.inverses.shape[2] == 1:
                    deviate = self.inverses[k, i, 0] * (position[i] - self.centres[k, i])
                else:
                    deviate = 0
                    for j in range(i + 1):
                        deviate += self.inverses[k, i, j] * (position[j] - self.centres[k, j])
                squared += deviate * deviate
                if squared > reach:
                    break
            # A point well above the Gaussian's value, -squared / 2, is held up by something else.
            if squared <= reach and value < self.values[k] + 0.5 - 0.4 * squared:
                return k
        return -1


@cython.final
cdef class Climb(Probe):
    cdef public Basins basins
    cdef public double enough, tolerance  # the value to stop at, and the gain that is too small
    cdef public double narrowing          # the fall in local mass to stop at
    cdef public bint rough                # stop at the first stall, without measuring again
    cdef public double most_evaluations
    cdef public Py_ssize_t most_iterations
    cdef readonly Outcome outcome
    cdef readonly Py_ssize_t iterations
    # The largest sum of log scales that was measured, the largest such sum plus the value, and
    # the value where that was.
    cdef readonly double largest_volume, largest_mass, heaviest_value

    cdef Phase phase
    cdef bint has_gradient, central, stalled, met_wall, stepped, paired, shrunk, has_slope
    cdef Py_ssize_t memory, pairs, newest, cursor, tries, small_gains, stalls, measured_at, patience
    cdef double length, promise, best_length, measured_value
    cdef double* gradient
    cdef double* old_gradient
    cdef double* trial_gradient
    cdef double* direction
    cdef double* held
    cdef double* old_scale
    cdef double* best      # a position and its value
    cdef double* moves     # the remembered steps, and the falls in gradient over them
    cdef double* changes
    cdef double* products  # of each such pair
    cdef double* shares

    def __init__(self, Target target, discrete):
        super().__init__(target, discrete)
        cdef Py_ssize_t d = self.dimension, memory = min(2 * d + 2, 30 if d < 1000 else 10)
        self.has_gradient, self.memory = target.has_gradient, memory
        self.enough, self.most_evaluations, self.narrowing = INFINITY, INFINITY, 10 + min(d, 100)
        self.tolerance = 1e-6 if self.has_gradient else 1e-3
        self.most_iterations = 500 if self.has_gradient else 200 + 5 * d
        self.gradient = self.allocate(7 * d + 1 + 2 * memory * (d + 1))
        self.old_gradient, self.trial_gradient = self.gradient + d, self.gradient + 2 * d
        self.direction, self.held = self.gradient + 3 * d, self.gradient + 4 * d
        self.old_scale, self.best = self.gradient + 5 * d, self.gradient + 6 * d
        self.moves = self.best + d + 1
        self.changes = self.moves + memory * d
        self.products = self.changes + memory * d
        self.shares = self.products + memory

    def begin(self, position, value, scales):
        """`history` will hold the path, from this point on."""
        Probe.begin(self, position, value, scales)
        self.outcome, self.phase, self.patience = CLIMBING, MEASURING, 4
        self.iterations = self.pairs = self.small_gains = self.stalls = 0
        self.central, self.measured_value = self.has_gradient, -INFINITY
        self.stalled = self.met_wall = self.paired = self.has_slope = False
        self.largest_volume = self.largest_mass = -INFINITY
        self.watch(self.most_iterations + 1)
        self.end_step()

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t count = 0
        if self.done:
            return 0
        if self.phase == MEASURING:
            count = self.measure()
            if count == 0:
                count = self.after_measuring()
        elif self.phase == DIFFERENCING:
            count = self.difference()
        else:
            count = self.search()
        if self.evaluations + count > self.most_evaluations:
            return self.finish(SPENT)
        self.evaluations += count
        return count

    cdef Py_ssize_t finish(self, Outcome outcome) noexcept nogil:
        self.outcome, self.done = outcome, True
        return 0

    cdef Py_ssize_t remeasure(self, bint stalled) noexcept nogil:
        cdef Py_ssize_t d = self.dimension
        if stalled and self.rough and self.current[d] < self.measured_value + d:
            return self.finish(TOP)
        memcpy(self.old_scale, self.scale, d * sizeof(double))
        self.stalled, self.phase = stalled, MEASURING
        self.begin_measuring()
        return 0

    cdef Py_ssize_t after_measuring(self) noexcept nogil:
        cdef Py_ssize_t i, d = self.dimension, free = 0
        cdef double value = self.current[d], volume = 0
        cdef bint changed = False, held, jump, settled
        for i in range(d):
            volume += log(self.scale[i])
            held = self.discrete[i] or (self.met_wall and self.wall[i] * self.slope[i] > 0)
            changed |= held != self.held[i] or not 0.25 < self.scale[i] / self.old_scale[i] < 4
            self.held[i] = held
            free += not held
        self.largest_volume = max(self.largest_volume, volume)
        if value + volume > self.largest_mass:
            self.largest_mass, self.heaviest_value = value + volume, value
        if value + volume < self.largest_mass - self.narrowing:
            return self.finish(NARROWING)
        jump = self.best_value > value + (self.tolerance if free else 0)
        if changed:
            self.pairs, self.paired = 0, False
        if self.stalled or not free:
            self.stalls = self.stalls + 1 if value < self.measured_value + self.tolerance else 0
            settled = self.central and not changed and value < self.measured_value + 1
            if not jump and (settled or not free or self.stalls > 2):
                return self.finish(TOP)
            self.central = True
        self.measured_at, self.measured_value, self.small_gains = self.iterations, value, 0
        if jump and (self.stalled or not free):
            return self.jump()
        return self.begin_slope()

    cdef Py_ssize_t jump(self) noexcept nogil:
        """To the probe's highest point, and on by doubling steps for as long as that gains."""
        cdef Py_ssize_t d = self.dimension
        memset(self.direction, 0, d * sizeof(double))
        self.direction[self.best_direction] = self.best_offset
        memcpy(self.best, self.current, d * sizeof(double))
        self.best[self.best_direction] += self.best_offset
        self.best[d], self.best_length, self.promise = self.best_value, 1, 0
        self.stepped, self.tries, self.has_slope = True, 0, False
        return self.try_length(2)

    cdef Py_ssize_t begin_slope(self) noexcept nogil:
        self.phase, self.cursor, self.asked = DIFFERENCING, 0, 0
        return self.plan() if self.has_slope and self.has_gradient else self.difference()

    cdef double increment(self, Py_ssize_t i) noexcept nogil:
        """Towards where the slope last rose, so that a wall there is met."""
        cdef double step = DIFFERENCE * self.scale[i] * sqrt(self.resolution())
        step = max(step, 1e-15 * fabs(self.current[i]))
        return (self.current[i] + (-step if self.slope[i] < 0 else step)) - self.current[i]

    cdef Py_ssize_t difference(self) noexcept nogil:
        cdef Py_ssize_t i, k, d = self.dimension, sides = 1 + self.central
        cdef double step, ahead, behind
        if self.has_gradient:
            if self.asked:
                return self.plan()
            self.ask(0, 0, 0)
            self.requests[0].gradient, self.asked = self.gradient, 1
            return 1
        for k in range(self.asked):
            i = self.pending[k]
            step, ahead = self.increment(i), self.rise(sides * k)
            behind = self.rise(sides * k + 1) if self.central else -INFINITY
            # A one-sided difference is put right for the curvature, which the scale gives.
            self.gradient[i] = self.slope[i] = (
                0 if not isfinite(ahead)
                else (ahead - behind) / (2 * step) if isfinite(behind)
                else ahead / step + 0.5 * step / self.scale[i] ** 2 if ahead else 0
            )
        k = 0
        while self.cursor < d and sides * k < self.capacity:
            i = self.cursor
            self.cursor += 1
            if not self.held[i]:
                self.ask(sides * k, i, self.increment(i))
                if self.central:
                    self.ask(sides * k + 1, i, -self.increment(i))
                self.pending[k] = i
                k += 1
        self.asked = k
        return sides * k if k else self.plan()

    cdef void remember(self) noexcept nogil:
        """Keep the last step, which is in `direction`, if the density bent downwards over it."""
        cdef Py_ssize_t i, d = self.dimension
        cdef double* change = self.old_gradient
        for i in range(d):
            change[i] = 0 if self.held[i] else change[i] - self.gradient[i]
        cdef double product = dot(self.direction, change, d)
        if 1e-6 * self.best_length * self.promise < product < INFINITY:
            self.newest = (self.newest + 1) % self.memory
            self.pairs = min(self.pairs + 1, self.memory)
            memcpy(self.moves + self.newest * d, self.direction, d * sizeof(double))
            memcpy(self.changes + self.newest * d, change, d * sizeof(double))
            self.products[self.newest] = product

    cdef Py_ssize_t plan(self) noexcept nogil:
        """The two-loop recursion."""
        cdef Py_ssize_t i, k, age, d = self.dimension
        cdef double* direction = self.direction
        cdef double total = 0, stretch = 1
        if self.paired:
            self.remember()
        self.paired, self.has_slope = False, True
        for i in range(d):
            if self.held[i] or not isfinite(self.gradient[i]):
                self.old_gradient[i] = 0
            else:
                self.old_gradient[i] = self.gradient[i]
            direction[i] = self.old_gradient[i]
        for age in range(self.pairs):
            k = (self.newest - age + self.memory) % self.memory
            self.shares[k] = dot(self.moves + k * d, direction, d) / self.products[k]
            add_scaled(-self.shares[k], self.changes + k * d, direction, d)
        if self.pairs:
            for i in range(d):
                total += (self.scale[i] * self.changes[self.newest * d + i]) ** 2
            stretch = self.products[self.newest] / total
        for i in range(d):
            direction[i] *= stretch * self.scale[i] ** 2
        for age in reversed(range(self.pairs)):
            k = (self.newest - age + self.memory) % self.memory
            total = dot(self.changes + k * d, direction, d) / self.products[k]
            add_scaled(self.shares[k] - total, self.moves + k * d, direction, d)
        self.promise = dot(self.old_gradient, direction, d)
        self.best[d], self.best_length, self.tries = self.current[d], 0, 0
        self.stepped = self.shrunk = self.met_wall = False
        if not 1e-5 * self.tolerance < self.promise < INFINITY:
            return self.remeasure(True)
        return self.try_length(1)

    cdef Py_ssize_t try_length(self, double length) noexcept nogil:
        self.ask(0, 0, 0)
        add_scaled(length, self.direction, self.requests[0].row, self.dimension)
        if self.has_gradient and not self.stepped:
            self.requests[0].gradient = self.trial_gradient
        self.length, self.phase = length, SEARCHING
        self.tries += 1
        return 1

    cdef Py_ssize_t search(self) noexcept nogil:
        cdef Py_ssize_t d = self.dimension
        cdef double gain = self.rise(0), linear = self.length * self.promise
        cdef bint better = self.requests[0].row[d] > self.best[d]
        # Where the top of the parabola through what is known lies, as a multiple of this length.
        cdef double top = 0.5 / (1 - gain / linear) if gain < linear else INFINITY
        # A trial costs far less than a slope by differences, so then the search is closer.
        cdef double slack = 2 if self.has_gradient else 1.3
        self.met_wall |= not isfinite(gain)
        if better:
            memcpy(self.best, self.requests[0].row, (d + 1) * sizeof(double))
            self.best_length = self.length
            if self.requests[0].gradient != NULL:
                memcpy(self.gradient, self.trial_gradient, d * sizeof(double))
        if self.best_length == 0:
            if self.tries < 40 and linear > 0.1 * self.tolerance:
                self.shrunk = True
                return self.try_length(self.length * (max(top, 0.1) if isfinite(gain) else 0.3))
            if self.pairs and self.promise > 100 * self.tolerance:  # what it remembers misleads
                self.pairs = 0
                return self.plan()
            return self.remeasure(True)
        if better and self.tries < 20 and self.best[d] <= self.enough:
            if self.stepped:
                return self.try_length(2 * self.length)
            if top > slack and not self.shrunk:
                return self.try_length(self.length * min(top, 4.0))
            if top > 1.1 and gain > 100 and not self.shrunk:  # far down an exponential wall
                return self.try_length(2 * self.length)
            if top < 1 / slack and not self.shrunk:
                self.shrunk = True
                return self.try_length(self.length * top)
        self.move()
        return self.end_step()

    cdef Py_ssize_t move(self) noexcept nogil:
        """Take the best point of the line search, and decide what comes next."""
        cdef Py_ssize_t i, d = self.dimension
        cdef double value = self.best[d], gain = value - self.current[d]
        for i in range(d):
            self.direction[i] = self.best[i] - self.current[i]
        memcpy(self.current, self.best, (d + 1) * sizeof(double))
        self.iterations += 1
        self.paired = not self.stepped
        self.small_gains = self.small_gains + 1 if gain < self.tolerance else 0
        if value > self.enough:
            return self.finish(ENOUGH)
        if self.basins is not None and self.basins.find(self.current, value) >= 0:
            return self.finish(KNOWN)
        if self.iterations >= self.most_iterations or value > RUNAWAY:
            return self.finish(SPENT)
        if self.stepped and self.discrete[self.best_direction]:
            self.measured_value = -INFINITY
            return self.remeasure(self.iterations % 4 > 0)
        if self.small_gains >= (3 if self.central else 1) or (self.met_wall and gain < 0.05):
            return self.remeasure(True)
        if self.iterations >= self.measured_at + self.patience and value > (
            self.measured_value + 5 + d
        ):
            self.patience = min(self.patience + 2, 20)
            return self.remeasure(False)
        self.phase, self.cursor, self.asked = DIFFERENCING, 0, self.has_gradient and self.has_slope
        return 0
