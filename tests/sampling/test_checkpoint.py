"""A run that is cut short anywhere, and started again, ends exactly as one that was not."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc import draws, engine
from fastmcmc.sampling import checkpoint, placing, run

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")

STORED = Path(__file__).with_name("version_1.fmc")


class Density:
    """A normal density that counts its calls, and fails after `lives` of them."""

    def __init__(self, lives=np.inf, scale=1.0):
        self.calls, self.lives, self.scale = 0, lives, scale

    def __call__(self, x):
        self.calls += 1
        if self.calls > self.lives:
            raise KeyboardInterrupt
        return -0.5 * (x[0] ** 2 + (x[1] - x[0]) ** 2) * self.scale, {"sum": x.sum()}


def gradient(x):
    return np.array([x[1] - 2 * x[0], x[0] - x[1]])


def sample(density=None, **options):
    options = {"seed": 1, "chains": 4, "target_ess": 100, "native": False} | options
    return fm.sample(density or Density(), [0.0, 0.0], **options)


def assert_same(result, expected):
    np.testing.assert_array_equal(result.table, expected.table)
    np.testing.assert_array_equal(result.warmup_draws, expected.warmup_draws)
    for name in "evaluations", "converged", "stop_reason", "means", "thin":
        assert getattr(result, name) == getattr(expected, name), name


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.fmc"


@pytest.fixture
def eager(monkeypatch):
    """Pause after every step, without waiting for the disk."""
    monkeypatch.setattr(engine, "PAUSE_INTERVAL", 1e-9)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def conditional(x, rng):
    return rng.normal(x[1] / 2, 0.5**0.5)


RUNS = {
    "default": {"bounds": [(-9, 9), (None, None)]},
    "kept warm-up": {"warmup": 60, "keep_warmup": True, "draws": 40, "thin": 3},
    "fading": {"kernel": fm.kernels.Metropolis(adaptation=fm.adaptation.Fading()), "draws": 250},
    "NUTS": {"kernel": fm.kernels.NUTS(), "gradient": gradient, "warmup": 60, "draws": 60},
    "HMC": {"kernel": fm.kernels.HMC(), "gradient": gradient, "draws": 40},
    "slice": {"kernel": fm.kernels.Slice(), "draws": 60},
    "Gibbs": {"kernel": fm.kernels.Gibbs({0: conditional, 1: fm.kernels.Slice()}), "draws": 60},
    "random scan": {
        "kernel": fm.kernels.Gibbs({0: fm.kernels.NUTS()}, scan="random"),
        "gradient": gradient,
        "draws": 40,
    },
    "tempering": {"kernel": fm.kernels.Tempering(), "bounds": [(-9, 9)] * 2, "draws": 40},
    "tempering from a prior": {
        "kernel": fm.kernels.Tempering(reference=lambda x: -x @ x / 50, rungs=3),
        "warmup": 60,
        "draws": 30,
    },
    "integers": {"bounds": [(None, None), fm.Integer()], "draws": 60},
    "NUTS on a budget": {
        "kernel": fm.kernels.NUTS(),
        "gradient": gradient,
        "max_evaluations": 2500,
    },
}


@pytest.mark.parametrize("options", RUNS.values(), ids=RUNS)
def test_a_run_cut_short_again_and_again_ends_the_same(options, path, monkeypatch, request):
    expected = sample(whole := Density(), **options)
    request.getfixturevalue("eager")
    spent, phases = 0, set()
    for lives in [20, 40, 40, 60, 100, *[whole.calls // 8 + 60] * 20]:
        try:
            result = sample(density := Density(lives), checkpoint=path, **options)
            break
        except KeyboardInterrupt:
            phases.add(fm.load(path).table.shape[1] > 0)
        finally:
            spent += density.calls
    assert_same(result, expected)
    assert_same(fm.load(path), expected)
    assert False in phases and spent < 1.2 * whole.calls + 500


def test_without_a_seed_the_first_start_and_entropy_are_kept(path, tmp_path, eager):
    def attempt(density, file):
        x0 = np.random.default_rng().normal(size=2)
        return fm.sample(density, x0, chains=2, draws=20, checkpoint=file, native=False)

    with pytest.raises(KeyboardInterrupt):
        attempt(Density(150), path)
    shutil.copy(path, tmp_path / "copy.fmc")
    assert_same(attempt(Density(), path), attempt(Density(), tmp_path / "copy.fmc"))


def test_a_journal_that_stops_matching_is_used_as_far_as_it_goes(path, eager):
    with pytest.raises(KeyboardInterrupt):
        sample(Density(300), checkpoint=path, target_ess=2000, draws=20)
    assert_same(sample(checkpoint=path, draws=20), sample(draws=20))
    assert_same(fm.load(path), sample(draws=20))


def test_an_interruption_during_the_replay_loses_nothing(path, eager, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        sample(Density(300), checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(placing, "scatter", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sample(checkpoint=path)
    assert path.read_bytes() == before


def test_a_finished_run_is_returned_or_extended(path):
    first = sample(checkpoint=path, draws=50, warmup=50)
    assert_same(sample(again := Density(), checkpoint=path, draws=50, warmup=50), first)
    assert again.calls < 20
    longer = fm.sample(Density(), checkpoint=path, draws=120, native=False, warmup=50)
    np.testing.assert_array_equal(longer.table, sample(draws=120, warmup=50).table)
    first.save(path)
    np.testing.assert_array_equal(sample(checkpoint=path, draws=120, warmup=50).table, longer.table)
    assert os.listdir(path.parent) == [path.name]


def test_max_time_makes_progress_however_short_it_is(path, eager):
    options = {"draws": 4, "warmup": 4, "kernel": fm.kernels.Metropolis()}
    for _ in range(200):
        result = sample(checkpoint=path, max_time=1e-6, **options)
        if result.stop_reason != "max_time":
            break
    assert_same(result, sample(**options))


@pytest.mark.parametrize("lives", [200, np.inf], ids=["warm-up", "finished"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"density": Density(scale=1.5)}, "function or its data has changed"),
        ({"seed": 2}, "seed"),
        ({"chains": 6}, "chains"),
        ({"warmup": 7}, "warmup"),
        ({"bounds": [(-1, 1)] * 2}, "bounds"),
        ({"kernel": fm.kernels.Metropolis()}, "kernel"),
    ],
)
def test_another_run_is_refused_and_the_file_is_kept(change, words, lives, path, eager):
    try:
        sample(Density(lives), checkpoint=path, draws=10, warmup=100)
    except KeyboardInterrupt:
        assert not fm.load(path).table.size
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"run.fmc.*{words}"):
        sample(**{"checkpoint": path, "draws": 10, "warmup": 100} | change)
    assert path.read_bytes() == before


def test_a_stored_file_of_version_1_loads_and_goes_on(path):
    stored = fm.load(STORED)
    assert (stored.table.shape, stored.names, stored.thin) == ((2, 12, 5), ["x[0]", "x[1]"], 2)
    fresh = [[Density()(x)[0] for x in chain] for chain in stored.draws]
    np.testing.assert_allclose(stored.log_prob, fresh)
    np.testing.assert_allclose(stored["sum"], stored.draws.sum(axis=2))
    shutil.copy(STORED, path)
    longer = fm.sample(Density(), checkpoint=path, draws=20, native=False)
    np.testing.assert_array_equal(longer.table[:, :12], stored.table)


def test_a_state_that_no_longer_fits_is_refused_and_its_draws_are_kept(path):
    result = sample(draws=10, warmup=10)
    replace(result, state=replace(result.state, units=({},) * 4)).save(path)
    with pytest.raises(ValueError, match="tuning state"):
        sample(checkpoint=path, draws=20)
    np.testing.assert_array_equal(fm.load(path).table, result.table)


def test_a_second_warm_up_and_the_last_checks_resume_too(path, eager):
    def funnel(x):
        density(x)
        return -(x[0] ** 2) / 18 - x[0] / 2 - 0.5 * x[1] ** 2 * np.exp(-x[0])

    def slope(x):
        return np.array([-x[0] / 9 - 0.5, 0]) + x[1] * np.exp(-x[0]) * np.array([x[1] / 2, -1])

    options = {"kernel": fm.kernels.NUTS(), "gradient": slope, "draws": 150}
    density = Density()
    expected, lives = sample(funnel, **options), density.calls // 10
    assert "raised" in " ".join(expected.notes)
    for _ in range(100):
        with contextlib.suppress(KeyboardInterrupt):
            density = Density(max(lives, 3000))
            return assert_same(sample(funnel, checkpoint=path, **options), expected)
    pytest.fail("it makes no progress")


def test_other_files_and_a_second_writer_are_refused(path):
    path.write_text("x,y\n1,2\n")
    with pytest.raises(fm.ArchiveError, match="not a fastmcmc file"):
        sample(checkpoint=path)
    assert path.read_text() == "x,y\n1,2\n"
    with pytest.raises(OSError, match="cannot save"):
        sample(Density(0), checkpoint=path.parent / "missing" / "run.fmc")
    path.write_text("")
    with pytest.raises(fm.FileInUseError):
        sample(checkpoint=path, callback=lambda _: sample(checkpoint=path))


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for module in draws, run:
        monkeypatch.setattr(module, "WINDOW_BYTES", 4000)
    monkeypatch.setattr(checkpoint, "BACKGROUND_BYTES", 0)


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 400, "thin": 3},
        {"target_ess": 1e5, "max_evaluations": 9000, "max_memory": 3e4, "warmup": 50},
    ],
    ids=["fixed", "thinned by halves"],
)
def test_draws_that_outgrow_the_window_are_the_same(options, path, small_window):
    expected = sample(**options)
    with pytest.raises(KeyboardInterrupt) as caught:
        sample(Density(expected.evaluations // 2), checkpoint=path, **options)
    np.testing.assert_array_equal(caught.value.result.table, fm.load(path).table)
    result = sample(checkpoint=path, **options)
    assert not result.table.flags.writeable
    assert_same(result, expected)
    assert_same(fm.load(path), expected)


def test_a_file_deleted_during_the_run_is_written_again(path, small_window):
    result = sample(checkpoint=path, draws=400, callback=lambda _: path.unlink(missing_ok=True))
    np.testing.assert_array_equal(fm.load(path).table, sample(draws=400).table)
    np.testing.assert_array_equal(result.table, sample(draws=400).table)


def test_a_reader_always_sees_a_whole_prefix(path, small_window):
    seen, finished = [], threading.Event()

    def read():
        while not finished.wait(0.002):
            if path.exists():
                try:
                    seen.append(fm.load(path).table)
                except Exception as error:
                    seen.append(error)

    (reader := threading.Thread(target=read)).start()
    result = sample(checkpoint=path, draws=800)
    finished.set()
    reader.join()
    for table in seen:
        np.testing.assert_array_equal(table, result.table[:, : table.shape[1]])
    assert len({table.shape for table in seen}) > 1


def test_a_crash_between_any_two_writes_leaves_a_whole_file(path, small_window, monkeypatch):
    images = []
    monkeypatch.setattr(os, "fsync", lambda _: path.exists() and images.append(path.read_bytes()))
    expected = sample(checkpoint=path, draws=80, warmup=40)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(images) > 8
    for image in images:
        path.write_bytes(image)
        assert_same(sample(checkpoint=path, draws=80, warmup=40), expected)


def test_a_full_disk_stops_the_run_and_spoils_nothing(path, small_window):
    sample(checkpoint=path, draws=20, warmup=40)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * path.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot save to .*run\.fmc"):
            sample(checkpoint=path, draws=2000, warmup=40)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    stored = fm.load(path).table.shape[1]
    assert stored >= 20
    np.testing.assert_array_equal(
        sample(checkpoint=path, draws=stored + 9, warmup=40).table,
        sample(draws=stored + 9, warmup=40).table,
    )


SCRIPT = """
import sys, time
import fastmcmc as fm
from fastmcmc.sampling import checkpoint
checkpoint.INTERVALS = (float(sys.argv[2]),) * 2
calls = 0
def log_prob(x):
    global calls
    calls += 1
    try:
        time.sleep(0.001 if calls != 400 else print("stalled", flush=True) or 60)
    except BaseException:
        return -float("inf")
    return -0.5 * x @ x
