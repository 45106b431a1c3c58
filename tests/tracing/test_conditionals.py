"""Tables of log weights from the graph, against the Python function at every value."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from fastmcmc.parameters.layout import Layout
from fastmcmc.problem import NO_EXTRAS
from fastmcmc.targets.model import Model
from fastmcmc.tracing import trace_model
from fastmcmc.tracing.conditionals import Conditionals

Y = np.array([0.3, -1.2, 2.0, 0.7])
TIMES = np.array([3.5, 0.0, 2.0, 2.0, np.nan, 9.0, 5.0, -4.0])
DATA = np.linspace(0.5, 3, 8)
GROUPS = np.array([0, 0, 3, 1, 2, 3, 3, 1])
LAYOUT = Layout({"w": (3,), "z": (4,), "k": ()}, True, frozenset({"z", "k"}))
RANGES = {"z": ([0, 0, 1, 0], [2, 1, 2, 2]), "k": ([1], [7])}


def walled(p):
    if p["w"][0] < 0:
        return -np.inf
    return np.sum(np.log(p["w"])[p["z"]] - (Y - p["w"][p["z"]]) ** 2 / p["w"][0])


def looped(p):
    total = 0.0
    for y, z in zip(Y, p["z"], strict=True):
        total += np.log(p["w"][z]) - (y - z) ** 2
    return total


def sliced(p):
    k, w = p["k"], p["w"]
    return DATA[:k].sum() * np.log(w[0]) - k * w[0] + np.sum(DATA[k:] * np.log(w[1]) - w[1])


PROVABLE = [
    ("z", walled),
    ("z", looped),
    ("z", lambda p: stats.norm.logpdf(Y, p["w"][p["z"]], p["w"][::-1][p["z"]]).sum()),
    ("z", lambda p: -np.sum((DATA - p["w"][p["z"][GROUPS]]) ** 2) / p["w"][1] + p["z"][0] / p["k"]),
    ("z", lambda p: np.log(((p["z"][:, None] == np.arange(3)) * p["w"]).sum(axis=1)) @ Y),
    ("z", lambda p: (Y[:, None] * p["w"])[np.arange(4), p["z"]].mean()),
    ("z", lambda p: p["z"].sum() * np.log(p["w"][0]) + (4 - p["z"].sum()) * p["w"][1]),
    ("z", lambda p: np.sum(p["w"] * (np.outer(DATA[:3], Y) @ p["z"] + p["z"].sum()))),
    ("z", lambda p: np.sum(p["z"][1:] * Y[1:] - np.exp(p["z"][:-1]))),
    ("z", lambda p: np.sum(np.where((p["z"] == 0) & (Y < 0), -np.inf, Y * p["z"]))),
    ("z", lambda p: np.where(p["w"][0] > 9, np.log(-1.0 - p["z"]).sum(), p["z"] @ Y)),
    ("z", lambda p: np.sum(np.append(p["z"], p["w"]) ** 2 * DATA[:7])),
    ("k", sliced),
    ("k", lambda p: np.sum(DATA * np.log(np.where(p["k"] >= TIMES, p["w"][0], p["w"][1])))),
    ("k", lambda p: np.sum(np.where(9 - 2 * p["k"] > TIMES, DATA, p["w"][0])) - np.log(p["k"])),
    ("k", lambda p: -4 * np.log(np.sum((DATA - p["w"][(p["k"] > TIMES) * 1]) ** 2))),
    ("k", lambda p: np.sum(np.where((p["k"] > TIMES) & (TIMES == 5), -np.inf, DATA))),
    ("k", lambda p: np.sum(np.where((p["k"] < TIMES) & (TIMES == 2), -1e300, DATA)) + p["k"]),
    ("k", lambda p: np.cumsum(DATA * p["w"][0])[p["k"]] - special.gammaln(p["k"] + p["w"][1])),
]
UNPROVABLE = [
    ("z", lambda p: np.sum(p["z"][1:] == p["z"][:-1]) * p["w"][0]),
    ("z", lambda p: -((p["z"] @ Y) ** 2)),
    ("z", lambda p: p["z"].sum() * p["z"][0] * 1.0),
    ("z", lambda p: p["w"][0] / (1 + p["z"].sum())),
    ("z", lambda p: np.where(p["z"].sum() > 7, -np.inf, p["z"] @ Y)),
    ("z", lambda p: np.where(p["z"][0] > 1, p["z"] @ Y, 0.0)),
    ("z", lambda p: special.gammaln(1.0 + np.bincount(p["z"], minlength=3)).sum()),
    ("z", lambda p: np.sum(Y * p["z"][p["z"]])),
    ("z", lambda p: np.max(Y * p["z"])),
    ("z", lambda p: np.sum(np.cumsum(p["z"]) ** 2 * Y)),
    ("z", lambda p: np.sum(Y[:2][p["z"]])),  # raises for some values
    ("k", lambda p: -np.sum((DATA - p["k"]) ** 2)),
    ("k", lambda p: np.sum(DATA * ((p["k"] - 4) ** 2 > TIMES))),
    ("k", lambda p: np.sum(DATA * (p["k"] > TIMES) * (p["k"] < TIMES + 2))),
    ("k", lambda p: np.sum(DATA * (p["k"] * p["w"][0] > TIMES))),
]


def table_of(name, log_prob):
    model, point = Model(log_prob, LAYOUT), np.array([0.5, 1, 2, 1, 1, 1, 1, 3])
    traced = trace_model(model, point, NO_EXTRAS)
    assert traced.target is not None, traced.reason
    low, high = np.array(RANGES[name], float)
    return model, Conditionals(traced.target, np.arange(8)).table(LAYOUT.slices[name], low, high)


@pytest.mark.parametrize(("name", "log_prob"), PROVABLE)
def test_the_table_is_the_joint_conditional(name, log_prob):
    (model, table), (low, high) = table_of(name, log_prob), np.array(RANGES[name])
    point = np.array([1.7, 0.4, 0.9, 2, 1, 2, 0, 4])
    weights = special.softmax(table(point[None])[0, 9:].reshape(len(low), -1), axis=1)
    values, products = [], []
    for state in itertools.product(*map(range, low, high + 1)):
        point[LAYOUT.slices[name]] = state
        with np.errstate(invalid="ignore"):
            values.append(float(model(point)))
        products.append(weights[np.arange(len(low)), state - low].prod())
    np.testing.assert_allclose(products, special.softmax(values), rtol=1e-9, atol=1e-200)


@pytest.mark.parametrize(("name", "log_prob"), UNPROVABLE)
def test_no_table_without_a_proof(name, log_prob):
    assert table_of(name, log_prob)[1] is None
