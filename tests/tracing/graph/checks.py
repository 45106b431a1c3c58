"""Compares programs with NumPy and with finite differences, in every layout."""

import numpy as np
from numpy.testing import assert_allclose

from fastmcmc.tracing.compiler import Program, routines
from fastmcmc.tracing.compiler.kernels import WIDTH
from fastmcmc.tracing.graph import Graph, Path

LANES = (1, WIDTH)


def no_miss(position):
    raise AssertionError(f"{position} left the only path")


def in_lanes(program, lanes):
    """A fork whose paths all run in this many lanes, whatever they cost."""

    def evaluate(points, **options):
        chosen = routines.Routines.lanes
        routines.Routines.lanes = lambda self, batch: lanes
        try:
            return fork(points, **options)
        finally:
            routines.Routines.lanes = chosen

    fork = program.fork(8)
    return evaluate


def compiled(build, dimension):
    graph = Graph(dimension)
    return Program(graph, Path([], build(graph.position)), no_miss)


def slopes(function, x, step=1e-4):
    """Central differences of fourth order."""
    moves = step * np.eye(len(x))
    near = np.array([function(x + move) - function(x - move) for move in moves])
    far = np.array([function(x + 2 * move) - function(x - 2 * move) for move in moves])
    return (8 * near - far) / (12 * step)


def check(program, reference, points, *, gradients=3, rtol=1e-10):
    """`reference(x)` gives the tail of a row, or only the value."""
    dimension = points.shape[1]
    with np.errstate(all="ignore"):
        expected = np.array([np.atleast_1d(reference(x)) for x in points])
        wanted = [slopes(lambda x: np.atleast_1d(reference(x))[0], x) for x in points[:gradients]]
    for lanes in LANES:
        evaluate = in_lanes(program, lanes)
        assert_allclose(evaluate(points)[:, dimension:], expected, rtol=rtol, atol=1e-12)
        if gradients:
            rows, found = evaluate(points, gradient=True)
            assert_allclose(rows[:, dimension:], expected, rtol=rtol, atol=1e-12)
            scale = 1 + np.abs(wanted).max() + np.abs(expected[:gradients, 0]).max()
            assert np.isfinite(scale)
            assert_allclose(found[:gradients], wanted, rtol=1e-6, atol=1e-8 * scale)
