import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastmcmc as fm
from fastmcmc.kernels import Metropolis
from fastmcmc.proposals import DataDriven, Mixture, RandomWalk
from tests import battery
from tests.posteriors import z_scores


def trained_for(case, bounds):
    """From simulations that are shifted and too wide, so that the Hastings ratio has work to do."""
    rng = np.random.default_rng(0)
    scores = 1.25 * rng.standard_normal((1500, case.scores))
    data = scores + 3 * rng.standard_normal(scores.shape)
    pairs = zip(battery.starts(case, case.from_scores(scores)), data, strict=True)
    return DataDriven(pairs, bounds=bounds, seed=0).given(np.full(case.scores, 1.5))


@pytest.mark.parametrize("name", battery.CASES)
def test_battery(name):
    case = battery.CASES[name]
    proposal = trained_for(case, battery.BOUNDS if name == "walled" else case.options.get("bounds"))
    if name == "curved":  # the tips of a banana need local moves
        proposal = Mixture([proposal, RandomWalk()], [0.7, 0.3])
    battery.check_kernel(Metropolis(proposal), case)


@pytest.mark.parametrize("bounds", [None, battery.BOUNDS])
def test_battery_when_the_chain_has_other_coordinates(bounds):
    case = battery.CASES["bounded"]
    walk = RandomWalk([1e3, 0.1, 1e-5, 0.3]) if bounds else RandomWalk()  # given: bounds are walls
    battery.check_kernel(Metropolis(Mixture([trained_for(case, bounds), walk], [0.9, 0.1])), case)


def simulate_mean(rng):
    mean = 10 * rng.standard_normal(2)
    return mean, mean + rng.standard_normal((4, 2))


def mean_posterior(x, data):
    return -0.5 * np.sum((data - x) ** 2) - x @ x / 200


@pytest.mark.parametrize("regressor", [None, LinearRegression()])
def test_one_training_serves_many_data_sets(regressor):
    trained = DataDriven(simulate_mean, regressor=regressor, simulations=3000, seed=0)
    trained, rng = pickle.loads(pickle.dumps(trained)), np.random.default_rng(1)
    assert not hasattr(regressor, "coef_")
    for seed in range(3):
        data = simulate_mean(rng)[1]
        proposal = trained.given(data.tolist())
        result = fm.sample(
            mean_posterior, proposal.x, args=(data,), kernel=Metropolis(proposal), seed=seed
        )
        exact = data.sum(axis=0) / 4.01 + rng.standard_normal((4, 5000, 2)) / np.sqrt(4.01)
        assert result.acceptance_rate > 0.6 and np.abs(z_scores(result.draws, exact)).max() < 5


def test_a_sign_that_the_data_cannot_tell_is_proposed_both_ways():
    def simulate(rng):
        x = 5 * rng.standard_normal()
        return x, abs(x) + 0.2 * rng.standard_normal()

    def log_prob(x):
        return -0.5 * (((np.abs(x[0]) - 4) / 0.2) ** 2 + x[0] ** 2 / 25)

    kernel = Metropolis(DataDriven(simulate, simulations=5000, seed=0).given(4.0))
    result = fm.sample(log_prob, [4.0], kernel=kernel, seed=0)
    assert result.acceptance_rate > 0.4
    assert abs(np.mean(result.draws > 0) - 0.5) < 5 * 0.5 / np.sqrt(1000)


def simulate_signal(rng):
    p = {"level": rng.standard_normal(), "kind": rng.integers(-1, 3), "count": rng.poisson(300)}
    noise = rng.standard_normal(3)
    return p, {
        "y": p["kind"] + 0.5 * noise[0],
        "z": [p["level"] + noise[1], p["count"] + 3 * noise[2]],
    }


