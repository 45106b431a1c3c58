"""Integer parameters: their own kernels, and what `kernel=None` makes of them."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.special import gammaln

import fastmcmc as fm
from fastmcmc.kernels import DiscreteWalk, Enumerate, Gibbs
from tests import battery
from tests.blocks.models import assert_means, quiet_sample

TABLE = np.random.default_rng(0).normal(size=(3, 40))
TABLE[1, 5:9] = -np.inf


@pytest.mark.parametrize("kernel", [Enumerate(), DiscreteWalk([1, 6])], ids=["enumerate", "walk"])
def test_a_table_stays_invariant(kernel):
    pmf, chains = special.softmax(TABLE).ravel(), 3000
    before = np.random.default_rng(1).choice(len(pmf), chains, p=pmf)
    starts = [{"i": state // 40 - 1, "j": state % 40} for state in before]
    bounds = {"i": fm.Integer(-1, 1), "j": fm.Integer(0, 39)}
    options = {"bounds": bounds, "kernel": kernel, "warmup": 0, "draws": 2, "seed": 1}
    result = quiet_sample(lambda p: TABLE[p["i"] + 1, p["j"]], starts, **options)
    after = ((result["i"] + 1) * 40 + result["j"])[:, -1]
    counts = np.bincount(after, minlength=len(pmf))
    assert np.mean(after != before) > 0.5
    assert not counts[pmf == 0].any()
    assert stats.chisquare(counts[pmf > 0], chains * pmf[pmf > 0]).pvalue > 1e-6


def test_enumeration_gives_independent_draws():
    bounds = {"j": fm.Integer(0, 39)}
    result = fm.sample(lambda p: TABLE[0, p["j"]], {"j": 0}, bounds=bounds, kernel=Enumerate())
    lagged = np.corrcoef(result["j"][:, 1:].ravel(), result["j"][:, :-1].ravel())[0, 1]
    assert abs(lagged) * np.sqrt(result.log_prob.size) < battery.LIMIT


POINTS = np.random.default_rng(2).normal(0, 1.5, 30)
COUNTS = np.random.default_rng(2).poisson(np.repeat([3, 2], 20))
CENTRES, SHIFTS = np.array([-1.0, 0.5, 2.0]), np.linspace(-6, 6, 1201)
LABELLED = {"shift": 0.0, "z": np.ones(30, int), "k": 5}
LABEL_BOUNDS = {"z": fm.Integer(1, 3), "k": fm.Integer(2, 38)}


def labelled(p):
    """Given the rest, labels are independent; `shift` ties them to a change point."""
    fits = -0.5 * np.sum((POINTS - CENTRES[p["z"] - 1] - p["shift"]) ** 2)
    logs = np.where(np.arange(40) < p["k"], 1 + p["shift"], 0.7)
    return fits + np.sum(COUNTS * logs - np.exp(logs)) - 0.5 * p["shift"] ** 2


@pytest.mark.parametrize(
    "kernel", [None, Gibbs({"z": Enumerate(), "k": Enumerate()}, scan="random")]
)
def test_labels_and_a_change_point_come_from_tables(kernel):
    fits = -0.5 * (POINTS[:, None] - CENTRES - SHIFTS[:, None, None]) ** 2
    ks, early = np.arange(2, 39), 1 + SHIFTS[:, None]
    before = COUNTS.cumsum()[ks - 1]
    joint = before * (early - 0.7) - ks * (np.exp(early) - np.exp(0.7))
    joint += (special.logsumexp(fits, axis=2).sum(axis=1) - 0.5 * SHIFTS**2)[:, None]
    shifts, changes = (special.softmax(joint).sum(axis=axis) for axis in (1, 0))
    chances = np.tensordot(shifts, special.softmax(fits, axis=2), 1)

    options = {"bounds": LABEL_BOUNDS, "kernel": kernel, "draws": 2000, "seed": 1}
    result = quiet_sample(labelled, LABELLED, **options)
    exact = np.array([shifts @ SHIFTS, *chances @ [1, 2, 3], changes @ ks])
    errors = (result.draws.mean(axis=(0, 1)) - exact) / fm.diagnostics.mcse(result.draws)
    assert np.abs(errors).max() < battery.LIMIT
    assert result.evaluations < 25 * result.log_prob.size  # 96 a sweep, one value at a time


def test_tables_give_the_same_draws_on_threads_and_after_a_resume():
    options = {"bounds": LABEL_BOUNDS, "warmup": 50, "seed": 1}
    whole = quiet_sample(labelled, LABELLED, draws=200, workers=2, **options)
    half = quiet_sample(labelled, LABELLED, draws=100, workers=1, **options)
    np.testing.assert_array_equal(quiet_sample(labelled, resume=half, draws=200).draws, whole.draws)


def nan_at_zero(p):
    return np.sum(np.log(p["z"] - 0.5))


def chained(p):
    return 0.3 * np.sum(p["z"][1:] == p["z"][:-1]) + p["z"][0]


@pytest.mark.parametrize("log_prob", [lambda p: p["z"] @ POINTS[:3] / 4, nan_at_zero, chained])
def test_labels_alone_with_a_table_a_spoilt_one_or_none(log_prob):
    states = np.indices((7, 7, 7)).reshape(3, -1).T
    with np.errstate(invalid="ignore"):
        pmf = special.softmax(np.nan_to_num([log_prob({"z": z}) for z in states], nan=-np.inf))
    options = {"bounds": {"z": fm.Integer(0, 6)}, "kernel": Enumerate(), "draws": 1000, "seed": 1}
    draws = quiet_sample(log_prob, {"z": np.ones(3, int)}, **options).draws
    errors = (draws.mean(axis=(0, 1)) - pmf @ states) / fm.diagnostics.mcse(draws)
    assert np.abs(errors).max() < battery.LIMIT


@pytest.mark.parametrize("kernel", [None, DiscreteWalk()], ids=["default", "walk"])
@pytest.mark.parametrize("mean", [0.3, 40, 3e7])
def test_an_open_ended_count_far_from_its_start(mean, kernel):
    def log_prob(p):
        return p["n"] * np.log(mean) - gammaln(p["n"] + 1)

    result = fm.sample(log_prob, {"n": 2}, bounds={"n": fm.Integer(0)}, kernel=kernel, seed=1)
    assert result["n"].dtype == np.int64
    assert result.evaluations < 60_000
    assert_means(np.dstack([result["n"], (result["n"] - mean) ** 2]), mean)


@pytest.mark.parametrize("high", [10_000, None])
def test_far_apart_values_get_their_shares(high):
    def log_prob(p):
        return np.logaddexp(-0.5 * (p["k"] - 20) ** 2, np.log(3) - 0.5 * (p["k"] - 900) ** 2)

    result = fm.sample(log_prob, {"k": 20}, bounds={"k": fm.Integer(0, high)}, seed=1)
    assert_means(result["k"] > 400, 0.75)


@pytest.mark.parametrize("bound", [fm.Integer(0, 3000), fm.Integer()])
def test_values_that_no_climb_leads_to(bound):
    chances = {3: 0.2, 700: 0.5, 1500: 0.3}

    def log_prob(p):
        return np.log(chances[p["k"]]) - p["x"] ** 2 if p["k"] in chances else -np.inf

    result = fm.sample(log_prob, {"k": 3, "x": 0}, bounds={"k": bound}, native=False, seed=1)
    assert_means(result["k"][..., None] == list(chances), list(chances.values()))


def test_an_integer_that_a_real_parameter_pins_down():
    chances = np.array([0.2, 0.5, 0.3])

    def log_prob(p):
        return np.log(chances[p["k"]]) - 0.5 * (p["x"] - 30 * p["k"]) ** 2

    result = fm.sample(log_prob, {"k": 0, "x": 0.0}, bounds={"k": fm.Integer(0, 2)}, seed=1)
    assert_means(result["k"][..., None] == np.arange(3), chances)


def test_a_binomial_of_unknown_size():
    seen = np.array([16, 18, 22, 25, 27])

    def log_prob(p):
        n, chance = p["n"], p["chance"]
        ways = np.sum(gammaln(n + 1) - gammaln(n - seen + 1))
        return ways + np.sum(seen * np.log(chance) + (n - seen) * np.log1p(-chance)) - n / 100

    sizes = np.arange(27, 5000)
    ways = np.sum(gammaln(sizes + 1) - gammaln(sizes - seen[:, None] + 1), axis=0)
    pmf = special.softmax(ways + special.betaln(109, 5 * sizes - 107) - sizes / 100)
    bounds = {"n": fm.Integer(27), "chance": (0, 1)}
    result = fm.sample(log_prob, {"n": 40, "chance": 0.5}, bounds=bounds, seed=1)
    assert_means(np.log(result["n"]), pmf @ np.log(sizes))
    assert "DiscreteWalk for n" in result.notes[0]


def test_a_flat_point_with_integers_resumes_exactly():
    def log_prob(x):
        return -0.5 * (x[0] - x[1]) ** 2 - 0.1 * x[1] ** 2 - 0.5 * x[2] ** 2

    options = {"bounds": [fm.Integer(-3, 3), (None, None), fm.Integer()], "seed": 5}
    whole = quiet_sample(log_prob, [0, 0, 0], draws=60, warmup=100, **options)
    part = quiet_sample(log_prob, [0, 0, 0], draws=25, warmup=100, **options)
    resumed = quiet_sample(log_prob, draws=60, resume=part, **options)
    np.testing.assert_array_equal(resumed.table, whole.table)
    again = quiet_sample(log_prob, [0, 0, 0], draws=20, warmup=0, kernel=whole.kernel, **options)
    assert again.draws.std(axis=1).min() > 0


@pytest.mark.parametrize(
    ("kernel", "bound", "message"),
    [
        (Enumerate(), fm.Integer(0), "at most 1,000,000 values, but k runs from 0 to inf"),
        (Enumerate(), (0, 5), r"is for Integer\(\) parameters, but k"),
        (DiscreteWalk(-1), fm.Integer(0), "scale must be"),
    ],
)
def test_refusals(kernel, bound, message):
    with pytest.raises(ValueError, match=message):
        fm.sample(lambda p: -p["k"], {"k": 1}, bounds={"k": bound}, kernel=kernel)


def test_many_labels_hop_between_their_two_labellings():
    y = np.random.default_rng(0).normal(np.repeat([-6, 6], 60))

    def log_prob(p):  # one labelling is three times as likely
        mu = p["mu"]
        return -0.5 * np.sum((y - mu[p["z"]]) ** 2) + np.log(3) * (mu[0] < mu[1])

    starts = [{"z": (sign * y > 0) * 1, "mu": [-6 * sign, 6 * sign]} for sign in [1, -1] * 4]
    result = fm.sample(log_prob, starts, bounds={"z": fm.Integer(0, 1)}, seed=1)
    assert_means(result["z"][..., 0], 0.25)
    assert len(result.kernel.blocks["z", "mu"].proposal.proposals) == 2  # nothing is fitted


def test_chains_that_integers_keep_apart_end_early_and_say_so():
    def log_prob(x):
        return -1e3 * (x[0] - x[1]) ** 2 - 0.5 * (x[2] - 20 * x[0]) ** 2

    starts = [[k % 2, k % 2, 20 * (k % 2) + k / 8] for k in range(8)]
    kernel = Gibbs({(0, 1): Enumerate(), 2: fm.kernels.Metropolis()})
    bounds = [fm.Integer(0, 1), fm.Integer(0, 1), (None, None)]
    with pytest.warns(fm.ConvergenceWarning, match="settled in different modes"):
        result = fm.sample(log_prob, starts, bounds=bounds, kernel=kernel, seed=1)
    assert result.stop_reason == "no progress" and result.evaluations < 1e6
