"""Splitting Poisson draws into groups at random leaves their pmf unchanged in each group.

Splitting the events within each draw is another matter: that gives Poissons of smaller rates.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fastmcmc as fm

rate, share, size = 6.0, 0.3, 200_000
rng = np.random.default_rng(1)
counts = np.arange(40)  # beyond these lies less than 1e-19 of the mass
draws = fm.direct.inverse_transform(size, pmf=stats.poisson.pmf(counts, rate), seed=rng)

is_first = rng.random(size) < share
events = rng.binomial(draws, share)
splits = {
    "Each draw goes to A or B": [(draws[is_first], rate), (draws[~is_first], rate)],
    "Each event goes to A or B": [(events, share * rate), (draws - events, (1 - share) * rate)],
}

figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for panel, (title, groups) in zip(panels, splits.items(), strict=True):
    print(title)
    for name, offset, (group, mean) in zip("AB", (-0.2, 0.2), groups, strict=True):
        frequencies = np.bincount(group, minlength=len(counts)) / len(group)
        exact = stats.poisson.pmf(counts, mean)
        gap = abs(frequencies - exact).max()
        print(f"  {name}: mean {fm.direct.estimate(group)}, within {gap:.4f} of Poisson({mean:g})")
        panel.bar(counts + offset, frequencies, width=0.4, label=f"{name}: Poisson({mean:g})")
        panel.plot(counts + offset, exact, "k.", label="exact pmf" if name == "B" else None)
    panel.set(xlabel="count", xlim=(-0.7, 15.5), xticks=range(0, 16, 3))
    panel.set_title(f"{title} ({share:.0%} to A)")
    panel.legend()
panels[0].set_ylabel("frequency")
figure.savefig("splitting_poisson.png", dpi=120)
