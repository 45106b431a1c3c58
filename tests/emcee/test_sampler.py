import pickle
import time
from multiprocessing.pool import ThreadPool

import emcee as original
import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc import emcee
from fastmcmc.emcee import density

START = np.random.default_rng(0).normal(size=(12, 3))


def normal(x, centre=0.0, *, scale=1.0):
    return -0.5 * np.sum(((x - centre) / scale) ** 2)


def make(function=normal, library=emcee, **options):
    np.random.seed(3)
    return library.EnsembleSampler(*START.shape, function, **options)


def run(function=normal, steps=40, start=START, **options):
    sampler = make(function, **options)
    sampler.run_mcmc(start, steps)
    return sampler


class Serial:
    map = map


class CountingPool:
    calls = 0

    def map(self, function, points):
        self.calls += 1
        return [pickle.loads(pickle.dumps(function))(x) for x in points]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"args": (0.0,), "kwargs": {"scale": 1.0}},
        {"pool": CountingPool()},
        {"function": lambda x: -0.5 * np.sum(x**2, axis=1), "vectorize": True},
        {"function": lambda x: np.array([normal(x)])},
        {
            "function": lambda p: normal(p["a"]) + normal(p["b"]),
            "parameter_names": {"a": 0, "b": [1, 2]},
        },
        {"start": START.tolist()},
        {"start": np.asfortranarray(START)},
    ],
)
def test_every_way_to_call_gives_the_same_chain(options, native):
    expected, sampler = run(), run(native=native, **options)
    assert sampler.native == native
    np.testing.assert_array_equal(sampler.get_chain(), expected.get_chain())
    np.testing.assert_allclose(sampler.get_log_prob(), expected.get_log_prob())


@pytest.mark.parametrize("moves", [None, [emcee.moves.DEMove(), emcee.moves.GaussianMove(0.3)]])
def test_a_state_or_a_pickle_continues_the_run_exactly(moves):
    whole, first = run(moves=moves), make(moves=moves)
    states = list(first.sample(START, iterations=15))
    np.testing.assert_array_equal([state.coords for state in states], whole.get_chain()[:15])
    np.testing.assert_equal(states[-1].random_state, first.random_state)
    last = make(moves=moves).run_mcmc(states[6], 33)
    np.testing.assert_array_equal(last.coords, whole.get_chain()[-1])
    twin = pickle.loads(pickle.dumps(first))
    twin.run_mcmc(None, 25)
    np.testing.assert_array_equal(twin.get_chain(), whole.get_chain())
    np.testing.assert_array_equal(twin.acceptance_fraction, whole.acceptance_fraction)


def test_thinning_and_acceptance():
    whole, thinned = run(steps=60), make()
    thinned.run_mcmc(START, 20, thin_by=3)
    np.testing.assert_array_equal(thinned.get_chain(), whole.get_chain(thin=3))
    moved = np.diff(whole.get_chain(), axis=0, prepend=START[None]).any(axis=2)
    np.testing.assert_allclose(whole.acceptance_fraction, moved.mean(axis=0))
    np.testing.assert_allclose(thinned.acceptance_fraction, moved[2::3].mean(axis=0))


def test_old_spellings():
    with pytest.warns(DeprecationWarning, match="threads"):
        sampler = make(threads=4)
    position, log_prob, random_state = sampler.run_mcmc(START, 5)
    sampler.reset()
    with pytest.warns(DeprecationWarning):
        sampler.run_mcmc(position, 12, log_prob0=log_prob, rstate0=random_state, thin=3)
        assert sampler.flatchain.shape == (48, 3) and sampler.lnprobability.shape == (12, 4)
        np.testing.assert_array_equal(sampler.chain[:, -1], run(steps=17).get_chain()[-1])


def walled(x):
    return (-np.inf, None) if x[0] < -1 else (normal(x), x[0] * 2, 3)


@pytest.mark.parametrize("options", [{}, {"native": False}, {"native": False, "pool": Serial()}])
@pytest.mark.parametrize("moves", [None, emcee.moves.GaussianMove(0.5)])
@pytest.mark.parametrize(
    ("function", "dtype", "is_traced"),
    [
        (lambda x: (normal(x), x[0]), None, True),
        (lambda x: np.array([normal(x), x[0], x[2]]), None, True),
        (lambda x: (normal(x), x[0], x[1] > 0), None, True),
        (lambda x: (normal(x), np.outer(x, x[:2])), None, True),
        (lambda x: (normal(x), x[:2], 7), [("head", float, 2), ("count", int)], True),
        (lambda x: (normal(x), "up" if x[0] > 0 else "down"), None, False),
        (lambda x: (normal(x), {"first": x[0]}), None, False),
    ],
)
def test_blobs_are_those_of_emcee(function, dtype, is_traced, moves, options):
    sampler = run(function, blobs_dtype=dtype, moves=moves, **options)
    assert sampler.native == (is_traced and not options), sampler.reason
    oracle = make(function, original, blobs_dtype=dtype)
    expected = oracle.compute_log_prob(sampler.get_chain(flat=True))[1]
    np.testing.assert_array_equal(sampler.get_blobs(flat=True), expected, strict=True)


