from functools import partial

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.engine import Engine
from fastmcmc.optimize.objective import solve
from fastmcmc.optimize.survey import Depth, climb_height, survey
from tests import posteriors

both = pytest.mark.parametrize("native", [True, False])


def run(job, log_prob, x0, native, bounds=None, gradient=None):
    """`job(engine, space, starts)` in the parameters' own units; also its evaluations."""

    def counted(engine: Engine, space, starts):
        return (job(engine, space, starts), engine.evaluations), starts

    options = {"args": (), "kwargs": None, "vectorized": False, "gradient": gradient}
    return solve(counted, x0, bounds, None, log_prob=log_prob, native=native, **options)


def look(log_prob, x0, native, *, depth=Depth.MODES, effort=1, most=1e6, seed=0, **options):
    def job(engine, space, starts):
        rows, rng = engine.evaluate(starts), np.random.default_rng(seed)
        return survey(
            engine, space, rows, depth, rng, target_ess=1000, effort=effort, most_evaluations=most
        )

    return run(job, log_prob, x0, native, **options)


def funnel(x):
    return -(x[0] ** 2) / 18 - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0]) - 0.5 * (len(x) - 1) * x[0]


def two_gaussians(x, apart=20.0):
    other = np.log(0.8) - 0.5 * np.sum((x - apart / np.sqrt(len(x))) ** 2)
    return np.logaddexp(np.log(0.2) - 0.5 * np.sum(x**2), other)


@both
@pytest.mark.parametrize("seed", range(5))
def test_a_gaussian_with_scales_from_1e_minus_9_to_1e5(native, seed):
    rng, scales = np.random.default_rng(seed), np.logspace(-9, 5, 6)
    factor = rng.standard_normal((6, 6)) + np.eye(6)
    mean, whitener = 100 * scales * rng.standard_normal(6), np.linalg.inv(factor * scales)
    found, evaluations = look(
        lambda x: -0.5 * np.sum(((x - mean) @ whitener) ** 2), np.ones(6), native, depth=Depth.MODE
    )
    (mode,) = found.modes
    assert np.abs((mode.position - mean) @ whitener).max() < 1e-3 and evaluations < 1000
    np.testing.assert_allclose(
        mode.ellipse.covariance / np.outer(scales, scales), factor.T @ factor, atol=1e-3
    )
    assert found.regions[0].value == mode.value and found.starts == 1


def test_a_solvers_noise_does_no_harm():
    def noisy(x):
        return -0.5 * np.sum((x - 3) ** 2) - 2 * (x[0] - x[1]) ** 2 + 1e-3 * np.sin(1e9 * x @ x)

    (mode,) = look(noisy, np.zeros(5), False)[0].modes
    np.testing.assert_allclose(mode.position, 3, atol=0.1)
    np.testing.assert_allclose(mode.ellipse.scales, np.sqrt([5 / 9, 5 / 9, 1, 1, 1]), rtol=0.15)


def test_ten_thousand_dimensions_take_few_gradients():
    scales = np.logspace(-9, 5, 10_000)
    found, evaluations = look(
        lambda x: -0.5 * np.sum((x / scales - 3) ** 2), np.ones(10_000), True, depth=Depth.MODE
    )
    np.testing.assert_allclose(found.modes[0].position / scales, 3, atol=1e-3)
    np.testing.assert_allclose(found.modes[0].ellipse.scales, scales, rtol=1e-3)
    assert evaluations < 200


AWKWARD = {  # the density, a start, and its highest value
    "banana": (lambda x: -0.5 * x[0] ** 2 - 5 * (x[1] - x[0] ** 2) ** 2, [2, 0], 0),
    "thin banana": (lambda x: -0.5 * x[0] ** 2 - 5e4 * (x[1] - x[0] ** 2) ** 2, [2, 0], 0),
    "ring": (lambda x: -50 * (np.sqrt(x @ x) - 5) ** 2, [2, 1], 0),
    "ridge": (lambda x: -((x[0] + x[1]) ** 2), [1, 1], 0),
    "flat": (lambda x: -(x[0] ** 2), [1, 1], 0),
    "plateau": (lambda x: 0.0 if x @ x < 1 else -np.inf, [0.1, 0.2, 0.3], 0),
    "steps": (lambda x: -np.sum(np.floor(np.abs(x))), [20.5, -7.2], 0),
    "kinks": (lambda x: -np.sum(np.abs(x - 1)), [20.5, -7.2, 3], 0),
    "wall": (lambda x: -np.inf if x[0] + x[1] > 0 else -0.5 * np.sum((x - 1) ** 2), [-5, -9], -1),
    "heavy tails": (lambda x: -4 * np.log1p(x @ x / 3), [300] * 5, 0),
}


@both
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_shapes_are_one_mode(name, native):
    log_prob, x0, top = AWKWARD[name]
    for seed in range(3):
        found, evaluations = look(log_prob, x0, native, seed=seed)
        assert len(found.modes) == 1 and found.modes[0].value > top - 0.2
        assert np.isfinite(found.modes[0].ellipse.inverse).all() and evaluations < 30_000


@both
@pytest.mark.parametrize("seed", range(5))
def test_chains_start_at_a_funnels_mouth(native, seed):
    found, _ = look(funnel, np.ones(10), native, seed=seed)
    assert len(found.modes) == 1 and abs(found.regions[0].position[0]) < 6  # the mode is at -40.5


