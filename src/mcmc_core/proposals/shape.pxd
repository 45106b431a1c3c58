# A covariance, as the linear map between standard normal deviates and offsets, in both directions.

from mcmc_core.vector.routines cimport add_rows, dot

ctypedef struct Shape:
    Py_ssize_t dimension
    bint diagonal
    # (dimension, dimension) upper-triangular, applied as row @ matrix; or (dimension,).
    const double* forward
    const double* inverse
    double log_determinant  # of `forward`

cdef enum:
    SMALL = 6  # up to this dimension, an inlined loop beats a call to a vector routine


cdef inline Shape shape_of(object ellipse, list keep) except *:
    # `ellipse` has the arrays and the number above; `keep` keeps the arrays alive.
    cdef const double[::1] forward = ellipse.forward.ravel(), inverse = ellipse.inverse.ravel()
    keep.append((forward, inverse))
    return Shape(
        len(ellipse.forward), ellipse.forward.ndim == 1, &forward[0], &inverse[0],
        ellipse.log_determinant,
    )


cdef inline void add_mapped(
    const Shape* shape, const double* matrix, const double* x, double* out
) noexcept nogil:
    # out += x @ matrix, where the matrix is the shape's `forward` or `inverse`.
    cdef Py_ssize_t i, j, d = shape.dimension
    cdef double total
    if shape.diagonal:
        for j in range(d):
            out[j] += x[j] * matrix[j]
    elif d <= SMALL:
        for j in range(d):
            total = out[j]
            for i in range(j + 1):
                total += x[i] * matrix[i * d + j]
            out[j] = total
    else:
        add_rows(x, matrix, out, d, d)


cdef inline double squared_distance(
    const Shape* shape, const double* point, const double* centre, double* scratch
) noexcept nogil:
    # Mahalanobis. Leaves the whitened offset in scratch[:d]; scratch holds 2 d doubles.
    cdef Py_ssize_t i, j, d = shape.dimension
    cdef double white, total = 0
    if d <= SMALL and not shape.diagonal:
        for j in range(d):
            white = 0
            for i in range(j + 1):
                white += (point[i] - centre[i]) * shape.inverse[i * d + j]
            scratch[j] = white
            total += white * white
        return total
    for j in range(d):
        scratch[j], scratch[d + j] = 0, point[j] - centre[j]
    add_mapped(shape, shape.inverse, scratch + d, scratch)
    return dot(scratch, scratch, d)
