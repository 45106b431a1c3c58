"""Effective draws per second against nutpie, NumPyro and CmdStan, and many-seed studies.

python -m bench.gradient_samplers [peers|kernels|seeds|funnels|sizes] [problem ...]
"""

import sys
import time
import warnings
from collections import Counter
from statistics import geometric_mean, median

import numpy as np
from scipy import stats

import fastmcmc as fm
from bench.gradient_peers import PEERS
from bench.timing import format_time, print_table
from fastmcmc.kernels.default_mixture import default_mixture
from tests import posteriors

TARGET_ESS = 4000
SEEDS = (1, 2, 3)


def bulk_ess(draws, names):
    import arviz

    found = arviz.ess(arviz.convert_to_dataset({name: np.asarray(draws[name]) for name in names}))
    return min(float(values.min()) for values in found.values())


def timed(posterior, seed, **options):
    """The whole call: tracing, the search for modes, warm-up and every check."""
    start = time.perf_counter()
    result = posterior.sample(seed=seed, target_ess=TARGET_ESS, workers=1, **options)
    return time.perf_counter() - start, result


def flat(draws, names):
    return np.dstack([np.reshape(draws[name], (*draws[name].shape[:2], -1)) for name in names])


def our_rate(posterior, seed, reference):
    """ESS beyond the target earns nothing, and neither does a run that is wrong."""
    seconds, result = timed(posterior, seed)
    if posterior.reference_name:
        z = posterior.z_scores(result)
    else:
        z = posteriors.z_scores(result.draws, flat(reference, posterior.x0))
    right = result.converged and np.abs(z).max() < 5
    return right * min(bulk_ess(result, posterior.x0), TARGET_ESS) / seconds


def peers(names):
    rows, ratios = [], []
    for name in names or PEERS:
        posterior, found = getattr(posteriors, name)(), {}
        for peer, build in PEERS[name].items():
            start = time.perf_counter()
            run = build()
            compiling, runs = time.perf_counter() - start, [run(seed) for seed in SEEDS]
            scored = [(bulk_ess(draws, posterior.x0), seconds) for seconds, draws in runs]
            found[peer] = (
                median(ess / seconds for ess, seconds in scored),
                median(ess / (seconds + compiling) for ess, seconds in scored),
            )
        ours = median(our_rate(posterior, seed, runs[0][1]) for seed in SEEDS)
        best = max(found, key=found.get)
        ratios.append(ours / np.max(list(found.values()), axis=0))
        rates = f"{ours:,.0f}", best, f"{found[best][0]:,.0f}"
        rows.append([name, *rates, *(f"{ratio:,.1f}x" for ratio in ratios[-1])])
    means = [f"{geometric_mean(column):,.1f}x" for column in zip(*ratios, strict=True)]
    header = ["Problem", "fastmcmc, ESS/s", "Best peer", "ESS/s", "Ratio", "With its compiling"]
    print_table(header, [*rows, ["geometric mean", "", "", "", *means]])


def kernels(names):
    """The default against kernels picked by hand. One that fails to converge gets no time."""
    picks = {
        "default": None,
        "NUTS": fm.kernels.NUTS(),
        "HMC": fm.kernels.HMC(),
        "mixture": default_mixture(1),
    }
    rows = []
    for name in names or PEERS:
        posterior, times = getattr(posteriors, name)(), {}
        for label, kernel in picks.items():
            limit = 2 * min(times.values()) if times else None
            runs = (timed(posterior, seed, kernel=kernel, max_time=limit) for seed in range(9))
            times[label] = median(t if result.converged else np.inf for t, result in runs)
        cells = [format_time(t) if t < np.inf else "slower" for t in times.values()]
        rows.append([name, *cells, f"{times['default'] / min(times.values()):.2f}"])
    print_table(["Problem", *picks, "default / best"], rows)


