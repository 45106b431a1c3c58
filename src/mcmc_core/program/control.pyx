"""Kernels that call other code: the body of a loop, NumPy's inner loops, another target."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

from mcmc_core.program.step cimport MAX_LANES, Status, Step
from mcmc_core.target cimport Point, Target

cnp.import_array()

cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct PyArray_ArrFuncs:
        int (*sort[3])(void*, Py_ssize_t, void*) noexcept nogil
        int (*argsort[3])(void*, Py_ssize_t*, Py_ssize_t, void*) noexcept nogil
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype dtype)

cdef extern from "numpy/ufuncobject.h" nogil:
    """
    /* Whether this thread has a Python error set, found without taking the GIL. */
    static inline int error_is_set(void) {
        PyThreadState* state = PyGILState_GetThisThreadState();
    #if PY_VERSION_HEX >= 0x030C0000
        return state && state->current_exception;
    #else
        return state && state->curexc_type;
    #endif
    }
    """
    ctypedef struct PyUFuncObject:
        void** functions
        void** data
    bint error_is_set()

ctypedef void (*InnerLoop)(char**, Py_ssize_t*, Py_ssize_t*, void*) noexcept nogil

cdef enum:
    MAX_INPUTS = 8
    MAX_OUTPUTS = 4

# For each step of a loop's body: the bytes that out, a, b and c move per block, and its count in
# the last block.
cdef struct Advance:
    Py_ssize_t out, a, b, c, last_count


def address(cnp.ndarray array not None):
    """Of a NumPy array's first element."""
    return <size_t>cnp.PyArray_DATA(array)


def kernel_address(capsule):
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def inner_loop(ufunc, Py_ssize_t index):
    """The addresses of the loop for `ufunc.types[index]` and of its data."""
    cdef PyUFuncObject* raw = <PyUFuncObject*>ufunc
    if ufunc.nin > MAX_INPUTS or ufunc.nout > MAX_OUTPUTS:
        return None
    if raw.functions == NULL or raw.functions[index] == NULL:
        return None
    return <size_t>raw.functions[index], <size_t>raw.data[index] if raw.data != NULL else 0


cdef api int stop(Step* _step) noexcept nogil:
    return 1


cdef inline double* moved(double* start, Py_ssize_t offset) noexcept nogil:
    return <double*>(<char*>start + offset)


cdef api int loop(Step* step) except -1 nogil:
    """`count` blocks. Details: how far on the body is, its length, and an Advance for each step."""
    cdef Step* body = step + step.details[0]
    cdef Advance* advances = <Advance*>(step.details + 2)
    cdef Step current
    cdef Py_ssize_t block, i
    for block in range(step.count):
        for i in range(step.details[1]):
            current = body[i]
            current.out = moved(body[i].out, block * advances[i].out)
            current.a = moved(body[i].a, block * advances[i].a)
            current.b = moved(body[i].b, block * advances[i].b)
            current.c = moved(body[i].c, block * advances[i].c)
            if block == step.count - 1:
                current.count = advances[i].last_count
            current.kernel(&current)
    return 0


cdef api int ufunc(Step* step) except -1 nogil:
    """`count` elements. Details: the loop, its data, its numbers of inputs and of outputs, and
    which output is kept.

    More than three inputs come one after another in a.
    """
    cdef Py_ssize_t k, lane, n = step.count, inputs = step.details[2], passes = 1
    cdef Py_ssize_t kept = inputs + step.details[4]
    cdef char* arrays[MAX_INPUTS + MAX_OUTPUTS]
    cdef Py_ssize_t[MAX_INPUTS + MAX_OUTPUTS] strides
    cdef double[MAX_OUTPUTS] dropped
    for k in range(min(inputs, 3)):
        if n > 1 and inputs <= 3 and step.strides[k] == 0:
            passes = step.lanes
    if passes == 1:
        n *= step.lanes
    for lane in range(passes):
        for k in range(inputs):
            strides[k] = passes * sizeof(double)
            if inputs > 3:
                arrays[k] = <char*>(step.a + k * n)
                continue
            arrays[k] = <char*>((&step.a)[k] + lane)
            if step.count > 1 and step.strides[k] == 0:
                strides[k] = 0
        for k in range(step.details[3]):
            arrays[inputs + k], strides[inputs + k] = <char*>&dropped[k], 0
        arrays[kept], strides[kept] = <char*>(step.out + lane), passes * sizeof(double)
        (<InnerLoop>step.details[0])(arrays, &n, strides, <void*>step.details[1])
    return -1 if error_is_set() else 0


