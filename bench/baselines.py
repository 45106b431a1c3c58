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
    gain, level, ln_extra = theta[0], theta[1], theta[2]
    if not (-5.0 < gain < 5.0 and -5.0 < level < 5.0 and -8.0 < ln_extra < 1.0):
        return -np.inf
    total, extra = 0.0, np.exp(2 * ln_extra)
    for i in range(len(u)):
        trend = gain * u[i] + level
        spread = dv[i] ** 2 + extra * trend**2
        total += (v[i] - trend) ** 2 / spread + np.log(spread)
    return -0.5 * total


@numba.njit
def compiled_random_walk(log_prob, x0, factor, steps, args, rng):
    """Written as loops, so that a step allocates nothing."""
    size = len(x0)
    draws, x, proposed = np.empty((steps, size)), x0.copy(), x0.copy()
    value = log_prob(x, *args)
    for step in range(steps):
        for i in range(size):
            proposed[i] = x[i]
        for i in range(size):
            deviate = rng.standard_normal()
            for j in range(i, size):
                proposed[j] += deviate * factor[i, j]
        proposed_value = log_prob(proposed, *args)
        if -rng.standard_exponential() < proposed_value - value:
            x, proposed, value = proposed, x, proposed_value
        for i in range(size):
            draws[step, i] = x[i]
    return draws