def verdicts(runs):
    """`runs` gives (result, z-scores)."""
    runs = list(runs)
    trusted = np.array([z for result, z in runs if result.converged])
    chosen = Counter(type(result.kernel).__name__ for result, _ in runs)
    return [
        f"{sum(result.native for result, _ in runs)} of {len(runs)}",
        len(trusted),
        sum(np.abs(z).max() >= 5 for z in trusted),
        f"{np.sqrt(np.square(trusted).mean(axis=0)).max():.2f}" if len(trusted) else "",
        ", ".join(f"{name} {count}" for name, count in chosen.items()),
    ]


VERDICTS = ["Problem", "Native", "Converged", "Converged but wrong", "Largest RMS z", "Kernel"]


def against_reference(posterior, count):
    results = (posterior.sample(seed=seed) for seed in range(count))
    return verdicts((result, posterior.z_scores(result)) for result in results)


def against_draws(posterior, count, reference):
    results = (posterior.sample(seed=seed) for seed in range(count))
    return verdicts((result, posteriors.z_scores(result.draws, reference)) for result in results)


def seeds(names):
    """Default settings on 10 seeds. Without reference draws, a peer's serve."""
    rows = []
    for name in names or [*PEERS, "gp_poisson"]:
        posterior = getattr(posteriors, name)()
        if posterior.reference_name:
            rows.append([name, *against_reference(posterior, 10)])
            continue
        run = next(iter(PEERS[name].values()))()
        reference = np.vstack([flat(run(seed)[1], posterior.x0) for seed in range(5)])
        rows.append([name, *against_draws(posterior, 10, reference)])
    print_table(VERDICTS, rows)


def funnels(_):
    def centred(p):
        return -(p["v"] ** 2) / 18 - 0.5 * np.sum(p["x"] ** 2 * np.exp(-p["v"]) + p["v"])

    def non_centred(p):
        return -(p["v"] ** 2) / 18 - 0.5 * np.sum(p["x"] ** 2)

    def runs(log_prob, size):
        exact = stats.norm(0, 3).rvs((10, 10_000, 1), random_state=0)
        for seed in range(20):
            result = fm.sample(log_prob, {"v": 1.0, "x": np.ones(size - 1)}, seed=seed)
            yield result, posteriors.z_scores(result.draws[..., :1], exact)

    rows = [
        ["eight schools, centred", *against_reference(posteriors.centred_eight_schools(), 20)],
        ["eight schools, non-centred", *against_reference(posteriors.eight_schools(), 20)],
        ["funnel, 2-D", *verdicts(runs(centred, 2))],
        ["funnel, 10-D", *verdicts(runs(centred, 10))],
        ["funnel, 10-D, non-centred", *verdicts(runs(non_centred, 10))],
    ]
    print_table(VERDICTS, rows)


def gaussian(size):
    scales = np.logspace(-1, 1, size)
    return posteriors.Posterior(
        lambda p: -0.5 * np.sum((p["x"] / scales) ** 2), {"x": np.ones(size)}, {}
    )


def sizes(_):
    cases = {name: posteriors.radon(name) for name in ("radon_mn", "radon_all")}
    cases |= {f"Gaussian, {size:,}": gaussian(size) for size in (100, 1000, 10_000)}
    rows = []
    for name, posterior in cases.items():
        start = time.perf_counter()
        result = posterior.sample(seed=1, workers=1)
        seconds, size = time.perf_counter() - start, result.draws.shape[2]
        each = seconds / result.evaluations
        rows.append([name, size, result.converged, *map(format_time, (seconds, each, each / size))])
    print_table(["Problem", "Size", "Converged", "Time", "Per evaluation", "Per parameter"], rows)


def main(study="peers", *names):
    warnings.simplefilter("ignore", fm.ConvergenceWarning)
    fm.sample(lambda x: -x @ x, np.ones(2))  # loads the modules that wait for first use
    {each.__name__: each for each in (peers, kernels, seeds, funnels, sizes)}[study](names)


if __name__ == "__main__":
    main(*sys.argv[1:])