cdef api int gufunc(Step* step) except -1 nogil:
    """A generalised ufunc, lane by lane, from the `count` elements of a.

    Details: the loop, its data, its dimensions, its strides, its number of arrays, and where each
    starts and the last ends when they lie one after another.
    """
    cdef Py_ssize_t i, lane, lanes = step.lanes, n = step.count
    cdef Py_ssize_t* starts = step.details + 5
    cdef Py_ssize_t size = starts[step.details[4]] - n
    cdef double* scratch = step.out + size * lanes
    cdef char* arrays[1 + MAX_OUTPUTS]
    for lane in range(lanes):
        for i in range(n):
            scratch[i] = step.a[i * lanes + lane]
        for i in range(step.details[4]):
            arrays[i] = <char*>(scratch + starts[i])
        (<InnerLoop>step.details[0])(
            arrays, <Py_ssize_t*>step.details[2], <Py_ssize_t*>step.details[3],
            <void*>step.details[1],
        )
        for i in range(size):
            step.out[i * lanes + lane] = scratch[n + i]
    return -1 if error_is_set() else 0


cdef PyArray_ArrFuncs* DOUBLES = PyDataType_GetArrFuncs(cnp.PyArray_DescrFromType(cnp.NPY_DOUBLE))


cdef api int sort(Step* step) except -1 nogil:
    """`count` rows. Details: their length, whether to give the order, and whether a stable one."""
    cdef Py_ssize_t row, lane, i, start, n = step.details[0], lanes = step.lanes
    cdef double* values = step.out + step.count * n * lanes
    cdef Py_ssize_t* order = <Py_ssize_t*>(values + n)
    cdef bint indirect = step.details[1]
    cdef int kind = cnp.NPY_MERGESORT if step.details[2] else cnp.NPY_QUICKSORT
    for row in range(step.count):
        for lane in range(lanes):
            start = row * n * lanes + lane
            for i in range(n):
                values[i], order[i] = step.a[start + i * lanes], i
            if (
                DOUBLES.argsort[kind](values, order, n, NULL) if indirect
                else DOUBLES.sort[kind](values, n, NULL)
            ):
                raise MemoryError
            for i in range(n):
                step.out[start + i * lanes] = order[i] if indirect else values[i]
    return 0


cdef api int call(Step* step) except -1 nogil:
    """Evaluate the target b at a, of `count` elements. Details: whether to append the gradient."""
    cdef Py_ssize_t i, lane, lanes = step.lanes, n = step.count, live = 0
    cdef Py_ssize_t width = (<Target><void*>step.b).width, slopes = n * step.details[0]
    cdef double* scratch = step.out + (1 + slopes) * lanes
    cdef unsigned int alive = (<Status*>step.c).alive
    cdef Point[MAX_LANES] points
    for lane in range(lanes):
        if alive >> lane & 1:
            points[live].row = scratch + lane * (width + n)
            points[live].gradient = points[live].row + width if slopes else NULL
            for i in range(n):
                points[live].row[i] = step.a[i * lanes + lane]
            live += 1
    (<Target><void*>step.b).evaluate(points, live)
    for lane in range(lanes):
        if alive >> lane & 1:
            step.out[lane] = scratch[lane * (width + n) + n]
            for i in range(slopes):
                step.out[(1 + i) * lanes + lane] = scratch[lane * (width + n) + width + i]
    return 0
