"""Ask and tell, executors, errors, checkpoints and plots."""

import math
import pickle
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.spatial.distance import pdist

from fastmcmc import bayesopt, gp
from fastmcmc.bayesopt import Categorical, Integer, Optimizer, Real, minimize
from fastmcmc.storage.archive import ArchiveError
from fastmcmc.storage.locks import FileInUseError
from tests.bayesopt.cases import NAMED, SQUARE, bowl, points, tuning


def raising(function, at, error):
    calls = iter(range(1000))

    def wrapped(x):
        if next(calls) == at:
            raise error
        return function(x)

    return wrapped


def test_trials_are_told_in_any_order_and_once():
    optimizer = Optimizer(SQUARE, seed=0)
    first, second, third = optimizer.ask(3)
    assert optimizer.tell(third.id, 1).state == "complete"
    optimizer.cancel(second)
    assert [trial.id for trial in optimizer.pending] == [first.id]
    for trial, message in [(third, "already complete"), (7, "no trial 7"), (-1, "no trial -1")]:
        with pytest.raises(ValueError, match=message):
            optimizer.tell(trial, 0)
    with pytest.raises(TypeError, match=r"use add\(x, value\)"):
        optimizer.tell(first.x, 0)
    with pytest.raises(ValueError, match="expected 0 constraint values"):
        optimizer.tell(first, 0, constraints=[1])
    optimizer.tell(first, np.float32([0.5]))
    assert optimizer.result().fun == 0.5


def test_earlier_results_and_pending_points_are_used():
    X = np.random.default_rng(0).uniform(-2, 2, (12, 2))
    optimizer = Optimizer(SQUARE, earlier=zip(X, map(bowl, X), strict=True), seed=0)
    batch = np.array([trial.x for trial in optimizer.ask(4)])
    assert min(map(bowl, batch)) < min(map(bowl, X))
    assert pdist(batch).min() > 0.02
    assert optimizer.result().nfev == 0


def test_looking_at_the_result_changes_no_trial():
    optimizer = Optimizer(SQUARE, evaluations=20, seed=1)
    for _ in range(20):
        trial = optimizer.ask()
        optimizer.tell(trial, bowl(trial.x))
        optimizer.result().surrogate.predict([trial.x])
    expected = minimize(bowl, SQUARE, evaluations=20, seed=1)
    np.testing.assert_array_equal(points(optimizer.result()), points(expected))


@pytest.mark.parametrize(
    "bounds",
    [np.float32(SQUARE), optimize.Bounds([-2, -2], [2, 2]), [Real(-2, 2), pd.Series([-2, 2])]],
)
def test_bounds_as_people_hold_them(bounds):
    runs = [minimize(bowl, each, evaluations=8, seed=0) for each in (bounds, SQUARE)]
    np.testing.assert_array_equal(*map(points, runs))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_executors_give_the_serial_trials(pool):
    options = {"evaluations": 14, "batch": 3, "seed": 0}
    with pool(2) as executor:
        result = minimize(bowl, SQUARE, executor=executor, **options)
    np.testing.assert_array_equal(points(result), points(minimize(bowl, SQUARE, **options)))


def test_asynchronous_workers_do_not_wait_for_a_slow_one():
    release = threading.Event()

    def objective(x):
        assert x.any() or release.wait(30)  # the first trial, in the middle, outlasts the rest
        return bowl(x)

    def callback(trial):
        if trial.id == 11:
            release.set()

    with ThreadPoolExecutor(2) as executor:
        options = {"executor": executor, "batch": 2, "asynchronous": True, "callback": callback}
        assert minimize(objective, SQUARE, evaluations=12, **options).nfev == 12


