"""Independent proposals from a kernel density estimate."""

from typing import Any

import numpy as np
import scipy

from fastmcmc.emcee.moves.red_blue import RedBlueMove


class KDEMove(RedBlueMove):
    """Draws from SciPy's `gaussian_kde` of the other groups, with `bw_method`. Use many walkers."""

    def __init__(self, bw_method: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bw_method = bw_method

    def get_proposal(self, s: Any, c: list[Any], random: Any) -> tuple[Any, Any]:
        estimate = scipy.stats.gaussian_kde(np.concatenate(c).T, self.bw_method)
        proposed = estimate.resample(len(s), random).T
        before, after = estimate.logpdf(np.concatenate([s, proposed]).T).reshape(2, -1)
        return proposed, before - after
