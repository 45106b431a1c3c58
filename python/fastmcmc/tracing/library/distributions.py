"""The distributions of scipy.stats, frozen or not."""

import functools
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value, exp, log, where
from fastmcmc.tracing.library import multivariate
from fastmcmc.tracing.library.families import FAMILIES, LOG_TAILS, MEANS, all_of, is_whole
from fastmcmc.tracing.library.registry import NoRule, Rule, call_library
from fastmcmc.tracing.library.stand_ins import ADAPTERS, StandIn
from fastmcmc.tracing.purity import OBJECT_METHODS, is_distribution
from fastmcmc.tracing.values.traced import real_symbol


def _build(distribution: Any, name: str, method: str, *args: Any, **kwargs: Any) -> Value:
    x, args = (0.0, args) if method == "mean" else (args[0], args[1:])
    family, is_discrete = FAMILIES[name], hasattr(distribution, "logpmf")
    names = [*(distribution.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | kwargs
    *shapes, loc, scale = (real_symbol(given[each]) for each in names)
    x = real_symbol(x)
    z = (x - loc) / scale
    # NaN goes in where SciPy gives it, ahead of the data, so that it costs nothing per point.
    spoiled = where(all_of(family.valid(*shapes), scale > 0), 0.0, np.nan)
    if method == "mean":
        return MEANS[name](*shapes) * scale + loc + spoiled
    if method.endswith(("pdf", "pmf")):
        result = family.log_density(z, *shapes) + (spoiled - log(scale))
        inside = all_of(
            family.support(z, *shapes) if family.support else 1.0,
            is_whole(z) if is_discrete else 1.0,
        )
        if family.support:
            result = where(inside, result, graph.minimum(z, spoiled - np.inf))
        return result if method.startswith("log") else exp(result)
    if (name, method) in LOG_TAILS:
        return LOG_TAILS[name, method](z, *shapes) + spoiled
    tail = getattr(family, method.removeprefix("log"))(z, *shapes) + spoiled
    return log(tail) if method.startswith("log") else tail


def _is_listed(name: str, method: str) -> bool:
    if name not in FAMILIES or method == "mean":
        return name in MEANS
    has_tail = getattr(FAMILIES[name], method.removeprefix("log"), None) is not None
    return method.endswith(("pdf", "pmf")) or has_tail or (name, method) in LOG_TAILS


class Unlisted(Refusal):
    """A method has traced arguments and no rule, so SciPy's own formula is all that is left."""

    def __init__(self, label: str, *call: Any) -> None:
        super().__init__(f"{label} is not traced")
        self.call = call


class Distribution(StandIn):
    """With the parameters that it was frozen with, if any."""

    methods = OBJECT_METHODS - {"__call__"}

    def __init__(self, distribution: Any, args: Any = (), kwargs: Any = None) -> None:
        self.distribution, self.args, self.kwargs = distribution, args, kwargs or {}

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        distribution = self.distribution
        family = getattr(distribution, "name", type(distribution).__name__.removesuffix("_gen"))
        args, kwargs = [*args, *self.args], self.kwargs | kwargs
        if "x" in kwargs or "k" in kwargs:
            args.insert(0, kwargs.pop("x") if "x" in kwargs else kwargs.pop("k"))
        known = multivariate.RULES.get((family, name))
        if known is None and _is_listed(family, name):
            known = Rule(functools.partial(_build, distribution, family, name), elementwise=True)
        label = f"scipy.stats.{family}.{name}"
        try:
            return call_library(label, getattr(distribution, name), args, kwargs, known)
        except NoRule:
            raise Unlisted(label, distribution, name, args, kwargs) from None


def freeze(distribution: Any, args: Any, kwargs: Any) -> Distribution:
    """Without SciPy, which takes a millisecond to freeze one."""
    if type(distribution).__name__ == "multivariate_normal_gen" or "seed" in kwargs:
        return multivariate.freeze(Distribution(distribution, args, kwargs))
    return Distribution(distribution, args, kwargs)


def _adapt(owner: Any) -> StandIn | None:
    if is_distribution(owner):
        return Distribution(owner)
    kind = type(owner).__name__
    if kind in ("rv_continuous_frozen", "rv_discrete_frozen"):
        return Distribution(owner.dist, owner.args, owner.kwds)
    if kind == "multivariate_normal_frozen" and not owner.allow_singular:
        return Distribution(scipy.stats.multivariate_normal, (owner.mean, owner.cov))
    if kind == "gaussian_kde":
        return multivariate.KernelDensity(owner)
    if kind == "dirichlet_frozen":
        return Distribution(scipy.stats.dirichlet, (owner.alpha,))
    return None


ADAPTERS.append(_adapt)
