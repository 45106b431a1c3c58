import emcee as original
import numpy as np
import pytest

from fastmcmc import emcee
from fastmcmc.emcee.backends import HDFBackend, hdf
from tests.emcee.test_sampler import START, make, normal, run

h5py = pytest.importorskip("h5py")


def with_blobs(x):
    return normal(x), 2 * x[0], x[1:]


DTYPE = [("double", float), ("rest", float, 2)]


@pytest.mark.parametrize(("first", "second"), [(emcee, original), (original, emcee)])
def test_each_library_resumes_the_file_of_the_other(first, second, tmp_path):
    def sampler(library):
        backend = library.backends.HDFBackend(tmp_path / "chain.h5")
        return make(with_blobs, library, backend=backend, blobs_dtype=DTYPE)

    state = sampler(first).run_mcmc(START, 6)
    later = sampler(second)
    np.testing.assert_equal(later.random_state, state.random_state)
    np.testing.assert_array_equal(later.get_last_sample().coords, state.coords)
    later.run_mcmc(None, 4)
    chain, blobs = sampler(first).get_chain(), sampler(first).get_blobs()
    assert chain.shape == (10, 12, 3)
    np.testing.assert_array_equal(blobs["rest"], chain[..., 1:])
    moved = np.diff(chain, axis=0, prepend=START[None]).any(axis=2)
    np.testing.assert_allclose(sampler(first).acceptance_fraction, moved.mean(axis=0))


def test_a_resumed_file_holds_the_uninterrupted_run(tmp_path):
    run(steps=15, backend=HDFBackend(tmp_path / "chain.h5"))
    resumed = run(steps=25, start=None, backend=HDFBackend(tmp_path / "chain.h5"))
    np.testing.assert_array_equal(resumed.get_chain(), run(steps=40).get_chain())


@pytest.mark.parametrize("thin", [1, 2, 7, 31, 100])
def test_thinned_reads_match_those_from_memory(thin, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf, "PIECE_BYTES", 3000)
    stores = None, HDFBackend(tmp_path / "chain.h5")
    memory, file = (run(with_blobs, steps=70, backend=b, blobs_dtype=DTYPE) for b in stores)
    for name in "chain", "log_prob", "blobs":
        options = {"name": name, "thin": thin, "discard": 3}
        np.testing.assert_array_equal(file.get_value(**options), memory.get_value(**options))


def stored(path):
    with h5py.File(path) as file:
        return file["mcmc"].attrs["iteration"]


def test_steps_are_buffered_but_never_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf, "FLUSH_SECONDS", 1e6)
    sampler = make(backend=HDFBackend(path := tmp_path / "chain.h5"))
    for step, state in enumerate(sampler.sample(START, iterations=100), 1):
        assert sampler.iteration == step
        if step == 20:
            assert stored(path) < 20
            np.testing.assert_array_equal(HDFBackend(path).get_chain()[19], state.coords)
        if step == 30:
            break
    assert stored(path) == 30
    monkeypatch.setattr(hdf, "FLUSH_SECONDS", 0)
    assert [stored(path) for _ in sampler.sample(state, iterations=3)] == [31, 32, 33]


def test_an_interrupt_leaves_every_finished_step_in_the_file(tmp_path):
    calls = []

    def function(x):
        calls.append(x)
        if len(calls) == 12 * 31 + 8:
            raise KeyboardInterrupt
        return normal(x)

    with pytest.raises(KeyboardInterrupt):
        run(function, backend=HDFBackend(tmp_path / "chain.h5"))
    assert stored(tmp_path / "chain.h5") == 30


@pytest.mark.parametrize("backend", emcee.backends.get_test_backends())
def test_reset_within_a_run_and_many_short_runs(backend):
    with backend() as store:
        sampler = make(backend=store)
        for step, _ in enumerate(sampler.sample(START, iterations=30), 1):
            if step == 10:
                sampler.reset()
        for _ in range(10):
            sampler.run_mcmc(None, 1)
        np.testing.assert_array_equal(sampler.get_chain(), run().get_chain(discard=10))


def test_files_that_do_not_fit_are_left_alone(tmp_path):
    run(steps=3, backend=HDFBackend(path := tmp_path / "chain.h5"))
    with pytest.raises(ValueError, match="the backend holds"):
        emcee.EnsembleSampler(14, 3, normal, backend=HDFBackend(path))
    with pytest.raises(ValueError, match="inconsistent use of blobs"):
        run(with_blobs, backend=HDFBackend(path), blobs_dtype=DTYPE)
    with pytest.raises(RuntimeError, match="read_only"):
        run(backend=HDFBackend(path, read_only=True))
    assert stored(path) == 3
    path.write_text("notes")
    with pytest.raises(OSError, match="signature"):
        make(backend=HDFBackend(path))
    assert path.read_text() == "notes"
