# Compiled once per instruction set.
"""Covariance functions and their derivatives (Rasmussen and Williams 2006, chapter 4).

A stationary leaf is variance * f(q), where q is the squared distance in length scales. Beside its
value it keeps its slope, -2 d(value)/dq, from which all its derivatives follow.
"""

cimport cython
from libc.math cimport M_PI, sqrt
from libc.string cimport memcpy, memset

from mcmc_core.gp.cholesky cimport PADDING, Buffer, padded
from mcmc_core.gp.tiles cimport decay, folded_sine, fused, lanes, spread, total, turn_sine
from mcmc_core.vector.elementary cimport VECTOR_WIDTH, multiply_add, vector_log

import numpy as np

cdef enum:
    FAR = 1000000  # a cap on q, far into the zero tail, that rules out infinity times zero

# The rows that each node owns.
cdef enum:
    VALUE
    SLOPE
    ALPHA_SLOPE
    WEIGHT
    TEMPORARY
    ROWS


cdef inline void multiply(
    const double* x, const double* y, double* out, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count // VECTOR_WIDTH):
        (<lanes*>out)[j] = (<lanes*>x)[j] * (<lanes*>y)[j]


cdef inline void add_products(
    const double* x, const double* y, Py_ssize_t count, double* sums
) noexcept nogil:
    cdef lanes result = (<lanes*>sums)[0]
    cdef Py_ssize_t j
    for j in range(count // VECTOR_WIDTH):
        result = fused((<lanes*>x)[j], (<lanes*>y)[j], result)
    (<lanes*>sums)[0] = result


cdef inline lanes weighted_gaps(
    const double* weights, double x, const double* others, Py_ssize_t count, bint squared
) noexcept nogil:
    cdef lanes gap, result = spread(0)
    cdef Py_ssize_t j
    for j in range(count // VECTOR_WIDTH):
        gap = (<lanes*>others)[j] - spread(x)
        result = fused((<lanes*>weights)[j], gap * gap if squared else gap, result)
    return result


cdef void apply_profile(
    Py_ssize_t kind, double variance, double* value, double* slope, Py_ssize_t count
) noexcept nogil:
    # On entry `value` holds q.
    cdef double r, tail, order = 1 if kind == MATERN12 else 3 if kind == MATERN32 else 5
    cdef Py_ssize_t j
    if kind == SQUARED_EXPONENTIAL or kind == PERIODIC:  # their slope is their value
        decay(value, 0.5, variance, value, count)
        return
    for j in range(count):
        slope[j] = sqrt(min(order * value[j], <double>FAR))
    decay(slope, 1, variance, value, count)
    if kind == MATERN12:
        for j in range(count):
            r = slope[j]
            slope[j] = (value[j] if r > 0 else 0) / (r if r > 0 else 1)
    elif kind == MATERN32:
        for j in range(count):
            r, tail = slope[j], value[j]
            value[j], slope[j] = (1 + r) * tail, 3 * tail
    else:
        for j in range(count):
            r, tail = slope[j], value[j]
            value[j], slope[j] = (1 + r + r * r * (1.0 / 3)) * tail, (5.0 / 3) * (1 + r) * tail


cdef void apply_rational(
    double variance, double alpha, double* value, double* slope, double* alpha_slope,
    Py_ssize_t count,
) noexcept nogil:
    cdef double x, base, half = 0.5 / alpha
    cdef Py_ssize_t j
    for j in range(count):
        x = half * value[j]
        base = 1 + x
        slope[j] = 1 / base
        # log1p(x): the second term restores what rounding took from `base`.
        value[j] = alpha * (vector_log(base) + (x - (base - 1)) * slope[j])
        alpha_slope[j] = alpha * x * slope[j] - value[j]
    decay(value, 1, variance, value, count)
    for j in range(count):
        slope[j] *= value[j]
        alpha_slope[j] *= value[j]


@cython.final
cdef class Covariance:
    def __init__(self, tuple description, Py_ssize_t capacity):
        cdef bytes nodes, columns
        self.description, self.capacity = description, padded(capacity)
        nodes, columns, self.slots = description
        self.nodes, self.node_count = <const Node*><char*>nodes, len(nodes) // sizeof(Node)
        self.columns = <const Py_ssize_t*><char*>columns
        self.column_count = len(columns) // sizeof(Py_ssize_t)
        cdef Py_ssize_t i, rows = ROWS * self.node_count * self.capacity
        self.is_stationary = True
        for i in range(self.node_count):
            self.is_stationary &= self.nodes[i].kind != LINEAR
        self.memory = Buffer(rows + (PADDING + 2) * self.slots)
        self.rows = self.memory.data
        self.sums = self.rows + rows
        self.values = self.sums + PADDING * self.slots
        self.reciprocals = self.values + self.slots

    cdef void set_values(self, const double* values) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.slots):
            self.values[i], self.reciprocals[i] = values[i], 1 / values[i]

    cdef double* scratch(self, Py_ssize_t node, Py_ssize_t which) noexcept nogil:
        return self.rows + (ROWS * node + which) * self.capacity

    cdef const double* slope(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t kind = self.nodes[node].kind
        return self.scratch(node, VALUE if kind in (SQUARED_EXPONENTIAL, PERIODIC) else SLOPE)

    cdef double variance_at(self, const double* point, Py_ssize_t index) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t d, width = node.second - node.first
        cdef const double* values = self.values + node.slot
        cdef double first = 0, second
        if node.kind <= PRODUCT:
            first = self.variance_at(point, node.first)
            second = self.variance_at(point, node.second)
            return first * second if node.kind == PRODUCT else first + second
        if node.kind != LINEAR:
            return values[0]
        for d in range(width):
            first += values[d] * (point[self.columns[node.first + d]] - values[width + d]) ** 2
        return first

    cdef const double* row(
        self, const double* point, const double* others, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double* value
        cdef double* first
        cdef double* second
        self.point, self.others, self.stride, self.count = point, others, stride, count
        for i in range(self.node_count):
            if self.nodes[i].kind > PRODUCT:
                self.fill_leaf(i)
                continue
            value = self.scratch(i, VALUE)
            first = self.scratch(self.nodes[i].first, VALUE)
            second = self.scratch(self.nodes[i].second, VALUE)
            if self.nodes[i].kind == PRODUCT:
                multiply(first, second, value, count)
            else:
                for j in range(count // VECTOR_WIDTH):
                    (<lanes*>value)[j] = (<lanes*>first)[j] + (<lanes*>second)[j]
        return self.scratch(self.node_count - 1, VALUE)

    cdef double fill_triangle(
        self, const double* points, const double* inputs, Py_ssize_t count, Py_ssize_t dimension,
        double* matrix, Py_ssize_t stride,
    ) noexcept nogil:
        cdef Py_ssize_t i, start, size = padded(count)
        cdef const double* row
        cdef double trace = 0
        for i in range(count):
            start = i - i % PADDING
            row = self.row(points + i * dimension, inputs + start, size, size - start)
            memcpy(matrix + i * stride + start, row, (size - start) * sizeof(double))
            trace += row[i - start]
        return trace / count

    cdef void fill_leaf(self, Py_ssize_t index) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t d, j, width = node.second - node.first, count = self.count
        cdef Py_ssize_t stride = self.stride
        cdef const Py_ssize_t* columns = self.columns + node.first
        cdef const double* values = self.values + node.slot
        cdef const double* reciprocals = self.reciprocals + node.slot + 1
        cdef const double* point = self.point
        cdef const double* others = self.others
        cdef const double* other
        cdef double* value = self.scratch(index, VALUE)
        cdef double x, factor, origin, frequency, sine
        cdef lanes gap, squares
        if node.kind == CONSTANT:
            for j in range(count // VECTOR_WIDTH):
                (<lanes*>value)[j] = spread(values[0])
            return
        if node.kind == LINEAR:
            memset(value, 0, count * sizeof(double))
            for d in range(width):
                other, origin = others + columns[d] * stride, values[width + d]
                factor, x = values[d], point[columns[d]] - origin
                for j in range(count):
                    value[j] = multiply_add(factor, x * (other[j] - origin), value[j])
            return
        # Inputs are subtracted before they are scaled, so a large offset costs no digits.
        if node.kind == PERIODIC:
            memset(value, 0, count * sizeof(double))
            for d in range(width):
                other, x = others + columns[d] * stride, point[columns[d]]
                factor, frequency = 2 * reciprocals[d], reciprocals[width + d]
                for j in range(count):
                    sine = factor * folded_sine((other[j] - x) * frequency)
                    value[j] = multiply_add(sine, sine, value[j])
        else:
            for j in range(count // VECTOR_WIDTH):
                squares = spread(0)
                for d in range(width):
                    gap = (<lanes*>(others + columns[d] * stride))[j] - spread(point[columns[d]])
                    gap = gap * spread(reciprocals[d])
                    squares = fused(gap, gap, squares)
                (<lanes*>value)[j] = squares
        if node.kind == RATIONAL_QUADRATIC:
            apply_rational(
                values[0], values[1 + width], value, self.scratch(index, SLOPE),
                self.scratch(index, ALPHA_SLOPE), count,
            )
        else:
            apply_profile(node.kind, values[0], value, self.scratch(index, SLOPE), count)

    cdef void differentiate(self, const double* weights, double* point_gradient) noexcept nogil:
        cdef Py_ssize_t i, count = self.count
        cdef Node node
        cdef const double* own
        for i in reversed(range(self.node_count)):
            node = self.nodes[i]
            own = weights if i == self.node_count - 1 else self.scratch(i, WEIGHT)
            if node.kind == SUM:
                memcpy(self.scratch(node.first, WEIGHT), own, count * sizeof(double))
                memcpy(self.scratch(node.second, WEIGHT), own, count * sizeof(double))
            elif node.kind == PRODUCT:
                multiply(
                    own, self.scratch(node.second, VALUE), self.scratch(node.first, WEIGHT), count
                )
                multiply(
                    own, self.scratch(node.first, VALUE), self.scratch(node.second, WEIGHT), count
                )
            elif point_gradient == NULL:
                self.add_value_gradient(i, own)
            else:
                self.add_point_gradient(i, own, point_gradient)

    cdef void add_value_gradient(self, Py_ssize_t index, const double* weights) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t d, j, width = node.second - node.first, count = self.count
        cdef const double* values = self.values + node.slot
        cdef const double* reciprocals = self.reciprocals + node.slot + 1
        cdef const double* other
        cdef double* sums = self.sums + PADDING * node.slot
        cdef double* sloped = self.scratch(index, TEMPORARY)
        cdef double* term = self.scratch(index, ALPHA_SLOPE)
        cdef double x, factor, frequency, turns
        cdef lanes* entry
        if node.kind != LINEAR:
            add_products(weights, self.scratch(index, VALUE), count, sums)
            multiply(weights, self.slope(index), sloped, count)
        if node.kind == RATIONAL_QUADRATIC:
            add_products(weights, term, count, sums + PADDING * (1 + width))
        for d in range(width):
            other = self.others + self.columns[node.first + d] * self.stride
            x = self.point[self.columns[node.first + d]]
            if node.kind == LINEAR:
                entry = <lanes*>(sums + PADDING * d)
                entry[0] = fused(
                    weighted_gaps(weights, values[width + d], other, count, False),
                    spread(values[d] * (x - values[width + d])), entry[0],
                )
            elif node.kind == PERIODIC:
                factor, frequency = reciprocals[d] ** 2, reciprocals[width + d]
                for j in range(count):
                    term[j] = 4 * factor * folded_sine((other[j] - x) * frequency) ** 2
                add_products(sloped, term, count, sums + PADDING * (1 + d))
                for j in range(count):
                    turns = (other[j] - x) * frequency
                    term[j] = 2 * M_PI * factor * turns * turn_sine(turns)
                add_products(sloped, term, count, sums + PADDING * (1 + width + d))
            else:
                entry = <lanes*>(sums + PADDING * (1 + d))
                entry[0] = fused(
                    weighted_gaps(sloped, x, other, count, True), spread(reciprocals[d] ** 2),
                    entry[0],
                )

    cdef void add_point_gradient(
        self, Py_ssize_t index, const double* weights, double* gradient
    ) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t d, j, column, width = node.second - node.first, count = self.count
        cdef const double* values = self.values + node.slot
        cdef const double* reciprocals = self.reciprocals + node.slot + 1
        cdef const double* other
        cdef double* sloped = self.scratch(index, TEMPORARY)
        cdef double* term = self.scratch(index, ALPHA_SLOPE)
        cdef double x, factor, frequency
        cdef lanes sums
        multiply(weights, self.slope(index), sloped, count)
        for d in range(width):
            column = self.columns[node.first + d]
            other, x = self.others + column * self.stride, self.point[column]
            if node.kind == LINEAR:
                sums = weighted_gaps(weights, values[width + d], other, count, False)
                factor = values[d]
            elif node.kind == PERIODIC:
                frequency = reciprocals[width + d]
                for j in range(count):
                    term[j] = turn_sine((other[j] - x) * frequency)
                sums = spread(0)
                add_products(sloped, term, count, <double*>&sums)
                factor = 2 * M_PI * frequency * reciprocals[d] ** 2
            else:
                sums = weighted_gaps(sloped, x, other, count, False)
                factor = reciprocals[d] ** 2
            gradient[column] += factor * total(<double*>&sums)

    cdef double take_sum(self, Py_ssize_t slot) noexcept nogil:
        cdef double result = total(self.sums + PADDING * slot)
        (<lanes*>(self.sums + PADDING * slot))[0] = spread(0)
        return result


def covariance_matrix(
    description, const double[::1] values, const double[:, ::1] first, const double[:, ::1] second
):
    """The prior covariance between two sets of points."""
    cdef Py_ssize_t i, count = second.shape[0], size = padded(count)
    matrix = np.empty((first.shape[0], count))
    if matrix.size == 0:
        return matrix
    cdef Covariance covariance = Covariance(description, count)
    cdef Buffer inputs = Buffer(size * second.shape[1])
    cdef double[:, ::1] out = matrix
    with nogil:
        transpose(&second[0, 0], count, second.shape[1], inputs.data)
        covariance.set_values(&values[0])
        for i in range(first.shape[0]):
            memcpy(
                &out[i, 0], covariance.row(&first[i, 0], inputs.data, size, size),
                count * sizeof(double),
            )
    return matrix
