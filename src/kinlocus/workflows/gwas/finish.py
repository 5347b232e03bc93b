"""From a scan's rows to its files, report and result, for `gwas` and `join` alike."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.io.archive import read_archive, write_archive
from kinlocus.io.run_folder import SUMMARY_FILE, RunFolder, safe_file_name
from kinlocus.io.ssf import SsfMetadata, SsfSink
from kinlocus.io.ssf.writer import reopen_output
from kinlocus.io.sumstats.dialects import LINEAR, LOG_ODDS
from kinlocus.io.sumstats.reader import SCALES_OF_A_SCAN
from kinlocus.options.gwas import GwasOptions
from kinlocus.report.cohort import summarise_cohort
from kinlocus.report.digest import ScanDigest
from kinlocus.report.gwas import TraitReport, write_gwas_report
from kinlocus.workflows.gwas.fit import FittedTrait
from kinlocus.workflows.gwas.priors import report_priors
from kinlocus.workflows.gwas.ranges import TraitRows
from kinlocus.workflows.gwas.result import GwasResult, TraitResult
from kinlocus.workflows.gwas.trait import TraitScan
from kinlocus.workflows.loci.in_scan import STORED_CLASSES as LOCI_CLASSES
from kinlocus.workflows.loci.in_scan import FoundLoci, ScanLoci
from kinlocus.workflows.loci.result import LociResult
from kinlocus.workflows.model.parameters import heritability_text
from kinlocus.workflows.model.relatedness import Relatedness

logger = logging.getLogger(__name__)


class StudyFacts(NamedTuple):
    people: pl.DataFrame
    """Kept and lost."""
    kinship: dict[str, Any] | None
    prior: dict[str, Any] | None
    chromosomes: dict[str, list[str]]
    """Those `scanned`, those `of_genotypes`, and those `of_fit`, whose genotypes may be others."""


class TraitFacts(NamedTuple):
    """All that is known of a trait before its scan, and nothing about any one person."""

    name: str
    fit: str
    record: dict[str, Any]
    levels: pl.DataFrame
    null_model: pl.DataFrame
    losses: pl.DataFrame
    cohort: pl.DataFrame
    metadata: SsfMetadata

    @staticmethod
    def of(fitted: FittedTrait, build: str | None) -> TraitFacts:
        trait, fit = fitted
        unit = "people" if trait.person_count == len(trait.people) else "visits"
        levels = pl.DataFrame({"level": trait.levels, unit: trait.counts}, {"level": pl.String, unit: pl.Int64})
        # With visits, a case is somebody who is one at any of them.
        cases = len(np.unique(trait.people[trait.values == 1])) if trait.kind == "binary" else None
        scale = SCALES_OF_A_SCAN[LINEAR if trait.kind == "quantitative" else LOG_ODDS]
        metadata = SsfMetadata(
            trait=trait.name,
            build=build,
            sample_size=trait.person_count,
            cases=cases,
            controls=None if cases is None else trait.person_count - cases,
            covariates=trait.covariate_names,
            notes=f"The trait is {trait.kind}{', quantile-normalized' * trait.is_normalized}, and beta is {scale}.",
        )
        heritability = heritability_text(fit.parameters)
        record = trait.facts | {"random_effect": fit.null.has_random_effect, "heritability": heritability}
        cohort = summarise_cohort(trait.levels, trait.values, trait.people, trait.covariate_names, trait.covariates)
        return TraitFacts(trait.name, fit.identity, record, levels, fit.parameters, trait.losses, cohort, metadata)


@dataclass
class Stream:
    """A trait's rows on their way out."""

    facts: TraitFacts
    writer: SsfSink
    digest: ScanDigest = field(default_factory=ScanDigest)
    prior_counts: Counter[str] = field(default_factory=Counter)
    curves: pl.DataFrame | None = None

    def append(self, rows: TraitRows, loci: ScanLoci | None) -> None:
        if loci:
            loci.add(self.facts.name, rows.hits)
        self.writer.append(rows.encoded)
        self.digest.merge(rows.digest)
        self.prior_counts.update(rows.prior_counts)


