import ast
import fnmatch
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np

import fastmcmc as fm
from tools import api_reference

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {re.match(r"\w+", line)[0] for line in PROJECT["dependencies"]}
MODULES = [*(ROOT / "python").rglob("*.py"), *(ROOT / "src").rglob("*.py")]
OPTIONAL = [
    "arviz",
    "dask",
    "distributed",
    "jax",
    "matplotlib",
    "numba",
    "pandas",
    "sklearn",
    "torch",
    "xarray",
]


def test_every_folder_of_code_is_a_package():
    # Any other would work from a clone, and be missing from the wheel.
    folders = {path.parent for path in [*MODULES, *(ROOT / "src").rglob("*.pyx")]}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []


def test_the_sdist_takes_every_source_of_the_core():
    line = re.search(r"^recursive-include src (.*)", (ROOT / "MANIFEST.in").read_text(), re.M)
    patterns = [*line[1].split(), "*.py", "*.pyc", "*.so", ".*"]
    files = [path.name for path in (ROOT / "src" / "mcmc_core").rglob("*") if path.is_file()]
    assert [name for name in files if not any(fnmatch.fnmatch(name, p) for p in patterns)] == []


def imports_of(path):
    """Each dotted name as a list, from the bodies of functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_run_down_the_list_in_the_architecture():
    page = (ROOT / "docs" / "architecture.md").read_text()
    lines = re.search(r"python/fastmcmc/\n(.*?)src/mcmc_core/", page, re.DOTALL)[1].splitlines()
    order = [
        "__init__",
        *(name for x in lines for name in re.findall(r"\w+", x[2:].split("   ")[0])),
    ]
    package, upward = ROOT / "python" / "fastmcmc", []
    for path in package.rglob("*.py"):
        above = order[: order.index(path.relative_to(package).parts[0].removesuffix(".py"))]
        upward += [(path, x) for x in imports_of(path) if x[0] == "fastmcmc" and x[1] in above]
    assert upward == []
    core = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".py", ".pyx", ".pxi")]
    assert [path for path in core if re.search(r"(from|import) fastmcmc", path.read_text())] == []


def test_every_import_is_a_dependency():
    imported = {name[0] for path in MODULES for name in imports_of(path)}
    outside = imported - sys.stdlib_module_names - {"fastmcmc", "mcmc_core"}
    assert outside - {*OPTIONAL, "h5py"} == REQUIRED


def test_the_demo_needs_no_optional_package():
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({OPTIONAL}));"
        f"assert runpy.run_path({str(ROOT / 'examples' / 'eight_schools.py')!r})['result'].native"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "Converged" in finished.stdout


def test_the_cython_target_of_the_manual(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "installing.md").read_text()
    blocks = re.findall(r"^```(?:cython|py)\n(.*?)^```", page, flags=re.MULTILINE | re.DOTALL)
    for name, block in zip(["banana.pxd", "banana.pyx", "fit.py"], blocks, strict=True):
        (tmp_path / name).write_text(block)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "banana.pyx"]
    subprocess.run(command, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    result = runpy.run_path(str(tmp_path / "fit.py"))["result"]
    assert result.native and result.converged
    error = result.draws.mean(axis=(0, 1)) - [0, 0.5]
    assert np.all(np.abs(error) < 5 * fm.diagnostics.mcse(result.draws))  # 1e-6 false alarms


def test_public_names_have_docstrings():
    bare = [
        f"{module.__name__}.{name}"
        for module in api_reference.public_modules()
        for name, value in api_reference.public_names(module).items()
        if not api_reference.docstring(value)
    ]
    assert bare == []


def test_the_api_reference_is_current():
    is_current = api_reference.PAGE.read_text() == api_reference.render()
    assert is_current, "docs/api.md is out of date: run `make api`"
