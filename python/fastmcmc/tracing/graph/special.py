"""Any ufunc of NumPy or scipy.special as an operation, with the derivatives that are known."""

import math
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing.graph.elementwise import (
    LOOP_COST,
    UFUNCS,
    Output,
    Rule,
    Ufunc,
    define,
    elementwise,
    exp,
    log,
    log1p,
    masked_product,
    sqrt,
    square,
    supports,
    where,
)
from fastmcmc.tracing.graph.node import Node, Operation, Value, is_variable

LN2, LN10 = math.log(2), math.log(10)
ROOT_PI, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def apply(ufunc: Ufunc, *values: Value) -> Value:
    """`ufunc(*values)` in float64, for a ufunc of NumPy or SciPy that `supports` accepts."""
    if len(values) != ufunc.nin:
        raise TypeError(f"{ufunc.__name__} takes {ufunc.nin} arguments, got {len(values)}")
    return elementwise(UFUNCS.get(ufunc) or _define_other(ufunc), *values)


# exp(-|a - b|), and 1 for equal infinities.
DECAY = define(lambda a, b: np.exp(np.where(a == b, 0.0, -abs(a - b))), name="decay", cost=0.3)
# exp(a) / (exp(a) + exp(b)), given their DECAY. It is for gradients, and has no derivative itself.
SHARE = define(lambda a, b, e: np.where(a >= b, 1.0, e) / (1.0 + e), name="share", cost=0.16)


def _second_share(a: Value, b: Value) -> Value:
    return elementwise(SHARE, b, a, elementwise(DECAY, a, b))


def _first_share(y: Node, a: Node, b: Node) -> Value:
    if is_variable(b):
        return 1.0 - _second_share(a, b)
    return elementwise(SHARE, a, b, elementwise(DECAY, a, b))


define(np.logaddexp, _first_share, lambda y, a, b: _second_share(a, b), masks=True, cost=LOOP_COST)
define(np.sin, lambda y, x: apply(np.cos, x), cost=0.5)
define(np.cos, lambda y, x: -apply(np.sin, x), cost=0.5)
define(np.tanh, lambda y, x: 1.0 - square(y), cost=0.7)
define(np.expm1, lambda y, x: y + 1.0, cost=0.5)
define(np.log2, lambda y, x: 1 / LN2 * (1.0 / x), cost=1.0)
define(np.log10, lambda y, x: 1 / LN10 * (1.0 / x), cost=1.0)
define(np.exp2, lambda y, x: LN2 * y, cost=1.0)

_NUMPY: dict[str, tuple[Rule, ...]] = {
    "tan": (lambda y, x: 1.0 + square(y),),
    "sinh": (lambda y, x: apply(np.cosh, x),),
    "cosh": (lambda y, x: apply(np.sinh, x),),
    "arcsin": (lambda y, x: 1.0 / sqrt(1.0 - square(x)),),
    "arccos": (lambda y, x: -1.0 / sqrt(1.0 - square(x)),),
    "arctan": (lambda y, x: 1.0 / (1.0 + square(x)),),
    "arcsinh": (lambda y, x: 1.0 / sqrt(square(x) + 1.0),),
    "arccosh": (lambda y, x: 1.0 / sqrt(square(x) - 1.0),),
    "arctanh": (lambda y, x: 1.0 / (1.0 - square(x)),),
    "arctan2": (
        lambda y, a, b: b / (square(a) + square(b)),
        lambda y, a, b: -a / (square(a) + square(b)),
    ),
    "hypot": (
        lambda y, a, b: masked_product(a, 1.0 / y),
        lambda y, a, b: masked_product(b, 1.0 / y),
    ),
    "cbrt": (lambda y, x: 1 / 3 / square(y),),
    "reciprocal": (lambda y, x: -square(y),),
    "positive": (lambda y, x: 1.0,),
    "conjugate": (lambda y, x: 1.0,),
    "deg2rad": (lambda y, x: math.pi / 180,),
    "radians": (lambda y, x: math.pi / 180,),
    "rad2deg": (lambda y, x: 180 / math.pi,),
    "degrees": (lambda y, x: 180 / math.pi,),
    "logaddexp2": (lambda y, a, b: apply(np.exp2, a - y), lambda y, a, b: apply(np.exp2, b - y)),
}


def _scipy(name: str, *values: Value) -> Value:
    return apply(getattr(scipy.special, name), *values)


def _airy(index: int, x: Value) -> Value:
    return apply(Output(scipy.special.airy, index), x)


def _over_x(ufunc: np.ufunc) -> Rule:
    """For a function that is 0 at 0, with slope 1."""
    return lambda y, x: where(x, apply(ufunc, x) / x, 1.0)


def _trigamma(x: Value) -> Value:
    return apply(scipy.special._ufuncs._zeta, 2.0, x)


def _gamma_density(a: Node, x: Node) -> Value:
    return exp(_scipy("xlogy", a - 1.0, x) - x - _scipy("gammaln", a))


