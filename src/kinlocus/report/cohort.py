"""The summary of a cohort, like figure 1 of Wang et al. It holds counts and means of groups, and no one's values."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from kinlocus.report.charts import SKY, Chart, Panels
from kinlocus.report.privacy import FEWEST_PEOPLE, few_differ
from kinlocus.report.wording import listed

FEWEST_IN_GROUP = 10
CAPTION = (
    "The cohort by level of the trait: its size, and each covariate's mean and SD, or its share if it is 0 or 1. "
    f"A value is not shown for a level with under {FEWEST_IN_GROUP} people, or under {FEWEST_PEOPLE} who differ in it."
)
_QUARTERS = ("lowest quarter", "second", "third", "highest quarter")
_MOST_COVARIATES, _WIDTH = 4, 150
_SCHEMA = {"level": pl.String, "people": pl.Int64, "covariate": pl.String, "mean": pl.Float64, "sd": pl.Float64}


def summarise_cohort(
    levels: Sequence[str], values: np.ndarray, people: np.ndarray, names: Sequence[str], covariates: np.ndarray
) -> pl.DataFrame:
    """A row for each level and covariate. `sd` is missing for a share. A trait without levels is cut in quarters.

    A row without a level names a covariate in which too few people differ for a page to show its effect.
    """
    groups = values if levels else np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
    private = [name for name, column in zip(names, covariates.T, strict=True) if few_differ(column, people)]
    shown = [at for at, name in enumerate(names) if not name.startswith("ancestry_PC") and name not in private]
    shown = shown[:_MOST_COVARIATES]
    is_share = {at: bool(np.isin(covariates[:, at], (0, 1)).all()) for at in shown}
    rows: list[tuple] = []
    for group, level in enumerate(levels or _QUARTERS):
        members = np.flatnonzero(groups == group)
        count = len(np.unique(people[members]))
        rows.append((level, count, None, None, None))
        for at in shown if count >= FEWEST_IN_GROUP else ():
            column = covariates[members, at]
            if not few_differ(column, people[members]):
                rows.append((level, count, names[at], column.mean(), None if is_share[at] else column.std(ddof=1)))
    rows += [(None, None, name, None, None) for name in private]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def private_covariates(summary: pl.DataFrame | None) -> list[str]:
    return [] if summary is None else summary.filter(pl.col("level").is_null())["covariate"].to_list()


def private_covariate_note(trait: str, summary: pl.DataFrame | None, table: str) -> list[str]:
    names = private_covariates(summary)
    return [
        f"{trait}: this page leaves out the effect of {listed(names)}, in which under {FEWEST_PEOPLE} people differ "
        f"from the rest. See {table}."
    ] * bool(names)


def cohort_chart(summary: pl.DataFrame, title: str) -> Panels:
    summary = summary.drop_nulls("level").with_columns(row=pl.col("level").rle_id().cast(float))
    sizes = summary.filter(pl.col("covariate").is_null())
    height = 12 + 22 * sizes.height
    counts = Chart(_WIDTH, height, title=title, x="People")
    names = (f"{level}: {count:,} people" for level, count in sizes.select("level", "people").iter_rows())
    counts.boxes(0, sizes["row"] - 0.35, sizes["people"], sizes["row"] + 0.35, names=names)
    counts.x.limits = (0, None)
    counts.rows(sizes["level"])
    charts = [counts]
    for own in summary.drop_nulls("covariate").partition_by("covariate", maintain_order=True):
        chart, (row, mean, sd) = Chart(_WIDTH, height, x=own["covariate"][0]), own.select("row", "mean", "sd")
        names = (f"{level}: {value:.3g}" for level, value in zip(own["level"], mean, strict=True))
        if sd.count():
            chart.segments(mean - sd, row, mean + sd, row)
            chart.points(mean, row, names=names)
        else:
            chart.boxes(0, row - 0.35, mean, row + 0.35, SKY, names=names)
            chart.x.label, chart.x.limits = f"{chart.x.label} (share)", (0, 1)
        chart.y.limits, chart.y.ticks = counts.y.limits, {}
        charts.append(chart)
    return Panels([charts])
