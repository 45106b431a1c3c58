"""The interpreter's kernels, by name."""

import functools
import importlib

from mcmc_core.program import algebra, control, elementwise, moves, sums

WIDTH: int = elementwise.WIDTH  # doubles in a vector, and so lanes in a wide program
VECTOR_BYTES = 8 * WIDTH


def _addresses(*modules: object) -> dict[str, int]:
    return {
        name: control.kernel_address(capsule)
        for module in modules
        for name, capsule in vars(module)["__pyx_capi__"].items()
    }


ELEMENTWISE = _addresses(elementwise)
KERNELS = ELEMENTWISE | _addresses(algebra, control, moves, sums)


@functools.cache
def library_kernels() -> dict[str, int]:
    return _addresses(importlib.import_module("mcmc_core.program.lapack"))
