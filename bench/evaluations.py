"""Evaluations that the default kernel needs without gradients, against emcee's, and its errors.

python -m bench.evaluations [seeds [name ...]]

Both sides stop by one rule: R-hat under 1.01, and bulk and tail ESS of 2,000. fastmcmc starts from
a rough point, and everything that it evaluates is counted. emcee starts from draws of the
posterior itself, so it needs no burn-in, and takes few walkers, which suits R-hat best.
"""

import sys
import warnings

import emcee
import numpy as np

import fastmcmc as fm
from bench.timing import print_table
from tests import posteriors, synthetic

TARGET_ESS = 2000
EMCEE_SEEDS = 3
EMCEE_MOST = 5_000_000  # evaluations, after which it is stopped, and the ratio is a lower bound
COMPARED = [
    synthetic.line,
    posteriors.kidiq,
    posteriors.eight_schools,
    posteriors.ark,
    posteriors.garch,
    posteriors.drug,
    synthetic.banana,
    synthetic.student,
    synthetic.skewed,
    synthetic.piled,
]
TREACHEROUS = [
    posteriors.centred_eight_schools,
    synthetic.funnel,
    synthetic.small_funnel,
    synthetic.thin_banana,
]


def emcee_evaluations(problem, result, seed):
    layout, constraints = result.layout, result.space.constraints

    def log_prob(x):
        if (x <= constraints.low).any() or (x >= constraints.high).any():
            return -np.inf
        return problem.log_prob(layout.unpack(x))

    np.random.seed(seed)
    walkers = max(16, 2 * layout.size + 4)
    distinct = np.unique(result.draws.reshape(-1, layout.size), axis=0)
    state = distinct[np.random.choice(len(distinct), walkers, replace=False)]
    sampler, steps = emcee.EnsembleSampler(walkers, layout.size, log_prob), 1000
    while True:
        state = sampler.run_mcmc(state, steps)
        rhat, bulk, tail = fm.diagnostics.mixing(sampler.get_chain().transpose(1, 0, 2))
        if rhat.max() < 1.01 and min(bulk.min(), tail.min()) >= TARGET_ESS:
            return walkers * sampler.iteration
        if walkers * sampler.iteration > EMCEE_MOST:
            return EMCEE_MOST
        steps = sampler.iteration // 12


def study(make, seeds):
    """The problem, a result, and for each seed: evaluations, converged, z-scores."""
    problem, runs = make(), []
    for seed in range(seeds):
        with warnings.catch_warnings(action="ignore"):
            result = problem.sample(native=False, target_ess=TARGET_ESS, seed=seed, progress=False)
        z = problem.z_scores(result) if result.converged else None
        runs.append((result.evaluations, result.converged, z))
    return problem, result, runs


def accuracy(runs):
    """Runs that converged, those of them that are wrong, and the worst RMS z of a quantity."""
    scores = np.array([z for _, converged, z in runs if converged])
    if not len(scores):
        return [f"0 of {len(runs)}", "0", ""]
    wrong = np.sum(np.abs(scores).max(axis=(1, 2)) >= 5)
    rms = np.sqrt(np.mean(scores**2, axis=(0, 1))).max()
    return [f"{len(scores)} of {len(runs)}", str(wrong), f"{rms:.2f}"]


def main(seeds=20, *names):
    rows, ratios = [], []
    for make in COMPARED + TREACHEROUS:
        if names and make.__name__ not in names:
            continue
        problem, result, runs = study(make, int(seeds))
        ours, peer = np.median([run[0] for run in runs]), ["", ""]
        if make in COMPARED:
            theirs = np.median([emcee_evaluations(problem, result, s) for s in range(EMCEE_SEEDS)])
            ratios.append(theirs / ours)
            peer = [f"{theirs:,.0f}", f"{ratios[-1]:.1f}x"]
        rows.append([make.__name__, f"{ours:,.0f}", *peer, *accuracy(runs)])
    print_table(["target", "fastmcmc", "emcee", "ratio", "converged", "wrong", "RMS z"], rows)
    if ratios:
        print(f"Geometric mean: {np.exp(np.mean(np.log(ratios))):.1f}x fewer evaluations")


if __name__ == "__main__":
    main(*sys.argv[1:])