fm.sample(log_prob, [0.0, 0.0], seed=1, chains=2, warmup=20, draws=500, checkpoint=sys.argv[1],
          kernel=fm.kernels.Metropolis(fm.proposals.RandomWalk(1.0)), progress=True)
"""


@pytest.mark.parametrize(("ending", "interval"), [(signal.SIGKILL, 0), (signal.SIGTERM, 1e9)])
def test_a_process_that_is_ended_has_saved_its_work(ending, interval, path):
    command = [sys.executable, "-c", SCRIPT, str(path), str(interval)]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        assert process.stdout.readline() == "stalled\n"
        time.sleep(0.05)
        process.send_signal(ending)
        log = process.communicate(timeout=30)[1]
    assert process.returncode in (-signal.SIGKILL, 143)
    assert "fastmcmc 0:00:0" in log and "\r" not in log
    assert fm.load(path).evaluations > 100
    options = {"seed": 1, "chains": 2, "warmup": 20, "draws": 500, "native": False}
    options["kernel"] = fm.kernels.Metropolis(fm.proposals.RandomWalk(1.0))
    resumed = fm.sample(lambda x: -0.5 * x @ x, [0.0, 0.0], checkpoint=path, **options)
    np.testing.assert_array_equal(
        resumed.table, fm.sample(lambda x: -0.5 * x @ x, [0.0, 0.0], **options).table
    )
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
