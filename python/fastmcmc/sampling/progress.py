"""Progress: a bar on a terminal or in a notebook, and plain lines in a log.

A run that ends quickly shows neither.
"""

import math
import sys
import time
from datetime import timedelta
from typing import Any

DELAY = 2.0  # seconds
LINE_GAPS = (10.0, 600.0)  # seconds between lines: a fifth of the time so far, within these


def is_watched() -> bool:
    return "ipykernel" in sys.modules or sys.stderr.isatty()


class Progress:
    """`wanted` is True to show it from the start, False never to, and None to on long runs."""

    def __init__(self, wanted: bool | None) -> None:
        self.started = time.perf_counter()
        if sys.stderr is None or not (wanted or wanted is None):
            self.due = math.inf
        else:
            self.due = self.started + (0 if wanted else DELAY if is_watched() else LINE_GAPS[0])
        self.bar: Any = None

    def show(self, phase: str, done: int, total: int | None, remark: str) -> None:
        if time.perf_counter() < self.due:
            return
        if is_watched():
            self.draw_bar(phase, done, total, remark)
            return
        elapsed = time.perf_counter() - self.started
        self.due = self.started + elapsed + min(max(LINE_GAPS[0], elapsed / 5), LINE_GAPS[1])
        steps = f"step {done:,} of {total:,}, " if total else f"step {done:,}, " * (done > 0)
        clock = timedelta(seconds=round(elapsed))
        print(f"fastmcmc {clock} {phase}: {steps}{remark}", file=sys.stderr, flush=True)

    def draw_bar(self, phase: str, done: int, total: int | None, remark: str) -> None:
        if self.bar is None:
            from tqdm.auto import tqdm  # slow to import, and most runs never need it

            self.bar = tqdm(desc=phase, total=total, initial=done, unit=" steps", leave=False)
        elif done < self.bar.n:
            self.bar.reset()
        self.bar.total = total
        self.bar.set_description_str(phase, refresh=False)
        self.bar.set_postfix_str(remark, refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
