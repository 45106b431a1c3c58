"""Targets that call a user's function: point by point, on a whole batch, or through a C pointer."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport isfinite
from libc.string cimport memcpy

from mcmc_core.target cimport Point, Target

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)


cdef object new_array(const double* values, Py_ssize_t count):
    cdef cnp.npy_intp size = count
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_DOUBLE)
    memcpy(cnp.PyArray_DATA(array), values, count * sizeof(double))
    return array


cdef int copy_vector(const double[::1] source, double* destination, Py_ssize_t count) except -1:
    if source.shape[0] != count:
        raise ValueError(f"expected {count} numbers, got {source.shape[0]}")
    memcpy(destination, &source[0], count * sizeof(double))
    return 0


cdef class FunctionTarget(Target):
    """Calls `function(point, *args, **kwargs)` for each point.

    `parts` is None if the point is a flat array. For a dict it lists (name, start, stop, shape,
    is_integer). `read(returned)` gives [value | outputs] for anything but a plain float, and
    `failed(error, position)` is told of an exception before it propagates.
    """

    cdef object function, read, failed
    cdef tuple arguments, keywords
    cdef list parts
    cdef unsigned char[::1] stack
    cdef Py_ssize_t positional

    def __init__(self, function, args, kwargs, dimension, *, parts, outputs, read, failed):
        super().__init__(dimension, outputs=outputs)
        self.function, self.parts, self.read, self.failed = function, parts, read, failed
        self.arguments, self.positional = (None, *args, *kwargs.values()), 1 + len(args)
        self.keywords = tuple(kwargs)
        self.stack = bytearray(len(self.arguments) * sizeof(PyObject*))
        for i, argument in enumerate(self.arguments):
            (<PyObject**>&self.stack[0])[i] = <PyObject*>argument

    cdef object unpack(self, const double* position):
        cdef Py_ssize_t start, stop
        cdef tuple shape
        cdef bint is_integer
        if self.parts is None:
            return new_array(position, self.dimension)
        point = {}
        for name, start, stop, shape, is_integer in self.parts:
            if not shape:
                point[name] = (INTEGER if is_integer else FLOAT)(position[start])
                continue
            value = new_array(position + start, stop - start)
            if len(shape) > 1:
                value = value.reshape(shape)
            point[name] = value.astype(INTEGER) if is_integer else value
        return point

    cdef int call(self, double* row) except -1:
        cdef PyObject** stack = <PyObject**>&self.stack[0]
        cdef Py_ssize_t filled = self.width - self.dimension
        point = self.unpack(row)
        stack[0] = <PyObject*>point
        returned = PyObject_Vectorcall(
            self.function, stack, self.positional,
            <PyObject*>self.keywords if self.keywords else NULL,
        )
        if PyFloat_Check(returned) and (filled == 1 or not isfinite(PyFloat_AS_DOUBLE(returned))):
            row[self.dimension] = PyFloat_AS_DOUBLE(returned)
            return 0
        return copy_vector(self.read(returned), row + self.dimension, filled)

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i = 0
        with gil:
            try:
                for i in range(count):
                    self.call(points[i].row)
            except Exception as error:
                self.failed(error, new_array(points[i].row, self.dimension))
                raise
        return 0


cdef object FLOAT = np.float64, INTEGER = np.int64


cdef class BatchTarget(Target):
    """`values(positions)` gives an array (count, 1 + outputs) for an array (count, dimension).

    With `gradients(positions)`, which is asked only where the value is finite, it has a gradient.
    `values` may be a Target, whose gradient this then replaces.
    """

    cdef object values, gradients

    def __init__(self, values, dimension, *, outputs=0, gradients=None, **costs):
        super().__init__(dimension, outputs=outputs, has_gradient=gradients is not None, **costs)
        self.values, self.gradients = values, gradients

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        with gil:
            self.fill_values(points, count)
            if self.has_gradient:
                self.fill_gradients(points, count)
        return 0

    cdef object positions(self, Point* points, chosen):
        cdef Py_ssize_t i, j
        cdef cnp.ndarray array = np.empty((len(chosen), self.dimension))
        for j, i in enumerate(chosen):
            memcpy(cnp.PyArray_GETPTR1(array, j), points[i].row, self.dimension * sizeof(double))
        return array

    cdef int fill_values(self, Point* points, Py_ssize_t count) except -1:
        cdef Py_ssize_t i, filled = self.width - self.dimension
        cdef Point bare
        if isinstance(self.values, Target):
            for i in range(count):
                bare = Point(points[i].row, NULL)
                (<Target>self.values).evaluate(&bare, 1)
            return 0
        cdef const double[:, ::1] found = self.values(self.positions(points, range(count)))
        if (found.shape[0], found.shape[1]) != (count, filled):
            raise ValueError(f"expected values of shape {(count, filled)}")
        for i in range(count):
            memcpy(points[i].row + self.dimension, &found[i, 0], filled * sizeof(double))
        return 0

    cdef int fill_gradients(self, Point* points, Py_ssize_t count) except -1:
        cdef Py_ssize_t i
        chosen = [
            i for i in range(count)
            if points[i].gradient != NULL and isfinite(points[i].row[self.dimension])
        ]
        if chosen:
            found = self.gradients(self.positions(points, chosen))
            for i, gradient in zip(chosen, found, strict=True):
                copy_vector(gradient, points[i].gradient, self.dimension)
        return 0


ctypedef double (*IntSized)(int, double*, void*) noexcept nogil
ctypedef double (*PointerSized)(Py_ssize_t, double*, void*) noexcept nogil
ctypedef double (*IntSizedBare)(int, double*) noexcept nogil
ctypedef double (*PointerSizedBare)(Py_ssize_t, double*) noexcept nogil


cdef class PointerTarget(Target):
    """Calls `double f(int n, double* x[, void* data])`, held in a capsule as SciPy holds it."""

    cdef object capsule, owner
    cdef void* function
    cdef void* data
    cdef bint wide, takes_data
    cdef double[::1] copy

    def __init__(self, capsule, dimension, *, wide, takes_data, owner):
        super().__init__(dimension, native=True, work=200)
        self.capsule, self.owner, self.wide, self.takes_data = capsule, owner, wide, takes_data
        self.function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.data = PyCapsule_GetContext(capsule)
        self.copy = np.empty(dimension + 8)

    def fork(self, batch):
        return PointerTarget(
            self.capsule, self.dimension, wide=self.wide, takes_data=self.takes_data,
            owner=self.owner,
        )

    cdef int evaluate(self, Point* points, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n = self.dimension
        cdef double* x = &self.copy[0]  # the function may write to its argument
        for i in range(count):
            memcpy(x, points[i].row, n * sizeof(double))
            if self.takes_data:
                points[i].row[n] = (
                    (<PointerSized>self.function)(n, x, self.data) if self.wide
                    else (<IntSized>self.function)(n, x, self.data)
                )
            else:
                points[i].row[n] = (
                    (<PointerSizedBare>self.function)(n, x) if self.wide
                    else (<IntSizedBare>self.function)(n, x)
                )
        return 0
