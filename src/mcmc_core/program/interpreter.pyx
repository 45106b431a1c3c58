"""Runs a tree of programs, one for each path of a function, as a target.

The tree itself is kept in Python and shared by all forks. Each fork has a mirror of the part that
it has visited, which only its own thread touches, and fills that in as it goes.
"""

cimport numpy as cnp
from libc.string cimport memcpy, memset

from mcmc_core.program.step cimport MAX_LANES, Status, Step
from mcmc_core.target cimport Point, Target

import numpy as np

cnp.import_array()

STATUS_BYTES = sizeof(Status)

# A program in a workspace of its own.
cdef struct Routine:
    Step* steps
    Status* status
    double* position
    double* tail  # the value and the outputs
    double* gradient
    Py_ssize_t lanes

cdef struct Branch:
    void* original
    double* constant  # the tail that all points get, if there is nothing to run
    int first_guard
    Routine* routines[2]  # without and with the gradient
    Branch** exits  # by failed guard, from -1


cdef inline void* address(cnp.ndarray array) noexcept:
    return cnp.PyArray_DATA(array)


cdef inline cnp.ndarray empty(int axes, cnp.npy_intp* shape):
    return cnp.PyArray_EMPTY(axes, shape, cnp.NPY_DOUBLE, False)


cdef class Interpreter(Target):
    """A subclass supplies the tree, through `link` and `follow`.

    A branch has `first_guard`, `guard_count`, `constant` (an array or None) and `lasting`, which
    is false if it serves only the point that it was asked for.
    """

    cdef Branch* root
    cdef dict mirrors
    cdef list memory

    def __init__(self, root, dimension, **traits):
        super().__init__(dimension, native=True, **traits)
        self.mirrors, self.memory = {}, []
        self.root = self.mirror(root)

    def link(self, branch, gradient):
        """The fields of a Routine as an array of integers, which the subclass keeps alive."""
        raise NotImplementedError

    def follow(self, branch, guard, position):
        """The branch for a position that failed a guard, or the tail of its row as an array."""
        raise NotImplementedError

    def values(self, x, bint gradient):
        """At the points along the last axis of `x`; with `gradient`, (values, gradients).

        Gives None unless `x` is a C-ordered float64 array of such points.
        """
        if not cnp.PyArray_CheckExact(x):
            return None
        cdef cnp.ndarray array = <cnp.ndarray>x
        cdef Py_ssize_t size = self.dimension, axes = array.ndim
        if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)):
            return None
        if axes == 0 or array.shape[axes - 1] != size:
            return None
        cdef Py_ssize_t i, start = 0, group, count = cnp.PyArray_SIZE(array) // size
        cdef cnp.npy_intp room = min(count, MAX_LANES) * self.width
        rows, values = empty(1, &room), empty(axes - 1, array.shape)
        gradients = empty(axes, array.shape) if gradient else None
        cdef double* positions = <double*>address(array)
        cdef double* out = <double*>address(values)
        cdef double* slopes = <double*>address(gradients) if gradient else NULL
        cdef Point[MAX_LANES] points
        for i in range(min(count, MAX_LANES)):
            points[i].row = <double*>address(rows) + i * self.width
        with nogil:
            while start < count:
                group = min(count - start, MAX_LANES)
                for i in range(group):
                    copy(positions + (start + i) * size, 1, points[i].row, 1, size)
                    points[i].gradient = slopes + (start + i) * size if gradient else NULL
                self.run(self.root, points, group)
                for i in range(group):
                    out[start + i] = points[i].row[size]
                start += group
        found = values[()] if axes == 1 else values
        return (found, gradients) if gradient else found

    cdef Branch* mirror(self, original) except NULL:
        if original in self.mirrors:
            return <Branch*><size_t>self.mirrors[original]
        storage = bytearray(sizeof(Branch) + (original.guard_count + 1) * sizeof(void*))
        self.memory.append(storage)
        cdef Branch* branch = <Branch*><char*>storage
        branch.original = <void*>original
        branch.first_guard = original.first_guard
        branch.exits = <Branch**>(branch + 1) + 1
        if original.constant is not None:
            branch.constant = <double*>address(original.constant)
        self.mirrors[original] = <size_t>branch
        return branch

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        # Those that want a gradient run apart, so that a point's value never depends on the others.
        cdef Point[2][MAX_LANES] groups
        cdef Py_ssize_t[2] sizes
        cdef Py_ssize_t i, wanted = 0
        for i in range(count):
            wanted += points[i].gradient != NULL
        if wanted == 0 or wanted == count:
            return self.run(self.root, points, count)
        sizes[0] = sizes[1] = 0
        for i in range(count):
            wanted = points[i].gradient != NULL
            groups[wanted][sizes[wanted]] = points[i]
            sizes[wanted] += 1
            if sizes[wanted] == MAX_LANES:
                self.run(self.root, groups[wanted], MAX_LANES)
                sizes[wanted] = 0
        self.run(self.root, groups[0], sizes[0])
        return self.run(self.root, groups[1], sizes[1])

    cdef int run(self, Branch* branch, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        if count == 0 or branch.constant != NULL:
            for i in range(count):
                self.give(points + i, branch.constant)
            return 0
        cdef bint wanted = points.gradient != NULL
        if branch.routines[wanted] == NULL:
            with gil:
                branch.routines[wanted] = <Routine*>address(
                    self.link(<object>branch.original, wanted)
                )
        cdef Routine* routine = branch.routines[wanted]
        while count > 0:
            self.run_lanes(branch, routine, points, min(count, routine.lanes))
            points += routine.lanes
            count -= routine.lanes
        return 0

    cdef inline int run_lanes(
        self, Branch* branch, Routine* routine, Point* points, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t lane, lanes = routine.lanes, dimension = self.dimension
        cdef unsigned int everyone = (1 << count) - 1
        cdef Step* step = routine.steps
        for lane in range(lanes):  # spare lanes repeat a real point, which keeps them harmless
            copy(points[lane if lane < count else 0].row, 1, routine.position + lane, lanes,
                 dimension)
        routine.status.alive = everyone
        routine.status.first_guard = branch.first_guard
        while step.kernel(step) == 0:
            step += 1
        for lane in range(count):
            if routine.status.alive >> lane & 1:
                copy(routine.tail + lane, lanes, points[lane].row + dimension, 1,
                     self.width - dimension)
                if points.gradient != NULL:
                    copy(routine.gradient + lane, lanes, points[lane].gradient, 1, dimension)
        if routine.status.alive != everyone:
            self.divert(branch, routine.status[0], points, count)
        return 0

    cdef int divert(
        self, Branch* branch, Status status, Point* points, Py_ssize_t count
    ) except -1 nogil:
        """Send the points that failed a guard down their own branches."""
        cdef Point[MAX_LANES] group
        cdef Py_ssize_t lane, other, size
        cdef int guard
        for lane in range(count):
            if status.alive >> lane & 1:
                continue
            guard = status.failed_guard[lane]
            if branch.exits[guard] == NULL:
                with gil:
                    self.explore(branch, guard, points + lane)
                continue
            size = 0
            for other in range(lane, count):
                if not status.alive >> other & 1 and status.failed_guard[other] == guard:
                    status.alive |= 1 << other
                    group[size] = points[other]
                    size += 1
            self.run(branch.exits[guard], group, size)
        return 0

    cdef int explore(self, Branch* branch, int guard, Point* point) except -1:
        position = np.empty(self.dimension)
        memcpy(address(position), point.row, self.dimension * sizeof(double))
        found = self.follow(<object>branch.original, guard, position)
        if isinstance(found, np.ndarray):
            self.give(point, <double*>address(found))
            return 0
        cdef Branch* onward = self.mirror(found)
        if found.lasting:
            branch.exits[guard] = onward
        with nogil:
            self.run(onward, point, 1)
        return 0

    cdef inline void give(self, Point* point, const double* tail) noexcept nogil:
        copy(tail, 1, point.row + self.dimension, 1, self.width - self.dimension)
        if point.gradient != NULL:
            memset(point.gradient, 0, self.dimension * sizeof(double))


cdef inline void copy(
    const double* source, Py_ssize_t source_stride, double* out, Py_ssize_t stride, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if n > 16 and source_stride == stride:
        memcpy(out, source, n * sizeof(double))
    else:
        for i in range(n):
            out[i * stride] = source[i * source_stride]
