"""Manhattan and QQ plots."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from kinlocus.report.charts import BLUE, GREY, NEG_LOG10_P, ORANGE, SKY, VERMILION, Chart, Plot
from kinlocus.report.charts.chart import shorten
from kinlocus.report.digest import COMMON, GENOME_WIDE, ScanDigest
from kinlocus.report.numbers import format_log10

_WIDTH, _HEIGHT, _DOT = 740, 260, 4
_CELL = 2  # Pixels. Points in one cell hide one another.
_LINEAR_TO, _FAINT = 20, "#DDE1E4"
_MOST_LABELS, _LONGEST_LABEL = 8, 20
CAPTIONS = {
    "manhattan": "The variants that have a position. The dashed line is P = 5e-8. Point at a strong one for its name.",
    "qq": "QQ plot, with the 95% band for independent tests. Lambda is the median chi-square over that of chance.",
}


def scan_plots(digest: ScanDigest, title: str, most_named: int = 2000) -> dict[str, Callable[[], Plot]]:
    """Those that the scan has points for."""
    makers: dict[str, Callable[[], Plot]] = {}
    if digest.chromosomes:
        makers["manhattan"] = partial(manhattan, digest, title, most_named)
    if digest.count:
        makers["qq"] = partial(quantile_plot, digest, title)
    return makers


def manhattan(digest: ScanDigest, title: str, most_named: int = 2000) -> Chart:
    chart = Chart(_WIDTH, _HEIGHT, title=title, x="Chromosome", y=NEG_LOG10_P)
    indices, positions, strengths = digest.manhattan_points()
    names = sorted(digest.chromosomes, key=_chromosome_order)
    bounds = indices.searchsorted(np.arange(len(names) + 1))
    order = np.array([digest.chromosomes[name] for name in names])
    firsts, ranks = positions[bounds[:-1]], order.argsort()
    spans = (positions[bounds[1:] - 1] - firsts)[order]
    widths = spans + max(spans.sum() * min(0.004, 0.2 / len(names)), 1)
    lefts = widths.cumsum() - widths
    if len(names) == 1:
        chart.x.label, offsets = f"Position on chromosome {names[0]} (Mb)", np.zeros(1)
    else:
        chart.x.ticks = _chromosome_ticks(names, (lefts + spans / 2) / 1e6, widths.sum() / 1e6)
        offsets = lefts[ranks] - firsts
    places = (positions + offsets[indices]) / 1e6
    peak = strengths.max()
    heights = _heights(strengths, peak)
    margin, top = max(0.012 * np.ptp(places), 1e-4 if np.ptp(places) else 0.01), 1.1 * max(heights.max(), GENOME_WIDE)
    _mark_compression(chart, peak)
    chart.x.limits, chart.y.limits = (places.min() - margin, places.max() + margin), (0, top)
    cell = (np.ptp(places) + 2 * margin) * _CELL / _WIDTH, top * _CELL / _HEIGHT
    for parity, colour in enumerate((BLUE, SKY)):
        chosen = ranks[indices] % 2 == parity
        for size, own in ((_DOT, strengths <= GENOME_WIDE), (_DOT + 2, strengths > GENOME_WIDE)):
            _dense_points(chart, places[chosen & own], heights[chosen & own], cell, colour, size)
    chart.horizontal(GENOME_WIDE, VERMILION, dashed=True)

    named = digest.named_points().head(most_named)
    shifts = named["chromosome"].replace_strict(list(digest.chromosomes), offsets, return_dtype=pl.Float64)
    x = ((named["base_pair_location"] + shifts) / 1e6).to_numpy()
    y = _heights((-named["log10_p_value"]).clip(0, peak).to_numpy(), peak)
    rows = named.rows(named=True)
    chart.name(x, y, (f"{variant_label(row)}\nP = {format_log10(row['log10_p_value'])}" for row in rows))
    _label_peaks(chart, x, y + 0.05 * top, [row.get("id") for row in rows[: (y > GENOME_WIDE).sum()]])
    return chart


def quantile_plot(digest: ScanDigest, title: str) -> Chart:
    chart = Chart(_HEIGHT, _HEIGHT, title=title, x=f"Expected {NEG_LOG10_P}", y=f"Observed {NEG_LOG10_P}")
    count, lambdas = digest.count, digest.lambdas()
    few = np.unique(np.geomspace(1, count, 60).round())
    lower, upper = chance_band(few, count)
    chart.band(-np.log10((few - 0.5) / count), lower, upper, GREY)
    chart.sloped(0, 1)
    peak = digest.strengths_at_ranks(np.ones(1))[0]
    curves = {"": (count, BLUE)} | ({COMMON: (digest.common_count, ORANGE)} if COMMON in lambdas else {})
    for kind, (size, colour) in curves.items():
        ranks = np.unique(np.geomspace(1, size, 300).round())
        observed = _heights(digest.strengths_at_ranks(ranks, common=bool(kind)), peak)
        name = f"{kind or 'All'}, " * (len(curves) > 1)
        label = f"{name}\N{GREEK SMALL LETTER LAMDA} = {lambdas[kind]:.3f}" if lambdas else ""
        chart.points(-np.log10((ranks - 0.5) / size), observed, colour, size=_DOT, label=label)
    _mark_compression(chart, peak)
    chart.x.limits = chart.y.limits = (0, None)
    return chart


def chance_band(ranks: np.ndarray, count: int) -> np.ndarray:
    """The central 95% of -log10 P at these ranks among independent null tests.

    Such a P has a beta distribution. Its density is summed on the logit scale, which is quicker than importing SciPy.
    """
    below, above = ranks[:, None], count + 1 - ranks[:, None]
    logits = np.log(below / above) + np.sqrt(1 / below + 1 / above) * np.linspace(-9, 9, 600)
    strengths = np.logaddexp(0, -logits)
    logs = -below * strengths - above * np.logaddexp(0, logits)
    density = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares = (density.cumsum(axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
    return np.transpose([np.interp([0.975, 0.025], *row) for row in zip(shares, strengths, strict=True)]) / np.log(10)


def variant_label(row: dict) -> str:
    """Such as "rs429358 (19:45,411,941)"."""
    place = f"{row['chromosome']}:{row['base_pair_location']:,}" if row["base_pair_location"] else "no position"
    return f"{shorten(row['id'], 60)} ({place})" if row.get("id") not in (None, ".") else place


def _heights(strengths: np.ndarray, peak: float) -> np.ndarray:
    """A peak such as APOE's would flatten all else, so what is over `_LINEAR_TO` then gets the top third."""
    if peak <= 2 * _LINEAR_TO:
        return strengths
    above = np.log(np.maximum(strengths / _LINEAR_TO, 1)) / np.log(peak / _LINEAR_TO)
    return np.minimum(strengths, _LINEAR_TO) + above * _LINEAR_TO / 2


