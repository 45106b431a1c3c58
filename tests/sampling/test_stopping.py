import _thread
import itertools
import signal
import threading
import warnings

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from fastmcmc.kernels.default_mixture import default_mixture
from fastmcmc.proposals import RandomWalk
from tests import battery

unchecked = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def bell(x):
    return -0.5 * np.sum(x**2)


def doubted(match, *args, **options):
    with pytest.warns(fm.ConvergenceWarning, match=match):
        result = fm.sample(*args, **options)
    assert not result.converged
    return result


@pytest.mark.parametrize("target_ess", [300, 5000])
def test_a_run_stops_once_it_has_converged(target_ess):
    result = fm.sample(battery.curved, [0, 0, 0], target_ess=target_ess, seed=1)
    summary = result.summary()
    assert (result.converged, result.stop_reason) == (True, "converged")
    assert summary.rhat.max() < 1.01
    assert min(summary.ess_bulk.min(), summary.ess_tail.min()) >= target_ess


def test_every_call_is_counted():
    calls = []
    result = fm.sample(lambda x: calls.append(0) or bell(x), [1.0, 2.0], seed=1)
    assert not result.native
    assert result.evaluations == len(calls)


@pytest.mark.parametrize("budget", [30, 400, 3000])
def test_the_budget_of_evaluations_holds(budget):
    options = {"native": False, "target_ess": 1e5, "max_evaluations": budget, "seed": 1}
    result = doubted("max_evaluations", bell, np.ones(3), **options)
    assert result.stop_reason == "max_evaluations"
    assert result.evaluations <= max(budget, 100)


@unchecked
def test_the_budget_holds_when_trajectories_grow_long():
    result = fm.sample(lambda x: -0.5 * x[0] ** 2, [0, 0], max_evaluations=30_000, seed=1)
    assert result.evaluations < 30_000 + 8 * 1024


def test_the_time_limit_holds():
    options = {"target_ess": 1e9, "max_time": 0.3, "max_memory": 1e6}
    assert doubted("max_time", bell, np.ones(3), **options).stop_reason == "max_time"


@unchecked
def test_the_time_limit_holds_after_the_chains_have_mixed():
    kernel = fm.kernels.Tempering(round_trips=1e9)
    options = {"target_ess": 100, "max_evaluations": 3e8, "max_memory": 1e7}
    assert fm.sample(bell, [0], kernel=kernel, max_time=0.5, **options).stop_reason == "max_time"


def test_the_memory_limit_thins_the_run():
    options = {"kernel": Metropolis(), "target_ess": 3000, "seed": 1}
    small = fm.sample(bell, np.ones(5), max_memory=1e6, **options)
    assert small.converged
    assert small.thin > 1
    assert small.table.nbytes <= 1e6
    steps = small.draws.shape[1] * small.thin
    whole = fm.sample(bell, np.ones(5), draws=steps, **options)
    np.testing.assert_array_equal(small.draws, whole.draws[:, small.thin - 1 :: small.thin])


@pytest.mark.parametrize("kernel", [None, Metropolis()])
def test_a_flat_direction_is_named(kernel):
    options = {"names": ["a", "loose"], "kernel": kernel, "seed": 1}
    result = doubted("loose", lambda x: -0.5 * x[0] ** 2, [0, 0], **options)
    assert "improper" in " ".join(result.doubts)


@pytest.mark.parametrize("native", [False, None])
@pytest.mark.parametrize(
    ("log_prob", "bounds"),
    [
        (lambda x: 0.0 * x[0], (0, None)),
        (lambda x: -np.log(x[0]), (0, None)),
        (lambda x: -np.log(x[0]), (0, 1)),
        (lambda x: -np.log(1 - x[0]), (0, 1)),
    ],
)
def test_floating_point_does_not_make_an_improper_posterior_converge(log_prob, bounds, native):
    doubted("improper", log_prob, [0.5], bounds=[bounds], native=native, seed=1)


@pytest.mark.parametrize("native", [False, None])
def test_a_posterior_vastly_larger_than_its_start_is_not_called_improper(native):
    def grams(x):
        return -0.5 * (x[0] / 1e33 - 3) ** 2 if 0 < x[0] < 1e35 else -np.inf

    assert fm.sample(grams, [1.0], native=native, seed=1).converged


def test_a_parameter_that_never_moves_is_named():
    def first_only(x, rng):
        return x + np.array([rng.normal(), 0]), 0

    options = {"names": ["a", "stuck"], "kernel": Metropolis(first_only), "max_evaluations": 20_000}
    doubted(r"stuck \(never moved\)", bell, [0, 1], **options)


