# The metric is a change of coordinates: a momentum p is standard normal, moves the position along
# p @ A, and is pushed by the force A @ gradient.

cdef extern from "mcmc_core/hamiltonian/packs.h" nogil:
    enum: VECTOR_WIDTH
    ctypedef double Pack
    Pack splat(double x) noexcept
    double pack_sum(Pack x) noexcept

cdef enum:
    GROUP = 4


cdef inline Py_ssize_t packs_for(Py_ssize_t count) noexcept nogil:
    return (count + VECTOR_WIDTH - 1) // VECTOR_WIDTH


cdef inline Pack* aligned(double* memory) noexcept nogil:
    # Moves up by less than a pack.
    return <Pack*>((<size_t>memory + sizeof(Pack) - 1) & ~(sizeof(Pack) - 1))


cdef inline void copy(Pack* destination, const Pack* source, Py_ssize_t packs) noexcept nogil:
    destination[0] = source[0]  # short vectors are common, and a call would cost more than they do
    if packs > 1:
        destination[1] = source[1]
    if packs > 2:
        memcpy(destination + 2, source + 2, (packs - 2) * sizeof(Pack))


cdef inline double inner(const Pack* x, const Pack* y, Py_ssize_t packs) noexcept nogil:
    cdef Pack even = splat(0), odd = splat(0)
    cdef Py_ssize_t j
    for j in range(packs // 2):
        even += x[2 * j] * y[2 * j]
        odd += x[2 * j + 1] * y[2 * j + 1]
    if packs % 2:
        even += x[packs - 1] * y[packs - 1]
    return pack_sum(even + odd)


cdef inline void multiply_columns(
    const double* x, const Pack* matrix, Pack* out, Py_ssize_t first, Py_ssize_t last,
    Py_ssize_t stride, int columns,
) noexcept nogil:
    # `columns` is a constant at each call, so the sums stay in registers.
    cdef Pack[4] total
    cdef Py_ssize_t i, j
    for j in range(columns):
        total[j] = splat(0)
    for i in range(first, last):
        for j in range(columns):
            total[j] += splat(x[i]) * matrix[i * stride + j]
    for j in range(columns):
        out[j] = total[j]


cdef void multiply_triangle(
    const Pack* vector, const Pack* matrix, Pack* out, Py_ssize_t dimension, bint upper
) noexcept nogil:
    # out = vector @ matrix, passing over most of the half that is zero.
    cdef Py_ssize_t first, last, columns, j = 0, packs = packs_for(dimension)
    cdef const double* x = <const double*>vector
    while j < packs:
        columns = 4 if j + 4 <= packs else 2 if j + 2 <= packs else 1
        first = 0 if upper else j * VECTOR_WIDTH
        last = min(dimension, (j + columns) * VECTOR_WIDTH) if upper else dimension
        if columns == 4:
            multiply_columns(x, matrix + j, out + j, first, last, packs, 4)
        elif columns == 2:
            multiply_columns(x, matrix + j, out + j, first, last, packs, 2)
        else:
            multiply_columns(x, matrix + j, out + j, first, last, packs, 1)
        j += columns


@cython.final
cdef class Metric:
    """A is `factor`, if that is an upper-triangular matrix.

    If it is a vector, A = (I + directions.T @ diag(stretches - 1) @ directions) @ diag(factor).
    """

    cdef Py_ssize_t dimension, packs, rank
    cdef bint dense
    cdef Pack* factor
    cdef Pack* transposed
    cdef Pack* directions
    cdef double* excess
    cdef list buffers

    def __init__(self, factor, directions, stretches):
        self.dimension, self.dense, self.rank = len(factor), factor.ndim == 2, len(stretches)
        self.packs, self.buffers = packs_for(self.dimension), []
        if directions.shape != (self.rank, self.dimension) or factor.shape[0] != factor.T.shape[0]:
            raise ValueError("the parts of the metric do not fit together")
        self.factor = self.padded(np.atleast_2d(factor))
        if self.dense:
            self.transposed = self.padded(factor.T)
        elif self.rank:
            idle = np.zeros((GROUP - 1, self.dimension))
            self.directions = self.padded(np.vstack([directions, idle]))
            self.excess = <double*>self.padded(np.append(stretches - 1, idle[:, 0]).reshape(1, -1))

    cdef Pack* padded(self, matrix) except NULL:
        cdef Py_ssize_t rows = len(matrix), stride = packs_for(matrix.shape[1]) * VECTOR_WIDTH
        buffer = np.zeros(rows * stride + VECTOR_WIDTH)
        self.buffers.append(buffer)
        cdef double[::1] view = buffer
        cdef Py_ssize_t start = <double*>aligned(&view[0]) - &view[0]
        buffer[start:start + rows * stride].reshape(rows, stride)[:, :matrix.shape[1]] = matrix
        return aligned(&view[0])

    cdef void stretch(self, Pack* x, bint backwards) noexcept nogil:
        # A group of directions at a time, and in reverse for the transpose, which is then exact
        # even if rounding has left them not quite orthogonal.
        cdef Py_ssize_t i, j, k, n, packs = self.packs, groups = (self.rank + GROUP - 1) // GROUP
        cdef const Pack* rows
        cdef Pack[GROUP] amounts
        for n in range(groups):
            k = groups - 1 - n if backwards else n
            rows = self.directions + k * GROUP * packs
            for i in range(GROUP):
                amounts[i] = splat(0)
            for j in range(packs):
                for i in range(GROUP):
                    amounts[i] += rows[i * packs + j] * x[j]
            for i in range(GROUP):
                amounts[i] = splat(self.excess[k * GROUP + i] * pack_sum(amounts[i]))
            for j in range(packs):
                x[j] += (amounts[0] * rows[j] + amounts[1] * rows[packs + j]) + (
                    amounts[2] * rows[2 * packs + j] + amounts[3] * rows[3 * packs + j]
                )

    cdef inline void drift(
        self, const Pack* start, const Pack* momentum, double step, Pack* end, Pack* scratch
    ) noexcept nogil:
        cdef Py_ssize_t j, packs = self.packs
        cdef const Pack* scales = self.factor
        if self.dense:
            multiply_triangle(momentum, self.factor, scratch, self.dimension, True)
            for j in range(packs):
                end[j] = start[j] + splat(step) * scratch[j]
            return
        if self.rank:
            copy(scratch, momentum, packs)
            self.stretch(scratch, False)
            momentum = scratch
        for j in range(packs):
            end[j] = start[j] + splat(step) * momentum[j] * scales[j]

    cdef inline void push(self, const Pack* gradient, Pack* force) noexcept nogil:
        cdef Py_ssize_t j, packs = self.packs
        cdef const Pack* scales = self.factor
        if self.dense:
            multiply_triangle(gradient, self.transposed, force, self.dimension, False)
            return
        for j in range(packs):
            force[j] = gradient[j] * scales[j]
        if self.rank:
            self.stretch(force, True)
