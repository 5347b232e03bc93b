"""The report of `kinlocus score`. It shows counts and summaries, and no person's score."""

from functools import partial

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.report.blocks import Block, Figure, Section
from kinlocus.report.charts import BLUE, ORANGE, Chart, Plots
from kinlocus.report.numbers import counted
from kinlocus.report.page import write_page
from kinlocus.report.tables import counts_table, readable
from kinlocus.report.wording import listed

_MOST_DRAWN = 20
_COVERAGE = "Coverage is the share of a score's sum of weight squared times variance that the genotypes have."


def score_plots(coverage: pl.DataFrame) -> Plots:
    return Plots({"coverage": partial(_coverage, coverage)})


def write_score_report(
    run: RunFolder, scores: pl.DataFrame, coverage: pl.DataFrame, counts: dict[str, int], filled_from: str
) -> None:
    if run.path is None:
        return
    is_empty = coverage["n_matched"] == 0
    shares = coverage["coverage"].filter(~is_empty)
    made = f"{counted(scores.width - 2, 'score')} for {counted(scores.height, 'person', 'people')}"
    covered = f"a median of {shares.median():.1%} of a score's weight (lowest {shares.min():.1%})"  # type: ignore[str-bytes-safe]
    care = [f"The genotypes have no variant of {listed(coverage['trait'].filter(is_empty))}."] * int(is_empty.any())
    variants = counts_table(
        counts, "Variants of the genotypes. Not found: in no score.", "what became of them", "variants"
    )
    blocks: list[Block] = [
        Figure("coverage", _coverage(coverage), f"The least covered scores. {_COVERAGE}"),
        readable(coverage.sort("coverage", maintain_order=True), "The least covered first"),
    ]
    write_page(
        run,
        "Scores in a cohort",
        [Section("Coverage", blocks), Section("Matching variants", [variants])],
        found=[f"scores.tsv has {made}.", f"The genotypes have {covered}."],
        care=care,
        methods=f"We computed {made}, as sums of weight times allele dosage after aligning the alleles. A missing "
        f"call was given the mean of {filled_from}. The genotypes covered {covered}, counting each variant by its "
        "squared weight times its variance.",
    )


def _coverage(coverage: pl.DataFrame) -> Chart:
    shown = coverage.sort("coverage", maintain_order=True).head(_MOST_DRAWN)
    shown = shown.with_columns(row=pl.int_range(pl.len()), label=pl.coalesce("name", "trait"))
    chart = Chart(380, 10 + 19 * shown.height, x="Coverage")
    for own in shown.partition_by("status"):
        names = (f"{label}: {share:.1%}" for label, share in own["label", "coverage"].iter_rows())
        colour, label = (BLUE, "") if own["status"][0] == "ok" else (ORANGE, "low coverage")
        chart.boxes(0, own["row"] - 0.35, own["coverage"], own["row"] + 0.35, colour, label=label, names=names)
    chart.x.limits = (0, 1)
    chart.rows(shown["label"])
    return chart
