"""The builtins, and the parts of the standard library that handle any kind of value."""

import ast
import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import operator
import types
import typing
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Raised, Refusal
from fastmcmc.tracing.language.callables import Bound, Closure, Context, Method
from fastmcmc.tracing.language.calls import handles
from fastmcmc.tracing.language.expressions import Expressions
from fastmcmc.tracing.language.objects import CONTAINERS, NO_SITE, is_data, usable
from fastmcmc.tracing.language.outside import MAPPINGS, MISSING
from fastmcmc.tracing.library import math_modules, members, ufuncs
from fastmcmc.tracing.library.registry import call_on_constants
from fastmcmc.tracing.library.stand_ins import StandIn
from fastmcmc.tracing.purity import SCALARS
from fastmcmc.tracing.values.symbols import Complex
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    constant,
    current_form,
    gather,
    pinned,
    real_symbol,
    with_fixed_length,
    wrap,
)

_CHOICE = ast.Pass()  # `max` and `min` can select even in a function without source


def _is_vector(value: Any) -> bool:
    data = concrete(current_form(value))
    return type(data) is np.ndarray and data.ndim == 1 and data.dtype == np.float64


for _function in ufuncs.OPERATORS:
    _is_unary = _function in (operator.neg, operator.pos, operator.invert, operator.abs)
    handles(_function)(
        functools.partial(
            lambda function, is_unary, run, *args: (run.unary if is_unary else run.binary)(
                function, *args
            ),
            _function,
            _is_unary,
        )
    )

handles(abs)(lambda run, x: run.unary(operator.abs, x))
handles(pow)(lambda run, x, y: run.binary(operator.pow, x, y))
handles(divmod)(
    lambda run, x, y: (run.binary(operator.floordiv, x, y), run.binary(operator.mod, x, y))
)
handles(len)(lambda run, value: run.length(value))
handles(bool)(lambda run, value=False: run.test(value))
handles(range)(lambda run, *args: range(*map(pinned, args)))
handles(slice)(lambda run, *args: slice(*args))
handles(operator.index)(lambda run, value: operator.index(constant(pinned(value))))
handles(operator.getitem)(lambda run, owner, key: run.get_item(owner, key))
handles(setattr)(lambda run, *args: run.set_attribute(*args))
handles(object.__setattr__)(lambda run, *args: run.store_attribute(*args))
handles(object.__init__)(lambda run, instance: None)
handles(vars)(lambda run, owner: run.get_attribute(owner, "__dict__"))
handles(typing.cast)(lambda run, kind, value: value)
handles(functools.partial)(lambda run, function, /, *args, **kwargs: Bound(function, args, kwargs))
handles(functools.wraps)(lambda run, wrapped: Bound(typing.cast, (None,)))
handles(callable)(lambda run, value: callable(_typical(value)))
handles(type)(lambda run, value: _by_type(type, value))
handles(isinstance)(lambda run, value, kinds: _by_type(lambda x: isinstance(x, kinds), value))
handles(issubclass)(lambda run, *args: issubclass(*args))
handles(contextlib.nullcontext)(lambda run: Context())
handles(contextlib.suppress)(lambda run, *kinds: Context(kinds))


def _on_constants(function: Any, run: Expressions, *args: Any, **kwargs: Any) -> Any:
    return call_on_constants(function, constant(args), constant(kwargs))


for _function in (
    str,
    repr,
    format,
    ord,
    chr,
    np.lib.array_utils.normalize_axis_index,
    np.lib.array_utils.normalize_axis_tuple,
):
    handles(_function)(functools.partial(_on_constants, _function))


def _typical(value: Any) -> Any:
    """A real value of the type that Python would have here."""
    if isinstance(value, StandIn):
        raise Refusal("it asks for the type of a SciPy object that was built from the parameters")
    if type(value) in (Closure, Bound, Method):
        return _typical
    return value.value if type(value) is Traced else usable(value)


def _by_type(ask: Any, value: Any) -> Any:
    answer = ask(_typical(value))
    is_number = type(value) is Traced and not isinstance(value.value, np.ndarray)
    if is_number and any(ask(kind(0)) != answer for kind in value.loose):
        raise Refusal("it asks for a type that depends on the parameters")
    return answer


@handles(getattr)
def _getattr(run: Expressions, owner: Any, name: str, default: Any = ...) -> Any:
    try:
        return run.get_attribute(owner, constant(name))
    except Raised as raised:
        if default is ... or not isinstance(raised.error, AttributeError):
            raise
        return default


handles(hasattr)(lambda run, owner, name: _getattr(run, owner, name, MISSING) is not MISSING)


