"""Pictures of draws. Each function takes arrays (chain, draw) by label, and returns a Figure."""

import math
from typing import Any, TypeAlias

import numpy as np
import scipy

from fastmcmc.arguments import Array
from fastmcmc.plotting import plain_text, pyplot

Columns: TypeAlias = dict[str, Array]

MOST_SEGMENTS = 400  # of a trace: about as many as the eye can tell apart
MOST_CHAINS = 16  # drawn one by one
MOST_POINTS = 200_000  # in a histogram
MASSES = (0.95, 0.68)  # within the contours of a corner plot
COLOUR = "#1f5f9f"


def panels(count: int, height: float) -> tuple[Any, list[Any]]:
    across = min(count, 3 if count != 4 else 2)
    down = math.ceil(count / across)
    figure = pyplot().figure(figsize=(3.6 * across, 0.4 + height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def evenly(draws: Array, most: int = MOST_POINTS) -> Array:
    return np.asarray(draws[:, :: math.ceil(draws.size / most)], dtype=float)


def bin_edges(values: Array, bins: int) -> Array:
    """One bin for each whole number if there are few; and far outliers do not set the range."""
    values = values[np.isfinite(values)]
    if not values.size:
        return np.array([-0.5, 0.5])
    least, most = values.min(), values.max()
    if most - least < 2 * bins and (values == values.round()).all():
        return np.arange(least - 0.5, most + 1)
    low, high = np.quantile(values, [0.005, 0.995])
    low, high = max(least, low - (high - low) / 4), min(most, high + (high - low) / 4)
    if high - low <= 1e-13 * abs(high):
        return np.array([least, most]) + np.array([-0.5, 0.5]) * (abs(high) or 1)
    return np.linspace(low, high, bins + 1)


def trace(columns: Columns) -> Any:
    figure, rows = pyplot().subplots(
        len(columns),
        2,
        figsize=(10, 0.5 + 1.4 * len(columns)),
        width_ratios=(5, 1),
        sharey="row",
        squeeze=False,
        layout="constrained",
    )
    for (label, draws), (left, right) in zip(columns.items(), rows, strict=True):
        edges, count = bin_edges(evenly(draws), 15 if draws.shape[1] < 1000 else 30), draws.shape[1]
        starts = np.arange(0, count, math.ceil(count / MOST_SEGMENTS))
        for chain in draws[:MOST_CHAINS]:
            # The lowest and highest of each segment, so that no excursion is thinned away.
            ends = [extreme.reduceat(chain, starts) for extreme in (np.fmin, np.fmax)]
            [line] = left.plot(starts.repeat(2), np.ravel(ends, order="F"), lw=0.5, alpha=0.6)
            counts = np.histogram(evenly(chain[None]), edges)[0]
            right.stairs(counts, edges, orientation="horizontal", color=line.get_color(), lw=0.8)
        left.set(ylabel=plain_text(label), xmargin=0)
        right.set_xticks([])
    rows[-1, 0].set_xlabel("draw")
    figure.align_ylabels()
    return figure


def rank(columns: Columns) -> Any:
    """Vehtari et al. (2021), "Rank-normalization, folding, and localization"."""
    chains = min(len(next(iter(columns.values()))), MOST_CHAINS)
    figure, axes = panels(len(columns), 0.9 + 0.25 * chains)
    edges = np.linspace(0, 1, 21)
    for (label, draws), ax in zip(columns.items(), axes, strict=True):
        draws = evenly(draws)
        order = np.random.default_rng(0).permutation(draws.size)  # ties are broken at random
        ranks = np.empty(draws.size)
        ranks[order[draws.ravel()[order].argsort(kind="stable")]] = np.arange(draws.size) + 0.5
        shares = ranks.reshape(draws.shape)[:chains] / draws.size
        counts = np.array([np.histogram(chain, edges)[0] for chain in shares])
        heights = 0.9 * counts / counts.max()
        for chain, height in enumerate(heights):
            ax.stairs(chain + height, edges, baseline=chain, fill=True, alpha=0.7)
        ax.hlines(np.arange(chains) + heights.mean(), 0, 1, colors="black", lw=0.7, ls="--")
        ax.set(title=plain_text(label), xlabel="rank among all draws", ylabel="chain", xlim=(0, 1))
        ax.set_yticks(np.arange(chains) + heights.mean(), map(str, range(chains)))
    return figure


def autocorrelations(draws: Array) -> Array:
    """Of each chain, about the mean of all, so that chains which disagree do not look mixed."""
    centred = np.asarray(draws[:MOST_CHAINS, :MOST_POINTS], dtype=float)
    centred, count = centred - centred.mean(), centred.shape[1]
    spectrum = np.fft.rfft(centred, size := scipy.fft.next_fast_len(2 * count, real=True))
    covariances = np.fft.irfft(np.abs(spectrum) ** 2, size)[:, :count]
    first = covariances[:, :1]
    return np.divide(covariances, first, out=np.ones_like(covariances), where=first > 0)


def autocorrelation(columns: Columns, max_lag: int | None) -> Any:
    figure, axes = panels(len(columns), 2.2)
    curves = [autocorrelations(draws) for draws in columns.values()]
    count = curves[0].shape[1]
    if max_lag is None:
        faded = max(int(np.append(c.mean(axis=0) < 0.05, True).argmax()) for c in curves)
        max_lag = min(max(20, 2 * faded), count // 2)
    for label, curve, ax in zip(columns, curves, axes, strict=True):
        shown = curve[:, : max_lag + 1]
        ax.axhline(0, color="grey", lw=0.7)
        ax.plot(shown.T, lw=0.6, alpha=0.5)
        ax.plot(shown.mean(axis=0), color="black", lw=1.5)
        ax.set(title=plain_text(label), xlabel="lag", ylabel="autocorrelation", xmargin=0)
        ax.set_ylim(min(-0.2, np.nan_to_num(shown).min() - 0.05), 1.05)
        ax.locator_params(axis="x", integer=True)
    return figure


def corner(columns: Columns, truths: dict[str, float], marked: np.ndarray | None) -> Any:
    """`marked` (chain, draw) says which draws to show in red."""
    labels, count = list(columns), len(columns)
    values = [evenly(draws).ravel() for draws in columns.values()]
    edges = [bin_edges(column, 40) for column in values]
    limits = [with_truth(e[0], e[-1], truths.get(k)) for k, e in zip(labels, edges, strict=True)]
    side = 1.2 + 1.9 * count
    figure = pyplot().figure(figsize=(side, side))
    inch = 1 / side
    grid = figure.add_gridspec(
        count, count, left=inch, bottom=0.9 * inch, right=1 - 0.2 * inch, top=1 - 0.5 * inch,
        wspace=0.06, hspace=0.06,
    )  # fmt: skip
    for row, column in zip(*np.tril_indices(count), strict=True):
        ax, across, up = figure.add_subplot(grid[row, column]), labels[column], labels[row]
        if row == column:
            marginal(ax, up, values[row], edges[row])
        else:
            joint(ax, values[column], values[row], edges[column], edges[row])
            if marked is not None and marked.any():
                ax.plot(columns[across][marked], columns[up][marked], ".", color="red", ms=3)
            if up in truths:
                ax.axhline(truths[up], color="darkorange", lw=1)
            ax.set(ylim=limits[row], ylabel=plain_text(up) if column == 0 else "")
            ax.locator_params(axis="y", nbins=4, prune="both")
        if across in truths:
            ax.axvline(truths[across], color="darkorange", lw=1)
        ax.set(xlim=limits[column], xlabel=plain_text(across) if row == count - 1 else "")
        ax.locator_params(axis="x", nbins=4, prune="both")
        ax.tick_params(labelsize=8, labelbottom=row == count - 1, labelleft=column == 0)
        ax.tick_params(axis="x", labelrotation=45)
        ax.ticklabel_format(useOffset=False)
        ax.xaxis.offsetText.set(visible=row == count - 1, fontsize=8)
        ax.yaxis.offsetText.set(visible=column == 0, fontsize=8)
    figure.align_labels()
    return figure


def with_truth(low: float, high: float, truth: float | None) -> tuple[float, float]:
    if truth is None or low < truth < high:
        return low, high
    margin = (max(high, truth) - min(low, truth)) / 20
    return min(low, truth - margin), max(high, truth + margin)


def marginal(ax: Any, label: str, values: Array, edges: Array) -> None:
    ax.stairs(np.histogram(values, edges)[0], edges, fill=True, color=COLOUR, alpha=0.6)
    ax.set_yticks([])
    if np.isfinite(values).any():
        low, median, high = np.quantile(values[np.isfinite(values)], [0.16, 0.5, 0.84])
        digits = (
            2 + max(0, int(np.log10(abs(median) / (high - low) + 1e-300) + 1)) if high > low else 6
        )
        spread = f"(+{high - median:.2g}, −{median - low:.2g})"
        ax.set_title(f"{plain_text(label)}\n{median:.{digits}g} {spread}", fontsize=9)


def joint(ax: Any, x: Array, y: Array, x_edges: Array, y_edges: Array) -> None:
    """Contours of the smoothed histogram, over a scatter of the draws."""
    step = math.ceil(len(x) / 3000)
    ax.plot(x[::step], y[::step], ".", color=COLOUR, ms=1.5, alpha=0.25, rasterized=True, zorder=0)
    counts = np.histogram2d(x, y, (x_edges, y_edges))[0]
    if min(counts.shape) < 20:  # whole numbers, which have no contours
        ax.pcolormesh(x_edges, y_edges, np.ma.masked_equal(counts.T, 0), cmap="Blues", vmin=0)
        return
    # Smoothing must stay below the posterior's narrowest width, or a thin ridge would look fat.
    inside = counts.sum()
    cells = np.indices(counts.shape).reshape(2, -1)
    if inside < 20:
        return
    narrowest = math.sqrt(
        abs(np.linalg.eigvalsh(np.cov(cells, aweights=counts.ravel(), ddof=0))[0])
    )
    smooth = scipy.ndimage.gaussian_filter(counts, min(1 + 1000 / inside, narrowest / 4))
    ordered = np.sort(smooth.ravel())[::-1]
    places = np.searchsorted(ordered.cumsum(), np.multiply(MASSES, inside))
    levels = np.unique([*ordered[places], 1.01 * ordered[0]])
    centres = [(e[1:] + e[:-1]) / 2 for e in (x_edges, y_edges)]
    ax.contourf(*centres, smooth.T, levels, colors=["#c3d8ec", "#6f9fcf"])
    ax.contour(*centres, smooth.T, levels, colors=COLOUR, linewidths=0.8)
