"""The order of steps in `bwas`, and its result."""

import logging
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.library.store import open_library
from kinlocus.io.p_values import with_exact_p
from kinlocus.io.run_folder import open_run
from kinlocus.io.sumstats.reader import named_columns, open_sumstats
from kinlocus.io.table_source import is_path
from kinlocus.options.bwas import BwasOptions
from kinlocus.options.common import as_list, as_names, as_paths
from kinlocus.options.limits import check_limits
from kinlocus.report.bwas import BwasTables, plots_of, summarise, write_bwas_report
from kinlocus.report.charts import Plots
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result, written_to
from kinlocus.workflows.bwas import tables
from kinlocus.workflows.bwas.follow_ups import follow_up
from kinlocus.workflows.bwas.mr_step import MrStep
from kinlocus.workflows.bwas.scanner import Scanner, Source
from kinlocus.workflows.inputs.exclusion import Exclusion
from kinlocus.workflows.inputs.gwas_files import name_files, require_columns
from kinlocus.workflows.inputs.score_choice import chosen_scores, score_indices

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class BwasResult(BwasTables, Result):
    path: Path | None
    failures: dict[str, str]
    """The outcomes that could not be scanned, and why."""

    def summary(self) -> str:
        failed = [f"{outcome} failed: {problem}" for outcome, problem in self.failures.items()]
        return "\n".join([*summarise(self), *failed, *written_to(self.path)])

    @property
    def plots(self) -> Plots:
        return plots_of(self)


@command(BwasOptions)
def bwas(options: BwasOptions) -> BwasResult:
    """Tests every score of a library against outcome GWAS, and follows up the significant ones."""
    _check(options)
    library = chosen_scores(open_library(options.library), options.traits, options.traits_from)
    named = score_indices(library.traits["trait"], as_names(options.condition), "--condition")
    studies = _studies(options, library.panel.autosomes)
    inputs = [*Exclusion(options.exclude_region).files, *filter(is_path, [options.library])]
    with open_run("bwas", options, inputs) as run:
        scanner, mr = Scanner(library, options), MrStep(library, options)
        parts, failures = [], {}
        with progress.track("Scanning outcomes", len(studies)) as advance:
            for sources in studies:
                try:
                    parts.append(_analyse(scanner, sources, named, mr, options))
                except InputError as error:
                    failures[sources[0].name] = str(error)
                    if len(failures) == len(studies):
                        raise
                    logger.warning("%s failed: %s", sources[0].name, error)
                advance(1)
        joined = {name: pl.concat(part[name] for part in parts) for name in parts[0]}
        joined |= {name: tables.finish(joined[name]) for name in joined.keys() & {"associations", "meta"}}
        found: dict[str, Any] = {"meta": None, "enrichment": None, **joined, "mr": mr.finish(run)}
        threshold = options.alpha / len(library.weights)
        result = BwasResult(**found, threshold=threshold, path=run.path, failures=failures)
        for name in (field.name for field in fields(BwasTables) if field.name in joined):
            run.write_table(f"{name}.tsv", with_exact_p(joined[name]))
        counts = {"scores": len(library.weights), "variants": len(library.panel), "outcomes": len(parts)}
        run.record(counts=counts, failures=failures)
        write_bwas_report(run, result, options, failures)
    return result


def _analyse(
    scanner: Scanner, sources: list[Source], named: np.ndarray, mr: MrStep, options: BwasOptions
) -> dict[str, pl.DataFrame]:
    """The tables of one outcome and its replications."""
    scans = scanner.scan(sources)
    roles = [tables.DISCOVERY, *[tables.REPLICATION] * (len(scans) - 1)]
    single = [tables.association_table(scanner, *pair, options.alpha) for pair in zip(scans, roles, strict=True)]
    counts = [(scan.source.name, *item) for scan in scans for item in scan.outcome.counts.items()]
    found = {
        "associations": pl.concat(single),
        "overlap": tables.overlap_table(scans),
        "matching": pl.DataFrame(counts, ["outcome", "rows", "count"], orient="row"),
    }
    if len(scans) > 1:
        found["meta"] = tables.meta_table(scanner, scans, options)
        found["enrichment"] = tables.enrichment_table(single[0], found["meta"])
    mr.add(scans, found.get("meta", single[0]))
    return found | vars(follow_up(scanner, scans, found.get("meta", single[0]), named, options))


def _check(options: BwasOptions) -> None:
    check_limits(options, {"min_coverage": (0, 1), "alpha": (1e-300, 1), "cluster_r": (0, 1), "clusters": (1, 100_000)})
    if not all(size > 0 for size in as_list(options.n)):
        raise InputError(f"--n is {' '.join(map(str, as_list(options.n)))}. Give sample sizes above 0.")
    if as_names(options.overlap_traits) and not set(as_list(options.overlap)) - {"check"}:
        raise InputError("--overlap-traits names the scores of a declaration. Add --overlap present or absent.")


def _studies(options: BwasOptions, autosomes: int) -> list[list[Source]]:
    """Each outcome, followed by its replications. Every header is checked before any file is read."""
    outcomes, replications = as_paths(options.sumstats), as_paths(options.replication)
    given = [*outcomes, *replications]
    if not outcomes or (len(outcomes) > 1 and len(replications) not in (0, len(outcomes))):
        raise InputError(
            f"--sumstats has {len(outcomes)} files and --replication {len(replications)}. Give one for each."
        )
    if len(sizes := as_list(options.n) or [None] * len(given)) != len(given):
        raise InputError(f"--n has {len(sizes)} values for {len(given)} files. Give one for each, in order.")
    declared = as_list(options.overlap) or ["check"]
    if len(declared) not in (1, len(given)):
        raise InputError(f"--overlap has {len(declared)} values for {len(given)} files. Give one, or one for each.")
    defaults = [
        f"{role}_{number + 1}"
        for role, files in (("outcome", outcomes), ("replication", replications))
        for number in range(len(files))
    ]
    names, columns = name_files(given, options.outcome_name, defaults, "--outcome-name"), named_columns(options)
    required = columns if len(given) == 1 else {}
    sources = [
        Source(name, open_sumstats(file, required, if_present=columns, name=name, autosomes=autosomes), *told)
        for name, file, *told in zip(names, given, sizes, declared * (len(given) // len(declared)), strict=True)
    ]
    require_columns([source.file for source in sources], columns)
    studies = [sources[first :: len(outcomes)] for first in range(len(outcomes))]
    for study in studies:
        tables.check_scales(study, options)
    return studies
