import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel

from fastmcmc import gp
from fastmcmc.notices import ConvergenceWarning
from tests.gp.cases import CASES, COMPOSITE, differences, observations


@pytest.mark.parametrize(
    ("name", "count"), [*((name, 37) for name in CASES), ("Matern52 per input", 2060)]
)
def test_predictions_agree_with_scikit_learn(name, count):
    ours, theirs, inputs, _ = CASES[name]
    (X, y), new = observations(count, inputs), observations(59, inputs, seed=1)[0]
    oracle = GaussianProcessRegressor(theirs, alpha=0.1, optimizer=None).fit(X, y)
    fit = gp.GaussianProcess(ours, noise_variance=0.1, mean=0).condition(X, y)
    mean, covariance = oracle.predict(new, return_cov=True)
    assert_allclose(fit.predict(new), mean, atol=1e-9)
    assert_allclose(fit.predict(new, return_cov=True)[1], covariance, atol=1e-9)
    sd = fit.predict(new, return_std=True, noisy=True)[1]
    assert_allclose(sd**2, covariance.diagonal() + 0.1, atol=1e-9)


@pytest.mark.parametrize(
    ("covariance", "count"),
    [(COMPOSITE, 29), (CASES["Matern12 per input"][0], 29), (CASES["sum"][0], 2060)],
)
def test_gradients_in_x(covariance, count):
    fit = gp.GaussianProcess(covariance, noise_variance=0.1).condition(*observations(count, 3))
    new = observations(35, 3, seed=1)[0]
    expected = differences(lambda x: np.array(fit.predict(x, return_std=True)), new)
    assert_allclose(fit.predict_gradient(new, return_std=True), expected, atol=1e-6)
    assert_allclose(fit.predict_gradient(new), expected[0], atol=1e-6)


def test_a_point_gets_the_same_prediction_in_any_batch():
    fit = gp.GaussianProcess(COMPOSITE).condition(*observations(20, 3))
    new = observations(2500, 3, seed=1)[0]
    together = np.array(fit.predict(new, return_std=True))
    for i in (0, 23, 264, 2499):
        assert (np.ravel(fit.predict(new[i], return_std=True)) == together[:, i]).all()


@pytest.mark.parametrize("name", ["Matern32 per input", "rational quadratic", "sum"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fit_is_as_good_as_scikit_learns(name):
    ours, theirs, inputs, _ = CASES[name]
    X, y = observations(50, inputs)
    oracle = GaussianProcessRegressor(theirs + WhiteKernel(0.1), alpha=0).fit(X, y)
    fit = gp.GaussianProcess(ours, noise_variance=0.1, mean=0).fit(X, y, restarts=0)
    assert fit.converged
    assert fit.log_likelihood > oracle.log_marginal_likelihood_value_ - 1e-3
    assert_allclose(fit.process.log_marginal_likelihood(X, y), fit.log_likelihood, rtol=1e-7)


def test_learnt_mean_is_the_likeliest():
    X, y = observations(25, 1)
    fit = gp.GaussianProcess().fit(X, y + 5)
    process = fit.process

    def loss(mean):
        moved = gp.GaussianProcess(process.covariance, noise_variance=process.noise_variance)
        return -moved.log_marginal_likelihood(X, y + 5 - mean)

    best = optimize.minimize_scalar(loss)
    assert_allclose([fit.hyperparameters["mean"], fit.log_likelihood], [best.x, -best.fun], 1e-6)


def test_priors_and_bounds_give_the_constrained_mode():
    X, y = observations(25, 1)
    covariance = gp.Matern52(
        variance=gp.Learnt(prior=gp.InverseGamma(3, 2)),
        length_scale=gp.Learnt(bounds=(None, 0.3), prior=gp.LogNormal(1, 0.5)),
    )
    process = gp.GaussianProcess(
        covariance, noise_variance=gp.Learnt(prior=gp.Gamma(2, 30)), mean=0
    )
    priors = [stats.invgamma(3, scale=2), stats.lognorm(0.5), stats.gamma(2, scale=1 / 30)]

    def log_density(at):
        terms = sum(prior.logpdf(np.exp(u)) + u for prior, u in zip(priors, at, strict=True))
        return process.log_marginal_likelihood(X, y, at=at) + terms

    bounds = [(-9, 9), (-9, np.log(0.3)), (-9, 9)]
    best = optimize.minimize(lambda at: -log_density(at), [0, -2, -2], bounds=bounds)
    fit = process.fit(X, y)
    assert_allclose(list(fit.hyperparameters.values())[:3], np.exp(best.x), rtol=1e-3)
    assert "At the limit of the search: length_scale." in str(fit)
    assert fit.process.covariance.length_scale.start == pytest.approx(0.3)
    assert_allclose(process.density(X, y)(best.x), -best.fun, rtol=1e-9)
    assert process.density(X, y)([0, 0, 0]) == -np.inf


@pytest.mark.parametrize(
    "covariance", [gp.Matern52(), gp.SquaredExponential(variance=1.0, length_scale=1.0)]
)
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1, 1e6), (1e-9, 0)])
def test_the_fit_does_not_depend_on_units(covariance, factor, shift):
    (x, y), new = observations(40, 1), np.linspace(-3, 3, 9)
    process = gp.GaussianProcess(covariance)
    mean, sd = process.fit(x, y).predict(new, return_std=True)
    moved = process.fit(1.7e9 + 3e7 * x, factor * y + shift)
    moved_mean, moved_sd = moved.predict(1.7e9 + 3e7 * new, return_std=True)
    assert_allclose([(moved_mean - shift) / factor, moved_sd / factor], [mean, sd], atol=2e-3)


