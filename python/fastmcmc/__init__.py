"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

from fastmcmc import (
    adaptation,
    bayesopt,
    blocks,
    diagnostics,
    direct,
    empirical_bayes,
    evidence,
    finite,
    gp,
    kernels,
    optimize,
    proposals,
)
from fastmcmc.notices import ConvergenceWarning
from fastmcmc.parallel.pool import WorkerError
from fastmcmc.parameters.constraints import Integer, Ordered, Simplex
from fastmcmc.result.result import Result
from fastmcmc.result.saving import load
from fastmcmc.sampling.sample import sample, unfinished
from fastmcmc.storage.archive import ArchiveError
from fastmcmc.storage.locks import FileInUseError
from fastmcmc.tracing import NativeFailure, trace

__all__ = [
    "ArchiveError",
    "ConvergenceWarning",
    "FileInUseError",
    "Integer",
    "NativeFailure",
    "Ordered",
    "Result",
    "Simplex",
    "WorkerError",
    "adaptation",
    "bayesopt",
    "blocks",
    "diagnostics",
    "direct",
    "empirical_bayes",
    "evidence",
    "finite",
    "gp",
    "kernels",
    "load",
    "optimize",
    "proposals",
    "sample",
    "trace",
    "unfinished",
]
