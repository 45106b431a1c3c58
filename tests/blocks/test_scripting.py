"""Conditionals that are traced, against SciPy's distributions."""

import signal

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastmcmc as fm
from fastmcmc import blocks
from fastmcmc.blocks.scripting import fixed_stream
from tests.blocks.models import (
    FAILURES,
    HOURS,
    assert_follows,
    assert_means,
    quiet_sample,
    sample_pumps,
)


def chained(rng):
    """The second shape depends on the first deviate, and the two add up to a fixed one."""
    shape = rng.uniform(1, 4)
    return rng.gamma(shape) + rng.standard_gamma(5 - shape)


def redrawn(rng):
    while (x := rng.normal()) < 0:
        pass
    return x


def guarded(rng):
    try:
        return rng.laplace()
    except Exception:
        return 0.0


def guarded_loop(rng):
    try:
        return redrawn(rng)
    except Exception:
        return 0.0


REVERSED = pd.Series([1.0, 5.0], index=[1, 0])
TRACED = {
    "normal": (lambda rng: rng.normal([1, 1], 2, size=(3, 2))[2, 1], stats.norm(1, 2)),
    "lognormal": (lambda rng: rng.lognormal(1, 0.5), stats.lognorm(0.5, scale=np.e)),
    "multivariate": (
        lambda rng: rng.multivariate_normal([1, 2], [[4, -1], [-1, 2]]).sum(),
        stats.norm(3, 2),
    ),
    "uniform": (lambda rng: rng.uniform(-1, 3), stats.uniform(-1, 4)),
    "exponential": (lambda rng: rng.exponential(3), stats.expon(scale=3)),
    "gamma": (lambda rng: rng.gamma([7, 0.3], 2)[1], stats.gamma(0.3, scale=2)),
    "chi-square": (lambda rng: rng.chisquare(3), stats.chi2(3)),
    "beta": (lambda rng: rng.beta(0.5, 3), stats.beta(0.5, 3)),
    "dirichlet": (lambda rng: rng.dirichlet([1, 2, 3])[1], stats.beta(2, 4)),
    "chained": (chained, stats.gamma(5)),
    "normal of a Series": (lambda rng: rng.normal(REVERSED)[0], stats.norm(1)),
    "uniform of a Series": (lambda rng: rng.uniform(REVERSED, 6)[0], stats.uniform(1, 5)),
}
CALLED = {
    "a loop": (redrawn, stats.halfnorm()),
    "another distribution": (lambda rng: rng.laplace(), stats.laplace()),
    "another, in a try": (guarded, stats.laplace()),
    "a loop, in a try": (guarded_loop, stats.halfnorm()),
    "another, if offered": (
        lambda rng: rng.laplace() if hasattr(rng, "laplace") else 0.0,
        stats.laplace(),
    ),
    "scipy": (lambda rng: stats.norm.rvs(random_state=rng), stats.norm()),
}


def unchecked(block):
    options = {"kernel": fm.kernels.Gibbs({"x": block}), "warmup": 0, "draws": 300, "seed": 0}
    return quiet_sample(lambda p: -abs(p["x"]), {"x": 1.0}, native=True, **options)["x"]


@pytest.mark.filterwarnings("default")  # with warnings as errors, no `try` can be traced
@pytest.mark.parametrize("name", TRACED | CALLED)
def test_a_draw_has_its_distribution(name, caplog):
    draw, distribution = (TRACED | CALLED)[name]
    assert_follows(unchecked(blocks.Conditional(lambda p, r: draw(r), check=False)), distribution)
    assert ("the conditional of block 'x' as Python" in caplog.text) == (name in CALLED)


@pytest.mark.parametrize("form", [lambda a, k: (a, k), lambda a, k: {"k": k, "a": a}])
def test_several_names_and_integers_are_traced(form, caplog):
    def draw(p, rng):
        k = np.sum(rng.random(3) < 0.5)
        return form(rng.normal(k, 1, (2, 1)), k)

    result = quiet_sample(
        lambda p: -0.5 * np.sum((p["a"] - p["k"]) ** 2) + np.log([1, 3, 3, 1])[p["k"]],
        {"k": 0, "a": np.zeros((2, 1))},
        kernel=fm.kernels.Gibbs({("a", "k"): draw}),
        bounds={"k": fm.Integer(0, 3)},
        draws=200,
        seed=0,
    )
    assert_follows(result["a"] - result["k"][..., None, None], stats.norm())
    assert_means(result["k"], 1.5)
    assert "as Python" not in caplog.text


def test_a_rare_breach_of_the_envelope_is_found(caplog):
    block = blocks.AcceptanceRejection(
        lambda x, p: 1.0 * (x > 0.998) - 0.5,
        proposal=(lambda rng, size: rng.random(size), lambda x: 0.0),
        log_bound=0,
        check=False,
    )
    with pytest.raises(fm.direct.EnvelopeError, match=r"that point needs 0\.5") as caught:
        unchecked(block)
    assert caught.value.point.keys() == {"x"}
    assert "conditional of block 'x' at x=" in caught.value.__notes__[0]
    assert "as Python" not in caplog.text


def test_resuming_changes_no_draw():
    changes = {"rate": lambda p, rng: rng.gamma(FAILURES + p["alpha"], 1 / (HOURS + p["beta"]))}
    whole = sample_pumps(changes, warmup=20, draws=30)
    part = sample_pumps(changes, warmup=20, draws=11)
    resumed = sample_pumps(changes, warmup=20, draws=30, resume=part)
    np.testing.assert_array_equal(resumed.table, whole.table)


def test_ctrl_c_ends_a_long_run_of_rejections():
    data, updates = np.linspace(0, 1, 5000), []

    class Kept(blocks.AcceptanceRejection):
        def updates(self, *arguments):
            updates.extend(super().updates(*arguments))
            return updates

    uniform = (lambda rng, size: rng.random(size), lambda x: 0.0)
    options = {"proposal": uniform, "log_bound": lambda p: abs(p["x"]), "check": False}
    unchecked(Kept(lambda x, p: -np.mean(np.cos(x * data) ** 2), **options))
    assert updates[0].native
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            updates[0].sample(np.array([100.0]), fixed_stream(), 1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert caught.value.__context__ is None
