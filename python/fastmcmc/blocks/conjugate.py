"""Conjugate blocks. Each states a prior and observations; the core works out the conditional."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.blocks.check import DRAWS, Joint
from fastmcmc.blocks.contract import Block
from fastmcmc.blocks.inputs import Input, Reader
from fastmcmc.blocks.site import Site
from mcmc_core.blocks.conjugate import Beta, Dirichlet, Gamma, InverseGamma, Normal
from mcmc_core.blocks.update import Update

CONTINUOUS = ("real", "first", "increment")


@dataclass(frozen=True, eq=False)
class Conjugate(Block):
    def __post_init__(self) -> None:
        """Data become private arrays, so that the block stays as it is and can be saved."""
        for name, given in vars(self).items():
            if not (name == "check" or given is None or isinstance(given, str) or callable(given)):
                object.__setattr__(self, name, as_floats(given, name, finite=False))

    @abstractmethod
    def arguments(self, reader: Reader) -> tuple[Any, ...]:
        """The core's class, and its arguments after the site and the family."""

    def updates(self, site: Site, chains: int, point: Array, trace: bool) -> list[Update]:
        native, *arguments = self.arguments(Reader(self, site, point, trace))
        return [native(site, type(self).__name__, *arguments) for _ in range(chains)]

    def verify(self, update: Update, joint: Joint) -> None:
        draws, log_densities = update.sample(joint.point, joint.stream, DRAWS)
        joint.require_acceptance(
            draws,
            log_densities,
            f"Check that the arguments of {type(self).__name__} match the function, and that they "
            "cover every term in which the block appears",
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Conjugate):
    """Its elements are independent, given the other parameters."""

    groups: Any = None
    native: ClassVar[type[Update]]

    @abstractmethod
    def inputs(self, reader: Reader) -> list[Input]:
        """The prior's two, the observations' two, then any others."""

    def arguments(self, reader: Reader) -> tuple[Any, ...]:
        reader.require(*CONTINUOUS)
        inputs = self.inputs(reader)
        observed = reader.observations(*inputs[2:4], reader.groups(reader.site.shape))
        groups, size, ends = observed[2], len(reader.site.indices), None
        if groups.values is not None:
            labels = groups.values[groups.index]
            if np.isin(labels, np.arange(size)).all():  # if not, the core names the one at fault
                order = np.argsort(labels, kind="stable")
                observed = [replace(given, index=given.index[order]) for given in observed]
                ends = np.searchsorted(labels[order], np.arange(size), side="right")
        return self.native, inputs[:2] + observed + inputs[4:], len(groups.index), ends


@dataclass(frozen=True, eq=False, kw_only=True)
class GammaPoisson(Elementwise):
    """Poisson rates θ, where

        θ ~ Gamma(prior_shape, rate=prior_rate),    counts ~ Poisson(θ[groups] · exposure).

    `groups` says which element of θ each observation belongs to. Without it, θ is broadcast
    against the observations, so a scalar has them all.
    """

    counts: Any
    exposure: Any = 1.0
    prior_shape: Any
    prior_rate: Any
    native = Gamma

    def inputs(self, reader: Reader) -> list[Input]:
        prior = [reader.prior("prior_shape", least=0), reader.prior("prior_rate", least=0)]
        return [*prior, reader.read("counts", least=0), reader.read("exposure", least=0)]


@dataclass(frozen=True, eq=False, kw_only=True)
class GammaRate(Elementwise):
    """The rates θ of gamma (with `shape=1`, exponential) observations, where

        θ ~ Gamma(prior_shape, rate=prior_rate),    observed ~ Gamma(shape, rate=θ[groups]).

    `groups` is as in `GammaPoisson`.
    """

    observed: Any
    shape: Any
    prior_shape: Any
    prior_rate: Any
    native = Gamma

    def inputs(self, reader: Reader) -> list[Input]:
        prior = [reader.prior("prior_shape", least=0), reader.prior("prior_rate", least=0)]
        return [*prior, reader.read("shape", least=0), reader.read("observed", least=0)]


@dataclass(frozen=True, eq=False, kw_only=True)
class BetaBinomial(Elementwise):
    """Probabilities θ, where

        θ ~ Beta(prior_a, prior_b),    successes ~ Binomial(trials, θ[groups]).

    `groups` is as in `GammaPoisson`.
    """

    successes: Any
    trials: Any = 1
    prior_a: Any
    prior_b: Any
    native = Beta

    def inputs(self, reader: Reader) -> list[Input]:
        prior = [reader.prior("prior_a", least=0), reader.prior("prior_b", least=0)]
        return [*prior, reader.read("successes", least=0), reader.read("trials", least=0)]


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalMean(Elementwise):
    """Means θ, where

        θ ~ Normal(prior_mean, prior_variance),    observed ~ Normal(θ[groups], variance).

    `prior_variance=np.inf` is a flat prior. `groups` is as in `GammaPoisson`.
    """

    observed: Any
    variance: Any
    prior_mean: Any = 0.0
    prior_variance: Any
    native = Normal

    def inputs(self, reader: Reader) -> list[Input]:
        prior = [reader.prior("prior_mean"), reader.prior("prior_variance", least=0, finite=False)]
        own, shared = (
            reader.read("variance", least=0, finite=False),
            Input.constant("", np.ones(())),
        )
        if not own.shape:
            own, shared = replace(shared, name=own.name), own
        return [*prior, reader.read("observed"), own, shared]


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalVariance(Elementwise):
    """Variances θ (not standard deviations), where

        θ ~ InverseGamma(prior_shape, prior_scale),    observed ~ Normal(mean, θ[groups]).

    The prior density is proportional to θ^-(prior_shape + 1) exp(-prior_scale / θ), so shape and
    scale 0 give 1 / θ. `groups` is as in `GammaPoisson`.
    """

    observed: Any
    mean: Any
    prior_shape: Any
    prior_scale: Any
    native = InverseGamma

    def inputs(self, reader: Reader) -> list[Input]:
        prior = [reader.prior("prior_shape"), reader.prior("prior_scale", least=0)]
        return [*prior, reader.read("observed"), reader.read("mean")]


@dataclass(frozen=True, eq=False, kw_only=True)
class DirichletCategorical(Conjugate):
    """A `Simplex()` θ, where

        θ ~ Dirichlet(prior_concentration),    labels ~ Categorical(θ[groups]).

    Give `labels`, from 0 up; or `counts` of each category, along the last axis; or both, to count
    each label so many times. If θ has several rows, `groups` says which row each label is from.
    """

    labels: Any = None
    counts: Any = 1.0
    groups: Any = None
    prior_concentration: Any

    def arguments(self, reader: Reader) -> tuple[Any, ...]:
        reader.require("simplex", "share", wanted="a Simplex()")
        shape, counts = reader.site.shape, reader.read("counts", least=0)
        if {part.stop - part.start for part in reader.site.own.constraints.simplexes()} != {
            shape[-1]
        }:
            raise reader.error("give each Simplex() a block of its own")
        if self.labels is not None:
            labels, groups = reader.read("labels", least=0), reader.groups(shape[:-1])
        elif counts.shape:
            labels = Input.constant("the block's categories", np.arange(float(shape[-1])))
            groups = reader.groups((*shape[:-1], 1))
        else:
            raise reader.error("give labels, or the counts of each category")
        observed = reader.observations(counts, labels, groups)
        prior = reader.prior("prior_concentration", least=0)
        return Dirichlet, [prior, *observed], len(observed[0].index)
