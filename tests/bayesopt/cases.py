"""Small objectives with known optima. None is a benchmark problem."""

import math

import numpy as np

from fastmcmc.bayesopt import Categorical, Integer, Real

SQUARE = [(-2, 2), (-2, 2)]
NAMED = {
    "rate": Real(1e-4, 10, log=True),
    "layers": Integer(1, 9),
    "method": Categorical(["a", "b", "c"]),
}


def bowl(x):
    return (x[0] - 0.7) ** 2 + 2 * (x[1] + 1.1) ** 2


def tuning(x):
    miss = (math.log10(x["rate"]) + 3) ** 2 + 0.1 * (x["layers"] - 7) ** 2
    return miss + {"a": 1, "b": 0, "c": 0.5}[x["method"]]


def points(result):
    return np.array([trial.x for trial in result.history])
