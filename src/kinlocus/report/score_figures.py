"""Figures of a scan of scores. Tables come sorted by P, and have a label in `score`."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from kinlocus.normal_tail import size_of_z
from kinlocus.report.charts import BLUE, GREY, INK, ORANGE, VERMILION, WHITE, Chart
from kinlocus.report.charts.chart import shorten
from kinlocus.report.charts.marks import Shape
from kinlocus.report.numbers import format_log10
from kinlocus.scores.association import POLYGENIC, SINGLE_LOCUS, UNCONFIRMED

LABEL = pl.coalesce("name", "trait").alias("score")
_STYLES: dict[str | None, tuple[str, Shape]] = {
    None: (GREY, "circle"),
    UNCONFIRMED: (ORANGE, "square"),
    SINGLE_LOCUS: (VERMILION, "diamond"),
    POLYGENIC: (BLUE, "circle"),
}
_MOST_RANKED, _MOST_LABELLED, _MOST_NAMED, _MOST_DRAWN = 20, 50, 2000, 20_000
_LARGEST_MAP = 600


def ranked_scores(rows: pl.DataFrame, threshold: float) -> Chart:
    shown = rows.head(_MOST_RANKED).with_row_index("rank")
    chart = Chart(480, 20 * max(shown.height, 2), x="z")
    chart.segments(0, shown["rank"], shown["z"], shown["rank"], GREY, width=0.8)
    chart.vertical(0)
    for sign in (-1, 1):
        chart.vertical(sign * z_at(threshold), dashed=True)
    _points(chart, shown, "z", "rank")
    chart.rows(shown["score"])
    return chart


def discovery_against_replication(rows: pl.DataFrame) -> Chart:
    chart = Chart(440, 320, x="z in discovery", y="z in replication")
    chart.horizontal(0)
    chart.vertical(0)
    _points(chart, rows, "z_discovery", "z_replication")
    return chart


def with_and_without(rows: pl.DataFrame, threshold: float) -> Chart:
    """Each score with and without the regions that were left out, such as APOE, or else its own top locus."""
    if rows["z_with_regions"].count():
        x, y, chart = "z_with_regions", "z", Chart(440, 320, x="z with the regions", y="z without them")
    else:
        x, y, chart = "z", "z_without_top_locus", Chart(440, 320, x="z", y="z without the score's top locus")
    chart.sloped(0, 1)
    for sign in (-1, 1):
        chart.horizontal(sign * z_at(threshold), dashed=True)
        chart.vertical(sign * z_at(threshold), dashed=True)
    lost = rows.filter(pl.col(x).abs() > z_at(threshold), pl.col(y).abs() <= z_at(threshold))
    lost = lost.sort(pl.col(x).abs(), descending=True).head(_MOST_NAMED)
    if lost.height:
        chart.points(
            lost[x], lost[y], WHITE, size=13, outline=VERMILION, label="no longer significant", names=_names(lost)
        )
    _points(chart, rows, x, y)
    for score, across, up in lost.head(1).select("score", x, y).iter_rows():
        gap = 0.12 * max(rows[y].abs().max(), z_at(threshold))  # type: ignore[operator, type-var]
        chart.text(across, up + gap, shorten(score, 30), anchor="end" if across > 0 else "start")
    return chart


def correlation_map(clusters: pl.DataFrame, correlations: pl.DataFrame) -> Chart:
    count, scores = clusters.height, clusters["score"].to_list()
    side = min(140 + 14 * count, 700)
    chart, r = Chart(side, side), correlations["r"].to_numpy().reshape(count, count)
    picked = np.linspace(0, count - 1, min(count, _LARGEST_MAP)).round().astype(int)
    chart.heat_map(r[np.ix_(picked, picked)], 1, "r")
    edges = np.cumsum([0, *clusters["cluster"].rle().struct["len"]]) * len(picked) / count - 0.5
    first, last = edges[:-1], edges[1:]
    for edge in (first, last):
        chart.segments(first, edge, last, edge, INK)
        chart.segments(edge, first, edge, last, INK)
    if count <= _MOST_LABELLED:
        labels = pl.concat_str("score", " (" + pl.col("evidence") + ")", ignore_nulls=True)
        chart.rows(clusters.select(labels).to_series(), bold=clusters["representative"])
        rows, columns = np.indices(r.shape).reshape(2, -1)
        pairs = zip(rows, columns, strict=True)
        chart.name(
            columns, rows, (f"{scores[row]}\n{scores[column]}\nr = {r[row, column]:.2f}" for row, column in pairs)
        )
    return chart


def traits_by_outcomes(rows: pl.DataFrame) -> Chart:
    """`rows` has `trait`, `score`, `outcome`, `z`, `neg_log10_p`, `q_value` and `evidence`."""
    strongest = rows.sort("neg_log10_p", descending=True, nulls_last=True, maintain_order=True)
    traits = strongest.unique("trait", keep="first", maintain_order=True)
    traits = traits.head(_MOST_LABELLED if traits["q_value"].lt(0.05).sum() > _MOST_RANKED else _MOST_RANKED)
    outcomes = rows["outcome"].unique(maintain_order=True)
    cells = strongest.with_columns(
        row=pl.col("trait").cast(pl.Enum(traits["trait"]), strict=False).to_physical(),
        column=pl.col("outcome").cast(pl.Enum(outcomes)).to_physical(),
    ).drop_nulls(["row", "z"])
    z = np.full((traits.height, len(outcomes)), np.nan)
    z[cells["row"], cells["column"]] = cells["z"]
    chart = Chart(min(80 + 28 * len(outcomes), 760), 40 + 17 * traits.height)
    chart.heat_map(z, float(np.clip(np.abs(np.nan_to_num(z)).max(), 3, 10).round()), "z")
    for kind, (_, shape) in _STYLES.items():
        found = cells.filter(pl.col("evidence").eq_missing(kind), kind is not None or pl.col("q_value") < 0.05)
        if found.height:
            label, size = kind or "FDR under 0.05", 8 if kind else 4
            chart.points(found["column"], found["row"], WHITE, size=size, shape=shape, outline=INK, label=label)
    named = cells.head(_MOST_NAMED).with_columns(score=pl.format("{}\non {}", "score", "outcome"))
    chart.name(named["column"], named["row"], _names(named))
    chart.rows(traits["score"])
    if len(outcomes) <= _MOST_LABELLED:
        chart.columns(outcomes)
    return chart


def z_at(p: float) -> float:
    return float(size_of_z(np.array(-math.log10(p))))


def _points(chart: Chart, rows: pl.DataFrame, x: str, y: str) -> None:
    for kind, (colour, shape) in _STYLES.items():
        if (own := rows.head(_MOST_DRAWN).filter(pl.col("evidence").eq_missing(kind))).height:
            chart.points(own[x], own[y], colour, size=8 if kind else 5, shape=shape, label=kind or "not significant")
    named = rows.head(_MOST_NAMED)
    chart.name(named[x], named[y], _names(named))


def _names(rows: pl.DataFrame) -> Iterator[str]:
    for score, z, strength in rows.select("score", "z", "neg_log10_p").iter_rows():
        yield score if z is None or strength is None else f"{score}\nz = {z:.2f}, P = {format_log10(-strength)}"