class Summary(NamedTuple):
    """What a finished scan keeps beside its tables, so that it can be returned again or joined."""

    study: StudyFacts
    traits: dict[str, TraitFacts]
    results: dict[str, dict[str, Any]]
    """The fields of each `TraitResult`."""
    failures: dict[str, str]
    warnings: list[str]
    """Those up to the end of the scan."""
    loci: LociResult | None

    @staticmethod
    def read(folder: Path) -> Summary:
        return read_archive(folder / SUMMARY_FILE, _STORED_CLASSES)

    def result(self, folder: Path, options: GwasOptions, inputs: dict[str, Any]) -> GwasResult:
        traits = {
            name: replace(TraitResult(**stored), _output=reopen_output(folder, stored["_output"]))
            for name, stored in self.results.items()
        }
        return GwasResult(traits, self.failures, self.study.people, options, inputs, self.loci)


_STORED_CLASSES = (Summary, StudyFacts, TraitFacts, SsfMetadata, TraitReport, ScanDigest, *LOCI_CLASSES)


class LociStep(NamedTuple):
    loci: ScanLoci
    relatedness: Relatedness | None
    scans: dict[str, tuple[FittedTrait, TraitScan]]


def finish_scan(
    run: RunFolder,
    options: GwasOptions,
    inputs: dict[str, Any],
    study: StudyFacts,
    streams: list[Stream],
    failures: dict[str, str],
    step: LociStep | None,
) -> GwasResult:
    warnings = list(run.warnings)
    results = {stream.facts.name: _finish_trait(run, options, study, stream) for stream in streams}
    facts = {name: result._report.model for name, result in results.items()}
    for name, cause in failures.items():
        logger.warning("%s failed. %s", name, cause)
    run.record(people=study.people.to_dicts(), kinship=study.kinship, traits=facts, failures=failures)
    run.record(prior=study.prior, chromosomes=study.chromosomes)
    found = FoundLoci(None, None)
    if step:
        scanned = [(*step.scans[name], result._output) for name, result in results.items()]
        found = step.loci.finish(run, scanned, step.relatedness)
    reports = [result._report for result in results.values()]
    write_gwas_report(
        run,
        reports,
        options=options,
        people=study.people,
        kinship=study.kinship,
        prior=study.prior,
        failures=failures,
        loci=found.report,
    )
    if run.path:
        stored = {name: vars(result) | {"_output": result._output.stored} for name, result in results.items()}
        described = {stream.facts.name: stream.facts for stream in streams}
        with run.write(SUMMARY_FILE) as path:
            write_archive(path, Summary(study, described, stored, failures, warnings, found.result), compress=True)
    return GwasResult(results, failures, study.people, options, inputs, found.result)


def _finish_trait(run: RunFolder, options: GwasOptions, study: StudyFacts, stream: Stream) -> TraitResult:
    trait, digest, output = stream.facts, stream.digest, stream.writer.finish()
    if not output.count and not options.null_only:
        message = "%s: every variant was skipped (%s)."
        if digest.count:
            message += " Their results are with the skipped variants, since GWAS-SSF cannot hold them."
        logger.warning(message, trait.name, ", ".join(output.skipped_counts))
    if digest.count:
        digest.manhattan_points()  # This thins them.
    run.write_table(f"{safe_file_name(trait.name)}.null.tsv", trait.null_model)
    kind, people, heritability = (trait.record[key] for key in ("type", "people", "heritability"))
    report_priors(run, trait.name, stream.prior_counts, stream.curves)
    counts = {"variants": output.count, "skipped": output.skipped_counts, "lambda": digest.inflation}
    counts["lambda_common"] = digest.common_inflation
    top = digest.top
    if top.height:
        top = top.clone().insert_column(
            top.get_column_index("log10_p_value"), (10 ** top["log10_p_value"]).alias("p_value")
        )
    report = TraitReport(
        name=trait.name,
        digest=digest,
        model=trait.record | {"null_fit": trait.fit} | counts | dict(stream.prior_counts),
        cohort=trait.cohort,
        prior_curves=stream.curves,
        people=trait.losses[study.people.height :],
        levels=trait.levels,
        null_model=trait.null_model,
        skipped_counts=output.skipped_counts,
    )
    return TraitResult(
        trait.name,
        kind,
        people,
        trait.levels,
        trait.null_model,
        heritability,
        top,
        digest.inflation,
        stream.curves,
        output,
        report,
    )
