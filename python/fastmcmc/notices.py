"""How the package speaks: notices go to a logger, doubts to a warning."""

import logging

logger = logging.getLogger("fastmcmc")


class ConvergenceWarning(UserWarning):
    """A result is not ready to be used. The message says why, and what to do next."""
