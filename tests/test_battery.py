"""The battery must catch the bugs that samplers really have."""

from dataclasses import replace

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from tests import battery
from tests.battery import CASES, FACTOR, MEAN, WHITENER


def shrink_towards_mean(hastings):
    def propose(x, rng):
        z = (x - MEAN) @ WHITENER
        new = 0.9 * z + 0.6 * rng.standard_normal(5)
        ratio = (np.sum((new - 0.9 * z) ** 2) - np.sum((z - 0.9 * new) ** 2)) / (2 * 0.6**2)
        return MEAN + new @ FACTOR, hastings * ratio

    return Metropolis(propose)


def test_a_right_asymmetric_proposal_passes():
    battery.check_invariance(shrink_towards_mean(1), CASES["gaussian"], chains=1500)


@pytest.mark.parametrize("hastings", [0, 0.5, -1])
def test_a_wrong_hastings_term_is_caught(hastings):
    with pytest.raises(AssertionError, match="distribution changed"):
        battery.check_invariance(shrink_towards_mean(hastings), CASES["gaussian"], chains=1500)


def test_a_dropped_jacobian_is_caught():
    def without_jacobian(x):
        return battery.bounded(x) - np.log(x[0])  # cancels that of the lower bound

    case = replace(CASES["bounded"], log_prob=without_jacobian)
    with pytest.raises(AssertionError, match="moments are off"):
        battery.check_moments(Metropolis(), case)
    tuned = battery.check_moments(Metropolis(), CASES["bounded"]).kernel
    with pytest.raises(AssertionError, match="distribution changed"):
        battery.check_invariance(tuned, case)


def test_a_variance_that_is_a_tenth_off_is_caught():
    case = replace(CASES["gaussian"], log_prob=lambda x: 1.1 * battery.gaussian(x))
    with pytest.raises(AssertionError, match="moments are off"):
        battery.check_moments(None, case, target_ess=10_000)


def test_a_kernel_that_stays_put_is_caught():
    kernel = Metropolis(fm.proposals.RandomWalk(1e6 * battery.COVARIANCE))
    with pytest.raises(AssertionError, match="too few chains moved"):
        battery.check_invariance(kernel, CASES["gaussian"], chains=200)
