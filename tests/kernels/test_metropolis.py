import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.adaptation import Fading, Windowed
from fastmcmc.kernels import Metropolis
from fastmcmc.kernels.default_mixture import default_mixture
from fastmcmc.proposals import RandomWalk
from tests import battery
from tests.battery import CASES

unchecked = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def standard_normal(x):
    return -0.5 * np.sum(x**2)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kernel", [Metropolis(), default_mixture(1)], ids=["walk", "mixture"])
def test_battery(kernel, case):
    battery.check_kernel(kernel, CASES[case])


@pytest.mark.parametrize("proposal", [RandomWalk(), default_mixture(1).proposal])
@pytest.mark.parametrize("schedule", [Fading(), Fading(decay=1, broad=5), Windowed(broad=20)])
def test_battery_under_each_schedule(schedule, proposal):
    battery.check_kernel(Metropolis(proposal, adaptation=schedule), CASES["curved"])


@pytest.mark.parametrize(
    ("dimension", "low", "high"), [(1, 0.4, 0.55), (2, 0.36, 0.5), (3, 0.25, 0.4), (20, 0.25, 0.4)]
)
def test_the_walk_reaches_its_acceptance_rate(dimension, low, high):
    result = fm.sample(standard_normal, np.ones(dimension), kernel=Metropolis(), seed=1)
    assert low < result.acceptance_rate < high


def test_the_walk_learns_the_covariance_and_leaves_the_given_kernel_alone():
    kernel = Metropolis()
    result = fm.sample(battery.gaussian, battery.MEAN + 1, kernel=kernel, seed=2)
    ratios = np.linalg.eigvalsh(
        battery.WHITENER.T @ result.kernel.proposal.covariance @ battery.WHITENER
    )
    assert ratios.max() / ratios.min() < 3
    assert kernel.proposal.covariance is None


@unchecked
@pytest.mark.parametrize(("schedule", "changes"), [(Windowed(), False), (Fading(), True)])
def test_only_a_fading_schedule_learns_after_warm_up(schedule, changes):
    kernel = Metropolis(adaptation=schedule)
    short, long = (
        fm.sample(standard_normal, [1, 1], kernel=kernel, draws=draws, seed=3).kernel.proposal
        for draws in (10, 2000)
    )
    assert np.array_equal(short.covariance, long.covariance) != changes


@unchecked
def test_a_broad_start_narrows():
    def first_steps(schedule):
        kernel = Metropolis(adaptation=schedule)
        result = fm.sample(standard_normal, [1, 1], kernel=kernel, keep_warmup=True, seed=4)
        moved = np.diff(result.warmup_draws[:, :20, 0]) != 0
        return moved.mean(), result.acceptance_rate

    (broad, final), (usual, _) = first_steps(Windowed(broad=30)), first_steps(Windowed())
    assert broad < 0.1 < usual
    assert 0.36 < final < 0.5


@pytest.mark.parametrize("decay", [0, 0.5, -1, 2])
def test_a_schedule_that_does_not_fade_is_refused(decay):
    with pytest.raises(ValueError, match="decay must be above"):
        Fading(decay=decay)


def test_a_schedule_needs_something_to_adapt():
    with pytest.raises(ValueError, match="nothing to adapt"):
        fm.sample(standard_normal, [0], kernel=Metropolis(RandomWalk(1), adaptation=Fading()))
    with pytest.raises(TypeError, match="known to fade"):
        Metropolis(adaptation=lambda step: 0.1)


@pytest.mark.parametrize(
    ("dimension", "covariance"), [(10, 3 * np.eye(10)), (2, np.array([[1, 1.5], [1.5, 4]]))]
)
def test_variances_over_millions_of_draws(dimension, covariance):
    precision = np.linalg.inv(covariance)
    result = fm.sample(
        lambda x: -0.5 * x @ precision @ x,
        np.ones(dimension),
        kernel=default_mixture(1),
        draws=40_000,
        thin=6,
        seed=5,
    )
    squares = result.draws**2
    z = (squares.mean(axis=(0, 1)) - covariance.diagonal()) / fm.diagnostics.mcse(squares)
    assert np.abs(z).max() < battery.LIMIT


@pytest.mark.parametrize("kernel", [Metropolis(), None])
def test_units_do_not_matter(kernel):
    def cost(scales):
        def log_prob(x):
            return battery.gaussian(battery.MEAN + battery.SCALES * (x / scales - 3))

        runs = [fm.sample(log_prob, scales, kernel=kernel, seed=seed) for seed in range(3)]
        assert all(run.converged for run in runs)
        return np.median([run.evaluations for run in runs])

    assert cost(np.array([1e-9, 1e5, 1, 1e-4, 1e3])) < 1.6 * cost(np.ones(5))
