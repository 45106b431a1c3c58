"""Tempering's mode weights over many seeds, and the evidence's errors against its closed form.

python -m bench.tempering [seeds [weights | errors ...]]
"""

import sys

import numpy as np

from bench.timing import print_table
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


def main(seeds=20, *parts):
    for part in weights, errors:
        if part.__name__ in parts or not parts:
            part(int(seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
