"""Random Python programs, traced and compared with themselves."""

import random

import numpy as np
import pytest

import fastmcmc as fm
from tests.tracing.compare import outcome, spread
from tests.tracing.test_library import function_of

pytestmark = pytest.mark.filterwarnings("ignore")


class Writer:
    """Statements over the numbers a and b, the vectors v and w, the matrix m and the list items."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, *forms, depth):
        form = self.random.choice(forms)
        for key, make in ("N", self.number), ("V", self.vector), ("C", self.test):
            while f"${key}" in form:
                form = form.replace(f"${key}", make(depth - 1), 1)
        while "$I" in form:
            form = form.replace("$I", str(self.random.randrange(-3, 3)), 1)
        return form

    def number(self, depth):
        if depth <= 0:
            return self.fill(
                "a", "b", "t[$I]", "v[$I]", "w[$I]", "m[1, $I]", "0.37", "items[0]", depth=0
            )
        return self.fill(
            *("($N + $N)", "($N * $N)", "($N / (2 + np.sin($N)))", "max($N, $N)", "np.tanh($N)"),
            *(
                "($N if $C else $N)",
                "$V.sum()",
                "($V @ $V)",
                "helper($N, w)",
                "np.nansum(np.log($V))",
            ),
            *(
                "v[w > $N].sum()",
                "np.float64(math.sqrt(1 + min($N, 1e3) ** 2))",
                "np.arctan($N * np.inf)",
            ),
            depth=depth,
        )

    def vector(self, depth):
        if depth <= 0:
            return self.fill("v", "w", "t[3:]", "m[0]", "u[:3]", "v[::-1]", depth=0)
        return self.fill(
            *("($V - $N)", "($V * $V)", "np.where($V > 0.11, $V, $N)", "np.array([$N, 1, $N])"),
            *(
                "(m * $V).mean(0)",
                "np.cos($V)",
                "$V[[2, 0, 0]]",
                "np.cumsum($V)",
                "($V if $C else $V)",
            ),
            depth=depth,
        )

    def test(self, depth):
        if depth <= 0:
            return self.fill("$N > 0.213", "t[$I] < 0.61", depth=0)
        return self.fill(
            "($C and $C)", "($C or not $C)", "-0.93 < $N < 1.17", "np.any($V > 1.9)", depth=depth
        )

    def block(self, depth, size):
        lines = []
        for _ in range(size):
            if depth and self.random.random() < 0.35:
                head = self.fill("if $C:", "if $C:", "for k in range(2):", depth=2)
                lines += [head, *("    " + line for line in self.block(depth - 1, 2))]
                if head[0] == "i" and self.random.random() < 0.3:
                    lines.append(self.fill("    return $N", "    return -np.inf", depth=2))
                if self.random.random() < 0.5:
                    lines += ["else:", *("    " + line for line in self.block(depth - 1, 1))]
            else:
                lines.append(
                    self.fill(
                        *(
                            "a = $N",
                            "b += $N",
                            "v = $V * 1",
                            "w[$I] = $N",
                            "w[1:] *= $N",
                            "m[0] = $V",
                        ),
                        *(
                            "m += np.sin($V)",
                            "w[$V > 0.53] = $N",
                            "items[0] = $N",
                            "v = m[1]",
                            "t[$I] /= 2",
                        ),
                        depth=3,
                    )
                )
        return lines

    def program(self):
        body = [
            "a, b, v, w, m, items = t[0], t[1], t[:3] * 2, np.ones(3), np.zeros((2, 3)), [t[2]]",
            *self.block(2, 6),
            "return a + b + v @ u[:3] + w @ u[3:] + m.ravel() @ u + items[0] + t.sum()",
        ]
        return "\n    ".join(["def inner(t):", *body]) + HELPERS


HELPERS = """
def helper(x, out):
    if x < 0.17:
        return -x
    out[0] = 0.3
    return x / 2

def function(t):
    return {}inner(t)
"""


@pytest.mark.parametrize("seed", range(60))
def test_values_and_gradients(seed):
    function = function_of("0 + " * (seed % 2), Writer(seed).program())
    x0 = np.array([0.7, 1.3, -0.4, 2.1, 0.25, 1.7])
    points = spread(x0, 24, widest=1.5)
    expected = np.array([outcome(function, x.copy()) for x in points])
    traced = fm.trace(function, x0)
    assert traced.native, traced.reason
    for batch in 1, 4, 8:
        found = traced._traced.target.fork(batch)(points)[:, 6]
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)
    low, high = traced.bounds
    assert not np.isfinite(expected[((points < low) | (points > high)).any(axis=1)]).any()
    x = points[12]
    slopes = [(function(x + h) - function(x - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
    if np.isfinite(slopes).all() and "np.inf)" not in Writer(seed).program():
        scale = 1e-5 * max(1, abs(expected[12]))
        np.testing.assert_allclose(traced.value_and_gradient(x)[1], slopes, rtol=1e-4, atol=scale)
