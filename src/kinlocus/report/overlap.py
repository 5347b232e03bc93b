"""What the report and the summary of `bwas` say of sample overlap."""

import numpy as np
import polars as pl

from kinlocus.normal_tail import Z_OF_95_PERCENT
from kinlocus.report.charts import BLUE, GREY, Chart
from kinlocus.report.citations import cite
from kinlocus.report.numbers import counted
from kinlocus.report.wording import listed, paragraph
from kinlocus.scores.overlap import BEYOND_CHANCE, DECLARED, FOUND, NONE_FOUND

_MOST_NAMED, _MOST_DRAWN = 3, 100


def cautions(overlap: pl.DataFrame, associations: pl.DataFrame, threshold: float) -> list[str]:
    """`overlap` has a row for each file. `threshold` is the P under which a score is significant."""

    def files(rows: pl.DataFrame) -> str:
        return listed(rows["outcome"], _MOST_NAMED)

    lines = []
    for kind in (FOUND, DECLARED):
        if (rows := overlap.filter(pl.col("overlap") == kind, pl.col("corrected") > 0)).height:
            tests = counted(int(rows["corrected"].sum()), "test")
            lines.append(f"Sample overlap was {kind} for {files(rows)}: the bias is taken out of {tests}.")
    if (rows := overlap.filter(pl.col("withheld") > 0)).height:
        tests = counted(int(rows["withheld"].sum()), "test")
        lines.append(f"Sample overlap with {files(rows)} cannot be corrected in {tests}, so P is withheld.")
    if (rows := overlap.filter(pl.col("not_checked") > 0)).height:
        lines.append(
            f"Sample overlap was not checked in {counted(int(rows['not_checked'].sum()), 'test')} of {files(rows)}. "
            "Those P hold only if no one is in both GWAS. A check needs traits from `library build`, and whole GWAS."
        )
    is_real = pl.col("overlap_intercept").abs() >= BEYOND_CHANCE * pl.col("overlap_intercept_se")
    if (unclear := associations.filter(is_real, overlap=NONE_FOUND)).height:
        lines.append(
            f"In {counted(unclear.height, 'test')}, such as {unclear['trait'][0]} on {unclear['outcome'][0]}, sample "
            "overlap cannot be told from a strong genetic correlation. If people are shared, add --overlap present."
        )
    fragile = associations.filter("significant", overlap=NONE_FOUND, role="discovery")
    if (fragile := fragile.filter(pl.col("p_allowing_overlap") > threshold)).height:
        lines.append(
            f"No sample overlap was found for {files(fragile.unique('outcome', maintain_order=True))}, but one too "
            f"small to find could explain {counted(fragile.height, 'hit')}, such as {fragile['trait'][0]}. "
            "See p_allowing_overlap."
        )
    return lines


def methods(overlap: pl.DataFrame) -> str:
    withheld, unchecked = (int(overlap[column].sum()) for column in ("withheld", "not_checked"))
    refusal = f"No P was given for {counted(withheld, 'test')} with an overlap that could not be corrected." * bool(
        withheld
    )
    if not overlap["traits_checked"].max():
        return paragraph("Sample overlap could not be estimated.", refusal)
    text = (
        f"Sample overlap was estimated as the cross-trait LD score intercept {cite('genetic_correlation')} of the "
        f"differences and sums of z at up to {max(overlap['marker_pairs']):,} pairs of variants in LD."
    )
    correction = (
        "Where it was found or declared, its expected bias, from Stein's identity with the effect of thresholding and "
        "clumping, was subtracted, and the uncertainty of that was added to the variance."
    )
    return paragraph(
        text,
        f"It could not be estimated for {counted(unchecked, 'test')}." * bool(unchecked),
        correction if overlap["corrected"].max() else "No test was corrected for it.",
        refusal,
    )


def intercepts(rows: pl.DataFrame) -> Chart:
    """One file's intercepts in order, with 95% intervals. Of many, an even selection."""
    rows = rows.drop_nulls("overlap_intercept").sort("overlap_intercept").with_row_index("rank", 1)
    rows = rows[np.unique(np.linspace(0, rows.height - 1, min(rows.height, _MOST_DRAWN)).round().astype(int))]
    chart = Chart(520, 240, x="Traits, by rank", y="Cross-trait intercept")
    value, margin = rows["overlap_intercept"], Z_OF_95_PERCENT * rows["overlap_intercept_se"]
    chart.horizontal(0)
    chart.segments(rows["rank"], value - margin, rows["rank"], value + margin, GREY, width=0.8)
    names = (f"{score}\n{size:.3f}" for score, size in zip(rows["score"], value, strict=True))
    chart.points(rows["rank"], value, BLUE, names=names)
    return chart
