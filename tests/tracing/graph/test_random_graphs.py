"""Random graphs, short and long, stress the memory plan, the loops and the rewrites together."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastmcmc.tracing.graph as g
from fastmcmc.tracing.compiler import Program
from tests.tracing.graph.checks import LANES, in_lanes, no_miss, slopes

SEEDS = int(os.environ.get("FASTMCMC_RANDOM_PROGRAMS", 150))
DIMENSION = 6


def squashed(x):
    return g.apply(np.tanh, x)


UNARY = [
    squashed,
    lambda x: -x,
    lambda x: g.square(squashed(x)),
    lambda x: g.exp(squashed(x)),
    lambda x: g.log(1.5 + g.square(x)),
    lambda x: g.log1p(g.square(x)),
    lambda x: g.sqrt(1 + g.square(x)),
    lambda x: g.apply(np.sin, x),
    lambda x: g.apply(np.arctan, x),
    lambda x: g.apply(special.expit, x),
    lambda x: g.apply(special.gammaln, 2 + squashed(x)),
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * squashed(b),
    lambda a, b: a * b + 0.5,
    lambda a, b: g.square(a - b),
    lambda a, b: a / (2 + squashed(b)),
    lambda a, b: (2 + squashed(a)) ** squashed(b),
    lambda a, b: g.apply(np.logaddexp, a, b),
    lambda a, b: g.apply(np.hypot, a, 2 + squashed(b)),
]


def random_graph(rng):
    """A value and some outputs. Everything is smooth and of moderate size."""
    sizes = [1, DIMENSION, *rng.choice([2, 9, 40, 129, 130, 600, 1025, 1700], 2).tolist()]
    position = g.Graph(DIMENSION).position
    pool = [position, *(g.element(position, k) for k in range(DIMENSION))]

    def pick(size=None):
        fitting = [x for x in pool if size is None or x.size in (1, size)]
        return fitting[-1 - min(rng.geometric(0.3) - 1, len(fitting) - 1)]

    def grow(x, size):
        match rng.integers(16):
            case 0 | 1 | 2:
                return rng.choice(UNARY)(x)
            case 3 | 4 | 5 | 6:
                return rng.choice(BINARY)(*[x, pick(x.size)][:: rng.choice([1, -1])])
            case 7 | 8:
                data = rng.normal(size=x.shape or size)
                return rng.choice(BINARY)(*[x, data][:: rng.choice([1, -1])])
            case 9:
                return g.take(x, rng.integers(0, x.size, size))
            case 10:
                length = min(size, x.size)
                return g.view(x, int(rng.integers(x.size - length + 1)), (length,))
            case 11:
                return g.total(x) / x.size
            case 12:
                return g.scatter_add(x, rng.integers(0, size, x.size), size) * min(1, size / x.size)
            case 13 if size * x.size < 30_000:
                return g.matmul(rng.normal(size=(size, x.size)) / x.size, g.reshape(x, (x.size,)))
            case 14:
                return g.concatenate([pick(), x, rng.normal(size=2)])
        return g.where(rng.random(x.shape or size) < 0.5, x, pick(x.size))

    for _ in range(rng.integers(5, 45)):
        new = grow(pick(), int(rng.choice(sizes)))
        if g.is_variable(new) and new.size < 5000:
            pool.append(
                new if np.abs(g.Evaluator(np.ones(DIMENSION))(new)).max() < 9 else squashed(new)
            )
    value = sum(g.total(x) / x.size for x in [pool[-1], pick(), pick()])
    return position.graph, value, [pick() for _ in range(rng.integers(3))]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_graph(seed):
    rng = np.random.default_rng(seed)
    graph, value, outputs = random_graph(rng)
    program = Program(graph, g.Path([], value, outputs), no_miss)
    points = rng.uniform(-1, 1, (9, DIMENSION))
    expected = [
        np.hstack([at(x).ravel() for x in (value, *outputs)]) for at in map(g.Evaluator, points)
    ]
    wanted = slopes(lambda x: g.Evaluator(x)(value), points[0])
    for lanes in LANES:
        evaluate = in_lanes(program, lanes)
        rows, gradients = evaluate(points, gradient=True)
        assert_allclose(evaluate(points)[:, DIMENSION:], expected, rtol=1e-10, atol=1e-11)
        assert_allclose(rows[:, DIMENSION:], expected, rtol=1e-10, atol=1e-11)
        assert_allclose(gradients[0], wanted, rtol=1e-6, atol=1e-8 * (1 + abs(expected[0][0])))
        assert_array_equal(evaluate(points[5:2:-1], gradient=True)[1], gradients[5:2:-1])