@pytest.mark.parametrize("classifier", [None, LogisticRegression(solver="newton-cholesky")])
def test_integers_beside_a_real_parameter_in_another_order(classifier):
    def log_prob(p):
        prior = p["count"] * np.log(300) - special.gammaln(p["count"] + 1) - p["level"] ** 2 / 2
        misses = (p["kind"] - 0.3) ** 2 / 0.25 + (p["level"] - 1) ** 2 + (p["count"] - 310) ** 2 / 9
        return prior - misses / 2

    bounds = {"kind": fm.Integer(-1, 2), "count": fm.Integer(0, None)}
    trained = DataDriven(
        simulate_signal, bounds=bounds, classifier=classifier, simulations=2000, seed=0
    )
    kernel = Metropolis(trained.given({"z": [1.0, 310], "y": 0.3}))
    x0 = {"count": 300, "kind": 0, "level": 0.0}
    result = fm.sample(log_prob, x0, bounds=bounds, kernel=kernel, target_ess=5000, seed=0)
    kinds, counts = np.arange(-1, 3), np.arange(600)
    chances = special.softmax(-2 * (kinds - 0.3) ** 2)
    weights = special.softmax(stats.poisson.logpmf(counts, 300) - (counts - 310) ** 2 / 18)
    found = np.dstack([result["kind"] == 0, result["kind"] == 1, result["count"], result["level"]])
    errors = found.mean(axis=(0, 1)) - [*chances[1:3], weights @ counts, 0.5]
    assert result.acceptance_rate > 0.4 and np.abs(errors / fm.diagnostics.mcse(found)).max() < 5


def test_integers_alone_and_a_class_that_was_never_simulated():
    pairs = [([k % 3], [k % 3 + 0.01 * k]) for k in range(100)]
    proposal = DataDriven(pairs, bounds=fm.Integer(0, 3), seed=0).given([1.5])
    options = {"bounds": fm.Integer(0, 3), "kernel": Metropolis(proposal), "target_ess": 2000}
    result = fm.sample(lambda x: -0.5 * x[0], proposal.x, seed=0, **options)
    last = (result.draws == 3) * 1.0
    assert abs(last.mean() - special.softmax(-0.5 * np.arange(4))[3]) < 5 * fm.diagnostics.mcse(
        last
    )


def test_a_saved_run_keeps_its_proposal(tmp_path):
    data = np.ones((4, 2))
    kernel = Metropolis(DataDriven(simulate_mean, simulations=500, seed=0).given(data))
    options = {"args": (data,), "seed": 0}
    first = fm.sample(mean_posterior, [1, 1], kernel=kernel, **options)
    first.save(tmp_path / "run")
    again = fm.sample(mean_posterior, [1, 1], kernel=fm.load(tmp_path / "run").kernel, **options)
    np.testing.assert_array_equal(first.draws, again.draws)


def test_it_beats_the_adaptive_random_walk():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "many_data_sets.py"))
    found = example["compare"](3)
    assert np.median(found["data-driven"] / found["adaptive random walk"]) > 2


def test_a_run_that_does_not_match_the_simulations_is_refused():
    trained = DataDriven(simulate_mean, bounds=[(-99, 99)] * 2, simulations=200, seed=0)
    kernel = Metropolis(trained.given(np.ones((4, 2))))
    for x0, bounds, message in [
        ([0, 0], None, "does not reach"),
        ([0, 0, 0], None, "simulations had the parameters"),
        ([0, 0], fm.Integer(-9, 9), "same bounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.sample(lambda x: -x @ x, x0, bounds=bounds, kernel=kernel)
    with pytest.raises(ValueError, match="8 finite features"):
        trained.given([1, 2])
    with pytest.raises(TypeError, match=r"given\(data\)"):
        Metropolis(trained)


@pytest.mark.parametrize(
    ("simulate", "options", "message"),
    [
        (lambda rng: rng.random(3), {}, "must be a pair"),
        (lambda rng: (rng.random(), rng.random(rng.integers(1, 9))), {}, "varying size"),
        (lambda rng: (rng.random(), np.nan), {}, "finite features"),
        (lambda rng: ([1, rng.random()], 1), {}, "same in every simulation"),
        (lambda rng: (rng.random() - 0.01, 1), {"bounds": [(0, 1)]}, "outside its bounds"),
        (simulate_mean, {"classifier": LogisticRegression()}, "Integer"),
        (simulate_mean, {"regressor": LinearRegression}, "must be an estimator"),
    ],
)
def test_bad_simulations(simulate, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DataDriven(simulate, simulations=900, seed=0, **options)
