"""Local processes and threads."""

import importlib
import logging
import math
import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from loky import ProcessPoolExecutor

import fastmcmc as fm
from fastmcmc.parallel.pool import Pool
from fastmcmc.parallel.target import ParallelFunction
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.functions import python_target
from fastmcmc.targets.model import Model
from mcmc_core.targets.tolerant import TolerantTarget
from mcmc_core.worker import Job

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")

SHORT = {"seed": 1, "chains": 4, "warmup": 20, "draws": 20, "native": False}
WALK = {**SHORT, "kernel": fm.kernels.Metropolis(fm.proposals.RandomWalk(1.0)), "warmup": 0}


def assert_same(result, expected):
    np.testing.assert_array_equal(result.table, expected.table)
    assert result.evaluations == expected.evaluations


def test_serial_threads_and_processes_give_the_same_draws():
    buffer = np.empty(2)

    def log_prob(p, centre, *, spread):
        square = np.sum((p["x"] - centre) ** 2) / spread
        return -0.5 * square - p["s"] ** 2, {"twice": 2 * p["x"]}

    def reusing(p, *args, **kwargs):
        value, extras = log_prob(p, *args, **kwargs)
        buffer[:] = extras["twice"]
        return value, {"twice": buffer}

    x0 = {"x": np.zeros(2), "s": 1.0}
    options = {**SHORT, "args": (3.0,), "kwargs": {"spread": 2}, "bounds": {"s": (0, None)}}
    serial = fm.sample(log_prob, x0, **options)
    assert_same(fm.sample(reusing, x0, workers=2, **options), serial)
    with ThreadPoolExecutor(3) as threads:
        assert_same(fm.sample(log_prob, x0, executor=threads, **options), serial)


@pytest.mark.parametrize("vectorized", [False, True])
def test_gradients_and_batches_are_shared_out_too(vectorized):
    callers = set()

    def gradient(x):
        callers.add(threading.current_thread())
        return -x

    def run(**options):
        return fm.sample(
            lambda x: -0.5 * np.sum(x * x, axis=-1),
            [0.5, 1.0],
            gradient=gradient,
            vectorized=vectorized,
            kernel=fm.kernels.NUTS(),
            **SHORT | options,
        )

    with ThreadPoolExecutor(3) as threads:
        shared = run(executor=threads)
    assert threading.current_thread() not in callers
    assert_same(shared, run())


def test_the_rungs_of_one_ladder_are_sent_together(monkeypatch):
    sizes, shares = [], Pool.shares
    monkeypatch.setattr(Pool, "shares", lambda pool, n: sizes.append(n) or shares(pool, n))
    options = SHORT | {"chains": 1, "bounds": [(-9, 9)], "kernel": fm.kernels.Tempering()}
    with ThreadPoolExecutor(4) as threads:
        shared = fm.sample(lambda x: -x @ x, [0.0], executor=threads, **options)
    assert np.median(sizes[-20:]) > 1
    assert_same(shared, fm.sample(lambda x: -x @ x, [0.0], **options))


def test_an_exception_keeps_its_class_traceback_and_point():
    class SolverError(Exception):
        def __init__(self, code, reason):
            super().__init__(f"code {code}: {reason}")
            self.solver = threading.Lock()

    def solve(x):
        if x[0] > 1:
            raise SolverError(7, "too stiff")
        return -0.5 * x @ x

    with pytest.raises(SolverError, match="code 7: too stiff") as caught:
        fm.sample(solve, [0.0], workers=2, **WALK)
    assert caught.value.point[0] > 1
    assert "in solve" in "".join(traceback.format_exception(caught.value))
    assert caught.value.result.stop_reason == "error"


