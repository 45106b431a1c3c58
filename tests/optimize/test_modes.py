import itertools
import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

import fastmcmc as fm

find_modes = fm.optimize.find_modes
CENTRES = np.array([[0.0, 0.0, 0.0], [30.0, -20.0, 5.0], [-25.0, 25.0, -30.0]])
WEIGHTS = np.array([0.2, 0.5, 0.3])
COVARIANCES = np.array([0.1 * np.eye(3), np.eye(3) + 0.9, np.diag([4.0, 1.0, 2.0])])
PRECISIONS = np.linalg.inv(COVARIANCES)
CONSTANTS = np.log(WEIGHTS) - np.linalg.slogdet(2 * np.pi * COVARIANCES)[1] / 2


def three(x):
    terms = [
        CONSTANTS[k] - (x - CENTRES[k]) @ PRECISIONS[k] @ (x - CENTRES[k]) / 2 for k in range(3)
    ]
    return np.logaddexp(np.logaddexp(terms[0], terms[1]), terms[2])


def himmelblau(x):
    return -((x[0] ** 2 + x[1] - 11) ** 2) - (x[0] + x[1] ** 2 - 7) ** 2


@pytest.mark.parametrize("native", [True, False])
def test_a_gaussian_mixture_is_recovered(native):
    found = find_modes(three, np.ones(3), bounds=[(-50, 50)] * 3, native=native, seed=0)
    assert found.success and found.starts == 64
    np.testing.assert_allclose([mode.x for mode in found.modes], CENTRES, atol=1e-5)
    np.testing.assert_allclose([mode.hess for mode in found.modes], PRECISIONS, atol=1e-5)
    np.testing.assert_allclose([mode.hess_inv for mode in found.modes], COVARIANCES, atol=1e-5)
    np.testing.assert_allclose(found.weights, WEIGHTS, rtol=1e-5)
    assert abs(found.log_evidence) < 1e-5 and not any(mode.repaired for mode in found.modes)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(found)).average(), WEIGHTS @ CENTRES, atol=1e-3
    )


@pytest.mark.parametrize(
    "method", [None, "L-BFGS-B", "BFGS", "CG", "TNC", "SLSQP", "Nelder-Mead", "Powell"]
)
def test_himmelblaus_four_modes_by_any_method(method):
    found = find_modes(himmelblau, bounds=[(-6, 6)] * 2, method=method, starts=24, seed=1)
    assert len(found.modes) == 4 and sum(mode.starts for mode in found.modes) == 24
    assert min(mode.fun for mode in found.modes) > -1e-8


@pytest.mark.parametrize(
    "options", [{}, {"native": False}, {"gradient": lambda x: -optimize.rosen_der(x)}]
)
def test_rosenbrocks_valley_is_one_mode_with_its_own_hessian(options):
    def valley(x):
        return -np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    (mode,) = find_modes(valley, [-1.2, 1, 0], starts=12, seed=0, **options).modes
    np.testing.assert_allclose(mode.x, 1, atol=1e-4)
    np.testing.assert_allclose(mode.hess, optimize.rosen_hess(np.ones(3)), atol=0.2)


@pytest.mark.parametrize("native", [True, False])
def test_a_mode_on_a_bound_has_the_truncated_mass(native):
    def cut(x):
        return -0.5 * (x[0] + 1) ** 2 - 0.5 * (x[1] - x[0]) ** 2

    found = find_modes(cut, [3, 3], bounds=[(0, None), (None, None)], native=native, seed=0)
    assert len(found.modes) == 1 and found.x[0] == 0 and abs(found.x[1]) < 1e-6
    assert found.log_evidence == pytest.approx(np.log(2 * np.pi * stats.norm.sf(1)), abs=1e-4)


