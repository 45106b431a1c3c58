"""What a move written in Python is given to work with."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Model(NamedTuple):
    """`compute_log_prob_fn(coords)` gives (log_prob, blobs), and `random` is a `RandomState`."""

    log_prob_fn: Any
    compute_log_prob_fn: Callable[..., Any]
    map_fn: Callable[..., Any]
    random: Any
