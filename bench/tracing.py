"""Traced functions against the Python functions themselves: `python -m bench.tracing`."""

import gc
import statistics
import tracemalloc
import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import fastmcmc as fm
from bench.timing import format_time, print_table, time_calls
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing import trace_model
from tests.idioms import CASES, NATIVE

CHAINS = 8
LARGE = 1_000_000


def tracer(function, x0, args):
    model = Model(function, Layout({"x": x0.shape}), args)
    return partial(trace_model, model, x0, Layout({}, is_dict=True))


def idiom(name):
    """Seconds per point: Python, native, with gradient, in a whole run; and for tracing."""
    gc.collect()  # a full collection inside a short timing would swamp it
    function, x0, args = CASES[name]()
    trace = tracer(function, x0, args)
    target = trace().target.fork(CHAINS)
    points = x0 * (1 + 1e-3 * np.random.default_rng(0).standard_normal((512, len(x0))))
    times = time_calls(
        {
            "python": lambda: function(x0.copy(), *args),
            "value": lambda: target(points),
            "gradient": lambda: target(points, gradient=True),
            "trace": trace,
        },
        seconds=0.04,
    )
    value = times["value"] / len(points)
    draws = min(int(0.1 / value / CHAINS), 20_000)
    walk = fm.kernels.Metropolis(
        fm.proposals.RandomWalk(covariance=np.diag((1e-3 * x0) ** 2 + 1e-8))
    )
    options = {"kernel": walk, "warmup": 0, "draws": draws, "workers": 1, "native": True}
    run = partial(
        fm.sample, function, x0, args=args, chains=CHAINS, seed=0, progress=False, **options
    )
    step = time_calls({"run": run}, seconds=0.01)["run"] / (draws * CHAINS)
    return times["python"], value, times["gradient"] / len(points), step, times["trace"]


def idioms():
    rows, ratios = [], []
    for name in sorted(NATIVE):
        python, value, gradient, step, trace = idiom(name)
        ratios.append((python / value, python / step, gradient / value))
        cells = format_time(python), format_time(value), *(f"{r:,.1f}x" for r in ratios[-1])
        rows.append([name, *cells, format_time(trace)])
    means = [f"{statistics.geometric_mean(column):,.1f}x" for column in zip(*ratios, strict=True)]
    header = ["Function", "Python", "Native", "Faster", "Whole run", "Gradient cost", "Tracing"]
    print_table(header, [*rows, ["geometric mean", "", "", *means, ""]])


def large_line():
    function, x0, _ = CASES["three_function_line"]()
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 5, LARGE)
    return function, x0, (u, 1.5 * u + rng.normal(0.7, 0.3, LARGE), rng.uniform(0.2, 0.4, LARGE))


def large_logistic():
    def log_prob(theta, x, y):
        odds = theta[0] + theta[1] * x
        return np.sum(y * odds - np.logaddexp(0, odds))

    rng = np.random.default_rng(0)
    return log_prob, np.array([0.1, 0.5]), (rng.normal(size=LARGE), rng.random(LARGE).round())


def megabytes(call):
    """What a call needs at its peak, and what its result keeps."""
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6, kept / 1e6, result


def large_data():
    rows = []
    for make in large_line, large_logistic:
        function, x0, args = make()
        trace = tracer(function, x0, args)
        points = np.tile(x0, (CHAINS, 1))
        _, kept, traced = megabytes(trace)
        working = megabytes(lambda t=traced, x=points: t.target.fork(CHAINS)(x))[0]
        memory = megabytes(partial(function, x0, *args))[0], working, kept
        calls = {
            "python": partial(function, x0, *args),
            "value": partial(traced.target.fork(CHAINS), points),
            "trace": trace,
        }
        python, value, tracing = time_calls(calls, seconds=0.1).values()
        cells = map(format_time, (python, value / CHAINS))
        sizes = [f"{size:.3g} MB" for size in memory]
        rows.append(
            [make.__name__, *cells, f"{python / value * CHAINS:.1f}x", format_time(tracing), *sizes]
        )
    print_table(
        [
            "1e6 points",
            "Python",
            "Native",
            "Faster",
            "Tracing",
            "NumPy call",
            "Native call",
            "Kept",
        ],
        rows,
    )


def main():
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        large_data()
        idioms()


if __name__ == "__main__":
    main()
