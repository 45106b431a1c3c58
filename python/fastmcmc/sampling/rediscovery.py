"""Modes that the chains stumble on after the search has missed them."""

from dataclasses import replace

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.kernels.contract import Evidence, Setting
from fastmcmc.optimize.survey import Depth, Survey, survey

APART = 1.05  # R-hat above which chains may be in different modes
MOST_CHAINS = 16  # that are climbed from


def outlying(draws: Array, known: Survey) -> Array:
    """The draws that are farthest from every known mode. A brief visit to another shows here."""
    distances = np.full(len(draws), np.inf)
    for mode in known.modes:
        own = np.square(mode.ellipse.whiten(draws - mode.position)).sum(axis=1)
        distances = np.minimum(distances, own)
    return draws[np.unique(distances, return_index=True)[1][-MOST_CHAINS:]]


def wider_survey(
    engine: Engine, setting: Setting, evidence: Evidence, budget: float
) -> Survey | None:
    """The survey again, from its own regions and from the chains; None if it shows nothing new."""
    known, draws = setting.survey, evidence.draws
    chains = np.argsort(evidence.log_prob.mean(axis=1))
    chains = chains[np.unique(np.linspace(0, len(chains) - 1, MOST_CHAINS).astype(int))]
    points = np.vstack([draws[chains, -1], draws[chains, evidence.log_prob[chains].argmax(axis=1)]])
    strays = outlying(setting.space.to_free(draws.reshape(-1, draws.shape[2])), known)
    centres = [peak.position for peak in known.regions]
    starts = np.vstack([*centres, setting.space.to_free(points), strays])
    rows = engine.evaluate(starts, tolerant=True)
    found = survey(
        engine,
        setting.space,
        rows[np.isfinite(rows[:, starts.shape[1]])],
        Depth.MODES,
        setting.rng,
        target_ess=setting.target_ess,
        effort=0,
        most_evaluations=budget,
    )
    more = len(found.modes) > len(known.modes)
    best, dimension = found.modes[0], starts.shape[1]
    elsewhere = all(
        best.log_mass > mode.log_mass + 1
        and np.square(mode.ellipse.whiten(best.position - mode.position)).sum() > 25 + 2 * dimension
        for mode in known.modes
    )
    return replace(found, starts=known.starts + found.starts) if more or elsewhere else None
