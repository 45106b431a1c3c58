"""An optimiser's state as a file. docs/file-format.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc import gp
from fastmcmc.bayesopt import acquisitions
from fastmcmc.bayesopt.history import Entry
from fastmcmc.bayesopt.settings import Settings
from fastmcmc.bayesopt.space import Space
from fastmcmc.bayesopt.surrogate import Start
from fastmcmc.bayesopt.variables import Categorical, Integer, Real, Variable, plain_choice
from fastmcmc.gp.covariances import Product, Sum
from fastmcmc.storage.archive import FilePath, read_archive, reading, write_archive

KIND = "optimizer"
CLASSES = {
    cls.__name__: cls
    for cls in (
        *(Real, Integer, Categorical, Settings),
        *acquisitions.Acquisition.__subclasses__(),
        *(gp.Constant, gp.Linear, gp.Matern12, gp.Matern32, gp.Matern52, gp.Periodic, Sum, Product),
        *(gp.RationalQuadratic, gp.SquaredExponential),
        *(gp.Fixed, gp.Learnt, gp.Gamma, gp.InverseGamma, gp.LogNormal),
    )
}


@dataclass
class State:
    """All that an optimiser knows."""

    space: Space
    settings: Settings
    entropy: int
    entries: list[Entry]
    starts: dict[str, Start]


def save(path: FilePath, state: State) -> None:
    entries = state.entries
    tree = {
        "bounds": plain_bounds(state.space),
        "settings": state.settings,
        "entropy": state.entropy,
        "rows": np.array([entry.row for entry in entries]).reshape(-1, len(state.space.names)),
        "trials": {name: [getattr(entry, name) for entry in entries] for name in Entry._fields[1:]},
        "starts": {name: start._asdict() for name, start in state.starts.items()},
    }
    write_archive(path, tree, kind=KIND, classes=CLASSES)


def load(path: FilePath) -> State:
    tree = read_archive(path, kind=KIND, classes=CLASSES)
    with reading(path):
        columns = [tree["trials"][name] for name in Entry._fields[1:]]
        entries = [Entry(*fields) for fields in zip(tree["rows"], *columns, strict=True)]
        starts = {name: Start(**fields) for name, fields in tree["starts"].items()}
        return State(Space(tree["bounds"]), tree["settings"], tree["entropy"], entries, starts)


def resumed(path: FilePath, new: State) -> State:
    """The saved trials under the new settings, which must be for the same problem."""
    old, space = load(path), new.space
    advice = "use another path, and pass `earlier=load(path).history` to keep its results"
    if old.space.is_named == space.is_named and set(old.space.names) == set(space.names):
        before = dict(zip(old.space.names, old.space.variables, strict=True))
        for name, variable in zip(space.names, map(plain_variable, space.variables), strict=True):
            if repr(before[name]) != repr(variable):
                raise ValueError(f"{path} has {name} as {before[name]}, not {variable}; {advice}")
    else:
        raise ValueError(f"{path} has the variables {old.space.names}, not {space.names}; {advice}")
    if old.settings.maximize != new.settings.maximize:
        goal = "maximum" if old.settings.maximize else "minimum"
        raise ValueError(f"{path} holds a search for a {goal}; {advice}")
    order = [old.space.names.index(name) for name in space.names]
    entries = [entry._replace(row=entry.row[order]) for entry in old.entries]
    same_model = old.settings.covariance == new.settings.covariance and order == sorted(order)
    return State(space, new.settings, old.entropy, entries, old.starts if same_model else {})


def plain_bounds(space: Space) -> Any:
    variables: Sequence[Variable] = [plain_variable(variable) for variable in space.variables]
    return dict(zip(space.names, variables, strict=True)) if space.is_named else variables


def plain_variable(variable: Variable) -> Variable:
    if isinstance(variable, Categorical):
        return Categorical([plain_choice(choice) for choice in variable.choices])
    return variable
