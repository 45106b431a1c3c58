"""Prints the ratios to the peers: python -m bench [area ...], or `all`."""

import os
import re
import subprocess
import sys
from pathlib import Path

QUICK = ["sampling", "tracing", "diagnostics", "finite", "gibbs"]
# Peers get one BLAS thread, as the project does, and the BLAS kernels that suit the processor.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
} | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def all_areas():
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in paths if re.search("^def main", path.read_text(), re.MULTILINE)]


if __name__ == "__main__":
    for area in all_areas() if sys.argv[1:] == ["all"] else sys.argv[1:] or QUICK:
        print(f"== {area} ==", flush=True)
        subprocess.run([sys.executable, "-m", f"bench.{area}"], env=ENVIRONMENT, check=True)
