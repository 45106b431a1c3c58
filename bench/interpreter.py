"""Traced programs beside the Python functions that they came from: `python -m bench.interpreter`.

The posteriordb models need the POSTERIORDB environment variable.
"""

import gc
import sys
import time
import tracemalloc
from functools import partial

import numpy as np

import fastmcmc as fm
from bench.timing import format_time, print_table, time_calls
from tests import idioms, posteriors

HEADER = ["Python", "value", "speed-up", "with gradient", "ratio", "tracing", "first gradient"]


def measure(function, x0, args=(), batch=8):
    """One row of the table, and the speed-up. Times are for one point."""
    fm.trace(function, x0, args=args)  # imports, and parsing the source
    gc.collect()
    start = time.perf_counter()
    traced = fm.trace(function, x0, args=args)
    tracing = time.perf_counter() - start
    if not traced.native:
        raise SystemExit(f"not native: {traced.reason}")
    target = traced._traced.target.fork(batch)
    centre = np.hstack(list(x0.values())) if isinstance(x0, dict) else x0
    # Enough points to hide the call from Python, in arrays small enough to stay in the cache.
    count = batch * int(np.clip(min(2e5 / target.work, 8000 / len(centre)) / batch, 1, 256))
    points = centre + 1e-3 * np.random.default_rng(0).uniform(size=(count, len(centre)))
    start = time.perf_counter()
    target(points[:1], gradient=True)
    first = time.perf_counter() - start
    nearby = {name: x + 1e-3 for name, x in x0.items()} if isinstance(x0, dict) else x0 + 1e-3
    calls = {
        "python": lambda: function(nearby.copy(), *args),
        "value": lambda: target(points),
        "gradient": lambda: target(points, gradient=True),
    }
    python, value, gradient = time_calls(calls, seconds=0.02).values()
    value, gradient = value / count, gradient / count
    row = [format_time(python), format_time(value), f"{python / value:,.1f}x"]
    row += [format_time(gradient), f"{gradient / value:.1f}"]
    return [*row, format_time(tracing), format_time(first)], python / value


def time_idioms():
    results = {name: measure(*idioms.CASES[name]()) for name in sorted(idioms.NATIVE)}
    print_table(["idiom", *HEADER], [[name, *row] for name, (row, _) in results.items()])
    ratios = [ratio for _, ratio in results.values()]
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.0f}x, least {min(ratios):.0f}x\n")


def time_posteriors():
    if not posteriors.ROOT:
        return
    makers = [*posteriors.WITH_REFERENCE, posteriors.wells, posteriors.radon, posteriors.gauss100]
    models = {make.__name__: make() for make in makers} | {
        "radon_all": posteriors.radon("radon_all")
    }
    rows = [[name, *measure(model.log_prob, model.x0)[0]] for name, model in models.items()]
    scales = np.logspace(-1, 1, 10_000)
    rows.append(["gauss10000", *measure(gaussian, np.ones(10_000), (scales,))[0]])
    print_table(["posterior", *HEADER], rows)


def gaussian(x, scales):
    return -0.5 * np.sum((x / scales) ** 2)


def line_with_scatter(theta, x, y, error):
    trend = theta[0] * x + theta[1]
    variance = error**2 + np.exp(2 * theta[2]) * trend**2
    return -0.5 * np.sum((y - trend) ** 2 / variance + np.log(variance))


def decay(theta, x, y, error):
    return -0.5 * np.sum(((y - theta[0] * np.exp(-theta[1] * x)) / error) ** 2)


def memory(call):
    """The call's result, the memory that it leaves in use, and its peak."""
    tracemalloc.start()
    result = call()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, f"{held / 1e6:.2f} MB", f"{peak / 1e6:.2f} MB"


def time_long_data():
    rng, rows = np.random.default_rng(0), []
    x0, x = np.array([1.5, 0.7, -3.0]), rng.uniform(0, 5, 1_000_000)
    args = (x, 1.5 * x + rng.normal(size=x.size), rng.uniform(0.5, 1.5, x.size))
    for function in (line_with_scatter, decay):
        traced, held, _ = memory(partial(fm.trace, function, x0, args=args))
        numpy = memory(partial(function, x0, *args))[2]
        for batch in (1, 8):
            ours = memory(lambda b=batch, t=traced: t._traced.target.fork(b)(np.tile(x0, (b, 1))))[
                2
            ]
            row = measure(function, x0, args, batch)[0]
            rows.append([f"{function.__name__}, {batch} at a time", *row, held, ours, numpy])
    print_table(["1e6 data points", *HEADER, "snapshot", "workspace", "NumPy's temporaries"], rows)


PARTS = {"idioms": time_idioms, "posteriors": time_posteriors, "long": time_long_data}


def main(parts=PARTS):
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
