"""NUTS and HMC through `sample`: the battery, constraints, walls, divergences and odd input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmcmc as fm
from fastmcmc.kernels import HMC, NUTS
from tests import battery
from tests.battery import CASES, LIMIT


def normal(x):
    return -0.5 * np.sum(x**2)


def funnel(x):
    return -(x[0] ** 2) / 18 - 4.5 * x[0] - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0])


def assert_means(values, expected):
    z = (values.mean(axis=(0, 1)) - expected) / fm.diagnostics.mcse(values)
    assert np.abs(z).max() < LIMIT, z


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kernel", [NUTS(), HMC()], ids=["NUTS", "HMC"])
def test_battery(kernel, case):
    battery.check_kernel(kernel, CASES[case], native=True)


@pytest.mark.parametrize("form", ["diagonal", "low-rank", "dense"])
def test_battery_in_each_form(form):
    result = battery.check_kernel(NUTS(metric=form), CASES["gaussian"])
    assert result.kernel.metric.form == form


@pytest.mark.parametrize("kernel", [NUTS, HMC])
def test_walls_that_are_not_mapped_leave_the_distribution_alone(kernel):
    options = {"steps": 4} if kernel is HMC else {}
    fixed = kernel(step_size=0.4, metric=[80**2, 0.64, 1e-4, 1], **options)
    battery.check_invariance(fixed, CASES["walled"])


@pytest.mark.parametrize("outside", [-np.inf, -1e30])
def test_a_wall_casts_no_doubt(outside):
    def half_plane(x):
        return outside if x[0] + x[1] < 0 else normal(x)

    result = fm.sample(half_plane, [1.0, 1.0], kernel=NUTS(), seed=0, target_ess=4000)
    assert result.converged
    assert result.means["blocked"] > 0.1
    assert result.means["divergent"] == 0
    assert_means(result.draws, 1 / np.sqrt(np.pi))


@pytest.mark.parametrize(
    "covariance", [3 * np.eye(10), np.array([[1, 1.5], [1.5, 4]])], ids=["10-D", "correlated"]
)
def test_variances_from_two_million_draws(covariance):
    precision, size = np.linalg.inv(covariance), len(covariance)
    kernel = NUTS(metric=1.0)  # unequal to the covariance, so that trees vary
    result = fm.sample(
        lambda x: -0.5 * x @ precision @ x, np.zeros(size), kernel=kernel, draws=250_000, seed=0
    )
    squares = np.square(result.draws @ np.linalg.cholesky(precision))
    batches = squares.reshape(400, -1, size).mean(axis=1)
    batches = np.column_stack([batches, batches.mean(axis=1)])
    errors = batches.std(axis=0) / 20
    assert errors.max() < 0.003
    assert np.abs((batches.mean(axis=0) - 1) / errors).max() < LIMIT


def test_units_do_not_matter():
    def cost(units):
        def log_prob(x):
            return battery.curved(x[:3] / units[:3]) + battery.gaussian(x[3:] / units[3:])

        start = np.append([0.1, 0.1, 1], battery.MEAN) * units
        kernel = NUTS(target_acceptance=0.95)
        with pytest.warns(fm.ConvergenceWarning):
            result = fm.sample(log_prob, start, kernel=kernel, draws=300, target_ess=1e5, seed=0)
        return result.evaluations / np.median(fm.diagnostics.ess(result.draws))

    assert 0.5 < cost(np.logspace(-9, 5, 8)) / cost(np.ones(8)) < 2


def test_statistics():
    result = fm.sample(normal, np.ones(20), kernel=NUTS(), seed=0)
    found = result.statistics
    assert list(found) == ["accepted", "divergent", "blocked", "energy", "leapfrogs", "depth"]
    assert 0.7 < result.acceptance_rate < 0.92
    assert (found["leapfrogs"] < 2 ** found["depth"]).all()
    assert (found["leapfrogs"] >= 2 ** (found["depth"] - 1)).all()
    assert_means(found["energy"] + result.log_prob, 10)  # the kinetic energy
    assert found["leapfrogs"].sum() < result.evaluations


def test_a_funnel_is_not_converged_and_the_message_says_where():
    with pytest.warns(
        fm.ConvergenceWarning, match=r"diverged, mostly where x\[0\] is low.*centred"
    ):
        result = fm.sample(
            funnel, np.ones(10), kernel=NUTS(target_acceptance=0.6), draws=20_000, seed=0
        )
    assert not result.converged


def test_steps_that_are_barely_unstable_diverge():
    def ridge(x):
        return normal(x / np.array([1, 1000]))

    kernel = NUTS(metric=1.0, step_size=2.0005)  # leapfrog is stable up to 2
    with pytest.warns(fm.ConvergenceWarning, match="diverged"):
        result = fm.sample(ridge, [1.0, 0.0], kernel=kernel, warmup=0, draws=50, seed=0)
    assert result.means["divergent"] > 0.5
    assert result.means["blocked"] == 0


def test_divergences_first_make_it_try_harder():
    def steep(x):
        return -0.5 * x[0] ** 2 - np.exp(6 * (x[0] - 1))

    result = fm.sample(steep, [0.0], kernel=NUTS(), seed=0, target_ess=10_000)
    assert result.converged
    assert "target acceptance was raised" in " ".join(result.notes)


def test_a_gradient_that_is_nan_in_the_bulk_casts_doubt():
    def gradient(x):
        return -x if x[0] < 1 else x * np.nan

    with pytest.warns(fm.ConvergenceWarning, match="gradient was not finite"):
        fm.sample(
            normal, [0.0], gradient=gradient, kernel=NUTS(max_depth=3), warmup=50, draws=200, seed=0
        )


def test_a_flat_direction_ends_and_is_named():
    with pytest.warns(fm.ConvergenceWarning, match=r"x\[1\]"):
        fm.sample(lambda x: -0.5 * x[0] ** 2, [0.0, 0.0], kernel=NUTS(), seed=0)


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
@pytest.mark.parametrize("kernel", [NUTS(), HMC(), None], ids=["NUTS", "HMC", "default"])
@pytest.mark.parametrize("warmup", [0, 1, 19, 400])
@pytest.mark.parametrize(("chains", "size"), [(1, 1), (1, 30), (3, 2)])
def test_small_runs(kernel, warmup, chains, size):
    options = {"warmup": warmup, "chains": chains, "keep_warmup": True, "draws": 1, "seed": 0}
    result = fm.sample(normal, np.ones(size), kernel=kernel, **options)
    assert result.warmup_draws.shape == (chains, warmup, size)
    assert np.abs(result.draws).max() < 7


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
@pytest.mark.parametrize("kernel", [NUTS(), HMC(), NUTS(metric="low-rank")])
def test_resuming_and_threads_change_no_draw(kernel):
    def run(**options):
        start = CASES["bounded"].exact(1, 0)[0]
        common = {"bounds": battery.BOUNDS, "chains": 16, "warmup": 100, "seed": 3}
        return fm.sample(battery.bounded, start, kernel=kernel, **common, **options)

    whole = run(draws=400, workers=1)
    assert_array_equal(run(draws=400, resume=run(draws=77), workers=2).table, whole.table)


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
def test_given_values_are_fixed():
    covariance = np.array([[2.0, 0.5], [0.5, 1.0]])
    kernel = HMC(step_size=0.3, steps=6, metric=covariance)
    result = fm.sample(normal, [1.0, 1.0], kernel=kernel, draws=50, seed=0)
    assert (result.kernel.step_size, result.means["leapfrogs"]) == (0.3, 6)
    assert_allclose(result.kernel.metric.covariance, covariance)
    shallow = fm.sample(normal, [1.0], kernel=NUTS(step_size=1e-3, max_depth=2), draws=50, seed=0)
    assert shallow.statistics["depth"].max() == 2


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (NUTS, {"step_size": 0}, "step_size must be positive"),
        (NUTS, {"target_acceptance": 1}, "below 1"),
        (NUTS, {"step_size": 1, "target_acceptance": 0.9}, "only one"),
        (NUTS, {"metric": "full"}, "low-rank"),
        (NUTS, {"metric": [1, 2, 3]}, r"shape \(2,\)"),
        (NUTS, {"metric": [[1, 2], [2, 1]]}, "positive definite"),
        (NUTS, {"max_depth": 21}, "at most 20"),
        (HMC, {"steps": 0}, "at least 1"),
        (HMC, {"jitter": 2}, "from 0 to 1"),
    ],
)
def test_bad_settings(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        fm.sample(normal, [1.0, 1.0], kernel=kernel(**options))


def test_it_needs_a_gradient_and_real_parameters():
    with pytest.raises(ValueError, match="needs a gradient"):
        fm.sample(normal, [1.0], kernel=NUTS(), native=False)
    with pytest.raises(ValueError, match="cannot move integers"):
        fm.sample(lambda p: -(p["k"] ** 2), {"k": 1}, bounds={"k": fm.Integer()}, kernel=NUTS())
