"""Covariance functions beside their scikit-learn equals, whose hyperparameters sort by name."""

import numpy as np
from sklearn.gaussian_process import kernels as sk

from fastmcmc import gp

SCALES = [0.7, 1.3, 2.1]
C = sk.ConstantKernel
PERIODIC = gp.Periodic(variance=1.7, length_scale=0.9, period=1.4)
SK_PERIODIC = C(1.7) * sk.ExpSineSquared(0.9, 1.4)

# name: (ours, theirs, inputs, where each of their gradients is among ours)
CASES = {
    f"{kind.__name__} {label}": (
        kind(variance=1.7, length_scale=scale),
        C(1.7) * sk.Matern(scale, nu=nu),
        3,
        None,
    )
    for kind, nu in [
        (gp.Matern12, 0.5),
        (gp.Matern32, 1.5),
        (gp.Matern52, 2.5),
        (gp.SquaredExponential, np.inf),
    ]
    for label, scale in [("isotropic", 0.8), ("per input", SCALES)]
} | {
    "rational quadratic": (
        gp.RationalQuadratic(variance=1.7, length_scale=0.8, alpha=0.6),
        C(1.7) * sk.RationalQuadratic(0.8, 0.6),
        3,
        [0, 2, 1, 3],
    ),
    "periodic": (PERIODIC, SK_PERIODIC, 1, None),
    "linear": (gp.Linear(variance=0.4), C(0.4) * sk.DotProduct(0, "fixed"), 3, None),
    "constant": (gp.Constant(variance=0.4), C(0.4), 2, None),
    "sum": (
        gp.Matern32(variance=0.5, length_scale=SCALES) + gp.Linear(variance=0.4) + 2.0,
        C(0.5) * sk.Matern(SCALES, nu=1.5) + C(0.4) * sk.DotProduct(0, "fixed") + C(2.0),
        3,
        None,
    ),
    "product of sums": (
        (PERIODIC + 0.3) * (gp.Linear(variance=0.4) + gp.Matern12(variance=2, length_scale=3)),
        (SK_PERIODIC + C(0.3))
        * (C(0.4) * sk.DotProduct(0, "fixed") + C(2.0) * sk.Matern(3.0, nu=0.5)),
        1,
        None,
    ),
}

# What scikit-learn lacks: chosen columns, and one value per input everywhere.
COMPOSITE = (
    gp.Periodic(variance=0.8, length_scale=[0.9, 1.2], period=[1.4, 2.3], columns=[2, 0])
    * gp.RationalQuadratic(length_scale=SCALES, alpha=0.7)
    + gp.Linear(variance=[0.3, 0.2], origin=[0.5, -1], columns=[1, 2])
    * gp.Matern32(length_scale=2.0, columns=0)
    + gp.Matern52(variance=0.5, length_scale=1.1, columns=[0, 1])
)


def observations(count, inputs, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (count, inputs))
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, -1] + 0.1 * random.normal(size=count)


def differences(function, x, step=1e-5):
    """Central differences in the last axis of x, stacked along a new last axis."""
    moves = step * np.eye(x.shape[-1])
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in moves], axis=-1)
