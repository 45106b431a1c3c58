"""Functions written in JAX or PyTorch, with the gradients that those derive."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from fastmcmc.targets.returns import split

OfPoint: TypeAlias = Callable[[Any], Any]


def differentiated(
    function: Callable[..., Any], framework: str, args: Any, kwargs: Mapping[str, Any]
) -> tuple[OfPoint, OfPoint]:
    """The function and its gradient, each of a point (or a batch) in NumPy alone."""
    if framework not in FRAMEWORKS:
        raise ValueError(f'gradient must be a function, "jax" or "torch"; got {framework!r}')
    return FRAMEWORKS[framework](lambda point: function(point, *args, **kwargs))


def with_jax(function: OfPoint) -> tuple[OfPoint, OfPoint]:
    import jax

    def total(point: Any) -> Any:
        return jax.numpy.sum(split(function(point))[0])

    return jax.jit(function), jax.jit(jax.grad(total))


def with_torch(function: OfPoint) -> tuple[OfPoint, OfPoint]:
    import torch

    def as_numpy(value: Any) -> Any:
        return value.numpy(force=True) if isinstance(value, torch.Tensor) else value

    def value(point: Any) -> Any:
        with torch.no_grad():
            found, extras = split(function(each(torch.as_tensor, point)))
        return as_numpy(found) if extras is None else (as_numpy(found), each(as_numpy, extras))

    def gradient(point: Any) -> Any:
        tensors = each(lambda array: torch.tensor(array, requires_grad=True), point)
        leaves = list(tensors.values()) if isinstance(point, Mapping) else [tensors]
        total = split(function(tensors))[0].sum()
        slopes = map(as_numpy, torch.autograd.grad(total, leaves, materialize_grads=True))
        return dict(zip(point, slopes, strict=True)) if isinstance(point, Mapping) else next(slopes)

    return value, gradient


def each(convert: OfPoint, arrays: Any) -> Any:
    """`convert` of an array, or of each in a dict."""
    if isinstance(arrays, Mapping):
        return {name: convert(array) for name, array in arrays.items()}
    return convert(arrays)


FRAMEWORKS = {"jax": with_jax, "torch": with_torch}
