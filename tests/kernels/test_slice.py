"""The slice sampler."""

import pytest

import fastmcmc as fm
from fastmcmc.kernels import Slice
from tests import battery


@pytest.mark.parametrize("name", battery.CASES)
def test_battery(name):
    case = battery.CASES[name]
    result = battery.check_moments(Slice(), case, target_ess=2000)
    battery.check_invariance(result.kernel, case, chains=2000, steps=2)


def test_learnt_directions_make_correlated_draws_nearly_independent():
    result = battery.check_moments(Slice(), battery.CASES["gaussian"], target_ess=1000)
    assert fm.diagnostics.ess(result.draws).min() > 0.5 * result.log_prob.size
    assert result.means["evaluations"] < 6 * 5


def test_a_width_that_is_far_too_small_is_still_right():
    kernel = Slice(0.01 * battery.SCALES)  # so that stepping out reaches its limit
    battery.check_invariance(kernel, battery.CASES["gaussian"], chains=300, steps=1)


@pytest.mark.parametrize("width", [0, [1, 2, 3], [[1, 1], [2, 2]]])
def test_a_bad_width_is_refused(width):
    with pytest.raises(ValueError, match="width"):
        fm.sample(lambda x: -x @ x, [0.0, 0.0], kernel=Slice(width))
