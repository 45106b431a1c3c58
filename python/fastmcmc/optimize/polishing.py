"""A top to all its digits, by SciPy's optimisers; and its Hessian and mass."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy
from scipy.special import erfcx

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.optimize.peaks import Picture, derivatives
from fastmcmc.optimize.scales import values_at
from fastmcmc.parameters.space import Space
from mcmc_core.optimize.differences import Differences
from mcmc_core.targets.tolerant import TolerantTarget

DIFFERENCE = 1e-3  # of a scale
OUTSIDE = 1e10  # stands for an infinite loss, at which SciPy's line searches give up
# In units of the scales. True says that the method uses a gradient.
METHODS: dict[str, tuple[bool, dict[str, Any]]] = {
    "l-bfgs-b": (True, {"ftol": 1e-15, "gtol": 1e-8, "maxcor": 30, "maxls": 40}),
    "tnc": (True, {"maxfun": 10_000, "gtol": 1e-8, "ftol": 0}),
    "slsqp": (True, {"ftol": 1e-14, "maxiter": 1000}),
    "bfgs": (True, {"gtol": 1e-8}),
    "cg": (True, {"gtol": 1e-8}),
    "nelder-mead": (False, {"xatol": 1e-7, "fatol": 1e-10, "adaptive": True}),
    "powell": (False, {"xtol": 1e-8, "ftol": 1e-12}),
    "cobyqa": (False, {}),
}
TERMS = np.arange(1, 17)  # of the sum along each side of an integer


def check_method(method: Any) -> None:
    if method is not None and str(method).lower() not in METHODS:
        raise ValueError(f"method must be None or one of {list(METHODS)}, got {method!r}")


def polished(
    engine: Engine, space: Space, start: Array, value: float, scales: Array, method: str | None
) -> tuple[Array, float]:
    """Integers stay as they are."""
    method, free = (method or "l-bfgs-b").lower(), ~space.discrete
    if not free.any():
        return start, value
    (uses_gradient, options), size = METHODS[method], int(free.sum())
    low, high = space.constraints.low, space.constraints.high
    lowest, highest = ((low - start) / scales)[free], ((high - start) / scales)[free]
    steps = DIFFERENCE * scales * free
    differences = Differences(TolerantTarget(engine.target.fork(1), engine.fatal))

    def position_at(offsets: Array) -> Array:
        position = start.copy()
        moved = np.where(offsets >= highest, high[free], start[free] + offsets * scales[free])
        position[free] = np.where(offsets <= lowest, low[free], moved)
        return position.clip(low, high)

    def loss(offsets: Array) -> float:
        return min(value - values_at(engine, position_at(offsets)[None])[0], OUTSIDE)

    def loss_and_slope(offsets: Array) -> tuple[float, Array]:
        point, has_gradient = position_at(offsets)[None], engine.target.has_gradient
        returned = engine.evaluate(point, gradient=has_gradient, tolerant=True)
        row = returned[0][0] if has_gradient else returned[0]
        if (found := row[len(start)]) == -np.inf:
            return OUTSIDE, np.zeros(size)
        slope = -((returned[1][0] if has_gradient else differences(row, steps)) * scales)[free]
        return value - found, np.where(np.isfinite(slope), slope, 0)

    if method == "nelder-mead":
        inwards = np.where(highest > -lowest, 1.0, -1.0)
        options = options | {"initial_simplex": np.eye(size + 1, size, -1) * inwards}
        options["maxfev"] = 2000 * size
    # With bounds, Powell's line searches span them, and so leave the hill that they started on.
    bounded = method not in ("bfgs", "cg", "powell") and np.isfinite([lowest, highest]).any()
    found = scipy.optimize.minimize(
        loss_and_slope if uses_gradient else loss,
        np.zeros(size),
        method=method,
        jac=uses_gradient,
        bounds=scipy.optimize.Bounds(lowest, highest) if bounded else None,
        options=options,
    )
    engine.evaluations += differences.evaluations
    position = position_at(found.x)
    higher = float(values_at(engine, position[None])[0])
    return (position, higher) if higher >= value else (start, value)


def describe_top(
    engine: Engine, space: Space, picture: Picture, scales: Array
) -> scipy.optimize.OptimizeResult:
    """With the Hessian itself if it is positive definite, and otherwise that of `picture`."""
    peak, discrete = picture.peak, space.discrete
    position, inverse, low, high = (
        peak.position,
        peak.ellipse.inverse,
        space.constraints.low,
        space.constraints.high,
    )
    on_bound = ~discrete & (np.minimum(position - low, high - position) < 1e-3 * scales)
    # The mass of a Gaussian that a bound cuts off, as a share of the whole. Where the Hessian is no
    # guide, the width comes from the slope, and this share is right for an exponential.
    shares = np.where(on_bound, 0.4, 1.0)
    covariance, log_volume = peak.ellipse.covariance, peak.ellipse.log_determinant
    if peak.ellipse.is_diagonal:
        hessian, repaired = inverse**2, False
    elif (fine := fine_derivatives(engine, space, picture, scales)) is None:
        hessian, repaired = inverse @ inverse.T, True
    else:
        (slope, curvature), repaired = fine, False
        spread = np.linalg.inv(curvature)
        hessian, covariance = (
            curvature / np.outer(scales, scales),
            spread * np.outer(scales, scales),
        )
        log_volume = np.log(scales).sum() - np.linalg.slogdet(curvature)[1] / 2
        shares[on_bound] = erfcx(np.abs(slope) * np.sqrt(spread.diagonal() / 2))[on_bound] / 2
    log_mass = peak.value + log_volume + np.log(np.sqrt(2 * np.pi) * shares[~discrete]).sum()
    if discrete.any():
        sums = integer_sums(engine, space, position, peak.value, scales)
        log_mass += np.log(sums / scales[discrete]).sum()
    return scipy.optimize.OptimizeResult(
        x=position.astype(np.int64)
        if discrete.all() and not space.layout.is_dict
        else space.layout.unpack(position),
        fun=peak.value,
        hess=hessian,
        hess_inv=covariance,
        repaired=repaired,
        log_mass=float(log_mass),
    )


def fine_derivatives(
    engine: Engine, space: Space, picture: Picture, scales: Array
) -> tuple[Array, Array] | None:
    """As `derivatives`, from short steps. None if noise, a kink or a flat direction spoils them."""
    reach, discrete = 1e-3 if engine.target.has_gradient else 0.02, space.discrete
    position, margin = picture.peak.position, np.where(discrete, 0, 1.01 * reach * scales)
    centre = position.clip(space.constraints.low + margin, space.constraints.high - margin)
    value = float(values_at(engine, centre[None])[0])
    slope, curvature = derivatives(engine, centre, value, scales, reach)
    curvature[discrete] = curvature[:, discrete] = 0
    curvature[discrete, discrete] = 1
    if not np.isfinite(curvature).all() or curvature.diagonal().max() > 10:
        return None
    # An eigenvalue that is all truncation error changes with the step, as a true one does not.
    bends = np.linalg.eigvalsh(curvature)
    if bends[0] < 1e-3:
        again = derivatives(engine, centre, value, scales, reach / 2)[1][~discrete][:, ~discrete]
        if not (
            np.isfinite(again).all()
            and abs(np.linalg.eigvalsh(again)[0] - bends[0]) < 0.1 * bends[0]
        ):
            return None
    return (
        (slope + curvature @ ((centre - position) / scales), curvature)
        if bends[0] > 1e-12
        else None
    )


def integer_sums(
    engine: Engine, space: Space, position: Array, value: float, scales: Array
) -> Array:
    """Along each integer, the sum of the density down both sides of a top, relative to the top."""
    sums = []
    for axis in np.flatnonzero(space.discrete):
        stride, total = max(1, int(scales[axis] / 2)), 1.0
        for side in (-stride, stride):
            places = position[axis] + side * TERMS
            places = places[
                (places >= space.constraints.low[axis]) & (places <= space.constraints.high[axis])
            ]
            if len(places):
                points = np.where(np.arange(len(position)) == axis, places[:, None], position)
                drops = values_at(engine, points) - value
                falling = np.logical_and.accumulate(drops <= np.append(0, drops[:-1]))
                total += np.exp(drops[falling]).sum()
        sums.append(stride * total)
    return np.array(sums)
