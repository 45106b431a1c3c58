"""The progress bar. A run that ends quickly never shows one."""

import time
from typing import Any

DELAY = 2.0  # seconds


class Progress:
    """`wanted` is True for a bar from the start, False for none, and None for one on long runs."""

    def __init__(self, wanted: bool | None) -> None:
        self.due = time.perf_counter() + {True: 0, None: DELAY, False: float("inf")}[wanted]
        self.bar: Any = None

    def show(self, phase: str, done: int, total: int | None, remark: str) -> None:
        if time.perf_counter() < self.due:
            return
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
