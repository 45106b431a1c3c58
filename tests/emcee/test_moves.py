"""Every move against the battery's densities and thresholds."""

import numpy as np
import pytest
from scipy import stats

from fastmcmc import diagnostics, emcee
from fastmcmc.emcee import moves
from tests import battery

GAUSSIAN = battery.CASES["gaussian"]


class Subclassed(moves.DESnookerMove):
    """A built-in proposal by way of the Python protocol."""


class Reflection(moves.RedBlueMove):
    """A third party's move."""

    def get_proposal(self, s, c, random):
        c = np.concatenate(c)
        first, second = c[random.randint(len(c), size=(2, len(s)))]
        return s + 0.4 * (first - second), np.zeros(len(s))


def independent(coords, random):
    scores = 1.3 * random.standard_normal(coords.shape)
    before = GAUSSIAN.to_scores(coords)
    return GAUSSIAN.from_scores(scores), np.sum(scores**2 - before**2, axis=1) / (2 * 1.3**2)


MOVES = {
    "stretch": moves.StretchMove(),
    "stretch, fixed thirds": moves.StretchMove(a=3, nsplits=3, randomize_split=False),
    "walk": moves.WalkMove(),
    "walk, 3 helpers": moves.WalkMove(s=3),
    "DE": moves.DEMove(sigma=0.2),
    "snooker": moves.DESnookerMove(),
    "KDE": moves.KDEMove(),
    "Gaussian, matrix": moves.GaussianMove(battery.COVARIANCE, factor=2),
    "Gaussian, random": moves.GaussianMove(2 * battery.SCALES**2, mode="random"),
    "Gaussian, sequential": moves.GaussianMove(2 * battery.SCALES**2, mode="sequential"),
    "Gaussian, mixed": [Reflection(), moves.GaussianMove(battery.COVARIANCE)],
    "MH": moves.MHMove(independent),
    "weighted": [(moves.DEMove(), 0.8), (moves.DESnookerMove(), 0.2)],
    "subclass": Subclassed(),
    "third party, mixed": [Reflection(), moves.StretchMove(), moves.WalkMove(s=4)],
}


def invariance_scores(move, case, *, walkers=40, ensembles=100, steps=12):
    """Walkers that start as independent exact draws stay so, if the move is right."""
    np.random.seed(0)
    before = case.exact(walkers * ensembles, 0)
    sampler = emcee.EnsembleSampler(walkers, before.shape[1], case.log_prob, moves=move)
    starts = np.split(before, ensembles)
    after = np.vstack([sampler.run_mcmc(x, 1, thin_by=steps, store=False).coords for x in starts])
    assert np.mean(after != before, axis=0).min() > 0.2
    return battery.features(case.to_scores(after)).mean(axis=0) * np.sqrt(len(after))


@pytest.mark.parametrize("name", MOVES)
def test_invariance(name):
    assert np.abs(invariance_scores(MOVES[name], GAUSSIAN)).max() < battery.LIMIT


@pytest.mark.parametrize("case", ["curved", "walled"])
@pytest.mark.parametrize("name", ["stretch", "walk", "DE", "snooker"])
def test_invariance_on_other_shapes(name, case):
    assert np.abs(invariance_scores(MOVES[name], battery.CASES[case])).max() < battery.LIMIT


def test_the_check_sees_a_halved_hastings_ratio():
    class Biased(moves.DESnookerMove):
        def get_proposal(self, s, c, random):
            proposed, log_ratios = super().get_proposal(s, c, random)
            return proposed, log_ratios / 2

    assert np.abs(invariance_scores(Biased(), GAUSSIAN)).max() > battery.LIMIT


@pytest.mark.parametrize("name", MOVES)
def test_moments_of_a_long_run(name):
    np.random.seed(1)
    sampler = emcee.EnsembleSampler(60, 5, battery.gaussian, moves=MOVES[name])
    sampler.run_mcmc(GAUSSIAN.from_scores(0.3 * np.random.randn(60, 5)), 300, thin_by=5)
    values = battery.features(GAUSSIAN.to_scores(sampler.get_chain(discard=100))).swapaxes(0, 1)
    ess = diagnostics.ess(values, method="mean")
    assert sampler.native and ess.min() > 300
    assert np.abs(values.mean(axis=(0, 1)) * np.sqrt(ess)).max() < battery.LIMIT


