"""Gradients through the transforms, from the user, and from JAX and PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastmcmc as fm
from fastmcmc.kernels import NUTS
from fastmcmc.targets.frameworks import differentiated
from mcmc_core.targets.function import BatchTarget
from mcmc_core.transform import Transform, TransformedTarget

INF = np.inf
PIECES = {
    "free": [("free", 2, -INF, INF)],
    "above": [("above", 2, -3, INF)],
    "below": [("below", 2, -INF, 4)],
    "between": [("between", 3, -1, 5)],
    "ordered": [("free", 1, -INF, INF), ("increment", 3, -INF, INF)],
    "ordered above": [("above", 1, 2, INF), ("increment", 2, 2, INF)],
    "simplex of 2": [("simplex", 2, 0, 1)],
    "simplexes": [("simplex", 5, 0, 1), ("simplex", 3, 0, 1)],
}
PIECES["all"] = [piece for pieces in PIECES.values() for piece in pieces]

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def differences(function, x):
    return np.array([(function(x + h) - function(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))])


@pytest.mark.parametrize("name", PIECES)
def test_gradients_and_jacobians_of_transforms(name):
    transform, rng = Transform(PIECES[name]), np.random.default_rng(0)
    weights = rng.normal(size=transform.size)
    inner = BatchTarget(
        lambda x: np.sin(x @ weights)[:, None],
        transform.size,
        gradients=lambda x: np.outer(np.cos(x @ weights), weights),
    )
    target = TransformedTarget(inner, transform)
    ends = np.cumsum([size for _, size, _, _ in PIECES[name]]) - 1
    implied = ends[[kind == "simplex" for kind, *_ in PIECES[name]]]
    points = rng.normal(size=(10, transform.dimension))
    for u, gradient in zip(points, target(points, gradient=True)[1], strict=True):
        expected = differences(lambda u: target(u[None])[0, len(u)], u)
        assert_allclose(gradient, expected, atol=1e-6)
        jacobian = differences(lambda u: transform.constrain(u[None])[0][0], u)
        volume = np.linalg.slogdet(np.delete(jacobian, implied, axis=1))[1]
        assert_allclose(transform.constrain(u[None])[1], volume, atol=1e-6)


def log_prob(p):
    return -0.5 * np.sum((p["b"] / 1e-4) ** 2) + 2 * np.log(p["s"]) - p["s"]


def gradient(p):
    return {"b": -p["b"] / 1e-8, "s": 2 / p["s"] - 1}


def run(function=log_prob, **options):
    start = {"b": np.zeros(50), "s": 3.0}
    common = {"bounds": {"s": (0, None)}, "kernel": NUTS(), "seed": 0, "warmup": 0, "draws": 1}
    return fm.sample(function, start, **common | options)


def test_a_right_gradient_is_used():
    result = run(gradient=gradient, warmup=None, draws=None, target_ess=400)
    assert result.converged
    assert abs(result["s"].mean() - 3) < 5 * fm.diagnostics.mcse(result["s"])


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [("b", 2, r"b\[0\]"), ("b", -1, r"b\[0\]"), ("b", 0, r"b\[0\]"), ("s", 1.2, r"s \(on its")],
)
def test_a_wrong_gradient_is_refused_even_at_the_mode(name, factor, message):
    def wrong(p):
        return gradient(p) | {name: factor * gradient(p)[name]}

    with pytest.raises(ValueError, match=f"does not match.*slope along {message}"):
        run(gradient=wrong)


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_single_precision_are_no_mismatch(seed):
    rng = np.random.default_rng(seed)
    run(lambda p: log_prob(p) + 1e-3 * rng.normal(), gradient=gradient)
    run(lambda p: np.float32(log_prob(p) + 10.0**seed), gradient=gradient)


def test_a_nan_gradient_at_the_start_is_an_error():
    def steep(x):
        return np.cbrt(x[0]) - np.sum(x**2)

    message = r"respect to x\[0\] is (nan|inf) at the starting point x\[0\]=0.0"
    with pytest.raises(ValueError, match=message):
        fm.sample(steep, [0.0, 0.0], gradient=lambda x: x * np.nan)
    with pytest.raises(ValueError, match=message):
        fm.sample(steep, [0.0, 0.0], kernel=NUTS())
    assert fm.sample(steep, [0.0, 0.0], seed=0).converged  # no gradient was asked for


def test_an_unknown_framework_is_refused():
    with pytest.raises(ValueError, match='"jax" or "torch"'):
        run(gradient="tensorflow")
    with pytest.raises(TypeError, match="gradient must be a function"):
        run(gradient=True)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_a_framework(framework, vectorized):
    library = pytest.importorskip({"jax": "jax.numpy"}.get(framework, framework))

    def model(p, mean):
        value = -0.5 * ((p["b"] - mean) ** 2).sum(-1) + 2 * library.log(p["s"]) - p["s"]
        return value, {"twice": 2 * p["s"]}

    result = fm.sample(
        model,
        {"b": np.zeros(2), "s": 1.0},
        args=(5.0,),
        bounds={"s": (0, None)},
        gradient=framework,
        vectorized=vectorized,
        kernel=NUTS(),
        target_ess=300,
        chains=4,
        seed=0,
    )
    assert result.converged
    assert_allclose(result.draws.mean(axis=(0, 1)), [5, 5, 3], atol=0.5)
    assert_allclose(result["twice"], 2 * result["s"], rtol=1e-6)


@pytest.mark.parametrize("count", [1, 8, 21])
def test_jax_takes_any_number_of_points_and_only_their_branches(count):
    jax = pytest.importorskip("jax")

    def kinked(x):
        return jax.lax.cond(x[0] > 0, lambda: jax.numpy.sqrt(x[0]), lambda: x[0]) - x[1] ** 2

    points = np.random.default_rng(count).normal(size=(count, 2))
    value, gradient, _ = differentiated(kinked, "jax", (), {}, vectorized=False)
    x, y = points.T
    root = np.sqrt(abs(x))
    assert_allclose(value(points), np.where(x > 0, root, x) - y**2, atol=1e-5)
    assert_allclose(gradient(points).T, [np.where(x > 0, 0.5 / root, 1), -2 * y], rtol=1e-5)


@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_a_framework_gives_integers_no_slope(framework):
    pytest.importorskip(framework)
    _, gradient, _ = differentiated(lambda p: p["k"] * p["x"] ** 2, framework, (), {}, True)
    slopes = gradient({"k": np.array([2, 3]), "x": np.array([1.0, 2.0])})
    assert_allclose([slopes["k"], slopes["x"]], [[0, 0], [4, 12]])


@pytest.mark.parametrize("axis", [None, 0])
def test_a_vectorized_jax_function_must_keep_its_points_apart(axis):
    pytest.importorskip("jax")
    value, _, _ = differentiated(lambda x: x.sum(axis), "jax", (), {}, vectorized=True)
    with pytest.raises(ValueError, match="a row for each of the 8 points"):
        value(np.ones((4, 10)))
