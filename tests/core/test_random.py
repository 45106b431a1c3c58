import numpy as np
import pytest
from scipy import stats

from fastmcmc.seeds import private_sequence, spawn_streams
from mcmc_core.random import as_generator, draw_normal_and_gamma

FALSE_ALARM = 1e-7


def test_stream_is_numpys_sfc64():
    oracle = np.random.SFC64(7)
    ours = as_generator(oracle.state["state"]["state"].copy()).bit_generator
    np.testing.assert_array_equal(ours.random_raw(100), oracle.random_raw(100))


@pytest.mark.parametrize("shape", [0.2, 1.0, 3.5])
def test_deviates_follow_their_distributions(shape):
    stream = spawn_streams(private_sequence(1), 1)[0]
    normals, gammas = draw_normal_and_gamma(stream, shape, 300_000)
    assert stats.kstest(normals, "norm").pvalue > FALSE_ALARM
    assert stats.kstest(gammas, "gamma", (shape,)).pvalue > FALSE_ALARM
    in_tail = int(np.sum(np.abs(normals) > 3.7))
    assert stats.binomtest(in_tail, len(normals), 2 * stats.norm.sf(3.7)).pvalue > FALSE_ALARM
