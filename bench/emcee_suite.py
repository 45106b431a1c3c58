"""Runs the tests in emcee's own wheel against the layer: python -m bench.emcee_suite [option ...]

None is left out. Options go to pytest.
"""

import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

# Fails the run if the tests should meet emcee itself.
CONFTEST = "import emcee\nassert emcee.__name__ == 'fastmcmc.emcee'\n"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        # A copy, so that pytest does not import the package around the tests.
        tests = Path(directory, "suite")
        source = distribution("emcee").locate_file("emcee/tests")
        shutil.copytree(source, tests, ignore=shutil.ignore_patterns("__pycache__"))
        (tests / "conftest.py").write_text(CONFTEST)
        command = [sys.executable, "-m", "fastmcmc.emcee", "-m", "pytest", "-q", *sys.argv[1:]]
        sys.exit(subprocess.run(command, cwd=directory).returncode)
