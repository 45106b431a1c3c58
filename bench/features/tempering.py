"""Tempering, the evidence and the data-driven proposal, each on one core."""

import math
import time
from functools import cache, partial

import dynesty
import numpy as np
from scipy import linalg, special
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastmcmc as fm
from bench.features.jobs import Seconds, job
from fastmcmc.evidence import bridge_sampling, stepping_stone
from fastmcmc.kernels import Metropolis, Tempering

CHAINS, FEW, SHRUNK = 8, 2000, 5
sample = partial(fm.sample, workers=1, progress=False)


@job(
    "`Tempering`, 500 round trips, two shells",
    peer=f"vectorised NumPy ladder, given its tuning, scaled from {FEW:,} steps",
    unit="dimensions",
    sizes=(1, 2, 20),
    seeded=True,
)
def ladder(size):
    centre = np.append(3.5, np.zeros(size - 1))

    def log_prob(x):
        left, right = (np.sqrt(np.sum((x - c) ** 2, axis=-1)) for c in (-centre, centre))
        return np.logaddexp(-2 * (left - 2) ** 2, -2 * (right - 2) ** 2)

    @cache  # so that seed 0, which is not timed, runs once
    def ours(seed):
        kernel = Tempering(round_trips=500)
        return sample(log_prob, centre + 0.5, bounds=[(-8, 8)] * size, kernel=kernel, seed=seed)

    def climb(betas, scales, rng):
        """Even and odd swaps, and a random walk on each rung above the uniform reference."""
        x = centre + rng.normal(size=(len(betas), CHAINS, size))
        values, headings, chains = log_prob(x), np.zeros(x.shape[:2]), np.arange(CHAINS)
        trips, rates, draws, gaps = 0, 0, np.empty((FEW, CHAINS, size)), np.diff(betas)[:, None]
        for step, draw in enumerate(draws):
            trial = x + scales[:, None, None] * rng.standard_normal(x.shape)
            trial[0] = rng.uniform(-8, 8, x.shape[1:])
            new = log_prob(trial)
            accepted = betas[:, None] * (values - new) < rng.standard_exponential(new.shape)
            accepted &= np.abs(trial).max(axis=2) < 8
            x[accepted], values[accepted], rates = trial[accepted], new[accepted], rates + accepted
            losses = gaps[step % 2 :: 2] * np.diff(values, axis=0)[step % 2 :: 2]
            swaps = losses < rng.standard_exponential(losses.shape)
            order = np.arange(len(betas))[:, None].repeat(CHAINS, axis=1)
            order[step % 2 : -1 : 2] += swaps
            order[step % 2 + 1 :: 2] -= swaps
            x, values, headings = x[order, chains], values[order, chains], headings[order, chains]
            trips += np.count_nonzero(headings[0] == 2)
            headings[0], headings[-1], draw[:] = 1, 2 * (headings[-1] > 0), x[-1]
        return trips, rates.mean(axis=1) / FEW, draws

    result = ours(0)
    betas = result.kernel.rungs
    scales = np.minimum(1.2 / np.sqrt(betas + 1e-9), 10 / math.sqrt(size))
    scales *= np.sqrt(climb(betas, scales, np.random.default_rng(0))[1].clip(0.03, 0.6) / 0.25)
    assert result.converged and abs(np.mean(result.draws[..., 0] > 0) - 0.5) < 0.1

    def peer(seed):
        """Its time for the round trips, and the effective draws, that we stop at."""
        started = time.perf_counter()
        trips, _, draws = climb(betas, scales, np.random.default_rng(seed))
        seconds = time.perf_counter() - started
        return Seconds(seconds * max(500 / trips, 1000 / fm.diagnostics.ess(draws).min()))

    return ours, peer


@cache
def counting(rows, size=4):
    """A Poisson regression with standard normal priors: the likelihood, and the whole density."""
    data = np.random.default_rng(rows)
    X = data.normal(0, 0.5, (rows, size))
    counts = data.poisson(np.exp(X @ data.normal(size=size)))
    pull, constant = counts @ X, special.gammaln(counts + 1).sum()

    def likelihood(b):
        return b @ pull - np.sum(np.exp(b @ X.T), axis=-1) - constant

    def log_prob(b):
        return likelihood(b) - 0.5 * np.sum(b**2, axis=-1) - size / 2 * math.log(2 * math.pi)

    return likelihood, log_prob, np.zeros(size)


@cache
def nested(rows):
    """dynesty's evidence and error from fewer live points, and seconds scaled to its default."""
    likelihood, _, start = counting(rows)
    started, rng = time.perf_counter(), np.random.default_rng(0)
    sampler = dynesty.NestedSampler(
        likelihood, special.ndtri, len(start), 500 // SHRUNK, rstate=rng
    )
    sampler.run_nested(print_progress=False)
    seconds = Seconds(SHRUNK * (time.perf_counter() - started))
    return sampler.results.logz[-1], sampler.results.logzerr[-1], seconds


def with_its_run(name, estimate):
    peer = "dynesty, scaled from 100 live points to 500, or to equal error if that is sooner"

    @job(f"`{name}` with its run", peer=peer, unit="rows", sizes=(10, 200, 2000), seeded=True)
    def prepare(rows):
        ours, (value, error, seconds) = partial(estimate, *counting(rows)[1:]), nested(rows)
        found = ours(0)
        assert abs(found.value - value) < 5 * math.hypot(error, found.error)
        return ours, lambda seed: Seconds(seconds * min(1, (error / found.error) ** 2 / SHRUNK))

    return prepare


