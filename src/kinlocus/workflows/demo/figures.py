"""The demo's figures, from the tables of `findings`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.io.ssf.reading import read_results
from kinlocus.normal_tail import Z_OF_95_PERCENT
from kinlocus.report.charts import BLUE, GREEN, INK, ORANGE, WHITE, Chart, Panels, Plot
from kinlocus.report.digest import ScanDigest
from kinlocus.report.scan_figures import manhattan

CAPTIONS = {
    "manhattan": "The scan of the families. Point at a variant for its name.",
    "variants": "Posterior means and 95% intervals beside the planted effects.",
    "traits": "Left: given the causes, the traits that only share their genes lose most of their z. Right: Mendelian "
    "randomization finds the causes' effects, and is misled by the others.",
}
_ROW_HEIGHT = 44


def variant_plots(rows: pl.DataFrame, folder: Path) -> dict[str, Callable[[], Plot]]:
    return {"manhattan": partial(_scan, folder), "variants": partial(_posteriors, rows)}


def trait_plots(rows: pl.DataFrame) -> dict[str, Callable[[], Plot]]:
    hits = rows.filter("significant")
    return {"traits": partial(_follow_ups, hits)} if hits.height else {}


def _scan(folder: Path) -> Chart:
    table = read_results(folder / "gwas/stage.tsv.gz").cast({"chromosome": pl.String})
    return manhattan(ScanDigest.of_table(table), "stage")


def _posteriors(rows: pl.DataFrame) -> Chart:
    chart = Chart(280, 80 * rows.height, x="Log odds of a later stage, per allele")
    kinds = {"scan": ("Scan", BLUE), "mcmc": ("MCMC", ORANGE), "prior": ("With the prior", GREEN)}
    for offset, (column, (label, colour)) in zip((-0.12, 0.06, 0.24), kinds.items(), strict=True):
        _intervals(chart, rows[column], rows[f"{column}_sd"], offset, colour, label)
    return _with_planted(chart, rows["planted"], rows["id"], -0.3)


def _follow_ups(hits: pl.DataFrame) -> Panels:
    height, places = _ROW_HEIGHT * hits.height, np.arange(hits.height)
    tests = Chart(380, height, title="The scores", x="z, pooled with the replication")
    tests.boxes(0, places - 0.3, hits["z"], places, BLUE, label="Alone")
    tests.boxes(0, places, hits["z_conditional"], places + 0.3, ORANGE, label="Given cholesterol and education")
    tests.vertical(0)
    tests.rows(hits["trait"])
    causal = Chart(380, height, title="Mendelian randomization", x="Log odds per SD of the trait")
    _intervals(causal, hits["mr"], hits["mr_se"], 0.12, BLUE, "Estimate, with its 95% interval")
    return Panels([[tests, _with_planted(causal, hits["planted"], hits["trait"], -0.12)]])


def _intervals(chart: Chart, means: pl.Series, sds: pl.Series, offset: float, colour: str, label: str) -> None:
    places, reach = np.arange(len(means)) + offset, Z_OF_95_PERCENT * sds
    chart.segments(means - reach, places, means + reach, places, colour)
    chart.points(means, places, colour, label=label)


def _with_planted(chart: Chart, planted: pl.Series, labels: pl.Series, offset: float) -> Chart:
    chart.vertical(0)
    chart.points(
        planted, np.arange(len(planted)) + offset, WHITE, size=8, shape="diamond", outline=INK, label="Planted"
    )
    chart.rows(labels)
    return chart
