import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastmcmc import gp
from tests.gp.cases import observations


def test_scikit_learns_estimator_checks():
    results = check_estimator(gp.GaussianProcessRegressor(restarts=0), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_pipelines_searches_and_noise_per_point():
    X, y = observations(60, 2)
    pipeline = make_pipeline(StandardScaler(), gp.GaussianProcessRegressor())
    grid = {"gaussianprocessregressor__covariance": [gp.Linear(), gp.Matern52() + gp.Linear()]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    assert search.best_index_ == 1
    assert search.best_estimator_.predict(X[:4], return_std=True)[1].shape == (4,)
    noise = {"noise_variance": np.full(60, 0.01)}
    assert cross_val_score(gp.GaussianProcessRegressor(), X, y, cv=3, params=noise).min() > 0.9