def test_an_exception_keeps_the_history():
    with pytest.raises(NameError) as caught:
        minimize(raising(bowl, 9, NameError("typo")), SQUARE, evaluations=20, catch=OSError)
    history = bayesopt.unfinished().history
    assert [trial.state for trial in history] == ["complete"] * 9 + ["pending"]
    np.testing.assert_array_equal(caught.value.point, history[-1].x)
    assert len(minimize(bowl, SQUARE, evaluations=2, earlier=history).history) == 11
    with pytest.raises(LookupError):
        bayesopt.unfinished()


def test_an_exception_keeps_the_other_workers_results():
    together = threading.Barrier(3, timeout=30)

    def objective(x):
        together.wait()
        return bowl(x) if x.any() else 1 / 0

    with ThreadPoolExecutor(3) as executor, pytest.raises(ZeroDivisionError):
        minimize(objective, SQUARE, evaluations=9, executor=executor, batch=3)
    assert bayesopt.unfinished().nfev == 2


def test_listed_exceptions_are_failures():
    result = minimize(raising(bowl, 2, OSError("node down")), SQUARE, evaluations=9, catch=OSError)
    assert (result.history[2].state, result.history[2].error) == ("failed", "OSError: node down")


def test_starts_arguments_callback_and_progress(capsys):
    def spoiling(x, shift, *, scale):
        x += shift
        return scale * bowl(x)

    options = {"args": (1,), "kwargs": {"scale": 2}, "starts": [[-1, 1]], "progress": True}
    result = minimize(spoiling, SQUARE, evaluations=9, callback=lambda t: t.id == 3, **options)
    assert (result.history[0].x.tolist(), result.history[0].value) == ([-1, 1], 2 * bowl([0, 2]))
    assert result.nfev == 4 and "callback stopped" in result.message
    assert "optimising" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 1)}, r"write \[\(low, high\)\]"),
        ({"bounds": [(1, 0)]}, r"x\[0\].*low bound above"),
        ({"bounds": {"a": (0, None)}}, "of a.*no side can be open"),
        ({"bounds": [(0, math.inf)]}, "finite bounds"),
        ({"bounds": [["a", "b"]]}, "use Categorical"),
        ({"bounds": [Categorical(range(10_000))]}, "at most 500"),
        ({"bounds": []}, "at least one variable"),
        ({"evaluations": 0}, "at least 1"),
        ({"acquisition": "ei"}, "ExpectedImprovement"),
        ({"covariance": gp.Matern52(columns=5)}, "reads column 5"),
        ({"noisy": 0.1}, "True or False"),
        ({"asynchronous": True}, "needs an executor"),
        ({"starts": [[0, 3]]}, r"x\[1\] is 3, outside"),
        ({"earlier": [([0], 1)]}, r"earlier\[0\].*2 values"),
        ({"earlier": [([0, 0], 1)], "constraints": bowl}, "no constraint values"),
        ({"constraints": {"type": "eq", "fun": bowl}}, "equality"),
        ({"constraints": lambda x: x[0] > 0}, "must be a number, got"),
        ({"function": lambda x: None, "catch": Exception}, "must be a number, got None"),
        ({"function": lambda x: x}, "one number, got 2"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(**{"function": bowl, "bounds": SQUARE, "evaluations": 3} | options)


@pytest.mark.parametrize("make", [lambda: Real(0, 1, log=True), lambda: Integer(0.5, 3)])
def test_bad_variables_are_named(make):
    with pytest.raises(ValueError, match="needs"):
        make()


@pytest.mark.parametrize("batch", [1, 3])
def test_a_resumed_run_is_the_unbroken_one(tmp_path, batch):
    earlier = [({"rate": 1, "layers": 2, "method": "a"}, 12.5, [4.5])]
    options = {"evaluations": 24, "seed": 3, "batch": batch, "earlier": earlier}
    options["constraints"] = lambda x: 6.5 - x["layers"]
    path = tmp_path / "search"
    with pytest.raises(KeyboardInterrupt):
        minimize(raising(tuning, 16, KeyboardInterrupt), NAMED, checkpoint=path, **options)
    assert bayesopt.load(path).result().nfev == 16
    resumed = minimize(raising(tuning, 8, AssertionError), NAMED, checkpoint=path, **options)
    unbroken = minimize(tuning, NAMED, **options)
    pd.testing.assert_frame_equal(resumed.history.to_pandas(), unbroken.history.to_pandas())
    assert list(tmp_path.iterdir()) == [path]


def test_a_checkpoint_is_never_overwritten_by_another_problem(tmp_path):
    path = tmp_path / "search"
    with Optimizer(SQUARE, checkpoint=path) as optimizer:
        optimizer.add([0, 0], 1)
        with pytest.raises(FileInUseError):
            Optimizer(SQUARE, checkpoint=path)
    saved = path.read_bytes()
    for bounds, maximize in [([(-2, 2), (-2, 3)], False), (NAMED, False), (SQUARE, True)]:
        with pytest.raises(ValueError, match="use another path"):
            Optimizer(bounds, maximize=maximize, checkpoint=path)
    with pytest.raises(ValueError, match="closed"):
        optimizer.ask()
    assert path.read_bytes() == saved and len(optimizer.history) == 1
    path.write_text("my notes")
    with pytest.raises(ArchiveError):
        Optimizer(SQUARE, checkpoint=path)
    assert path.read_text() == "my notes"


def test_any_choices_and_settings_can_be_saved(tmp_path):
    bounds = {"f": Categorical([np.sin, object(), (1, 2), {"a": None}]), "x": (0, 1)}
    covariance = 2 * gp.Matern32(length_scale=gp.Learnt(0.5, prior=gp.LogNormal(1, 1)))
    options = {"covariance": covariance, "acquisition": bayesopt.ConfidenceBound(width=3)}
    for budget in (6, 9):
        result = minimize(
            lambda x: x["x"], bounds, evaluations=budget, checkpoint=tmp_path / "f", **options
        )
    assert any(trial.x["f"] is np.sin for trial in result.history)
    loaded = bayesopt.load(tmp_path / "f")
    assert "sin" in [trial.x["f"] for trial in loaded.history] and loaded.ask().id == 9


def test_a_version_1_file_still_continues(tmp_path):
    path = shutil.copy(Path(__file__).with_name("version_1.fmc"), tmp_path)
    history = bayesopt.load(path).history
    assert repr(history) == "<History: 1 cancelled, 10 complete, 1 failed, 1 pending>"
    assert all(t.value == pytest.approx(tuning(t.x)) for t in history if t.state == "complete")
    result = minimize(lambda x: (tuning(x), 1), NAMED, evaluations=15, checkpoint=path)
    assert result.nfev == 15 and result.history[12].x == history[12].x


def test_results_pickle_and_predict():
    result = bayesopt.maximize(lambda x: -bowl(x), SQUARE, evaluations=30, seed=0)
    near = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 2)) + result.x
    estimate, low, high = pickle.loads(pickle.dumps(result)).surrogate.predict(near)
    np.testing.assert_allclose(estimate, -bowl(near.T), atol=0.1)
    assert np.mean((low < -bowl(near.T)) & (-bowl(near.T) < high)) > 0.7


def test_plots_show_the_run_and_keep_text_plain():
    bounds = {
        "$a_$": Real(1, 100, log=True),
        "value": Categorical(["$x^$", "y"]),
        "n": Integer(1, 4),
    }
    result = minimize(
        lambda x: x["$a_$"] if x["n"] > 1 else math.nan, bounds, evaluations=12, seed=0
    )
    convergence, slices = result.history.plot(), result.surrogate.plot()
    assert convergence.lines[-1].get_ydata()[-1] == result.fun
    assert [ax.get_xscale() for ax in slices] == ["log", "linear", "linear"]
    for ax in (convergence, slices[0], result.surrogate.plot_map("$a_$", "value")):
        ax.figure.canvas.draw()
    plt.close("all")
    assert list(result.history.to_pandas())[:4] == ["$a_$", "x.value", "n", "value"]
