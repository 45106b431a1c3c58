"""The marginal likelihood inside a traced function: one native call, with its gradient."""

from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.gp.covariances import Covariance, Linear
from fastmcmc.gp.data import Data, as_array
from fastmcmc.gp.hyperparameters import Fixed, value_of
from fastmcmc.gp.process import GaussianProcess
from fastmcmc.gp.space import Space
from fastmcmc.tracing.hooks import call_target, is_traced, refuse, structural, traced_as
from mcmc_core.gp.likelihood import Likelihood, Mean


@structural
def prepare(covariance: Covariance, noise: Any, X: Any, y: Any) -> tuple[Likelihood, int, Any]:
    """The target, the number of points, and (leaf, field, fixed, sources) of each hyperparameter.

    The target takes the log of every slot of the covariance function, whether learnt or not, then
    the residuals, then their noise variances. `sources` says where each slot is in `at`.
    """
    known = noise if isinstance(noise, np.ndarray) else None
    space = Space(covariance, noise if known is None else Fixed(0.0), Data.read(X, y, known))
    slots = [range(entry.slot, entry.slot + entry.width) for entry in space.entries]
    used = [slot for run in slots[:-1] for slot in run]
    sources = np.full(len(space.values), -1, np.intp)
    sources[used] = range(len(used))
    values = np.append(space.values[:-1], 0.0)
    plan = tuple(
        (
            entry.leaf,
            entry.field,
            isinstance(entry.given, Fixed),
            tuple(space.sources[run].tolist()),
        )
        for entry, run in zip(space.entries, slots, strict=True)
    )
    target = Likelihood(space.posterior(0), values, sources, Mean.RESIDUALS, 0.0)
    return target, len(space.data.y), plan


def log_marginal_likelihood(
    process: GaussianProcess, X: Any, y: Any, *, gradient: bool = False, at: Any = None
) -> float:
    leaves = process.covariance.leaves()
    if gradient:
        refuse("the gradient of a Gaussian process's likelihood cannot be traced")
    if is_traced(X) or any(isinstance(leaf, Linear) and is_traced(leaf.origin) for leaf in leaves):
        refuse("a Gaussian process's X or origin depends on the parameters")
    target, count, plan = prepare(process.covariance, process.noise_variance, X, y)
    parts = []
    for leaf, field, fixed, sources in plan:
        is_noise = leaf == len(leaves)
        value = value_of(getattr(process if is_noise else leaves[leaf], field))
        if at is not None and not fixed:
            value = np.exp(np.atleast_1d(at)[list(sources)])
        elif value is None and not fixed:
            refuse(f"a Gaussian process's {field} has no value, so it would follow the data")
        elif value is None:
            value = 1.0  # a variance that another factor of its product makes redundant
        parts.append(np.zeros(count if is_noise else len(sources)) + np.ravel(value))
    mean = value_of(process.mean)
    residuals = np.ravel(y) - (0.0 if mean is None else mean)
    return call_target(
        target, np.concatenate([np.log(np.concatenate(parts[:-1])), residuals, parts[-1]])
    )


def traced_floats(value: Any, name: str) -> Array:
    """For the constructors' checks. Where this raises, the real function says why."""
    array = np.array(value, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(name)
    return array


traced_as(as_floats, traced_floats)
traced_as(as_array, traced_floats)
traced_as(GaussianProcess.log_marginal_likelihood, log_marginal_likelihood)
