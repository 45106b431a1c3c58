"""Moves that update a group of walkers from the positions of the others, and normal steps.

Stretch and walk: Goodman and Weare (2010), "Ensemble samplers with affine invariance".
Differential evolution and snooker: ter Braak and Vrugt (2008), "Differential evolution Markov
chain with snooker updater and fewer chains".
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, fabs, isfinite, log, pow, sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from mcmc_core.kernel cimport Kernel
from mcmc_core.kernels.metropolis cimport accept
from mcmc_core.random cimport Stream, fill_normal, index_below, next_bits, normal, uniform
from mcmc_core.target cimport Point, Target
from mcmc_core.vector.routines cimport add_scaled

import numpy as np

cnp.import_array()

cpdef enum Kind:
    STRETCH
    WALK
    DIFFERENTIAL
    SNOOKER
    # Normal steps, which need no other walker:
    VECTOR
    CORRELATED
    RANDOM
    SEQUENTIAL

cdef enum:
    TWISTER_WORDS = 624

ctypedef struct Rule:
    Kind kind
    double scale        # the stretch's `a`, gamma, or the largest factor of a normal step
    double jitter       # gamma's relative standard deviation
    Py_ssize_t helpers  # how many other walkers it draws; 0 for all
    double* scales      # of normal steps, followed by any root of their correlations
    Py_ssize_t* index   # of the coordinate that is next in sequence
    Py_ssize_t groups
    bint shuffled
    double threshold    # the total probability of this rule and of those before it

ctypedef struct Twister:  # the state of NumPy's MT19937
    uint32_t key[TWISTER_WORDS]
    int position

ctypedef const double* Walker


cdef void seed(Stream* stream, const double* uniforms) noexcept nogil:
    cdef int _
    stream.a = <uint64_t>(uniforms[0] * 2.0 ** 53)
    stream.b = <uint64_t>(uniforms[1] * 2.0 ** 53)
    stream.c = <uint64_t>(uniforms[2] * 2.0 ** 53)
    stream.counter = 1
    for _ in range(12):
        next_bits(stream)


cdef int seed_from(Stream* stream, random) except -1:
    cdef double[::1] uniforms = random.random(3)
    seed(stream, &uniforms[0])
    return 0


cdef double stretch(
    const Rule* rule, Stream* stream, Walker x, Walker other, Py_ssize_t dimension, double* y
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double root = 1 + (rule.scale - 1) * uniform(stream)
    cdef double z = root * root / rule.scale
    for j in range(dimension):
        y[j] = other[j] + z * (x[j] - other[j])
    return (dimension - 1) * log(z)


cdef void walk(
    Stream* stream, Walker x, Walker* helpers, Py_ssize_t count, Py_ssize_t dimension, double* y
) noexcept nogil:
    """A normal step with the helpers' covariance: the sum of z (helper - their mean)."""
    cdef Py_ssize_t i, j
    cdef double z, total = 0, centre
    memset(y, 0, dimension * sizeof(double))
    for i in range(count):
        z = normal(stream)
        total += z
        for j in range(dimension):
            y[j] += z * (helpers[i][j] - helpers[0][j])
    for j in range(dimension):
        centre = 0
        for i in range(count):
            centre += helpers[i][j] - helpers[0][j]
        y[j] = x[j] + (y[j] - total * centre / count) / sqrt(count - 1)


cdef double snooker(
    const Rule* rule, Walker x, Walker* helpers, Py_ssize_t dimension, double* y
) noexcept nogil:
    """Along the line from the first helper to x, by the projected difference of two more."""
    cdef Py_ssize_t j
    cdef double squared = 0, projected = 0
    for j in range(dimension):
        y[j] = x[j] - helpers[0][j]
        squared += y[j] * y[j]
        projected += y[j] * (helpers[1][j] - helpers[2][j])
    cdef double step = rule.scale * projected / squared if squared else 0
    for j in range(dimension):
        y[j] = x[j] + step * y[j]
    return (dimension - 1) * log(fabs(1 + step)) if squared else -INFINITY


