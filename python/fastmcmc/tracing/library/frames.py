"""DataFrames with traced columns, and grouping by constant keys."""

from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.library.registry import call_on_constants, rule
from fastmcmc.tracing.library.stand_ins import StandIn
from fastmcmc.tracing.purity import is_pandas, words
from fastmcmc.tracing.values import arrays
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    constant,
    gather,
    owned,
    real_symbol,
    wrap,
)


@rule("pandas.Series", direct=True)
def _series(function: Any, data: Any, index: Any = None, name: Any = None) -> Any:
    if is_pandas(concrete(data)) or type(data) is dict:
        raise TypeError("its data have labels")
    value = function(np.array(concrete(data)), index=constant(index), name=constant(name))
    return wrap(value, real_symbol(data))


def rearranged_series(function: Any, series: Any, *args: Any, **kwargs: Any) -> Any:
    """For a method that only moves the elements about, and fills any gaps with NaN."""
    if "fill_value" in kwargs or len(args) > 1 or series.value.ndim != 1:
        raise TypeError("it is traced for a Series, with its usual arguments")
    data, terms = series.value, real_symbol(series)
    value = function(data, *constant(args), **constant(kwargs))
    places = function(type(data)(np.arange(1, len(data) + 1), data.index), *args, **kwargs)
    if np.ndim(value) > 1 or value.dtype.kind not in "bif":
        raise TypeError("it does not give a Series of numbers")
    places = np.nan_to_num(np.asarray(places, dtype=float)).astype(int)
    return wrap(value, graph.take(graph.concatenate([np.nan, terms]), places))


for _name in words("shift head tail reindex sort_index reset_index"):
    rule(f"pandas.{_name}", direct=True)(rearranged_series)


@rule("pandas.diff", series=True)
def _difference(series: Any, periods: int = 1) -> Value:
    earlier = rearranged_series(type(series.value).shift, series, periods)
    if series.value.dtype.kind == "b":
        raise TypeError("it is boolean")
    return real_symbol(series) - real_symbol(earlier)


@rule("pandas.fillna", series=True)
def _fill_gaps(series: Any, value: Any) -> Value:
    terms = real_symbol(series)
    return graph.where(graph.isnan(terms), _beside(series, value), terms)


@rule("pandas.dropna", direct=True)
def _drop_gaps(function: Any, series: Any) -> Any:
    known = wrap(series.value.notna(), ~graph.isnan(real_symbol(series)))
    return arrays.get_item(series, known)


@rule("pandas.where", series=True)
def _where(series: Any, cond: Any, other: Any = np.nan) -> Value:
    return graph.where(_beside(series, cond), real_symbol(series), _beside(series, other))


@rule("pandas.mask", series=True)
def _mask(series: Any, cond: Any, other: Any = np.nan) -> Value:
    return graph.where(_beside(series, cond), _beside(series, other), real_symbol(series))


def _beside(series: Any, other: Any) -> Value:
    """An argument whose elements meet those of a Series in order."""
    data, given = concrete(series), concrete(other)
    is_foreign = is_pandas(given) and not given.index.equals(data.index)
    if is_foreign or type(given) is dict or data.ndim != 1 or data.dtype != float:
        raise TypeError("it is traced for a Series of floats, and arguments with its labels")
    return real_symbol(other)


@rule("pandas.map", series=True)
def _look_up(series: Any, table: Any) -> Value:
    """Constant keys, in a dict or a Series of traced values."""
    if type(table) is dict:
        terms = real_symbol(list(table.values()))
        numbered = dict(zip(table, range(1, len(table) + 1), strict=True))
    else:
        terms = real_symbol(table)
        numbered = type(table.value)(np.arange(1, terms.size + 1), table.value.index)
    places = np.nan_to_num(np.asarray(constant(series).map(numbered), dtype=float)).astype(int)
    return graph.take(graph.concatenate([np.nan, terms]), places)


def is_frame(value: Any) -> bool:
    return is_pandas(value) and hasattr(value, "columns") and hasattr(value, "iloc")


def current_frame(value: Any) -> Any:
    """A DataFrame as it is now, if columns have been assigned to it."""
    return current().tables.get(id(value), (None, value))[1]


