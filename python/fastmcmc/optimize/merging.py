"""Whether two tops belong to one hill."""

from collections.abc import Sequence

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.optimize.peaks import Peak
from fastmcmc.optimize.scales import values_at
from mcmc_core.optimize.basins import Basins

MOST_COMPARED = 3  # of the nearest known peaks
NEAR = np.array([0.5, 1.5, 4.0])  # widths from the lower top, which is where a shallow dip lies
ALONG = np.array(
    [0.382, 0.618, 0.854]
)  # irrational shares, which no lattice of modes lines up with


def basins_of(peaks: Sequence[Peak]) -> Basins:
    return Basins(
        [peak.position for peak in peaks],
        [peak.value for peak in peaks],
        [peak.ellipse.inverse for peak in peaks],
    )


def joined_peak(
    engine: Engine, peaks: Sequence[Peak], position: Array, value: float, scales: Array, dip: float
) -> int | None:
    """The index of a peak that a straight path reaches without sinking `dip` below its lower end.

    This is the hill-valley test of Ursem (1999), "Multinational evolutionary algorithms".
    """
    offsets = np.array([peak.position for peak in peaks]).reshape(-1, len(position)) - position
    distances = np.sqrt(np.square(offsets / scales).sum(axis=1))
    for index in distances.argsort()[:MOST_COMPARED].tolist():
        peak, offset = peaks[index], offsets[index]
        start, distance = position, distances[index]
        if peak.value < value:
            start, offset = peak.position, -offset
            distance = np.sqrt(np.square(peak.ellipse.whiten(offset)).sum())
        shares = np.concatenate([ALONG, NEAR[ALONG[0] * distance > NEAR] / max(distance, 1)])
        if (
            values_at(engine, start + shares[:, None] * offset).min()
            >= min(value, peak.value) - dip
        ):
            return index
    return None