cdef void normal_step(
    const Rule* rule, Stream* stream, Walker x, Py_ssize_t dimension, double* y
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double factor = 1 if rule.scale == 1 else pow(rule.scale, 2 * uniform(stream) - 1)
    memset(y, 0, dimension * sizeof(double))
    if rule.kind == VECTOR:
        fill_normal(stream, y, dimension)
    elif rule.kind == CORRELATED:
        for j in range(dimension):
            add_scaled(normal(stream), rule.scales + (1 + j) * dimension, y, dimension)
    else:
        j = index_below(stream, dimension) if rule.kind == RANDOM else rule.index[0] % dimension
        y[j] = normal(stream)
    for j in range(dimension):
        y[j] = x[j] + factor * rule.scales[j] * y[j]


cdef double propose(
    const Rule* rule, Stream* stream, Walker x, Walker* others, Py_ssize_t count,
    Py_ssize_t dimension, double* y,
) noexcept nogil:
    """Fill in y and return the log Hastings ratio. `others` is reordered."""
    cdef Py_ssize_t i, j, helpers = rule.helpers
    cdef Kind kind = rule.kind
    cdef double gamma
    if kind >= VECTOR:
        normal_step(rule, stream, x, dimension, y)
        return 0
    if kind == STRETCH:
        return stretch(rule, stream, x, others[index_below(stream, count)], dimension, y)
    for i in range(helpers):
        j = i + index_below(stream, count - i)
        others[i], others[j] = others[j], others[i]
    if kind == SNOOKER:
        return snooker(rule, x, others, dimension, y)
    if kind == WALK:
        walk(stream, x, others, helpers or count, dimension, y)
        return 0
    gamma = rule.scale * (1 + rule.jitter * normal(stream))
    for j in range(dimension):
        y[j] = x[j] + gamma * (others[0][j] - others[1][j])
    return 0


cdef inline void end_group(const Rule* rule) noexcept nogil:
    if rule.kind == SEQUENTIAL:
        rule.index[0] += 1


cdef Rule read_fields(fields, Py_ssize_t dimension) except *:
    """From (kind, scale, jitter, helpers[, scales, index]), which must outlive the rule."""
    cdef Rule rule = Rule(fields[0], fields[1], fields[2], fields[3], NULL, NULL, 1, False, 1)
    cdef double[::1] scales
    cdef Py_ssize_t[::1] index
    if rule.kind >= VECTOR:
        scales, index = fields[4:]
        if scales.shape[0] != dimension * (1 + (rule.kind == CORRELATED) * dimension):
            raise ValueError(f"the move's scales are not for {dimension} dimensions")
        rule.scales, rule.index = &scales[0], &index[0]
    return rule


cdef int require_helpers(const Rule* rule, Py_ssize_t count) except -1:
    needed = rule.helpers or 2
    if rule.kind < VECTOR and not 0 < needed <= count:
        raise ValueError(
            f"the move needs {needed} walkers outside the group that it updates, and there are "
            f"{count}; use more walkers"
        )
    return 0


def propose_group(fields, const double[:, ::1] group, const double[:, ::1] rest, random):
    """Proposals and log Hastings ratios for `group`, from the walkers in `rest`."""
    cdef Py_ssize_t i, count = rest.shape[0], dimension = group.shape[1]
    cdef Rule rule = read_fields(fields, dimension)
    cdef Stream stream
    require_helpers(&rule, count)
    if rest.shape[1] != dimension:
        raise ValueError(f"expected walkers of {dimension} dimensions, got {rest.shape[1]}")
    seed_from(&stream, random)
    cdef unsigned char[::1] storage = bytearray(count * sizeof(Walker))
    cdef Walker* others = <Walker*>&storage[0]
    for i in range(count):
        others[i] = &rest[i, 0]
    proposed, ratios = np.empty((group.shape[0], dimension)), np.empty(group.shape[0])
    cdef double[:, ::1] y = proposed
    cdef double[::1] ratio = ratios
    for i in range(group.shape[0]):
        ratio[i] = propose(&rule, &stream, &group[i, 0], others, count, dimension, &y[i, 0])
    end_group(&rule)
    return proposed, ratios


def accept_each(const double[::1] log_ratios, random):
    """The Metropolis-Hastings decisions, as a mask."""
    cdef Stream stream
    cdef Py_ssize_t i
    seed_from(&stream, random)
    accepted = np.empty(log_ratios.shape[0], dtype=bool)
    for i in range(log_ratios.shape[0]):
        (<cnp.npy_bool*>cnp.PyArray_DATA(accepted))[i] = accept(&stream, log_ratios[i])
    return accepted


cdef bitgen_t* twister_of(random) except NULL:
    if not isinstance(random._bit_generator, np.random.MT19937):
        raise TypeError(f"expected an MT19937 generator, got {random!r}")
    return <bitgen_t*>PyCapsule_GetPointer(random._bit_generator.capsule, "BitGenerator")


cdef tuple words_of(const Twister* twister):
    cdef cnp.npy_intp size = TWISTER_WORDS
    key = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_UINT32)
    memcpy(cnp.PyArray_DATA(key), twister.key, sizeof(twister.key))
    return key, twister.position


def drained_state(random):
    """As `random.get_state()`, but far sooner, having used up the normal deviate that it caches."""
    cdef const Twister* twister = <const Twister*>twister_of(random).state
    cdef int position = twister.position
    random.standard_normal()
    if twister.position != position:  # there was none, and now there is
        random.standard_normal()
    return "MT19937", *words_of(twister), 0, 0.0


