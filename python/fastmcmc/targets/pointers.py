"""Targets that call a C function."""

import ctypes
import re
from typing import Any

from scipy import LowLevelCallable

from mcmc_core.target import Target
from mcmc_core.targets.function import PointerTarget

SIGNATURE = re.compile(
    r"double \((?:(int|int32_t)|long|longlong|long long|int64_t|intptr_t|npy_intp|Py_ssize_t"
    r"|ssize_t), (?:const )?double (?:const )?\*(, void \*)?\)"
)


def is_compiled(function: Any) -> bool:
    """Whether it is a SciPy `LowLevelCallable`, a numba `cfunc`, or a ctypes or cffi pointer."""
    return (
        isinstance(function, LowLevelCallable)
        or isinstance(getattr(function, "ctypes", function), ctypes._CFuncPtr)  # type: ignore
        or type(function).__module__ == "_cffi_backend"
    )


def pointer_target(function: Any, dimension: int) -> Target:
    wrapped = LowLevelCallable(getattr(function, "ctypes", function))
    if not (match := SIGNATURE.fullmatch(wrapped.signature)):
        raise TypeError(
            "a C log-probability must be 'double (int n, double *x)' or "
            f"'double (int n, double *x, void *data)', got '{wrapped.signature}'"
        )
    capsule = tuple.__getitem__(wrapped, 0)  # where SciPy's own C code looks for it
    return PointerTarget(
        capsule, dimension, wide=not match[1], takes_data=bool(match[2]), owner=(function, wrapped)
    )
