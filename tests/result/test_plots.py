import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.contour import ContourSet
from scipy import signal

PLOTS = ["plot_trace", "plot_rank", "plot_autocorrelation", "plot_corner"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("plot", PLOTS)
def test_awkward_quantities_and_labels_are_drawn(result, plot):
    awkward = {r"$\nonsense{$": np.full((4, 150), 1e9), "k": result["k"]}
    getattr(result, plot)(awkward).canvas.draw()


def test_names_choose_parameters_elements_and_the_log_probability(result):
    figure = result.plot_rank(["beta", "terms", "log_prob", "beta[0, 1]"])
    titles = [ax.get_title() for ax in figure.axes]
    assert titles == ["beta[0, 0]", "beta[0, 1]", *(f"terms[{i}]" for i in range(8)), "log_prob"]
    with pytest.raises(KeyError, match="sigma"):
        result.plot_trace("sigam")
    with pytest.raises(ValueError, match="truths"):
        result.plot_corner(["mu", "sigma"], truths={"nu": 1})


def test_a_long_trace_keeps_its_one_excursion(result):
    draws = np.zeros((2, 100_000))
    draws[1, 54_321] = 9
    assert result.plot_trace({"x": draws}).axes[0].lines[1].get_ydata().max() == 9


def test_ties_leave_ranks_flat_and_a_shifted_chain_does_not(result):
    rng = np.random.default_rng(0)
    shifted = rng.normal(size=(4, 4000)) + np.array([[1], [0], [0], [0]])
    figure = result.plot_rank({"tied": rng.integers(2, size=(4, 4000)), "shifted": shifted})
    tied, shifted = (ax.patches[0].get_data().values for ax in figure.axes)
    assert tied.max() < 2 * tied.min() and shifted[-1] > 5 * shifted[0]


def test_autocorrelation_is_that_of_a_known_process(result):
    draws = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 20_000)))
    curve = result.plot_autocorrelation({"x": draws}, max_lag=10).axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(curve, 0.8 ** np.arange(11), atol=0.04)  # 5 standard errors


@pytest.mark.parametrize("correlation", [0, 0.99])
def test_contours_hold_the_stated_shares(result, correlation):
    covariance = [[1, correlation], [correlation, 1]]
    points = np.random.default_rng(0).multivariate_normal([0, 0], covariance, (4, 5000))
    ax = result.plot_corner({"x": points}, truths={"x": [0, 9]}).axes[1]
    lines = [shape for shape in ax.collections if isinstance(shape, ContourSet)][-1]
    shares = [path.contains_points(points.reshape(-1, 2)).mean() for path in lines.get_paths()[:2]]
    np.testing.assert_allclose(shares, [0.95, 0.68], atol=0.06)
    assert ax.get_ylim()[1] > 9
