import numpy as np
import pytest
from scipy import stats

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from fastmcmc.proposals import (
    CrankNicolson,
    Custom,
    DifferentialEvolution,
    Independence,
    Laplace,
    LaplaceRandomWalk,
    Mixture,
    ModeHopping,
    RandomWalk,
    StudentMixture,
)
from tests import battery
from tests.battery import CASES, COVARIANCE, FACTOR, MEAN, SCALES, WHITENER

unchecked = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
TWO_MEANS = [MEAN - 0.5 * SCALES, MEAN + SCALES]
TWO_COVARIANCES = [COVARIANCE, 2 * SCALES**2]


def drift(x, rng):
    return x + (0.3 + rng.standard_normal(5)) @ FACTOR / 2


def drift_density(new, x):
    z = 2 * (new - x) @ WHITENER - 0.3
    return -0.5 * z @ z - np.log(np.diag(FACTOR) / 2).sum() - 2.5 * np.log(2 * np.pi)


LEARNT = {
    "student": Independence(degrees_of_freedom=4),
    "gaussian": Mixture([Independence(scale=1.5), RandomWalk()]),
    "fitted": StudentMixture(),
    "crank-nicolson": CrankNicolson(),
    "evolution": DifferentialEvolution(),
    "laplace walk": LaplaceRandomWalk(),
    "hopping": Mixture([ModeHopping(), RandomWalk()], [1, 3]),
}
GIVEN = {
    "diagonal walk": RandomWalk(0.3 * SCALES**2),
    "gaussian": Independence(MEAN + 0.3 * SCALES, 1.5 * COVARIANCE),
    "student": Independence(MEAN, SCALES**2, degrees_of_freedom=3),
    "students": StudentMixture(TWO_MEANS, TWO_COVARIANCES, weights=[2, 1], degrees_of_freedom=5),
    "crank-nicolson": CrankNicolson(TWO_MEANS, TWO_COVARIANCES, degrees_of_freedom=3, step=0.8),
    "gaussian crank-nicolson": CrankNicolson(
        [MEAN], [2 * COVARIANCE], degrees_of_freedom=np.inf, step=0.5
    ),
    "laplace": Laplace(MEAN, np.linalg.inv(COVARIANCE), scale=1.3),
    "laplace walk": LaplaceRandomWalk(np.linalg.inv(COVARIANCE), scale=1),
    "evolution": DifferentialEvolution(CASES["gaussian"].exact(20, 9), scale=0.6),
    "hopping": Mixture([ModeHopping(TWO_MEANS, TWO_COVARIANCES), RandomWalk(1e-9)], [20, 1]),
    "custom": Custom(drift, log_density=drift_density),
    "pooled": Mixture(
        [
            Custom(drift, log_density=drift_density, continuous=True),
            Mixture([Independence(MEAN, 0.5 * COVARIANCE), RandomWalk(COVARIANCE)], [1, 1]),
            DifferentialEvolution(CASES["gaussian"].exact(20, 9), scale=0.6),
        ],
        [1, 3, 1],
    ),
}


@pytest.mark.parametrize("name", LEARNT)
@pytest.mark.parametrize("case", ["gaussian", "bounded"])
def test_battery_with_learnt_values(name, case):
    battery.check_kernel(Metropolis(LEARNT[name]), CASES[case])


@pytest.mark.parametrize("name", GIVEN)
def test_invariance_with_given_values(name):
    chains = 1500 if name in ("custom", "pooled") else 4000
    battery.check_invariance(Metropolis(GIVEN[name]), CASES["gaussian"], chains=chains)


def test_laplace_is_exact_on_a_gaussian():
    result = battery.check_kernel(Metropolis(Laplace()), CASES["gaussian"])
    assert result.acceptance_rate > 0.97
    np.testing.assert_allclose(
        FACTOR @ result.kernel.proposal.hessian @ FACTOR.T, np.eye(5), atol=0.01
    )


def test_a_fitted_mixture_follows_a_curve():
    def banana(x):
        return -0.5 * (x[0] ** 2 + ((x[1] - x[0] ** 2) / 0.3) ** 2)

    result = fm.sample(banana, [0.1, 0.1], native=False, target_ess=3000, seed=1)
    assert len(result.kernel.proposal.proposals[0].means) > 2


@unchecked
def test_a_mixture_is_judged_by_its_own_density():
    # Together the two halves are the density itself, so every proposal must be accepted.
    def log_prob(x):
        return np.logaddexp(-0.5 * (x[0] + 2) ** 2, -0.5 * (x[0] - 2) ** 2)

    halves = Mixture([Independence([-2], 1), Independence([2], 1)], [1, 1])
    result = fm.sample(log_prob, [0], kernel=Metropolis(halves), draws=200, seed=1)
    assert result.acceptance_rate == 1


