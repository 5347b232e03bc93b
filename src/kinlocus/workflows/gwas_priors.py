"""The priors of a scan: what each block gets, what came of them, and the curves that were asked for."""

import logging
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import polars as pl

from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.selection import VariantFilter, find_variants
from kinlocus.io.genotypes.source import Block
from kinlocus.io.p_values import with_exact_p
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.mixed.priors import CONFLICT_P, Published
from kinlocus.options.common import as_names
from kinlocus.options.gwas import GwasOptions
from kinlocus.workflows.cohort import TraitData
from kinlocus.workflows.gwas_trait import TraitScan
from kinlocus.workflows.prior_curves import prior_curves, published_for_curves
from kinlocus.workflows.prior_file import read_prior

logger = logging.getLogger(__name__)

_LABELS = {"with_prior": "Variants with a prior", "prior_conflicts": "In conflict with it"}


class PriorOutcome(NamedTuple):
    """For one trait."""

    counts: dict[str, int]
    curves: pl.DataFrame | None

    @property
    def labelled(self) -> dict[str, int]:
        return {_LABELS[name]: count for name, count in self.counts.items()}


class ScanPriors:
    """Without a prior file and curves it does nothing. Only `of` may be called from worker threads."""

    def __init__(
        self,
        options: GwasOptions,
        file: SumstatsFile | None,
        source: GenotypeSource,
        variant_filter: VariantFilter,
        threads: int,
    ) -> None:
        self.sd, self._filter = options.prior_sd, variant_filter
        named = find_variants(source, as_names(options.prior_curve), threads) if options.prior_curve else None
        self._table = read_prior(file, options.prior_model, source, options.build, threads) if file else None
        self._curves = (named, published_for_curves(named, self._table, options.prior_model)) if named else None
        self._counts = defaultdict[str, Counter[str]](Counter)

    @property
    def facts(self) -> dict[str, Any] | None:
        return self._table.facts if self._table else None

    def check_scale(self, trait: TraitData) -> None:
        if self._table:
            self._table.check_scale(trait.name, trait.kind, float(trait.values.std()))

    def of(self, block: Block) -> Published | None:
        return self._table.of(block.variants) if self._table and block.variants.height else None

    def count(self, trait: str, rows: pl.DataFrame) -> None:
        if self._table:
            flags = rows["prior_conflict"]
            self._counts[trait].update(with_prior=flags.count(), prior_conflicts=int(flags.sum()))

    def finish(self, run: RunFolder, scan: TraitScan) -> PriorOutcome:
        name, curves = scan.trait.name, None
        if counts := dict(self._counts[name]):
            informed, conflicts = (f"{counts[key]:,}" for key in _LABELS)
            message = "%s: %s tested variants have a prior, and %s conflict with it (P < %g)."
            logger.info(message, name, informed, conflicts, CONFLICT_P)
        if self._curves:
            curves = prior_curves(name, *self._curves, lambda block, prior: scan.rows(block, self._filter, prior))
        if curves is not None:
            table = with_exact_p(curves, "tail_probability", "neg_log10_tail_probability")
            run.write_table(f"{safe_file_name(name)}.prior_curves.tsv", table)
        return PriorOutcome(counts, curves)
