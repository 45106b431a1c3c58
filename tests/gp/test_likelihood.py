import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel

from fastmcmc import gp
from fastmcmc.optimize.scales import quietly
from mcmc_core.cpu import INSTRUCTION_SET, SUPPORTED
from tests.gp.cases import CASES, COMPOSITE, differences, observations

SIMPLE = gp.SquaredExponential(variance=1.0, length_scale=1.0)


def check_against_scikit_learn(name, count):
    ours, theirs, inputs, order = CASES[name]
    X, y = observations(count, inputs)
    oracle = GaussianProcessRegressor(theirs + WhiteKernel(0.1), alpha=0, optimizer=None).fit(X, y)
    expected, slopes = oracle.log_marginal_likelihood(oracle.kernel_.theta, eval_gradient=True)
    process = gp.GaussianProcess(ours, noise_variance=0.1)
    value, gradient = process.log_marginal_likelihood(X, y, gradient=True)
    assert_allclose(value, expected, rtol=1e-9)
    assert_allclose(gradient[order or slice(None)], slopes, rtol=1e-9, atol=1e-9)
    assert process.log_marginal_likelihood(X, y) == value


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_agree_with_scikit_learn(name):
    check_against_scikit_learn(name, 61)


@pytest.mark.parametrize("count", [1, 2, 7, 8, 9, 16, 17, 24, 25, 33, 48, 130, 803, 2060])
def test_every_tile_edge_and_the_lapack_path(count):
    check_against_scikit_learn("SquaredExponential isotropic", count)


@pytest.mark.parametrize("other", [name for name in SUPPORTED if name != INSTRUCTION_SET])
def test_other_instruction_sets_agree(other):
    process = gp.GaussianProcess(COMPOSITE, noise_variance=0.1)
    script = (
        "import pickle, sys, numpy as np; process, X, y = pickle.load(sys.stdin.buffer); "
        "print(*np.hstack(process.log_marginal_likelihood(X, y, gradient=True)), "
        "*np.ravel(process.condition(X, y).predict_gradient(X[:11] + 0.1, return_std=True)))"
    )
    X, y = observations(53, 3)
    run = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((process, X, y)),
        env=os.environ | {"FASTMCMC_VECTOR": other},
        capture_output=True,
        check=True,
    )
    expected = [
        *np.hstack(process.log_marginal_likelihood(X, y, gradient=True)),
        *np.ravel(process.condition(X, y).predict_gradient(X[:11] + 0.1, return_std=True)),
    ]
    assert_allclose(np.array(run.stdout.split(), float), expected, rtol=1e-9, atol=1e-11)


def test_columns_and_values_per_input_follow_the_formulas():
    X, y = observations(30, 3)
    gaps = X[:, None] - X
    sines = np.sin(np.pi * gaps[..., [2, 0]] / [1.4, 2.3]) / [0.9, 1.2]
    rational = (1 + np.sum((gaps / [0.7, 1.3, 2.1]) ** 2, -1) / 1.4) ** -0.7
    shifted = X[:, [1, 2]] - [0.5, -1]
    s3, s5 = 3**0.5 * abs(gaps[..., 0]) / 2, 5**0.5 * np.hypot(gaps[..., 0], gaps[..., 1]) / 1.1
    matrix = (
        0.8 * np.exp(-2 * np.sum(sines**2, -1)) * rational
        + (shifted * [0.3, 0.2]) @ shifted.T * (1 + s3) * np.exp(-s3)
        + 0.5 * (1 + s5 + s5**2 / 3) * np.exp(-s5)
    )
    noise = np.linspace(0.05, 0.2, 30)
    process = gp.GaussianProcess(COMPOSITE, noise_variance=noise, mean=0.4)
    assert_allclose(process.covariance_matrix(X), matrix, atol=1e-13)
    expected = stats.multivariate_normal(np.full(30, 0.4), matrix + np.diag(noise)).logpdf(y)
    assert_allclose(process.log_marginal_likelihood(X, y), expected, rtol=1e-12)

    at = np.random.default_rng(0).normal(0, 0.3, len(process.hyperparameter_names(X)))
    slopes = differences(lambda at: process.log_marginal_likelihood(X, y, at=at), at)
    gradient = process.log_marginal_likelihood(X, y, at=at, gradient=True)[1]
    assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7)


