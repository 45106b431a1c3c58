"""Paths, forks, threads and limits."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastmcmc.tracing.graph as g
from fastmcmc.tracing.compiler import Program, routines
from fastmcmc.tracing.compiler.kernels import WIDTH
from fastmcmc.tracing.graph import node
from tests.tracing.graph.checks import check, compiled, no_miss

DATA = np.random.default_rng(0).normal(size=300)


def branching(x, holds, m):
    """A box, then three branches that each change the formula. Gives (value, output)."""
    for coordinate in x:
        if not (holds(coordinate > -2) and holds(coordinate < 2)):
            return -np.inf, None
    scale = m.exp(x[0]) if holds(x[0] > 0) else 1 / (1 - x[0])
    shift = x[1] * x[1] if holds(x[1] > x[2]) else x[2]
    if holds(scale > 5):
        return 1.5, 2.5
    terms = m.log1p(((DATA - shift) / scale) ** 2)
    return -(np.sum if m is np else g.total)(terms), scale


def reference(x):
    value, output = branching(x, bool, np)
    return [value, np.nan if output is None else output]


class Tracer:
    def __init__(self):
        self.graph, self.misses = g.Graph(3), 0

    def __call__(self, position):
        self.misses += 1
        guards, evaluate = [], g.Evaluator(position)

        def holds(condition):
            guards.append(g.Guard(condition, bool(evaluate(condition))))
            return guards[-1].taken

        x = [g.element(self.graph.position, k) for k in range(3)]
        value, output = branching(x, holds, g)
        return g.Path(guards, value, [] if output is None else [output])

    def program(self, start):
        return Program(self.graph, self(np.array(start, float)), self, outputs=1)


POINTS = np.random.default_rng(1).uniform(-2.3, 2.3, (400, 3))
POINTS[:3] = [[0.5, 1, 0], [-1, 0.3, 1], [1.8, 0, 1]]


@pytest.mark.parametrize("start", [[0.5, 1, 0], [3, 0, 0], [1.9, 0, 1]])
def test_each_path_is_traced_once(start):
    tracer = Tracer()
    program = tracer.program(start)
    check(program, reference, POINTS)
    assert tracer.misses == len(program.paths) == 6 + 6


@pytest.mark.parametrize("batch", [1, 3, 8, 100])
def test_a_point_owes_nothing_to_its_batch_or_to_the_order_of_tracing(batch):
    rows, gradients = Tracer().program([0.5, 1, 0]).fork(batch)(POINTS, gradient=True)
    other = Tracer().program([-1, 0, 1]).fork(batch)
    for start, stop in reversed(list(itertools.pairwise([0, 1, 2, 5, 16, 33, 400]))):
        again = other(POINTS[start:stop][::-1], gradient=True)
        assert_array_equal(again[0][::-1], rows[start:stop])
        assert_array_equal(again[1][::-1], gradients[start:stop])


def test_forks_on_threads_share_their_paths():
    expected = Tracer().program([0.5, 1, 0]).fork(8)(POINTS, gradient=True)[1]
    tracer = Tracer()
    program = tracer.program([0.5, 1, 0])
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: program.fork(8)(POINTS, gradient=True)[1], range(8)):
            assert_array_equal(found, expected)
    assert tracer.misses == 12


def one_guard(on_miss, build=lambda x: 2 * x):
    graph = g.Graph(1)
    x = g.element(graph.position, 0)
    return Program(graph, g.Path([g.Guard(x > 0, True)], build(x)), lambda at: on_miss(x, at))


def test_a_miss_can_give_the_row_itself():
    program = one_guard(lambda x, position: 10 * position)
    assert program([[1], [-1], [-2], [3]])[:, 1].tolist() == [2, -10, -20, 6]


def test_a_miss_can_raise():
    program = one_guard(lambda x, position: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        program([[1], [-1]])
    assert program([[4]])[0, 1] == 8


def test_python_has_the_last_word_on_a_guard():
    program = one_guard(lambda x, position: g.Path([g.Guard(x > 0, True)], 2 * x))
    assert program([[-1], [-2]])[:, 1].tolist() == [-2, -4]
    assert len(program.paths) == 1


def test_paths_need_not_share_their_guards():
    program = one_guard(lambda x, at: g.Path([g.Guard(x < -1, at[0] < -1)], x * (3 + (at[0] < -1))))
    assert program([[-0.5], [-2], [1], [-3], [-0.25]])[:, 1].tolist() == [-1.5, -8, 2, -12, -0.75]


def test_a_later_path_without_a_derivative_gets_differences():
    program = one_guard(lambda x, at: g.Path([], g.apply(special.gammainc, -x, 1.0)))
    points = np.array([[-2.0], [-0.5]])
    check(program, lambda x: special.gammainc(-x, 1.0), points)


def test_a_target_is_not_called_for_points_that_failed_a_guard():
    graph = g.Graph(1)
    positive = Program(graph, g.Path([g.Guard(graph.position > 0, True)], graph.position), no_miss)
    program = one_guard(lambda x, at: g.Path([], -np.inf), lambda x: g.call(positive, x))
    assert program([[-1], [2], [-3]])[:, 1].tolist() == [-np.inf, 2, -np.inf]


def test_lanes_and_work_follow_the_program_and_the_batch():
    small = compiled(lambda x: g.total(g.exp(x * DATA)), 1)
    large = compiled(lambda x: g.total(g.exp(x * np.tile(DATA, 100))), 1)
    assert compiled(lambda x: g.exp(x) * x, 1).fork(8).lanes == WIDTH
    assert small.fork(1).lanes == 1
    assert 50 < large.work / small.work < 110
    assert small.work < small.gradient_work <= 3 * small.work


def test_long_arrays_need_no_memory_of_their_own():
    data = np.random.default_rng(2).normal(size=200_000)
    program = compiled(lambda x: g.total(g.log1p(g.exp(data * x) + x * x)), 1)
    for batch, gradient in itertools.product([1, 8], [False, True]):
        assert program._tree.root_routines.code(gradient, batch).workspace_bytes < 100_000
    assert_allclose(program([[0.5]])[0, 1], np.log1p(np.exp(data / 2) + 0.25).sum(), rtol=1e-13)


def test_limits(monkeypatch):
    x = g.Graph(20_000).position
    with pytest.raises(g.TooLargeError, match="elements"):
        g.reshape(x, (20_000, 1)) * x
    monkeypatch.setattr(routines, "MAX_WORKSPACE", 100_000)
    with pytest.raises(g.TooLargeError, match="at once"):
        compiled(lambda x: g.total(g.sort(x)), 20_000).fork(1)
    monkeypatch.setattr(node, "MAX_NODES", 100)

    def chain(x, length):
        x = g.element(x, 0)
        for _ in range(length):
            x = g.apply(np.sin, x)
        return x

    with pytest.raises(g.TooLargeError, match="operations"):
        compiled(lambda x: chain(x, 101), 1)
    assert compiled(lambda x: chain(x, 90), 1)([[0.0]], gradient=True)[1] == 1
