"""Diagnostics beside ArviZ: `python -m bench.diagnostics`."""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

from bench.timing import format_time, print_ratios, print_table, time_calls
from fastmcmc import diagnostics


def chains(shape, correlation=0.5, acceptance=1.0):
    """Autoregressive chains that move at a share `acceptance` of their steps."""
    rng = np.random.default_rng(0)
    path = lfilter([1], [1, -correlation], rng.normal(size=shape), axis=1)
    moves = np.cumsum(rng.random(shape[:2]) < acceptance, axis=1).clip(max=shape[1] - 1)
    return np.ascontiguousarray(path[np.arange(shape[0])[:, None], moves])


def time_mixing():
    kinds = {"no repeats": (0.2, 1.0), "random walk": (0.6, 0.3), "barely moving": (0.999, 0.3)}
    rows = []
    for shape in [(8, 100, 3), (8, 500, 3), (8, 5000, 10), (8, 1000, 400)]:
        calls = {kind: partial(diagnostics.mixing, chains(shape, *kinds[kind])) for kind in kinds}
        times = time_calls(calls, seconds=0.05)
        rows.append([shape, *(format_time(taken / np.prod(shape)) for taken in times.values())])
    print_table(["mixing, per value", *kinds], rows)


def time_summary():
    with warnings.catch_warnings(action="ignore"):
        import arviz

    cases = {}
    for shape in [(4, 100, 2), (4, 1000, 100), (4, 100_000, 10)]:
        draws = chains(shape)
        calls = {
            "fastmcmc": partial(diagnostics.summary, draws),
            "ArviZ": partial(arviz.summary, arviz.convert_to_dataset(draws)),
        }
        cases[str(shape)] = time_calls(calls)
    print_ratios("summary", cases)


def main():
    time_mixing()
    time_summary()


if __name__ == "__main__":
    main()
