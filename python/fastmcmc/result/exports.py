"""A result in the forms that pandas and ArviZ work with."""

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmcmc.seeds import as_generator

if TYPE_CHECKING:
    from fastmcmc.result.result import Result

ARVIZ_NAMES = {
    "accepted": "acceptance_rate",
    "divergent": "diverging",
    "leapfrogs": "n_steps",
    "depth": "tree_depth",
}


def optional(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"this needs {name}: pip install {name}") from error


def to_dataframe(result: "Result") -> Any:
    pandas = optional("pandas")
    chains, draws, width = result.table.shape
    own = [*result.names, *result.extras_layout.labels]

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in own else name

    columns = [*result.names, unused("log_prob"), *result.extras_layout.labels]
    columns += map(unused, result.statistics)
    index = pandas.MultiIndex.from_product(
        [range(chains), range(draws)], names=[unused("chain"), unused("draw")]
    )
    values = np.array(result.table, order="C").reshape(-1, width)
    frame = pandas.DataFrame(values, index=index, columns=columns, copy=False)
    integers = np.flatnonzero(result.space.constraints.kinds == "integer")
    return frame.astype({columns[i]: np.int64 for i in integers})


def to_arviz(
    result: "Result",
    *,
    log_likelihood: Any,
    posterior_predictive: Any,
    observed_data: Any,
    coords: Mapping[str, Any] | None,
    dims: Mapping[str, Sequence[str]] | None,
    args: Sequence[Any],
    seed: Any,
) -> Any:
    arviz = optional("arviz")
    observed = {} if observed_data is None else by_name(observed_data, "y")
    name = next(iter(observed)) if len(observed) == 1 else "y"
    groups = {
        "posterior": {key: result[key] for key in result},
        "sample_stats": sample_statistics(result),
        "observed_data": observed,
    }
    pointwise = {
        "log_likelihood": (log_likelihood, None),
        "posterior_predictive": (posterior_predictive, as_generator(seed)),
    }
    for group, (given, rng) in pointwise.items():
        if callable(given):
            given = result.map(given, args=args, seed=rng)
        elif isinstance(given, str):
            groups["posterior"].pop(given, None)
            given = result[given]
        if given is not None:
            groups[group] = by_name(given, name)
            require_draws(groups[group], group, result.table.shape[:2])
    if result.warmup_draws is not None and result.warmup_draws.size:
        select = result.layout.select
        groups["warmup_posterior"] = {
            k: select(result.warmup_draws, k) for k in result.layout.shapes
        }
        groups["warmup_sample_stats"] = {"lp": result.warmup_log_prob}
    datasets = {
        group: as_dataset(arrays, group != "observed_data", coords or {}, dims or {})
        for group, arrays in groups.items()
        if arrays
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return optional("xarray").DataTree.from_dict(datasets)


def sample_statistics(result: "Result") -> dict[str, Any]:
    statistics: dict[str, Any] = {
        ARVIZ_NAMES.get(name, name): part for name, part in result.statistics.items()
    }
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"] > 0
    return {"lp": result.log_prob, **statistics}


def by_name(given: Any, default: str) -> dict[str, np.ndarray]:
    """From one array, a dict of them, or a table."""
    named = given if isinstance(given, Mapping) or hasattr(given, "columns") else {default: given}
    return {name: np.asarray(named[name]) for name in named}


def require_draws(arrays: dict[str, np.ndarray], group: str, shape: tuple[int, ...]) -> None:
    for name, array in arrays.items():
        if array.shape[:2] != shape:
            raise ValueError(
                f"{group}[{name!r}] must have shape (chain, draw, ...), starting with {shape}; "
                f"got {array.shape}"
            )
        if group == "log_likelihood" and array.ndim == 2 and len(arrays) == 1:
            raise ValueError("log_likelihood must have a term for each observation, not their sum")


def as_dataset(
    arrays: dict[str, Any],
    sampled: bool,
    coords: Mapping[str, Any],
    dims: Mapping[str, Sequence[str]],
) -> Any:
    """Built with xarray, since ArviZ's own converters differ between its versions."""
    variables = {}
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        if name in ("chain", "draw"):
            raise ValueError(f"ArviZ keeps the name {name!r} for itself; rename that quantity")
        leading = ["chain", "draw"] if sampled else []
        given = dims.get(name, ())
        axes = [given] if isinstance(given, str) else list(given)
        axes += [f"{name}_dim_{i}" for i in range(len(axes), array.ndim - len(leading))]
        if len(axes := leading + axes) != array.ndim:
            raise ValueError(f"dims gives {name} the axes {axes}, but its shape is {array.shape}")
        variables[name] = axes, np.array(array)
        sizes.update(zip(axes, array.shape, strict=True))
    labels = {axis: np.asarray(coords.get(axis, np.arange(size))) for axis, size in sizes.items()}
    attributes = {"inference_library": "fastmcmc"}
    return optional("xarray").Dataset(variables, labels, attributes)
