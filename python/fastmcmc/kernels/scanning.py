"""A look along each wide integer, for likely values that no climb leads to."""

from dataclasses import replace

import numpy as np

from fastmcmc.kernels.contract import Setting
from fastmcmc.optimize.survey import Peak, Survey

LEAST_VALUES = 4096  # that a scan may evaluate in all: fewer than the shortest run does
MOST_VALUES = 32_768
SCAN_WORK = 2e6  # nominal nanoseconds that it may take, if those buy more
BATCH_VALUES = 2**20
LIKELY = 12.0  # a value whose log density is further than this below the best one's is not
MOST_ISLANDS = 16  # along one integer


def scanned(setting: Setting, chosen: np.ndarray) -> tuple[Peak, ...]:
    """Peaks that the survey lacks, along the integer parameters in the mask `chosen`.

    Each is scanned from the first mode: over its whole range, or as much as can be afforded.
    """
    if setting.evaluate is None or not chosen.any():
        return ()
    known, parameter_of = setting.survey.modes, setting.space.parameter_of
    count = np.clip(SCAN_WORK / setting.target.work, LEAST_VALUES, MOST_VALUES) // chosen.sum()
    first, found = known[0], []
    for axis in np.flatnonzero(chosen[parameter_of]):
        low, high = (side[parameter_of[axis]] for side in setting.support)
        start = max(np.ceil(low), min(first.position[axis] - count // 2, high - count) // 1)
        line = np.arange(start, min(high + 0.5, start + count))
        heights = np.full(len(line), -np.inf)
        batch = max(1, BATCH_VALUES // setting.target.width)
        for i in range(0, len(line), batch):
            points = np.tile(first.position, (len(line[i : i + batch]), 1))
            points[:, axis] = line[i : i + batch]
            heights[i : i + batch] = setting.evaluate(points, tolerant=True)[:, points.shape[1]]
        likely = np.flatnonzero(heights > heights.max(initial=first.value) - LIKELY)
        islands = [
            island
            for island in np.split(likely, np.flatnonzero(np.diff(likely) > 1) + 1)
            if len(island)
            and not any(np.abs(line[island] - peak.position[axis]).min() < 1 for peak in known)
        ]
        for island in sorted(islands, key=lambda island: -heights[island].max())[:MOST_ISLANDS]:
            top, position = island[heights[island].argmax()], first.position.copy()
            position[axis] = line[top]
            found.append(replace(first, position=position, value=float(heights[top])))
    return tuple(found)


def with_peaks(survey: Survey, peaks: tuple[Peak, ...]) -> Survey:
    """The masses of `peaks` are not known, so all get an even share to begin with."""

    def shared(known: tuple[Peak, ...]) -> tuple[Peak, ...]:
        return tuple(replace(p, weight=1 / (len(known) + len(peaks))) for p in known + peaks)

    if not peaks:
        return survey
    return replace(survey, modes=shared(survey.modes), regions=shared(survey.regions))
