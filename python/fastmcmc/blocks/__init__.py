"""Exact conditionals, to use as blocks of `fastmcmc.kernels.Gibbs`.

Each argument of a conjugate block is data, the name of a parameter, or a function of the
parameters. Every block is checked against the log-probability function.
"""

from fastmcmc.blocks.categorical import Categorical
from fastmcmc.blocks.conditional import AcceptanceRejection, Conditional
from fastmcmc.blocks.conjugate import (
    BetaBinomial,
    DirichletCategorical,
    GammaPoisson,
    GammaRate,
    NormalMean,
    NormalVariance,
)
from fastmcmc.blocks.contract import Block
from fastmcmc.blocks.regression import Regression
from mcmc_core.blocks.update import ConditionalError

__all__ = [
    "AcceptanceRejection",
    "BetaBinomial",
    "Block",
    "Categorical",
    "Conditional",
    "ConditionalError",
    "DirichletCategorical",
    "GammaPoisson",
    "GammaRate",
    "NormalMean",
    "NormalVariance",
    "Regression",
]