@pytest.mark.parametrize("native", [True, False])
def test_walkers_may_start_outside_with_placeholder_blobs(native):
    assert (START[:, 0] < -1).any()
    sampler = run(walled, steps=200, native=native)
    chain, blobs = sampler.get_chain(), sampler.get_blobs()
    inside = np.isfinite(sampler.get_log_prob())
    assert inside[-1].all() and np.isnan(blobs[~inside]).all()
    np.testing.assert_array_equal(blobs[inside, 0], 2 * chain[inside, 0])


def assert_values_follow(state, function):
    np.testing.assert_allclose(state.log_prob, [function(x) for x in state.coords])


@pytest.mark.parametrize("moves", [None, emcee.moves.GaussianMove(0.5)])
def test_data_changed_between_steps_and_runs(moves):
    centre, settings = np.zeros(3), {"offset": 0.0}

    def function(x):
        return normal(x, centre) + settings["offset"]

    sampler = make(function, moves=moves)
    for step, state in enumerate(sampler.sample(START, iterations=400)):
        assert_values_follow(state, function)
        if step == 100 or 150 < step < 170:
            settings["offset"] -= 1000
            centre[0] += 0.1
    assert sampler.native
    centre[1] = 10
    assert_values_follow(sampler.run_mcmc(None, 1), function)
    assert abs(sampler.run_mcmc(None, 500).coords[:, 1].mean() - 10) < 2


@pytest.mark.parametrize("native", [True, False])
def test_arguments_moves_and_state_changed_between_steps(native):
    move = emcee.moves.DEMove()
    sampler = make(args=[0.0], moves=move, native=native)
    steps = sampler.sample(START, iterations=400)
    state = next(steps)
    state.coords += 50
    move.gamma0 = 0
    sampler.log_prob_fn.args[0] = 50.0
    np.testing.assert_array_equal(next(steps).coords, state.coords)
    move.gamma0 = None
    assert_values_follow(list(steps)[-1], lambda x: normal(x, 50))


def test_a_function_that_always_changes_is_seldom_traced(monkeypatch):
    traces, trace, heat = [], density.trace_model, [1.0]
    monkeypatch.setattr(density, "trace_model", lambda *args: traces.append(1) or trace(*args))
    for state in make(lambda x: normal(x) / heat[0]).sample(START, iterations=300):
        assert_values_follow(state, lambda x: normal(x) / heat[0])
        heat[0] *= 1.01
    assert len(traces) < 5


def test_a_branch_that_cannot_be_traced_changes_no_draw():
    seen = []

    def function(x):
        if x[0] > 2.8:
            seen.append(x[0])
        return normal(x)

    sampler = run(function, steps=300)
    assert seen and not sampler.native and "test_sampler.py" in sampler.reason
    np.testing.assert_array_equal(sampler.get_chain(), run(steps=300).get_chain())
    with pytest.raises(fm.NativeFailure):
        run(function, steps=300, native=True)


@pytest.mark.parametrize("backend", emcee.backends.get_test_backends())
def test_a_wrong_program_is_discarded_with_its_draws(backend, monkeypatch):
    """The trace is of another function, which differs only where the walkers go later."""
    trace = density.trace_model

    def function(x):
        return normal(x, 30.0)

    def wrong(model, point, extras):
        other = type(model)(lambda x: function(x) + np.maximum(x[0] - 20, 0), model.layout)
        traced = trace(other, point, extras)
        traced._checker._model = model
        return traced

    expected = run(function, steps=500, native=False)
    monkeypatch.setattr(density, "trace_model", wrong)
    with backend() as store:
        sampler = run(function, steps=500, backend=store)
        assert "its trace" in sampler.reason and sampler.reason.startswith(__file__)
        np.testing.assert_array_equal(sampler.get_chain(), expected.get_chain())
        np.testing.assert_array_equal(sampler.acceptance_fraction, expected.acceptance_fraction)
    with pytest.warns(RuntimeWarning, match="discard the steps so far"):
        assert len(list(make(function).sample(START, iterations=500))) == 500


def test_a_batch_function_that_mixes_its_points_is_not_traced():
    sampler = run(lambda x: -0.5 * np.sum((x - x.mean()) ** 2, axis=1), steps=2, vectorize=True)
    assert not sampler.native and "batch" in sampler.reason


def test_an_untraceable_function_is_called_as_often_as_by_emcee():
    calls = []
    run(lambda x: calls.append(x) or normal(x), steps=10)
    assert len(calls) == 11 * len(START)


