"""Manhattan and QQ plots."""

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from kinlocus.report.digest import ScanDigest
from kinlocus.report.figures import BLUE, GREY, SKY, VERMILION, literal, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GENOME_WIDE = -math.log10(5e-8)

_MARGINS = (0.7, 0.55, 0.1, 0.35)
_HEIGHT = 3.7
_DISTINCT_COLUMNS, _DISTINCT_ROWS = 420, 160
_STRENGTH = "\N{MINUS SIGN}log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO} P"  # Typeset mathematics is slow to start.


def manhattan(digest: ScanDigest, title: str) -> "Figure":
    axes = _titled_axes(8.0, title)
    indices, positions, strengths = digest.manhattan_points()
    names = sorted(digest.chromosomes, key=_chromosome_order)
    bounds = indices.searchsorted(np.arange(len(names) + 1))
    order = np.array([digest.chromosomes[name] for name in names])
    firsts = positions[bounds[:-1]]
    spans = (positions[bounds[1:] - 1] - firsts)[order]
    widths = spans + max(spans.sum() * min(0.004, 0.2 / len(names)), 1)
    lefts, ranks = widths.cumsum() - widths, order.argsort()[indices]
    if len(names) == 1:
        places, label = positions / 1e6, f"Position on chromosome {literal(names[0])} (Mb)"
        axes.ticklabel_format(axis="x", useOffset=False)
    else:
        places, label = positions - firsts[indices] + lefts[ranks], "Chromosome"
        _label_chromosomes(axes, names, lefts + spans / 2, widths.sum())

    top = 1.06 * max(strengths.max(), GENOME_WIDE)
    # Points that hide one another are drawn once.
    columns = (places - places.min()) / (np.ptp(places) or 1) * _DISTINCT_COLUMNS
    cells = columns.astype(int) * _DISTINCT_ROWS + (strengths / top * _DISTINCT_ROWS).astype(int)
    shown = np.unique(cells, return_index=True)[1]
    for parity, colour in enumerate((BLUE, SKY)):
        chosen = shown[ranks[shown] % 2 == parity]
        axes.plot(places[chosen], strengths[chosen], "o", color=colour, markersize=3, markeredgewidth=0)
    axes.axhline(GENOME_WIDE, color=VERMILION, linewidth=0.8, linestyle="--")
    axes.margins(x=0.01)
    axes.set(ylim=(0, top), xlabel=label, ylabel=_STRENGTH)
    return cast("Figure", axes.figure)


def quantile_plot(digest: ScanDigest, title: str) -> "Figure":
    from scipy.special import betaincinv

    axes = _titled_axes(_HEIGHT, title)
    count = digest.count
    ranks = np.unique(np.geomspace(1, count, 1500).round())
    expected = -np.log10((ranks - 0.5) / count)
    few = np.unique(np.geomspace(1, count, 60).round())
    lower, upper = (-np.log10(betaincinv(few, count + 1 - few, share)) for share in (0.975, 0.025))
    axes.fill_between(-np.log10((few - 0.5) / count), lower, upper, color=GREY, alpha=0.2, linewidth=0)
    axes.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=0.8)
    axes.plot(expected, digest.strengths_at_ranks(ranks), "o", color=BLUE, markersize=3, markeredgewidth=0)
    axes.text(0.05, 0.93, f"\N{GREEK SMALL LETTER LAMDA} = {digest.inflation:.3f}", transform=axes.transAxes)
    axes.set(xlim=(0, None), ylim=(0, None), xlabel=f"Expected {_STRENGTH}", ylabel=f"Observed {_STRENGTH}")
    return cast("Figure", axes.figure)


def _titled_axes(width: float, title: str) -> "Axes":
    axes = new_axes(width, _HEIGHT, margins=_MARGINS)
    axes.set_title(literal(title), loc="left", fontsize=11, y=1)
    return axes


def _chromosome_order(name: str) -> tuple[int, int, str]:
    if name.isdecimal():
        return 0, int(name), name
    return 1, {"X": 0, "Y": 1, "MT": 2}.get(name, 3), name


def _label_chromosomes(axes: "Axes", names: list[str], centres: np.ndarray, span: float) -> None:
    """Leaves out any label that would touch the one before."""
    ticks: dict[float, str] = {}
    taken = -math.inf
    for name, centre in zip(names, centres, strict=True):
        reach = span * (0.005 * len(name) + 0.002)
        if centre - reach > taken:
            ticks[centre], taken = literal(name), centre + reach
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=8)
