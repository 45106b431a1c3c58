"""A result as plain data, and back. docs/file-format.md lists the fields."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import WINDOW_BYTES, in_memory
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space
from fastmcmc.storage import archive, runfile, settings
from fastmcmc.storage.archive import FilePath
from fastmcmc.storage.locks import WriterLock

if TYPE_CHECKING:
    from fastmcmc.result.result import Result

AS_THEY_ARE = (
    "converged", "stop_reason", "doubts", "notes", "evaluations", "native", "reason", "thin",
    "not_a_number", "warmup_draws", "warmup_log_prob", "means",
)  # fmt: skip
TUNING = ("kernel", "survey", "state")


def to_tree(result: "Result") -> dict[str, Any]:
    """All but the table. Only "tuning" depends on how this release's kernels are built."""
    layout, constraints = result.layout, result.space.constraints
    return {
        "shape": result.table.shape,
        "parameters": dict(layout.shapes),
        "is_dict": layout.is_dict,
        "integers": sorted(layout.integers),
        "extras": dict(result.extras_layout.shapes),
        "kinds": constraints.kinds,
        "bounds": (constraints.low, constraints.high),
        "mapped": tuple(result.space.box),
        **{name: getattr(result, name) for name in AS_THEY_ARE},
        "tuning": {name: settings.describe(getattr(result, name)) for name in TUNING},
    }


def from_tree(tree: dict[str, Any], table: Array) -> dict[str, Any]:
    """The fields of the result."""
    fields = {name: tree[name] for name in AS_THEY_ARE}
    for name in TUNING:
        try:
            fields[name] = settings.revive(tree["tuning"][name])
        except LookupError as error:
            fields[name] = None
            fields["notes"] += (f"The run's {name} could not be read: {error}.",)
    layout = Layout(tree["parameters"], tree["is_dict"], frozenset(tree["integers"]))
    return fields | {
        "table": table,
        "space": Space(layout, Constraints(tree["kinds"], *tree["bounds"]), tree["mapped"]),
        "extras_layout": Layout(tree["extras"], is_dict=True),
    }


def save(result: "Result", path: FilePath) -> None:
    with WriterLock(path):
        runfile.write(path, runfile.draw_bytes(result.table), runfile.pack(to_tree(result)))


def read_fields(reader: runfile.Reader) -> dict[str, Any]:
    with archive.reading(reader.path):
        shape = reader.tree["shape"]
        if 8 * np.prod(shape) > reader.header.body_size:
            raise ValueError("it holds fewer draws than it says")
        table = runfile.map_draws(reader.file, shape)
        return from_tree(reader.tree, table if table.nbytes > WINDOW_BYTES else in_memory(table))
