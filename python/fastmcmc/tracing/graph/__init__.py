"""The graph that a traced function becomes, and its primitive operations.

Start from `Graph(dimension).position`. Every function here takes nodes and constants (numbers and
arrays) alike, and returns a `Node`, or a plain float64 array when the result is constant. All
values are float64, with 0.0 and 1.0 for truth. Nodes never change: views, assignment, other dtypes
and complex numbers are the business of the caller. `TooLargeError` is raised past the limits.

    graph = Graph(2)
    mean, scale = element(graph.position, 0), element(graph.position, 1)
    value = -0.5 * total(((data - mean) / scale) ** 2) - len(data) * log(scale)
    target = Program(graph, Path([Guard(scale > 0, True)], value), on_miss)  # in tracing.compiler
"""

from fastmcmc.tracing.graph.calls import call
from fastmcmc.tracing.graph.elementwise import (
    equal,
    exp,
    isfinite,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    not_equal,
    sqrt,
    square,
    supports,
    to_float32,
    truth,
    where,
)
from fastmcmc.tracing.graph.factorizations import (
    cholesky,
    inverse,
    is_singular,
    slogdet,
    solve,
    solve_triangular,
)
from fastmcmc.tracing.graph.indexing import (
    argsort,
    broadcast_to,
    concatenate,
    coordinates,
    deposit,
    element,
    flat_indices,
    lookup,
    reshape,
    scatter_add,
    searchsorted,
    sort,
    take,
    transpose,
    view,
)
from fastmcmc.tracing.graph.node import (
    Evaluator,
    Graph,
    Node,
    TooLargeError,
    Value,
    is_variable,
    shape_of,
)
from fastmcmc.tracing.graph.paths import Guard, OnMiss, Path
from fastmcmc.tracing.graph.products import matmul, sparse_product
from fastmcmc.tracing.graph.reductions import accumulate, reduce, total
from fastmcmc.tracing.graph.signals import fourier, recurrence, slide
from fastmcmc.tracing.graph.special import apply

__all__ = [
    "Evaluator",
    "Graph",
    "Guard",
    "Node",
    "OnMiss",
    "Path",
    "TooLargeError",
    "Value",
    "accumulate",
    "apply",
    "argsort",
    "broadcast_to",
    "call",
    "cholesky",
    "concatenate",
    "coordinates",
    "deposit",
    "element",
    "equal",
    "exp",
    "flat_indices",
    "fourier",
    "inverse",
    "is_singular",
    "is_variable",
    "isfinite",
    "isnan",
    "log",
    "log1p",
    "lookup",
    "matmul",
    "maximum",
    "minimum",
    "not_equal",
    "recurrence",
    "reduce",
    "reshape",
    "scatter_add",
    "searchsorted",
    "shape_of",
    "slide",
    "slogdet",
    "solve",
    "solve_triangular",
    "sort",
    "sparse_product",
    "sqrt",
    "square",
    "supports",
    "take",
    "to_float32",
    "total",
    "transpose",
    "truth",
    "view",
    "where",
]
