"""Times calls side by side and prints their ratios."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

# Peers get one BLAS thread, as the project does, and the BLAS kernels that suit the processor.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
} | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def time_calls(
    calls: Mapping[str, Callable[[], object]], *, seconds: float = 0.3, rounds: int = 5
) -> dict[str, float]:
    """The best time of each call, in seconds, spending about `seconds` on each.

    The calls take turns, so that a noisy moment hits them alike. A first run of each warms caches
    and compilers and is not counted. Calls longer than `seconds` are timed once.
    """
    first = {name: _time(call, 1) for name, call in calls.items()}
    best = dict.fromkeys(calls, math.inf)
    spent = dict.fromkeys(calls, 0.0)
    repeats = {name: max(1, int(seconds / rounds / taken)) for name, taken in first.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            if spent[name] < seconds:
                taken = _time(call, repeats[name])
                spent[name] += taken * repeats[name]
                best[name] = min(best[name], taken)
                repeats[name] = max(1, int(seconds / rounds / taken))
    return best


def _time(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return max(time.perf_counter() - start, 1e-9) / repeats


def format_time(seconds: float) -> str:
    """Three digits and a unit, such as `12.3 µs`."""
    for unit, size in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print an aligned Markdown table, ready for the docs."""
    table = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    print(flush=True)


def print_ratios(title: str, cases: Mapping[str, Mapping[str, float]], *, per: float = 1) -> None:
    """Print `{case: {contender: seconds}}`, with each time divided by `per`.

    The first contender is fastmcmc. Each other one is shown with its time as a multiple of that.
    """
    names = list(dict.fromkeys(name for times in cases.values() for name in times))

    def cell(times: Mapping[str, float], name: str) -> str:
        if name not in times:
            return ""
        ratio = "" if name == names[0] else f" ({times[name] / times[names[0]]:,.1f}x)"
        return format_time(times[name] / per) + ratio

    rows = [[case, *(cell(times, name) for name in names)] for case, times in cases.items()]
    print_table([title, *names], rows)