@pytest.mark.parametrize(("groups", "native"), [(8, True), (8, False), (60, True)])
@pytest.mark.parametrize("level", [0, 1])
def test_a_start_on_the_axis_of_a_centred_hierarchy(groups, native, level):
    y = 1.3 + np.random.default_rng(0).standard_normal(groups)

    def log_prob(x):
        prior = -0.5 * np.sum((x[2:] - x[1]) ** 2) * np.exp(-2 * x[0]) - (groups - 1) * x[0]
        return prior - 0.5 * np.exp(2 * x[0]) - np.sum((y - x[2:]) ** 2)

    for seed in range(3):
        found, _ = look(log_prob, [-0.5] + [level] * (groups + 1), native, seed=seed)
        assert min(region.position[0] for region in found.regions) > -6


@both
def test_a_density_that_rises_without_end_is_left_at_the_start(native):
    found, _ = look(lambda x: x[0] - x[1] ** 2, [1, 1], native)
    assert found.regions[0].position.tolist() == [1, 1]


@both
def test_a_start_on_a_saddle(native):
    found, _ = look(lambda x: -(x @ x) / 50 - 0.5 * (x[0] * x[1] - 9) ** 2, [0, 0], native)
    assert sorted(round(mode.position[0]) for mode in found.modes) == [-3, 3]


@both
def test_integers_are_climbed_and_searched(native):
    def log_prob(p):
        near, far = -0.5 * ((p["k"] - 100) / 10) ** 2, -0.5 * ((p["k"] - 2000) / 30) ** 2
        return np.logaddexp(near, far) - p["x"] ** 2

    found, _ = look(log_prob, {"k": 3, "x": 1.0}, native, bounds={"k": fm.Integer(0, None)})
    np.testing.assert_allclose([mode.position[0] for mode in found.modes], [2000, 100], atol=2)
    np.testing.assert_allclose([mode.weight for mode in found.modes], [0.75, 0.25], atol=0.02)


@pytest.mark.parametrize("most", [0, 7, 60, 400])
def test_the_limit_on_evaluations_holds(most):
    found, evaluations = look(funnel, np.ones(10), False, most=most)
    assert evaluations <= most + 30 and np.isfinite(found.regions[0].log_mass)


def test_effort_multiplies_the_search():
    spent = [look(AWKWARD["heavy tails"][0], np.ones(5), False, effort=e)[1] for e in (0, 1, 4)]
    assert 0.7 * 750 < spent[1] - spent[0] < 1.3 * 750  # 15% of 5 evaluations for each draw
    assert 3 < (spent[2] - spent[0]) / (spent[1] - spent[0]) < 5


def test_every_distinct_start_is_climbed_even_without_a_search():
    found, _ = look(two_gaussians, [[1, 1], [1, 1], [20, 20]], False, effort=0)
    assert found.starts == 2 and [round(mode.weight, 3) for mode in found.modes] == [0.8, 0.2]


def test_a_negligible_mode_is_dropped():
    def log_prob(x):
        return np.logaddexp(-15 - x @ x, -np.sum((x - 9) ** 2))

    (mode,) = look(log_prob, [0, 0], True)[0].modes
    np.testing.assert_allclose(mode.position, 9, atol=1e-3)


@both
def test_climb_height_stops_once_it_is_enough(native):
    def job(engine, space, starts, enough):
        return climb_height(engine, space, starts[0], np.ones(10), enough)

    (_, value), few = run(partial(job, enough=20), funnel, np.ones(10), native)
    (position, top), more = run(partial(job, enough=np.inf), funnel, np.ones(10), native)
    assert 20 < value < top <= 91.125 and few < more and top == pytest.approx(funnel(position))


def share_is(indicators, expected):
    """Fails a right run with probability 6e-7."""
    return abs(indicators.mean() - expected) < 5 * fm.diagnostics.mcse(indicators * 1.0)


@both
@pytest.mark.parametrize("dimension", [2, 5, 10])
def test_a_default_run_weighs_two_gaussians(dimension, native):
    middle = 10 / np.sqrt(dimension)
    bounds = [(middle - 20, middle + 20)] * dimension
    result = fm.sample(two_gaussians, np.zeros(dimension), bounds=bounds, native=native, seed=0)
    assert result.converged and len(result.modes) == 2
    assert share_is(result.draws.mean(axis=2) > middle, 0.8)


@pytest.mark.parametrize("named", [True, False])
def test_switched_labels_are_found(named):
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.normal(50, 1, 150), rng.normal(56, 1.2, 100)])

    def flat(x):
        one = np.log(x[4] / x[2]) - 0.5 * ((y - x[0]) / x[2]) ** 2
        two = np.log((1 - x[4]) / x[3]) - 0.5 * ((y - x[1]) / x[3]) ** 2
        return np.sum(np.logaddexp(one, two)) - np.sum((x[:4] / 100) ** 2)

    if named:
        x0, bounds = {"mu": [49, 55], "sd": [1, 1], "w": 0.5}, {"sd": (0, None), "w": (0, 1)}
        result = fm.sample(
            lambda p: flat(np.hstack([p["mu"], p["sd"], p["w"]])), x0, bounds=bounds, seed=0
        )
    else:
        bounds = [(None, None)] * 2 + [(0, None)] * 2 + [(0, 1)]
        result = fm.sample(flat, [49, 55, 1, 1, 0.5], bounds=bounds, seed=0)
    assert result.converged and share_is(result.draws[..., 0] < result.draws[..., 1], 0.5)


@posteriors.needs_posteriordb
def test_a_non_centred_hierarchy_starts_where_its_mass_is():
    found = posteriors.eight_schools().sample(seed=0).survey
    assert found.modes[0].position[-1] > 3 > 2.3 > found.regions[0].position[-1] > -1  # log tau
