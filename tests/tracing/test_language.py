"""Python as people write it: each function here must be native and give Python's values."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import sys
import types
import warnings
from math import exp as e_to

import numpy as np
import pytest
from numpy import log as ln

import fastmcmc as fm
from tests.tracing.compare import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")
X0 = [0.7, 1.3, -0.4]
u = np.linspace(-2, 2, 40)
ONE_PATH, GUARDED = [], []
Pair = collections.namedtuple("Pair", "a b")


def one_path(function):
    ONE_PATH.append(function)
    return function


def guarded(function):
    GUARDED.append(function)
    return function


class Kind(enum.Enum):
    FLAT = 1
    BELL = 2


@dataclasses.dataclass(frozen=True)
class Bell:
    middle: float
    width: float = 2.0
    parts: list = dataclasses.field(default_factory=list)

    def __call__(self, x):
        return -(((x - self.middle) / self.width) ** 2)

    def __add__(self, other):
        return lambda x: self(x) + other(x)


class Base:
    scale = 3.0

    def __init__(self, level):
        self.__level = level

    @property
    def level(self):
        return self.__level * self.scale

    @staticmethod
    def square(x):
        return x * x


class Child(Base):
    __slots__ = ("tilt",)

    def __init__(self, level, tilt):
        super().__init__(level)
        self.tilt = tilt

    @classmethod
    def of(cls, t):
        return cls(*t[:2])

    def __getitem__(self, k):
        return self.square(self.level + k * self.tilt)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def decorated(x, *, power=2):
    return x**power


@functools.cache
def cached(n):
    return np.arange(n)


def huber(r, d):
    if abs(r) < d:
        return 0.5 * r * r
    return d * (abs(r) - 0.5 * d)


SETTINGS = types.SimpleNamespace(
    kind=Kind.BELL, bell=Bell(0.5), cube=functools.partial(decorated, power=3)
)


@one_path
def objects(t):
    both = Bell(t[0]) + dataclasses.replace(SETTINGS.bell, width=1 + t[1] ** 2)
    pair = Pair(t[0], b=t[2])
    extra = pair.b if SETTINGS.kind is Kind.BELL and SETTINGS.kind.name == "BELL" else 0
    return both(u).sum() + Child.of(t)[2] + extra + SETTINGS.cube(t[2]) + cached(3) @ t


@one_path
def containers(t):
    first, *rest = t
    named = {f"p{k}": x for k, x in enumerate(rest, 1)} | dict(p0=first)
    terms = [a * b for a, b in itertools.combinations(named.values(), 2)]
    terms += map(lambda x: x**2, reversed(rest))
    twin = copy.deepcopy(named)
    twin["p1"] *= 2
    total = functools.reduce(lambda a, b: a - b, terms) + (lambda p0, **more: p0)(**twin)
    return total + twin.get("p1") + named.pop("p1") + len(named) + (w := t[0]) * w


@one_path
def closures(t):
    total = 0.0

    def add(x, weight=t[0]):
        nonlocal total
        if x > 0:
            total += weight * x

    for x in t:
        add(x)
    from math import tanh

    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tanh(total) + ln(2 + np.sin(t[1])) + e_to(-abs(t[2]))


@one_path
def branches_in_a_loop(t):
    total, kept, out = 0.0, [], np.zeros(len(u))
    for k, x in enumerate(u):
        r = x - t[0]
        total += huber(r, abs(t[1])) + (math.log(r) if r > 0 else 0)
        if r < t[2]:
            kept.append(r)
            continue
        elif r > 1:
            out[k] = r
            kept.append(1.0)
        else:
            out[k] -= t[1]
            kept.append(-r)
    return total + out @ u + np.array(kept) @ u


@one_path
def nested_returns(t):
    def sign(x, y):
        if x > 0:
            if y > 1:
                return 1, x
            y = y * 2
        elif y < 0:
            return -1, y
        return 0.5, x + y

    a, b = sign(t[0], t[1])
    if a > 0.7 or not b:
        return b
    return a * b * ((t[2] > 0 and t[0]) or t[1])


@one_path
def store_after_an_early_return(t):
    def fill(out, x):
        out[0] = 5
        if x < 0.7:
            return
        out[1:] = x

    out = np.ones(3)
    fill(out, t[0])
    return out @ t


@one_path
def views(t):
    grid = np.zeros((3, 4), order="F")
    row, flat = grid[1], grid.T.reshape(-1)
    row[:3] = t
    flat[::5] += t[0]
    grid[:, 1:] *= grid[:, :-1] + 1
    np.fill_diagonal(grid, t[1])
    np.add.at(row, [0, 0, 2], t)
    np.exp(t[:2], out=t[1:])
    alias = np.asarray(t)
    alias *= 2
    z = 1j * t
    z.real[:] = t
    z[1] *= 1j
    return flat @ u[:12] + t.sum() + abs(z.sum())


@one_path
def asking_about_types(t):
    def count(x):
        try:
            return len(x)
        except TypeError:
            return 1

    found = [u.dtype == float, t.dtype != np.float64, hasattr(t[0], "__len__"), t[0] == Kind.FLAT]
    return t[0] * (np.dot(found, [1, 2, 4, 8]) + count(t) + count(t[0]) + (type(t) is np.ndarray))


class Bunch(dict):
    __getattr__ = dict.__getitem__


DATA = Bunch(u=u, level=2.0)


@one_path
def a_subclass_of_dict(t):
    return t[0] * DATA.level + DATA["u"][1] + len(DATA) + ("u" in DATA) + dict(DATA).get("level")


@one_path
def masks(t):
    model, inside = np.zeros_like(u), np.abs(u - t[0]) < t[1]
    model[inside] = np.cos(u[inside] * t[2])
    model[~inside] += 2
    model[: int(t[1] * 9)] *= 3
    model[np.argmax(model * u)] = 7
    return model @ u


@guarded
def aliasing_through_a_branch(t):
    a, b = u * t[0], np.ones(40)
    chosen = a if t[1] > 1.2 else b
    chosen[0] = 100
    return a.sum() - 2 * b.sum()


@guarded
def unlike_arms(t):
    if t[0] > 0.6:
        x, name = np.ones(2), "few"
    else:
        x, name = np.ones(3), "many"
    picked = [v for v in t if v > 0]
    return (x * t[1]).sum() + len(name) + sum(picked) + sorted(t)[1]


@guarded
def list_changed_after_an_early_return(t):
    def note(items, x):
        if x < 0.7:
            return
        items.append(x)

    items = [1.0]
    note(items, t[0])
    return sum(items)


@guarded
def loops_that_stop(t):
    total, x = 0.0, abs(t[0]) + 0.1
    for k in range(5):
        if k > t[1]:
            break
        total += t[2]
    else:
        total += 10
    while x < 2:
        x *= 2
    return total + x


@guarded
def exceptions(t):
    def root(x):
        if x > 1.5:
            raise OverflowError(f"{x} is too large")
        return math.sqrt(x)

    try:
        value = root(t[0]) + 1 / float(max(t[1] - 1, 0))
    except ValueError:
        value = -1.0
    except ZeroDivisionError:
        return -2.0
    finally:
        t[2] += 1
    with contextlib.suppress(KeyError):
        value += {}["missing"]
    return value + t[2]


@guarded
def short_circuits(t):
    try:
        return float(all(x > 0 and math.log(x) < 1 for x in t[:2]) or math.sqrt(-t[2]) > 1)
    except ValueError:
        return 5.0


@guarded
def recursion(t):
    def halvings(x):
        return 0 if x < 0.5 else 1 + halvings(x / 2)

    return halvings(t[1]) * t[0]


@pytest.mark.parametrize("function", ONE_PATH)
def test_conditionals_become_selects(function):
    traced = assert_same(function, X0, count=100)
    assert len(traced._traced.target.paths) == 1


@pytest.mark.parametrize("function", GUARDED)
@pytest.mark.parametrize("x0", [X0, [0.5, 1.1, -0.2]])
def test_what_cannot_be_selected_becomes_paths(function, x0):
    assert_same(function, x0, count=100)


def test_two_lambdas_on_one_line():
    pair = lambda t: t[0] + 1, lambda t: t[0] + 2
    assert [assert_same(function, X0)(X0) for function in pair] == [1.7, 2.7]


def test_source_that_was_edited_is_not_believed(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("def f(t):\n    return -2 * t[0]\n")
    exec(compile("def f(t):\n    return -3 * t[0]\n", str(path), "exec"), namespace := {})
    assert_same(namespace["f"], X0)


WITHOUT_SOURCE = """
def prior(t):
    return 0.0 if all(-2 < x < 2 for x in t) else -np.inf

