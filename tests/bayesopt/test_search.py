"""Does it find the optimum? The tolerances hold, with room to spare, over many seeds."""

import math
import os

import numpy as np
import pytest
from scipy import optimize

import fastmcmc as fm
from fastmcmc import bayesopt, gp
from fastmcmc.bayesopt import Categorical, Integer, Real, maximize, minimize
from tests.bayesopt.cases import NAMED, SQUARE, bowl, points, tuning


@pytest.fixture(params=range(int(os.environ.get("SEEDS", 1))))
def seed(request):
    return request.param


def test_minimum_and_maximum(seed):
    low = minimize(bowl, SQUARE, evaluations=25, seed=seed)
    high = maximize(lambda x: -bowl(x), SQUARE, evaluations=25, seed=seed)
    assert isinstance(low, optimize.OptimizeResult) and low.success and not low.noisy
    assert low.fun == bowl(low.x) == low.history.values.min() == -high.fun < 1e-3
    assert low.nfev == len(low.history) == 25
    np.testing.assert_array_equal(points(low), points(high))


def test_mixed_variables(seed):
    result = minimize(tuning, NAMED, evaluations=45, seed=seed)
    assert result.x == {"rate": pytest.approx(1e-3, rel=0.2), "layers": 7, "method": "b"}
    assert [type(value) for value in result.x.values()] == [float, int, str]


@pytest.mark.parametrize(
    "options",
    [
        {"acquisition": bayesopt.ProbabilityOfImprovement()},
        {"acquisition": bayesopt.ConfidenceBound(width=1.5)},
        {"acquisition": bayesopt.ThompsonSampling()},
        {"covariance": gp.SquaredExponential(length_scale=gp.Learnt(prior=gp.Gamma(3, 6)))},
        {"covariance": gp.Matern32(columns=0) + gp.Matern52(columns=1)},
        {"hyperparameter_draws": 3},
        {"batch": 5},
        {"initial": 0},
    ],
    ids=str,
)
def test_every_option_is_used_and_works(options, seed):
    result = minimize(bowl, SQUARE, evaluations=30, seed=seed, **options)
    assert result.fun < 0.02  # random search gets there once in 13 runs
    assert (points(result) != points(minimize(bowl, SQUARE, evaluations=30, seed=seed))).any()


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift, seed):
    def rescaled(x):
        return shift + scale * bowl([(x[0] - 1.7e9) / 1e3, x[1] * 1e9])

    bounds = [(1.7e9 - 2e3, 1.7e9 + 2e3), (-2e-9, 2e-9)]
    assert (minimize(rescaled, bounds, evaluations=25, seed=seed).fun - shift) / scale < 1e-3


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: math.expm1(5 * bowl(x)),
        lambda x: 1e300 if x[1] > 0.5 else bowl(x),
        lambda x: math.nan if x[0] < 0.3 else bowl(x),
        lambda x: -math.inf if x[1] > -0.5 else bowl(x),
    ],
)
def test_wild_values_and_failures(objective, seed):
    assert bowl(minimize(objective, SQUARE, evaluations=50, seed=seed).x) < 0.02


def test_an_optimum_on_the_boundary_is_hit_once(seed):
    result = minimize(np.sum, [(0.1, 1), Real(0.3, 7, log=True)], evaluations=40, seed=seed)
    assert result.x.tolist() == [0.1, 0.3]
    assert len(np.unique(points(result), axis=0)) == 40


def test_a_finite_space_is_covered_without_repeats(seed):
    bounds = [fm.Integer(1, 5), Categorical([None, len, "c"]), (2, 2)]
    result = minimize(
        lambda x: abs(x[0] - 4) + (x[1] is not len), bounds, evaluations=99, seed=seed
    )
    assert (result.x, result.nfev) == ([4, len, 2.0], 15)
    assert len({tuple(trial.x) for trial in result.history}) == 15
    assert "Every point" in result.message


