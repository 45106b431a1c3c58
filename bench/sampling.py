"""The main job against its peers: the straight line of tests/idioms.py, as it is written there."""

import time
import warnings

import arviz
import emcee
import numpy as np

import fastmcmc as fm
from bench import baselines
from bench.timing import format_time, print_table, time_calls
from mcmc_core.cpu import INSTRUCTION_SET
from tests import idioms

LOG_PROB, X0, DATA = idioms.case_three_function_line()
STEPS = 2_000_000
PYTHON_STEPS = 20_000


def tuned_walk():
    """The kernel, and the same proposal as a factor for the baselines."""
    kernel = fm.sample(LOG_PROB, X0, args=DATA, kernel=fm.kernels.Metropolis(), seed=0).kernel
    return kernel, np.ascontiguousarray(np.linalg.cholesky(kernel.proposal.covariance).T)


def walk(kernel, steps, chains=8, workers=1, log_prob=LOG_PROB, args=DATA, **options):
    """A whole call of `sample`: tracing, checks and diagnostics are timed too."""
    options |= {"kernel": kernel, "warmup": 0, "chains": chains, "workers": workers, "seed": 1}
    with warnings.catch_warnings(action="ignore", category=fm.ConvergenceWarning):
        return fm.sample(log_prob, X0, args=args, draws=steps // chains, **options)


def steps_per_second():
    kernel, factor = tuned_walk()
    compiled = baselines.compiled_line, X0, factor, STEPS, DATA, np.random.default_rng(0)
    times = time_calls(
        {
            "fastmcmc": lambda: walk(kernel, STEPS),
            "numba loop": lambda: baselines.compiled_random_walk(*compiled),
            "Python loop": lambda: baselines.random_walk(LOG_PROB, X0, factor, PYTHON_STEPS, DATA),
        }
    )
    each = {
        name: t / (PYTHON_STEPS if name == "Python loop" else STEPS) for name, t in times.items()
    }
    rows = [[name, format_time(t), f"{t / each['fastmcmc']:.1f}x"] for name, t in each.items()]
    print_table([f"Random walk, one core, {INSTRUCTION_SET}", "a step", "against fastmcmc"], rows)


def threads():
    kernel = tuned_walk()[0]
    times = time_calls({n: lambda n=n: walk(kernel, 2 * STEPS, 16, n) for n in (1, 2)})
    same = np.array_equal(*(walk(kernel, STEPS, 16, n).draws for n in (1, 2)))
    print(f"16 chains: two threads give {times[1] / times[2]:.2f}x one; identical draws: {same}\n")


def callback_overhead():
    """On a function that costs next to nothing, so that the difference is not lost in noise."""

    def log_prob(x):
        return -abs(x.item(0)) - abs(x.item(1)) - abs(x.item(2))

    def bare(steps):
        for _ in range(steps):
            log_prob(X0)

    kernel, steps = fm.kernels.Metropolis(fm.proposals.RandomWalk(3)), STEPS // 2
    times = time_calls(
        {
            "sample": lambda: walk(kernel, steps, log_prob=log_prob, args=(), native=False),
            "bare": lambda: bare(steps),
        }
    )
    extra = format_time((times["sample"] - times["bare"]) / steps)
    print(f"A step with a Python callback costs {extra} more than the bare function\n")


def ess_per_second(run, seeds, most=np.inf):
    """Running past a target of `most` earns nothing."""
    rates = []
    for seed in range(seeds):
        started = time.perf_counter()
        draws = run(seed)
        seconds = time.perf_counter() - started
        ess = float(arviz.ess(arviz.convert_to_dataset(draws))["x"].min())
        rates.append(min(ess, most) / seconds)
    return np.median(rates)


def run_emcee(seed, steps=3000):
    """From a small ball, discarding only the steps that it takes to spread."""
    np.random.seed(seed)
    sampler = emcee.EnsembleSampler(32, 3, LOG_PROB, args=DATA)
    sampler.run_mcmc(X0 + 0.05 * np.random.randn(32, 3), steps)
    return sampler.get_chain(discard=100).transpose(1, 0, 2)


def effective_draws():
    def ours(target_ess):
        options = {"args": DATA, "target_ess": target_ess, "workers": 1}
        return ess_per_second(
            lambda seed: fm.sample(LOG_PROB, X0, seed=seed, **options).draws, 15, target_ess
        )

    peer = ess_per_second(run_emcee, 3)
    rates = {"emcee": peer} | {f"fastmcmc, target_ess={n:,}": ours(n) for n in (1000, 10_000)}
    rows = [[name, f"{rate:,.0f}", f"{rate / peer:.0f}x"] for name, rate in rates.items()]
    print_table(["Default settings, tracing and warm-up included", "ESS/s", "ratio"], rows)


def main():
    steps_per_second()
    threads()
    callback_overhead()
    effective_draws()


if __name__ == "__main__":
    main()
