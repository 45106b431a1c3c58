"""What `kernel=None` chooses, and that its answers are right or said to be in doubt."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import fastmcmc as fm
from fastmcmc.kernels import NUTS, Metropolis
from fastmcmc.kernels.hamiltonian_tuner import HamiltonianTuner
from tests import battery, posteriors, synthetic
from tests.battery import CASES, LIMIT


def normal(x):
    return -0.5 * np.sum(x**2)


def assert_means(values, expected):
    z = (values.mean(axis=(0, 1)) - expected) / fm.diagnostics.mcse(values)
    assert np.abs(z).max() < LIMIT, z


def assert_chose(result, kind, reason):
    assert result.converged
    assert isinstance(result.kernel, kind)
    assert reason in result.notes[0]


@pytest.mark.parametrize("case", CASES)
def test_battery(case):
    battery.check_kernel(None, CASES[case], native=True)


def test_a_small_but_costly_gaussian_needs_no_trial_of_nuts():
    data = np.random.default_rng(0).normal(size=(2000, 1))
    result = fm.sample(lambda x: -np.sum(np.log1p((data - x) ** 2)), np.ones(3), seed=0)
    assert_chose(result, Metropolis, "gradients cannot pay")


def test_skew_tips_a_close_choice_to_the_mixture():
    assert_chose(synthetic.line().sample(seed=0), Metropolis, "gradients cannot pay")
    assert_chose(fm.sample(normal, np.ones(3), seed=0), NUTS, "than the Metropolis mixture could")


def test_many_dimensions_need_no_trial_of_the_mixture():
    result = fm.sample(normal, np.ones(300), seed=0)
    assert_chose(result, NUTS, "than the Metropolis mixture could")
    assert result.kernel.metric.form == "diagonal"


def test_without_a_gradient():
    assert_chose(fm.sample(normal, np.ones(2), native=False, seed=0), Metropolis, "no gradient")


def test_several_modes_get_the_mixture():
    def two(x):
        return np.logaddexp(normal(x - 5), normal(x + 5))

    result = fm.sample(two, [1.0, 1.0], bounds=[(-20, 20)] * 2, seed=0)
    assert_chose(result, Metropolis, "modes")
    assert_means(result.draws > 0, 0.5)


@pytest.mark.parametrize("size", [2, 12, 25])
def test_steps_fall_to_metropolis(size):
    def stairs(x):
        return normal(np.floor(2 * x + 0.5) / 2)

    result = fm.sample(stairs, np.ones(size), native=True, seed=0, target_ess=400)
    assert_chose(result, Metropolis, "misleads")
    assert_means(result.draws**2, 1 + 1 / 48)


def test_a_gradient_that_is_nan_in_the_bulk_falls_to_metropolis():
    def gradient(x):
        return -x if x[0] < 1 else x * np.nan

    with pytest.warns(fm.ConvergenceWarning, match="R-hat") as caught:
        result = fm.sample(normal, np.zeros(41), gradient=gradient, draws=200, seed=0)
    assert isinstance(result.kernel, Metropolis)
    assert "diverged" not in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
@pytest.mark.parametrize("size", [2, 10])
def test_a_funnel_is_right_or_not_converged(size):
    def neck(x):
        return -(x[0] ** 2) / 18 - 0.5 * np.sum(x[1:] ** 2 * np.exp(-x[0]) + x[0])

    result = fm.sample(neck, np.ones(size), seed=0, max_evaluations=5e6)
    if result.converged:
        assert_means(1.0 * (result.draws[..., :1] < stats.norm(0, 3).ppf(0.05)), 0.05)


@posteriors.needs_posteriordb
@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
def test_centred_eight_schools_is_right_or_not_converged():
    posterior = posteriors.centred_eight_schools()
    result = posterior.sample(seed=0, max_evaluations=5e6)
    if result.converged:
        assert np.abs(posterior.z_scores(result)).max() < 5


def test_a_neck_that_holds_no_mass_casts_no_doubt():
    seen = np.random.default_rng(0).normal(size=80)

    def centred(p):
        groups = normal((p["a"] - p["mu"]) / p["s"]) - 80 * np.log(p["s"])
        return groups + normal((seen - p["a"]) / 0.6) - p["s"]

    result = fm.sample(centred, {"a": seen, "mu": 0.0, "s": 1.0}, bounds={"s": (0, None)}, seed=0)
    assert_chose(result, NUTS, "")


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
@pytest.mark.parametrize("size", [3, 25, 50])
def test_resuming_changes_no_draw(size):
    def run(**options):
        return fm.sample(lambda x: -np.sum(np.cosh(x)), np.ones(size), seed=1, **options)

    whole, resumed = run(draws=300), run(draws=300, resume=run(draws=120))
    assert_array_equal(resumed.table, whole.table)
    assert resumed.notes == whole.notes


def test_falling_back_does_not_erase_divergences(monkeypatch):
    def steep(x):
        return normal(x) - np.sum(np.exp(1000 * (x - 0.5)))

    monkeypatch.setattr(HamiltonianTuner, "is_misled", True)
    with pytest.warns(fm.ConvergenceWarning, match="of the trajectories of NUTS diverged"):
        result = fm.sample(steep, np.zeros(3), seed=0)
    assert isinstance(result.kernel, Metropolis)
