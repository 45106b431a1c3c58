"""Many decay curves, one model: train a proposal once, and fit each curve with few evaluations.

Each data set is 30 photon counts from a source that fades over a steady background.
"""

import numpy as np

import fastmcmc as fm

TIMES = np.linspace(0, 10, 30)
MEDIANS = np.array([200.0, 2.0, 10.0])  # of the log-normal priors: amplitude, lifetime, background
WIDTHS = np.array([0.7, 0.4, 0.7])
BOUNDS = [(0, None)] * 3


def rates(x):
    return x[0] * np.exp(-TIMES / x[1]) + x[2]


def log_prob(x, counts):
    prior = -np.sum(0.5 * (np.log(x / MEDIANS) / WIDTHS) ** 2 + np.log(x))
    return prior + np.sum(counts * np.log(rates(x)) - rates(x))


def simulate(rng):
    x = MEDIANS * np.exp(WIDTHS * rng.standard_normal(3))
    return x, rng.poisson(rates(x))


def features(counts):
    return np.log1p(counts.reshape(10, 3).sum(axis=1))


def compare(data_sets):
    """Effective draws per 1,000 evaluations, all of them counted, for each data set and kernel."""
    trained = fm.proposals.DataDriven(simulate, features=features, bounds=BOUNDS, seed=0)
    rng, rows = np.random.default_rng(1), []
    for seed in range(data_sets):
        _, counts = simulate(rng)
        proposal = trained.given(counts)
        # native=False, as for a likelihood that calls a simulator or a solver.
        options = {"args": (counts,), "bounds": BOUNDS, "native": False, "seed": seed}
        kernels = [fm.kernels.Metropolis(proposal), fm.kernels.Metropolis(), None]
        results = [fm.sample(log_prob, proposal.x, kernel=kernel, **options) for kernel in kernels]
        rows.append(
            [
                1000 * r.converged * fm.diagnostics.ess(r.draws).min() / r.evaluations
                for r in results
            ]
        )
    return np.array(rows)


if __name__ == "__main__":
    driven, walk, default = compare(5).T
    print(f"Effective draws per 1,000 evaluations, over {len(walk)} data sets:")
    for name, found in [("data-driven", driven), ("random walk", walk), ("default", default)]:
        print(
            f"  {name}: median {np.median(found):.0f}, from {found.min():.0f} to {found.max():.0f}"
        )
    print(f"Data-driven is ahead of the random walk on {np.sum(driven > walk)} of them.")
