"""How a run began. A checkpoint keeps this, so that a script with no seed can begin alike again."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.kernels.contract import Kernel
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.problem import Function, Problem, set_up
from fastmcmc.sampling.checkpoint import Checkpoint
from fastmcmc.sampling.options import Options
from fastmcmc.sampling.resuming import ResumeError, same_settings
from fastmcmc.seeds import Seed, private_sequence, spawn_streams
from fastmcmc.storage import settings
from mcmc_core.random import as_generator


class Origin:
    """`streams` are the run's. They and the starting points are the file's, if it has a run."""

    def __init__(
        self, file: Checkpoint | None, seed: Seed, kernel: Kernel, options: Options
    ) -> None:
        self.file, self.streams = file, spawn_streams(private_sequence(seed), options.chains + 1)
        self.stored = file.origin if file else None
        self.examples = file.reader.tree.get("examples") if file and file.reader else None
        if file is None:
            return
        self.choices = {
            "seed": self.streams[0].copy(),
            "kernel": settings.describe(kernel),
            "warmup": options.warmup,
            "keep_warmup": options.keep_warmup,
            "mode_search": options.mode_search,
        }
        if self.stored is not None:
            # A generator may have been seeded by the system, so it cannot be told from another.
            is_literal = isinstance(seed, numbers.Integral | list | tuple | np.ndarray)
            self.require_same_choices(self.stored, is_literal)
            self.streams = self.stored["streams"].copy()

    def require_same_choices(self, stored: dict[str, Any], compare_seed: bool) -> None:
        """Another choice asks for other draws, which it would be wrong to answer with these."""
        assert self.file is not None and self.file.earlier is not None
        warm = self.file.earlier.state is not None
        left_out = {
            "seed": not compare_seed,
            "kernel": warm,  # it is compared with the state's
            "warmup": warm and self.choices["warmup"] is None,
            "mode_search": warm and self.choices["mode_search"] == 1,
        }
        for name, choice in self.choices.items():
            if not left_out.get(name) and not same_settings(choice, stored[name]):
                raise ResumeError(f"cannot resume: the earlier run differs in its {name}")

    def set_up(
        self, function: Function, layout: Layout, constraints: Constraints, points: Array
    ) -> Problem:
        if (stored := self.stored) is None:
            problem = set_up(function, layout, constraints, points, as_generator(self.streams[-1]))
            if self.file:
                self.file.origin = self.choices | {
                    "streams": self.streams.copy(),
                    "points": problem.points,
                    "evaluations": problem.evaluations,
                    "fallback": None,
                }
            return problem
        points = stored["points"]
        problem = set_up(function, layout, constraints, points, np.random.default_rng(0))
        problem = replace(problem, points=points, evaluations=stored["evaluations"])
        if stored["fallback"] and problem.is_traced and not function.native:
            reason, keeps_box = stored["fallback"]
            problem = problem.called_as_python(reason)
            return problem if keeps_box else replace(problem, traced=None)
        return problem

    def fall_back(self, problem: Problem) -> None:
        """The run starts again with `problem`, which calls the function as Python."""
        if self.file and self.file.origin:
            self.file.wait()
            self.file.origin = self.file.origin | {
                "evaluations": problem.evaluations,
                "fallback": (problem.reason, problem.traced is not None),
            }
