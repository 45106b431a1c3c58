# What all Hamiltonian kernels share: the leapfrog integrator, and the learning of its step size
# by the dual averaging of Hoffman and Gelman (2014), "The No-U-Turn sampler".

cdef enum:
    SITES = 4  # the trajectory's two ends, and two candidates for the next draw

cdef enum Phase:
    STALE    # the gradient at the current point is unknown
    FETCHED  # it has been asked for
    RESTING  # between steps
    LEAPING  # the gradient at the end of a leapfrog step has been asked for

cdef enum Outcome:
    FINE = 0
    DIVERGED = 1
    BLOCKED = 2    # by a wall or a cliff, of which the gradient gave no warning
    UNDEFINED = 3  # both: the gradient is not finite at a point that the chain ought to visit

cdef double MOST_ERROR = 1000    # in energy, beyond which a trajectory is given up
cdef double VIOLENT_KICK = 100   # a change in energy, from the force alone, that marks a divergence
# Pooling over chains and windows does most of the averaging, so each chain moves more gently than
# with the paper's gain of 20.
cdef double GAIN = 7
cdef double DELAY = 10

STATISTICS = ("accepted", "divergent", "blocked", "energy", "leapfrogs")

ctypedef struct Site:
    Pack* momentum
    Pack* force
    Pack* gradient
    double* row  # its position is also used as whole packs, which may spill into the outputs
    double energy


