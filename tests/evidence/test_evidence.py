from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import fastmcmc as fm
from fastmcmc.evidence import bridge_sampling, stepping_stone
from fastmcmc.kernels import NUTS, Tempering
from tests import battery, multimodal
from tests.multimodal import Known

LADDER = Tempering(round_trips=200)
BOUNDED = special.gammaln(2.5) + 2.5 * np.log(50) + np.log(4**4 / 12 * 0.01 * np.sqrt(2 * np.pi))
PROBLEMS = {
    "regression": multimodal.regression(),
    "mixture": multimodal.gaussian_mixture([0.3, 0.7], [[-4, -4], [5, 3]], [1, 0.6], (-10, 10)),
    "bounds": Known(battery.bounded, [50, 1, 1.99, 0], battery.BOUNDS, BOUNDED),
    "walls": Known(lambda x: 0.0 if x @ x < 1 else -np.inf, [0.1, 0], None, np.log(np.pi)),
    "simplex": Known(
        battery.structured,
        {"w": [0.2, 0.3, 0.5], "c": [0, 1]},
        {"w": fm.Simplex(), "c": fm.Ordered()},
        np.log(2 * 24 / special.factorial(9) * np.pi),
    ),
    "integer": Known(
        lambda p: stats.poisson.logpmf(p["k"], 4) - 0.5 * (p["x"] - p["k"] / 4) ** 2,
        {"k": 3, "x": 0},
        {"k": fm.Integer(0)},
        0.5 * np.log(2 * np.pi),
    ),
}


def assert_agrees(estimate, exact, most_error):
    assert estimate.error < most_error
    assert abs(estimate.value - exact) < battery.LIMIT * estimate.error


@pytest.mark.parametrize("name", PROBLEMS)
def test_bridge_sampling(name):
    problem = PROBLEMS[name]
    estimate = bridge_sampling(problem.sample(seed=1), problem.log_prob, seed=2)
    assert_agrees(estimate, problem.log_evidence, 0.04)


@pytest.mark.parametrize("name", PROBLEMS)
def test_stepping_stone(name):
    problem = PROBLEMS[name]
    estimate = stepping_stone(problem.sample(kernel=LADDER, mode_search=0, seed=1))
    assert_agrees(estimate, problem.log_evidence, 0.12)


@pytest.mark.parametrize("kernel", [None, NUTS()])
def test_stepping_stone_from_the_prior(kernel):
    problem = PROBLEMS["regression"]
    ladder = replace(LADDER, kernel=kernel, reference=multimodal.regression_prior)
    estimate = stepping_stone(problem.sample(kernel=ladder, mode_search=0, seed=1))
    assert_agrees(estimate, problem.log_evidence, 0.12)


def test_misuse_is_explained():
    problem = PROBLEMS["regression"]
    result = problem.sample(seed=1)
    with pytest.raises(ValueError, match="use bridge_sampling"):
        stepping_stone(result)
    with pytest.raises(ValueError, match="must be those that gave the result"):
        bridge_sampling(result, multimodal.regression_prior)
    with pytest.warns(fm.ConvergenceWarning, match="cannot be trusted"):
        estimate = bridge_sampling(replace(result, converged=False), problem.log_prob, seed=1)
    assert str(estimate).startswith("-95.0")