def test_textbook_squared_exponential_has_its_length_scale_divided_by_root_two():
    X, _ = observations(9, 2)
    textbook = 2.5 * np.exp(-np.sum(((X[:, None] - X) / 0.7) ** 2, axis=-1))
    ours = gp.SquaredExponential(variance=2.5, length_scale=0.7 / np.sqrt(2))
    assert_allclose(gp.GaussianProcess(ours).covariance_matrix(X), textbook, rtol=1e-13)


def test_fixed_hyperparameters_leave_the_gradient():
    X, y = observations(20, 2)
    free = gp.GaussianProcess(gp.Matern52(variance=2, length_scale=[1, 2]), noise_variance=0.1)
    held = gp.GaussianProcess(
        gp.Matern52(variance=gp.Fixed(2), length_scale=[1, 2]), noise_variance=gp.Fixed(0.1)
    )
    assert held.hyperparameter_names(X) == ["length_scale[0]", "length_scale[1]"]
    assert_allclose(
        held.log_marginal_likelihood(X, y, gradient=True)[1],
        free.log_marginal_likelihood(X, y, gradient=True)[1][1:3],
    )


def test_an_offset_in_x_costs_no_digits():
    x, y = np.arange(30.0), observations(30, 1)[1]
    covariance = gp.Periodic(variance=1, length_scale=1, period=7.3) + SIMPLE
    process = gp.GaussianProcess(covariance, noise_variance=0.1)
    assert process.log_marginal_likelihood(x + 1.7e15, y) == process.log_marginal_likelihood(x, y)


def test_data_as_people_hold_them_and_a_reused_workspace():
    X, y = (np.round(8 * part) for part in observations(12, 2))
    process = gp.GaussianProcess(SIMPLE, noise_variance=0.1)
    expected = process.log_marginal_likelihood(X, y)
    for points, values in [
        (X.tolist(), y.tolist()),
        (X.astype(int), y.astype(np.float32)),
        (np.asfortranarray(X), np.repeat(y, 2)[::2]),
        (X.astype(">f8"), y[:, None]),
        (pd.DataFrame(X), pd.Series(y)),
    ]:
        assert process.log_marginal_likelihood(points, values) == expected
    y[0] += 1
    fresh = pickle.loads(pickle.dumps(process))
    assert process.log_marginal_likelihood(X, y) == fresh.log_marginal_likelihood(X, y) != expected
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[3, 1\] is nan"):
        process.log_marginal_likelihood(X, y)


def test_processes_that_share_a_workspace_keep_their_own_values():
    X, y = observations(11, 2)
    random = np.random.default_rng(0)
    forms = [float, gp.Fixed, gp.Learnt, lambda x: [x, 2 * x], lambda x: gp.Fixed([x, 2 * x])]
    for _ in range(200):
        variance, length, noise, mean = random.choice([0.5, 1.5], 4)
        kind = random.choice([gp.Matern12, gp.SquaredExponential])
        covariance = kind(variance=variance, length_scale=random.choice(forms)(length))
        covariance *= gp.Linear(variance=1, origin=random.integers(2), columns=random.integers(2))
        noises = np.full(11, noise)
        given = [noise, gp.Fixed(noise), noises][random.integers(3)]
        process = gp.GaussianProcess(covariance, noise_variance=given, mean=mean)
        value, gradient = process.log_marginal_likelihood(X, y, gradient=True)
        matrix = process.covariance_matrix(X) + np.diag(noises)
        assert_allclose(value, stats.multivariate_normal(cov=matrix).logpdf(y - mean))
        assert len(gradient) == len(process.hyperparameter_names(X))