def _number(kind: type, run: Expressions, value: Any = 0, *more: Any) -> Any:
    value = with_fixed_length(current_form(value))
    if not is_data(value):
        return run.call_special(value, f"__{kind.__name__}__")
    if type(value) is not Traced:
        return _on_constants(kind, run, value, *more)
    if kind is int:
        return math_modules.truncate(value)
    return wrap(call_on_constants(float, (value.value,), {}), graph.reshape(real_symbol(value), ()))


handles(float)(functools.partial(_number, float))
handles(int)(functools.partial(_number, int))


@handles(complex)
def _complex(run: Expressions, real: Any = 0.0, imag: Any = 0.0) -> Any:
    value = complex(*concrete(gather((real, imag), [])))
    return wrap(value, Complex(real_symbol(real), real_symbol(imag)))


@handles(round)
def _round(run: Expressions, number: Any, ndigits: Any = None) -> Any:
    if type(number) is not Traced:
        return _on_constants(round, run, number, ndigits)
    if ndigits is None:
        return math_modules.round_to_integer(number)
    if type(number.value) is float:
        raise Refusal("`round` of a Python float to some digits is not traced")
    return run.call(np.round, (number, ndigits))


def _collect(kind: Any, run: Expressions, items: Any = ()) -> Any:
    items = run.iterate(items)
    result = kind(map(run.key, items) if kind in (set, frozenset) else items)
    return run.control.made(result)


for _kind in (list, tuple, set, frozenset):
    handles(_kind)(functools.partial(_collect, _kind))


@handles(dict, collections.OrderedDict)
def _dict(run: Expressions, source: Any = (), /, **named: Any) -> Any:
    if type(source) in MAPPINGS or hasattr(type(source), "keys"):
        source = list(run.mapping_items(source))
    pairs = (run.iterate(pair) for pair in run.iterate(source))
    return run.control.made({run.key(key): value for key, value in pairs} | named)


@handles(collections.defaultdict)
def _defaultdict(run: Expressions, factory: Any) -> Any:
    result: Any = collections.defaultdict()
    result.default_factory = factory
    return run.control.made(result)


@handles(types.SimpleNamespace)
def _namespace(run: Expressions, **named: Any) -> Any:
    instance = run.new_instance(types.SimpleNamespace)
    vars(instance).update(named)
    return instance


def _lazily(function: Any, count: int | None, run: Expressions, *args: Any, **kwargs: Any) -> Any:
    """For a function that only passes on the items of its first `count` arguments."""
    iterators = [run.iterate(each) for each in args[:count]]
    return run.control.made(function(*iterators, *constant(args[len(iterators) :]), **kwargs))


for _function in (zip, itertools.chain, itertools.product, itertools.zip_longest):
    handles(_function)(functools.partial(_lazily, _function, None))
for _function in (
    iter,
    enumerate,
    itertools.islice,
    itertools.pairwise,
    itertools.combinations,
    itertools.permutations,
    itertools.combinations_with_replacement,
    itertools.cycle,
):
    handles(_function)(functools.partial(_lazily, _function, 1))
for _function in (itertools.count, itertools.repeat):
    handles(_function)(lambda run, *args, function=_function: run.control.made(function(*args)))

handles(reversed)(lambda run, items: run.control.made(reversed(list(run.iterate(items)))))


@handles(next)
def _next(run: Expressions, iterator: Iterator[Any], default: Any = MISSING) -> Any:
    item = next(run.iterate(iterator), default)
    if item is MISSING:
        raise Raised(StopIteration())
    return item


@handles(map)
def _map(run: Expressions, function: Any, *sources: Any) -> Any:
    rows = zip(*map(run.iterate, sources), strict=False)
    return run.control.made(run.call(function, row) for row in rows)


@handles(filter)
def _filter(run: Expressions, function: Any, items: Any) -> Any:
    test = bool if function is None else function
    return run.control.made(x for x in run.iterate(items) if run.decide(run.call(test, (x,))))


@handles(functools.reduce)
def _reduce(run: Expressions, function: Any, items: Any, *initial: Any) -> Any:
    return functools.reduce(lambda a, b: run.call(function, (a, b)), run.iterate(items), *initial)


@handles(sum)
def _sum(run: Expressions, items: Any, start: Any = 0) -> Any:
    if _is_vector(items) and len(concrete(items)):
        return run.binary(operator.add, start, run.call(np.sum, (items,)))
    for item in run.iterate(items):
        start = run.binary(operator.add, start, item)
    return start


handles(math.fsum)(lambda run, items: _number(float, run, _sum(run, items)))
handles(math.prod)(lambda run, items, start=1: _reduce(run, operator.mul, items, start))


