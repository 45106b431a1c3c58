"""The compiler's algebra: it must apply where it should, and change nothing but the rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastmcmc.tracing.graph as g
from tests.tracing.graph.checks import LANES, check, compiled, in_lanes

RNG = np.random.default_rng(0)
N = 1500
U, V, W = RNG.uniform(0.5, 3, N), RNG.normal(size=N), RNG.uniform(0.5, 2, N)
DESIGN, GROUP, FLAG = RNG.normal(size=(N, 3)), RNG.integers(0, 3, N), RNG.integers(0, 2, N) * 1.0
COUNTS, SQUARE = RNG.poisson(1.0, N), RNG.normal(size=(4, 4))
POINTS = RNG.uniform(0.3, 0.9, (9, 4))
EXTREMES = [0.0, 1.0, -1.0, 1e-200, 1e200, -1e200, np.inf, -np.inf, np.nan]
WILD = np.where(
    RNG.random((300, 4)) < 0.3, RNG.choice(EXTREMES, (300, 4)), RNG.normal(size=(300, 4))
)


class Plain:
    """NumPy under the graph's names, so that one model serves both."""

    total, exp, log, log1p, sqrt, where = np.sum, np.exp, np.log, np.log1p, np.sqrt, np.where
    matmul, take, concatenate, maximum = np.matmul, np.take, np.hstack, np.maximum
    element = np.take

    @staticmethod
    def apply(ufunc, *values):
        return ufunc(*values)


def unpacked(model):
    return lambda x, m: model(m, x, *[m.element(x, k) for k in range(4)])


def both(model):
    model = unpacked(model)
    return compiled(lambda x: model(x, g), 4), lambda x: model(x, Plain)


def kernels(program):
    tasks = program._tree.root_routines._lowered[False][0]
    return [(kernel, step.count if step else node.size) for node, kernel, _, step in tasks]


def first_three(m, x):
    return m.take(x, np.arange(3))


# Their cost must not depend on the number of observations.
COMPRESSED = {
    "line": lambda m, x, a, b, c, d: m.total(-0.5 * ((V - a * U - b) / c) ** 2 - m.log(c)),
    "weights": lambda m, x, a, b, c, d: m.total((a * (U - b) / d - V) ** 2 / W),
    "error bars": lambda m, x, a, b, c, d: m.total(((-(a * b) * U + V) / W) ** 2),
    "design": lambda m, x, a, b, c, d: m.total(
        W * (V - m.matmul(DESIGN, first_three(m, x)) - d) ** 2
    ),
    "groups": lambda m, x, a, b, c, d: m.total(
        (V - m.exp(m.take(x, GROUP) * d) - a * FLAG) ** 2 * W
    ),
    "in a select": lambda m, x, a, b, c, d: m.total(m.where(c > 0, ((V - a) / c) ** 2, np.nan)),
}
OTHERS = {
    "scale": lambda m, x, a, b, c, d: m.total(a * (m.exp(b * V) - U) / c + d),
    "logs": lambda m, x, a, b, c, d: m.total(m.log(a * U + b)) + m.total(m.log1p(c * U)),
    "falling logs": lambda m, x, a, b, c, d: m.total(m.log1p(-a * U / 4)),
    "mixture": lambda m, x, a, b, c, d: m.total(m.apply(np.logaddexp, a * V + b, c * U)),
    "logistic": lambda m, x, a, b, c, d: m.total(
        FLAG * m.apply(special.log_expit, a * V) + m.apply(special.expit, b * V + c)
    ),
    "poisson": lambda m, x, a, b, c, d: m.total(m.apply(special.xlogy, COUNTS, a * U) - a * U),
    "powers": lambda m, x, a, b, c, d: m.total((a * U * FLAG) ** b + U**c + (d * U) ** -1.5),
    "quadratic": lambda m, x, a, b, c, d: m.matmul(m.matmul(-0.5 * x, SQUARE), x),
    "two passes": lambda m, x, a, b, c, d: m.total(
        m.exp(a * V - m.log(m.total(m.exp(b * V)))) * m.sqrt(c * U)
    ),
}


@pytest.mark.parametrize("name", [*COMPRESSED, *OTHERS])
def test_values_and_gradients(name):
    program, reference = both((COMPRESSED | OTHERS)[name])
    check(program, reference, POINTS)
    assert (max(size for _, size in kernels(program)) < 20) == (name in [*COMPRESSED, "quadratic"])


@pytest.mark.parametrize("name", [*COMPRESSED, *OTHERS])
def test_nan_and_infinity_come_out_as_written(name):
    check(*both((COMPRESSED | OTHERS)[name]), WILD, gradients=0, rtol=1e-9)


