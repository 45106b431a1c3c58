# A program is a table of steps, each a call of a kernel on arrays in a workspace.
#
# An array holds `lanes` points at once, as [element][lane]. `lanes` is the vector width or 1. With
# one lane, vectors run along the elements: arrays are padded to whole vectors, and one of a single
# element is repeated across its vector. No lane may affect another.
#
# A kernel is a `cdef api` function, which the compiler finds by name. It returns 0 to go on, 1 when
# no lane is left, and -1 with a Python error.

cdef enum:
    MAX_LANES = 8

cdef struct Step:
    int (*kernel)(Step*) except -1 nogil
    double* out
    double* a
    double* b
    double* c
    Py_ssize_t count  # vectors for an element-wise kernel; the others say what they count
    unsigned short[3] strides  # bytes between the vectors of a, b and c: 0 repeats one
    unsigned short lanes
    Py_ssize_t* details

# The start of every workspace.
cdef struct Status:
    unsigned int alive  # a bit for each lane that has passed all guards so far
    int first_guard     # earlier ones are known to hold
    int[MAX_LANES] failed_guard
