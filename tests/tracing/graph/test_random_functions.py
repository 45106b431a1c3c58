"""Random NumPy functions, through the whole tracer, against Python and finite differences."""

import importlib.util
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastmcmc as fm
from tests.tracing.graph.checks import LANES, in_lanes, slopes

SEEDS = int(os.environ.get("FASTMCMC_RANDOM_PROGRAMS", 60))
DIMENSION = 6
SHAPES = [(), (), (3,), (6,), (2, 3), (2, 1), (4, 2, 3), (150,), (1100,), (400, 3)]

UNARY = [
    "np.tanh({})",
    "-{}",
    "np.exp(np.sin({}))",
    "np.log1p({} ** 2)",
    "np.abs({})",
    "np.sqrt(1 + {} ** 2)",
    "np.clip({}, -0.7, 0.9)",
    "special.expit({})",
    "np.where({0} > 0.1, np.log({0}), {0})",
    "np.where({0} < -0.1, np.sqrt(-{0}), 0.5)",
]
BINARY = [
    "{} + {}",
    "{} - {}",
    "{} * np.cos({})",
    "{} / (1 + {} ** 2)",
    "np.maximum({}, {} + 0.0123)",
    "np.logaddexp({}, {})",
    "(1.5 + np.tanh({})) ** np.sin({})",
    "np.where({0} > {1} + 0.0123, {0}, 0.5 * {1})",
]
# These make NaN and infinity from finite numbers.
WILD = ["np.log({})", "np.sqrt({})", "1 / np.floor({} + 0.0123)", "np.where({} > 1, np.inf, 0.5)"]


class Writer:
    """Writes a function a line at a time, running each line to learn its shape."""

    def __init__(self, rng):
        self.rng, self.lines, self.branches = rng, [], 0
        self.data = {}
        self.scope = {"x": rng.uniform(-1, 1, DIMENSION)}
        exec("import numpy as np\nfrom scipy import special", self.scope)
        self.names = ["x"]

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, name):
        return np.shape(self.scope[name])

    def constant(self, array):
        name = f"data{len(self.data)}"
        self.data[name] = self.scope[name] = array
        return name

    def variable(self, fits=lambda shape: True):
        names = [name for name in self.names if fits(self.shape(name))] or ["x[0]"]
        return names[-min(self.rng.geometric(0.35), len(names))]

    def partner(self, shape, within=False):
        def fits(other):
            pairs = zip(shape[::-1], other[::-1], strict=False)
            agree = all(m == n or n == 1 or (m == 1 and not within) for m, n in pairs)
            return agree and not (within and len(other) > len(shape))

        if self.rng.random() < 0.3:
            return self.constant(self.rng.normal(size=self.choose([*filter(fits, SHAPES)])))
        return self.variable(fits)

    def scalar(self):
        name = self.variable()
        return self.choose([f"np.mean({name})", f"x[{self.rng.integers(DIMENSION)}]"])

    def expression(self):
        name = self.variable()
        shape, kind = self.shape(name), self.rng.integers(12)
        if kind < 2:
            return self.choose(WILD if self.rng.random() < 0.15 else UNARY).format(name)
        if kind < 6 or not shape:
            return self.choose(BINARY).format(*[name, self.partner(shape)][:: self.choose([1, -1])])
        axis, size = self.rng.integers(len(shape)), self.choose([3, 6, 150])
        match kind:
            case 6:
                return f"np.{self.choose(['mean', 'max', 'min'])}({name}, axis={axis})"
            case 7:
                return f"np.cumsum({name}, axis={axis}) / {shape[axis]}"
            case 8:
                index = self.constant(
                    self.rng.integers(np.prod(shape), size=self.choose(SHAPES[2:]))
                )
                return f"{name}.ravel()[{index}]"
            case 9:
                return name + self.choose(["[::-1]", ".T", "[-1]", "[..., :2]", "[None]"])
            case 10 if np.prod(shape[:-1]) < 10:
                matrix = self.constant(self.rng.normal(size=(shape[-1], size)) / shape[-1])
                return f"{name} @ {matrix}"
        return f"np.array([{self.scalar()}, 0.3, {self.scalar()}])"

    def statement(self):
        new, kind = f"v{len(self.lines)}", self.rng.integers(10)
        if kind == 0 and self.branches < 3:
            self.branches += 1
            name, test = self.variable(), f"{self.scalar()} > {self.rng.uniform(-0.3, 0.8):.3f}"
            if self.rng.random() < 0.6:
                leave = self.choose(["-np.inf", self.scalar()])
                return self.lines.append(f"if {test}:\n        return {leave}")
            one, other = (self.choose(UNARY).format(name) for _ in range(2))
            line = f"if {test}:\n        {new} = {one}\n    else:\n        {new} = {other}"
            self.lines.append(line)
            self.scope[new] = self.scope[name]
            return self.names.append(new)
        if kind < 3:
            name = self.variable(lambda shape: len(shape) > 0)
            shape = self.shape(name)
            change = self.choose(
                [
                    f"{new}[-1] = {self.partner(shape[1:], within=True)}",
                    f"{new}[::2] += {self.scalar()}",
                    f"{new}[{name} > 0.2] = {self.scalar()}",
                    f"part = {new}[..., -1:]; part *= {self.scalar()}",
                    f"{new} -= {self.partner(shape, within=True)}",
                ]
            )
            line = f"{new} = {name}.copy(); {change}"
        else:
            line = f"{new} = {self.expression()}"
        with np.errstate(all="ignore"):
            exec(line, self.scope)
        self.lines.append(line)
        return self.names.append(new)

    def function(self, path):
        for _ in range(self.rng.integers(4, 22)):
            self.statement()
        terms = [f"np.mean({name})" for name in (self.names[-1], self.variable())]
        lines = [*self.lines, f"return {' + '.join(terms)} + np.nansum({self.variable()}) / 50"]
        body = "".join(f"    {line}\n" for line in lines)
        path.write_text(f"import numpy as np\nfrom scipy import special\ndef log_prob(x):\n{body}")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        vars(module).update(self.data)
        spec.loader.exec_module(module)
        return module.log_prob


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_function(seed, tmp_path):
    rng = np.random.default_rng(seed)
    function = Writer(rng).function(tmp_path / "model.py")
    points = rng.uniform(-1.5, 1.5, (24, DIMENSION))
    points[np.arange(-3, 0), rng.integers(DIMENSION, size=3)] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        expected = np.array([function(x) for x in points])
        finite = np.flatnonzero(np.isfinite(expected[:-3]))[:3]
        # Two step sizes agree unless there is a kink or an edge within reach.
        wanted = {k: [slopes(function, points[k], step) for step in (1e-4, 1e-5)] for k in finite}
        traced = fm.trace(function, points[finite[0] if len(finite) else 0])
    assert traced.native, traced.reason
    for lanes in LANES:
        evaluate = in_lanes(traced._traced.target, lanes)
        rows, gradients = evaluate(points, gradient=True)
        assert_allclose(evaluate(points)[:, DIMENSION], expected, rtol=1e-9, atol=1e-11)
        assert_allclose(rows[:, DIMENSION], expected, rtol=1e-9, atol=1e-11)
        for k, (coarse, fine) in wanted.items():
            tolerance = 1e-7 * (1 + abs(expected[k]))
            if np.allclose(coarse, fine, rtol=1e-7, atol=tolerance):
                assert_allclose(gradients[k], fine, rtol=1e-5, atol=10 * tolerance)
