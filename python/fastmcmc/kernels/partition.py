"""How a Gibbs kernel divides a job: the blocks that it chooses, and what each is told."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmcmc.adaptation.covariance import from_factor
from fastmcmc.blocks.site import Site, indices_of, key_of
from fastmcmc.ellipse import Ellipse
from fastmcmc.kernels.automatic import Automatic
from fastmcmc.kernels.composite import child_setting
from fastmcmc.kernels.contract import Evidence, Kernel, Setting
from fastmcmc.kernels.default_mixture import default_mixture
from fastmcmc.kernels.discrete import DiscreteWalk, Enumerate
from fastmcmc.kernels.metropolis import Metropolis
from fastmcmc.optimize.survey import Peak
from fastmcmc.proposals import Laplace, Mixture, ModeHopping

FEW_VALUES = 16  # of an integer: enumerating them costs no more than a walk, whatever the function
ENUMERATION_WORK = 1e5  # nominal nanoseconds that a sweep may spend on larger ranges
MOST_JOINT = 30  # coordinates, for a block that moves integers and reals together
MOST_FITTED = 100  # coordinates of such a block; in more, no fit repays its cost, and it only hops


def left_out(setting: Setting, given: Mapping[Any, Any], work: float) -> tuple[np.ndarray, ...]:
    """Masks of the parameters that no block in `given` names: all, to enumerate, and to walk.

    `work` is the cost of a point.
    """
    layout = setting.space.layout
    left = np.ones(layout.size, dtype=bool)
    for key in given:
        left[indices_of(key, layout)] = False
    integers = left & (setting.space.constraints.kinds == "integer")
    values = np.floor(setting.support[1]) - np.ceil(setting.support[0]) + 1
    wider = max(1, int(np.sum(values[integers] > FEW_VALUES)))
    listed = integers & (values <= max(FEW_VALUES, ENUMERATION_WORK / (wider * work)))
    return left, listed, integers & ~listed


def default_blocks(
    setting: Setting, left: np.ndarray, listed: np.ndarray, walked: np.ndarray
) -> dict[Any, Kernel]:
    """Updates for the parameters that `left_out` found.

    An integer that is tied closely to a real parameter can only creep, or cannot move at all, while
    that is held. So where there are few parameters or several modes, a block moves all together.
    """
    layout, integers = setting.space.layout, listed | walked
    parts = [
        (listed, Enumerate()),
        (walked, DiscreteWalk()),
        (left & ~integers, Automatic()),
    ]
    blocks: dict[Any, Kernel] = {
        key_of(part, layout): kernel for part, kernel in parts if part.any()
    }
    modes = len(setting.survey.modes)
    alone = left.sum() == 1 and listed.any()
    if integers.any() and not alone and (modes > 1 or 1 < left.sum() <= MOST_JOINT):
        key = key_of(left, layout)
        if key in blocks:  # a dict takes each key once
            key = tuple(np.flatnonzero(left).tolist())
        hops = Metropolis(Mixture([ModeHopping(), Laplace()], [0.9, 0.1]))
        blocks[key] = default_mixture(modes) if left.sum() <= MOST_FITTED else hops
    return blocks


def block_setting(setting: Setting, site: Site) -> Setting:
    def held(peak: Peak) -> Peak:
        """With the shape that the peak has while the other coordinates stay where they are."""
        kept, ellipse = site.coordinates, peak.ellipse
        if ellipse.is_diagonal:
            ellipse = Ellipse.from_scales(ellipse.forward[kept])
        else:
            root = np.linalg.qr(ellipse.inverse[kept].T, mode="r")  # of the block's precision
            ellipse = from_factor(np.linalg.inv(root).T)
        return replace(peak, position=peak.position[kept], ellipse=ellipse)

    survey = setting.survey
    survey = replace(
        survey, modes=tuple(map(held, survey.modes)), regions=tuple(map(held, survey.regions))
    )
    if (known := setting.conditionals) is not None:
        setting = replace(setting, conditionals=replace(known, indices=known.indices[site.indices]))
    return child_setting(
        setting, len(site.coordinates), space=site.own, support=site.support, survey=survey
    )


def block_evidence(evidence: Evidence, site: Site) -> Evidence:
    def own(named: Mapping[str, Any]) -> dict[str, Any]:
        prefix = f"{site.label}."
        return {key.removeprefix(prefix): named[key] for key in named if key.startswith(prefix)}

    first, count = site.indices[0], len(site.indices)
    in_one_run = (np.diff(site.indices) == 1).all()  # then a view will do
    return replace(
        evidence,
        draws=evidence.draws[..., slice(first, first + count) if in_one_run else site.indices],
        statistics=own(evidence.statistics),
        totals=own(evidence.totals),
    )
