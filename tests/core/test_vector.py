import numpy as np

from mcmc_core.vector.routines import exp_and_log


def test_exp_and_log_match_numpy_over_the_whole_range():
    noise = np.random.default_rng(0).standard_normal(50_000)
    edges = [0, -0.0, 1, np.inf, -np.inf, np.nan, 5e-324, 709.7, 709.9, -745, -746, 1.7e308]
    with np.errstate(all="ignore"):
        x = np.concatenate([300 * noise, np.exp(200 * noise), 1 + 0.1 * noise, edges])
        expected = np.exp(x), np.log(x)
    found = np.empty((2, len(x)))
    exp_and_log(x, *found)
    np.testing.assert_allclose(found, expected, rtol=4.5e-16, atol=1e-323)
