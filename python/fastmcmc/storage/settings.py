"""Kernels and their tuning state as plain data: classes by name alone, and no user's code."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any, NoReturn

import numpy as np

# The packages and modules whose classes a run's tuning is made of.
ROOMS = tuple(
    f"fastmcmc.{room}"
    for room in (
        "adaptation", "blocks", "ellipse", "kernels", "optimize", "parameters", "proposals",
        "storage.state",
    )
)  # fmt: skip
PLAIN = str | bool | int | float | np.bool_ | np.integer | np.floating | None


@dataclass(frozen=True)
class Described:
    """An instance of one of our dataclasses. Its module is left out, so that it may move."""

    name: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Omitted:
    """Stands where a user's function or object was."""

    name: str

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"this kernel held your {self.name}, which a saved or pickled result leaves out; "
            "pass the kernel that the run started with as kernel="
        )


CLASSES = {"settings": Described, "omitted": Omitted}


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith(ROOMS) and (
        dataclasses.is_dataclass(cls) or hasattr(cls, "_fields") or issubclass(cls, Enum)
    )


@cache
def our_classes() -> dict[str, list[type]]:
    modules = list(map(importlib.import_module, ROOMS))
    for package in [module for module in modules if hasattr(module, "__path__")]:
        inside = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        modules += [importlib.import_module(module.name) for module in inside]
    classes: dict[str, list[type]] = {}
    for module in modules:
        for cls in vars(module).values():
            if isinstance(cls, type) and cls.__module__ == module.__name__ and is_ours(cls):
                classes.setdefault(cls.__name__, []).append(cls)
    return classes


def field_names(cls: Any) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ["value"]))


def describe(value: Any) -> Any:
    """A tree that an archive can hold."""
    if (cls := type(value)) is Omitted or (cls is np.ndarray and not value.dtype.hasobject):
        return value
    if is_ours(cls):
        return Described(cls.__name__, {n: describe(getattr(value, n)) for n in field_names(cls)})
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, slice | range):
        return Described(cls.__name__, {"ends": describe((value.start, value.stop, value.step))})
    if cls in (list, tuple, frozenset):
        return cls(map(describe, value))
    if isinstance(value, Mapping):
        return {describe_key(key): describe(item) for key, item in value.items()}
    return Omitted(getattr(value, "__name__", cls.__name__))


def describe_key(key: Any) -> Any:
    return key if isinstance(key, (PLAIN, tuple, frozenset)) else Omitted(repr(key))


def revive(node: Any) -> Any:
    """The reverse of `describe`. Raises `LookupError` for a class that this release lacks."""
    if isinstance(node, (list, tuple)):
        return type(node)(map(revive, node))
    if isinstance(node, dict):
        return {key: revive(item) for key, item in node.items()}
    if not isinstance(node, Described):
        return node
    fields = revive(node.fields)
    if node.name in ("slice", "range"):
        return {"slice": slice, "range": range}[node.name](*fields["ends"])
    for cls in our_classes().get(node.name, []):
        if not dataclasses.is_dataclass(cls):
            if list(fields) == field_names(cls):
                return cls(*fields.values())
        elif (complete := defaults(cls) | fields).keys() == set(field_names(cls)):
            # Not through __init__: normalising a value a second time can change its last digit.
            instance: Any = object.__new__(cls)
            for name, value in complete.items():
                object.__setattr__(instance, name, value)
            return instance
    raise LookupError(f"this release has no {node.name} with the fields {list(fields)}")


def defaults(cls: Any) -> dict[str, Any]:
    """They let a class gain a field, and older files still be read."""
    missing = dataclasses.MISSING
    return {
        field.name: field.default if field.default_factory is missing else field.default_factory()
        for field in dataclasses.fields(cls)
        if field.default is not missing or field.default_factory is not missing
    }


def omissions(value: Any) -> Iterator[Omitted]:
    if isinstance(value, Omitted):
        yield value
    elif dataclasses.is_dataclass(value) and is_ours(type(value)):
        yield from omissions([getattr(value, name) for name in field_names(type(value))])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from omissions(item)


def require_whole(kernel: Any) -> None:
    for omitted in omissions(kernel):
        omitted()