@pytest.mark.parametrize("native", [False, None])
def test_nan_beside_the_bulk_is_a_doubt(native):
    with np.errstate(invalid="ignore"):
        result = doubted(
            "give bounds", lambda x: bell(x) + 0 * np.sqrt(x[0]), [1, 1], native=native, seed=1
        )
    assert result.not_a_number > 0
    assert result.draws[..., 0].min() >= 0


def test_nan_far_out_is_only_reported():
    kernel = Metropolis(RandomWalk(16))
    result = fm.sample(lambda x: bell(x) if x[0] < 7 else np.nan, [0], kernel=kernel, seed=1)
    assert result.converged
    assert result.not_a_number > 0
    assert "gave NaN and were rejected, as at x[0]=" in str(result.summary()).replace("\n", " ")


@pytest.mark.parametrize("native", [False, None])
def test_plus_infinity_is_an_error(native):
    with pytest.raises(ValueError, match=r"\+inf at x\[0\]=2\."):
        fm.sample(lambda x: np.inf if 2.5 < x[0] < 2.9 else bell(x), [0], native=native, seed=1)


@pytest.mark.parametrize("native", [False, None])
def test_arithmetic_may_break_down_far_out_but_not_in_the_bulk(native):
    def log_prob(x, edge):
        return bell(x) + 0 * np.linalg.cholesky(np.array([[edge - x[0]]]))[0, 0]

    options = {"native": native, "kernel": default_mixture(1), "seed": 1}
    result = fm.sample(log_prob, [0, 0], args=(7,), **options)
    assert result.converged
    assert result.not_a_number > 0
    with pytest.raises(np.linalg.LinAlgError) as caught:
        fm.sample(log_prob, [0, 0], args=(2,), **options)
    assert 2 < caught.value.point[0] < 5.1


def test_an_exception_keeps_its_traceback_point_and_draws():
    calls, options = (
        itertools.count(),
        {"kernel": Metropolis(RandomWalk(1)), "warmup": 0, "seed": 1},
    )

    def fragile(p):
        if next(calls) == 1000:
            raise KeyError("the user's own")
        return -0.5 * p["a"] ** 2

    with pytest.raises(KeyError, match="the user's own") as caught:
        fm.sample(fragile, {"a": 0}, draws=500, **options)
    error = caught.value
    assert caught.traceback[-1].name == "fragile"
    assert f"a={float(error.point['a'])!r}" in error.__notes__[0]
    assert error.result is fm.unfinished()
    assert error.result.draws.shape == (8, 124, 1)
    with warnings.catch_warnings(action="ignore"):
        whole = fm.sample(fragile, {"a": 0}, draws=500, **options)
        resumed = fm.sample(fragile, {"a": 0}, draws=500, resume=error.result)
    np.testing.assert_array_equal(error.result.draws, whole.draws[:, :124])
    np.testing.assert_array_equal(resumed.draws, whole.draws)


@pytest.mark.parametrize(("native", "workers"), [(False, None), (True, 1), (True, 2)])
def test_ctrl_c_stops_a_run_that_would_never_end(native, workers, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # `cmd &` ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    timer = threading.Timer(0.2, _thread.interrupt_main)

    def arm(result):
        if result.draws.size and not timer.ident:
            timer.start()

    with pytest.raises(KeyboardInterrupt):
        fm.sample(
            bell, [0], native=native, workers=workers, chains=16, draws=10**6, thin=10**3,
            kernel=Metropolis(), callback=arm,
        )  # fmt: skip
    assert fm.unfinished().stop_reason == "interrupted"
    assert fm.unfinished().draws.size


def test_a_callback_sees_the_run_and_can_stop_it():
    seen = []

    def watch(result):
        seen.append(result.draws.shape[1])
        return seen[-1] >= 300

    stopped = doubted(
        "Not converged", bell, [0, 0], draws=5000, callback=watch, target_ess=1e4, seed=1
    )
    assert stopped.stop_reason == "callback"
    assert seen[0] == 0
    assert 300 <= seen[-1] == stopped.draws.shape[1] < 500
    whole = fm.sample(bell, [0, 0], draws=5000, target_ess=1e4, seed=1)
    np.testing.assert_array_equal(stopped.draws, whole.draws[:, : seen[-1]])


@unchecked
@pytest.mark.parametrize("wanted", [True, False, None])
def test_progress(wanted, capsys):
    fm.sample(bell, [0], target_ess=1e9, max_time=0.4, max_memory=1e6, progress=wanted)
    assert ("evaluations" in capsys.readouterr().err) == bool(wanted)