def _mark_compression(chart: Chart, peak: float) -> None:
    if peak > 2 * _LINEAR_TO:
        high = [float(f"{value:.1g}") for value in np.geomspace(_LINEAR_TO, peak, 3)[1:]]
        values = np.array([*range(0, _LINEAR_TO + 1, 5), *high])
        chart.y.ticks = {at: f"{value:,.0f}" for at, value in zip(_heights(values, peak).tolist(), values, strict=True)}
        chart.y.label += f" (log scale above {_LINEAR_TO})"
        chart.horizontal(_LINEAR_TO, _FAINT)


def _dense_points(
    chart: Chart, x: np.ndarray, y: np.ndarray, cell: tuple[float, float], colour: str, size: float
) -> None:
    """Points that hide one another are drawn once, and an unbroken column of them as a line between its ends."""
    rows = _HEIGHT // _CELL + 2
    cells, shown = np.unique((x // cell[0]).astype(int) * rows + (y // cell[1]).astype(int), return_index=True)
    x, y = x[shown], y[shown]
    starts = np.flatnonzero(np.diff(cells, prepend=cells[:1] - 2) > 1)
    ends = np.flatnonzero(np.diff(cells, append=cells[-1:] + 2) > 1)
    is_long = ends - starts > 1
    chart.segments(x[ends[is_long]], y[starts[is_long]], x[ends[is_long]], y[ends[is_long]], colour, width=size)
    x[starts[is_long]] = x[ends[is_long]]
    tips = np.union1d(starts, ends)
    chart.points(x[tips], y[tips], colour, size=size)


def _label_peaks(chart: Chart, x: np.ndarray, y: np.ndarray, ids: list[str | None]) -> None:
    """The strongest first, leaving out any that would stand over or under another."""
    left, right = np.array(chart.x.limits, float)
    taken: list[tuple[float, float]] = []
    for at, name in enumerate(ids):
        label = shorten(name or "", _LONGEST_LABEL)
        reach = (right - left) * (3.3 * len(label) + 2) / _WIDTH
        centre = min(max(x[at], left + reach), right - reach)
        if label and all(abs(centre - other) > reach + room for other, room in taken):
            taken.append((centre, reach))
            chart.text(centre, y[at], label)
            if len(taken) == _MOST_LABELS:
                return


def _chromosome_order(name: str) -> tuple[int, int, str]:
    if name.isdecimal():
        return 0, int(name), name
    return 1, {"X": 0, "Y": 1, "MT": 2}.get(name, 3), name


def _chromosome_ticks(names: list[str], centres: np.ndarray, span: float) -> dict[float, str]:
    """Leaves out any label that would touch the one before."""
    ticks: dict[float, str] = {}
    taken = -math.inf
    for name, centre in zip(names, centres, strict=True):
        reach = span * (0.0045 * len(name) + 0.002)
        if centre - reach > taken:
            ticks[centre], taken = name, centre + reach
    return ticks
