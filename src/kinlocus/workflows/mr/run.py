"""`kinlocus mr`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.instruments import Pair, read_instruments
from kinlocus.io.library.panel import Panel
from kinlocus.io.regions import within
from kinlocus.io.run_folder import open_run
from kinlocus.io.sumstats.harmonise import align
from kinlocus.options.common import as_list, flag_of
from kinlocus.options.genotypes import GENOTYPE_SOURCES
from kinlocus.options.limits import CLUMP_LIMITS, check_limits
from kinlocus.options.mr import MrOptions
from kinlocus.parallel import thread_count
from kinlocus.report.mr import IVW, UNCHECKED, MrTables, summarise, write_mr_report
from kinlocus.scores.meta import POOLED
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result, written_to
from kinlocus.workflows.inputs.exclusion import Exclusion
from kinlocus.workflows.mr.instruments import EXCLUDED, NOT_IN_PANEL, choose, pooled
from kinlocus.workflows.mr.panel import read_panel_at
from kinlocus.workflows.mr.studies import Studies
from kinlocus.workflows.mr.tables import MOST_INSTRUMENTS, analyse, write_tables

logger = logging.getLogger(__name__)

_ONLY_FOR_FILES = (
    "exposure",
    "outcome",
    "preset",
    "clump_p1",
    "clump_r2",
    "clump_kb",
    "top",
    "exposure_n",
    "outcome_n",
)
_ONLY_FOR_TABLES = ("exposure_beta", "exposure_se", "outcome_beta", "outcome_se")
_LIMITS = {**CLUMP_LIMITS, "top": (1, MOST_INSTRUMENTS)}


@dataclass(frozen=True, repr=False)
class MrResult(MrTables, Result):
    path: Path | None
    failures: dict[str, str]
    """The files that could not be used and the pairs that have no estimate, and why."""

    def summary(self) -> str:
        lines = [*summarise(self), f"Take care: {UNCHECKED}", *self._failed]
        return "\n".join([*lines, *written_to(self.path)])

    @property
    def _failed(self) -> list[str]:
        return [f"{name} failed: {problem}" for name, problem in self.failures.items()]


@command(MrOptions)
def mr(options: MrOptions) -> MrResult:
    """Estimates the causal effects of exposures on outcomes by two-sample Mendelian randomization."""
    has_panel = any(as_list(getattr(options, kind)) for kind in GENOTYPE_SOURCES)
    _check(options, has_panel)
    studies = Studies(options) if options.harmonised is None else None
    source = open_genotypes(options, build=options.build) if has_panel else None
    exclusion = Exclusion(options.exclude_region)
    with open_run("mr", options, [*(source.paths if source else []), *exclusion.files]) as run:
        pairs = [] if studies else read_instruments(options)
        variants = studies.read_exposures() if studies else [pair.rows for pair in pairs]
        panel = read_panel_at(source, variants, options, run.path) if source else None
        intervals = exclusion.intervals(panel.build if panel else options.build) if exclusion else None
        if panel:
            pairs = studies.pairs(panel) if studies else [_in_panel(pair, panel) for pair in pairs]
        if intervals is not None:
            pairs = [_outside(pair, intervals) for pair in pairs]
        if options.meta:
            pairs = _with_meta_analyses(pairs)
        if studies and panel:
            pairs = [choose(pair, panel, options.rule()) for pair in pairs]
        tables = analyse(pairs, panel, seed=options.seed, threads=thread_count(options.threads))
        failed = tables.estimates.filter(pl.col("method") == IVW, pl.col("effect").is_null())
        failures = {"{exposure} on {outcome}".format(**row): row["status"] for row in failed.rows(named=True)}
        if len(failures) == len(pairs):
            raise InputError("{} has {}.".format(*next(iter(failures.items()))))
        result = MrResult(**vars(tables), path=run.path, failures=(studies.failures if studies else {}) | failures)
        write_tables(run, result)
        rule = options.rule() if studies else None
        run.record(counts={"pairs": len(pairs)}, instruments=rule and vars(rule), failures=result.failures)
        write_mr_report(run, result, rule, exclusion.regions, result._failed)
    return result


def _check(options: MrOptions, has_panel: bool) -> None:
    check_limits(options, _LIMITS)
    if options.harmonised is None and not (options.exposure and options.outcome):
        raise InputError("Give --exposure, --outcome and a reference panel; or ready instruments as --harmonised.")
    if options.harmonised is None and not has_panel:
        raise InputError("Clumping needs a reference panel. Give one with --bfile, --pfile, --vcf or --bgen.")
    for name in _ONLY_FOR_TABLES if options.harmonised is None else _ONLY_FOR_FILES:
        if getattr(options, name) is not None:
            what = "applies only to" if options.harmonised is None else "does not apply to the ready instruments of"
            raise InputError(f"{flag_of(name)} {what} --harmonised. Leave it out.")


def _in_panel(pair: Pair, panel: Panel) -> Pair:
    """Ready instruments, told for the panel's effect allele. One whose LD cannot be known is left out."""
    if pair.rows.is_empty():
        return pair
    if pair.rows["effect_allele"].has_nulls() or pair.rows["other_allele"].has_nulls():
        raise InputError("The sign of LD needs each instrument's effect_allele and other_allele. Add those columns.")
    located = panel.index.locate(pair.rows)
    alignment = align(located, panel.index, pair.exposure, value="beta_exposure")
    kept = replace(pair, rows=located).keep(alignment.rows, f"{NOT_IN_PANEL}, or of unknown strand")
    if lost := pair.rows.height - kept.rows.height:
        logger.warning("%s: %d instruments are left out, since the panel cannot give their LD.", pair.exposure, lost)
    rows = kept.rows.with_columns(
        pl.col("beta_exposure", "beta_outcome") * pl.Series(alignment.signs),
        *panel.names.collect()[alignment.variants].select("effect_allele", "other_allele"),
        place=panel.places[alignment.variants],
        key=alignment.variants,
    )
    return replace(kept, rows=rows)


def _outside(pair: Pair, intervals: np.ndarray) -> Pair:
    if not (places := pair.rows["place"].to_numpy()).all():
        raise InputError(
            f"--exclude-region needs each instrument's place, and {np.count_nonzero(places == 0)} of {pair.exposure} "
            "have none. Add the columns chr and pos, or give a reference panel."
        )
    return pair.keep(~within(places, intervals), EXCLUDED)


def _with_meta_analyses(pairs: list[Pair]) -> list[Pair]:
    by_exposure: dict[str, list[Pair]] = {}
    for pair in pairs:
        by_exposure.setdefault(pair.exposure, []).append(pair)
    if len(by_exposure) == len(pairs):
        logger.warning("--meta has nothing to pool, since there is one outcome.")
    if any(pair.outcome == POOLED for pair in pairs):
        raise InputError(f"An outcome is named {POOLED!r}, as the result of --meta will be. Use --outcome-name.")
    return [pair for own in by_exposure.values() for pair in ([*own, pooled(own)] if len(own) > 1 else own)]
