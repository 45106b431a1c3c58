"""The conjugate block of a normal linear model's coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import as_floats
from fastmcmc.blocks.conjugate import CONTINUOUS, Conjugate
from fastmcmc.blocks.inputs import Input, Reader
from fastmcmc.ellipse import as_ellipse
from mcmc_core.blocks.regression import Regression as General
from mcmc_core.blocks.regression import Ridge

MOST_CONDITION = 1e8  # of the Gram matrix, for its small eigenvalues to be accurate


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Conjugate):
    """Coefficients θ, drawn together, where

        θ ~ Normal(prior_mean, prior_variance),    observed ~ Normal(design @ θ, variance).

    `design` is data, with a row for each observation. `prior_variance` is one variance, one for
    each coefficient (`np.inf` for a flat prior), or a fixed covariance matrix.
    """

    design: Any
    observed: Any
    variance: Any
    prior_mean: Any = 0.0
    prior_variance: Any

    def arguments(self, reader: Reader) -> tuple[Any, ...]:
        reader.require(*CONTINUOUS)
        size, design = len(reader.site.indices), as_floats(self.design, "design")
        design = design[:, None] if design.ndim == 1 else design
        if design.ndim != 2 or design.shape[1] != size or not len(design):
            raise reader.error(f"design must have shape (observations, {size}), got {design.shape}")
        prior, precision = reader.read("prior_variance", finite=False), np.zeros((size, size))
        if prior.values is not None and prior.shape == (size, size):
            inverse = as_ellipse(self.prior_variance, size, "prior_variance").inverse
            prior = Input.constant(prior.name, np.array(np.inf))
            precision = inverse @ inverse.T
        variance = reader.read("variance", least=0, finite=False)
        inputs = [
            reader.prior("prior_mean"),
            reader.spread(prior, reader.site.shape),
            reader.spread(reader.read("observed"), design.shape[:1], "the design's rows"),
            reader.spread(variance, design.shape[:1], "the design's rows"),
        ]
        gram = design.T @ design if variance.index.size == 1 else None
        if gram is not None and not np.isfinite(gram).all():
            raise reader.error("the squares of design overflow; rescale its columns")
        if gram is not None and prior.index.size == 1 and not precision.any():
            values, vectors = np.linalg.eigh(gram)
            if values[-1] < MOST_CONDITION * values[0]:
                return Ridge, inputs, design, gram, precision, values, vectors
        return General, inputs, design, gram, precision
