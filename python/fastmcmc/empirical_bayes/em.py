"""Monte Carlo EM (Wei and Tanner 1990), for a marginal likelihood with no closed form."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count, as_positive
from fastmcmc.diagnostics import ess as effective_sizes
from fastmcmc.empirical_bayes.joint import Joint
from fastmcmc.empirical_bayes.maximization import Maximization, Step
from fastmcmc.notices import ConvergenceWarning
from fastmcmc.parameters.reading import read_parameters
from fastmcmc.parameters.space import Space, smooth_box
from fastmcmc.result.result import Result
from fastmcmc.sampling.sample import DEFAULT_CHAINS, sample
from fastmcmc.seeds import Seed, private_sequence

FIRST_ESS, FEWEST_DRAWS = 400, 50
# The ESS of all the refining rounds, times precision². One round needs about the ratio of the
# missing information to the observed, so a maximum that exhausts this is hardly one at all.
BUDGET = 60
SAMPLING_OPTIONS = {"names", "kernel", "chains", "native", "workers", "mode_search", "progress"}


@dataclass(frozen=True, eq=False, repr=False)
class MarginalFit:
    """What `monte_carlo_em` returns. Hyperparameters are in the form in which they were given.

    Attributes:
        hyperparameters: Those that maximise the marginal likelihood.
        standard_errors: Of that estimate, from the curvature; NaN if no maximum was found.
        monte_carlo_errors: How far another seed would move it.
        posterior: Draws of the parameters given the hyperparameters, as from `sample`.
        history: The hyperparameters at the start and after each round, along a first axis.
        converged: Whether the maximum was found to the precision asked for.
    """

    hyperparameters: Any
    standard_errors: Any
    monte_carlo_errors: Any
    posterior: Result
    history: Any
    converged: bool

    def __repr__(self) -> str:
        return (
            f"MarginalFit(hyperparameters={self.hyperparameters}, "
            f"standard_errors={self.standard_errors}, converged={self.converged})"
        )


def monte_carlo_em(
    log_joint: Callable[..., Any],
    x0: Any,
    hyperparameters: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    bounds: Any = None,
    hyperparameter_bounds: Any = None,
    precision: float = 0.05,
    max_rounds: int = 50,
    seed: Seed = None,
    **sampling: Any,
) -> MarginalFit:
    """Maximise the marginal likelihood of the hyperparameters, and sample the parameters there.

    Args:
        log_joint: `log_joint(parameters, hyperparameters, *args, **kwargs)` is the log density of
            the data and the parameters. It must keep every term that depends on the
            hyperparameters, normalising constants included, and its support must not.
        x0, bounds: Of the parameters, as in `sample`.
        hyperparameters, hyperparameter_bounds: A start and bounds, in the same forms.
        precision: The largest Monte Carlo error to accept, in standard errors.
        max_rounds: Of sampling and maximising.
        **sampling: `names`, `kernel`, `chains`, `native`, `workers`, `mode_search` and `progress`
            go to `sample`.
    """
    if unknown := sampling.keys() - SAMPLING_OPTIONS:
        raise TypeError(f"{sorted(unknown)} are not among the options {sorted(SAMPLING_OPTIONS)}")
    precision, max_rounds = as_positive(precision, "precision"), as_count(max_rounds, "max_rounds")
    space, free = read_hyperparameters(hyperparameters, hyperparameter_bounds)
    sequence, history = private_sequence(seed), [free]

    def draw(start: Any, free: Array, **length: Any) -> Result:
        given = space.layout.unpack(space.to_parameters(free[None])[0])
        return sample(
            log_joint, start, args=(given, *args), kwargs=kwargs, bounds=bounds,
            seed=sequence.spawn(1)[0], **length, **sampling,
        )  # fmt: skip

    ess, joint, doubt = float(FIRST_ESS), None, f"it was still moving after {max_rounds} rounds"
    budget = max(BUDGET / precision**2, 20 * FIRST_ESS)
    efficiency = 0.5 * (sampling.get("chains") or DEFAULT_CHAINS)  # ESS for each step of the chains
    for _ in range(max_rounds):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # Passing every test of convergence takes many times the draws that a round needs.
            result = draw(x0, free, draws=max(FEWEST_DRAWS, math.ceil(ess / efficiency)))
            if is_short := (found := least_ess(result)) < ess / 2:
                result = draw(x0, free, target_ess=ess)
                found = least_ess(result)
        if not (has_failed := is_short and not result.converged):
            efficiency = found / result.draws.shape[1]
        x0 = [result.layout.unpack(point) for point in result.draws[:, -1]]
        if joint is None:
            point = np.append(result.draws[0, -1], space.to_parameters(free[None]))
            joint = Joint(log_joint, args, kwargs or {}, result.layout, space, point, result.native)
            sampling |= {} if result.native else {"native": False}  # one notice is enough
        every = max(1, int(result.log_prob.size / (3 * ess)))
        with np.errstate(all="ignore"):
            step = Maximization(joint, result.draws[:, ::every], free).step()
        history.append(free := step.free)
        # Until the gain is lost in the noise, the same number of draws will do.
        if step.errors is not None or step.gain < 2 / math.sqrt(ess):
            excess = math.inf if step.errors is None else step.errors.max() / precision
            if has_failed:
                doubt = sampler_doubt(result)
                break
            if excess <= 1:
                doubt = ""
                break
            ess *= 2 if step.errors is None else min(max(1.3 * excess**2, 1.5), 5)
        budget -= ess if ess > FIRST_ESS else 0
        if budget < 0:
            doubt = "the marginal likelihood is nearly flat here, or highest on a bound"
            break

    values, posterior = space.to_parameters(np.array(history)), draw(x0, free, target_ess=1000)
    doubt = doubt or ("" if posterior.converged else sampler_doubt(posterior))
    if doubt:
        warnings.warn(
            f"Monte Carlo EM did not converge: {doubt}. It ended at "
            f"{space.layout.describe(values[-1])}; see the result's history",
            ConvergenceWarning,
            stacklevel=2,
        )
    estimate, standard_errors, errors, path = map(
        space.layout.unpack, (values[-1], *natural_errors(space, step), values)
    )
    return MarginalFit(estimate, standard_errors, errors, posterior, path, not doubt)


def least_ess(result: Result) -> float:
    """Of the parameters that move; 1 if none does."""
    return float(np.fmax(np.fmin.reduce(effective_sizes(result.draws, method="mean")), 1))


def sampler_doubt(result: Result) -> str:
    return f"the sampler did not converge ({' '.join(result.doubts)})"


def read_hyperparameters(start: Any, bounds: Any) -> tuple[Space, Array]:
    try:
        layout, constraints, points = read_parameters(start, bounds)
    except (TypeError, ValueError) as error:
        error.add_note("Here x0 and bounds stand for hyperparameters and hyperparameter_bounds.")
        raise
    if len(points) != 1 or (constraints.kinds == "integer").any():
        raise ValueError("hyperparameters must be one starting point, of real numbers")
    space = Space(layout, constraints, smooth_box(constraints, points[0]))
    return space, space.to_free(points)[0]


def natural_errors(space: Space, step: Step) -> tuple[Array, Array]:
    """Standard errors and Monte Carlo errors of the hyperparameters, by the delta method."""
    if step.covariance is None or step.errors is None:
        return np.full(space.layout.size, np.nan), np.full(space.layout.size, np.nan)
    moves = 1e-3 * np.linalg.cholesky(step.covariance).T
    changes = space.to_parameters(step.free + moves) - space.to_parameters(step.free - moves)
    standard_errors = np.linalg.norm(changes, axis=0) / 2e-3
    # Coordinates match hyperparameters one to one, except in a simplex, which has one fewer.
    relative = step.errors if len(step.errors) == len(standard_errors) else step.errors.max()
    return standard_errors, relative * standard_errors
