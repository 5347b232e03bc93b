"""`kinlocus gwas`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import FitError, InputError
from kinlocus.io.fingerprints import fingerprint_file, paths_in
from kinlocus.io.genotypes import GenotypeSource, Part, open_genotypes
from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.genotypes.source import Block
from kinlocus.io.run_folder import RunFolder, open_run, safe_file_name
from kinlocus.io.ssf import Encoded, SsfMetadata, SsfSink, has_rsids, open_writer
from kinlocus.options.gwas import GwasOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.progress import track
from kinlocus.report.digest import FrameDigest
from kinlocus.report.gwas import ScanDigest, TraitReport, start_importing, write_gwas_report
from kinlocus.workflows.cohort import Cohort, TraitData
from kinlocus.workflows.command import command
from kinlocus.workflows.gwas_priors import ScanPriors
from kinlocus.workflows.gwas_result import GwasResult, TraitResult
from kinlocus.workflows.gwas_trait import TraitScan
from kinlocus.workflows.prior_file import open_prior
from kinlocus.workflows.relatedness import Relatedness, kinship_inputs
from kinlocus.workflows.study import Failures, algebra_threads, load_study, require_survivor

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Stream:
    """A trait's rows on their way out."""

    scan: TraitScan
    writer: SsfSink
    digest: ScanDigest


@command(GwasOptions)
def gwas(options: GwasOptions) -> GwasResult:
    """Test every variant in a Bayesian mixed model, for ordinal, binary and quantitative traits.

    Each variant gets an effect and a P value from the data alone, a posterior and a Bayes factor. A trait that fails
    is listed in the result's `failures` and the others go on; if every trait fails, the error is raised.
    """
    threads, prior_file = thread_count(options.threads), open_prior(options, options.autosome_num)
    source, variant_filter = open_genotypes(options, build=options.build), VariantFilter(options)
    paths = [*source.paths, *kinship_inputs(options)]
    with open_run("gwas", options, paths) as run:
        if run.path:
            start_importing()
        failures: Failures = {}
        cohort, relatedness = load_study(options, source, threads)
        priors = ScanPriors(options, prior_file, source, variant_filter, threads)
        scans = _fit(cohort, relatedness, priors, threads, failures)
        with threadpool_limits(1):
            streams = _scan(run, options, source, variant_filter, priors, scans, threads, failures)
        return _finish(run, options, paths, cohort, relatedness, priors, streams, failures)


def _fit(
    cohort: Cohort, relatedness: Relatedness | None, priors: ScanPriors, threads: int, failures: Failures
) -> list[TraitScan]:
    scans = []
    with algebra_threads(cohort, threads), track("Fitting null models", len(cohort.trait_names)) as advance:
        for name in cohort.trait_names:
            try:
                trait = cohort.analysis(name)
                priors.check_scale(trait)
                scans.append(TraitScan(trait, relatedness, len(cohort.ids), priors.sd))
            except (InputError, FitError) as error:
                failures[name] = error
            advance(1)
    require_survivor(len(scans), failures)
    return scans


def _scan(
    run: RunFolder,
    options: GwasOptions,
    source: GenotypeSource,
    variant_filter: VariantFilter,
    priors: ScanPriors,
    scans: list[TraitScan],
    threads: int,
    failures: Failures,
) -> list[_Stream]:
    """One pass over the genotypes serves every trait."""
    parts = variant_filter.parts(source, part_size(source))
    first = _first_block(parts)
    rules: dict[str, Any] = {
        "rsids": has_rsids(first.variants["id"]),
        "autosomes": options.autosome_num,
        "parquet": options.parquet,
    }
    streams = [
        _Stream(scan, open_writer(run, scan.trait.name, _metadata(scan.trait, options), **rules), ScanDigest())
        for scan in scans
    ]

    def work(part: Part | Block) -> tuple[int, list[tuple[_Stream, Encoded, FrameDigest]]]:
        block, done = part if isinstance(part, Block) else part.load(), []
        published = priors.of(block)
        for stream in streams if block.variants.height else ():
            if (name := stream.scan.trait.name) not in failures:
                try:
                    frame = stream.scan.rows(block, variant_filter, published)
                    done.append((stream, stream.writer.encode(frame), ScanDigest.of(frame)))
                except FitError as error:
                    failures[name] = error
        return block.variants.height, done

    everything: Iterator[Part | Block] = chain([first], parts)
    is_selective = any(choice is not None for choice in (options.chr, options.extract, options.exclude))
    with track("Scanning variants", None if is_selective else source.variant_count) as advance:
        for count, done in ordered_map(work, everything, threads):
            for stream, encoded, digest in done:
                stream.writer.append(encoded)
                stream.digest.merge(digest)
                priors.count(stream.scan.trait.name, digest.frame)
            advance(count)
    streams = [stream for stream in streams if stream.scan.trait.name not in failures]
    require_survivor(len(streams), failures)
    return streams


