"""Gibbs sweeps, against the NumPy loops that a scientist would write.

Our time is that of the whole `fm.sample` call on one core: tracing, checking the conditionals,
warm-up and diagnostics included. A loop's time is for as many sweeps as we keep, or, where its
updates are not ours, for the same effective sample size. It is scaled from a short run.
"""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import linalg
from scipy.special import betaln, gammaln

import fastmcmc as fm
from bench.features.jobs import Seconds, job
from fastmcmc import blocks, kernels

warnings.simplefilter("ignore", fm.ConvergenceWarning)

CHAINS, SWEEPS, FEW = 8, 8000, 1000
POSITIVE = (0, None)
LOOP = f"NumPy loop, scaled from {FEW:,} sweeps"
FAILURES = np.array([5.0, 1, 5, 14, 3, 19, 1, 1, 4, 22])
HOURS = np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48])


@dataclass
class Model:
    """`loop(draws, rng)` fills in an array (sweep, parameter)."""

    log_prob: Callable
    start: dict
    bounds: dict
    blocks: dict
    loop: Callable
    same_updates: bool = True

    def sample(self, sweeps, seed):
        options = {"kernel": kernels.Gibbs(self.blocks), "bounds": self.bounds}
        options |= {"draws": sweeps // CHAINS, "workers": 1, "progress": False, "seed": seed}
        return fm.sample(self.log_prob, self.start, **options).draws

    def looped(self, sweeps, seed):
        draws = np.empty((sweeps, sum(map(np.size, self.start.values()))))
        self.loop(draws, np.random.default_rng(seed))
        return draws

    def versus(self, sweeps=SWEEPS):
        sample = cache(partial(self.sample, sweeps))  # seed 0, which is not timed, runs once
        ours, theirs = sample(0), self.looped(2 * FEW, 0)[None, 200:]
        errors = np.hypot(fm.diagnostics.mcse(ours), fm.diagnostics.mcse(theirs))
        gaps = np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1)))
        assert (gaps <= 6 * errors + 0.01).all()
        mine, its = (fm.diagnostics.ess(x).min() / x[..., 0].size for x in (ours, theirs))
        needed = sweeps if self.same_updates else sweeps * mine / its

        def peer(seed):
            started = time.perf_counter()
            self.looped(FEW, seed)
            return Seconds((time.perf_counter() - started) * needed / FEW)

        return sample, peer


def row(name, unit, sizes, peer=LOOP):
    """For a function from a size to a `Model`."""
    as_job = job(name, peer=peer, unit=unit, sizes=sizes, seeded=True)
    return lambda make: as_job(lambda size: make(size).versus())


def pumps():
    def log_prob(p):
        rate, alpha, beta = p["rate"], p["alpha"], p["beta"]
        terms = np.sum((FAILURES + alpha - 1) * np.log(rate) - rate * (HOURS + beta))
        return terms + (10 * alpha - 0.9) * np.log(beta) - 10 * gammaln(alpha) - alpha - beta

    def loop(draws, rng):
        alpha = beta = 1.0
        for draw in draws:
            rate = rng.standard_gamma(FAILURES + alpha) / (HOURS + beta)
            beta = rng.standard_gamma(0.1 + 10 * alpha) / (1 + rate.sum())
            slope = np.log(rate).sum() + 10 * math.log(beta) - 1
            new = alpha * math.exp(step := 0.7 * rng.standard_normal())
            ratio = (new - alpha) * slope - 10 * (math.lgamma(new) - math.lgamma(alpha)) + step
            alpha = new if math.log(rng.random()) < ratio else alpha
            draw[:10], draw[10], draw[11] = rate, alpha, beta

    updates = {
        "rate": blocks.GammaPoisson(
            counts=FAILURES, exposure=HOURS, prior_shape="alpha", prior_rate="beta"
        ),
        "beta": blocks.GammaRate(observed="rate", shape="alpha", prior_shape=0.1, prior_rate=1),
        "alpha": kernels.Metropolis(),
    }
    start = {"rate": np.ones(10), "alpha": 1.0, "beta": 1.0}
    return Model(log_prob, start, dict.fromkeys(start, POSITIVE), updates, loop)


@job(
    "`GammaPoisson`, `GammaRate` and `Metropolis`, 10 pumps",
    peer=LOOP,
    unit="sweeps",
    sizes=(1000, 20_000, 200_000),
    seeded=True,
)
def gamma_poisson_blocks(sweeps):
    return pumps().versus(sweeps)


