"""The report of `kinlocus score`. It shows counts and summaries, and no person's score."""

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.report.page import Facts, Notes, Section, Table, write_page


def write_score_report(
    run: RunFolder, scores: pl.DataFrame, coverage: pl.DataFrame, counts: dict[str, int], filled_from: str
) -> None:
    if run.path is None:
        return
    facts = {"People": scores.height, "Scores": scores.width - 2, "Missing calls count as the mean of": filled_from}
    variants = pl.DataFrame({"What became of them": list(counts), "Variants": list(counts.values())})
    caption = "The least covered first. Coverage is the share of the sum of weight squared times variance."
    sections = [
        Section("Overview", [Notes(run.warnings, warning=True), Facts(facts), Table(variants, "The genotypes")]),
        Section("Coverage", [Table(coverage.sort("coverage", maintain_order=True), caption)]),
    ]
    write_page(run, "Scores in a cohort", sections)