def test_flat_objectives_and_fixed_spaces(seed):
    flat = minimize(lambda x: 3, SQUARE, evaluations=20, seed=seed)
    assert flat.fun == 3 and len(np.unique(points(flat), axis=0)) == 20
    assert minimize(bowl, [(1, 1), Integer(2, 2)], evaluations=5).nfev == 1


def test_noise_is_found_and_luck_is_not_reported(seed):
    random = np.random.default_rng(seed)
    result = minimize(lambda x: bowl(x) + 0.3 * random.normal(), SQUARE, evaluations=80, seed=seed)
    assert result.noisy and bowl(result.x) < 0.3
    estimates = result.surrogate.predict(points(result))[0]
    assert result.fun == pytest.approx(estimates.min())
    assert result.fun > result.history.values.min()
    assert abs(result.fun - bowl(result.x)) < 0.45


def test_ripples_are_not_taken_for_noise(seed):
    def rippled(x):
        return bowl(x) + 0.3 * math.sin(300 * x[0]) * math.sin(200 * x[1])

    result = minimize(rippled, SQUARE, evaluations=50, seed=seed)
    assert not result.noisy and result.fun == result.history.values.min()


@pytest.mark.parametrize("noisy", [False, True])
def test_a_rough_grid_is_told_from_a_noisy_one(noisy, seed):
    random = np.random.default_rng(seed)

    def objective(x):
        return bowl(np.divide(x, 10)) + (random.normal() if noisy else math.sin(7.0 * x[0] * x[1]))

    result = minimize(objective, [Integer(-20, 20)] * 2, evaluations=60, seed=seed)
    if noisy:
        assert result.noisy and result.fun > result.history.values.min()
    else:
        assert result.history.values.min() == objective(result.x)
        assert len(np.unique(points(result), axis=0)) >= 59


def test_an_exhausted_basin_is_left(seed):
    def two_wells(x):
        wide, narrow = np.sum((x - 0.3) ** 2) / 0.1, np.sum((x - 0.85) ** 2) / 0.01
        return -math.exp(-wide) - 2 * math.exp(-narrow)

    result = minimize(two_wells, [(0, 1), (0, 1)], evaluations=90, seed=seed)
    assert result.fun < -1.99
    assert np.sum(np.abs(points(result) - 0.3).max(axis=1) < 0.01) < 10


@pytest.mark.parametrize(
    "constraints",
    [
        lambda x: 1 - x @ x,
        {"type": "ineq", "fun": lambda x, radius: radius - x @ x, "args": (1,)},
        [
            optimize.NonlinearConstraint(lambda x: x @ x, -1, 1),
            optimize.LinearConstraint([1, 0], 0),
        ],
    ],
)
def test_constraints_agree_with_scipy(constraints, seed):
    exact = optimize.minimize(
        bowl, [0, 0], constraints={"type": "ineq", "fun": lambda x: 1 - x @ x}
    )
    result = minimize(bowl, SQUARE, evaluations=35, constraints=constraints, seed=seed)
    assert result.x @ result.x <= 1 and min(result.constraints) >= 0
    assert result.fun == pytest.approx(exact.fun, abs=0.01)


def test_a_small_feasible_region_is_found(seed):
    def both(x):
        return bowl(x), [0.04 - np.sum((x - 1.5) ** 2)]

    assert minimize(both, SQUARE, evaluations=30, batch=2, seed=seed).success


def test_no_answer_is_said_plainly():
    with pytest.warns(fm.ConvergenceWarning, match="No feasible point"):
        result = minimize(bowl, SQUARE, evaluations=12, constraints=lambda x: -1 - x @ x)
    assert not result.success and result.constraints == (-1,)
    with pytest.warns(fm.ConvergenceWarning, match="No evaluation has succeeded. 9 failed"):
        assert minimize(lambda x: math.nan, SQUARE, evaluations=9).x is None
