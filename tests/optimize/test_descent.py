import pickle

import numpy as np
import pytest

import fastmcmc as fm

descent = fm.optimize.gradient_descent
SOURCES = {
    "traced": {"native": True},
    "given": {"gradient": lambda x: np.array([4 * x[0], 2 * x[1]])},
    "differences": {"native": False},
}


def bowl(x):
    return 2 * x[0] ** 2 + x[1] ** 2


@pytest.mark.parametrize("source", SOURCES)
def test_the_textbook_steps(source):
    fixed = descent(bowl, [1, 1], step=0.1, max_steps=2, **SOURCES[source])
    np.testing.assert_allclose(fixed.path, [[1, 1], [0.6, 0.8], [0.36, 0.64]], atol=1e-10)
    assert not fixed.success and fixed.nit == 2
    exact = descent(bowl, [1, 1], step="exact", **SOURCES[source])
    assert exact.steps[0] == pytest.approx(5 / 18, abs=1e-10)
    np.testing.assert_allclose(exact.path[1], [-1 / 9, 4 / 9], atol=1e-10)
    assert exact.success and np.abs(exact.x).max() < 1e-7
    np.testing.assert_allclose(exact.path_values, [bowl(x) for x in exact.path])


@pytest.mark.parametrize("native", [True, False])
def test_a_round_bowl_takes_one_exact_step(native):
    result = descent(lambda x: x[0] ** 2 + x[1] ** 2, [1, 1], step="exact", native=native)
    assert result.nit == 1 and result.success
    np.testing.assert_allclose(result.x, 0, atol=1e-10)


@pytest.mark.parametrize("step", ["backtracking", "exact"])
@pytest.mark.parametrize("factor", [1e-9, 1, 1e9])
def test_line_searches_stay_in_the_domain_at_any_scale(step, factor):
    def barrier(x):
        return factor * np.sum(x * np.array([1, 3]) - np.log(x))

    result = descent(barrier, [5, 0.01], step=step)
    assert result.success and (np.diff(result.path_values) <= 0).all()
    np.testing.assert_allclose(result.x, [1, 1 / 3], rtol=1e-5)


def test_backtracking_meets_armijos_condition():
    result = descent(bowl, [1, 1])
    squares = np.square(result.path[:-1] * [4, 2]).sum(axis=1)
    assert (-np.diff(result.path_values) >= 0.3 * result.steps * squares * (1 - 1e-12)).all()


def test_exact_steps_never_rise_on_a_wavy_line():
    for start in np.linspace(-9, 9, 15):
        result = descent(lambda x: np.sin(5 * x[0]) + 0.1 * x[0] ** 2, start, step="exact")
        assert result.success and (np.diff(result.path_values) <= 0).all()
        assert abs(result.jac[0]) < 1e-6


def test_maximising_a_function_of_a_dict_with_arguments():
    def hill(p, centre, *, height):
        return height - np.sum((p["a"] - centre) ** 2) - 3 * p["b"] ** 2

    x0 = {"a": [0, 0], "b": 1}
    result = descent(hill, x0, args=(np.array([1, 2]),), kwargs={"height": 7}, maximize=True)
    assert result.success and result.fun == pytest.approx(7)
    np.testing.assert_allclose(result.x["a"], [1, 2], atol=1e-6)
    assert pickle.loads(pickle.dumps(result)).path["a"].shape == (result.nit + 1, 2)


@pytest.mark.parametrize("step", ["backtracking", "exact"])
def test_no_minimum_is_no_success(step):
    result = descent(lambda x: x[0], [0.0], step=step)
    assert not result.success and "no optimum" in result.message


@pytest.mark.parametrize("step", ["backtracking", "exact"])
def test_a_kink_or_a_wrong_gradient_is_no_success(step):
    kinked = descent(lambda x: 3 * abs(x[0] - x[1]) + (x[0] + x[1]) ** 2 / 9, [2, 1], step=step)
    assert kinked.success == (kinked.fun < 1e-9)
    wrong = descent(bowl, [1, 1], step=step, gradient=lambda x: -x)
    assert not wrong.success and "gradient is wrong" in wrong.message


@pytest.mark.parametrize("step", ["backtracking", "exact"])
@pytest.mark.parametrize("native", [True, False])
def test_a_start_far_up_a_wall_goes_all_the_way_down(step, native):
    result = descent(lambda x: np.cosh(x[0]) + np.cosh(x[1] - 1), [40, 3], step=step, native=native)
    assert result.success
    np.testing.assert_allclose(result.x, [0, 1], atol=1e-6)


def test_differences_in_many_dimensions_count_their_calls():
    centre, calls = np.linspace(-1, 1, 70), []

    def counted(x):
        calls.append(1)
        return np.sum((x - centre) ** 2 * (2 + centre))

    result = descent(counted, np.zeros(70))
    assert result.success and result.nfev == len(calls)
    np.testing.assert_allclose(result.x, centre, atol=1e-6)


def test_a_given_gradient_takes_a_dict_and_costs_no_call_of_f():
    def f(p, centre):
        return np.sum((p["a"] - centre) ** 2) + 3 * p["b"] ** 2

    def gradient(p, centre):
        return {"a": 2 * (p["a"] - centre), "b": 6 * p["b"]}

    options = {"gradient": gradient, "kwargs": {"centre": np.array([1, 2])}}
    first = descent(f, {"a": [0, 0], "b": 1}, max_steps=1, **options)
    assert first.steps.tolist() == [0.25] and first.nfev == 2 + 3  # x0 twice, then three trials
    np.testing.assert_allclose(descent(f, first.x, **options).x["a"], [1, 2], atol=1e-6)


def test_too_long_a_fixed_step_is_named():
    result = descent(bowl, [1, 1], step=1.0)
    assert not result.success and "shorter step" in result.message
    assert np.isfinite(result.path).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"step": "newton"}, "step must be"), ({"step": 0}, "positive"), ({"max_steps": -1}, "least")],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        descent(bowl, [1, 1], **options)


def test_a_start_without_a_gradient_is_refused():
    with pytest.raises(ValueError, match="gradient is not finite"):
        descent(lambda x: np.sqrt(x[0]), [0.0])


@pytest.mark.parametrize("source", ["given", "differences"])
def test_a_function_that_stays_in_python_is_not_traced(source, monkeypatch):
    monkeypatch.delattr("fastmcmc.problem.trace_model")
    assert descent(bowl, [1, 1], **SOURCES[source]).success