def test_a_nearly_perfect_fit_keeps_its_digits():
    times = 1.7e9 + U
    program, reference = both(
        lambda m, x, a, b, c, d: m.total((a * (times - b) - V) ** 2) + c * m.total(times - b)
    )
    check(program, reference, POINTS + np.array([0, 1.7e9, 0, 0]), gradients=0)


def test_tiny_terms_keep_their_digits():
    program, reference = both(
        lambda m, x, a, b, c, d: m.total(m.apply(np.logaddexp, 0, -90 * U / a))
    )
    assert_allclose(program(POINTS)[:, 4], [reference(x) for x in POINTS], rtol=1e-12)


def test_what_is_compared_is_not_rearranged():
    """49 * (1 / 49) is not 1, and exp(2 log 10) is not 100."""
    program = compiled(
        lambda x: g.total(np.full(2, 49.0) * [1, 2] / x >= 1) + (10 ** (x - 47) <= 100), 1
    )
    assert program([[49.0]])[0, 1] == 3


MASKED = {
    "where": lambda m, x, a, b, c, d: m.total(m.where(V > 0, m.log(a * V) * m.sqrt(b * V), c)),
    "scalar where": lambda m, x, a, b, c, d: m.where(a > 5, m.total(m.sqrt(b * V)), c * d),
    "missing data": lambda m, x, a, b, c, d: m.total(
        m.where(FLAG, m.matmul(np.where(FLAG[:, None], DESIGN, np.nan), first_three(m, x)) ** 2, 0)
    ),
    "unused elements": lambda m, x, a, b, c, d: m.total(
        m.take(m.exp(m.log(a * V) * b), np.flatnonzero(V > 0))
    ),
    "root of zero": lambda m, x, a, b, c, d: m.total(m.sqrt(a * U * FLAG)),
    "floor": lambda m, x, a, b, c, d: m.total(m.maximum(b * m.log(a * FLAG), -9.0)),
}


@pytest.mark.parametrize("name", MASKED)
def test_what_is_masked_cannot_poison_the_gradient(name):
    check(*both(MASKED[name]), POINTS)


def summing(m, x, a, b, c, d):
    result = d
    for k in range(40):
        spread = m.exp(b * U[k]) + c
        result = result - (V[k] - m.element(x, GROUP[k])) ** 2 / spread
        result = COUNTS[k] * m.log(spread * a) + result
    return result


def recursion(step, start, in_loop=False):
    def model(m, x, a, b, c, d):
        path = [start(a)]
        for k in range(40):
            path.append(step(m, path, k, b, c))
        if in_loop:
            return sum(m.log(level) * U[k] for k, level in enumerate(path))
        return m.total(m.log(m.concatenate(path)) * U[:41]) + d * path[-1]

    return model


def garch(m, path, k, b, c):
    return b + c * path[-1] + b * (V[k] - c) ** 2


LOOPS = {
    "sum": (summing, True),
    "linear": (recursion(garch, lambda a: a, in_loop=True), True),
    "from zero": (
        recursion(lambda m, p, k, b, c: U[k] * b + (p[-1] - 1) * 1 + 2, lambda a: 1.0),
        None,
    ),
    "from one": (recursion(garch, lambda a: 1.0, in_loop=True), True),
    "alternating": (recursion(lambda m, p, k, b, c: 9 + U[k] - p[-1] / (4 + c), lambda a: a), None),
    "nonlinear": (
        recursion(lambda m, p, k, b, c: m.sqrt(b * U[k] + c * p[-1]), lambda a: a),
        False,
    ),
    "two lags": (
        recursion(lambda m, p, k, b, c: U[k] + b * p[-1] + c * p[k // 2], lambda a: a),
        False,
    ),
    "varying": (recursion(lambda m, p, k, b, c: b + W[k] * p[-1], lambda a: a), False),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops(name):
    model, rolls_up = LOOPS[name]
    program, reference = both(model)
    check(program, reference, POINTS)
    check(program, reference, WILD[:60], gradients=0, rtol=1e-9)
    if rolls_up is not None:
        assert (len(kernels(program)) < 45) == rolls_up


def test_a_long_loop_compiles():
    def model(x):
        level = g.element(x, 0)
        for k in range(5000):
            level = g.sqrt(level + U[k % N])
        return level

    level = 1.0
    for k in range(5000):
        level = np.sqrt(level + U[k % N])
    for lanes in LANES:
        assert in_lanes(compiled(model, 1), lanes)([[1.0]])[0, 1] == level