def assign_column(frame: Any, name: Any, value: Any) -> None:
    """The real DataFrame is left as it is; a `Table` answers for it from now on."""
    current().tables[id(frame)] = frame, as_table(current_frame(frame)).with_column(name, value)


def as_table(frame: Any) -> "Table":
    return frame if type(frame) is Table else Table(frame, {})


class Table(StandIn):
    """`frame` holds the values at this point, and `traced` the symbols of some of its columns."""

    methods = words("__getitem__ __setitem__ __len__ assign copy groupby")

    def __init__(self, frame: Any, traced: dict[str, Any]) -> None:
        self.frame, self.traced = frame, traced

    def with_column(self, name: Any, value: Any) -> "Table":
        if type(name) is not str:
            raise Refusal("only whole columns of a DataFrame can be assigned to in a trace")
        found: list[Traced] = []
        value = gather(value, found)
        data, traced = concrete(value), self.traced | {name: None}
        if found:
            if is_pandas(data) and not data.index.equals(self.frame.index):
                raise Refusal("a traced column has other labels than its DataFrame")
            traced[name] = owned(real_symbol(value))
        return Table(self.frame.assign(**{name: data}), traced)

    def column(self, name: str) -> Any:
        series = call_on_constants(self.frame.__getitem__, (name,), {})
        return wrap(series, self.traced.get(name))

    def attribute(self, name: str) -> Any:
        if name == "loc":
            return _Rows(self)
        if name in ("shape", "index"):
            return getattr(self.frame, name)
        if name not in self.frame.columns or hasattr(type(self.frame), name):
            return super().attribute(name)
        return self.column(name)

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        if name == "__getitem__" and type(args[0]) is str:
            return self.column(args[0])
        if name == "__setitem__":
            current().before_unconditional_change(current().birth(self))
            vars(self).update(vars(self.with_column(*args)))
            return None
        if name == "__len__":
            return len(self.frame)
        if name in ("assign", "copy") and not args:
            table = Table(self.frame, self.traced)
            for key, value in kwargs.items() if name == "assign" else ():
                table = table.with_column(key, value)
            return current().made(table)
        if name == "groupby" and type(args[0]) is str:
            return Groups(self, self.column(args[0]), kwargs)
        raise Refusal("a DataFrame with traced columns is traced only column by column")


class _Rows(StandIn):
    methods = words("__getitem__")

    def __init__(self, table: Table) -> None:
        self.table = table

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        rows, column = args[0]
        if type(column) is not str or np.asarray(concrete(rows)).dtype != bool:
            raise Refusal("`loc` of a traced DataFrame is traced only for a mask and a column")
        return arrays.get_item(self.table.column(column), rows)


class Groups(StandIn):
    """Of a `Table` or of one Series."""

    methods = words("__getitem__ sum mean transform")

    def __init__(self, source: Any, keys: Any, options: dict[str, Any]) -> None:
        if options.keys() - {"sort", "observed"}:
            raise Refusal("groupby is not traced with these options")
        self.source, self.keys, self.options = source, constant(keys), options

    def attribute(self, name: str) -> Any:
        if type(self.source) is not Table or name not in self.source.frame.columns:
            return super().attribute(name)
        return self.call("__getitem__", (name,), {})

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        if name == "__getitem__":
            series = self.source.call(name, args, {})
            if type(series) is Traced:
                return Groups(series, self.keys, self.options)
            return series.groupby(self.keys, **self.options)
        kind = args[0] if name == "transform" else name
        if type(self.source) is Table or kwargs or kind not in ("sum", "mean"):
            raise Refusal("only the sums and means of a column's groups are traced")
        terms = real_symbol(self.source)
        groups = self.source.value.groupby(self.keys, **self.options)
        codes, value = groups.ngroup().to_numpy(), getattr(groups, name)(*args)
        count = int(np.max(np.nan_to_num(codes))) + 1
        if codes.dtype.kind != "i" or (name != "transform" and len(value) != count):
            raise Refusal("groupby is not traced with missing keys or empty groups")
        known = graph.equal(terms, terms)
        result = graph.scatter_add(graph.where(known, terms, 0.0), codes, count)
        if kind == "mean":
            result = result / graph.scatter_add(known, codes, count)
        return wrap(value, graph.take(result, codes) if name == "transform" else result)
