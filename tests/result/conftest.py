import numpy as np
import pytest

import fastmcmc as fm

Y = np.array([0.3, -1.2, 0.8, 1.9, 0.1, -0.4, 1.1, 0.6])


def log_prob(p):
    terms = -0.5 * ((Y - p["mu"]) / p["sigma"]) ** 2 - np.log(p["sigma"])
    rest = -p["sigma"] - 0.5 * np.sum(p["beta"] ** 2) - 0.1 * p["k"]
    return terms.sum() + rest, {"terms": terms}


@pytest.fixture(scope="package")
def observed():
    return Y


@pytest.fixture(scope="package")
def result():
    x0 = {"mu": 0.0, "sigma": 1.0, "beta": np.zeros((1, 2)), "k": 1}
    bounds = {"sigma": (0, None), "k": fm.Integer(0, 3)}
    with pytest.warns(fm.ConvergenceWarning):
        return fm.sample(
            log_prob,
            x0,
            bounds=bounds,
            chains=4,
            warmup=200,
            draws=150,
            keep_warmup=True,
            seed=1,
            native=False,
        )
