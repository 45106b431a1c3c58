"""A seed fixes the draws, for any number of threads and across a resume."""

import pickle

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.adaptation import Fading
from fastmcmc.kernels import Metropolis
from tests import battery

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")
KERNELS = [None, Metropolis(), Metropolis(adaptation=Fading(period=70))]
X0 = [100, 1, 1.99, 0]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("chains", [16, 21])
def test_threads_change_no_draw(kernel, chains):
    options = {"kernel": kernel, "chains": chains, "draws": 3000, "native": True, "seed": 1}
    one, three = (fm.sample(battery.walled, X0, workers=n, **options) for n in (1, 3))
    np.testing.assert_array_equal(one.table, three.table)
    assert one.evaluations == three.evaluations


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("native", [False, None])
def test_resuming_changes_no_draw(kernel, native):
    options = {"kernel": kernel, "native": native, "thin": 2, "seed": 1, "keep_warmup": True}
    part = pickle.loads(pickle.dumps(fm.sample(battery.walled, X0, draws=111, **options)))
    before = part.draws.copy()
    resumed = fm.sample(battery.walled, X0, draws=300, resume=part, **options)
    whole = fm.sample(battery.walled, X0, draws=300, **options)
    np.testing.assert_array_equal(resumed.table, whole.table)
    np.testing.assert_array_equal(resumed.warmup_draws, whole.warmup_draws)
    np.testing.assert_array_equal(part.draws, before)
    assert resumed.acceptance_rate == pytest.approx(whole.acceptance_rate)


@pytest.mark.parametrize("edge", [0.9, 3])
def test_a_resume_after_a_box_prior_moved_is_refused(edge):
    def log_prob(x, edge):
        return -x[0] if 0 < x[0] < edge else -np.inf

    earlier = fm.sample(log_prob, [0.5], args=(1,), seed=1)
    assert fm.sample(log_prob, [0.5], args=(1,), resume=earlier).converged
    with pytest.raises(ValueError, match=r"bounds of x\[0\] have changed"):
        fm.sample(log_prob, [0.5], args=(edge,), resume=earlier)


def shifted(x, data, noise=0.0):
    return -0.5 * np.sum((x - data) ** 2) + noise * np.sin(1e4 * x[0])


def test_a_resume_needs_only_the_function_and_a_new_goal():
    earlier = fm.sample(shifted, [1, 1], args=(0.5,), bounds=[(0, 3)] * 2, chains=4, seed=1)
    later = fm.sample(shifted, args=(0.5, 1e-3), resume=earlier, target_ess=5000, workers=2)
    assert later.converged
    assert later.summary().ess_bulk.min() >= 5000
    np.testing.assert_array_equal(later.draws[:, : earlier.draws.shape[1]], earlier.draws)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"args": (0.6,)}, "its data has changed"),
        ({"chains": 3}, "number of chains"),
        ({"kernel": Metropolis()}, "kernel"),
        ({"bounds": [(-9, 9)] * 2}, "bounds"),
        ({"names": ["a", "b"]}, "parameters"),
        ({"draws": 10}, "counts the 50"),
    ],
)
def test_a_resume_of_something_else_is_refused(change, message):
    earlier = fm.sample(shifted, [1, 1], args=(0.5,), draws=50, seed=1)
    with pytest.raises(ValueError, match=message):
        fm.sample(shifted, [1, 1], resume=earlier, **({"args": (0.5,)} | change))
