import errno
import json
import math
import os
import zipfile

import numpy as np
import pytest

from fastmcmc.parameters.layout import Layout
from fastmcmc.storage import archive
from fastmcmc.storage.archive import ArchiveError, read_archive, write_archive

CLASSES = {"Layout": Layout}


@pytest.fixture
def path(tmp_path):
    write_archive(
        tmp_path / "run", {"x": np.arange(5.0), "y": np.array(["a"]), "note": "old"}, kind="test"
    )
    return tmp_path / "run"


def test_values_keep_their_types(path):
    tree = {
        "plain": [None, True, 1, 1.0, -0.0, 0.1, "é\ud800", math.inf, -math.inf, math.nan],
        "large": (2**128 + 1, -(2**53) - 1, ()),
        "keys": {1: "a", (2, "b"): {"array": "not one"}},
        "layout": Layout({"beta": (2, 3)}, True, frozenset({"beta"})),
    }
    write_archive(path, tree, kind="test", classes=CLASSES)
    assert repr(read_archive(path, kind="test", classes=CLASSES)) == repr(tree)


def test_arrays_keep_their_dtypes_and_shapes(path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid.T, grid[::2, ::-1], np.array(3), np.empty((0, 2)), np.array(["a", "bc"])]
    arrays += [np.array([2**64 - 1], np.uint64), grid > 3, grid.astype(">f4"), np.eye(40)[::-1].T]
    write_archive(path, arrays, kind="test")
    for read, written in zip(read_archive(path, kind="test"), arrays, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)
        assert read.flags.writeable


@pytest.mark.parametrize("value", [print, np.array([None]), np.ma.array([1.0]), Layout({})])
def test_other_values_are_refused_by_place(path, value):
    with pytest.raises(TypeError, match=r"cannot save test\['a'\]\[1\]"):
        write_archive(path, {"a": [0, value]}, kind="test")
    assert read_archive(path, kind="test")["note"] == "old"


def test_only_listed_classes_are_built(path):
    write_archive(path, Layout({}), kind="test", classes=CLASSES)
    with pytest.raises(ArchiveError, match="'Layout', which this fastmcmc does not know"):
        read_archive(path, kind="test")


def test_other_kinds_and_newer_versions_are_named(path):
    with pytest.raises(ArchiveError, match="kind 'test', but 'other' was expected"):
        read_archive(path, kind="other")
    with zipfile.ZipFile(path, "w") as file:
        index = {"format": "fastmcmc", "version": archive.VERSION + 1}
        file.writestr("index.json", json.dumps(index))
    with pytest.raises(ArchiveError, match="upgrade"):
        read_archive(path, kind="test")


def test_damage_never_gives_other_values(path):
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i])
        with pytest.raises(ArchiveError, match="damaged"):
            read_archive(path, kind="test")
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :])
        try:
            tree = read_archive(path, kind="test")
        except ArchiveError:
            continue
        assert (*tree["x"], *tree["y"], tree["note"]) == (0, 1, 2, 3, 4, "a", "old")


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*unchanged") as caught:
        write_archive(path, "new", kind="test")
    assert caught.value.errno == errno.ENOSPC
    assert read_archive(path, kind="test")["note"] == "old"
    assert list(path.parent.iterdir()) == [path]


def test_links_and_permissions_survive(path):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o600)
    write_archive(link, "new", kind="test")
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert read_archive(path, kind="test") == "new"


def test_bad_places_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot save to .*missing"):
        write_archive(tmp_path / "missing" / "run", 1, kind="test")
    with pytest.raises(OSError, match="it is a folder"):
        write_archive(tmp_path, 1, kind="test")
