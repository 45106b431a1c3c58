"""The ways in which walkers move."""

from fastmcmc.emcee.moves.de import DEMove
from fastmcmc.emcee.moves.de_snooker import DESnookerMove
from fastmcmc.emcee.moves.gaussian import GaussianMove
from fastmcmc.emcee.moves.kde import KDEMove
from fastmcmc.emcee.moves.mh import MHMove
from fastmcmc.emcee.moves.move import Move
from fastmcmc.emcee.moves.red_blue import RedBlueMove
from fastmcmc.emcee.moves.stretch import StretchMove
from fastmcmc.emcee.moves.walk import WalkMove

__all__ = [
    "DEMove",
    "DESnookerMove",
    "GaussianMove",
    "KDEMove",
    "MHMove",
    "Move",
    "RedBlueMove",
    "StretchMove",
    "WalkMove",
]
