"""How many threads or processes can run at once."""

import os


def available_cores() -> int:
    """Those that this process may use, which under a batch system are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
