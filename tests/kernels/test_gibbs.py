"""The Gibbs kernel: blocks of every kind together, and its promises about a run."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastmcmc as fm
from fastmcmc import engine
from fastmcmc.adaptation import Fading
from fastmcmc.kernels import NUTS, Gibbs, Metropolis, Slice
from fastmcmc.kernels.composite import together
from fastmcmc.proposals import RandomWalk
from tests import battery
from tests.blocks.models import (
    FAILURES,
    PUMP_BLOCKS,
    PUMP_START,
    assert_means,
    pump_means,
    pumps,
    sample_pumps,
)

PRECISION = np.linalg.inv(battery.COVARIANCE)


def first_given_the_rest(x, rng):
    shift = PRECISION[0, 1:] @ (x[1:] - battery.MEAN[1:]) / PRECISION[0, 0]
    return rng.normal(battery.MEAN[0] - shift, PRECISION[0, 0] ** -0.5)


def gaussian_gradient(x):
    return PRECISION @ (battery.MEAN - x)


KERNELS = {
    "gaussian": Gibbs({0: first_given_the_rest, (3, 1): Metropolis(), "x[2]": Slice()}),
    "curved": Gibbs({range(2): Slice(), (1, 2): Metropolis()}, scan="random"),
    "bounded": Gibbs(
        {
            0: lambda x, rng: rng.gamma(2.5, 50),
            1: Metropolis(RandomWalk(2.0)),
            (2, 3): lambda x, rng: (2 - rng.exponential(0.01), rng.normal()),
        }
    ),
    "structured": Gibbs({"c": Slice(), "w": lambda p, rng: rng.dirichlet([2, 3, 5])}),
}


@pytest.mark.parametrize("name", KERNELS)
def test_battery(name):
    case = battery.CASES[name]
    result = battery.check_moments(KERNELS[name], case, target_ess=1500)
    battery.check_invariance(result.kernel, case, chains=1500, steps=3)


def test_nuts_as_a_block():
    case, options = battery.CASES["gaussian"], {"gradient": gaussian_gradient}
    kernel = Gibbs({(4, 2, 1): NUTS(), (0, 3): Metropolis()})
    result = battery.check_moments(kernel, case, target_ess=600, **options)
    battery.check_invariance(result.kernel, case, chains=1000, steps=3, **options)


def test_pumps_agree_with_quadrature():
    result = sample_pumps()
    assert result.converged
    assert_means(result.draws, pump_means())
    own = [pumps(result.layout.unpack(draw)) for draw in result.draws[3, :50]]
    np.testing.assert_allclose(result.log_prob[3, :50], own, rtol=1e-12)
    assert 0.3 < result.means["alpha.accepted"] < 0.6
    assert result.acceptance_rate == pytest.approx((2 + result.means["alpha.accepted"]) / 3)


def test_extras_follow_an_exact_draw():
    def log_prob(p):
        return -0.5 * p["x"] ** 2, {"square": p["x"] ** 2}

    kernel = Gibbs({"x": lambda p, rng: rng.normal()})
    result = fm.sample(log_prob, {"x": 0.0}, kernel=kernel, seed=0)
    np.testing.assert_allclose(result["square"], result["x"] ** 2)


@pytest.mark.parametrize("scan", ["fixed", "random"])
def test_pauses_workers_and_resuming_change_no_draw(scan, monkeypatch):
    changes = {"alpha": Metropolis(adaptation=Fading(period=30)), "beta": Slice()}
    options = {"scan": scan, "warmup": 60}
    whole = sample_pumps(changes, draws=100, workers=1, **options)
    monkeypatch.setattr(engine, "PAUSE_INTERVAL", 1e-4)
    part = sample_pumps(changes, draws=47, workers=2, **options)
    resumed = sample_pumps(changes, draws=100, resume=part, **options)
    np.testing.assert_array_equal(resumed.table, whole.table)


def test_a_tuned_kernel_is_reusable_and_learns_nothing_more():
    tuned = sample_pumps(warmup=200, draws=10).kernel
    again = sample_pumps(kernel=tuned, warmup=30, draws=200)
    steps = [kernel.blocks["alpha"].proposal.covariance for kernel in (tuned, again.kernel)]
    np.testing.assert_array_equal(*steps)
    assert 0.25 < again.means["alpha.accepted"] < 0.65


@pytest.mark.parametrize("warmup", [0, 1, 19])
def test_one_chain_and_a_short_warm_up(warmup):
    result = sample_pumps({"beta": Slice()}, chains=1, warmup=warmup, draws=1, keep_warmup=True)
    assert result.warmup_draws.shape == (1, warmup, 12)
    assert (result["rate"] != PUMP_START["rate"]).all()


def test_warm_ups_run_together():
    assert list(together([iter([3, 4]), iter([5, 0, 5]), iter([])])) == [3, 2, 2, 3]


@pytest.mark.parametrize(
    ("blocks", "error", "message"),
    [
        ({"v": Slice()}, ValueError, r"'v' is not a parameter: expected one of \['w', 'c'\]"),
        ({("c", "c[0]"): Slice()}, ValueError, "none twice"),
        ({"w[0]": Slice()}, ValueError, "the whole of a Simplex"),
        ({"c": Slice}, TypeError, "needs a function"),
        ({"c": RandomWalk()}, TypeError, r"Metropolis\(proposal\)"),
        ({"c": Gibbs()}, TypeError, "a Gibbs kernel itself"),
        ([Slice()], TypeError, "must be a dict"),
    ],
)
def test_bad_blocks_are_refused(blocks, error, message):
    case = battery.CASES["structured"]
    with pytest.raises(error, match=message):
        battery.run(case, case.exact(1, 0), kernel=Gibbs(blocks))


def test_a_native_sweep_never_enters_python():
    block = replace(PUMP_BLOCKS["beta"], shape=lambda p: p["alpha"] + 0)
    calls = []

    def count_calls(draws):
        calls.clear()
        sys.setprofile(lambda frame, event, _: calls.append(event) if event == "call" else None)
        try:
            sample_pumps({"beta": block}, warmup=0, draws=draws, workers=1, native=True)
        finally:
            sys.setprofile(None)
        return len(calls)

    assert count_calls(100) > count_calls(5100) - 5000  # for 40,000 sweeps more


def test_a_saved_run_goes_on_without_its_kernel(tmp_path):
    changes = {"rate": replace(PUMP_BLOCKS["rate"], counts=pd.Series(FAILURES))}
    whole = sample_pumps(changes, warmup=40, draws=30)
    sample_pumps(changes, warmup=40, draws=10).save(tmp_path / "pumps")
    resumed = sample_pumps(kernel=None, warmup=40, draws=30, resume=fm.load(tmp_path / "pumps"))
    np.testing.assert_array_equal(resumed.table, whole.table)
