"""Functions written in JAX or PyTorch, with the gradients that those derive."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.targets.returns import split

OfPoint: TypeAlias = Callable[[Any], Any]
JAX_BATCH = 8  # points in each call, since JAX compiles anew for every shape


def differentiated(
    function: Callable[..., Any],
    framework: str,
    args: Any,
    kwargs: Mapping[str, Any],
    vectorized: bool,
) -> tuple[OfPoint, OfPoint, bool]:
    """The function and its gradient in NumPy alone, and whether they take batches."""
    if framework not in FRAMEWORKS:
        raise ValueError(f'gradient must be a function, "jax" or "torch"; got {framework!r}')
    return FRAMEWORKS[framework](lambda point: function(point, *args, **kwargs), vectorized)


def with_jax(function: OfPoint, vectorized: bool) -> tuple[OfPoint, OfPoint, bool]:
    import jax

    def total(point: Any) -> Any:
        return jax.numpy.sum(split(function(point))[0])

    def gradient(point: Any) -> Any:
        slopes = jax.grad(total, allow_int=True)(point)
        return each(lambda x: np.zeros(x.shape) if x.dtype == jax.dtypes.float0 else x, slopes)

    def prepared(function: OfPoint) -> OfPoint:
        if vectorized:
            return in_batches(jax.jit(lambda points, count: function(points)))
        return in_batches(jax.jit(looped(function)))

    return prepared(function), prepared(gradient), True


def looped(function: OfPoint) -> Callable[[Any, int], Any]:
    """Over the first points of a batch. Unlike `vmap`, it takes only the branches that they do."""
    import jax

    def of_batch(points: Any, count: int) -> Any:
        def fill(i: int, found: Any) -> Any:
            new = function(each(lambda x: x[i], points))
            return jax.tree.map(lambda rows, row: rows.at[i].set(row), found, new)

        forms = jax.eval_shape(function, each(lambda x: x[0], points))
        blank = jax.tree.map(lambda x: jax.numpy.zeros((JAX_BATCH, *x.shape), x.dtype), forms)
        return jax.lax.fori_loop(0, count, fill, blank)

    return of_batch


def in_batches(compiled: Callable[[Any, int], Any]) -> OfPoint:
    """For any number of points. `compiled` takes a full batch, and how many of its points count."""
    from jax import tree

    def joined(count: int, *pieces: Any) -> Any:
        if (shape := pieces[0].shape)[:1] != (JAX_BATCH,):
            raise ValueError(
                "with vectorized=True, the function must return a row for each of the "
                f"{JAX_BATCH} points that it is given, got shape {shape}"
            )
        return np.concatenate(pieces)[:count]

    def of_points(points: Any) -> Any:
        count, parts = len(tree.leaves(points)[0]), []
        for first in range(0, count, JAX_BATCH):
            rows = np.arange(first, first + JAX_BATCH)
            batch = each(partial(np.take, indices=rows, axis=0, mode="clip"), points)
            parts.append(compiled(batch, min(JAX_BATCH, count - first)))
        return tree.map(partial(joined, count), *parts)

    return of_points


def with_torch(function: OfPoint, vectorized: bool) -> tuple[OfPoint, OfPoint, bool]:
    import torch

    def as_numpy(value: Any) -> Any:
        return value.numpy(force=True) if isinstance(value, torch.Tensor) else value

    def value(point: Any) -> Any:
        with torch.no_grad():
            found, extras = split(function(each(torch.as_tensor, point)))
        return as_numpy(found) if extras is None else (as_numpy(found), each(as_numpy, extras))

    def gradient(point: Any) -> Any:
        tensors = each(lambda array: torch.tensor(np.asarray(array)), point)
        leaves = list(tensors.values()) if isinstance(point, Mapping) else [tensors]
        reals = [leaf.requires_grad_() for leaf in leaves if leaf.is_floating_point()]
        total = split(function(tensors))[0].sum()
        found = map(as_numpy, torch.autograd.grad(total, reals, materialize_grads=True))
        slopes = (next(found) if leaf.requires_grad else np.zeros(leaf.shape) for leaf in leaves)
        return dict(zip(point, slopes, strict=True)) if isinstance(point, Mapping) else next(slopes)

    return value, gradient, vectorized


def each(convert: OfPoint, arrays: Any) -> Any:
    """`convert` of an array, or of each in a dict."""
    if isinstance(arrays, Mapping):
        return {name: convert(array) for name, array in arrays.items()}
    return convert(arrays)


FRAMEWORKS = {"jax": with_jax, "torch": with_torch}
