"""The problems of the Bayesian optimisation benchmark. Tune defaults on other ones.

A variable is `("real" | "log" | "integer", low, high)` or `("category", choices)`. A function takes
a list with one value for each.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    function: Callable
    variables: list[tuple]
    evaluations: int
    minimum: float
    noise: float = 0.0  # the sd of what is added to each evaluation


def box(low, high, dimension):
    return [("real", low, high)] * dimension


def branin(x):
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10


def hartmann(rates, centres):
    rates, centres = np.array(rates), 1e-4 * np.array(centres)
    return lambda x: -np.exp(-np.sum(rates * (x - centres) ** 2, axis=1)) @ [1, 1.2, 3, 3.2]


hartmann3 = hartmann(
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann6 = hartmann(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def goldstein_price(x):
    a, b = x
    first = 19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return (1 + (a + b + 1) ** 2 * first) * (30 + (2 * a - 3 * b) ** 2 * second)


def off_centre(x, reach):
    """Moves an optimum away from the middle of the box, where a first guess would find it."""
    return np.array(x) - reach * np.cos(2.4 * np.arange(1, len(x) + 1))


def ackley(x):
    z = off_centre(x, 10)
    funnel = 20 * math.exp(-0.2 * math.sqrt(np.mean(z**2)))
    return 20 + math.e - funnel - math.exp(np.mean(np.cos(2 * math.pi * z)))


def levy(x):
    w = 1 + off_centre(x, 6) / 4
    middle = (w[:-1] - 1) ** 2 @ (1 + 10 * np.sin(math.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * w[-1]) ** 2)
    return math.sin(math.pi * w[0]) ** 2 + middle + last


def mixed(x):
    """Like tuning a network: the best rate and momentum depend on the method."""
    rate, momentum, layers, width, method, activation = x
    best_rate, best_momentum, floor = {
        "plain": (-1.0, 0.9, 0.3),
        "adaptive": (-3.0, 0.6, 0.0),
        "scaled": (-2.2, 0.3, 0.15),
    }[method]
    miss = math.log10(rate) - best_rate + 0.1 * (layers - 5)
    loss = floor + math.log1p(miss**2) + 2 * (momentum - best_momentum) ** 2
    loss += 0.3 * math.log(layers / 5) ** 2 + 0.2 * math.log(width * layers / 200) ** 2
    return loss + {"step": 0.5, "ramp": 0.0, "smooth": 0.1, "wave": 0.25}[activation]


@functools.cache
def diabetes():
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    return X / X.std(axis=0), (y - y.mean()) / y.std()


def support_vectors(x):
    """The three-fold cross-validated squared error of scikit-learn's SVR on its diabetes data."""
    from sklearn.svm import SVR

    X, y = diabetes()
    model, total = SVR(C=x[0], gamma=x[1], epsilon=x[2]), 0.0
    for fold in range(3):
        held = np.arange(len(y)) % 3 == fold
        total += np.sum((model.fit(X[~held], y[~held]).predict(X[held]) - y[held]) ** 2)
    return total / len(y)


CLASSIC = {
    "Branin": Problem(branin, [("real", -5, 10), ("real", 0, 15)], 40, 5 / (4 * math.pi)),
    "Hartmann-6": Problem(hartmann6, box(0, 1, 6), 80, -3.322368011415515),
}
FURTHER = {
    "Goldstein-Price": Problem(goldstein_price, box(-2, 2, 2), 50, 3.0),
    "Hartmann-3, noisy": Problem(hartmann3, box(0, 1, 3), 50, -3.862779787332663, noise=0.1),
    "SVR on diabetes": Problem(
        support_vectors,
        [("log", 1e-2, 1e2), ("log", 1e-4, 10), ("log", 1e-2, 2)],
        40,
        0.48103,  # the least that a long run of differential evolution found
    ),
    "Mixed, 6 variables": Problem(
        mixed,
        [
            ("log", 1e-5, 1),
            ("real", 0, 1),
            ("integer", 1, 12),
            ("integer", 4, 128),
            ("category", ("plain", "adaptive", "scaled")),
            ("category", ("step", "ramp", "smooth", "wave")),
        ],
        50,
        0.0,
    ),
    "Ackley-8": Problem(ackley, box(-20, 20, 8), 80, 0.0),
    "Levy-20": Problem(levy, box(-10, 10, 20), 60, 0.0),
}
