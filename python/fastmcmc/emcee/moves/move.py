"""The base of all moves."""

from typing import Any

import numpy as np

from fastmcmc.emcee.function import MISSING_BLOBS
from fastmcmc.emcee.model import Model
from fastmcmc.emcee.state import State
from mcmc_core.kernels.ensemble import accept_each


class Move:
    """A subclass defines `propose(model, state)`, which returns (state, mask of who moved)."""

    def tune(self, state: State, accepted: Any) -> None:
        """Called after each step of a run with `tune=True`."""

    def update(self, old_state: State, new_state: State, accepted: Any, subset: Any = None) -> Any:
        """Move the `accepted` walkers of `old_state`, in place, and return it.

        `new_state` has a row for each walker in the mask `subset`, by default for all.
        """
        walkers = np.arange(len(accepted)) if subset is None else np.nonzero(subset)[0]
        rows = np.asarray(accepted)[walkers].nonzero()[0]
        walkers = walkers[rows]
        old_state.coords[walkers] = new_state.coords[rows]
        old_state.log_prob[walkers] = new_state.log_prob[rows]
        if len(rows) and new_state.blobs is not None:
            if old_state.blobs is None:
                raise ValueError(MISSING_BLOBS)
            old_state.blobs[walkers] = new_state.blobs[rows]
        return old_state


def judge(model: Model, old_log_prob: Any, proposed: Any, log_ratios: Any) -> tuple[State, Any]:
    """The state at the proposed points, and which of them are accepted."""
    new = State(proposed, *model.compute_log_prob_fn(proposed))
    with np.errstate(invalid="ignore"):  # from -inf to -inf is NaN, which rejects
        log_ratios = np.asarray(new.log_prob - old_log_prob + log_ratios, dtype=float)
    return new, accept_each(log_ratios, model.random)
