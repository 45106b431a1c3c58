"""Importing a module enters its functions in the table. A new module goes in this list."""

from fastmcmc.tracing.library import (  # noqa: F401
    elementwise,
    filters,
    fourier,
    interpolation,
    linear_algebra,
    math_modules,
    reductions,
    shapes,
    spectra,
)
