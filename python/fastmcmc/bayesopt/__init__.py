"""Bayesian optimisation of expensive functions."""

from fastmcmc.bayesopt.acquisitions import (
    ConfidenceBound,
    ExpectedImprovement,
    ProbabilityOfImprovement,
    ThompsonSampling,
)
from fastmcmc.bayesopt.design import SpaceExhausted
from fastmcmc.bayesopt.driver import maximize, minimize, unfinished
from fastmcmc.bayesopt.history import History, Trial
from fastmcmc.bayesopt.optimizer import Optimizer, load
from fastmcmc.bayesopt.results import Landscape
from fastmcmc.bayesopt.variables import Categorical, Integer, Real

__all__ = [
    "Categorical",
    "ConfidenceBound",
    "ExpectedImprovement",
    "History",
    "Integer",
    "Landscape",
    "Optimizer",
    "ProbabilityOfImprovement",
    "Real",
    "SpaceExhausted",
    "ThompsonSampling",
    "Trial",
    "load",
    "maximize",
    "minimize",
    "unfinished",
]
