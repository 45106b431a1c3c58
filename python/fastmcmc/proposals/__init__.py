"""Proposals for `fastmcmc.kernels.Metropolis`. A value that is given is fixed; `None` is learnt."""

from fastmcmc.proposals.contract import Proposal
from fastmcmc.proposals.custom import Custom
from fastmcmc.proposals.data_driven import DataDriven
from fastmcmc.proposals.independent import CrankNicolson, Independence, StudentMixture
from fastmcmc.proposals.local import DifferentialEvolution, RandomWalk
from fastmcmc.proposals.mixture import Mixture
from fastmcmc.proposals.modal import Laplace, LaplaceRandomWalk, ModeHopping

__all__ = [
    "CrankNicolson",
    "Custom",
    "DataDriven",
    "DifferentialEvolution",
    "Independence",
    "Laplace",
    "LaplaceRandomWalk",
    "Mixture",
    "ModeHopping",
    "Proposal",
    "RandomWalk",
    "StudentMixture",
]
