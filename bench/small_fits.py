"""A thousand small fits in a loop: their times beside emcee's, and the memory."""

import resource
import time

import emcee
import numpy as np

import fastmcmc as fm
from bench.timing import format_time
from tests import idioms

LOG_PROB, X0, DATA = idioms.case_three_function_line()
FITS = 1000


def emcee_seconds(seed):
    """To a bulk ESS of 1,000 from a small ball, with no R-hat and no time for diagnostics."""
    np.random.seed(seed)
    sampler, seconds = emcee.EnsembleSampler(32, 3, LOG_PROB, args=DATA), 0.0
    state = X0 + 0.05 * np.random.randn(32, 3)
    while True:
        started = time.perf_counter()
        state = sampler.run_mcmc(state, 100)
        seconds += time.perf_counter() - started
        draws = sampler.get_chain(discard=50).transpose(1, 0, 2)
        if fm.diagnostics.ess(draws).min() >= 1000:
            return seconds


def main():
    rng, (u, v, dv), seconds, peaks, converged = np.random.default_rng(0), DATA, [], [], 0
    for seed in range(FITS):
        data = u, v + 0.1 * rng.standard_normal(len(v)), dv
        started = time.perf_counter()
        converged += fm.sample(LOG_PROB, X0, args=data, seed=seed, workers=1).converged
        seconds.append(time.perf_counter() - started)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
    peer = np.median([emcee_seconds(seed) for seed in range(3)])
    print(f"{converged} of {FITS} fits converged; emcee takes {format_time(peer)}")
    times = {"median": np.median(seconds), "first": seconds[0], "slowest other": max(seconds[1:])}
    for name, ours in times.items():
        print(f"  {name}: {format_time(ours)} ({peer / ours:.0f}x)")
    print(f"Peak memory after 100 fits: {peaks[99]:.0f} MB; after all: {peaks[-1]:.0f} MB")


if __name__ == "__main__":
    main()
