"""Prints the ratios to the peers: python -m bench [area ...], or `all`."""

import re
import subprocess
import sys
from pathlib import Path

from bench.timing import ENVIRONMENT

QUICK = ["sampling", "small_fits", "tracing"]


def all_areas():
    paths = sorted(Path(__file__).parent.glob("*.py"))
    studies = [path.stem for path in paths if re.search("(?m)^def main", path.read_text())]
    return ["features", *studies]


if __name__ == "__main__":
    for area in all_areas() if sys.argv[1:] == ["all"] else sys.argv[1:] or QUICK:
        print(f"== {area} ==", flush=True)
        subprocess.run([sys.executable, "-m", f"bench.{area}"], env=ENVIRONMENT, check=True)
