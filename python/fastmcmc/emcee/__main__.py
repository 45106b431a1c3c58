"""Runs a program with `import emcee` resolving to this package."""

import os
import runpy
import sys

from fastmcmc.emcee import alias

USAGE = "usage: python -m fastmcmc.emcee (script.py | -m module) [argument ...]"


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(USAGE)
    if is_module:
        alias()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        # Python put the working directory first, where a script expects its own.
        sys.path[: not sys.flags.safe_path] = [os.path.dirname(os.path.realpath(sys.argv[0]))]
        alias()
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(f"there is no file {sys.argv[0]!r}\n{USAGE}")


if __name__ == "__main__":
    main(sys.argv[1:])