bridge_run = with_its_run(
    "bridge_sampling",
    lambda f, start, seed: bridge_sampling(sample(f, start, seed=seed), f, seed=seed),
)
stepping_run = with_its_run(
    "stepping_stone",
    lambda f, start, seed: stepping_stone(
        sample(f, start, kernel=Tempering(round_trips=200), seed=seed)
    ),
)


@job(
    "`bridge_sampling` alone",
    peer="vectorised NumPy with a normal fit, and no error",
    unit="effective draws",
    sizes=(400, 4000, 40_000),
)
def bridge_alone(effective):
    _, log_prob, start = counting(200)
    result = sample(log_prob, start, target_ess=effective, seed=0)

    def peer():
        rng, first = np.random.default_rng(0), result.draws.shape[1] // 3
        early, late = (x.reshape(-1, len(start)) for x in np.split(result.draws, [first], axis=1))
        mean, root = early.mean(axis=0), np.linalg.cholesky(np.cov(early.T))
        constant = np.log(root.diagonal()).sum() + len(start) / 2 * math.log(2 * math.pi)
        scores = linalg.solve_triangular(root, (late - mean).T, lower=True)
        held = result.log_prob[:, first:].ravel() + 0.5 * np.sum(scores**2, axis=0)
        scores = rng.standard_normal((max(1000, 2 * effective // 3), len(start)))
        fresh = log_prob(mean + scores @ root.T) + 0.5 * np.sum(scores**2, axis=1)
        level, ratio, change = np.median(held), 1.0, 1.0
        held, fresh = np.exp(held - level), np.exp(fresh - level)
        while change > 1e-8:
            new = np.mean(fresh / (fresh + ratio)) / np.mean(1 / (held + ratio))
            ratio, change = new, abs(new / ratio - 1)
        return math.log(ratio) + level + constant

    ours = partial(bridge_sampling, result, log_prob, seed=0)
    assert abs(ours().value - peer()) < 7 * ours().error
    return ours, peer


@job(
    "`stepping_stone` alone",
    peer="SciPy's `logsumexp`, and no error",
    unit="round trips",
    sizes=(50, 200, 2000),
)
def stepping_alone(trips):
    _, log_prob, start = counting(10)
    result = sample(log_prob, start, kernel=Tempering(round_trips=trips), target_ess=100, seed=0)
    halves = np.diff(result.kernel.rungs)[:, None] / 2

    def peer():
        ratios = [x.ravel() for name, x in result.statistics.items() if name.startswith("log_r")]
        up, down = halves * ratios[:-1], -halves * ratios[1:]
        return np.sum(special.logsumexp(up, axis=1) - special.logsumexp(down, axis=1))

    assert abs(stepping_stone(result).value - peer()) < 1e-9
    return partial(stepping_stone, result), peer


DOSES = np.geomspace(0.05, 20, 12)
TYPICAL, WIDTHS = np.array([1.0, 0.0, 0.3]), np.array([0.3, 0.6, 0.2])  # of the logarithms


def response(x):
    return np.exp(x[0]) / (1 + (np.exp(x[1]) / DOSES) ** np.exp(x[2]))


def simulate(rng):
    x = TYPICAL + WIDTHS * rng.standard_normal(3)
    return x, response(x) + 0.15 * rng.standard_normal(len(DOSES))


def dose_response(x, y):
    return -0.5 * (np.sum(((y - response(x)) / 0.15) ** 2) + np.sum(((x - TYPICAL) / WIDTHS) ** 2))


@job(
    "training `DataDriven`",
    peer="scikit-learn's ridge on 400 random features, for centres and spreads",
    unit="simulations",
    sizes=(200, 1000, 10_000),
)
def training(count):
    rng = np.random.default_rng(count)
    pairs = [simulate(rng) for _ in range(count)]

    def peer():
        parameters, data = map(np.array, zip(*pairs, strict=True))
        layer = RBFSampler(gamma=0.02, n_components=min(400, count // 8), random_state=0)
        columns = make_pipeline(StandardScaler(), layer).fit_transform(data)
        ridge = partial(RidgeCV, count * 10.0 ** np.arange(-7, 1), alpha_per_target=True)
        errors = parameters - ridge().fit(columns, parameters).predict(columns)
        return ridge().fit(columns, np.log(np.abs(errors) + 1e-3))

    return partial(fm.proposals.DataDriven, pairs, seed=0), peer


@job(
    "`DataDriven.given` and its run",
    peer=f"NumPy random walk, given the ideal covariance, scaled from {FEW:,} steps",
    unit="effective draws",
    sizes=(400, 1000, 10_000),
    seeded=True,
)
def data_driven(effective):
    trained = fm.proposals.DataDriven(simulate, simulations=4000, seed=0)

    def ours(seed):
        y = simulate(np.random.default_rng(seed))[1]
        proposal = trained.given(y)
        options = {"kernel": Metropolis(proposal), "target_ess": effective, "seed": seed}
        return sample(dose_response, proposal.x, args=(y,), **options)

    def peer(seed):
        rng, known = np.random.default_rng(seed), ours(seed).draws.reshape(-1, 3)
        y, x, draws = simulate(rng)[1], known[-1], np.empty((FEW, 3))
        root, started = 1.37 * np.linalg.cholesky(np.cov(known.T)), time.perf_counter()
        steps, limits = rng.standard_normal(draws.shape) @ root.T, rng.standard_exponential(FEW)
        old = dose_response(x, y)
        for draw, step, limit in zip(draws, steps, limits, strict=True):
            if old - (new := dose_response(x + step, y)) < limit:
                x, old = x + step, new
            draw[:] = x
        seconds = time.perf_counter() - started
        return Seconds(seconds * effective / fm.diagnostics.ess(draws[None]).min())

    return ours, peer
