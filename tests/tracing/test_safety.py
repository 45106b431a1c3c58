"""What must stay a callback, what the trace must notice, and the box that it may infer."""

import gc
import math
import random
import subprocess
import sys
import time
import tracemalloc
import types
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

import fastmcmc as fm
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing import NativeFailure, trace_model
from tests.tracing.compare import assert_same

X0 = np.array([0.5, 1.5])
INF = np.inf


def traced(function, *args):
    return trace_model(Model(function, Layout({"x": (2,)}), args), X0, Layout({}, is_dict=True))


class State:
    def __init__(self):
        self.calls, self.best, self.log, self.seen, self.tally = 0, -INF, [], {}, np.zeros(2)
        self.rng, self.stream, self.record = (
            np.random.default_rng(0),
            iter(range(9)),
            self.log.append,
        )

    def summary(self):
        return repr((vars(self), self.rng.bit_generator.state, self.stream.__length_hint__()))


def counts(t, s):
    s.calls += 1


def keeps_the_best(t, s):
    if t[0] > s.best:
        s.best = t[0]


def memoises(t, s):
    s.seen[tuple(t)] = 1


def numbers_its_calls(t, s):
    s.seen[len(s.seen)] = t


def accumulates(t, s):
    s.tally += t


def accumulates_through_a_view(t, s):
    view = s.tally[:1]
    np.add(view, 1, out=view)


def hides_it(t, s):
    try:
        s.log.append(1)
    except:
        pass


IMPURE = [
    counts,
    keeps_the_best,
    memoises,
    numbers_its_calls,
    accumulates,
    accumulates_through_a_view,
    hides_it,
    lambda t, s: s.record(1),
    lambda t, s: s.rng.normal(),
    lambda t, s: next(s.stream),
    lambda t, s: print("called"),
    lambda t, s: random.random(),
    lambda t, s: time.time(),
    lambda t, s: stats.norm.rvs(),
    lambda t, s: np.random.shuffle(s.tally),
    lambda t, s: np.frompyfunc(s.record, 1, 1)(1.0),
    lambda t, s: np.apply_along_axis(s.record, 0, np.ones(2)),
    lambda t, s: pd.Series([1.0]).sample(1),
    lambda t, s: np.sum(np.ma.masked_less([1.0, 2.0], 2) * t),
    eval("lambda t, s: s.log.append(1)"),
    eval("lambda t, s: print(1)"),
]


@pytest.mark.parametrize("effect", IMPURE)
def test_an_impure_call_is_refused_before_it_runs(effect, capsys):
    def log_prob(t, state):
        effect(t, state)
        return -t @ t

    state = State()
    before, numbers = state.summary(), (random.getstate(), np.random.get_state()[2])
    result = traced(log_prob, state)
    assert result.target is None and ", line " in result.reason
    assert state.summary() == before and capsys.readouterr().out == ""
    assert numbers == (random.getstate(), np.random.get_state()[2])


def test_a_function_that_runs_a_program(tmp_path):
    def log_prob(t):
        np.savetxt(tmp_path / "in", t)
        script = "print(-sum(float(x) ** 2 for x in open('in')), file=open('out', 'w'))"
        subprocess.run([sys.executable, "-S", "-c", script], cwd=tmp_path, check=True)
        return float((tmp_path / "out").read_text())

    assert traced(log_prob).target is None and not list(tmp_path.iterdir())
    assert fm.trace(log_prob, X0)([1.0, 2.0]) == -5


@pytest.mark.parametrize("effect", [lambda s: s.log.append(1), lambda s: setattr(s, "calls", 1)])
def test_an_effect_on_a_rare_branch_ends_the_native_run_when_it_is_reached(effect):
    def log_prob(t, state):
        if t[0] > 3:
            effect(state)
        return -t @ t

    state = State()
    target = traced(log_prob, state).target
    assert target([[1.0, 1.0]])[0, 2] == -2
    with pytest.raises(NativeFailure, match="test_safety.py, line"):
        target([[4.0, 1.0]])
    assert (state.log, state.calls) == ([], 0)


def test_scratch_space_is_native_and_untouched():
    def log_prob(t, named, full, state):
        named.update(a=t[0])
        full[[0, 2]] = t
        state.calls = np.multiply(t, 2, out=state.tally)
        return named["a"] * named["b"] + full @ full + state.calls.sum()

    args = {"a": 0.0, "b": 2.0}, np.arange(3.0), State()
    result = traced(log_prob, *args)
    assert args[0]["a"] == args[1][0] == args[2].calls == args[2].tally[0] == 0
    result.verify(result.target([[3.0, 4.0], [-1.0, 2.0]]))
    assert not result.is_stale()
    args[1][1] = 7
    assert result.is_stale()


