"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from fastmcmc.notices import ConvergenceWarning
from fastmcmc.parallel.pool import WorkerError
from fastmcmc.parameters.constraints import Integer, Ordered, Simplex
from fastmcmc.result.result import Result, load
from fastmcmc.sampling.sample import sample, unfinished
from fastmcmc.storage.archive import ArchiveError
from fastmcmc.storage.locks import FileInUseError
from fastmcmc.tracing import NativeFailure, trace

if TYPE_CHECKING:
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


def __getattr__(name: str) -> ModuleType:
    """Each subpackage loads when it is first used, so a program pays only for its own."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