def _all_or_any(stop: bool, run: Expressions, items: Any) -> Any:
    site, data = run.site, concrete(current_form(items))
    if type(data) is np.ndarray and data.ndim == 1:
        return run.test(run.call(np.any if stop else np.all, (items,)))
    return run.until(stop, map(run.test, run.iterate(items)), site)


handles(all)(functools.partial(_all_or_any, False))
handles(any)(functools.partial(_all_or_any, True))


def _extreme(
    beats: Any, run: Expressions, *args: Any, key: Any = None, default: Any = MISSING
) -> Any:
    """A later item wins only if it compares as better, so a NaN wins only if it comes first."""
    site, items = run.site, args[0] if len(args) == 1 else args
    if key is None and _is_vector(items) and type(items) is Traced and items.mask is None:
        first = run.get_item(items, 0)
        best = run.call(np.nanmax if beats is operator.gt else np.nanmin, (items,))
        return wrap(
            first.value if np.isnan(concrete(first)) else concrete(best),
            graph.where(graph.isnan(real_symbol(first)), np.nan, real_symbol(best)),
        )
    best, site = None, _CHOICE if site is NO_SITE else site
    for item in run.iterate(items):
        ranked = item, item if key is None else run.call(key, (item,))
        if best is None:
            best = ranked
        else:
            best = run.choose(run.binary(beats, ranked[1], best[1]), ranked, best, site)
    if best is None and default is MISSING:
        raise Raised(ValueError("the sequence is empty"))
    return default if best is None else usable(best[0])


handles(max)(functools.partial(_extreme, operator.gt))
handles(min)(functools.partial(_extreme, operator.lt))


@handles(sorted)
def _sorted(run: Expressions, items: Any, *, key: Any = None, reverse: bool = False) -> Any:
    ranked = [(x if key is None else run.call(key, (x,)), x) for x in run.iterate(items)]
    order = functools.cmp_to_key(lambda a, b: -run.decide(run.binary(operator.lt, a[0], b[0])))  # type: ignore[index]
    return run.control.made([x for _, x in sorted(ranked, key=order, reverse=reverse)])


def _copy(is_deep: bool, run: Expressions, value: Any) -> Any:
    kind = type(value)
    inner = functools.partial(_copy, True, run) if is_deep else lambda item: item
    if type(concrete(value)) in SCALARS or kind in (types.FunctionType, Closure):
        return value
    if kind in MAPPINGS:
        return run.control.made({key: inner(item) for key, item in value.items()})
    if kind in CONTAINERS:
        return run.control.made(kind(map(inner, value)))
    if is_data(value):
        return members.call_method(value, "copy", (), {})
    if (
        any(
            hasattr(kind, name)
            for name in ("__copy__", "__deepcopy__", "__setstate__", "__slots__")
        )
        or kind.__reduce_ex__ is not object.__reduce_ex__
        or kind.__new__ is not object.__new__
    ):
        raise Refusal(f"copying a {kind.__name__} is not traced")
    instance = run.new_instance(kind)
    vars(instance).update({name: inner(run.get_attribute(value, name)) for name in vars(value)})
    return instance


handles(copy.copy)(functools.partial(_copy, False))
handles(copy.deepcopy)(functools.partial(_copy, True))
handles(dataclasses.fields)(lambda run, instance: dataclasses.fields(instance))


@handles(dataclasses.replace)
def _replace(run: Expressions, instance: Any, /, **changes: Any) -> Any:
    names = [field.name for field in dataclasses.fields(instance) if field.init]
    kept = {name: run.get_attribute(instance, name) for name in names if name not in changes}
    return run.call(type(instance), (), kept | changes)


@handles(np.errstate)
def _errstate(run: Expressions, **modes: Any) -> Context:
    if not set(modes.values()) <= {"ignore", "warn", None}:
        raise Refusal("it has NumPy raise or report floating-point errors")
    return Context()


@handles(warnings.catch_warnings, warnings.simplefilter, warnings.filterwarnings)
def _ignore_warnings(run: Expressions, action: str = "ignore", *_: Any, **options: Any) -> Context:
    if action != "ignore" or "record" in options:
        raise Refusal("it acts on warnings")
    return Context()


@handles(np.fromiter)
def _fromiter(run: Expressions, items: Any, dtype: Any, count: int = -1) -> Any:
    items = itertools.islice(run.iterate(items), None if count < 0 else count)
    return run.call(np.array, (list(items), dtype))


@handles(operator.itemgetter)
def _itemgetter(run: Expressions, key: Any) -> Bound:
    return Bound(_item, (key,))


def _item(key: Any, owner: Any) -> Any:
    return owner[key]
