"""The report on a file of summary statistics."""

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.io.sumstats.harmonise import describe_counts
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.report import gwas_text
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.citations import cite
from kinlocus.report.digest import ScanDigest
from kinlocus.report.numbers import counted
from kinlocus.report.page import write_page
from kinlocus.report.scan_figures import CAPTIONS, scan_plots
from kinlocus.report.tables import counts_table, readable
from kinlocus.report.wording import file_name

_MANY_DROPPED = 0.05


def write_sumstats_report(
    run: RunFolder, file: SumstatsFile, name: str, digest: ScanDigest, kept: int, dropped: dict[str, int], size: object
) -> None:
    """`digest` is of the rows with a usable z, whether or not GWAS-SSF can hold them. `size` is the median N."""
    if run.path is None:
        return
    lost, source = sum(dropped.values()), file_name(file.name)
    facts = {"Dialect": file.dialect.name, "Scale of the effects": file.dialect.scale or "not stated"}
    counts = {"Rows kept": kept, "Rows dropped": lost, "With P < 5e-8": digest.significant, "Median sample size": size}
    results: list[Block] = [Facts(facts | counts | gwas_text.lambda_facts(digest))]
    results += [Figure(plot, make(), CAPTIONS[plot]) for plot, make in scan_plots(digest, name).items()]
    reading = [readable(_columns(file), "Columns")]
    if dropped:
        reading.append(counts_table(dropped, "Rows in the .skipped.tsv.gz file", "reason", "rows"))
    found = [
        f"{source} was read in the {file.dialect.name} dialect. {kept:,} of {counted(kept + lost, 'row')} were kept."
    ]
    care = [f"{lost:,} rows were dropped: {describe_counts(dropped)}."] * (lost > _MANY_DROPPED * (kept + lost))
    lifted = " Positions were lifted over with a chain file." * (run.settings["chain"] is not None)
    methods = (
        f"Summary statistics for {name} were converted to the columns of GWAS-SSF "
        f"{cite('gwas_ssf')}.{lifted} Of {counted(kept + lost, 'row')}, {kept:,} were kept"
        + (f"; the others were dropped ({describe_counts(dropped)})." if dropped else ".")
    )
    write_page(
        run,
        "Summary statistics",
        [Section("Results", results), Section("How the file was read", reading)],
        subtitle=source,
        found=found + [gwas_text.finding(name, digest)] * bool(digest.count),
        care=care + gwas_text.cautions(name, digest, {}),
        methods=methods,
    )


def _columns(file: SumstatsFile) -> pl.DataFrame:
    rows = []
    for quantity, source in file.dialect.columns.items():
        names = [source] if isinstance(source, str) else dict.fromkeys(source.meta.root_names())
        if quantity != "second_id":
            rows.append((quantity, ", ".join(map(file.table.require, names))))
    return pl.DataFrame(rows, ["quantity", "taken from"], orient="row")
