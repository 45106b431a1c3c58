"""The random-walk loop that a user would write, in plain Python and wholly under numba."""

import numba
import numpy as np


def random_walk(log_prob, x0, factor, steps, args):
    """Random numbers are drawn beforehand, which is the fastest way in Python."""
    jumps = np.random.standard_normal((steps, len(x0))) @ factor
    thresholds = np.log(np.random.random(steps))
    draws, x, value = np.empty((steps, len(x0))), x0, log_prob(x0, *args)
    for step in range(steps):
        proposed = x + jumps[step]
        proposed_value = log_prob(proposed, *args)
        if thresholds[step] < proposed_value - value:
            x, value = proposed, proposed_value
        draws[step] = x
    return draws


@numba.njit
def compiled_line(theta, u, v, dv):
    gain, level, ln_extra = theta
    if not (-5.0 < gain < 5.0 and -5.0 < level < 5.0 and -8.0 < ln_extra < 1.0):
        return -np.inf
    trend = gain * u + level
    spread = dv**2 + np.exp(2 * ln_extra) * trend**2
    return -0.5 * np.sum((v - trend) ** 2 / spread + np.log(spread))


compiled_random_walk = numba.njit(random_walk)