def _first_block(parts: Iterator[Part]) -> Block:
    for part in parts:
        if (block := part.load()).variants.height:
            return block
    raise InputError("No variant is left to test. Check the genotype files, and --chr, --extract and --exclude.")


def _metadata(trait: TraitData, options: GwasOptions) -> SsfMetadata:
    # With visits, a case is somebody who is one at any of them.
    cases = len(np.unique(trait.people[trait.values == 1])) if trait.kind == "binary" else None
    scale = "in the trait's units" if trait.kind == "quantitative" else "a population-averaged log odds ratio"
    return SsfMetadata(
        trait=trait.name,
        build=options.build,
        sample_size=trait.person_count,
        cases=cases,
        controls=None if cases is None else trait.person_count - cases,
        covariates=trait.covariate_names,
        notes=f"The trait is {trait.kind}, and beta is {scale}.",
    )


def _finish(
    run: RunFolder,
    options: GwasOptions,
    paths: list[Path],
    cohort: Cohort,
    relatedness: Relatedness | None,
    priors: ScanPriors,
    streams: list[_Stream],
    failures: Failures,
) -> GwasResult:
    results, reports, facts = {}, [], {}
    for stream in streams:
        scan, trait, digest, output = stream.scan, stream.scan.trait, stream.digest, stream.writer.finish()
        if not output.count:
            logger.warning("%s: every variant was skipped (%s).", trait.name, ", ".join(output.skipped_counts))
        run.write_table(f"{safe_file_name(trait.name)}.null.tsv", scan.null_model)
        unit = "people" if trait.person_count == len(trait.people) else "visits"
        levels = pl.DataFrame({"level": trait.levels, unit: trait.counts}, {"level": pl.String, unit: pl.Int64})
        people, of_priors = trait.person_count, priors.finish(run, scan)
        results[trait.name] = TraitResult(
            trait.name,
            trait.kind,
            people,
            levels,
            scan.null_model,
            scan.heritability,
            digest.top,
            digest.inflation,
            of_priors.curves,
            output,
        )
        reports.append(
            TraitReport(
                name=trait.name,
                digest=digest,
                facts={"Type": trait.kind, "People": people, "Heritability": scan.heritability, **of_priors.labelled},
                prior_curves=of_priors.curves,
                people=trait.losses[cohort.losses.height :],
                levels=levels,
                null_model=scan.null_model,
                skipped_counts=output.skipped_counts,
            )
        )
        facts[trait.name] = {
            **trait.facts,
            "random_effect": scan.has_random_effect,
            "heritability": scan.heritability,
            "variants": output.count,
            "skipped": output.skipped_counts,
            "lambda": digest.inflation,
            **of_priors.counts,
        }

    causes = {name: str(error) for name, error in failures.items()}
    for name, cause in causes.items():
        logger.warning("%s failed. %s", name, cause)
    kinship = relatedness.facts if relatedness else {"description": "none.", "loco": ""}
    run.record(people=cohort.losses.to_dicts(), kinship=relatedness and kinship, traits=facts, failures=causes)
    run.record(prior=priors.facts)
    notes = ["Kinship: {description} {loco}".format(**kinship)]
    write_gwas_report(run, reports, people=cohort.losses, notes=notes, prior=priors.facts, failures=causes)
    named = (
        path for field in fields(options) if field.name != "out" for path in paths_in(getattr(options, field.name))
    )
    inputs = {str(path.resolve()): fingerprint_file(path) for path in (*paths, *named) if path.is_file()}
    return GwasResult(results, causes, cohort.losses, options, inputs)