def test_learnt_weights_favour_the_better_proposal_but_keep_their_floors():
    proposal = Mixture([RandomWalk(1e-6 * COVARIANCE), Independence()], floors=[0.15, 0.05])
    result = fm.sample(battery.gaussian, MEAN, kernel=Metropolis(proposal), seed=1)
    np.testing.assert_allclose(result.kernel.proposal.weights, [0.15, 0.85], atol=1e-3)


def test_a_discrete_asymmetric_proposal_mixes_with_a_native_one():
    def log_prob(p):
        return stats.poisson.logpmf(p["k"], 3) if p["k"] >= 0 else -np.inf

    def step(p, rng):
        up = rng.random() < 0.7
        return {"k": p["k"] + (1 if up else -1)}, np.log(3 / 7) * (1 if up else -1)

    kernel = Metropolis(Mixture([step, RandomWalk(4)], [1, 1]))
    result = fm.sample(log_prob, {"k": 2}, bounds={"k": fm.Integer(0)}, kernel=kernel, seed=1)
    for values, exact in [(result["k"], 3), (result["k"] == 0, np.exp(-3))]:
        assert abs(values.mean() - exact) < battery.LIMIT * fm.diagnostics.mcse(values)


def test_a_python_proposal_moves_a_simplex_in_the_users_terms():
    def shuffle_mass(p, rng):
        step = 0.15 * rng.standard_normal(3)
        return {"w": p["w"] + step - step.mean(), "c": p["c"] + 0.7 * rng.standard_normal(2)}, 0

    battery.check_invariance(Metropolis(shuffle_mass), CASES["structured"], chains=1500)


def uniform(low, high):
    def log_density(new, x):
        return -np.log(high - low) if low <= new[0] <= high else -np.inf

    return Custom(
        lambda x, rng: rng.uniform(low, high, 1),
        log_density=log_density,
        continuous=True,
        support=[(low, high)],
    )


def test_an_archive_on_a_line_cannot_explore_a_plane():
    kernel = Metropolis(DifferentialEvolution([[0, 0], [1, 1], [3, 3]]))
    with pytest.raises(ValueError, match="cannot explore a density by itself"):
        fm.sample(lambda x: -x @ x, [1, 1], kernel=kernel, seed=1)


def test_proposals_must_cover_the_support_between_them():
    def run(proposal):
        kernel = Metropolis(proposal)
        return fm.sample(lambda x: x[0], [0.5], bounds=[(0, 2)], kernel=kernel, seed=1)

    with pytest.raises(ValueError, match=r"does not reach x\[0\]=1\.[0-9]"):
        run(uniform(0, 1))
    with pytest.raises(ValueError, match="does not reach"):
        run(Mixture([uniform(0, 1), uniform(1.2, 2)]))
    with pytest.raises(ValueError, match="cannot explore a density by itself"):
        run(ModeHopping())
    draws = run(Mixture([uniform(0, 1), uniform(1, 2)], [1, 2])).draws
    exact = (np.exp(2) + 1) / (np.exp(2) - 1)
    assert abs(draws.mean() - exact) < battery.LIMIT * fm.diagnostics.mcse(draws)[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RandomWalk(np.eye(3)), r"shape \(2,\) or \(2, 2\)"),
        (lambda: RandomWalk([[1, 2], [2, 1]]), "positive definite"),
        (lambda: RandomWalk([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: RandomWalk([1, -1]), "positive on its diagonal"),
        (lambda: RandomWalk([1, np.nan]), "must be finite"),
        (lambda: Laplace([0, 0], -np.eye(2)), "Hessian of minus"),
        (lambda: Independence([0, 0, 0], 1), "must have 2 coordinates"),
        (lambda: Independence(degrees_of_freedom=0), "must be positive"),
        (lambda: Mixture([RandomWalk(), RandomWalk()], [1, 0]), "2 positive numbers"),
        (lambda: Mixture([]), "at least one"),
        (lambda: DifferentialEvolution([[0, 0]]), "at least two"),
        (lambda: lambda x, rng: x + 1, r"must return \(new point, log ratio\)"),
        (lambda: lambda x, rng: (x[:1], 0), "must give 2 parameters"),
        (lambda: lambda x, rng: (x, np.nan), "must be one number"),
        (lambda: RandomWalk, r"such as RandomWalk\(\)"),
    ],
)
def test_bad_settings_are_explained(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fm.sample(lambda x: -x @ x, [0, 0], kernel=Metropolis(make()))


def test_given_values_are_in_the_users_units_even_with_bounds():
    case = CASES["bounded"]
    variances = [marginal.var() for marginal in battery.MARGINALS]
    means = [marginal.mean() for marginal in battery.MARGINALS]
    battery.check_invariance(Metropolis(Independence(means, variances, degrees_of_freedom=3)), case)
