"""The block of labels, and of other integers whose conditional the user can tabulate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.blocks.conjugate import Conjugate
from fastmcmc.blocks.inputs import Reader
from mcmc_core.blocks.categorical import Categorical as Update


@dataclass(frozen=True, eq=False, kw_only=True)
class Categorical(Conjugate):
    """Integers θ, each declared as `Integer(low, high)`, that are independent given the rest:

        P(θ[i] = low + k) is proportional to exp(log_weights[i, k]).

    The last axis of `log_weights` has an entry for each value from `low` to `high`. One call gives
    them all, even where `Enumerate()` would have to evaluate the whole log-probability for each.
    """

    log_weights: Any

    def arguments(self, reader: Reader) -> tuple[Any, ...]:
        reader.require("integer", wanted="Integer() parameters")
        declared, weights = reader.site.own.constraints, reader.read("log_weights", finite=False)
        first, last = np.ceil(declared.low), np.floor(declared.high)
        values = weights.shape[-1] if weights.shape else 0
        for i in np.flatnonzero(last - first + 1 != values):
            raise reader.error(
                f"{reader.site.layout.labels[i]} runs from {first[i]:g} to {last[i]:g}, and the "
                f"last axis of log_weights must have an entry for each value; got {weights.shape}"
            )
        shape = (*reader.site.shape, values)
        return Update, [reader.spread(weights, shape, "the block and its values")], first, values
