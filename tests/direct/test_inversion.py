import math

import numpy as np
import pytest
from scipy import stats

from fastmcmc.direct import inverse_transform
from fastmcmc.direct.batches import Batched

FALSE_ALARM = 1e-6
DISTRIBUTIONS = {
    "normal": stats.norm(),
    "narrow and far": stats.norm(1.7e9, 1e-2),
    "tiny": stats.expon(scale=1e-30),
    "heavy tails": stats.t(0.3),
    "pole": stats.gamma(0.05),
    "jumps": stats.dlaplace(0.7),
}


@pytest.mark.parametrize("size", [1, 64, 65, 20_001])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_inverting_the_cdf_matches_the_quantile_function(name, size):
    distribution = DISTRIBUTIONS[name]
    found = inverse_transform(size, cdf=distribution.cdf, seed=size)
    expected = inverse_transform(size, quantile=distribution.ppf, seed=size)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_functions_of_one_number():
    draws = inverse_transform(3000, quantile=lambda u: -math.log(1 - u), seed=0)
    assert stats.kstest(draws, "expon").pvalue > FALSE_ALARM
    again = inverse_transform(3000, cdf=lambda x: 1 - math.exp(-x) if x > 0 else 0, seed=0)
    np.testing.assert_allclose(again, draws, rtol=1e-9)


def test_many_draws_from_a_function_of_one_number_are_traced():
    def laplace(u):
        return math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u)

    expected = inverse_transform(40_000, quantile=stats.laplace.ppf, seed=0)
    found = inverse_transform(40_000, quantile=laplace, seed=0)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)
    quantile = Batched(laplace, "quantile")
    quantile(np.linspace(0.01, 0.99, 20_000))
    assert quantile.native.traced.target is not None
    with pytest.raises(ValueError, match=r"domain|expected a positive"):
        quantile(np.array([0.3, 1.0]))


def test_the_cdf_is_not_called_at_the_lower_edge():
    draws = inverse_transform(300, cdf=lambda x: math.exp(2 * math.log(x)), support=(0, 1), seed=0)
    np.testing.assert_allclose(draws, inverse_transform(300, quantile=np.sqrt, seed=0))


def test_atoms_and_gaps_within_a_support():
    def cdf(x):
        assert np.all((x >= 1) & (x <= 5))
        return np.interp(x, [1, 2, 3, 5], [0.25, 0.5, 0.5, 0.75]) + 0.25 * (x == 5)

    def quantile(u):
        return np.where(u <= 0.5, np.maximum(4 * u, 1), np.minimum(8 * u - 1, 5))

    found = inverse_transform((50, 100), cdf=cdf, support=(1, 5), seed=1)
    np.testing.assert_allclose(found, inverse_transform((50, 100), quantile=quantile, seed=1))


def test_pmf():
    draws = inverse_transform(1e5, pmf=[0, 1, 0, 3, 6, 0], support=list("abcdef"), seed=2)
    values, counts = np.unique(draws, return_counts=True)
    assert values.tolist() == ["b", "d", "e"]
    assert stats.chisquare(counts, [1e4, 3e4, 6e4]).pvalue > FALSE_ALARM
    assert inverse_transform(2, pmf=[0, 5]).tolist() == [1, 1]


@pytest.mark.parametrize("form", [{"pmf": [1, 2]}, {"cdf": stats.norm.cdf}, {"quantile": np.sqrt}])
def test_seeds_and_empty_sizes(form):
    assert inverse_transform((0, 2), **form).shape == (0, 2)
    first, second = (inverse_transform(30, seed=np.random.RandomState(1), **form) for _ in "12")
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"cdf": np.tanh, "pmf": [1]}, "exactly one"),
        ({"quantile": np.sqrt, "support": (0, 1)}, "support goes with"),
        ({"quantile": lambda u: u * np.nan}, "is nan"),
        ({"quantile": lambda u: None}, "must return one number"),
        ({"cdf": stats.norm.pdf}, "must rise from 0 to 1"),
        ({"cdf": stats.norm.sf}, "must rise from 0 to 1"),
        ({"cdf": stats.norm.cdf, "support": (None, 1)}, r"cdf\(1\) is 0.84"),
        ({"cdf": lambda x: 1 - 1 / x}, "pass that as support"),
        ({"cdf": lambda x: x + 0.2 * np.sin(4 * np.pi * x), "support": (0, 1)}, "never fall"),
        ({"cdf": np.tanh, "support": (1, 0)}, "low < high"),
        ({"pmf": [1, 2], "support": [5]}, "2 entries"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        inverse_transform(1000, seed=0, **options)
