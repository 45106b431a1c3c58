import numpy as np
import pytest
from scipy import stats

from fastmcmc.direct import estimate


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_agrees_with_scipy(scale):
    values = np.random.default_rng(0).exponential(size=(12, 3))
    found = estimate(values * scale)
    np.testing.assert_allclose(found.standard_error, stats.sem(values) * scale)
    interval = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    np.testing.assert_allclose(found.interval(0.9), np.multiply(interval, scale))


def test_a_probability():
    assert str(estimate([True, False, False, False])) == "0.25 ± 0.25"
    assert str(estimate([2, 2])) == "2 ± 0"


def test_bad_input_is_explained():
    with pytest.raises(ValueError, match="at least 2 values"):
        estimate([1.0])
    with pytest.raises(ValueError, match=r"values\[1\] is nan"):
        estimate([1.0, np.nan])
    with pytest.raises(ValueError, match="between 0 and 1"):
        estimate([1, 2]).interval(95)
