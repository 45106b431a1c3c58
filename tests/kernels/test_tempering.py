import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.kernels import NUTS, Gibbs, Metropolis, Slice, Tempering
from fastmcmc.proposals import RandomWalk
from tests import battery, multimodal
from tests.battery import CASES


@pytest.mark.parametrize("case", CASES)
def test_battery(case):
    result = battery.check_moments(Tempering(round_trips=300), CASES[case], mode_search=0)
    # The lower rungs start out of balance, so these chains need a few round trips' worth of steps.
    battery.check_invariance(result.kernel, CASES[case], chains=500, steps=150)


@pytest.mark.parametrize("kernel", [NUTS(), Slice(), Metropolis(), Gibbs({"x": Slice()})], ids=repr)
def test_battery_around_other_kernels(kernel):
    tempering = Tempering(kernel, round_trips=200)
    battery.check_moments(tempering, CASES["curved"], target_ess=2000, mode_search=0)


def test_two_rungs_hold_their_own_densities():
    # Between N(0, 9) and N(2, 1), the log ratio is a quadratic whose mean is known on each rung.
    def prior(x):
        return -(x[0] ** 2) / 18

    kernel = Tempering(Metropolis(RandomWalk(6)), reference=prior, rungs=[0, 1], round_trips=200)
    result = fm.sample(lambda x: -0.5 * (x[0] - 2) ** 2, [0], kernel=kernel, draws=20_000, seed=1)
    for name, exact in [("log_ratio[0]", -6.5 + 0.5), ("log_ratio[1]", -0.5 + 5 / 18)]:
        values = result.statistics[name]
        assert abs(values.mean() - exact) < battery.LIMIT * fm.diagnostics.mcse(values)


@pytest.mark.parametrize(
    "problem",
    [
        multimodal.twenty_components(),
        multimodal.narrow_and_heavy(2),
    ],
    ids=["twenty", "narrow"],
)
def test_the_ladder_alone_finds_the_weights(problem):
    result = problem.sample(kernel=Tempering(round_trips=400), mode_search=0, seed=1)
    assert result.converged
    assert np.abs(problem.weight_scores(result)).max() < battery.LIMIT


def test_a_mode_that_the_chains_stumble_on_is_taken_in():
    # Too small a target for the search's few starts, but the wide proposal hits it in time.
    problem = multimodal.gaussian_mixture([0.5, 0.5], [[0, 0], [2.5, 2.5]], [1, 0.05], None)
    result = problem.sample(target_ess=20_000, mode_search=1e-3, seed=1)
    assert result.converged
    assert np.abs(problem.weight_scores(result)).max() < battery.LIMIT


def test_two_rungs_may_be_given_as_a_number():
    kernel = Tempering(rungs=2, round_trips=200)
    result = fm.sample(lambda x: -0.5 * x @ x, [0.5], kernel=kernel, seed=1)
    assert list(result.kernel.rungs) == [0, 1]


def test_too_few_round_trips_are_a_doubt():
    kernel = Tempering(rungs=[0, 1])
    with pytest.warns(fm.ConvergenceWarning, match="round trips"):
        result = fm.sample(lambda x: -0.5 * x @ x, np.ones(8), kernel=kernel, draws=2000, seed=1)
    assert result.summary().rhat.max() < 1.01
    assert not result.converged


@pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
@pytest.mark.parametrize("native", [None, False])
def test_a_saved_ladder_resumes_exactly(native, tmp_path):
    problem = multimodal.regression(2)
    options = {"kernel": Tempering(), "warmup": 150, "native": native, "mode_search": 0, "seed": 1}
    problem.sample(draws=31, workers=1, **options).save(tmp_path / "run")
    resumed = problem.sample(draws=60, resume=fm.load(tmp_path / "run"), **options)
    np.testing.assert_array_equal(resumed.table, problem.sample(draws=60, **options).table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rungs": [0, 0.5]}, "rise from 0 to 1"),
        ({"rungs": 1}, "at least 2"),
        ({"kernel": multimodal.regression_prior}, "a prior goes in reference="),
        ({"reference": "prior"}, "must be a log prior function"),
        ({"reference": lambda x: -np.inf}, "must be finite wherever"),
    ],
)
def test_bad_settings_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fm.sample(lambda x: -x @ x, [0], kernel=Tempering(**options))
