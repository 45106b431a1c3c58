"""The regret of Bayesian optimisation against Optuna's GPSampler and egobox, at their defaults.

python -m bench.bayesopt [--seeds N] [--cache FOLDER]
"""

import argparse
import json
import math
import warnings
from pathlib import Path

import numpy as np
import scipy

import fastmcmc as fm
from bench.objectives import CLASSIC, FURTHER, Problem
from bench.timing import print_table

PROBLEMS = CLASSIC | FURTHER
STARTUP = 10  # Optuna's random trials, which take it no thought


def fastmcmc_space(variables):
    kinds = {
        "real": fm.bayesopt.Real,
        "log": lambda low, high: fm.bayesopt.Real(low, high, log=True),
        "integer": fm.bayesopt.Integer,
        "category": fm.bayesopt.Categorical,
    }
    return [kinds[kind](*limits) for kind, *limits in variables]


def run_fastmcmc(function, variables, evaluations, seed):
    space = fastmcmc_space(variables)
    return fm.bayesopt.minimize(
        function, space, evaluations=evaluations, seed=seed, progress=False
    ).x


def optuna_study(variables, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    kinds = {
        "real": optuna.distributions.FloatDistribution,
        "log": lambda low, high: optuna.distributions.FloatDistribution(low, high, log=True),
        "integer": optuna.distributions.IntDistribution,
        "category": optuna.distributions.CategoricalDistribution,
    }
    space = {f"x{i}": kinds[kind](*limits) for i, (kind, *limits) in enumerate(variables)}
    return optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed)), space


def run_optuna(function, variables, evaluations, seed):
    study, space = optuna_study(variables, seed)
    for _ in range(evaluations):
        trial = study.ask(space)
        study.tell(trial, function([trial.params[name] for name in space]))
    return [study.best_params[name] for name in space]


def run_egobox(function, variables, evaluations, seed):
    import egobox

    def specification(kind, *limits):
        if kind == "category":
            return egobox.XSpec(egobox.XType.ENUM, [len(limits[0])])
        xtype = egobox.XType.INT if kind == "integer" else egobox.XType.FLOAT
        return egobox.XSpec(xtype, [math.log(x) if kind == "log" else x for x in limits])

    def decode(row):
        return [
            first[int(x)] if kind == "category" else math.exp(x) if kind == "log" else x
            for x, (kind, first, *_) in zip(row, variables, strict=True)
        ]

    def batch(rows):
        return np.array([[function(decode(row))] for row in rows])

    start = max(STARTUP, len(variables) + 1)
    optimizer = egobox.Egor([specification(*variable) for variable in variables], n_doe=start)
    return decode(optimizer.minimize(batch, max_iters=evaluations - start, seed=seed).result.x_opt)


TOOLS = {"fastmcmc": run_fastmcmc, "Optuna": run_optuna, "egobox": run_egobox}


def run(tool: str, problem: Problem, seed: int) -> float:
    """The noise-free value at the point that the tool reports."""
    random = np.random.default_rng([seed, 1])

    def observe(x):
        return float(problem.function(x) + problem.noise * random.standard_normal())

    return float(
        problem.function(TOOLS[tool](observe, problem.variables, problem.evaluations, seed))
    )


def regrets(tool: str, name: str, seeds: int, cache: Path | None) -> np.ndarray:
    path = cache / f"{tool} {name}.json" if cache and tool != "fastmcmc" else None
    values = json.loads(path.read_text()) if path and path.exists() else []
    for seed in range(len(values), seeds):
        values.append(run(tool, PROBLEMS[name], seed))
        if path:
            path.write_text(json.dumps(values))
    return np.array(values[:seeds]) - PROBLEMS[name].minimum


def mean_ranks(runs: list[np.ndarray]) -> list[float]:
    """Each tool's rank, averaged over every way to pick one run of each. Ties count half."""
    return [
        0.5 + sum(np.mean(1 + np.sign(ours[:, None] - theirs)) / 2 for theirs in runs)
        for ours in runs
    ]


def compare_regret(seeds: int, cache: Path | None) -> None:
    found = {name: [regrets(tool, name, seeds, cache) for tool in TOOLS] for name in PROBLEMS}
    medians = {name: np.array(list(map(np.median, runs))) for name, runs in found.items()}
    rows = [
        [f"{name} ({PROBLEMS[name].evaluations})", *(f"{m:.2g}" for m in medians[name])]
        for name in PROBLEMS
    ]
    rows.append(["Hartmann-6 runs above 0.1", *(np.sum(r > 0.1) for r in found["Hartmann-6"])])
    ratios = scipy.stats.gmean([medians[name] / medians[name][1] for name in FURTHER])
    rows.append(["Last six: geometric mean over Optuna's", *(f"{r:.2g}" for r in ratios)])
    ranks = np.mean([mean_ranks(found[name]) for name in FURTHER], axis=0)
    rows.append(["Last six: mean rank of a run", *(f"{rank:.2f}" for rank in ranks)])
    print_table(["Median regret (evaluations)", *TOOLS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' regrets")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    compare_regret(options.seeds, options.cache)


if __name__ == "__main__":
    main()
