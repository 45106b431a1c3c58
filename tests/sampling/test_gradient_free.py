"""The default kernel on awkward densities, when it has no gradient to go by."""

import warnings

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from tests import posteriors, synthetic
from tests.posteriors import needs_posteriordb

AWKWARD = [synthetic.line, synthetic.banana, synthetic.student, synthetic.piled]


@pytest.mark.parametrize("make", AWKWARD)
def test_the_default_is_right_within_a_small_budget(make):
    problem = make()
    result = problem.sample(native=False, max_evaluations=150_000, seed=1)
    assert result.converged
    assert np.abs(problem.z_scores(result)).max() < 5


@needs_posteriordb
@pytest.mark.parametrize("make", [posteriors.kidiq, posteriors.eight_schools])
def test_a_native_random_walk_matches_the_reference(make):
    problem = make()
    result = problem.sample(kernel=Metropolis(), native=True, seed=1)
    assert result.converged
    assert np.abs(problem.z_scores(result)).max() < 5


@pytest.mark.parametrize(
    "make",
    [synthetic.funnel, pytest.param(posteriors.centred_eight_schools, marks=needs_posteriordb)],
)
def test_a_funnel_is_right_or_says_to_reparameterise(make):
    problem = make()
    with warnings.catch_warnings(action="ignore", category=fm.ConvergenceWarning):
        result = problem.sample(native=False, max_evaluations=150_000, seed=1, progress=False)
    if result.converged:
        assert np.abs(problem.z_scores(result)).max() < 5
    else:
        assert "reparameterise" in " ".join(result.doubts).lower()


def test_heavy_tails_in_many_dimensions_are_no_funnel():
    result = fm.sample(lambda x: -11.5 * np.log1p(x @ x / 3), np.ones(20), seed=1)
    assert result.converged
