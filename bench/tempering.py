"""Tempering's mode weights over many seeds, the evidence and its error, and dynesty beside it.

python -m bench.tempering [seeds [weights | errors | speed ...]]
"""

import sys
import time

import dynesty
import numpy as np
from scipy import special

import fastmcmc as fm
from bench.timing import format_time, print_table
from fastmcmc.evidence import bridge_sampling, stepping_stone
from fastmcmc.kernels import Tempering
from tests import multimodal

SHORT_LADDER = Tempering(round_trips=200)


def mixture():
    return multimodal.gaussian_mixture([0.3, 0.7], [[-4] * 3, [5] * 3], [1, 0.6], (-10, 10))


def weights(seeds):
    rows = []
    for make in (
        multimodal.twenty_components,
        multimodal.aliased_frequency,
        multimodal.narrow_and_heavy,
    ):
        problem, rows = make(), [*rows, [make.__name__]]
        for kernel in None, Tempering():
            runs = (problem.sample(kernel=kernel, seed=s, progress=False) for s in range(seeds))
            right = [r.converged and np.abs(problem.weight_scores(r)).max() < 5 for r in runs]
            rows[-1].append(f"{sum(right)} of {seeds}")
    print_table(["Right weights", "default", "Tempering()"], rows)


def estimators(problem):
    return {
        "bridge sampling": lambda seed: bridge_sampling(
            problem.sample(seed=seed, workers=1), problem.log_prob, seed=seed
        ),
        "stepping stone": lambda seed: stepping_stone(
            problem.sample(kernel=SHORT_LADDER, seed=seed, workers=1)
        ),
    }


def errors(seeds):
    rows = []
    for make in multimodal.regression, mixture:
        problem = make()
        for name, estimate in estimators(problem).items():
            values, reported = np.array([[e.value, e.error] for e in map(estimate, range(seeds))]).T
            worst = np.abs((values - problem.log_evidence) / reported).max()
            cells = [f"{reported.mean():.4f}", f"{values.std(ddof=1):.4f}", f"{worst:.1f}"]
            rows.append([make.__name__, name, *cells])
    print_table(["Model", "estimator", "reported error", "spread", "largest |z|"], rows)


def nested(log_likelihood, transform, dimension, seed):
    sampler = dynesty.NestedSampler(
        log_likelihood, transform, dimension, rstate=np.random.default_rng(seed)
    )
    sampler.run_nested(print_progress=False)
    return fm.evidence.LogEvidence(sampler.results.logz[-1], sampler.results.logzerr[-1])


def speed(_):
    """Every estimator here reaches a smaller error than dynesty, so the ratios understate."""
    regression, modes, rows = multimodal.regression(), mixture(), []

    def likelihood(beta):
        return regression.log_prob(beta) - multimodal.regression_prior(beta)

    peers = [
        ("regression", regression, (likelihood, lambda u: 3 * special.ndtri(u), 5)),
        (
            "mixture",
            modes,
            (lambda x: modes.log_prob(x) + 3 * np.log(20), lambda u: 20 * u - 10, 3),
        ),
    ]
    for label, problem, arguments in peers:
        times = {}
        contenders = {"dynesty": lambda seed, a=arguments: nested(*a, seed)} | estimators(problem)
        for name, estimate in contenders.items():
            runs = []
            for seed in range(3):
                started = time.perf_counter()
                runs.append((estimate(seed).error, time.perf_counter() - started))
            error, times[name] = np.median(runs, axis=0)
            ratio = f"{times['dynesty'] / times[name]:.0f}x"
            rows.append([label, name, f"{error:.3f}", format_time(times[name]), ratio])
    print_table(["Model", "method", "error", "time", "faster"], rows)


def main(seeds=20, *parts):
    for part in weights, errors, speed:
        if part.__name__ in parts or not parts:
            part(int(seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
