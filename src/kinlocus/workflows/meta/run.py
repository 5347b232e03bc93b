"""`meta`: checks the files, pools them, and writes the result as GWAS-SSF."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.io.ssf import SsfMetadata, SsfOutput, open_writer
from kinlocus.io.ssf.writer import Encoded
from kinlocus.io.sumstats.dialects import STANDARDISED, are_on_one_scale
from kinlocus.io.sumstats.reader import SCALE_NOTE, SumstatsFile
from kinlocus.io.sumstats.union import VariantUnion
from kinlocus.io.sumstats.writing import NOT_VALID, write_plain
from kinlocus.kernels.meta import MOST_STUDIES
from kinlocus.options.limits import check_limits
from kinlocus.options.meta import MetaOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.report.charts import Plots
from kinlocus.report.meta import MetaDigest, Part, describe_meta, write_meta_report
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import written_to
from kinlocus.workflows.api.table_result import TableResult
from kinlocus.workflows.inputs.gwas_files import GwasFile, open_gwas_files
from kinlocus.workflows.inputs.independence import FEWEST_COMPARED, sample_of, warn_of_shared_people
from kinlocus.workflows.meta.studies import EFFECTIVE_N, ERROR, TOTAL_N, Study, StudyReader, Z, gather
from kinlocus.workflows.meta.table import MetaTable

logger = logging.getLogger(__name__)

_OTHER_UNIT = 1.6


@dataclass(frozen=True, repr=False)
class MetaResult(TableResult):
    studies: pl.DataFrame
    """One row for each file, in the order of the signs in `direction`."""
    matching: pl.DataFrame
    """Every row of every file, by what became of it."""
    findings: list[str]
    _plots: Plots

    @property
    def skipped(self) -> pl.DataFrame:
        """With a `reason`."""
        return self.output.skipped

    @property
    def failures(self) -> list[str]:
        return [] if self.output.count else ["every variant was skipped"]

    def summary(self) -> str:
        return "\n".join([*self.findings, *written_to(self.path)])

    @property
    def plots(self) -> Plots:
        return self._plots


@command(MetaOptions)
def meta(options: MetaOptions) -> MetaResult:
    """Meta-analyses GWAS files of one trait. A file that cannot be used stops the run, since the rest would mislead."""
    sources, paths = open_gwas_files(options)
    files = [source.opened() for source in sources]
    _check(files, options)
    with open_run("meta", options, paths) as run:
        union, read = VariantUnion(options.build), {}
        reader = StudyReader(options, union, run.path)
        with progress.track("Reading studies", len(sources)) as advance:
            for source in sorted(sources, key=lambda source: _turn(source, options.build)):
                read[source.name] = reader.read(source)
                advance(1)
        union.finish()
        studies = [read[source.name] for source in sources]
        _compare(studies, len(union), options)
        output, digest = _write(run, studies, union, _scale(files, options), options)
        counts = [(study.name, *item) for study in studies for item in study.counts.items()]
        matching = pl.DataFrame(counts, ["study", "rows", "count"], orient="row")
        findings = describe_meta(digest, len(studies), output.skipped_counts, options)
        result = MetaResult(options.name, output, _describe(studies), matching, findings, digest.plots(options.name))
        run.write_table("studies.tsv", result.studies)
        run.write_table("matching.tsv", matching)
        run.record(counts={"studies": len(studies), "pooled": output.count, **output.skipped_counts})
        run.record(failures=result.failures)
        write_meta_report(run, findings, digest, result.studies, matching, options)
    return result


def _check(files: list[SumstatsFile], options: MetaOptions) -> None:
    if not 2 <= len(files) <= MOST_STUDIES:
        raise InputError(f"A meta-analysis takes from 2 to {MOST_STUDIES:,} files, not {len(files):,}.")
    check_limits(options, {"maf_min": (0, 0.5), "info_min": (0, 2), "min_studies": (1, len(files))})
    if options.tau2 is not None and options.method != "random-effects":
        raise InputError("--tau2 is for random effects. Add --method random-effects.")
    if not any("other_allele" in file.dialect.columns for file in files):
        raise InputError("No file gives the other allele, so the effects cannot be aligned. Add it to one of them.")
    scales = [file.dialect.scale for file in files]
    if options.method != "sample-size" and (STANDARDISED in scales or not are_on_one_scale(scales)):
        named = {STANDARDISED: "z scores alone", None: "not stated"}
        listed = "; ".join(f"{file.name}: {named.get(scale, scale)}" for file, scale in zip(files, scales, strict=True))
        raise InputError(f"Pooling effects needs them on one scale ({listed}). Add --method sample-size.")
    if options.build and not any(file.build in (None, options.build) for file in files):
        raise InputError(f"--build is {options.build}, but {files[0].name} is on {files[0].build}.")


def _turn(source: GwasFile, build: str | None) -> tuple[bool, ...]:
    """The files that tell a variant best are read first, so that the others can be matched with them."""
    file = source.opened()
    is_elsewhere = build is not None and file.build not in (None, build)
    return is_elsewhere, *(name not in file.dialect.columns for name in ("other_allele", "position", "id"))


def _scale(files: list[SumstatsFile], options: MetaOptions) -> str:
    if options.method == "sample-size":
        return STANDARDISED
    return next((file.dialect.scale for file in files if file.dialect.scale), "not stated")


def _compare(studies: list[Study], count: int, options: MetaOptions) -> None:
    """Warns of what no header shows: effects in different units, and the same people twice."""
    sample = sample_of(count)
    z, errors, total, effective = (
        gather(studies, name, sample, len(sample)) for name in (Z, ERROR, TOTAL_N, EFFECTIVE_N)
    )
    # With a common unit, a variant's standard error times the root of N is about the same in every study.
    units = errors * np.sqrt(effective if all(EFFECTIVE_N in study.values for study in studies) else total)
    for at, study in enumerate(studies[1:], start=1) if options.method != "sample-size" else ():
        ratios = (units[at] / units[0])[~np.isnan(units[at] * units[0] * z[at] * z[0])]
        if len(ratios) >= FEWEST_COMPARED and not 1 / _OTHER_UNIT < (ratio := np.median(ratios)) < _OTHER_UNIT:
            logger.warning(
                "For its sample size, %s has standard errors %.2g times those of %s. Unless their shares of cases "
                "differ, the effects are in different units, and only --method sample-size is valid.",
                *(study.name, ratio, studies[0].name),
            )
    warn_of_shared_people([study.name for study in studies], z)


def _write(
    run: RunFolder, studies: list[Study], union: VariantUnion, scale: str, options: MetaOptions
) -> tuple[SsfOutput, MetaDigest]:
    table, digest, threads = MetaTable(studies, union, options), MetaDigest(), thread_count(options.threads)
    sizes = [study.n for study in studies if study.n is not None]
    metadata = SsfMetadata(
        trait=options.name,
        build=union.build,
        sample_size=round(sum(sizes)) if len(sizes) == len(studies) else None,
        notes=f"Meta-analysis ({options.method}) of {', '.join(study.name for study in studies)}. {SCALE_NOTE}{scale}.",
    )
    if table.lacking:
        logger.warning(NOT_VALID, "The meta-analysis", table.lacking)
        frames = list(ordered_map(table.frame, table.batches, threads))
        for frame in frames:
            digest.merge(MetaDigest.of(frame))
        whole = pl.concat(frames).fill_nan(None).with_columns(pl.col("^n$").round().cast(pl.Int64))
        return write_plain(run, whole, metadata, options.autosome_num, parquet=options.parquet), digest
    optional = ["effect_allele_frequency", *(["beta", "standard_error"] if options.method == "sample-size" else [])]
    rules = {"rsids": union.names["id"].str.starts_with("rs").any(), "autosomes": options.autosome_num}
    writer = open_writer(run, options.name, metadata, parquet=options.parquet, may_be_missing=optional, **rules)

    def encode(batch: slice) -> tuple[Encoded, Part]:
        frame = table.frame(batch)
        return writer.encode(frame), MetaDigest.of(frame)

    with progress.track("Pooling", len(union)) as advance:
        for encoded, part in ordered_map(encode, table.batches, threads):
            writer.append(encoded)
            digest.merge(part)
            advance(encoded.count + sum(encoded.skipped_counts.values()))
    return writer.finish(), digest


def _describe(studies: list[Study]) -> pl.DataFrame:
    rows = [(study.name, study.dialect, study.used, study.n, study.case_share, study.lambda_gc) for study in studies]
    numbers = dict.fromkeys(("n", "case_share", "lambda_gc"), pl.Float64)
    return pl.DataFrame(
        rows, {"study": pl.String, "dialect": pl.String, "n_variants": pl.Int64, **numbers}, orient="row"
    )
