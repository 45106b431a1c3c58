"""Quick forms of functions. They come after the gradient, as their own derivatives are worse."""

import math

import numpy as np
import scipy

from fastmcmc.tracing.compiler.rewriting import Rules
from fastmcmc.tracing.graph.calls import with_gradient
from fastmcmc.tracing.graph.elementwise import (
    ADD,
    LOG1P,
    define,
    elementwise,
    exp,
    log,
    log1p,
    masked_product,
    maximum,
    number,
    sqrt,
    square,
    where,
)
from fastmcmc.tracing.graph.indexing import view
from fastmcmc.tracing.graph.node import CONSTANT, Node, Value
from fastmcmc.tracing.graph.reductions import total
from fastmcmc.tracing.graph.special import DECAY, LN2, LN10

# Past this size a second copy of a constant, as reciprocals, costs more memory than it is worth.
MAX_RECIPROCALS = 1 << 17

SIGNED_POWER = define(lambda size, base, power: base**power, name="signed_power", cost=0.1)
LOG_GAMMA = define(lambda x: scipy.special.gammaln(x), name="log_gamma", cost=1.6)
DIGAMMA = define(lambda x: scipy.special.psi(x), name="digamma", cost=1.1)
ERF = define(lambda x: scipy.special.erf(x), name="erf", cost=1.2)
ERFC = define(lambda x: scipy.special.erfc(x), name="erfc", cost=0.9)
LOG_NDTR = define(lambda x: scipy.special.log_ndtr(x), name="log_ndtr", cost=1.8)
HYPOT = define(lambda a, b: np.hypot(a, b), name="quick_hypot", cost=0.4)


def _whole_power(x: Value, power: int) -> Value:
    if power == 1:
        return x
    half = square(_whole_power(x, power // 2))
    return half * x if power % 2 else half


def _power(node: Node, base: Node, power: Node) -> Value:
    fixed = number(power)
    if fixed is not None and 0 < abs(fixed) <= 16 and fixed % 1 == 0:
        return _whole_power(base if fixed > 0 else 1.0 / base, int(abs(fixed)))
    if fixed in (-0.5, 1.5, -1.5, 2.5):
        root = sqrt(abs(base))
        size = _whole_power(root if fixed > 0 else 1.0 / root, int(abs(2 * fixed)))
    elif base.op is CONSTANT and np.all(
        (base.value > 0) & (base.value != 1) & (base.value < np.inf)
    ):
        return exp(power * log(base))
    else:
        size = exp(masked_product(power, log(abs(base))))
    if base.op is CONSTANT and np.all(base.value >= 0):
        return size
    return elementwise(SIGNED_POWER, size, base, power)


def _divide(node: Node, a: Node, b: Node) -> Value:
    if node.size == 1 or number(a) == 1:
        return None
    if b.op is CONSTANT:
        safe = b.size <= MAX_RECIPROCALS and np.all((abs(b.value) > 1e-300) | (b.value == 0))
        return a * np.divide(1.0, b.value) if safe else None
    return a * (1.0 / b) if b.size == 1 else None


def _sum(node: Node, x: Node) -> Value:
    """Frees the logarithms of `logaddexp` to be summed as one."""
    return total(x.args[0]) + total(x.args[1]) if x.op is ADD and x.args[1].op is LOG1P else None


RULES: Rules = {
    "power": _power,
    "divide": _divide,
    "sum": _sum,
    "logaddexp": lambda node, a, b: maximum(a, b) + log1p(elementwise(DECAY, a, b)),
    "log2": lambda node, x: log(x) * (1 / LN2),
    "log10": lambda node, x: log(x) * (1 / LN10),
    "exp2": lambda node, x: exp(x * LN2),
    "special.exp10": lambda node, x: exp(x * math.log(10)),
    "special.gammaln": lambda node, x: elementwise(LOG_GAMMA, x),
    "special.psi": lambda node, x: elementwise(DIGAMMA, x),
    "special.expit": lambda node, x: 1.0 / (1.0 + exp(-x)),
    "special.logit": lambda node, x: where(
        x > 0.25, log1p((2.0 * x - 1.0) / (1.0 - x)), log(x / (1.0 - x))
    ),
    "special.erf": lambda node, x: elementwise(ERF, x),
    "special.erfc": lambda node, x: elementwise(ERFC, x),
    "special.ndtr": lambda node, x: 0.5 * elementwise(ERFC, x * -math.sqrt(0.5)),
    "special.log_ndtr": lambda node, x: elementwise(LOG_NDTR, x),
    "hypot": lambda node, a, b: elementwise(HYPOT, a, b),
    "reciprocal": lambda node, x: 1.0 / x,
    **dict.fromkeys(("radians", "deg2rad"), lambda node, x: x * (math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda node, x: x * (180 / math.pi)),
}


def rules_for(order: list[Node]) -> Rules:
    """With those, a target that is called for its gradient is not called again for its value."""
    calls = {node for node in order if node.op.name == "call"}

    def once(node: Node, x: Node) -> Value:
        return view(with_gradient(node), 0, node.shape) if with_gradient(node) in calls else None

    return {**RULES, "call": once} if calls else RULES