def random_effects(groups):
    data, rows = np.random.default_rng(groups), 20 * groups
    group = data.permutation(rows) % groups
    y = data.normal(size=groups)[group] + data.normal(size=rows)
    sizes, sums = np.bincount(group), np.bincount(group, y)

    def log_prob(p):
        within, between = np.sum((y - p["u"][group]) ** 2) / 2, np.sum(p["u"] ** 2) / 2
        logs = (rows / 2 + 2) * np.log(p["v"]) + (groups / 2 + 2) * np.log(p["t"])
        return -logs - (within + 1) / p["v"] - (between + 1) / p["t"]

    def effects(p, rng):
        variance = 1 / (sizes / p["v"] + 1 / p["t"])
        return variance * sums / p["v"] + np.sqrt(variance) * rng.standard_normal(groups)

    def within(p, rng):
        residuals = y - p["u"][group]
        return (1 + residuals @ residuals / 2) / rng.standard_gamma(1 + rows / 2)

    def between(p, rng):
        return (1 + p["u"] @ p["u"] / 2) / rng.standard_gamma(1 + groups / 2)

    def loop(draws, rng):
        p = {"v": 1.0, "t": 1.0}
        for draw in draws:
            draw[:-2] = p["u"] = effects(p, rng)
            draw[-2] = p["v"] = within(p, rng)
            draw[-1] = p["t"] = between(p, rng)

    prior = {"prior_shape": 1, "prior_scale": 1}
    conjugate = {
        "u": blocks.NormalMean(observed=y, groups=group, variance="v", prior_variance="t"),
        "v": blocks.NormalVariance(observed=y, mean=lambda p: p["u"][group], **prior),
        "t": blocks.NormalVariance(observed="u", mean=0, **prior),
    }
    start = {"u": np.zeros(groups), "v": 1.0, "t": 1.0}
    model = Model(log_prob, start, {"v": POSITIVE, "t": POSITIVE}, conjugate, loop)
    return model, replace(model, blocks={"u": effects, "v": within, "t": between})


@row("`NormalMean` and `NormalVariance`", "groups of 20", (5, 50, 500))
def normal_blocks(groups):
    return random_effects(groups)[0]


@row("the same as functions `draw(p, rng)`", "groups of 20", (5, 50, 500))
def conditionals(groups):
    return random_effects(groups)[1]


@row("`Regression`, 20 rows a coefficient", "coefficients", (2, 10, 100))
def regression(columns):
    data, rows = np.random.default_rng(columns), 20 * columns
    X = data.normal(size=(rows, columns))
    y = X @ data.normal(size=columns) + data.normal(size=rows)

    def log_prob(p):
        squares = np.sum((y - X @ p["b"]) ** 2) / 2
        return -(rows / 2 + 2) * np.log(p["v"]) - (squares + 1) / p["v"] - p["b"] @ p["b"] / 200

    def loop(draws, rng):
        gram, projected, prior, v = X.T @ X, X.T @ y, np.eye(columns) / 100, 1.0
        for draw in draws:
            root = linalg.lapack.dpotrf(gram / v + prior, lower=True)[0]
            centre = linalg.blas.dtrsv(root, projected / v, lower=True)
            centre += rng.standard_normal(columns)
            draw[:-1] = b = linalg.blas.dtrsv(root, centre, lower=True, trans=True)
            residuals = y - X @ b
            draw[-1] = v = (1 + residuals @ residuals / 2) / rng.standard_gamma(1 + rows / 2)

    updates = {
        "b": blocks.Regression(design=X, observed=y, variance="v", prior_variance=100),
        "v": blocks.NormalVariance(
            observed=y, mean=lambda p: X @ p["b"], prior_shape=1, prior_scale=1
        ),
    }
    return Model(log_prob, {"b": np.zeros(columns), "v": 1.0}, {"v": POSITIVE}, updates, loop)


@row("`BetaBinomial` and `Slice`", "groups", (5, 50, 500))
def beta_binomial_blocks(groups):
    """θ ~ Beta(a, 3 a), with a ~ Exponential(mean 5)."""
    data = np.random.default_rng(groups)
    trials = data.integers(10, 60, groups)
    hits = data.binomial(trials, data.beta(2, 6, groups))

    def log_prob(p):
        theta, a = p["theta"], p["a"]
        terms = (hits + a - 1) * np.log(theta) + (trials - hits + 3 * a - 1) * np.log1p(-theta)
        return np.sum(terms) - groups * betaln(a, 3 * a) - a / 5

    def height(u, slope):
        a = math.exp(u)
        return u + a * slope + groups * (math.lgamma(4 * a) - math.lgamma(a) - math.lgamma(3 * a))

    def loop(draws, rng):
        u, width, misses = 0.0, 4 / math.sqrt(groups), trials - hits
        for draw in draws:
            draw[:-1] = theta = rng.beta(hits + math.exp(u), misses + 3 * math.exp(u))
            slope = float(np.log(theta).sum() + 3 * np.log1p(-theta).sum()) - 0.2
            level = height(u, slope) - rng.standard_exponential()
            high = (low := u - width * rng.random()) + width
            while height(low, slope) > level:
                low -= width
            while height(high, slope) > level:
                high += width
            while height(new := low + (high - low) * rng.random(), slope) < level:
                low, high = (new, high) if new < u else (low, new)
            draw[-1] = math.exp(u := new)

    theta = blocks.BetaBinomial(
        successes=hits, trials=trials, prior_a="a", prior_b=lambda p: 3 * p["a"]
    )
    start, bounds = {"theta": np.full(groups, 0.3), "a": 1.0}, {"theta": (0, 1), "a": POSITIVE}
    return Model(log_prob, start, bounds, {"theta": theta, "a": kernels.Slice()}, loop)


