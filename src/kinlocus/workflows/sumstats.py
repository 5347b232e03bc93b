"""`sumstats`: any dialect to GWAS-SSF, with an account of every row."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.places import from_places
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.io.ssf import SsfMetadata, SsfOutput, has_rsids, open_writer
from kinlocus.io.sumstats.duplicates import repeats_in_file
from kinlocus.io.sumstats.harmonise import describe_counts
from kinlocus.io.sumstats.liftover import lift
from kinlocus.io.sumstats.reader import SCALE_NOTE, SumstatsFile, name_of, named_columns, open_sumstats
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, StatedSize, described_size, sample_sizes
from kinlocus.io.sumstats.writing import NOT_VALID, what_is_lacking, write_plain
from kinlocus.options.limits import check_limits
from kinlocus.options.sumstats import SumstatsOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.report.charts import Plots
from kinlocus.report.digest import ScanDigest
from kinlocus.report.scan_figures import scan_plots
from kinlocus.report.sumstats import write_sumstats_report
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import written_to
from kinlocus.workflows.api.table_result import TableResult

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1 << 17
_MANDATORY_NUMBERS = ("beta", "standard_error", "effect_allele_frequency")
_CARRIED = {  # without these, `ldsc` and `meta` would give other numbers for the converted file
    "cases": pl.col("cases").round().cast(pl.Int64, strict=False).alias("n_cases"),
    "controls": pl.col("controls").round().cast(pl.Int64, strict=False).alias("n_controls"),
    "n_effective": pl.col("n_effective"),
    "info": pl.col("info").clip(0, 1),
}


@dataclass(frozen=True, repr=False)
class SumstatsResult(TableResult):
    dialect: str
    scale: str | None
    build: str | None
    _digest: ScanDigest

    @property
    def plots(self) -> Plots:
        return Plots(scan_plots(self._digest, self._name))

    def _tables(self) -> dict[str, pl.DataFrame]:
        return {} if self.path else {"results": self.results, "dropped": self.dropped}

    @property
    def dropped(self) -> pl.DataFrame:
        """With a `reason`."""
        return self.output.skipped

    @property
    def dropped_counts(self) -> dict[str, int]:
        return self.output.skipped_counts

    @property
    def failures(self) -> list[str]:
        return [] if self.output.count else ["every row was dropped"]

    def summary(self) -> str:
        lost = f"Dropped: {describe_counts(self.dropped_counts)}." if self.dropped_counts else "None was dropped."
        return "\n".join([f"Read as {self.dialect}. Kept {self.output.count:,} rows. {lost}", *written_to(self.path)])


@command(SumstatsOptions)
def sumstats(options: SumstatsOptions) -> SumstatsResult:
    """Checks summary statistics of any dialect, and writes them as GWAS-SSF."""
    check_limits(options, {"n": (1, 10**10)})
    file = open_sumstats(options.file, named_columns(options), autosomes=options.autosome_num)
    name, threads = options.name or name_of(options.file, "sumstats"), thread_count(options.threads)
    build = options.build or (None if options.chain else file.build)
    if options.chain is None and file.build not in (None, build):
        raise InputError(f"--build is {build}, but {file.name} is on {file.build}. Add --chain to lift it over.")
    if options.chain is not None and build is not None and file.build == build:
        raise InputError(f"{file.name} is on {build} already, and --chain would move it again. Leave out --chain.")
    with open_run("sumstats", options) as run:
        read = file.read(extras=["p", "info", *SIZE_EXTRAS], threads=threads)
        rows = pl.concat([read.rows, read.dropped.cast({"reason": pl.String})], how="diagonal")
        if "n_effective" in rows and (sizes := sample_sizes(rows, file, StatedSize())) and sizes.is_effective:
            rows = rows.with_columns(n_effective=pl.Series(sizes.values, nan_to_null=True))
        if options.chain is not None:
            rows = lift(rows, Path(options.chain), options.autosome_num)
            if build is None:
                logger.warning("The YAML file will not state a genome build. Name the chain's new one with --build.")
        if lacking := what_is_lacking(read.rows):
            logger.warning(NOT_VALID, file.name, lacking)
        else:
            unplaced = pl.when(pl.col("place") == 0).then(pl.lit("no valid chromosome and position"))
            rows = rows.with_columns(pl.coalesce("reason", unplaced))
        rows = _mark_duplicates(rows).with_columns(pl.col("n").fill_null(options.n or pl.col("n")))
        table = _ssf_columns(rows)
        metadata = _metadata(name, table, file, build)
        if lacking:
            output = write_plain(run, table, metadata, options.autosome_num, parquet=options.parquet)
        else:
            output = _write_ssf(run, table, metadata, options)
        digest = ScanDigest.of_table(table)
        result = SumstatsResult(name, output, file.dialect.name, file.dialect.scale, build, digest)
        counts = {"kept": output.count} | output.skipped_counts
        run.record(dialect=result.dialect, scale=result.scale, counts=counts, failures=result.failures)
        write_sumstats_report(run, file, name, digest, output.count, output.skipped_counts, rows["n"].median())
    return result


def _mark_duplicates(rows: pl.DataFrame) -> pl.DataFrame:
    usable = rows.with_row_index("row").filter(pl.col("reason").is_null())
    repeats, reasons = repeats_in_file(usable)
    return rows.with_columns(rows["reason"].scatter(usable["row"].gather(repeats), reasons)) if len(repeats) else rows


def _ssf_columns(rows: pl.DataFrame) -> pl.DataFrame:
    chromosome, position = from_places(rows["place"].to_numpy())
    return rows.select(
        chromosome,
        position.alias("base_pair_location"),
        *("effect_allele", "other_allele", "beta", "standard_error"),
        pl.col("frequency").alias("effect_allele_frequency"),
        pl.when(pl.col("neg_log10_p") >= 0).then(-pl.col("neg_log10_p")).alias("log10_p_value"),
        "id",
        *([pl.col("n").round().cast(pl.Int64)] if rows["n"].count() else []),
        *(kept for name, kept in _CARRIED.items() if name in rows and rows[name].count()),
        *(["z"] if rows["standard_error"].filter(rows["reason"].is_null()).has_nulls() else []),
        "reason",
    )


def _metadata(name: str, table: pl.DataFrame, file: SumstatsFile, build: str | None) -> SsfMetadata:
    stated = described_size(file)
    size = table["n"].max() if "n" in table.columns else stated.total
    notes = f"Converted by kinlocus from {file.dialect.name}. {SCALE_NOTE}{file.dialect.scale or 'not stated'}."
    metadata = SsfMetadata(trait=name, build=build, sample_size=size, notes=notes, software=None)  # type: ignore[arg-type]
    if stated.cases and stated.controls:
        metadata = replace(metadata, cases=round(stated.cases), controls=round(stated.controls))
    return metadata


def _write_ssf(run: RunFolder, table: pl.DataFrame, metadata: SsfMetadata, options: SumstatsOptions) -> SsfOutput:
    # A row is still of use without a frequency, and a file of z scores without effects.
    optional = [column for column in _MANDATORY_NUMBERS if table[column].has_nulls()]
    rules = {"rsids": has_rsids(table["id"]), "may_be_missing": optional, "autosomes": options.autosome_num}
    writer = open_writer(run, metadata.trait, metadata, parquet=options.parquet, **rules)
    for encoded in ordered_map(writer.encode, table.iter_slices(_ROWS_AT_ONCE), thread_count(options.threads)):
        writer.append(encoded)
    return writer.finish()