def _beta_density(a: Node, b: Node, x: Node) -> Value:
    kernel = _scipy("xlogy", a - 1.0, x) + _scipy("xlog1py", b - 1.0, -x)
    return exp(kernel - _scipy("betaln", a, b))


def _student_density(n: Node, x: Node) -> Value:
    return exp(-0.5 * (n + 1.0) * log1p(square(x) / n) - _scipy("betaln", 0.5, 0.5 * n)) / sqrt(n)


def _neighbours(name: str, below: float, above: float, itself: float = 0.0) -> tuple[Any, Rule]:
    """The recurrence for the derivative of a Bessel function in its argument."""

    def rule(y: Node, order: Node, x: Node) -> Value:
        slope = below * _scipy(name, order - 1.0, x) + above * _scipy(name, order + 1.0, x)
        return slope + itself * y * apply(np.sign, x) if itself else slope

    return UNKNOWN, rule


UNKNOWN: Any = object()  # in place of a rule: the derivative in this argument has no closed form

_SCIPY: dict[str, tuple[Rule, ...]] = {
    "expit": (lambda y, x: y * (1.0 - y),),
    "log_expit": (lambda y, x: _second_share(x, 0.0),),
    "logit": (lambda y, x: 1.0 / (x * (1.0 - x)),),
    "log1p": (lambda y, x: 1.0 / (1.0 + x),),
    "expm1": (lambda y, x: y + 1.0,),
    "exp2": (lambda y, x: LN2 * y,),
    "exp10": (lambda y, x: LN10 * y,),
    "cbrt": _NUMPY["cbrt"],
    "xlogy": (lambda y, a, b: log(b), lambda y, a, b: masked_product(a, 1.0 / b)),
    "xlog1py": (lambda y, a, b: log1p(b), lambda y, a, b: masked_product(a, 1.0 / (1.0 + b))),
    "entr": (lambda y, x: -1.0 - log(x),),
    "rel_entr": (lambda y, a, b: log(a / b) + 1.0, lambda y, a, b: -masked_product(a, 1.0 / b)),
    "kl_div": (lambda y, a, b: log(a / b), lambda y, a, b: 1.0 - masked_product(a, 1.0 / b)),
    "huber": (
        lambda y, d, r: apply(np.maximum, abs(r) - d, 0.0),
        lambda y, d, r: apply(np.minimum, apply(np.maximum, r, -d), d),
    ),
    "pseudo_huber": (
        lambda y, d, r: (2.0 * y - square(r) / sqrt(1.0 + square(r / d))) / d,
        lambda y, d, r: r / sqrt(1.0 + square(r / d)),
    ),
    "boxcox": (lambda y, x, power: x ** (power - 1.0), UNKNOWN),
    "boxcox1p": (lambda y, x, power: (1.0 + x) ** (power - 1.0), UNKNOWN),
    "gamma": (lambda y, x: y * _scipy("psi", x),),
    "rgamma": (lambda y, x: -y * _scipy("psi", x),),
    "gammaln": (lambda y, x: _scipy("psi", x),),
    "loggamma": (lambda y, x: _scipy("psi", x),),
    "gammasgn": (None,),
    "psi": (lambda y, x: _trigamma(x),),
    "_zeta": (UNKNOWN, lambda y, s, x: -s * apply(y.op.ufunc, s + 1.0, x)),
    "betaln": (
        lambda y, a, b: _scipy("psi", a) - _scipy("psi", a + b),
        lambda y, a, b: _scipy("psi", b) - _scipy("psi", a + b),
    ),
    "beta": (
        lambda y, a, b: y * (_scipy("psi", a) - _scipy("psi", a + b)),
        lambda y, a, b: y * (_scipy("psi", b) - _scipy("psi", a + b)),
    ),
    "binom": (
        lambda y, n, k: y * (_scipy("psi", n + 1.0) - _scipy("psi", n - k + 1.0)),
        lambda y, n, k: y * (_scipy("psi", n - k + 1.0) - _scipy("psi", k + 1.0)),
    ),
    "poch": (
        lambda y, x, m: y * (_scipy("psi", x + m) - _scipy("psi", x)),
        lambda y, x, m: y * _scipy("psi", x + m),
    ),
    "erf": (lambda y, x: 2 / ROOT_PI * exp(-square(x)),),
    "erfc": (lambda y, x: -2 / ROOT_PI * exp(-square(x)),),
    "erfcx": (lambda y, x: 2.0 * (x * y - 1 / ROOT_PI),),
    "erfi": (lambda y, x: 2 / ROOT_PI * exp(square(x)),),
    "erfinv": (lambda y, x: ROOT_PI / 2 * exp(square(y)),),
    "erfcinv": (lambda y, x: -ROOT_PI / 2 * exp(square(y)),),
    "dawsn": (lambda y, x: 1.0 - 2.0 * x * y,),
    "ndtr": (lambda y, x: 1 / ROOT_2PI * exp(-0.5 * square(x)),),
    "log_ndtr": (lambda y, x: 1 / ROOT_2PI * exp(-0.5 * square(x) - y),),
    "ndtri": (lambda y, x: ROOT_2PI * exp(0.5 * square(y)),),
    "gammainc": (UNKNOWN, lambda y, a, x: _gamma_density(a, x)),
    "gammaincc": (UNKNOWN, lambda y, a, x: -_gamma_density(a, x)),
    "betainc": (UNKNOWN, UNKNOWN, lambda y, a, b, x: _beta_density(a, b, x)),
    "stdtr": (UNKNOWN, lambda y, n, x: _student_density(n, x)),
    "gammaincinv": (UNKNOWN, lambda y, a, q: 1.0 / _gamma_density(a, y)),
    "gammainccinv": (UNKNOWN, lambda y, a, q: -1.0 / _gamma_density(a, y)),
    "stdtrit": (UNKNOWN, lambda y, n, q: 1.0 / _student_density(n, y)),
    "wrightomega": (lambda y, x: y / (1.0 + y),),
    "exp1": (lambda y, x: -exp(-x) / x,),
    "expi": (lambda y, x: exp(x) / x,),
    "expn": (UNKNOWN, lambda y, n, x: -_scipy("expn", n - 1.0, x)),
    "j0": (lambda y, x: -_scipy("j1", x),),
    "y0": (lambda y, x: -_scipy("y1", x),),
    "i0": (lambda y, x: _scipy("i1", x),),
    "k0": (lambda y, x: -_scipy("k1", x),),
    "j1": (lambda y, x: where(x, _scipy("j0", x) - y / x, 0.5),),
    "y1": (lambda y, x: _scipy("y0", x) - y / x,),
    "i1": (lambda y, x: where(x, _scipy("i0", x) - y / x, 0.5),),
    "k1": (lambda y, x: -_scipy("k0", x) - y / x,),
    "i0e": (lambda y, x: _scipy("i1e", x) - apply(np.sign, x) * y,),
    "k0e": (lambda y, x: y - _scipy("k1e", x),),
    "jv": _neighbours("jv", 0.5, -0.5),
    "yv": _neighbours("yv", 0.5, -0.5),
    "yn": (
        None,
        lambda y, n, x: apply(np.trunc, n) / x * y - _scipy("yn", apply(np.trunc, n) + 1.0, x),
    ),
    "iv": _neighbours("iv", 0.5, 0.5),
    "kv": _neighbours("kv", -0.5, -0.5),
    "ive": _neighbours("ive", 0.5, 0.5, -1.0),
    "kve": _neighbours("kve", -0.5, -0.5, 1.0),
    "hyp1f1": (UNKNOWN, UNKNOWN, lambda y, a, b, x: a / b * _scipy("hyp1f1", a + 1.0, b + 1.0, x)),
    "hyp2f1": (
        *[UNKNOWN] * 3,
        lambda y, a, b, c, x: a * b / c * _scipy("hyp2f1", a + 1.0, b + 1.0, c + 1.0, x),
    ),
    "sici[0]": (_over_x(np.sin),),
    "sici[1]": (lambda y, x: apply(np.cos, x) / x,),
    "shichi[0]": (_over_x(np.sinh),),
    "shichi[1]": (lambda y, x: apply(np.cosh, x) / x,),
    "fresnel[0]": (lambda y, x: apply(np.sin, math.pi / 2 * square(x)),),
    "fresnel[1]": (lambda y, x: apply(np.cos, math.pi / 2 * square(x)),),
    "airy[0]": (lambda y, x: _airy(1, x),),
    "airy[1]": (lambda y, x: x * _airy(0, x),),
    "airy[2]": (lambda y, x: _airy(3, x),),
    "airy[3]": (lambda y, x: x * _airy(2, x),),
    "ellipk": (lambda y, m: (_scipy("ellipe", m) / (1.0 - m) - y) / (2.0 * m),),
    "ellipe": (lambda y, m: (y - _scipy("ellipk", m)) / (2.0 * m),),
}


def _define_other(ufunc: Ufunc) -> Operation:
    """The operation for a ufunc that is met for the first time."""
    if not supports(ufunc):
        raise TypeError(f"{ufunc.__name__} has no loop from real numbers to one real number")
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        rules, cost = _NUMPY.get(name), LOOP_COST / 3
    else:
        whole = ufunc.ufunc if isinstance(ufunc, Output) else ufunc
        is_scipy = getattr(scipy.special._ufuncs, whole.__name__, None) is whole
        rules = _SCIPY.get(name) if is_scipy else None
        name, cost = f"special.{name}" if rules else f"ufunc.{name}", 2 * LOOP_COST
    define(ufunc, *(rules or [UNKNOWN] * ufunc.nin), name=name, cost=cost)
    return UFUNCS[ufunc]
