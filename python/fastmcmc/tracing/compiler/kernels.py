"""The interpreter's kernels, by name."""

import functools
import importlib

from mcmc_core.program.control import kernel_address
from mcmc_core.program.elementwise import WIDTH  # doubles in a vector, and lanes in a wide program

VECTOR_BYTES = 8 * WIDTH


def _addresses(*modules: str) -> dict[str, int]:
    return {
        name: kernel_address(capsule)
        for module in modules
        for name, capsule in importlib.import_module(
            f"mcmc_core.program.{module}"
        ).__pyx_capi__.items()
    }


ELEMENTWISE = _addresses("elementwise", "functions")
KERNELS = ELEMENTWISE | _addresses("algebra", "control", "moves", "sums")


@functools.cache
def library_kernels() -> dict[str, int]:
    return _addresses("lapack")
