"""`kinlocus join`."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import FitError, InputError
from kinlocus.io.checkpoints import warn_again
from kinlocus.io.fingerprints import is_recorded
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.io.ssf import open_writer
from kinlocus.io.ssf.reading import frames_to_write
from kinlocus.io.ssf.rows import FAULTS, RowRules
from kinlocus.options.common import as_list, as_paths
from kinlocus.options.genotypes import GENOTYPE_FILES
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.join import JoinOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.progress import track
from kinlocus.report.digest import ScanDigest
from kinlocus.version import VERSION
from kinlocus.workflows.api.command import command
from kinlocus.workflows.gwas.finish import LociStep, Stream, StudyFacts, finish_scan
from kinlocus.workflows.gwas.priors import count_priors
from kinlocus.workflows.gwas.ranges import TraitRows
from kinlocus.workflows.gwas.reopened import FinishedScan, recorded_options
from kinlocus.workflows.gwas.result import GwasResult
from kinlocus.workflows.gwas.study import ScanStudy
from kinlocus.workflows.join.checks import ScanPart, check_alike, check_cover, open_part
from kinlocus.workflows.loci.in_scan import ScanLoci, hits_of
from kinlocus.workflows.model.study import Failures

logger = logging.getLogger(__name__)


@command(JoinOptions)
def join(options: JoinOptions) -> GwasResult:
    """Join the scans of a job array into the folder that a single scan would have written.

    Every chromosome must be in exactly one part, and every part finished and made with the same null fit and options.
    """
    folders = as_paths(options.parts)
    if not folders:
        raise InputError("Name the folders of the scans to join.")
    if options.out is not None and Path(options.out).resolve() in [folder.resolve() for folder in folders]:
        raise InputError(f"--out {options.out} is one of the parts. Choose another, or leave it out of the parts.")
    parts = [open_part(folder) for folder in folders]
    check_alike(parts)
    check_cover(parts, options.chr)
    numbers = RowRules(autosomes=parts[0].settings["autosome_num"]).chromosome_numbers
    parts.sort(
        key=lambda part: min((numbers.get(name, len(numbers) + 1), name) for name in part.chromosomes["scanned"])
    )
    scan, threads = _single_scan(parts, options), thread_count(options.threads)
    inputs = {path: fingerprint for part in parts for path, fingerprint in part.record["inputs"].items()}
    failures = {name: cause for part in parts for name, cause in part.summary.failures.items()}
    if not (names := [name for name in parts[0].summary.traits if name not in failures]):
        raise InputError(f"Every trait failed in one part or another. {next(iter(failures.values()))}")

    with open_run("gwas", scan, inputs) as run:
        run.record(joined=[part.folder for part in parts], scanned_by=parts[0].version)
        if parts[0].version != VERSION:
            logger.warning("The parts were scanned by kinlocus %s. Cite that version, not this one.", parts[0].version)
        warn_again(dict.fromkeys(warning for part in parts for warning in part.summary.warnings))
        streams, (step, variant_count) = [], _reopen(run, scan, inputs, names, threads)
        with track("Joining tables", len(names) * len(parts)) as advance:
            for name in names:
                facts = parts[0].summary.traits[name]
                facts = facts._replace(metadata=replace(facts.metadata, build=scan.build))
                rsids = "rsid" in parts[0].summary.results[name]["_output"]["schema"]
                rules: dict[str, Any] = {"rsids": rsids, "autosomes": scan.autosome_num, "parquet": scan.parquet}
                stream = Stream(facts, open_writer(run, name, facts.metadata, **rules), curves=_curves(parts, name))
                for part in parts:
                    for rows in ordered_map(
                        partial(_encode, stream, scan, variant_count), _frames(part, name), threads
                    ):
                        stream.append(rows, step.loci if step else None)
                    advance(1)
                streams.append(stream)
        return finish_scan(run, scan, inputs, _study(parts), streams, failures, step)


def _single_scan(parts: list[ScanPart], options: JoinOptions) -> GwasOptions:
    """The options of the scan that would have given the joined tables."""
    # A scan that saved the fit for the others has it in its own folder, and they say where that is.
    settings = dict(next((part for part in parts if part.settings["null_fit"]), parts[0]).settings)
    for name in (*GENOTYPE_FILES, "prior_curve"):
        settings[name] = list(dict.fromkeys(item for part in parts for item in part.settings[name] or ())) or None
    settings["sample"] = _samples(parts)
    if options.build and settings["build"] not in (None, options.build):
        raise InputError(f"--build is {options.build}, but the scans had {settings['build']}. Leave it out.")
    own = {name: getattr(options, name) for name in ("out", "overwrite", "threads", "chr", "parquet")}
    own["parquet"] |= settings["parquet"]
    elsewhere = {"scheduler": None, "device": "cpu", "save_null": False, "build": settings["build"] or options.build}
    return recorded_options(settings | own | elsewhere)


def _samples(parts: list[ScanPart]) -> list[str] | None:
    """Each BGEN file keeps its own .sample file, since they may have the people in different orders."""
    of_file: dict[str, str] = {}
    for part in parts:
        of_file |= zip(as_list(part.settings["bgen"]), cycle(as_list(part.settings["sample"])))
    distinct = list(dict.fromkeys(of_file.values()))
    return list(of_file.values()) if len(distinct) > 1 else distinct or None


def _frames(part: ScanPart, trait: str) -> Iterator[pl.DataFrame]:
    stored = part.summary.results[trait]["_output"]
    for name, md5 in stored["files"]:
        yield from frames_to_write(part.folder / name, md5, stored["schema"], part.settings["autosome_num"])


def _encode(stream: Stream, scan: GwasOptions, variant_count: int | None, frame: pl.DataFrame) -> TraitRows:
    # Rows that GWAS-SSF cannot hold were tested all the same.
    as_scanned = frame.with_columns(pl.when(~pl.col("reason").is_in(FAULTS)).then("reason").alias("reason"))
    hits = hits_of(scan, variant_count, as_scanned)
    return TraitRows(stream.writer.encode(frame), ScanDigest.of(as_scanned), count_priors(frame), hits)


def _reopen(
    run: RunFolder, scan: GwasOptions, inputs: dict[str, Any], names: list[str], threads: int
) -> tuple[LociStep | None, int | None]:
    """Loci need the genotypes and the fit, which the tables do not. Also returns the number of variants."""
    if scan.no_loci:
        return None, None
    try:
        if is_recorded(vars(scan)):
            raise InputError("The scans took data from memory.")
        FinishedScan(scan, inputs, {}, None).check_inputs([scan.prior])
        source, failures = open_genotypes(scan, build=scan.build), Failures()
        study = ScanStudy(scan, source, threads, run.checkpoints)
        scans = {one.trait.name: (one, study.scan(one)) for one in study.fits(failures, names)}
        for error in failures.values():
            raise error
        return LociStep(ScanLoci(scan, source, threads), study.relatedness, scans), source.variant_count
    except (InputError, FitError) as error:
        logger.warning("The joined scan has no loci. %s", error)
        return None, None


def _curves(parts: list[ScanPart], trait: str) -> pl.DataFrame | None:
    tables = (part.summary.results[trait]["prior_curves"] for part in parts)
    curves = [table for table in tables if table is not None]
    return pl.concat(curves).unique(["id", "prior_z"], keep="first", maintain_order=True) if curves else None


def _study(parts: list[ScanPart]) -> StudyFacts:
    first = parts[0].summary.study
    chromosomes = {key: sorted({name for part in parts for name in part.chromosomes[key]}) for key in first.chromosomes}
    prior: Any = first.prior
    if any(part.summary.study.prior != prior for part in parts):
        # Each part met the whole prior file with its own genotypes, so the counts of rows cannot be added.
        prior = prior | {"rows": {}}
    return first._replace(prior=prior, chromosomes=chromosomes)
