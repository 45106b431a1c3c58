from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats


def test_derived_quantities_match_array_arithmetic(result):
    expected = result["mu"][..., None, None] + 2 * result["beta"]
    np.testing.assert_array_equal(
        result.map(lambda p, a: p["mu"] + a * p["beta"], args=(2,)), expected
    )
    batched = result.map(lambda p: p["mu"][:, None, None] + 2 * p["beta"], vectorized=True, thin=7)
    np.testing.assert_array_equal(batched, expected[:, ::7])


def test_dicts_tuples_and_types_are_kept(result):
    named = result.map(lambda p: {"positive": p["mu"] > 0, "k": p["k"]})
    assert (named["positive"].dtype, named["k"].dtype) == (bool, np.int64)
    first, second = result.map(lambda p: (p["mu"], [p["sigma"]] * 3))
    assert (first.shape, second.shape) == ((4, 150), (4, 150, 3))


def test_an_integer_at_the_first_draw_truncates_nothing(result):
    first = result["mu"][0, 0]
    found = result.map(lambda p: 0 if p["mu"] == first else p["mu"])
    np.testing.assert_array_equal(found, np.where(result["mu"] == first, 0, result["mu"]))


def test_the_function_cannot_change_the_draws(result):
    before = result.draws.copy()
    result.map(lambda p: np.add(p["beta"], 1, out=p["beta"]))
    np.testing.assert_array_equal(result.draws, before)


def test_predictive_draws_are_independent_and_fixed_by_the_seed(result):
    def predict(p, generator):
        return generator.normal(p["mu"], p["sigma"], 5)

    found = result.map(predict, seed=3)
    standard = (found - result["mu"][..., None]) / result["sigma"][..., None]
    assert stats.kstest(standard.ravel(), "norm").pvalue > 1e-6
    assert len(np.unique(standard)) == standard.size
    with ThreadPoolExecutor(3) as executor:
        np.testing.assert_array_equal(result.map(predict, seed=3, executor=executor), found)
    np.testing.assert_array_equal(result.map(predict, seed=3, workers=2), found)
    assert not (result.map(predict, seed=4) == found).any()


def test_a_parameter_named_rng_gets_a_generator_wherever_it_stands(result):
    second = result.map(lambda p, rng, scale: scale * rng.random(), args=(2,), seed=1)
    last = result.map(lambda p, scale, rng: scale * rng.random(), args=(2,), seed=1)
    np.testing.assert_array_equal(second, last)
    assert result.map(lambda p, rng: rng.random()).std() > 0.2


@pytest.mark.parametrize(
    ("function", "options", "error", "words"),
    [
        (lambda p: np.zeros(p["k"]), {}, ValueError, "same names and shapes"),
        (lambda p: None, {}, TypeError, "must return numbers"),
        (lambda p: p["mu"].sum(), {"vectorized": True}, ValueError, "one row for each"),
        (lambda p: p["typo"], {}, KeyError, "raised by the function at mu="),
        (lambda p: 1, {"executor": 4}, TypeError, "workers=n"),
    ],
)
def test_mistakes_are_named(result, function, options, error, words):
    with pytest.raises(error, match=words):
        result.map(function, **options)
