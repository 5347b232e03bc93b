"""The priors of a scan: what each block gets, what came of them, and the curves that were asked for."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.selection import VariantFilter, find_variants
from kinlocus.io.genotypes.source import Block
from kinlocus.io.p_values import with_exact_p
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.mixed.priors import CONFLICT_P, Published
from kinlocus.options.common import as_names
from kinlocus.options.gwas import GwasOptions
from kinlocus.workflows.gwas.prior_curves import prior_curves, published_for_curves
from kinlocus.workflows.gwas.trait import TraitScan
from kinlocus.workflows.model.prior_file import kept_prior
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)


class ScanPriors:
    """Without a prior file and curves it does nothing. Only `of` may be called from worker threads."""

    def __init__(
        self,
        options: GwasOptions,
        file: SumstatsFile | None,
        source: GenotypeSource,
        variant_filter: VariantFilter,
        threads: int,
        saved: Checkpoints,
    ) -> None:
        self._filter = variant_filter
        named = find_variants(source, as_names(options.prior_curve), threads) if options.prior_curve else None
        self._table = kept_prior(
            saved, file, options.prior_model, source, options.build, threads, is_job=options.null_fit is not None
        )
        self._curves = (named, published_for_curves(named, self._table, options.prior_model)) if named else None

    @property
    def facts(self) -> dict[str, Any] | None:
        return self._table.facts if self._table else None

    def check_scale(self, trait: TraitData) -> None:
        if self._table:
            self._table.check_scale(trait.name, trait.kind, float(trait.values.std()))

    def of(self, block: Block) -> Published | None:
        return self._table.of(block.variants) if self._table and block.variants.height else None

    def curves(self, trait: str, scan: TraitScan) -> pl.DataFrame | None:
        if self._curves is None:
            return None
        return prior_curves(trait, *self._curves, lambda block, prior: scan.rows(block, self._filter, prior))


def count_priors(rows: pl.DataFrame) -> dict[str, int]:
    flags = rows.get_column("prior_conflict", default=None)
    return {} if flags is None else {"with_prior": flags.count(), "prior_conflicts": int(flags.sum())}


def report_priors(run: RunFolder, trait: str, counts: Mapping[str, int], curves: pl.DataFrame | None) -> None:
    """Logs the counts and writes the curves."""
    if counts:
        informed, conflicts = (f"{counts[key]:,}" for key in ("with_prior", "prior_conflicts"))
        message = "%s: %s tested variants have a prior, and %s conflict with it (P < %g)."
        logger.info(message, trait, informed, conflicts, CONFLICT_P)
    if curves is not None:
        table = with_exact_p(curves)
        run.write_table(f"{safe_file_name(trait)}.prior_curves.tsv", table)
