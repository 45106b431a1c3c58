"""Checkpoints and workers: exactness after kill -9, cost, memory and speed-up.

python -m bench.long_runs [kills] [loss] [cost] [memory] [compute] [sleep] [chains]
"""

import logging
import multiprocessing
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import fastmcmc as fm
from bench.timing import format_time, print_table
from fastmcmc import engine
from fastmcmc.sampling import checkpoint

X = np.linspace(0, 10, 50)
Y = 2 + 0.5 * X + np.random.default_rng(0).normal(0, 0.7, 50)
START = {"intercept": 1.0, "slope": 1.0, "scatter": 1.0}
BOUNDS = {"scatter": (0, None)}
BOX = {"intercept": (-20, 20), "slope": (-20, 20), "scatter": (0.05, 20)}
KILLS = 50


def line(p):
    residuals = (Y - p["intercept"] - p["slope"] * X) / p["scatter"]
    return -0.5 * np.sum(residuals**2) - 50 * np.log(p["scatter"])


def fit(function=line, **options):
    defaults = {"bounds": BOUNDS, "seed": 1, "progress": False}
    return fm.sample(function, START, **defaults | options)


def timed(call, *args, **options):
    started = time.perf_counter()
    found = call(*args, **options)
    return time.perf_counter() - started, found


def killed_runs():
    k = fm.kernels
    gibbs = k.Gibbs({("intercept", "slope"): k.Metropolis(), "scatter": k.Slice()})
    return {
        "NUTS": {"kernel": k.NUTS(), "target_ess": 1e4},
        "Gibbs": {"kernel": gibbs, "target_ess": 3000},
        "tempering": {"kernel": k.Tempering(), "bounds": BOX, "warmup": 300, "draws": 1000},
        "default": {"target_ess": 2e4},
        "default, as Python": {"native": False, "target_ess": 500},
    }


def killed_run(path, options):
    """Saves as often as it can, so that many of the kills fall in the middle of a write."""
    engine.PAUSE_INTERVAL, checkpoint.INTERVALS = 2e-3, (0, 0)
    fit(checkpoint=path, **options)


def kills(folder):
    rng, path = np.random.default_rng(), folder / "killed.fmc"

    def launch(options):
        path.unlink(missing_ok=True)
        fork = multiprocessing.get_context("fork")
        (process := fork.Process(target=killed_run, args=(path, options))).start()
        return process

    for name, options in killed_runs().items():
        expected, counts = fit(**options), Counter()
        duration = timed(launch(options).join)[0]
        while counts["kills"] < KILLS:
            took = timed((process := launch(options)).join, rng.uniform(0, duration))[0]
            process.kill()
            process.join()
            if process.exitcode == 0:
                duration = min(duration, 1.2 * took)
            elif process.exitcode != -signal.SIGKILL:
                raise RuntimeError("the run failed by itself")
            elif not path.exists():
                duration *= 1.05
            else:
                counts.update(kills=1, early=int(fm.load(path).state is None))
                resumed = fit(checkpoint=path, **options)
                same = np.array_equal(resumed.table, expected.table)
                counts["identical"] += same and resumed.evaluations == expected.evaluations
        print(f"{name}: {counts['identical']} of {KILLS} identical;", end=" ")
        print(f"{counts['early']} were killed before sampling began.", flush=True)


def loss(folder):
    """The most work that a kill can lose is the longest time between two saves."""
    path, saves, finished = folder / "loss.fmc", [time.perf_counter()], threading.Event()

    def watch():
        seen = None
        while not finished.wait(0.02):
            if path.exists() and seen != (seen := path.stat().st_mtime_ns):
                saves.append(time.perf_counter())

    threading.Thread(target=watch).start()
    fit(lambda p: time.sleep(0.01) or line(p), checkpoint=path, native=False)
    finished.set()
    print(f"A 10 ms function: at most {np.diff(saves).max():.1f} s between {len(saves)} saves.\n")


def cost(folder):
    cases = {
        "Python, 1e5 steps": {"native": False, "draws": 12_500},
        "native, 4e6 steps, thin=100": {"draws": 5_000, "thin": 100},
        "native, 4e6 steps, all kept": {"draws": 500_000},
        "native, until converged": {},
    }
    rows, path = [], folder / "cost.fmc"
    for name, options in cases.items():
        times = {None: [], path: []}
        for _ in range(3):
            for file, found in times.items():
                path.unlink(missing_ok=True)
                found.append(timed(fit, checkpoint=file, workers=1, **options)[0])
        plain, saved = map(min, times.values())
        rows.append([name, format_time(plain), format_time(saved), f"{saved / plain - 1:+.1%}"])
    print_table(["Run", "Without", "With a checkpoint", "Cost"], rows)


def memory(folder):
    script = (
        "import resource, sys; from bench.long_runs import fit\n"
        "result = fit(draws=int(sys.argv[2]), checkpoint=sys.argv[1])\n"
        "print(result, 'Peak:', resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, 'MB.')"
    )
    for draws in 12_500_000, 13_000_000:  # 1e8 steps, and then that run extended
        subprocess.run([sys.executable, "-c", script, folder / "long.fmc", str(draws)], check=True)
    print(f"The file has {(folder / 'long.fmc').stat().st_size / 1e9:.1f} GB.\n")


def speed_up(wait, seconds, workers, **options):
    """A serial run takes at least `seconds` for each evaluation, so it is not waited for."""
    took, result = timed(
        fit, lambda p: wait(seconds) or line(p), native=False, workers=workers, **options
    )
    serial = seconds * result.evaluations
    print(f"{result.evaluations:,} calls of {format_time(seconds)} on {workers} workers:")
    print(f"{took:.1f} s against {serial:.1f} s, {serial / took:.2f} times faster.\n")


def compute(_):
    def spin(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass

    speed_up(spin, 0.01, 2)


def sleep(_):
    speed_up(time.sleep, 0.05, 32, chains=32)


def chains(_):
    rows = []
    for count in 8, 32, 128:
        results = [fit(native=False, chains=count, seed=seed) for seed in range(5)]
        evaluations = statistics.median(result.evaluations for result in results)
        ess = statistics.median(result.summary().ess_bulk.min() for result in results)
        rows.append([count, f"{evaluations:,}", f"{evaluations // count:,}", f"{ess:,.0f}"])
    print_table(["Chains", "Evaluations", "For each chain", "Bulk ESS"], rows)


def main(names=()):
    warnings.simplefilter("ignore", fm.ConvergenceWarning)
    logging.getLogger("fastmcmc").setLevel(logging.ERROR)
    studies = {f.__name__: f for f in (kills, loss, cost, memory, compute, sleep, chains)}
    for name in names or studies:
        with tempfile.TemporaryDirectory() as folder:
            studies[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
