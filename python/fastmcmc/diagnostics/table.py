"""The table of estimates and diagnostics, for terminals and notebooks."""

import difflib
import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.diagnostics.columns import FEWEST_DRAWS, as_draws, diagnose
from fastmcmc.diagnostics.estimates import TAILS
from fastmcmc.parameters.layout import Layout

COLUMNS = ("mean", "sd", "5%", "50%", "95%", "mcse", "ess_bulk", "ess_tail", "rhat")
MANY_CHAINS = 64  # more than this, and than their draws, suggests swapped axes
MOST_ROWS = 40
WORST_ROWS = 3  # of each diagnostic, kept when a table is shortened


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Estimates and diagnostics, with a row for each scalar parameter.

    The columns are mean, sd, 5%, 50%, 95%, mcse (the Monte Carlo error of the mean), ess_bulk,
    ess_tail and rhat.

    - `table.mean` or `table["5%"]` is a column, as an array in the order of `table.names`.
    - `table["sigma"]` is a row, as a dict. `table["beta"]` gathers `beta[0]`, `beta[1]`, ... into
      arrays of that parameter's shape.
    - `table["sigma", "mean"]` is one entry.

    A parameter that is named like a column wins in `table[name]`; `table.columns` always holds the
    columns. `notes` are lines to show under the table.
    """

    names: Sequence[str]
    columns: Mapping[str, Array]
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Any:
        return iter(self.names)

    def __getattr__(self, column: str) -> Array:
        if column not in COLUMNS:
            raise AttributeError(f"a Summary has no {column!r}; its columns are {COLUMNS}")
        return self.columns[column]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, COLUMNS)]

    def __getitem__(self, key: str | tuple[str, str]) -> Any:
        if isinstance(key, tuple):
            name, column = key
            return self[name][column]
        rows = self._rows_of(key)
        if rows.size:
            return {column: values[rows] for column, values in self.columns.items()}
        if key in self.columns:
            return self.columns[key]
        close = difflib.get_close_matches(str(key), [*self.names, *COLUMNS], cutoff=0.3)
        raise KeyError(f"no parameter or column is named {key!r}; the nearest are {close}")

    def _rows_of(self, name: str) -> Any:
        if name in self.names:
            return np.array(self.names.index(name))
        rows = [row for row, label in enumerate(self.names) if label.rpartition("[")[0] == name]
        last = self.names[rows[-1]].rpartition("[")[2][:-1].split(",") if rows else []
        shape = [int(index) + 1 for index in last if index.strip().isdecimal()]
        return np.reshape(rows, shape if shape and math.prod(shape) == len(rows) else -1)

    def to_pandas(self) -> Any:
        """The table as a `pandas.DataFrame`, at full precision."""
        import pandas

        return pandas.DataFrame(dict(self.columns), index=list(self.names))

    def to_text(self, *, most_rows: int | None = None) -> str:
        """The table as text: all of it, or shortened to about `most_rows`."""
        rows, notes = self._cells(most_rows)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in rows
        ]
        return "\n".join(lines + notes)

    def __repr__(self) -> str:
        return self.to_text(most_rows=MOST_ROWS)

    def _repr_html_(self) -> str:
        (header, *rows), notes = self._cells(MOST_ROWS)
        body = "".join(f"<tr>{_tags('th', row[:1])}{_tags('td', row[1:])}</tr>" for row in rows)
        # The classes keep MathJax from reading dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe">'
            f"<thead><tr>{_tags('th', header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{_tags('p', notes)}</div>"
        )

    def _cells(self, most_rows: int | None) -> tuple[list[list[str]], list[str]]:
        """The header and rows to show, and the lines that go under them."""
        shown = self._shown_rows(most_rows)
        rows, previous = [["", *COLUMNS]], -1
        for row in shown:
            if row > previous + 1:
                rows.append(["..."] + [""] * len(COLUMNS))
            values = [float(self.columns[column][row]) for column in COLUMNS]
            rows.append([self.names[row], *_format_row(values)])
            previous = row
        notes = list(self.notes)
        if len(shown) < len(self):
            notes.insert(
                0,
                f"{len(shown)} of {len(self)} rows: the first, the last and the worst mixed. "
                "to_text() gives all.",
            )
        return rows, notes

    def _shown_rows(self, most_rows: int | None) -> list[int]:
        rows = range(len(self))
        if most_rows is None or len(self) <= most_rows:
            return list(rows)
        ends = max(1, (most_rows - 3 * WORST_ROWS) // 2)
        shown = {*rows[:ends], *rows[-ends:]}
        for badness in (self.rhat, -self.ess_bulk, -self.ess_tail):
            shown.update(np.argsort(badness, kind="stable")[-WORST_ROWS:].tolist())
        return sorted(shown)


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)


def _format_row(values: list[float]) -> list[str]:
    """Estimates end at the first digit of the Monte Carlo error; later ones would be noise."""
    *estimates, error, bulk, tail, rhat = values
    if 0 < error < math.inf:
        last = int(f"{error:.0e}".partition("e")[2])
        largest = max(abs(x) for x in (*estimates, error) if math.isfinite(x))
        cells = [_format_to_digit(x, last, largest) for x in (*estimates, error)]
    else:
        cells = [f"{x:.6g}" for x in (*estimates, error)]
    return [*cells, f"{bulk:.0f}", f"{tail:.0f}", f"{rhat:.3f}" if rhat < 100 else f"{rhat:.3g}"]


def _format_to_digit(x: float, last: int, largest: float) -> str:
    """`x` down to the digit for 10**last, in a notation that suits the `largest` of its row."""
    x = round(x, -last) + 0.0
    if last < 4 and (last >= -6 or largest >= 1e-3):
        return f"{x:.{max(0, -last)}f}"
    if x == 0 or not math.isfinite(x):
        return f"{x:g}"
    return f"{x:.{max(0, int(f'{x:.15e}'.partition('e')[2]) - last)}e}"


def summary(
    draws: Any, names: Iterable[str] | None = None, *, notes: Iterable[str] = ()
) -> Summary:
    """Estimates and diagnostics of each parameter, as a `Summary`.

    `draws` has shape (chain, draw, *shape), or is a dict of such arrays by name. `names` has one
    label for each scalar parameter, in C order. `notes` are lines to show under the table.
    """
    if isinstance(draws, Mapping):
        arrays = {str(name): as_draws(draws[name], f"draws[{name!r}]") for name in draws}
    else:
        arrays = {"x": as_draws(draws)}
    layout = Layout({name: values.shape[2:] for name, values in arrays.items()})
    if names is None:
        labels = layout.labels
    else:
        labels = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(labels) != layout.size:
        shapes = ", ".join(str(values.shape) for values in arrays.values())
        raise ValueError(
            f"got {len(labels)} names for {layout.size} parameters; draws of shape {shapes} are "
            "read as (chain, draw, ...)"
        )
    table = np.empty((len(COLUMNS), layout.size))
    for name, values in arrays.items():
        table[:, layout.slices[name]] = np.reshape(_statistics(values), (len(COLUMNS), -1))
    lines = (notes,) if isinstance(notes, str) else tuple(notes)
    for chains, length in {values.shape[:2] for values in arrays.values()}:
        if chains > max(length, MANY_CHAINS):
            lines += (
                f"Read as {chains} chains of {length} draws; the axes are (chain, draw, ...).",
            )
    return Summary(tuple(labels), dict(zip(COLUMNS, table, strict=True)), lines)


def _statistics(values: Array) -> list[Array]:
    """The columns of the table, in their order."""
    quantiles = (*TAILS, 0.5)
    found = diagnose(
        values, rhat=True, bulk=True, moments=True, quantiles=quantiles, quantile_sizes=2
    )
    size = values.shape[0] * values.shape[1]
    if size and values.shape[1] < FEWEST_DRAWS:  # too short to diagnose, but not to describe
        with np.errstate(invalid="ignore"):
            found["mean"] = values.mean(axis=(0, 1))
            found["quantiles"] = np.quantile(values, quantiles, axis=(0, 1))
            if size > 1:
                found["sd"] = values.std(axis=(0, 1), ddof=1)
    low, high, median = found["quantiles"]
    error = found["sd"] / np.sqrt(found["ess_mean"])
    tail = np.minimum(*found["ess_quantiles"][:2])
    estimates = [found["mean"], found["sd"], low, median, high]
    return [*estimates, error, found["ess_bulk"], tail, found["rhat"]]