cdef class Hamiltonian(Kernel):
    """Its hints are the step size and the gradient at the draw."""

    cdef Metric metric
    cdef Py_ssize_t packs, length, learning_length, leapfrogs, learnt
    cdef Site[SITES] sites
    cdef Pack* scratch
    cdef Phase phase
    cdef int chosen, head  # sites: the draw so far, and where the last leapfrog step ended
    cdef double fixed_step, step, signed_step, first_energy, first_kinetic, last_value
    cdef double goal, shortfall

    def __init__(self, dimension, width, stream, statistics=()):
        super().__init__(
            dimension, width, stream, statistics=STATISTICS + statistics, hints=1 + dimension
        )
        self.packs = packs_for(dimension)
        cdef Py_ssize_t k, size = 3 * self.packs + packs_for(width)
        self.scratch = self.allocate_packs(self.packs + SITES * size)
        cdef Pack* memory = self.scratch + self.packs
        for k in range(SITES):
            self.sites[k] = Site(
                memory, memory + self.packs, memory + 2 * self.packs,
                <double*>(memory + 3 * self.packs), 0,
            )
            memory += size

    cdef Pack* allocate_packs(self, Py_ssize_t count) except NULL:
        return aligned(self.allocate((count + 1) * VECTOR_WIDTH))

    def use(self, Metric metric not None, double step_size, Py_ssize_t length):
        """Take the next steps with these. `length` is the kernel's own measure of a trajectory."""
        if metric.dimension != self.dimension:
            raise ValueError(f"the metric has {metric.dimension} of {self.dimension} dimensions")
        self.metric, self.fixed_step, self.length = metric, step_size, length
        self.learning_length = 0
        if self.phase == RESTING:
            metric.push(self.sites[self.chosen].gradient, self.sites[self.chosen].force)
        else:
            self.restart()

    def learn(self, Py_ssize_t steps, double goal, Py_ssize_t length):
        """Watch `steps` steps of at most `length`, steering the acceptance to `goal` if not 0."""
        self.watch(steps)
        self.goal, self.learning_length = goal, min(length, self.length)
        self.learnt, self.shortfall = 0, 0

    def save(self):
        gradient = np.array(<double[:self.dimension]><double*>self.sites[self.chosen].gradient)
        progress = np.array([self.learnt, self.shortfall, self.phase == RESTING], dtype=float)
        return Kernel.save(self) | {"gradient": gradient, "progress": progress}

    def restore(self, saved, str prefix=""):
        Kernel.restore(self, saved, prefix)
        learnt, self.shortfall, resting = saved[prefix + "progress"]
        self.learnt = int(learnt)
        cdef Site site = self.sites[self.chosen]
        if resting:
            np.asarray(<double[:self.dimension]><double*>site.gradient)[:] = (
                saved[prefix + "gradient"]
            )
            memcpy(site.row, self.current, self.width * sizeof(double))
            self.metric.push(site.gradient, site.force)
            self.phase = RESTING

    cdef void restart(self) noexcept nogil:
        self.phase = STALE

    cdef inline bint is_learning(self) noexcept nogil:
        return self.learning_length and self.watch_count < self.watch_capacity

    cdef Py_ssize_t begin(self) noexcept nogil:
        # Start a trajectory from the chosen site, which has a fresh momentum.
        return 0

    cdef Py_ssize_t arrive(self, Outcome outcome) noexcept nogil:
        # A leapfrog step has ended at `head`: take another, or end the step.
        return 0

    cdef Py_ssize_t advance(self) except -1 nogil:
        if self.phase == LEAPING:
            return self.arrive(self.land())
        cdef Site* site = &self.sites[self.chosen]
        if self.phase != RESTING:
            memcpy(site.row, self.current, self.width * sizeof(double))
            if self.phase == STALE:
                self.phase, self.requests[0] = FETCHED, Point(site.row, <double*>site.gradient)
                return 1
            self.metric.push(site.gradient, site.force)
        fill_normal(self.stream, <double*>site.momentum, self.dimension)
        self.first_kinetic = 0.5 * inner(site.momentum, site.momentum, self.packs)
        site.energy = self.first_energy = self.first_kinetic - site.row[self.dimension]
        self.step, self.leapfrogs, self.phase = self.fixed_step, 0, LEAPING
        if self.is_learning() and self.goal:
            self.step *= exp(-self.shortfall * GAIN * sqrt(self.learnt) / (self.learnt + DELAY))
        if not inner(site.force, site.force, self.packs) < INFINITY:
            self.statistics[self.statistic_count - 1] = 0  # any depth is that of the last step
            return self.conclude(UNDEFINED, 0)  # or the target would be asked about NaN
        return self.begin()

    cdef inline Py_ssize_t leap(self, int source, int head, double step) noexcept nogil:
        # The first half of a leapfrog step. The two sites may be the same.
        cdef Site start = self.sites[source], end = self.sites[head]
        cdef Py_ssize_t j, packs = self.packs
        self.head, self.signed_step, self.last_value = head, step, start.row[self.dimension]
        self.leapfrogs += 1
        for j in range(packs):
            end.momentum[j] = start.momentum[j] + splat(0.5 * step) * start.force[j]
        self.metric.drift(<Pack*>start.row, end.momentum, step, <Pack*>end.row, self.scratch)
        self.requests[0] = Point(end.row, <double*>end.gradient)
        return 1

    cdef inline Outcome land(self) noexcept nogil:
        # The second half.
        cdef Site site = self.sites[self.head]
        cdef Py_ssize_t j, packs = self.packs
        cdef double value = site.row[self.dimension]
        cdef Pack half = splat(0.5 * self.signed_step)
        if value > -INFINITY:
            self.metric.push(site.gradient, site.force)
            for j in range(packs):
                site.momentum[j] += half * site.force[j]
        cdef double kinetic = 0.5 * inner(site.momentum, site.momentum, packs)
        self.sites[self.head].energy = kinetic - value
        if kinetic - value - self.first_energy < MOST_ERROR:
            return FINE
        if not kinetic < INFINITY and value > self.last_value - VIOLENT_KICK:
            return UNDEFINED
        # Only a force can both speed the trajectory up and add energy that it did not have.
        cdef double kick = min(
            kinetic - self.first_kinetic, kinetic - self.last_value - self.first_energy
        )
        if value > -INFINITY:
            # As steps just turn unstable, each kick undoes the last, and leaves little speed.
            kick = max(kick, self.signed_step**2 / 8 * inner(site.force, site.force, packs))
        return BLOCKED if kick < VIOLENT_KICK else DIVERGED

    cdef Py_ssize_t conclude(self, Outcome outcome, double acceptance) noexcept nogil:
        # End the step at the chosen site.
        cdef Site* site = &self.sites[self.chosen]
        cdef double* hints = self.statistics + self.statistic_count
        memcpy(self.current, site.row, self.width * sizeof(double))
        self.phase = RESTING
        self.statistics[0] = acceptance
        self.statistics[1] = outcome & DIVERGED != 0
        self.statistics[2] = outcome & BLOCKED != 0
        self.statistics[3] = site.energy
        self.statistics[4] = self.leapfrogs
        if self.watch_count == self.watch_capacity:
            return 0
        self.learnt += 1
        self.shortfall += self.goal - acceptance
        hints[0] = self.step
        memcpy(hints + 1, site.gradient, self.dimension * sizeof(double))
        return self.end_step()
