"""From a Python function to a native program."""

from types import SimpleNamespace
from typing import Any

import numpy as np


class NativeFailure(Exception):
    """The native program cannot stand in for the function."""


def trace_model(model: Any, point: Any, extras: Any) -> Any:
    box = np.full(len(point), -np.inf), np.full(len(point), np.inf)
    return SimpleNamespace(target=None, reason="no tracer", box=box)
