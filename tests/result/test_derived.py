import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from fastmcmc.result import derived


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
        (lambda p: None if p["k"] % 2 else 1.0, {}, TypeError, "got None$"),
        (lambda p: p["mu"].sum(), {"vectorized": True}, ValueError, "one row for each"),
        (lambda p: p["typo"], {}, KeyError, "raised by the function at mu="),
        (lambda p: 1, {"executor": 4}, TypeError, "workers=n"),
    ],
)
def test_mistakes_are_named(result, function, options, error, words):
    with pytest.raises(error, match=words):
        result.map(function, **options)


@pytest.fixture
def traced(monkeypatch):
    """Whether each function that was offered to the tracer ran natively."""
    outcomes, call = [], derived.call_natively

    def noting(*args):
        found = call(*args)
        outcomes.append(found is not None)
        return found

    monkeypatch.setattr(derived, "TRACED_DRAWS", 1)
    monkeypatch.setattr(derived, "call_natively", noting)
    return outcomes


def test_traced_functions_give_what_python_gives(result, traced):
    mu, beta, middle = result["mu"], result["beta"], np.median(result["mu"])

    def branching(p, scale, *, shift):
        if p["mu"] > middle:
            return scale * p["beta"]
        return np.exp(p["beta"]) + shift * p["k"]

    other = np.exp(beta) + 3 * result["k"][..., None, None]
    expected = np.where(mu[..., None, None] > middle, 2 * beta, other)
    np.testing.assert_allclose(result.map(branching, args=(2,), kwargs={"shift": 3}), expected)
    first, second = result.map(lambda p: (p["mu"] ** 2, [p["mu"]] * 3))
    np.testing.assert_allclose(first, mu**2)
    assert first.flags.c_contiguous
    np.testing.assert_array_equal(second, np.dstack([mu] * 3))
    np.testing.assert_array_equal(result.map(lambda p: {7: -p["mu"]})[7], -mu)
    assert traced == [True] * 3


def test_python_keeps_other_types_side_effects_errors_and_warnings(result, traced):
    assert result.map(lambda p: p["mu"] > 0).dtype == bool
    noise = np.random.default_rng(0)
    assert len(np.unique(result.map(lambda p: noise.random()))) == result.log_prob.size
    least = result["mu"].min()
    with pytest.raises(ValueError, match=r"(?s)domain|expected.*raised by the function at mu="):
        result.map(lambda p: math.log(p["mu"] - least))
    with pytest.warns(RuntimeWarning, match="invalid value"):
        result.map(lambda p: np.sqrt(p["mu"] - least - 1e-9))
    assert traced == [False] * 4


def test_a_function_with_effects_is_called_once_for_each_draw(result, traced):
    noise = np.random.default_rng(0)
    expected = np.random.default_rng(0).random(result.log_prob.shape)
    np.testing.assert_array_equal(result.map(lambda p: noise.random()), expected)
    assert traced == [False]