@row("`Categorical` and `DirichletCategorical`, a mixture of 3", "labels", (10, 100, 1000))
def mixture(count):
    data, centres = np.random.default_rng(count), np.array([-3.0, 0, 3])
    y = data.normal(centres[np.arange(count) % 3])

    def log_prob(p):
        w, mu, z = p["w"], p["mu"], p["z"]
        return np.sum(np.log(w)[z] - 0.5 * (y - mu[z]) ** 2) - 2 * np.sum((mu - centres) ** 2)

    def log_weights(p):
        return np.log(p["w"]) - 0.5 * (y[:, None] - p["mu"]) ** 2

    def loop(draws, rng):
        w, mu = np.full(3, 1 / 3), centres
        for draw in draws:
            totals = (w[:, None] * np.exp(-0.5 * (y - mu[:, None]) ** 2)).cumsum(axis=0)
            draw[6:] = z = (totals[:2] < totals[2] * rng.random(count)).sum(axis=0)
            sizes, sums = np.bincount(z, minlength=3), np.bincount(z, y, 3) + 4 * centres
            draw[:3] = w = rng.dirichlet(sizes + 1)
            draw[3:6] = mu = sums / (sizes + 4) + rng.standard_normal(3) / np.sqrt(sizes + 4)

    updates = {
        "z": blocks.Categorical(log_weights=log_weights),
        "w": blocks.DirichletCategorical(labels="z", prior_concentration=1),
        "mu": blocks.NormalMean(
            observed=y, groups="z", variance=1, prior_mean=centres, prior_variance=0.25
        ),
    }
    start = {"w": np.full(3, 1 / 3), "mu": centres, "z": np.zeros(count, int)}
    return Model(log_prob, start, {"w": fm.Simplex(), "z": fm.Integer(0, 2)}, updates, loop)


