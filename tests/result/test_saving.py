import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import fastmcmc as fm
from fastmcmc.storage import archive, settings

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def normal(x):
    return -0.5 * x @ x


def through_file(result, folder):
    result.save(folder / "run.fmc")
    return fm.load(folder / "run.fmc")


def through_pickle(result, _):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("copy", [through_file, through_pickle])
def test_a_copy_has_everything(result, copy, tmp_path):
    loaded = copy(result, tmp_path)
    np.testing.assert_equal(dict(loaded), dict(result))
    np.testing.assert_equal(loaded.statistics, result.statistics)
    np.testing.assert_equal(loaded.warmup_draws, result.warmup_draws)
    assert loaded["k"].dtype == np.int64
    assert str(loaded.summary()) == str(result.summary())
    with np.printoptions(legacy="1.25"):  # in which a NumPy scalar prints as a float
        assert repr(loaded.kernel) == repr(result.kernel)
    assert list(settings.omissions([loaded.kernel, loaded.state])) == []


@pytest.mark.parametrize("copy", [through_file, through_pickle])
def test_a_users_proposal_is_left_out_and_asked_for(copy, tmp_path):
    kernel = fm.kernels.Metropolis(lambda x, rng: (x + rng.normal(size=2), 0.0))
    options = {"kernel": kernel, "warmup": 0, "seed": 1}
    loaded = copy(fm.sample(normal, [0, 1], draws=20, **options), tmp_path)
    with pytest.raises(ValueError, match=r"<lambda>.*kernel="):
        fm.sample(normal, resume=loaded, draws=40)
    with pytest.raises(ValueError, match=r"<lambda>.*kernel="):
        fm.sample(normal, [0, 1], kernel=loaded.kernel)
    np.testing.assert_array_equal(
        fm.sample(normal, resume=loaded, draws=40, kernel=kernel).draws,
        fm.sample(normal, [0, 1], draws=40, **options).draws,
    )


def test_draws_load_when_the_tuning_state_cannot(result, tmp_path, monkeypatch):
    result.save(tmp_path / "run.fmc")
    monkeypatch.setattr(settings, "our_classes", dict)
    loaded = fm.load(tmp_path / "run.fmc")
    np.testing.assert_array_equal(loaded.table, result.table)
    assert loaded.state is None and "could not be read" in loaded.notes[-1]


def test_damage_anywhere_is_refused_or_harmless(result, tmp_path):
    path, short = tmp_path / "run.fmc", replace(result, kernel=None, survey=None, state=None)
    short.save(path)
    whole, refused = path.read_bytes(), 0
    rng = np.random.default_rng(0)
    for place in [*range(0, 200, 5), *rng.integers(len(whole), size=60)]:
        path.write_bytes(whole[:place])
        with pytest.raises(fm.ArchiveError, match="damaged"):
            fm.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = fm.load(path)
        except fm.ArchiveError:
            refused += 1
        else:
            np.testing.assert_equal(dict(loaded), dict(result))
            np.testing.assert_equal(loaded.warmup_draws, result.warmup_draws)
    assert refused > 80


def test_other_versions_and_kinds_are_named(result, tmp_path):
    result.save(path := tmp_path / "run.fmc")
    path.write_bytes(path.read_bytes().replace(b'"version": 1', b'"version": 2', 1))
    with pytest.raises(fm.ArchiveError, match=r"version 2.*upgrade"):
        fm.load(path)
    archive.write_archive(path, {}, kind="optimizer")
    with pytest.raises(fm.ArchiveError, match="kind 'optimizer'"):
        fm.load(path)


def test_the_draws_are_where_the_manual_says(result, tmp_path):
    result.save(path := tmp_path / "run.fmc")
    header = json.loads(path.read_bytes()[:512])
    draws = np.fromfile(path, "<f8", header["body_size"] // 8, offset=512).reshape(150, 4, -1)
    np.testing.assert_array_equal(draws.transpose(1, 0, 2), result.table)
