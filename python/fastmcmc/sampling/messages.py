"""What a run tells its user."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import DrawStore
from fastmcmc.engine import Engine
from fastmcmc.kernels.contract import Tuner
from fastmcmc.parameters.space import Space
from fastmcmc.sampling.checks import describe
from fastmcmc.sampling.options import Options
from fastmcmc.sampling.stopping import Mixing

LARGEST = 1e140
FEWEST_KEPT = 100  # draws of each chain that the memory limit must have room for

GO_ON = {
    "draws": "Ask for more draws, or leave draws out to run until converged",
    "max_evaluations": "Raise max_evaluations",
    "max_time": "Raise max_time",
}
SPLIT = (
    "The chains have settled in different modes, and do not cross between them. If those differ "
    "only in the order of a mixture's components, declare the means as Ordered(). Otherwise sum "
    "the integers out, with logsumexp."
)


def require_memory(options: Options, store: DrawStore) -> None:
    draws = options.draws or FEWEST_KEPT
    needed = 0 if options.draws and store.window < np.inf else store.size_at(draws * store.thin)
    if options.keep_warmup and options.warmup:
        needed += store.size_at(options.warmup * store.thin)
    if needed > options.max_memory:
        raise MemoryError(
            f"{options.chains} chains of {draws:,} draws need {needed:.3g} bytes, more than "
            f"max_memory={options.max_memory:.3g}. Ask for fewer draws, with thin= for a run as "
            "long; give a checkpoint to keep them on the disk; or raise max_memory"
        )


def require_workable_size(positions: Array, space: Space) -> None:
    """Tuning squares the coordinates."""
    sizes = np.abs(positions).max(axis=0)
    for i in np.flatnonzero(sizes > LARGEST):
        raise ValueError(
            f"{space.layout.labels[space.parameter_of[i]]} starts at a size of {sizes[i]:.0e}, "
            f"beyond the {LARGEST:.0e} that can be tuned to. Sample its log, or use larger units"
        )


def unmixed(mixing: Mixing, draws: Array, space: Space, reason: str | None) -> str:
    if draws.shape[1] < 4:
        return f"There are too few draws to judge. {next_step(reason)}"
    worst, labels = mixing.failing[0], space.layout.labels
    facts = mixing.describe(labels)
    if np.isnan(mixing.rhat[worst]):
        return f"{facts} No move of {labels[worst]} was accepted: check its support and the kernel."
    if reason == "no progress":
        return (
            f"{facts} A longer run is unlikely to help. Check that the posterior is proper, and "
            "reparameterise it (non-centred, or on a log scale); or set max_evaluations to insist."
        )
    if reason == "doubt":
        return facts
    slow = float(mixing.ess.min()) < 1e-3 * draws[..., 0].size
    return f"{facts} {next_step(reason)}" + " Mixing is slow: try to reparameterise." * slow


def next_step(reason: str | None) -> str:
    return f"{GO_ON.get(reason or '', 'Run for longer')}; resume=result goes on from here."


def unjudged(reason: str, draws: int) -> str:
    if draws:
        return f"The run was cut short, and its draws were not checked. {next_step(reason)}"
    return f"The run stopped before warm-up ended. {GO_ON.get(reason, 'Run for longer')}."


def notes(
    engine: Engine, space: Space, tuner: Tuner | None, store: DrawStore, options: Options
) -> tuple[str, ...]:
    lines = tuner.notes() if tuner else []
    if engine.not_a_number_rows:
        example = describe(space, engine.not_a_number_rows[-1][: engine.target.dimension])
        lines.append(
            f"{engine.not_a_number:,} proposals gave NaN and were rejected, as at {example}."
        )
    if store.thin > options.thin:
        lines.append(f"One step in {store.thin} was kept, to stay within max_memory.")
    return tuple(lines)
