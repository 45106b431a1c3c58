"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

from fastmcmc import (
    adaptation,
    diagnostics,
    direct,
    empirical_bayes,
    finite,
    gp,
    kernels,
    optimize,
    proposals,
)
from fastmcmc.notices import ConvergenceWarning
from fastmcmc.parameters.constraints import Integer, Ordered, Simplex
from fastmcmc.result.result import Result
from fastmcmc.sampling.sample import sample, unfinished
from fastmcmc.tracing import NativeFailure

__all__ = [
    "ConvergenceWarning",
    "Integer",
    "NativeFailure",
    "Ordered",
    "Result",
    "Simplex",
    "adaptation",
    "diagnostics",
    "direct",
    "empirical_bayes",
    "finite",
    "gp",
    "kernels",
    "optimize",
    "proposals",
    "sample",
    "unfinished",
]
