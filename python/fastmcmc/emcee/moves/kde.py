"""Independent proposals from a kernel density estimate."""

from typing import Any

import numpy as np
import scipy

from fastmcmc.emcee.moves.red_blue import RedBlueMove


class KDEMove(RedBlueMove):
    """Draws from a Gaussian KDE of the other groups, with SciPy's `bw_method`. Use many walkers."""

    def __init__(self, bw_method: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bw_method = bw_method

    def get_proposal(self, s: Any, c: list[Any], random: Any) -> tuple[Any, Any]:
        others = np.concatenate(c).astype(float)
        (count, ndim), mean, factor = others.shape, others.mean(axis=0), self.bw_method
        if count <= ndim:
            raise ValueError(f"KDEMove needs over {ndim} walkers outside each group, got {count}")
        if factor is None:  # Scott's rule
            factor = count ** (-1 / (ndim + 4))
        elif isinstance(factor, str) or callable(factor):
            factor = scipy.stats.gaussian_kde(others.T, factor).factor
        if not (np.ndim(factor) == 0 and 0 < abs(factor) < np.inf):
            raise ValueError(f"bw_method must give one positive number, got {factor!r}")
        others -= mean
        try:
            root = np.linalg.cholesky(others.T @ others * (factor**2 / (count - 1))).T
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError(
                "KDEMove needs the walkers outside each group to span every dimension; spread "
                "their starts, or use more of them"
            ) from None
        whiten = np.linalg.inv(root)
        centres = others @ whiten
        proposed = centres[random.randint(count, size=len(s))] + random.standard_normal(s.shape)
        points = np.concatenate([(s - mean).astype(float) @ whiten, proposed])
        logs = -0.5 * scipy.spatial.distance.cdist(points, centres, "sqeuclidean")
        top = logs.max(axis=1)
        before, after = (top + np.log(np.exp(logs.T - top).sum(axis=0))).reshape(2, -1)
        return mean + proposed @ root, before - after
