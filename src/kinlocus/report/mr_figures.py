"""Figures of Mendelian randomization."""

import numpy as np
import polars as pl

from kinlocus.normal_tail import Z_OF_95_PERCENT
from kinlocus.report.charts import BLUE, GREEN, GREY, INK, ORANGE, Chart
from kinlocus.report.charts.chart import shorten

_MOST_LABELLED, _MOST_NAMED = 45, 2000
_UNLABELLED_ROWS = 16


def scatter(instruments: pl.DataFrame, lines: dict[str, tuple[float, float]]) -> Chart:
    """One pair's instruments. `lines` has the intercept and the slope of each method."""
    exposure, outcome = (shorten(instruments[side][0], 40) for side in ("exposure", "outcome"))
    chart = Chart(320, 300, x=f"Effect on {exposure}", y=f"Effect on {outcome}")
    x, x_error, y, y_error = instruments.select("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
    chart.horizontal(0)
    chart.segments(x - x_error, y, x + x_error, y, GREY, width=0.7)
    chart.segments(x, y - y_error, x, y + y_error, GREY, width=0.7)
    chart.points(x, y, INK, size=5, names=instruments["id"] if len(x) <= _MOST_NAMED else None)
    for (method, line), colour in zip(lines.items(), (BLUE, ORANGE, GREEN), strict=False):
        chart.sloped(*line, colour, dashed=colour == ORANGE, label=method)
    chart.x.limits = (0, None)
    return chart


def forest(rows: pl.DataFrame, overall: pl.DataFrame) -> Chart:
    """Both tables have `label`, `effect` and `standard_error`. The `overall` rows come last, and stand out."""
    is_labelled = rows.height <= _MOST_LABELLED
    span = rows.height if is_labelled else _UNLABELLED_ROWS
    chart = Chart(
        240 if overall.height else 400, 16 * (span + overall.height) + 10, x="Causal effect, with its 95% interval"
    )
    chart.vertical(0)
    heights = np.linspace(0, span - 1, rows.height), span + np.arange(overall.height)
    for table, y, colour in zip((rows, overall), heights, (INK if is_labelled else GREY, BLUE), strict=True):
        if table.height:
            effect, reach = table["effect"], Z_OF_95_PERCENT * table["standard_error"]
            chart.segments(effect - reach, y, effect + reach, y, colour, width=2 if table is overall else 1)
            names = table["label"] if table.height <= _MOST_NAMED else None
            if table is overall:
                chart.points(effect, y, BLUE, size=8, shape="diamond", names=names)
            else:
                chart.points(effect, y, INK, size=5 if is_labelled else 3, names=names)
    labels = [*(rows["label"] if is_labelled else [""] * span), *overall["label"]]
    chart.rows(labels, bold=np.arange(len(labels)) >= span)
    chart.y.ticks = {at: label for at, label in (chart.y.ticks or {}).items() if label}
    return chart
