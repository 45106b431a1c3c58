"""Checking a traced function against the Python function itself."""

import numpy as np

import fastmcmc as fm


def spread(x0, count, widest=3.0):
    """Points from very near `x0` to far outside any support."""
    noise = np.random.default_rng(0).standard_normal((count, len(x0)))
    return x0 + noise * np.geomspace(0.01, widest, count)[:, None] * np.maximum(np.abs(x0), 0.3)


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return float(np.ravel(function(*args))[0])
    except Exception as error:
        return type(error)


def assert_same(function, x0, args=(), *, count=40, widest=3.0, gradient=False):
    """It must be native, stay so, and give Python's values and exceptions."""
    x0 = np.array(x0, dtype=float)
    with np.errstate(all="ignore"):
        traced = fm.trace(function, x0, args)
    assert traced.native, traced.reason
    values = {}
    for x in spread(x0, count, widest):
        expected, found = outcome(function, x.copy(), *args), outcome(traced, x)
        if isinstance(expected, type) or isinstance(found, type):
            assert found is expected, (x, found, expected)
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=str(x))
            values[tuple(x)] = expected
    if values:  # a stack of points has a program of its own, in vector lanes
        with np.errstate(all="ignore"):
            found = traced(np.array(list(values)))
        np.testing.assert_allclose(found, list(values.values()), rtol=1e-9, atol=1e-11)
    assert traced.native, traced.reason
    if gradient:
        steps = 1e-6 * np.eye(len(x0))
        slopes = [(function(x0 + h, *args) - function(x0 - h, *args)) / 2e-6 for h in steps]
        scale = 1e-6 * max(1, np.abs(slopes).max())
        for found in traced.value_and_gradient(x0)[1], traced.value_and_gradient([x0, x0])[1][1]:
            np.testing.assert_allclose(found, slopes, rtol=1e-5, atol=scale)
    return traced
