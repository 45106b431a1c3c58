"""The kernel that needs no gradient, and that `sample` uses where it is the faster."""

from fastmcmc.kernels.metropolis import Metropolis
from fastmcmc.proposals import (
    CrankNicolson,
    DifferentialEvolution,
    Independence,
    Mixture,
    ModeHopping,
    Proposal,
    RandomWalk,
    StudentMixture,
)


def default_mixture(modes: int) -> Metropolis:
    """Chains that share a fitted proposal agree with each other even where the fit misses mass.

    So two wide, heavy-tailed components and the local moves keep a share whatever warm-up shows.
    """
    floors: dict[Proposal, float] = {
        StudentMixture(): 0.05,
        Independence(degrees_of_freedom=2, scale=2): 0.1,
        StudentMixture(degrees_of_freedom=3, scale=2): 0.1,
        CrankNicolson(): 0.04,
        RandomWalk(): 0.04,
        DifferentialEvolution(): 0.02,
    }
    if modes > 1:
        floors[ModeHopping()] = 0.1
    return Metropolis(Mixture(list(floors), floors=list(floors.values())))
