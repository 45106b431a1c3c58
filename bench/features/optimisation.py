"""Bayesian optimisation against Optuna and egobox, and gradient descent against a NumPy loop."""

import functools
import time

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import fastmcmc as fm
from bench.bayesopt import fastmcmc_space, optuna_study, run_egobox, run_fastmcmc, run_optuna
from bench.features.jobs import Seconds, job
from bench.objectives import box


def styblinski_tang(x):
    x = np.asarray(x, float)
    return float(np.mean(x**4 - 16 * x**2 + 5 * x))


@job(
    "`minimize`, 25 evaluations",
    peer="egobox; Optuna when large",
    unit="variables",
    sizes=(1, 2, 20),
    seeded=True,
)
def minimize(dimension):
    """Each peer is the faster of the two at its sizes."""
    run_peer = run_egobox if dimension < 5 else run_optuna
    run_peer(styblinski_tang, box(-5, 5, 2), 11, 0)
    problem = styblinski_tang, box(-5, 5, dimension), 25
    return functools.partial(run_fastmcmc, *problem), functools.partial(run_peer, *problem)


REALS = box(-5, 5, 4)
MIXED = [("real", -5, 5), ("log", 0.05, 5), ("integer", -5, 5), ("category", (-3.0, 0.0, 2.5))]


def slack(x):
    return 20 - float(np.dot(x, x))


def scattered(variables, count, seed):
    random = np.random.default_rng(seed)
    draw = {"integer": random.integers, "category": random.choice}
    return [
        [np.asarray(draw.get(kind, random.uniform)(*limits)).item() for kind, *limits in variables]
        for _ in range(count)
    ]


@functools.cache
def optuna_seconds(variables, count, batch, constrained):
    study, space = optuna_study(variables, 0)

    def finish(trial):
        x = [trial.params[name] for name in space]
        if constrained:
            trial.set_constraint("slack", -slack(x))
        study.tell(trial, styblinski_tang(x))

    for x in scattered(variables, count, 0):
        study.enqueue_trial(dict(zip(space, x, strict=True)))
        finish(study.ask(space))
    finish(study.ask(space))
    started = time.perf_counter()
    for _ in range(rounds := 1 if batch > 1 else 4):
        for trial in [study.ask(space) for _ in range(batch)]:
            finish(trial)
    return Seconds((time.perf_counter() - started) / rounds)


def round_job(name, variables=REALS, *, batch=1, constrained=False, **options):
    """The mean time of a round of ask and tell, after a first fit to scattered results."""

    @job(name, peer="Optuna", unit="results", sizes=(12, 30, 300), seeded=True)
    def prepare(count):
        def outcome(x):
            return {"value": styblinski_tang(x), "constraints": [slack(x)] * constrained}

        def ours(seed):
            optimizer = fm.bayesopt.Optimizer(fastmcmc_space(variables), seed=seed, **options)
            for x in scattered(variables, count, seed):
                optimizer.add(x, **outcome(x))
            trial = optimizer.ask()
            optimizer.tell(trial, **outcome(trial.x))
            started = time.perf_counter()
            for _ in range(4):
                for trial in optimizer.ask(batch):
                    optimizer.tell(trial, **outcome(trial.x))
            return Seconds((time.perf_counter() - started) / 4)

        return ours, lambda seed: optuna_seconds(tuple(variables), count, batch, constrained)

    return prepare


ask_and_tell = round_job("`ask` and `tell`")
mixed = round_job("the same, integers and choices", MIXED)
constrained = round_job("the same, with a constraint", constrained=True)
batches = round_job("the same, four at once", batch=4)
# Optuna has neither of these, so they face its default.
thompson = round_job("the same, `ThompsonSampling`", acquisition=fm.bayesopt.ThompsonSampling())
averaged = round_job("the same, `hyperparameter_draws=8`", hyperparameter_draws=8)


# Gradient descent on a softened valley. The loop is handed the gradient, and keeps its path too.


def valley(x, widths):
    return np.sum(np.sqrt(1 + (x / widths) ** 2))


def valley_gradient(x, widths):
    z = x / widths
    return z / (widths * np.sqrt(1 + z * z))


def descent_loop(x, widths, rule, steps):
    path, values, step = [x], [valley(x, widths)], 0.5
    for _ in range(steps):
        gradient = valley_gradient(x, widths)
        if rule == "exact":

            def slope(step, x=x, gradient=gradient):
                return valley_gradient(x - step * gradient, widths) @ gradient

            while slope(step) > 0:
                step *= 2
            step = brentq(slope, 0, step)
        else:
            step = 2 * step if rule == "backtracking" else rule
        value = valley(moved := x - step * gradient, widths)
        if rule == "backtracking":
            fall = 0.3 * gradient @ gradient
            while value > values[-1] - step * fall:
                step /= 2
                value = valley(moved := x - step * gradient, widths)
        path.append(x := moved)
        values.append(value)
    return np.array(path), np.array(values)


def descent_job(name, rule, **options):
    @job(f"`gradient_descent`, {name}", peer="NumPy loop", unit="steps", sizes=(10, 300, 3000))
    def prepare(steps):
        widths = np.geomspace(1, 100, 10)
        x0, settings = 2 * widths, {"step": rule, "max_steps": steps, "args": (widths,), **options}
        calls = (
            lambda: fm.optimize.gradient_descent(valley, x0, **settings).path_values,
            lambda: descent_loop(x0, widths, rule, steps)[1],
        )
        assert_allclose(calls[0](), calls[1](), rtol=0.05)  # zigzags magnify rounding
        return calls

    return prepare


fixed = descent_job("fixed step", 0.5)
backtracking = descent_job("backtracking", "backtracking")
exact = descent_job("exact steps", "exact")
untraced = descent_job("not traced", "backtracking", gradient=valley_gradient, native=False)