def test_a_column_as_scratch_space():
    def log_prob(t, frame):
        frame["model"] = t[0] * frame.x + t[1]
        return -((frame.model - frame["x"]) ** 2).sum()

    def drifts(t, frame):
        frame["model"] = frame["model"] + t[0]
        return frame.model.sum()

    frame = pd.DataFrame({"x": [1.0, 2.0]})
    result = traced(log_prob, frame)
    assert list(frame) == ["x"]
    result.verify(result.target([[3.0, 4.0]]))
    assert not result.is_stale() and traced(drifts, frame).target is None


LEVEL = 1.0
CHANGES = {
    "global": lambda s: globals().update(LEVEL=LEVEL + 1),
    "attribute": lambda s: setattr(s, "scale", 3.0),
    "array": lambda s: s.data.__setitem__(1, 9.0),
    "large array": lambda s: s.large.__setitem__(-1, 9.0),
    "item": lambda s: s.table["a"].append(2.0),
    "column": lambda s: s.frame.__setitem__("y", [5.0, 6.0]),
    "function": lambda s: setattr(s.helper, "__defaults__", (3,)),
    "interpolator": lambda s: s.spline.c.__imul__(2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_anything_that_was_read_is_noticed(change):
    def log_prob(t, s):
        total = LEVEL * s.scale * np.nansum(s.data * t) + sum(s.table["a"]) + s.helper(t[0])
        return total + (s.frame.y * t).sum() + s.spline(t[0]) + s.large.sum()

    state = types.SimpleNamespace(
        scale=2.0,
        data=np.array([np.nan, 1.0]),
        large=np.zeros(100_000),
        table={"a": [1.0]},
        frame=pd.DataFrame({"y": [1.0, 2.0]}),
        helper=lambda x, power=2: x**power,
        spline=interpolate.CubicSpline([0, 1, 2], [0, 1, 0]),
    )
    result = traced(log_prob, state)
    rows = result.target([X0])
    state.unread = 1
    assert not result.is_stale()
    CHANGES[change](state)
    assert result.is_stale()
    np.testing.assert_array_equal(result.target([X0]), rows)
    with pytest.raises(NativeFailure, match="and its trace"):
        result.verify(rows)


@pytest.mark.parametrize("size", [10, 10_000])
def test_a_change_that_keeps_the_crc_of_the_data_is_noticed(size):
    data = np.ones(size)
    result = traced(lambda t, y: -np.sum((y - t[0]) ** 4), data)
    before = zlib.crc32(data)
    data.view(np.uint64)[3] ^= 0x1DB710641 << 16  # the polynomial of CRC-32
    assert zlib.crc32(data) == before and result.is_stale()


@pytest.mark.parametrize("size", [10, 10_000])
def test_records_with_gaps_are_stale_only_once_changed(size):
    table = np.ones(size, dtype=[("x", float), ("unused", float), ("y", float)])
    result = traced(lambda t, rows: -np.sum((rows["y"] - t[0] * rows["x"]) ** 4), table[["x", "y"]])
    assert not result.is_stale()
    table["y"][-1] = 2
    assert result.is_stale()


def test_the_users_own_exception_carries_the_point():
    with pytest.raises(ValueError, match="math domain error|positive input") as caught:
        traced(lambda t: math.log(t[0])).target([[-1.0, 2.0]])
    assert caught.value.point.tolist() == [-1, 2]


def test_warnings_that_are_caught_as_errors():
    def log_prob(t):
        try:
            return np.log(t[0])
        except RuntimeWarning:
            return -5.0

    with warnings.catch_warnings(action="error"):
        assert fm.trace(log_prob, X0)([-1.0, 0.0]) == -5


def test_limits_give_a_fallback():
    def long_loop(t, data):
        return sum((x - t[0]) ** 2 for x in data)

    assert "too long" in traced(long_loop, np.arange(1e6)).reason

    def many_paths(t):
        return len([x for x in np.arange(16.0) if np.sin(1e3 * x * t[0] + x**2 * t[1]) > 0])

    function = fm.trace(many_paths, X0)
    points = np.random.default_rng(0).random((300, 2))
    assert function(points).tolist() == [many_paths(x) for x in points]
    assert "paths" in function.reason


def in_a_loop(t):
    for x, (low, high) in zip(t, [(0, 1), (1, 2)]):
        if x < low or x > high:
            return -INF
    return 0.0


def untraceable(t):
    lp = in_a_loop(t)
    if lp == -INF:
        return lp
    return lp + random.random()


def inside_first(t):
    if t[0] > 0:
        if t[1] < 2:
            return random.random()
    return -INF


def escapes(t):
    if t[1] < -9:
        return random.random()
    return 0.0 if t[0] > 0 else -INF


def raises_first(t):
    try:
        math.log(t[1])
    except ValueError:
        return 0.0
    return 0.0 if t[0] > 0 else -INF


OPEN = [-INF, -INF], [INF, INF]
BOXES = [
    (untraceable, [0, 1], [1, 2]),
    (inside_first, [0, -INF], [INF, 2]),
    (escapes, *OPEN),
    (raises_first, *OPEN),
    (lambda t: in_a_loop(t) - t @ t, [0, 1], [1, 2]),
    (lambda t: -INF if np.any(np.abs(t) > 3) else 0.0, [-3, -3], [3, 3]),
    (lambda t: 0.0 if np.all((t > [0, 1]) & (t < 4)) else -INF, [0, 1], [4, 4]),
    (lambda t: -INF if (t < 0).any() or t.max() > 5 else 0.0, [0, 0], [5, 5]),
    (lambda t: stats.uniform.logpdf(t[0], -1, 3) + stats.expon.logpdf(t[1]), [-1, 0], [2, INF]),
    (lambda t: 0.0 if 0 < t[0] < 1 or 2 < t[0] < 3 else -INF, [0, -INF], [3, INF]),
    (lambda t: -INF if t[0] > 0 and t[1] < 0 else 0.0, *OPEN),
    (lambda t: -INF if np.all(t < 0) else 0.0, *OPEN),
    (lambda t: 0.0 if np.all((t > 1) | (t < 0.7)) else -INF, *OPEN),
    (lambda t: -1e300 if t[0] < 0 else 0.0, *OPEN),
    (lambda t: max(in_a_loop(t), -5.0), *OPEN),
    (lambda t: np.logaddexp(in_a_loop(t), -t @ t), *OPEN),
    (lambda t: -INF if t[0] > t[1] else 0.0, *OPEN),
]


@pytest.mark.parametrize(("function", "low", "high"), BOXES)
def test_the_box(function, low, high):
    np.testing.assert_allclose(traced(function).box, [low, high], atol=1e-12)


def test_data_as_people_hold_it():
    def log_prob(t, listed, strided, records, whole):
        return -np.sum((listed - t[0] * strided - records["x"] * t[1] + whole) ** 2)

    records = np.rec.fromarrays([np.arange(3, dtype=">f4")], names="x")
    assert_same(log_prob, X0, ([1, 2, 3], np.arange(6.0)[::-2], records, np.uint8([1, 2, 200])))


def test_tracing_loads_neither_scipy_stats_nor_pandas():
    script = (
        "import sys, fastmcmc as fm; assert fm.trace(lambda t: -t @ t, [1.0]).native;"
        "assert not {'pandas', 'scipy.stats'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.trace(3, X0), "must be a function"),
        (lambda: fm.trace(np.sum, X0, np.ones(2)), "args must be a tuple"),
        (lambda: fm.trace(np.sum, X0)([1, 2, 3]), "must have 2 parameters"),
        (lambda: fm.trace(np.exp, X0), "is a sum missing"),
        (lambda: fm.trace(lambda t: time.time(), X0).value_and_gradient(X0), "not native"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((TypeError, ValueError, NativeFailure), match=message):
        call()


def correlated(t):
    return stats.multivariate_normal.logpdf([0.1, 0.2], [0, t[1]], [[1, t[0]], [t[0], 1]])


def correlated_or_rejected(t):
    try:
        return correlated(t)
    except np.linalg.LinAlgError:
        return -INF


def test_a_singular_point_does_not_end_the_native_run():
    raising, catching = fm.trace(correlated, X0), fm.trace(correlated_or_rejected, X0)
    with pytest.raises(np.linalg.LinAlgError, match="return -inf, or give bounds"):
        raising([1 - 1e-12, 0.0])
    assert catching([1 - 1e-12, 0.0]) == -INF
    for each in raising, catching:
        assert each([0.9, 0.0]) == pytest.approx(correlated([0.9, 0.0]))
        assert each.native


def test_large_data_are_read_in_place_and_freed_with_the_trace():
    def log_prob(t, x, y):
        return np.sum(y * t[0] - np.exp(t[1] * x))

    data = np.random.default_rng(0).random((8, 100_000))
    traced(log_prob, *data[:2, :9])
    gc.disable()
    tracemalloc.start()
    try:
        kept = []
        for x, y in data.reshape(4, 2, -1):  # an array that ends at the end of a page is copied
            result = traced(log_prob, x, y)
            kept.append(tracemalloc.get_traced_memory()[0])
        result = fm.trace(log_prob, X0, (x, y))
        del result
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert min(kept) < x.nbytes / 4 and left < x.nbytes / 4


def test_a_snapshot_outlasts_a_change_to_large_data():
    x = np.linspace(0, 1, 10_000)
    snapshot = fm.trace(lambda t: np.exp(t[0] * x).sum(), X0)
    before = snapshot(X0)
    x[:] = 0
    assert snapshot(X0) == before