cdef class Ensemble(Kernel):
    """A step picks one of `rules`, splits the walkers into groups and updates each in turn.

    A rule is (fields, groups, shuffled, threshold). A step seeds its stream from `random`, whose
    state is thus all that a caller has to save.
    A walker may start at -inf. `moved` says whether it has moved since `start`.
    """

    cdef object given, table
    cdef bitgen_t* bits
    cdef Rule* rules
    cdef Py_ssize_t rule_count
    cdef const Rule* rule
    cdef Py_ssize_t* order
    cdef Walker* others
    cdef double* log_ratios
    cdef Py_ssize_t group, first, size  # `order[first:first + size]` are waiting for values

    def __init__(self, dimension, width, walkers, rules, random):
        cdef Py_ssize_t i
        super().__init__(
            dimension, width, 0, statistics=["accepted", "moved"], members=walkers, capacity=walkers
        )
        self.given, self.bits, self.rule_count = (rules, random), twister_of(random), len(rules)
        self.rules = <Rule*>self.allocate(self.rule_count * (1 + sizeof(Rule) // sizeof(double)))
        cdef Rule* rule
        for i, (fields, groups, shuffled, threshold) in enumerate(rules):
            rule = self.rules + i
            rule[0] = read_fields(fields, dimension)
            rule.groups, rule.shuffled, rule.threshold = groups, shuffled, threshold
            if rule.kind < VECTOR and not 2 <= groups <= walkers:
                raise ValueError(f"nsplits must be from 2 to {walkers}, got {groups}")
            require_helpers(rule, walkers - len(range(0, walkers, groups)))
        self.table = self.state["current"].reshape(walkers, width)
        self.order = <Py_ssize_t*>self.allocate(walkers)
        self.others = <Walker*>self.allocate(walkers)
        self.log_ratios = self.allocate(walkers)
        cdef double* proposed = self.allocate(walkers * width)
        for i in range(self.members):
            self.requests[i].row = proposed + i * self.width

    def start(self, positions, values):
        """Place the walkers. The outputs of each are undefined until it has moved."""
        self.table[:, :self.dimension] = positions
        self.table[:, self.dimension] = values
        self.restart()

    def twister_state(self):
        """The (key, position) of the generator, far sooner than NumPy gives them."""
        return words_of(<const Twister*>self.bits.state)

    cdef void restart(self) noexcept nogil:
        self.size = 0
        memset(self.statistics, 0, 2 * self.members * sizeof(double))

    cdef Py_ssize_t advance(self) except -1 nogil:
        if self.size:
            self.decide()
            self.first += self.size
            self.group += 1
        else:
            self.begin_step()
        if self.first == self.members:
            self.size = 0
            return self.end_step()
        cdef Py_ssize_t i, count = 0, groups = self.rule.groups
        self.size = (self.members - self.group + groups - 1) // groups
        for i in range(self.members):
            if not self.first <= i < self.first + self.size:
                self.others[count] = self.current + self.order[i] * self.width
                count += 1
        for i in range(self.size):
            self.log_ratios[i] = propose(
                self.rule, self.stream, self.current + self.order[self.first + i] * self.width,
                self.others, count, self.dimension, self.requests[i].row,
            )
        end_group(self.rule)
        return self.size

    cdef void begin_step(self) noexcept nogil:
        cdef double[4] uniforms
        cdef Py_ssize_t i, j, chosen = 0
        for i in range(4):
            uniforms[i] = self.bits.next_double(self.bits.state)
        seed(self.stream, uniforms)
        self.rule = self.rules
        while chosen + 1 < self.rule_count and uniforms[3] >= self.rule.threshold:
            chosen += 1
            self.rule += 1
        cdef Py_ssize_t filled = 0, groups = self.rule.groups
        for i in range(groups):
            j = i
            while j < self.members:
                self.order[filled] = j
                filled += 1
                j += groups
        if self.rule.shuffled:
            for i in range(1, self.members):
                j = index_below(self.stream, i + 1)
                self.order[i], self.order[j] = self.order[j], self.order[i]
        self.group = self.first = 0

    cdef void decide(self) noexcept nogil:
        cdef Py_ssize_t i, walker, value = self.dimension
        cdef double* row
        cdef double* proposed
        for i in range(self.size):
            walker, proposed = self.order[self.first + i], self.requests[i].row
            row = self.current + walker * self.width
            if accept(self.stream, proposed[value] - row[value] + self.log_ratios[i]):
                memcpy(row, proposed, self.width * sizeof(double))
                self.statistics[2 * walker] = self.statistics[2 * walker + 1] = 1
            else:
                self.statistics[2 * walker] = 0


cdef class StrictTarget(Target):
    """Has `refuse(position, value)` raise at a position that is not finite, at NaN and at +inf."""

    cdef Target inner
    cdef object refuse

    def __init__(self, Target inner, refuse):
        super().__init__(
            inner.dimension, outputs=inner.width - inner.dimension - 1, native=inner.native
        )
        self.inner, self.refuse = inner, refuse

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        for i in range(count):
            for j in range(self.dimension):
                if not isfinite(points[i].row[j]):
                    self.fail(points[i].row)
        self.inner.evaluate(points, count)
        for i in range(count):
            if not points[i].row[self.dimension] < INFINITY:
                self.fail(points[i].row)
        return 0

    cdef int fail(self, const double* row) except -1 with gil:
        self.refuse(np.array([row[j] for j in range(self.dimension)]), row[self.dimension])
        return 0