@pytest.mark.parametrize("first", [0, 1990, 20_000])
def test_a_line_is_found_far_from_its_origin(first):
    x = first + np.linspace(0, 30, 60)
    y = 0.3 * (x - first) + 0.5 * np.random.default_rng(0).normal(size=60)
    fit = gp.GaussianProcess(gp.Linear()).fit(x, y)
    assert_allclose(fit.predict(x), np.polyval(np.polyfit(x, y, 1), x), atol=0.05)
    assert fit.predict(1e200, return_std=True)[1] == np.inf


def test_restarts_leave_a_poor_optimum():
    x = np.linspace(0, 5, 60)
    y = np.sin(9 * x) + 0.1 * np.random.default_rng(0).normal(size=60)
    process = gp.GaussianProcess(gp.SquaredExponential(length_scale=50), noise_variance=1.0)
    assert process.fit(x, y).log_likelihood > process.fit(x, y, restarts=0).log_likelihood + 30


@pytest.mark.parametrize("noise", [None, 0])
@pytest.mark.parametrize(
    ("x", "y"),
    [([1], [3]), ([1, 2, 3], [7, 7, 7]), ([1, 2], [0, 0]), ([1, 1, 2, 3], [0, 0, 1, 5]),
     ([1, 1, 2], [0, 1, 3]), ([4, 4, 4], [1, 2, 3])],
)  # fmt: skip
def test_degenerate_data_give_finite_predictions(x, y, noise):
    fit = gp.GaussianProcess(noise_variance=noise).fit(x, y)
    mean, sd = fit.predict([0, 1, 2.5, 1e200], return_std=True)
    assert np.isfinite([mean, sd]).all()
    assert sd[-1] > 0 or noise is None
    assert np.isfinite(fit.draw([1, 1, 2], draws=2, seed=0)).all()
    assert ("Jitter" in str(fit)) == (fit.jitter > 0)
    assert fit.jitter > 0 or noise is None


def test_without_noise_the_fit_interpolates():
    x, new = np.linspace(0, 3, 40), np.linspace(0, 3, 101)
    fit = gp.GaussianProcess(gp.SquaredExponential(), noise_variance=0).fit(x, np.sin(2 * x))
    assert_allclose(fit.predict(new), np.sin(2 * new), atol=1e-5)


def test_refit_is_cheap_and_finds_the_same_optimum():
    X, y = observations(120, 4)
    process = gp.GaussianProcess(
        gp.Matern52(length_scale=gp.Learnt(prior=gp.LogNormal(2, 1.5))),
    )
    cold, warm = process.fit(X, y, restarts=0), process.fit(X[:-1], y[:-1]).refit(X, y)
    assert_allclose(warm.search.optima, cold.search.optima, atol=1e-4)
    assert warm.evaluations < cold.evaluations / 2


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="still improving"):
        fit = gp.GaussianProcess().fit(*observations(30, 2), max_evaluations=2)
    assert not fit.converged


@pytest.mark.parametrize("per_point", [False, True])
def test_adding_points_equals_conditioning_on_all(per_point):
    (X, y), new = observations(27, 3), observations(5, 3, seed=1)[0]
    noise = np.linspace(0.1, 0.2, 27)

    def conditioned(count):
        variance = noise[:count] if per_point else 0.1
        process = gp.GaussianProcess(COMPOSITE, noise_variance=variance, mean=0.2)
        return process.condition(X[:count], y[:count])

    first, whole = conditioned(14), conditioned(27)
    grown = first.add(X[14:], y[14:], noise_variance=noise[14:] if per_point else None)
    for fit in (grown, pickle.loads(pickle.dumps(grown))):
        assert_allclose(fit.predict(new, return_std=True), whole.predict(new, return_std=True))
        assert_allclose(fit.log_likelihood, whole.log_likelihood)
    assert first.predict(new).tolist() == conditioned(14).predict(new).tolist()


