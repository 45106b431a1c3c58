"""Saying where a user's function failed."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout


def attach_point(error: BaseException, layout: Layout, point: Array) -> None:
    """Show `point` in the traceback of the user's own exception, and keep it as `error.point`."""
    if "point" not in vars(error):
        vars(error)["point"] = layout.unpack(point.copy())
        error.add_note(f"fastmcmc: raised by the function at {layout.describe(point)}")
        if isinstance(error, np.linalg.LinAlgError | ArithmeticError):
            error.add_note(
                "fastmcmc: if such points have no probability, catch "
                f"{type(error).__name__} in the function and return -inf, or give bounds."
            )
