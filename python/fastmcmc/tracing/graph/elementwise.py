"""Element-wise operations, which broadcast as NumPy's do.

Any ufunc with a float64 loop is an operation. The interpreter runs it through its own kernel if it
has one of that name, and otherwise through the ufunc's inner loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.tracing.graph.indexing import FILL, broadcast_to, fill, view
from fastmcmc.tracing.graph.node import CONSTANT, Node, Operation, Value, build, plain, shape_of
from mcmc_core.program.control import inner_loop


@dataclass(frozen=True)
class Output:
    """One result of a ufunc that has several, as a function of its own."""

    ufunc: np.ufunc
    index: int

    @property
    def nin(self) -> int:
        return self.ufunc.nin

    @property
    def __name__(self) -> str:
        return f"{self.ufunc.__name__}[{self.index}]"

    def __call__(self, *arrays: Any) -> Any:
        return self.ufunc(*arrays)[self.index]


Ufunc: TypeAlias = np.ufunc | Output
UFUNCS: dict[Ufunc, Operation] = {}
LOOP_COST = 12.0  # of a typical function of the C library


def elementwise(op: Operation, *values: Value, params: Any = None) -> Value:
    """The node for `op`. Each of its arguments has one element, or as many as the node."""
    if op in _PLAIN:  # a long Python loop spends most of its tracing here
        a, b = values
        x = a if type(a) is Node and a.op is not CONSTANT else b
        if type(x) is Node and not x.shape and x.op is not CONSTANT:
            graph = x.graph
            y = b if x is a else a
            if isinstance(y, (float, int)):
                y = graph.wrap(y)
            if type(y) is Node and not y.shape and y is not x and y.value not in (0.0, 1.0, -1.0):
                return graph.node(op, (x, y) if x is a else (y, x), (), params)
    for value in values:
        if type(value) is Node and value.op is not CONSTANT:
            graph = value.graph
            break
    else:
        arrays = np.broadcast_arrays(*map(plain, values))
        return build(op, arrays, arrays[0].shape, params)
    args = tuple(map(graph.wrap, values))
    shape: tuple[int, ...] = ()
    is_ready = True
    for arg in args:
        if arg.shape:
            if not shape:
                shape = arg.shape
            elif arg.shape != shape:
                shape, is_ready = np.broadcast_shapes(shape, arg.shape), False
            if arg.size < 2 or arg.op is FILL or (arg.op is CONSTANT and arg.params):
                is_ready = False
    if not is_ready:
        size = math.prod(shape)
        if size == 0:
            return np.zeros(shape)
        args = tuple([_operand(arg, shape, size) for arg in args])
        if not any(arg.shape for arg in args):
            return fill(elementwise(op, *args, params=params), shape)
    if op in _IDENTITIES:
        simpler = _IDENTITIES[op](*args)
        if simpler is not None:
            return simpler if shape_of(simpler) == shape else broadcast_to(simpler, shape)
    return graph.node(op, args, shape, params)


def _operand(arg: Node, shape: tuple[int, ...], size: int) -> Node:
    if not arg.shape:
        return arg
    if arg.op is FILL:
        return arg.args[0]
    if arg.size == 1 or (arg.op is CONSTANT and arg.params):
        return arg.graph.wrap(view(arg, 0, ()))
    if arg.shape == shape:
        return arg
    return arg.graph.wrap(view(arg, 0, shape) if arg.size == size else broadcast_to(arg, shape))


def number(node: Node) -> float | None:
    """The value of a constant of shape ()."""
    return None if node.shape else node.value


def supports(ufunc: Ufunc) -> bool:
    """Whether `special.apply` takes this ufunc."""
    return ufunc in UFUNCS or loop_of(ufunc) is not None


def loop_of(function: Ufunc) -> tuple[int, ...] | None:
    """The details that the `ufunc` kernel needs to run its float64 loop."""
    if isinstance(function, Output):
        ufunc, index, outputs = function.ufunc, function.index, function.ufunc.nout
    else:
        ufunc, index, outputs = function, 0, 1
    types = "d" * ufunc.nin + "->" + "d" * outputs
    if ufunc.signature is not None or types not in ufunc.types:
        return None
    loop = inner_loop(ufunc, ufunc.types.index(types))
    return loop and (*loop, ufunc.nin, outputs, index)


def _defined(ufunc: np.ufunc, *values: Value) -> Value:
    return elementwise(UFUNCS[ufunc], *values)


Rule = Callable[..., Value] | None


def define(function: Any, *partials: Rule, name: str = "", **traits: Any) -> Operation:
    """An element-wise operation. A partial derivative is `rule(result, *arguments)`."""
    ufunc = function if isinstance(function, Ufunc) else None
    op = Operation(
        name or function.__name__,
        lambda node, *arrays: function(*arrays),
        partials,
        elementwise=True,
        ufunc=ufunc,
        **traits,
    )
    if ufunc is not None:
        UFUNCS[ufunc] = op
    return op


def _function(op: Operation) -> Callable[..., Value]:
    return lambda *values: elementwise(op, *values)


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """As `np.where`. What is not chosen has no effect on the gradient, even if it is NaN."""
    return elementwise(WHERE, condition, chosen, otherwise)


def to_float32(x: Value) -> Value:
    """`x` rounded to single precision. Round to integers with `apply(np.trunc, x)` and its kin."""
    return elementwise(TO_FLOAT32, x)


def _one(*_: Node) -> float:
    return 1.0


def _minus_one(*_: Node) -> float:
    return -1.0


ADD = define(np.add, _one, _one)
SUBTRACT = define(np.subtract, _one, _minus_one)
MULTIPLY = define(np.multiply, lambda y, a, b: b, lambda y, a, b: a)
DIVIDE = define(np.divide, lambda y, a, b: 1.0 / b, lambda y, a, b: -(y * (1.0 / b)), cost=0.16)
NEGATIVE = define(np.negative, _minus_one)
SQUARE = define(np.square, lambda y, x: 2.0 * x)
SQRT = define(np.sqrt, lambda y, x: 0.5 * (1.0 / y), cost=0.3, masks=True)
ABSOLUTE = define(np.absolute, lambda y, x: _defined(np.sign, x))
MAXIMUM = define(np.maximum, lambda y, a, b: a >= b, lambda y, a, b: a < b, masks=True)
MINIMUM = define(np.minimum, lambda y, a, b: a <= b, lambda y, a, b: a > b, masks=True)
WHERE = define(np.where, None, lambda y, c, a, b: truth(c), lambda y, c, a, b: ~c, masks=True)
TO_FLOAT32 = define(lambda x: x.astype(np.float32), _one, name="to_float32", steps=True)
# A product in which zero beats NaN and infinity, for the gradient of what was masked.
MASKED_PRODUCT = define(
    lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), name="masked_product"
)

LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, EQUAL, NOT_EQUAL = COMPARISONS = [
    define(ufunc, None, None, steps=True)
    for ufunc in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
]
# Nothing is simplified in these, unless an argument is 0, 1, -1 or the other argument.
_PLAIN = frozenset({ADD, SUBTRACT, MULTIPLY, DIVIDE, MASKED_PRODUCT, *COMPARISONS})
AND, OR, XOR = (define(f, None, None) for f in (np.logical_and, np.logical_or, np.logical_xor))
NOT, ISNAN, ISINF, ISFINITE, SIGNBIT = (
    define(ufunc, None) for ufunc in (np.logical_not, np.isnan, np.isinf, np.isfinite, np.signbit)
)
_TRUTH_VALUED = {*COMPARISONS, AND, OR, XOR, NOT, ISNAN, ISINF, ISFINITE, SIGNBIT}
for _ufunc in (np.floor, np.ceil, np.trunc, np.rint, np.sign):
    define(_ufunc, None, steps=True)
define(np.floor_divide, None, None, steps=True, cost=LOOP_COST)
define(np.heaviside, None, lambda y, a, b: _defined(np.equal, a, 0.0), steps=True, cost=2.0)
define(np.remainder, _one, lambda y, a, b: _defined(np.rint, (y - a) / b), steps=True, cost=0.5)
define(np.fmod, _one, lambda y, a, b: _defined(np.rint, (y - a) / b), steps=True, cost=LOOP_COST)
define(np.copysign, lambda y, a, b: _defined(np.sign, a) * _defined(np.sign, y), None, cost=1.0)
for _extreme in (np.fmax, np.fmin):
    define(
        _extreme,
        lambda y, a, b: _defined(np.equal, y, a),
        lambda y, a, b: _defined(np.not_equal, y, a),
        masks=True,
        cost=0.3,
    )

EXP = define(np.exp, lambda y, x: y, cost=0.27)
LOG = define(np.log, lambda y, x: 1.0 / x, cost=0.3)
LOG1P = define(np.log1p, lambda y, x: 1.0 / (1.0 + x), cost=0.45)
POWER = define(
    np.power,
    lambda y, a, b: _power_slope(y, a, b),
    lambda y, a, b: elementwise(MASKED_PRODUCT, y, elementwise(LOG, abs(a))),
    masks=True,
    cost=4.0,
)
UFUNCS.update({np.float_power: POWER, np.fabs: ABSOLUTE})
exp, log, log1p, sqrt, square = map(_function, (EXP, LOG, LOG1P, SQRT, SQUARE))
maximum, minimum, isnan, isfinite = map(_function, (MAXIMUM, MINIMUM, ISNAN, ISFINITE))
equal, not_equal = map(_function, (EQUAL, NOT_EQUAL))
masked_product = _function(MASKED_PRODUCT)


def _power_slope(y: Node, base: Node, power: Node) -> Value:
    if number(power) is not None and power.value % 1 == 0:
        return power * base ** (power.value - 1)
    return power * masked_product(y, 1.0 / base)


def truth(x: Value) -> Value:
    """1.0 where `x` is not zero, and 0.0 where it is."""
    return x if type(x) is Node and x.op in _TRUTH_VALUED else not_equal(x, 0.0)


def _multiply(a: Node, b: Node) -> Value:
    if a.op is CONSTANT:
        a, b = b, a
    factor = number(b)
    return a if factor == 1 else -a if factor == -1 else square(a) if a is b else None


def _power(a: Node, b: Node) -> Value:
    """The exponents that NumPy also treats apart."""
    match number(b):
        case 0:
            return 1.0
        case 1:
            return a
        case 2:
            return square(a)
        case 0.5:
            return sqrt(a)
        case -1:
            return 1.0 / a
    return None


def _where(condition: Node, chosen: Node, otherwise: Node) -> Value:
    if chosen is otherwise:
        return chosen
    if number(condition) is not None:
        return chosen if condition.value else otherwise
    return where(condition.args[0], otherwise, chosen) if condition.op is NOT else None


# Simplifications that change no value, but for the sign of a zero.
_IDENTITIES: dict[Operation, Callable[..., Value]] = {
    ADD: lambda a, b: a if number(b) == 0 else b if number(a) == 0 else None,
    SUBTRACT: lambda a, b: a if number(b) == 0 else None,
    MULTIPLY: _multiply,
    DIVIDE: lambda a, b: a if number(b) == 1 else None,
    NEGATIVE: lambda x: x.args[0] if x.op is NEGATIVE else None,
    SQUARE: lambda x: square(x.args[0]) if x.op is NEGATIVE or x.op is ABSOLUTE else None,
    POWER: _power,
    WHERE: _where,
    NOT: lambda x: truth(x.args[0]) if x.op is NOT else None,
    AND: lambda a, b: truth(a) if number(b) else truth(b) if number(a) else None,
    OR: lambda a, b: truth(a) if number(b) == 0 else truth(b) if number(a) == 0 else None,
}


def _install_operators() -> None:
    binary = {"add": ADD, "sub": SUBTRACT, "mul": MULTIPLY, "truediv": DIVIDE, "pow": POWER}
    for name, op in (binary | {"and": AND, "or": OR}).items():
        setattr(Node, f"__{name}__", lambda a, b, op=op: elementwise(op, a, b))
        setattr(Node, f"__r{name}__", lambda a, b, op=op: elementwise(op, b, a))
    for name, op in {"lt": LESS, "le": LESS_EQUAL, "gt": GREATER, "ge": GREATER_EQUAL}.items():
        setattr(Node, f"__{name}__", lambda a, b, op=op: elementwise(op, a, b))
    for name, op in {"neg": NEGATIVE, "abs": ABSOLUTE, "invert": NOT}.items():
        setattr(Node, f"__{name}__", lambda x, op=op: elementwise(op, x))


_install_operators()