def test_adding_a_repeated_point_without_noise_brings_jitter():
    fit = gp.GaussianProcess(noise_variance=0).condition([0, 1, 2], [1, 3, 2])
    grown = fit.add(1, 3)
    assert fit.jitter == 0 < grown.jitter
    assert_allclose(grown.predict([0.5, 1]), fit.predict([0.5, 1]), atol=1e-6)


def test_draws_have_the_predicted_moments():
    fit = gp.GaussianProcess().fit(*observations(15, 1))
    new, count = [-3, 0.1, 0.1, 0.2, 2.5], 40_000
    mean, covariance = fit.predict(new, return_cov=True)
    draws, sd = fit.draw(new, draws=count, seed=0), np.sqrt(covariance.diagonal())
    # Five standard errors on 20 numbers: a false alarm once in 1e5.
    assert (abs(draws.mean(axis=0) - mean) < 5 * sd / count**0.5).all()
    assert (abs(np.cov(draws.T) - covariance) < 5 * np.outer(sd, sd) * (2 / count) ** 0.5).all()


def test_many_points_at_once_agree_with_the_formulas():
    (X, y), (new, values) = observations(790, 2), observations(810, 2, seed=1)
    process = gp.GaussianProcess(
        gp.Matern32(variance=1, length_scale=1), noise_variance=0.1, mean=0
    )
    fit, cross = process.condition(X, y), process.covariance_matrix(X, new)
    solved = np.linalg.solve(process.covariance_matrix(X) + 0.1 * np.eye(790), cross)
    covariance = fit.predict(new, return_cov=True)[1]
    assert_allclose(covariance, process.covariance_matrix(new) - cross.T @ solved, atol=1e-10)
    # A draw is a root of the covariance times the seed's normal numbers.
    white = np.linalg.solve(np.linalg.cholesky(covariance), fit.draw(new, seed=0)[0] - y @ solved)
    assert_allclose(white, np.random.default_rng(0).standard_normal(810), atol=1e-4)
    whole = process.log_marginal_likelihood(np.vstack([X, new]), np.append(y, values))
    assert_allclose(fit.add(new, values).log_likelihood, whole)


def test_no_points_give_empty_results():
    fit, nothing = gp.GaussianProcess().condition(*observations(5, 2)), np.empty((0, 2))
    assert fit.predict(nothing, return_cov=True)[1].shape == (0, 0)
    assert fit.predict_gradient(nothing).shape == (0, 2)
    assert fit.draw(nothing, draws=3).shape == (3, 0)
    assert fit.add(nothing, []).log_likelihood == fit.log_likelihood


def test_frames_match_by_column_name_and_dates_by_time():
    X, y = observations(20, 2)
    frame = pd.DataFrame(X, columns=["cost in $ or $", "b"])
    fit = gp.GaussianProcess().fit(frame, y)
    assert (fit.predict(frame[frame.columns[::-1]]) == fit.predict(X)).all()
    with pytest.raises(ValueError, match="lacks the columns"):
        fit.predict(frame[["b"]])
    ax = fit.plot(draws=2, seed=0)
    assert ax.get_xlabel() == r"cost in \$ or \$"
    days = np.datetime64("2020-01-01") + np.arange(20)
    fit = gp.GaussianProcess().fit(days, np.sin(np.arange(20)))
    times = pd.Series(days.astype("M8[ns]"))
    for same in (times, times.dt.tz_localize("UTC").dt.tz_convert("CET"), times.to_frame()):
        assert (fit.predict(days) == fit.predict(same)).all()


def test_a_line_too_far_from_its_origin_is_reported(caplog):
    x, y = np.arange(20.0), np.arange(20.0) + np.random.default_rng(0).normal(size=20)
    gp.GaussianProcess(gp.Linear(origin=1.7e9)).fit(1.7e9 + x, y)
    assert not caplog.records
    gp.GaussianProcess(gp.Linear()).fit(1.7e9 + x, y)
    assert "origin near the data" in caplog.text


def test_draws_at_a_point_are_not_blurred_by_a_far_one():
    x = np.arange(1.0, 9)
    fit = gp.GaussianProcess(gp.Linear(variance=1.0), noise_variance=0.1).condition(x, 2 * x)
    points = [0, 1, 1e10]
    sds = fit.draw(points, draws=2000, seed=0).std(axis=0)
    assert_allclose(sds, fit.predict(points, return_std=True)[1], rtol=0.1, atol=1e-12)  # 6 errors
