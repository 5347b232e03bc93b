"""Loci as a step of `gwas`, which keeps what it needs as the scan goes by and never fails the scan."""

import errno
import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.annotation.genes import Genes
from kinlocus.io.genotypes.source import Block, GenotypeSource
from kinlocus.io.run_folder import RunFolder
from kinlocus.io.ssf import SsfOutput
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.loci import LocusOptions
from kinlocus.options.unused import warn_unused
from kinlocus.report.loci import LociReport, TraitLoci, report_loci
from kinlocus.workflows.gwas.fit import FittedTrait
from kinlocus.workflows.gwas.trait import TraitScan
from kinlocus.workflows.loci import genotypes as loci_genotypes
from kinlocus.workflows.loci import hits as loci_hits
from kinlocus.workflows.loci.annotation import Annotation
from kinlocus.workflows.loci.carriers import Carriers
from kinlocus.workflows.loci.finder import Candidate, check_locus_options, find_loci
from kinlocus.workflows.loci.result import LociResult, publish
from kinlocus.workflows.model.relatedness import Relatedness

logger = logging.getLogger(__name__)

_Scanned = tuple[FittedTrait, TraitScan, SsfOutput]

_HELD_ROWS = 1_000_000
_VARIANTS_PER_LEFT_OUT, _FEWEST_LEFT_OUT, _MOST_LEFT_OUT = 200_000, 10, 100


class FoundLoci(NamedTuple):
    result: LociResult | None
    """None under --no-loci, or after a warning that says why."""
    report: LociReport | None


STORED_CLASSES = (LociResult, TraitLoci, Genes)


def hits_of(options: GwasOptions, variant_count: int | None, frame: pl.DataFrame) -> pl.DataFrame:
    """The few of a range's rows that `ScanLoci.add` needs. Any process may call it."""
    is_hit = _at_most(frame, loci_hits.largest_p(options, variant_count)) & (not options.no_loci)
    if loci_hits.has_annotation(options):
        is_hit |= loci_hits.is_landmark(frame["id"])
    return frame[list(loci_hits.SCAN_COLUMNS)].filter(is_hit)


def _at_most(frame: pl.DataFrame, p: float) -> np.ndarray:
    return frame["log10_p_value"].to_numpy() <= loci_hits.at_most(p) + loci_hits.ROUNDING


class ScanLoci:
    """Made before the scan, so that a faulty annotation file stops it at once."""

    def __init__(self, options: GwasOptions, source: GenotypeSource, threads: int) -> None:
        check_locus_options(options)
        self._options, self._source, self._threads = options, source, threads
        self._annotation = None if options.no_loci else Annotation(options, options.autosome_num, threads)
        if self._annotation:
            self._annotation.require_build(options.build)
        self._linked_p = max(options.clump_p1, options.clump_p2)
        self._rows: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._blocks: list[Block] | None = None if options.no_loci else []
        self._row_count = self._byte_count = 0
        self._kept, self._lock = Counter[str](), threading.Lock()

    def add(self, trait: str, hits: pl.DataFrame) -> None:
        """With `hits_of` each range. Once there are too many to hold, the finished tables are read instead."""
        self._row_count += hits.height
        self._rows[trait].append(hits)
        if self._row_count > _HELD_ROWS:
            self._rows.clear()

    def keep(self, trait: str, block: Block, frame: pl.DataFrame) -> None:
        """From any thread. Shown every block, it saves reading the hits' genotypes again, if they are small."""
        if self._blocks is None or not (block := block.filter(_at_most(frame, self._linked_p))).variants.height:
            return
        with self._lock:
            self._kept[trait] += block.variants.height
            self._byte_count += block.genotypes.nbytes
            if self._blocks is None or self._byte_count > loci_genotypes.HELD_BYTES:
                self._blocks = None
            else:
                self._blocks.append(block)

    def finish(self, run: RunFolder, traits: Sequence[_Scanned], relatedness: Relatedness | None) -> FoundLoci:
        if self._options.no_loci:
            warn_unused(self._options, (field.name for field in fields(LocusOptions)), "with --no-loci")
            return FoundLoci(None, None)
        try:
            with threadpool_limits(1):
                return self._find(run, traits, relatedness)
        except Exception as error:  # The scan may have taken days, and its tables are complete.
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise  # With room made, the same command finishes at no cost.
            logger.debug("Loci", exc_info=True)
            logger.warning("The scan is complete, but its loci could not be listed (%s). Try `kinlocus loci`.", error)
            return FoundLoci(None, None)

    def _find(self, run: RunFolder, traits: Sequence[_Scanned], relatedness: Relatedness | None) -> FoundLoci:
        options, candidates, held = self._options, [], self._blocks
        for (trait, _), scan, output in traits:
            if trait.name in self._rows:
                rows = pl.concat(self._rows.pop(trait.name), how="vertical_relaxed", rechunk=True)
                hits = loci_hits.from_scan(rows, options.autosome_num)
                held = held if self._kept[trait.name] == _at_most(rows, self._linked_p).sum() else None
            else:
                p = loci_hits.largest_p(options, self._source.variant_count)
                hits, held = loci_hits.from_output(output, p, options.autosome_num), None
            carriers, leave_out = Carriers(trait, scan, self._source.people, relatedness), options.leave_out_loci
            if leave_out is None:
                leave_out = int(np.clip(output.count // _VARIANTS_PER_LEFT_OUT, _FEWEST_LEFT_OUT, _MOST_LEFT_OUT))
            candidates.append(Candidate(trait.name, hits, carriers.people, carriers, leave_out))
        annotation = self._annotation
        try:
            if annotation:
                annotation.check_build(options.build, pl.concat(one.hits.select("id", "place") for one in candidates))
        except InputError as error:
            logger.warning("Loci are not annotated. %s", error)
            annotation = None
        genotypes = loci_genotypes.HitGenotypes(self._source, options.autosome_num, self._threads, held)
        found = find_loci(candidates, genotypes, annotation, options, self._threads)
        report = report_loci(found, options, is_brief=True) if run.path else None
        return FoundLoci(replace(publish(run, found, {}), path=None), report)