def test_the_pool_is_used_only_where_it_is_faster(monkeypatch):
    pool = CountingPool()
    run(pool=pool)
    assert pool.calls == 1  # for the starting positions
    with ThreadPool(2) as threads:
        sampler = run(lambda x: time.sleep(0) or normal(x), pool=threads)
    np.testing.assert_array_equal(sampler.get_chain(), run().get_chain())
    monkeypatch.setattr(density, "timed", lambda call, _: 1.0 if hasattr(call, "lanes") else 0.1)
    assert run(pool=pool).reason == "the pool is faster" and pool.calls > 80


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize(
    ("outcome", "error", "message"),
    [
        (lambda: np.nan, ValueError, "returned NaN"),
        (lambda: np.inf, ValueError, r"returned \+inf"),
        (lambda: [][0], IndexError, "raised by the function at x"),
        (lambda: None, TypeError, "must return a log-probability"),
    ],
)
def test_steps_before_an_error_are_kept(outcome, error, message, native):
    sampler = make(lambda x: outcome() if x[0] > 4 else normal(x), native=native)
    with pytest.raises(error, match=message):
        sampler.run_mcmc(START, 10_000)
    np.testing.assert_array_equal(sampler.get_chain(), run(steps=sampler.iteration).get_chain())


def test_bad_starts_and_improper_posteriors():
    for start, message in [
        (START.T, "shape"),
        (np.ones_like(START), "condition number"),
        (START * np.nan, "parameter value was NaN"),
        (None, "no step has been taken"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(start=start)
    with pytest.raises(ValueError, match="improper"):
        run(lambda x: 0.0, steps=100_000)


def test_overridden_methods_are_called():
    class Shifted(emcee.EnsembleSampler):
        def compute_log_prob(self, coords):
            return super().compute_log_prob(coords)[0] + 5, None

    class Counting(emcee.backends.Backend):
        saved = 0

        def save_step(self, state, accepted):
            self.saved += 1
            super().save_step(state, accepted)

    sampler = Shifted(12, 3, normal, backend=Counting())
    assert_values_follow(sampler.run_mcmc(START, 9), lambda x: normal(x) + 5)
    assert sampler.backend.saved == sampler.iteration == 9


def test_autocorrelation_matches_emcee():
    chain = run(steps=700).get_chain() * [1, 1e-9, 1e9]
    for x, options in [
        (chain, {}),
        (chain[:, 0], {"has_walkers": False}),
        (chain[:, 0, 0], {"c": 3}),
    ]:
        expected = original.autocorr.integrated_time(x, tol=0, **options)
        np.testing.assert_allclose(emcee.autocorr.integrated_time(x, tol=0, **options), expected)
    with pytest.raises(emcee.autocorr.AutocorrError) as caught:
        emcee.autocorr.integrated_time(chain)
    assert pickle.loads(pickle.dumps(caught.value)).tau.shape == (3,)


@pytest.mark.parametrize("moves", [None, emcee.moves.GaussianMove(0.5)])
def test_walkers_follow_a_python_function_that_changed(moves):
    """Under emcee they keep the old, higher values and never move again."""
    centre = np.zeros(3)
    sampler = run(lambda x: normal(x, centre), native=False, moves=moves)
    centre[0] = 30
    assert abs(sampler.run_mcmc(None, 600).coords[:, 0].mean() - 30) < 2


def test_a_noisy_function_keeps_its_values():
    sampler = make(lambda x: normal(x) + np.random.randn())
    state = sampler.run_mcmc(emcee.State(START, np.full(12, 100.0)), 50)
    assert (state.log_prob == 100).all()


def test_thinned_python_blobs_do_not_pile_up():
    sampler = make(lambda x: (normal(x), x[0]), native=False)
    sampler.run_mcmc(START, 4, thin_by=10)
    np.testing.assert_array_equal(sampler.get_blobs(), run().get_chain(thin=10)[..., 0])
    assert len(sampler._density._python._kept) == len(START)


def test_large_data_are_not_compared_at_every_step():
    table = np.ones(4_000_000)
    sampler = make(lambda x: normal(x) * table[7])
    list(sampler.sample(START, iterations=20))
    assert not sampler.native
    sampler.run_mcmc(None, 100_000, store=False)
    assert sampler.native


def test_long_double_positions_keep_their_precision():
    centre = np.longdouble(1) + 3 * np.finfo(np.longdouble).eps
    scale = 200 * np.finfo(np.longdouble).eps
    state = make(args=[centre], kwargs={"scale": scale}).run_mcmc(centre + scale * START, 100)
    assert 0.4 < np.std((state.coords - centre) / scale) < 2


@pytest.mark.parametrize("options", [{}, {"native": False}, {"native": False, "pool": Serial()}])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: normal(x) if x[0] > 3 else (normal(x), 1.0),
        lambda x: (normal(x), 1.0) if x[0] > 3 else normal(x),
        lambda x: (normal(x), x) if x[0] > 3 else (normal(x), x[:2]),
    ],
)
def test_blobs_that_come_go_or_change_shape_are_refused(function, options):
    with pytest.raises(ValueError, match=r"blobs"):
        run(function, steps=5000, **options)
