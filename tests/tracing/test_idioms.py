"""The sample functions: which are native, and that all keep their values and effects."""

import gc

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.tracing.values.traced import Traced
from tests.idioms import CASES, IMPURE, NATIVE
from tests.tracing.compare import outcome, spread

pytestmark = pytest.mark.filterwarnings("ignore")
CALLBACKS = {"odeint_outbreak", "root_finder", "opaque_engine"}


@pytest.mark.parametrize("name", sorted(CASES.keys() - IMPURE))
def test_values_over_and_outside_the_support(name):
    function, x0, args = CASES[name]()
    traced = fm.trace(function, x0, args)
    points = spread(x0, 50 if name in CALLBACKS else 1000)
    expected = np.array([outcome(function, x.copy(), *args) for x in points])
    np.testing.assert_allclose(traced(points), expected, rtol=1e-9)
    assert traced.native == (name not in CALLBACKS), traced.reason
    assert traced.native or name not in NATIVE
    low, high = traced.bounds
    assert not np.isfinite(expected[((points < low) | (points > high)).any(axis=1)]).any()


@pytest.mark.parametrize("name", sorted(IMPURE))
def test_impure_functions_keep_their_effects(name):
    def values(wrap):
        function, x0, args = CASES[name]()
        np.random.seed(0)
        called = wrap(function, x0, args)
        return [called(x) for x in spread(x0, 20)], len(args[-1])

    def plain(function, x0, args):
        function(x0, *args)  # as `trace` does, once
        return lambda x: function(x, *args)

    assert values(fm.trace) == values(plain)
    assert "idioms.py, line" in fm.trace(*CASES[name]()).reason


def test_no_tracing_object_is_left_in_the_users_state():
    score, x0, _ = CASES["object_attributes"]()
    traced = fm.trace(score, x0)
    assert traced(x0 + 0.1) < 0
    assert (score.__self__.start, score.__self__.rate) == tuple(x0)
    assert not any(isinstance(each, Traced) for each in gc.get_referents(vars(score.__self__)))
