"""Writes docs/api.md from the signatures and docstrings of the public names."""

import dataclasses
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import fastmcmc

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
# Public, but left out of `__all__`, because loading them loads an optional dependency.
ON_DEMAND = {"fastmcmc.gp": ["GaussianProcessRegressor"]}
# For authors of new kernels, proposals and blocks, and not for their users.
CONTRACTS = (fastmcmc.kernels.Kernel, fastmcmc.proposals.Proposal, fastmcmc.blocks.Block)
INTRODUCTION = """\
# API reference

Generated from the docstrings by `make api`. Arguments after `*` are keyword-only. The package is
fully annotated, so an editor shows the types. `fastmcmc.emcee` has [its own page](from-emcee.md).
"""


def is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("fastmcmc")


def show_default(value: Any) -> str:
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    return repr(value).replace("<factory>", "...")


class Verbatim(str):
    __repr__ = str.__str__


def signature(name: str, value: Any) -> str:
    """The call, without annotations, whose spelling varies with the version of Python."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    hidden = {"self", *(field.name for field in fields if "internal" in field.metadata)}
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=parameter.default
            if parameter.default is parameter.empty
            else Verbatim(show_default(parameter.default)),
        )
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name not in hidden and not parameter.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def docstring(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    is_generated = dataclasses.is_dataclass(value) and text.startswith(f"{value.__name__}(")
    return "" if is_generated else text


def markdown(text: str) -> str:
    """Sections such as `Args:` become lists, and other indented paragraphs become code."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if section := re.match(r"(Args|Attributes|Returns|Raises):\n", paragraph):
            body = textwrap.dedent(paragraph[section.end() :])
            body, count = re.subn(r"^([\w*]+(?:, \w+)*): ", r"- `\1`: ", body, flags=re.MULTILINE)
            body = re.sub(r"^ +", "  ", body, flags=re.MULTILINE)
            paragraph = f"**{section[1]}**" + ("\n\n" if count else " ") + body
        elif paragraph.startswith(("    ", ">>>")):
            paragraph = f"```text\n{textwrap.dedent(paragraph)}\n```"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def members(owner: type) -> Iterator[str]:
    """One list item for each documented method or property, inherited ones included."""
    bases = [base for base in owner.__mro__ if is_ours(base)]
    hidden = {name for base in bases if base in CONTRACTS for name in vars(base)}
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        member = inspect.getattr_static(owner, name)
        if name in hidden or (name.startswith("_") and name not in ("__call__", "__getitem__")):
            continue
        if isinstance(member, property | functools.cached_property):
            label = name
        elif inspect.isroutine(member) and is_ours(member := getattr(owner, name)):
            label = signature(name, member)
        else:
            continue
        if text := markdown(docstring(member)):
            yield f"- `{label}`\n" + textwrap.indent(text, "  ")


def entry(path: str, name: str, value: Any) -> Iterator[str]:
    yield f"### {path}.{name}".replace("fastmcmc.", "", 1)
    if not (inspect.isclass(value) and issubclass(value, BaseException)):
        yield f"`{signature(name, value)}`"
    yield markdown(docstring(value))
    if inspect.isclass(value) and (listed := "\n".join(members(value))):
        yield f"**Methods and properties**\n\n{listed}"


def public_names(module: ModuleType) -> dict[str, Any]:
    names = [*module.__all__, *ON_DEMAND.get(module.__name__, [])]
    return {name: getattr(module, name) for name in sorted(names, key=lambda n: (n < "a", n))}


def public_modules() -> list[ModuleType]:
    inner = [value for name, value in public_names(fastmcmc).items() if name != "emcee"]
    return [fastmcmc, *filter(inspect.ismodule, inner)]


def render() -> str:
    modules = public_modules()
    contents = "\n".join(
        f"| [`{module.__name__}`](#{module.__name__.replace('.', '')}) "
        f"| {docstring(module).splitlines()[0]} |"
        for module in modules
    )
    parts = [
        INTRODUCTION.strip(),
        f"| Module | Holds |\n|---|---|\n{contents}",
    ]
    for module in modules:
        parts += [f"## {module.__name__}", markdown(docstring(module).partition("\n\n")[2])]
        for name, value in public_names(module).items():
            if not inspect.ismodule(value):
                parts += entry(module.__name__, name, value)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