def test_idle_workspaces_are_bounded():
    process = gp.GaussianProcess(SIMPLE, noise_variance=0.1)
    tracemalloc.start()
    for count in range(200, 260):
        process.log_marginal_likelihood(*observations(count, 1))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * 8 * 260**2


def test_threads_can_share_a_process():
    process = gp.GaussianProcess(SIMPLE, noise_variance=0.1)
    sets = [observations(150, 2, seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda data: process.log_marginal_likelihood(*data), sets))
    assert values == [process.log_marginal_likelihood(*data) for data in sets]


def test_jitter_is_relative_and_reported_once(caplog):
    x, y = np.array([0.0, 0, 1]), np.array([1.0, 1, 2])
    values = []
    for scale in (1, 1e6):
        for length in (2, 1):
            covariance = gp.SquaredExponential(variance=gp.Fixed(scale**2), length_scale=length)
            process = gp.GaussianProcess(covariance, noise_variance=0)
            value = process.log_marginal_likelihood(x, scale * y)
        values.append(value + 3 * np.log(scale))
    assert_allclose(values[0], values[1], rtol=1e-5)
    assert [record.args[0] for record in caplog.records] == pytest.approx([1e-10, 1e2])


def test_jitter_is_not_reported_at_probes_or_each_time_it_returns(caplog):
    x = np.linspace(0, 1, 23)
    covariance = gp.SquaredExponential(variance=gp.Fixed(1.25), length_scale=gp.Fixed(2.0))
    likelihood = gp.GaussianProcess(covariance, noise_variance=0.1).log_marginal_likelihood
    with quietly():
        likelihood(x, x, at=-60)
    assert not caplog.records
    for log_noise in (-60, 0, -60):
        likelihood(x, x, at=log_noise)
    assert len(caplog.records) == 1


def test_gradient_takes_one_matrix_of_memory():
    X, y = observations(600, 9)
    process = gp.GaussianProcess(gp.Matern52())
    tracemalloc.start()
    process.log_marginal_likelihood(X, y, gradient=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / (8 * 600**2) < 1.2


def test_too_many_points_are_refused_with_the_amount():
    with pytest.raises(MemoryError, match=r"2,000,000 points needs 32,000\.0 GB"):
        gp.GaussianProcess().fit(np.arange(2e6), np.arange(2e6))


def evaluate(covariance, X=((0, 1), (1, 2)), y=(1, 2), **options):
    return gp.GaussianProcess(covariance, **options).log_marginal_likelihood(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gp.Matern52(variance=-1), "variance must be positive"),
        (lambda: gp.Matern52(variance=[1, 2]), "a single number"),
        (lambda: gp.Matern52(variance=gp.Learnt(5, bounds=(0, 1))), "outside its bounds"),
        (lambda: gp.Learnt(bounds=(1, 1)), "use Fixed"),
        (lambda: gp.Learnt(prior=stats.norm()), "LogNormal"),
        (lambda: gp.Periodic(period=None), "period needs a value"),
        (lambda: gp.GaussianProcess(gp.Matern52), "must be a covariance function"),
        (lambda: evaluate(gp.Matern52(length_scale=[1, 2, 3])), "3 values.*2 columns"),
        (lambda: evaluate(gp.Matern52(columns=2)), "reads column 2"),
        (lambda: evaluate(SIMPLE, y=[1, 2, 3]), "each of the 2 points"),
        (lambda: evaluate(gp.Matern52(), y=[0, 1e-200]), "y varies by 1e-200"),
        (lambda: evaluate(SIMPLE, X=[], y=[]), "at least one point"),
        (lambda: evaluate(SIMPLE, noise_variance=[1, 2, 3]), "noise_variance must have one"),
        (lambda: evaluate(SIMPLE, noise_variance=-1.0), "must not be negative"),
        (lambda: evaluate(gp.Linear(variance=1e300), X=[1e9, 2e9]), "overflows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
