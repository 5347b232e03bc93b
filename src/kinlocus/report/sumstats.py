"""The report on a file of summary statistics."""

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.report.page import Facts, Notes, Section, Table, write_page

_MEDIAN_CHI_SQUARED = 0.4549364


def write_sumstats_report(
    run: RunFolder, file: SumstatsFile, rows: pl.DataFrame, kept: int, dropped: dict[str, int]
) -> None:
    """`rows` are those with a usable z."""
    facts = {"Dialect": file.dialect.name, "Scale of the effects": file.dialect.scale or "not stated"}
    counts = {"Rows kept": kept, "Rows dropped": sum(dropped.values())}
    figures = rows.select(
        (pl.col("z").pow(2).median() / _MEDIAN_CHI_SQUARED).alias("Genomic inflation"),
        (10 ** -pl.col("neg_log10_p") < 5e-8).sum().alias("With P < 5e-8"),
        pl.col("n").median().alias("Median sample size"),
    ).row(0, named=True)
    columns = [
        (
            quantity,
            ", ".join(
                map(
                    file.table.require, [source] if isinstance(source, str) else dict.fromkeys(source.meta.root_names())
                )
            ),
        )
        for quantity, source in file.dialect.columns.items()
        if quantity != "second_id"
    ]
    sections = [
        Section("Overview", [Facts(facts | counts), Notes(run.warnings, warning=True)]),
        Section("Results", ["Of all rows with a usable z, whether or not GWAS-SSF can hold them.", Facts(figures)]),
        Section("Columns", [Table(pl.DataFrame(columns, ["quantity", "taken from"], orient="row"))]),
    ]
    if dropped:
        reasons = pl.DataFrame({"reason": list(dropped), "rows": list(dropped.values())})
        sections.append(
            Section("Dropped rows", [Table(reasons, "The rows themselves are in the .skipped.tsv.gz file.")])
        )
    write_page(run, "Summary statistics", sections, subtitle=file.name.rpartition("/")[2])
