"""The search for modes, and `DataDriven`: python -m bench.modes [PART ...]

The parts are weights, survey and data_driven. The mixture needs POSTERIORDB.
"""

import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import fastmcmc as fm
from bench.timing import format_time, print_table
from fastmcmc.sampling import warming
from tests import posteriors

SEEDS = 20


def two_gaussians(dimension, seed):
    """Weights 0.2 and 0.8, 20 standard deviations apart, anywhere in a box and in any direction."""
    rng = np.random.default_rng(seed)
    direction = rng.standard_normal(dimension)
    direction /= np.linalg.norm(direction)
    middle = rng.uniform(-8, 8, dimension)
    small, large = middle - 10 * direction, middle + 10 * direction

    def log_prob(x):
        one, two = -0.5 * np.sum((x - small) ** 2), -0.5 * np.sum((x - large) ** 2)
        return np.logaddexp(np.log(0.2) + one, np.log(0.8) + two)

    options = {"x0": small, "bounds": [(-25, 25)] * dimension}
    return log_prob, options, lambda draws: (draws - middle) @ direction > 0, 0.8


def switched_mixture(seed):
    model = posteriors.mixture()
    options = {"x0": model.x0, "bounds": model.bounds | {"mu": None}}
    return model.log_prob, options, lambda draws: draws[..., 0] < draws[..., 1], 0.5


def weights():
    cases = {f"two Gaussians, {d}-D": lambda seed, d=d: two_gaussians(d, seed) for d in (2, 5, 10)}
    if posteriors.ROOT:
        cases["mixture, labels free"] = switched_mixture
    rows = []
    for name, case in cases.items():
        for native in (True, False):
            runs = []
            for seed in range(SEEDS):
                log_prob, options, is_inside, weight = case(seed)
                result = fm.sample(log_prob, native=native, seed=seed, progress=False, **options)
                inside = is_inside(result.draws) * 1.0
                z = (inside.mean() - weight) / max(fm.diagnostics.mcse(inside), 1e-9)
                runs.append(
                    [result.converged and abs(z) < 5, z, result.mode_starts, result.evaluations]
                )
            right, z, starts, evaluations = np.array(runs).T
            counts = [f"{np.median(column):,.0f}" for column in (starts, evaluations)]
            rows.append(
                [
                    name,
                    native,
                    f"{right.sum():.0f} of {SEEDS}",
                    f"{np.sqrt(np.mean(z**2)):.2f}",
                    *counts,
                ]
            )
    print_table(["target", "native", "right", "RMS z", "starts", "evaluations"], rows)


def survey():
    """What the first look costs within a default run, where `run` calls it."""
    real, seen, rows = warming.survey, [], []

    def timed(engine, *args, **options):
        started, before = time.perf_counter(), engine.evaluations
        found = real(engine, *args, **options)
        seen.append((time.perf_counter() - started, engine.evaluations - before, found.starts))
        return found

    warming.survey = timed
    for make in (posteriors.kidiq, posteriors.ark, posteriors.eight_schools, posteriors.radon):
        seen.clear()
        model = make()
        for seed in range(5):
            with warnings.catch_warnings(action="ignore"):
                model.sample(seed=seed, callback=lambda result: True)
        seconds, evaluations, starts = np.median(seen, axis=0)
        rows.append([make.__name__, format_time(seconds), f"{evaluations:,.0f}", f"{starts:.0f}"])
    warming.survey = real
    print_table(["model", "survey", "evaluations", "starts"], rows)


def data_driven():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "many_data_sets.py"))
    found = example["compare"](50)
    walk = found["adaptive random walk"]
    rows = [
        [name, *(f"{x:.0f}" for x in np.quantile(values, [0.5, 0, 1])), np.sum(values > walk)]
        for name, values in found.items()
    ]
    print_table(["ESS per 1,000 evaluations", "median", "least", "most", "beats the walk"], rows)


def main(names=()):
    for part in (weights, survey, data_driven):
        if part.__name__ in (names or [part.__name__]) and (part is not survey or posteriors.ROOT):
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