@pytest.mark.parametrize("move", [moves.GaussianMove, type("Own", (moves.GaussianMove,), {})])
def test_a_sequence_goes_on_across_runs_and_follows_its_scale(move):
    move, start = move(1.0, mode="sequential"), np.random.default_rng(0).normal(size=(6, 3))
    sampler = emcee.EnsembleSampler(6, 3, lambda x: 0.0, moves=move)
    for _ in sampler.sample(sampler.run_mcmc(start, 2), iterations=3):
        move.get_proposal.scale = 1e-6
    steps = np.abs(np.diff(sampler.get_chain(), axis=0, prepend=start[None])).max(axis=1)
    np.testing.assert_array_equal(steps.nonzero()[1], [0, 1, 2, 0, 1])
    assert steps[3:].max() < 1e-4 < steps[2].max()


@pytest.mark.parametrize("width", [None, 0.3, "silverman", lambda kde: 2 / kde.d])
def test_the_kde_is_scipys(width):
    group, rest = np.split(GAUSSIAN.exact(40, 0), 2)
    proposed, ratios = moves.KDEMove(width).get_proposal(group, [rest], np.random.RandomState(0))
    kde = stats.gaussian_kde(rest.T, width)
    np.testing.assert_allclose(ratios, kde.logpdf(group.T) - kde.logpdf(proposed.T), atol=1e-7)


def test_a_python_move_resumes_with_an_odd_count_of_normal_deviates():
    def run(*lengths):
        np.random.seed(0)
        move = moves.MHMove(lambda x, random: (x + 0.01 * random.randn(), np.zeros(len(x))))
        state = GAUSSIAN.exact(10, 0)
        for length in lengths:
            sampler = emcee.EnsembleSampler(10, 5, battery.gaussian, moves=move)
            state = sampler.run_mcmc(state, length)
        return state.coords

    np.testing.assert_array_equal(run(3, 4), run(7))


def test_weights_are_followed():
    """A DE step of length zero is always accepted, and a huge one never."""
    np.random.seed(2)
    for small in moves.DEMove(gamma0=0), moves.GaussianMove(0):
        pair = [(small, 1), (moves.DEMove(gamma0=1e9), 3)]
        sampler = emcee.EnsembleSampler(10, 5, battery.gaussian, moves=pair)
        sampler.run_mcmc(GAUSSIAN.exact(10, 0), 1000)
        error = np.sqrt(0.25 * 0.75 / 1000)
        assert abs(sampler.acceptance_fraction.mean() - 0.25) < battery.LIMIT * error


@pytest.mark.parametrize(
    ("walkers", "move", "error", "message"),
    [
        (8, moves.StretchMove(), RuntimeError, "at least 10 walkers"),
        (8, Reflection(), RuntimeError, "at least 10 walkers"),
        (10, moves.WalkMove(s=6), ValueError, "needs 6 walkers"),
        (10, moves.StretchMove(nsplits=1), ValueError, "nsplits"),
        (10, moves.StretchMove(nsplits=11), ValueError, "nsplits"),
        (10, moves.StretchMove(a=-1), ValueError, "a must be positive"),
        (10, moves.GaussianMove(np.ones(4)), ValueError, "for 4 dimensions"),
        (10, moves.DEMove, TypeError, "expected a move"),
        (10, [(moves.DEMove(), -1)], ValueError, "weights"),
    ],
)
def test_bad_moves(walkers, move, error, message):
    with pytest.raises(error, match=message):
        sampler = emcee.EnsembleSampler(walkers, 5, battery.gaussian, moves=move)
        sampler.run_mcmc(GAUSSIAN.exact(walkers, 0), 1)


def test_the_kde_says_why_it_cannot_be_made():
    points, random = GAUSSIAN.exact(20, 0), np.random.RandomState(0)
    with pytest.raises(np.linalg.LinAlgError, match="span every dimension"):
        moves.KDEMove().get_proposal(points, [0 * points], random)
    for width in (0, np.nan, [1, 2]):
        with pytest.raises(ValueError, match="bw_method"):
            moves.KDEMove(width).get_proposal(points, [points], random)


def test_thinning_changes_no_step_of_a_python_move():
    def run(steps, thin_by):
        np.random.seed(0)
        sampler = emcee.EnsembleSampler(16, 5, lambda x: -x @ x, moves=moves.KDEMove())
        sampler.run_mcmc(np.random.randn(16, 5), steps, thin_by=thin_by)
        return sampler.get_chain()

    np.testing.assert_array_equal(run(4, 3), run(12, 1)[2::3])