def f(t, y):
    a, b, c = t
    if not np.isfinite(prior(t)) or b <= 0:
        return -np.inf
    model = np.zeros(len(y))
    model[1:] += np.array([a, c]).sum() * u[1:]
    return stats_free(y - model, scale=float(b)) + math.exp(c)

stats_free = lambda r, scale: -0.5 * np.sum((r / scale) ** 2)
"""


def test_without_source():
    exec(WITHOUT_SOURCE, namespace := {"np": np, "math": math, "u": u})
    low, high = assert_same(namespace["f"], X0, (u**2,), gradient=True).bounds
    assert (low.tolist(), high.tolist()) == ([-2, 0, -2], [2, 2, 2])


def test_in_a_notebook(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = pytest.importorskip("IPython").InteractiveShell()
    shell.run_cell(
        "import numpy as np\ndef f(t):\n    return np.sum([x if x > 0 else 0 for x in t])"
    )
    assert len(assert_same(shell.user_ns["f"], X0)._traced.target.paths) == 1


def test_dict_parameters_integers_and_extra_outputs():
    def change_point(p, y):
        if not 0 < p["k"] < len(y):
            return -np.inf
        mean = np.where(np.arange(len(y)) < p["k"], p["mu"][0], p["mu"][1])
        return -np.sum((y - mean) ** 2), {
            "before": y[: p["k"]].sum(),
            "at": y[p["k"]],
            "mu2": p["mu"] * 2,
        }

    y = np.r_[np.zeros(10), np.full(10, 3.0)]
    x0 = {"k": 8, "mu": [0.0, 1.0]}
    result = fm.sample(
        change_point, x0, args=(y,), bounds={"k": fm.Integer(0, 25)}, native=True, draws=300, seed=1
    )
    k = result["k"].astype(int)
    assert result.native and np.median(k) == 10
    np.testing.assert_array_equal(result["at"], y[k])
    np.testing.assert_allclose(result["before"], np.r_[0, y.cumsum()][k])


@pytest.mark.parametrize("kind", ["line", "flat", None, 3, 7])
def test_match(kind):
    def log_prob(x):
        match kind:
            case "line" | "flat" if x[0] > 1:
                value = x[0]
            case "line":
                return -x[1]
            case None:
                value = x[0] * x[1]
            case other if other == 3:
                value = other * x[1]
            case _:
                value = 0.5
        match int(x[1] > 0.5):
            case 0:
                value -= x[1] ** 2
        return value

    assert_same(log_prob, [0.9, 0.6])
