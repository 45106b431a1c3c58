"""Limited-memory BFGS (Nocedal and Wright 2006, section 7.2), one iteration a step.

Its first guess of the curvature is the probed scales, which it measures again as the ground
changes. Without a gradient it takes differences: forward ones, then central ones near the top.
Integers, and whatever else has no useful slope, move to the highest point that a probe met.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from mcmc_core.optimize.basins cimport Basins
from mcmc_core.optimize.probe cimport Probe
from mcmc_core.target cimport Target
from mcmc_core.vector.routines cimport add_scaled, dot

# Of a scale: long enough that a solver's noise of 1e-3 leaves the slope usable.
cdef double DIFFERENCE = 0.01
cdef double HIGHEST = 1e15  # a log density that rises beyond this has no top

cdef enum Phase:
    MEASURING, DIFFERENCING, SEARCHING

cpdef enum Outcome:
    CLIMBING
    TOP        # nothing nearby is higher
    KNOWN      # it entered a mode that was found before
    ENOUGH     # it passed the value that was asked for
    SPENT      # it ran out of iterations or evaluations
    NARROWING  # the density narrows far faster than it rises, as in a funnel
    RUNAWAY    # the density rises without end

ctypedef struct Progress:
    Outcome outcome
    Phase phase
    bint resolved, central, stalled, met_wall, paired, has_slope
    Py_ssize_t iterations, small_gains, stalls
    Py_ssize_t pairs, newest, cursor  # in the memory; among the differences
    # The last measurement, and how many iterations must pass before another.
    Py_ssize_t measured_at, patience
    double measured_value
    # The line search. `promise` is the slope along it, and `stepped` says that a probe chose it.
    bint stepped, shrunk
    Py_ssize_t tries
    double length, promise, best_length
    double largest_volume, largest_mass, heaviest_value


@cython.final
cdef class Climb(Probe):
    cdef public Basins basins
    cdef public double enough, tolerance  # the value to stop at, and the gain that is too small
    cdef public double narrowing          # the fall in local mass to stop at
    cdef public bint rough                # stop at the first stall, without measuring again
    cdef public double most_evaluations
    cdef public Py_ssize_t most_iterations

    cdef Progress* now
    cdef bint has_gradient
    cdef Py_ssize_t memory
    cdef double* gradient
    cdef double* old_gradient
    cdef double* trial_gradient
    cdef double* direction
    cdef double* held
    cdef double* old_scale
    cdef double* heaviest_scale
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
        self.most_iterations = 500 + int(discrete.sum()) if self.has_gradient else 200 + 5 * d
        self.now = <Progress*>self.allocate(sizeof(Progress) // sizeof(double), "progress")
        self.gradient = self.allocate(7 * d + 1 + 2 * memory * (d + 1), "vectors")
        self.old_gradient, self.trial_gradient = self.gradient + d, self.gradient + 2 * d
        self.direction, self.held = self.gradient + 3 * d, self.gradient + 4 * d
        self.old_scale, self.best = self.gradient + 5 * d, self.gradient + 6 * d
        self.moves = self.best + d + 1
        self.changes = self.moves + memory * d
        self.products = self.changes + memory * d
        self.shares = self.products + memory
        self.heaviest_scale = self.allocate(d, "heaviest scales")

    def begin(self, position, value, scales):
        """`history` will hold the path, from this point on."""
        cdef Progress* now = self.now
        Probe.begin(self, position, value, scales)
        now.outcome, now.phase, now.patience = CLIMBING, MEASURING, 4
        now.iterations = now.pairs = now.small_gains = now.stalls = 0
        now.central, now.measured_value = self.has_gradient, -INFINITY
        now.resolved = now.stalled = now.met_wall = now.paired = now.has_slope = False
        now.largest_volume = now.largest_mass = -INFINITY
        self.watch(self.most_iterations + 1)
        self.end_step()

    @property
    def outcome(self):
        return self.now.outcome

    @property
    def largest_volume(self):
        """The largest sum of log scales that was measured."""
        return self.now.largest_volume

    @property
    def largest_mass(self):
        """The largest local mass that was measured: the value plus the sum of log scales."""
        return self.now.largest_mass

    @property
    def heaviest_value(self):
        """The value where that was."""
        return self.now.heaviest_value

    @property
    def heaviest_scales(self):
        return self.state["heaviest scales"]

    cdef Py_ssize_t advance(self) except -1 nogil:
        cdef Py_ssize_t count = 0
        if self.reading.done:
            return 0
        if self.now.phase == MEASURING:
            count = self.measure()
            if count == 0:
                count = self.after_measuring()
        elif self.now.phase == DIFFERENCING:
            count = self.difference()
        else:
            count = self.search()
        if self.reading.evaluations + count > self.most_evaluations:
            return self.finish(SPENT)
        self.reading.evaluations += count
        return count

    cdef Py_ssize_t finish(self, Outcome outcome) noexcept nogil:
        self.now.outcome, self.reading.done = outcome, True
        return 0

    cdef Py_ssize_t remeasure(self, bint stalled) noexcept nogil:
        cdef Progress* now = self.now
        cdef Py_ssize_t d = self.dimension
        if stalled and self.rough and self.current[d] < now.measured_value + d:
            return self.finish(TOP)
        memcpy(self.old_scale, self.scale, d * sizeof(double))
        now.stalled, now.phase = stalled, MEASURING
        self.begin_measuring()
        return 0

    cdef Py_ssize_t after_measuring(self) noexcept nogil:
        cdef Progress* now = self.now
        cdef Py_ssize_t i, d = self.dimension, free = 0
        cdef double value = self.current[d], volume = 0
        cdef bint changed = False, held, jump, settled
        for i in range(d):
            volume += log(self.scale[i])
            held = self.discrete[i] or (now.met_wall and self.wall[i] * self.slope[i] > 0)
            changed |= held != self.held[i] or not 0.25 < self.scale[i] / self.old_scale[i] < 4
            self.held[i] = held
            free += not held
        # Scales that have shrunk out of reach would show a mass that is not there.
        if self.reading.unresolved and now.resolved and self.narrowing < INFINITY:
            return self.finish(NARROWING)
        now.resolved = not self.reading.unresolved
        now.largest_volume = max(now.largest_volume, volume)
        if value + volume > now.largest_mass:
            now.largest_mass, now.heaviest_value = value + volume, value
            memcpy(self.heaviest_scale, self.scale, d * sizeof(double))
        if value + volume < now.largest_mass - self.narrowing:
            return self.finish(NARROWING)
        jump = self.reading.best_value > value + (self.tolerance if free else 0)
        if changed:
            now.pairs, now.paired = 0, False
        if now.stalled or not free:
            now.stalls = now.stalls + 1 if value < now.measured_value + self.tolerance else 0
            settled = now.central and not changed and value < now.measured_value + 1
            if not jump and (settled or not free or now.stalls > 2):
                return self.finish(TOP)
            now.central = True
        now.measured_at, now.measured_value, now.small_gains = now.iterations, value, 0
        if jump and (now.stalled or not free):
            return self.jump()
        return self.begin_slope()

    cdef Py_ssize_t jump(self) noexcept nogil:
        """To the probe's highest point, and on by doubling steps for as long as that gains."""
        cdef Progress* now = self.now
        cdef Py_ssize_t d = self.dimension
        memset(self.direction, 0, d * sizeof(double))
        self.direction[self.reading.best_direction] = self.reading.best_offset
        memcpy(self.best, self.current, d * sizeof(double))
        self.best[self.reading.best_direction] += self.reading.best_offset
        self.best[d], now.best_length, now.promise = self.reading.best_value, 1, 0
        now.stepped, now.tries, now.has_slope = True, 0, False
        return self.try_length(2)

    cdef Py_ssize_t begin_slope(self) noexcept nogil:
        cdef Progress* now = self.now
        now.phase, now.cursor, self.reading.asked = DIFFERENCING, 0, 0
        return self.plan() if now.has_slope and self.has_gradient else self.difference()

    cdef double increment(self, Py_ssize_t i) noexcept nogil:
        """Towards where the slope last rose, so that a wall there is met."""
        cdef double step = DIFFERENCE * self.scale[i] * sqrt(self.resolution())
        step = max(step, 1e-15 * fabs(self.current[i]))
        return (self.current[i] + (-step if self.slope[i] < 0 else step)) - self.current[i]

    cdef Py_ssize_t difference(self) noexcept nogil:
        cdef Progress* now = self.now
        cdef Py_ssize_t i, k, d = self.dimension, sides = 1 + now.central
        cdef double step, ahead, behind
        if self.has_gradient:
            if self.reading.asked:
                return self.plan()
            self.ask(0, 0, 0)
            self.requests[0].gradient, self.reading.asked = self.gradient, 1
            return 1
        for k in range(self.reading.asked):
            i = self.pending[k]
            step, ahead = self.increment(i), self.rise(sides * k)
            behind = self.rise(sides * k + 1) if now.central else -INFINITY
            # A one-sided difference is put right for the curvature, which the scale gives.
            self.gradient[i] = self.slope[i] = (
                0 if not isfinite(ahead)
                else (ahead - behind) / (2 * step) if isfinite(behind)
                else ahead / step + 0.5 * step / self.scale[i] ** 2 if ahead else 0
            )
        k = 0
        while now.cursor < d and sides * k < self.capacity:
            i = now.cursor
            now.cursor += 1
            if not self.held[i]:
                self.ask(sides * k, i, self.increment(i))
                if now.central:
                    self.ask(sides * k + 1, i, -self.increment(i))
                self.pending[k] = i
                k += 1
        self.reading.asked = k
        return sides * k if k else self.plan()

    cdef void remember(self) noexcept nogil:
        """Keep the last step, which is in `direction`, if the density bent downwards over it."""
        cdef Progress* now = self.now
        cdef Py_ssize_t i, d = self.dimension
        cdef double* change = self.old_gradient
        for i in range(d):
            change[i] = 0 if self.held[i] else change[i] - self.gradient[i]
        cdef double product = dot(self.direction, change, d)
        if 1e-6 * now.best_length * now.promise < product < INFINITY:
            now.newest = (now.newest + 1) % self.memory
            now.pairs = min(now.pairs + 1, self.memory)
            memcpy(self.moves + now.newest * d, self.direction, d * sizeof(double))
            memcpy(self.changes + now.newest * d, change, d * sizeof(double))
            self.products[now.newest] = product

    cdef Py_ssize_t plan(self) noexcept nogil:
        """The two-loop recursion."""
        cdef Progress* now = self.now
        cdef Py_ssize_t i, k, age, d = self.dimension
        cdef double* direction = self.direction
        cdef double total = 0, stretch = 1
        if now.paired:
            self.remember()
        now.paired, now.has_slope = False, True
        for i in range(d):
            if self.held[i] or not isfinite(self.gradient[i]):
                self.old_gradient[i] = 0
            else:
                self.old_gradient[i] = self.gradient[i]
            direction[i] = self.old_gradient[i]
        for age in range(now.pairs):
            k = (now.newest - age + self.memory) % self.memory
            self.shares[k] = dot(self.moves + k * d, direction, d) / self.products[k]
            add_scaled(-self.shares[k], self.changes + k * d, direction, d)
        if now.pairs:
            for i in range(d):
                total += (self.scale[i] * self.changes[now.newest * d + i]) ** 2
            stretch = self.products[now.newest] / total
        for i in range(d):
            direction[i] *= stretch * self.scale[i] ** 2
        for age in reversed(range(now.pairs)):
            k = (now.newest - age + self.memory) % self.memory
            total = dot(self.changes + k * d, direction, d) / self.products[k]
            add_scaled(self.shares[k] - total, self.moves + k * d, direction, d)
        now.promise = dot(self.old_gradient, direction, d)
        self.best[d], now.best_length, now.tries = self.current[d], 0, 0
        now.stepped = now.shrunk = now.met_wall = False
        if not 1e-5 * self.tolerance < now.promise < INFINITY:
            return self.remeasure(True)
        return self.try_length(1)

    cdef Py_ssize_t try_length(self, double length) noexcept nogil:
        cdef Progress* now = self.now
        self.ask(0, 0, 0)
        add_scaled(length, self.direction, self.requests[0].row, self.dimension)
        if self.has_gradient and not now.stepped:
            self.requests[0].gradient = self.trial_gradient
        now.length, now.phase = length, SEARCHING
        now.tries += 1
        return 1

    cdef Py_ssize_t search(self) noexcept nogil:
        cdef Progress* now = self.now
        cdef Py_ssize_t d = self.dimension
        cdef double gain = self.rise(0), linear = now.length * now.promise
        cdef bint better = self.requests[0].row[d] > self.best[d]
        # Where the top of the parabola through what is known lies, as a multiple of this length.
        cdef double top = 0.5 / (1 - gain / linear) if gain < linear else INFINITY
        # A trial costs far less than a slope by differences, so then the search is closer.
        cdef double slack = 2 if self.has_gradient else 1.3
        now.met_wall |= not isfinite(gain)
        if better:
            memcpy(self.best, self.requests[0].row, (d + 1) * sizeof(double))
            now.best_length = now.length
            if self.requests[0].gradient != NULL:
                memcpy(self.gradient, self.trial_gradient, d * sizeof(double))
        if now.best_length == 0:
            if now.tries < 40 and linear > 0.1 * self.tolerance:
                now.shrunk = True
                return self.try_length(now.length * (max(top, 0.1) if isfinite(gain) else 0.3))
            if now.pairs and now.promise > 100 * self.tolerance:  # what it remembers misleads
                now.pairs = 0
                return self.plan()
            return self.remeasure(True)
        if better and now.tries < 20 and self.best[d] <= self.enough:
            if now.stepped:
                return self.try_length(2 * now.length)
            if top > slack and not now.shrunk:
                return self.try_length(now.length * min(top, 4.0))
            if top > 1.1 and gain > 100 and not now.shrunk:  # far down an exponential wall
                return self.try_length(2 * now.length)
            if top < 1 / slack and not now.shrunk:
                now.shrunk = True
                return self.try_length(now.length * top)
        self.move()
        return self.end_step()

    cdef Py_ssize_t move(self) noexcept nogil:
        """Take the best point of the line search, and decide what comes next."""
        cdef Progress* now = self.now
        cdef Py_ssize_t i, d = self.dimension
        cdef double value = self.best[d], gain = value - self.current[d]
        for i in range(d):
            self.direction[i] = self.best[i] - self.current[i]
        memcpy(self.current, self.best, (d + 1) * sizeof(double))
        now.iterations += 1
        now.paired = not now.stepped
        now.small_gains = now.small_gains + 1 if gain < self.tolerance else 0
        if value > self.enough:
            return self.finish(ENOUGH)
        if self.basins is not None and self.basins.find(self.current, value) >= 0:
            return self.finish(KNOWN)
        if value > HIGHEST:
            return self.finish(RUNAWAY)
        if now.iterations >= self.most_iterations:
            return self.finish(SPENT)
        if now.stepped and self.discrete[self.reading.best_direction]:
            now.measured_value = -INFINITY
            return self.remeasure(now.iterations % 4 > 0)
        if now.small_gains >= (3 if now.central else 1) or (now.met_wall and gain < 0.05):
            return self.remeasure(True)
        if now.iterations >= now.measured_at + now.patience and value > (
            now.measured_value + 5 + d
        ):
            now.patience = min(now.patience + 2, 20)
            return self.remeasure(False)
        now.phase, now.cursor = DIFFERENCING, 0
        self.reading.asked = self.has_gradient and now.has_slope  # the line search brought it
        return 0