def change_point(count):
    years = np.arange(count)
    counts = np.random.default_rng(count).poisson(np.where(years < 0.4 * count, 4.0, 1.0))
    before, changes = counts.cumsum()[:-1], years[1:]

    def log_prob(p):
        expected = np.where(years < p["change"], p["rate"][0], p["rate"][1])
        return np.sum(counts * np.log(expected) - expected) - np.sum(p["rate"])

    def log_weights(p):
        early, late = p["rate"]
        return before * np.log(early / late) - changes * (early - late)

    def loop(draws, rng):
        early, late, total = 4.0, 1.0, counts.sum()
        for draw in draws:
            logs = before * math.log(early / late) - changes * (early - late)
            totals = np.exp(logs - logs.max()).cumsum()
            k = totals.searchsorted(rng.random() * totals[-1])
            early = rng.standard_gamma(1 + before[k]) / (k + 2)
            late = rng.standard_gamma(1 + total - before[k]) / (count - k)
            draw[:] = k + 1, early, late

    rate = blocks.GammaPoisson(
        counts=counts, groups=lambda p: years >= p["change"], prior_shape=1, prior_rate=1
    )
    start = {"change": count // 2, "rate": np.array([4.0, 1.0])}
    bounds = {"change": fm.Integer(1, count - 1), "rate": POSITIVE}
    model = Model(log_prob, start, bounds, {"change": kernels.Enumerate(), "rate": rate}, loop)
    return model, blocks.Categorical(log_weights=log_weights)


@row("`Enumerate`, a change point", "years", (10, 100, 1000))
def enumeration(count):
    return change_point(count)[0]


@row("the same with `Categorical`", "years", (10, 100, 1000))
def tabulation(count):
    model, change = change_point(count)
    return replace(model, blocks=model.blocks | {"change": change})


@row("`DiscreteWalk`, the size of a population", "surveys", (5, 50, 500), f"{LOOP}, at equal ESS")
def population(surveys):
    seen = np.random.default_rng(surveys).binomial(200, 0.3, surveys)
    total, most = seen.sum(), seen.max()

    def log_prob(p):
        size, chance = p["size"], p["chance"]
        ways = surveys * gammaln(size + 1) - np.sum(gammaln(size - seen + 1))
        misses = surveys * size - total
        return ways + (total + 2999) * np.log(chance) + (misses + 6999) * np.log1p(-chance)

    def ways(size):
        return surveys * math.lgamma(size + 1) - gammaln(size - seen + 1).sum()

    def loop(draws, rng):
        size, old, scale = 200, ways(200), 50 / math.sqrt(surveys)
        for draw in draws:
            chance = rng.beta(total + 3000, surveys * size - total + 7000)
            step = round(scale * rng.standard_normal())
            if size + step >= most:
                new = ways(size + step)
                if math.log(rng.random()) < new - old + surveys * step * math.log1p(-chance):
                    size, old = size + step, new
            draw[:] = size, chance

    chance = blocks.BetaBinomial(successes=seen, trials="size", prior_a=3000, prior_b=7000)
    start, updates = (
        {"size": 200, "chance": 0.3},
        {"chance": chance, "size": kernels.DiscreteWalk()},
    )
    bounds = {"size": fm.Integer(int(most), None), "chance": (0, 1)}
    return Model(log_prob, start, bounds, updates, loop, same_updates=False)


@row("`NUTS` in Gibbs, logistic", "rows", (20, 200, 2000), f"{LOOP}, tuned HMC at equal ESS")
def logistic(rows, size=8):
    data = np.random.default_rng(rows)
    X = data.normal(size=(rows, size))
    y = data.random(rows) < 1 / (1 + np.exp(-X @ data.normal(0, 0.5, size)))
    pull = y @ X

    def log_prob(p):
        scores, b, t = X @ p["b"], p["b"], p["t"]
        likelihood = np.sum(y * scores - np.logaddexp(0, scores))
        return likelihood - (b @ b / 2 + 1) / t - (size / 2 + 4) * np.log(t)

    def gradient(b, t):
        return pull - (1 / (1 + np.exp(-X @ b))) @ X - b / t

    def loop(draws, rng):
        b, t, likelihood = np.zeros(size), 0.5, -rows * math.log(2)
        for draw in draws:
            step = rng.uniform(0.4, 0.7) / math.sqrt(0.17 * rows + 1 / t)
            new, momentum = b, rng.standard_normal(size)
            old = likelihood - (b @ b / t + momentum @ momentum) / 2
            momentum = momentum + step / 2 * gradient(b, t)
            for share in 1, 1, 0.5:
                new = new + step * momentum
                momentum += share * step * gradient(new, t)
            fit = pull @ new - np.log1p(np.exp(X @ new)).sum()
            if math.log(rng.random()) < fit - (new @ new / t + momentum @ momentum) / 2 - old:
                b, likelihood = new, fit
            draw[:-1] = b
            draw[-1] = t = (1 + b @ b / 2) / rng.standard_gamma(3 + size / 2)

    variance = blocks.NormalVariance(observed="b", mean=0, prior_shape=3, prior_scale=1)
    start, updates = {"b": np.zeros(size), "t": 0.5}, {"b": kernels.NUTS(), "t": variance}
    return Model(log_prob, start, {"t": POSITIVE}, updates, loop, same_updates=False)


@job(
    "`AcceptanceRejection`, a Cauchy prior",
    peer=LOOP,
    unit="sweeps",
    sizes=(1000, 4000, 40_000),
    seeded=True,
)
def rejection(sweeps, count=30):
    y = np.random.default_rng(count).normal(1, 2, count)
    mean = y.mean()

    def log_prob(p):
        squares = np.sum((y - p["mu"]) ** 2) / 2
        return -np.log1p(p["mu"] ** 2) - (squares + 1) / p["v"] - (count / 2 + 2) * np.log(p["v"])

    def likelihood(p):
        sd = math.sqrt(p["v"] / count)
        return lambda rng, size: rng.normal(mean, sd, size), lambda x: -0.5 * ((x - mean) / sd) ** 2

    def log_density(x, p):
        return -math.log1p(x * x) - 0.5 * count * (x - mean) ** 2 / p["v"]

    def loop(draws, rng):
        v = 1.0
        for draw in draws:
            while (1 + (mu := rng.normal(mean, math.sqrt(v / count))) ** 2) * rng.random() > 1:
                pass
            residuals = y - mu
            v = (1 + residuals @ residuals / 2) / rng.standard_gamma(1 + count / 2)
            draw[:] = mu, v

    updates = {
        "mu": blocks.AcceptanceRejection(log_density, proposal=likelihood, log_bound=0),
        "v": blocks.NormalVariance(observed=y, mean="mu", prior_shape=1, prior_scale=1),
    }
    return Model(log_prob, {"mu": 0.0, "v": 1.0}, {"v": POSITIVE}, updates, loop).versus(sweeps)