def test_a_box_written_with_if_is_searched():
    def boxed(x):
        if not 0 < x[0] < 1000:
            return -np.inf
        return np.logaddexp(-1e4 * (x[0] - 1) ** 2, -1e4 * (x[0] - 900) ** 2)

    assert sorted(round(mode.x[0]) for mode in find_modes(boxed, 1.1, seed=0).modes) == [1, 900]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    "log_prob",
    [
        lambda x: -((x[0] + x[1]) ** 2),
        lambda x: -(x[0] ** 2),
        lambda x: -50 * (np.sqrt(x[0] ** 2 + x[1] ** 2) - 5) ** 2,
        lambda x: -np.abs(x[0] - 1) - np.abs(x[1]),
    ],
    ids=["ridge", "flat", "ring", "kink"],
)
def test_a_hessian_that_is_no_use_is_repaired(log_prob, native):
    (mode,) = find_modes(log_prob, [2.0, 1.0], native=native, starts=12, seed=0).modes
    assert mode.repaired and mode.fun > -1e-3
    np.linalg.cholesky(mode.hess)


def test_a_saddle_is_no_mode():
    found = find_modes(lambda x: -(x @ x) / 50 - (x[0] * x[1] - 9) ** 2, [0, 0], starts=1)
    assert found.fun > -0.4 and found.starts == 1


def test_an_unbounded_density_is_no_success():
    found = find_modes(lambda x: x[0] - x[1] ** 2, [0, 1], starts=4, seed=0)
    assert not found.success and "unbounded" in found.message


def test_a_pole_on_a_bound_is_no_success():
    found = find_modes(lambda x: stats.beta.logpdf(x[0], 0.5, 0.5), 0.3, bounds=[(0, 1)], starts=4)
    assert not found.success and "unbounded" in found.message


def test_starts_where_the_function_fails_are_dropped():
    def fragile(x):
        if x[0] > 3:
            raise FloatingPointError
        return np.inf if x[0] < -3 else -(x[0] ** 2)

    found = find_modes(fragile, [1.0], bounds=[(-100, 100)], native=False, seed=0)
    assert len(found.modes) == 1 and abs(found.x[0]) < 1e-6


@pytest.mark.parametrize("native", [True, False])
def test_every_local_maximum_of_a_spin_glass(native):
    size, rng = 8, np.random.default_rng(3)
    couplings, fields = np.triu(rng.standard_normal((size, size)), 1), rng.standard_normal(size) / 3

    def log_prob(x):
        return (2 * x - 1) @ couplings @ (2 * x - 1) + fields @ x

    states = np.array(list(itertools.product([0, 1], repeat=size)))
    maxima = {
        tuple(state)
        for state in states
        if all(log_prob(state) > log_prob(state ^ flip) for flip in np.eye(size, dtype=int))
    }
    found = find_modes(
        log_prob, np.zeros(size), bounds=fm.Integer(0, 1), starts=300, native=native, seed=0
    )
    assert len(maxima) > 2 and {tuple(mode.x) for mode in found.modes} == maxima
    assert found.x.dtype == np.int64


def test_integer_modes_are_weighted_by_their_mass_not_their_height():
    def log_prob(p):
        poissons = p["k"] * np.log([5, 400]) - np.array([5, 400]) - special.gammaln(p["k"] + 1)
        return special.logsumexp(poissons + np.log([0.3, 0.7])) - 2 * (p["x"] - 1) ** 2

    found = find_modes(log_prob, {"k": 0, "x": 0.0}, bounds={"k": fm.Integer(0, None)}, seed=0)
    np.testing.assert_allclose(found.weights, [0.3, 0.7], atol=1e-3)
    assert found.average(lambda p: p["k"] > 100) == pytest.approx(0.7, abs=1e-3)
    assert found.average()["x"] == pytest.approx(1)
    assert found.log_evidence == pytest.approx(np.log(np.pi / 2) / 2, abs=1e-3)


def test_a_seed_fixes_the_search():
    one, two = (find_modes(himmelblau, [0, 0], seed=np.random.SeedSequence(5)) for _ in range(2))
    assert one.nfev == two.nfev and (one.weights == two.weights).all()


def test_bad_input():
    with pytest.raises(ValueError, match="method must be"):
        find_modes(himmelblau, [0, 0], method="newton")
    with pytest.raises(ValueError, match="choice of coordinates"):
        find_modes(himmelblau, [0.5, 0.5], bounds=fm.Simplex())
    with pytest.raises(ValueError, match="starts must be at least 1"):
        find_modes(himmelblau, [0, 0], starts=0)