def test_a_search_that_meets_errors_evaluates_no_point_twice():
    calls = []

    def log_prob(x):
        calls.append(x[0])
        return math.log(x[0])

    model, extras = Model(log_prob, Layout({"x": (1,)})), Layout({}, is_dict=True)
    serial, points = python_target(model, extras), np.array([[2.0], [-1], [3], [-2], [1]])
    expected = TolerantTarget(serial)(points)
    calls.clear()
    options = {"gradient": None, "vectorized": False, "workers": None}
    with (
        ThreadPoolExecutor(2) as threads,
        ParallelFunction(model, extras, serial, executor=threads, **options) as parallel,
    ):
        parallel.batches = 1  # past the comparison with this process
        np.testing.assert_array_equal(TolerantTarget(parallel.target)(points), expected)
    assert sorted(calls) == sorted(points[:, 0])


def test_a_worker_that_dies_once_changes_nothing(tmp_path):
    parent, flag = os.getpid(), tmp_path / "died"

    def log_prob(x):
        if x[0] > 1 and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return -0.5 * x @ x

    assert_same(fm.sample(log_prob, [0.0], workers=2, **WALK), fm.sample(log_prob, [0.0], **WALK))
    assert flag.exists()


def test_a_function_that_always_crashes_is_an_error_with_its_points():
    def log_prob(x):
        return os._exit(1) if x[0] > 1 else -0.5 * x @ x

    with pytest.raises(fm.WorkerError, match="a worker died") as caught:
        fm.sample(log_prob, [0.0], workers=2, **WALK)
    assert caught.value.points.max() > 1


@pytest.mark.parametrize("own", [True, False], ids=["workers", "executor"])
def test_the_data_are_unpacked_once_in_each_worker(own, tmp_path):
    def unpack(folder):
        with open(folder / str(os.getpid()), "a") as file:
            file.write("x")
        return 1.0

    class Data(float):
        def __reduce__(self):
            return unpack, (tmp_path,)

    def log_prob(x, data):
        return -0.5 * data * x @ x

    with ProcessPoolExecutor(2) as executor:
        options = {"workers": 2} if own else {"executor": executor}
        shared = fm.sample(log_prob, [0.0], args=(Data(1),), **WALK, **options)
    assert {file.read_text() for file in tmp_path.iterdir()} == {"x"}
    assert_same(shared, fm.sample(log_prob, [0.0], args=(1.0,), **WALK))


def test_data_that_workers_cannot_see_are_noticed(tmp_path, monkeypatch):
    source = "centre = 0\ndef log_prob(x):\n    return -(x[0] - centre) ** 2\n"
    (tmp_path / "patched_model.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("patched_model")
    model.centre = 5
    with pytest.raises(fm.WorkerError, match="import modules afresh"):
        fm.sample(model.log_prob, [0.0], workers=2, **WALK)


def test_what_cannot_be_sent_is_named_but_suits_threads():
    def run(**options):
        return fm.sample(lambda x, _: -x @ x, [0.0], args=(threading.Lock(),), **WALK, **options)

    with pytest.raises(TypeError, match=r"lock.*ThreadPoolExecutor"):
        run(workers=2)
    with pytest.raises(TypeError, match="workers=n"):
        run(executor=2)
    with ThreadPoolExecutor(2) as threads:
        assert_same(run(executor=threads), run())


def test_idle_workers_are_mentioned(caplog):
    with ThreadPoolExecutor(12) as threads, caplog.at_level(logging.WARNING, "fastmcmc"):
        fm.sample(lambda x: -x @ x, [0.0], executor=threads, **WALK)
    assert "8 of the 12 workers will sit idle" in caplog.text and "chains=12" in caplog.text


def test_cheap_calls_are_bundled_and_slow_ones_are_not():
    with ThreadPoolExecutor(4) as threads, Pool(Job([abs], (), {}), threads, None) as pool:
        assert pool.map(range(-100, 0)) == list(range(100, 0, -1))
        pool.call_seconds = 1e-5
        assert len(pool.shares(100)) == 4
        pool.call_seconds = 10
        assert len(pool.shares(100)) == len(pool.shares(102)) - 2 == 100
