"""Every example runs and prints its finding. Each textbook one also saves a picture."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# MPI scripts need mpiexec. The underscore keeps "empirical" from being taken for one.
SCRIPTS = [path for path in sorted(EXAMPLES.rglob("*.py")) if "_mpi" not in f"_{path.stem}"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    plt.switch_backend("agg")
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        plt.close("all")
    assert capsys.readouterr().out.strip()
    if script.parent.name == "textbook":
        (picture,) = tmp_path.glob("*.png")
        assert plt.imread(picture)[..., :3].std() > 0
