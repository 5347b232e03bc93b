"""A scan's ranges of variants, and the pure function that turns one into its rows."""

import random
import threading
from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import FitError, InputError
from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.chromosomes import names_in
from kinlocus.io.genotypes import GenotypeSource, Part, open_genotypes
from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.genotypes.source import Deferred
from kinlocus.io.ssf import Encoded, SsfCollector, SsfWriter, has_rsids
from kinlocus.io.ssf.bgzf import Piece
from kinlocus.io.ssf.rows import RowRules
from kinlocus.kernels.device import require_device
from kinlocus.options.gwas import GwasOptions
from kinlocus.report.digest import FrameDigest, ScanDigest
from kinlocus.workflows.gwas.fit import TraitFit, checkpoint_of
from kinlocus.workflows.gwas.priors import ScanPriors, count_priors
from kinlocus.workflows.gwas.trait import TraitScan
from kinlocus.workflows.loci.in_scan import ScanLoci, hits_of
from kinlocus.workflows.model import kept_kinship
from kinlocus.workflows.model.prior_file import open_prior

_MOST_RANGES = 4096
"""Each is a file until the scan ends."""


class Plan(NamedTuple):
    """What every process must agree on, beside the options and the fits."""

    part_size: int
    parts_in_range: int
    rsids: bool

    def name(self, number: int) -> str:
        return f"range-{self.part_size}x{self.parts_in_range}-{number}"


class Range(NamedTuple):
    number: int
    parts: list[Part]


class TraitRows(NamedTuple):
    encoded: Encoded
    digest: FrameDigest
    prior_counts: dict[str, int]
    hits: pl.DataFrame
    """For the loci."""


class RangeResult(NamedTuple):
    variants: int
    traits: dict[str, TraitRows]
    failures: dict[str, str]
    chromosomes: list[str]
    """Those that were scanned."""
    passed_over: list[str]
    """Those that the process has met so far, whether or not they were chosen."""


STORED_CLASSES = (RangeResult, TraitRows, Encoded, Piece, FrameDigest)


class NotingFilter(VariantFilter):
    """Notes the chromosomes that it is asked about, by which `join` knows what the genotypes hold."""

    def __init__(self, options: GwasOptions) -> None:
        super().__init__(options)
        self.met: set[str] = set()

    def wanted(self, variants: pl.DataFrame) -> np.ndarray:
        self.met.update(names_in(variants["chromosome"]))
        return super().wanted(variants)


def plan_scan(source: GenotypeSource, variant_filter: VariantFilter) -> tuple[Plan, Iterator[Range]]:
    """With the ranges from the first that has a variant. They do not depend on the threads or the workers."""
    size = part_size(source)
    plan = Plan(size, (source.variant_count or 0) // (size * _MOST_RANGES) + 1, rsids=False)
    ranges = _ranges(source, variant_filter, plan)
    for number, parts in ranges:
        for place, part in enumerate(parts):
            if (block := part.load()).variants.height:
                first = Range(number, [Deferred(copy, block), *parts[place + 1 :]])  # A part loads only once.
                return plan._replace(rsids=has_rsids(block.variants["id"])), chain([first], ranges)
    raise InputError("No variant is left to test. Check the genotype files, and --chr, --extract and --exclude.")


def _ranges(source: GenotypeSource, variant_filter: VariantFilter, plan: Plan) -> Iterator[Range]:
    parts = variant_filter.parts(source, plan.part_size)
    return (Range(*pair) for pair in enumerate(map(list, batched(parts, plan.parts_in_range, strict=False))))


class RangeScanner:
    """One pass over the genotypes serves every trait. Threads may share it."""

    def __init__(
        self,
        options: GwasOptions,
        plan: Plan,
        variant_filter: NotingFilter,
        priors: ScanPriors,
        scans: dict[str, TraitScan],
        variant_count: int | None,
        loci: ScanLoci | None = None,
    ) -> None:
        self._hits_of, self._loci = partial(hits_of, options, variant_count), loci
        self._filter, self._priors, self._scans = variant_filter, priors, scans
        rules = RowRules(rsids=plan.rsids, autosomes=options.autosome_num)
        self._encode = partial((SsfCollector if options.out is None else SsfWriter).encode_with, rules)
        self._failures: dict[str, str] = {}
        self._shuffler = random.Random()

    def scan(self, parts: list[Part]) -> RangeResult:
        frames: dict[str, list[pl.DataFrame]] = {name: [] for name in self._scans}
        count, chromosomes = 0, set()
        for part in parts:
            if not (block := part.load()).variants.height:
                continue
            count += block.variants.height
            chromosomes.update(names_in(block.variants["chromosome"]))
            published = self._priors.of(block)
            # In one order, every thread would wait for the same trait's scanner to be built.
            for name, scan in self._shuffler.sample(list(self._scans.items()), len(self._scans)):
                try:
                    if name not in self._failures:
                        frames[name].append(scan.rows(block, self._filter, published))
                        if self._loci:
                            self._loci.keep(name, block, frames[name][-1])
                except FitError as error:
                    self._failures[name] = str(error)
        failures, traits = dict(self._failures), {}
        for name, found in frames.items():
            if found and name not in failures:
                frame = pl.concat(found, rechunk=True) if len(found) > 1 else found[0]
                traits[name] = TraitRows(
                    self._encode(frame), ScanDigest.of(frame), count_priors(frame), self._hits_of(frame)
                )
        return RangeResult(count, traits, failures, sorted(chromosomes), sorted(self._filter.met.copy()))


class WorkerScanner:
    """What a cluster's worker makes from shared storage. It is called with the name of a range."""

    def __init__(self, options: GwasOptions, plan: Plan, saved: Checkpoints, traits: list[str]) -> None:
        require_device(options.device)
        source, variant_filter = open_genotypes(options, build=options.build), NotingFilter(options)
        prior_file = None if options.prior is None else open_prior(options, options.autosome_num)
        priors = ScanPriors(options, prior_file, source, variant_filter, 1, saved)
        fits = {name: TraitFit.of(saved.require(checkpoint_of(name))[0]) for name in traits}
        leaves_out = any(fit.kinship_rows is not None for fit in fits.values())
        built = saved.require(kept_kinship.CHECKPOINT)[0]["built"] if leaves_out else None
        people = source.people.height
        scans = {name: TraitScan(fit, built, people, options, 1) for name, fit in fits.items()}
        self._scanner = RangeScanner(options, plan, variant_filter, priors, scans, source.variant_count)
        self._new_pass = partial(_ranges, source, variant_filter, plan)
        self._passes: list[tuple[int, Iterator[Range]]] = []
        self._lock = threading.Lock()

    def __call__(self, name: str) -> RangeResult:
        return self._scanner.scan(self._find(int(name.rpartition("-")[2])))

    def _find(self, number: int) -> list[Part]:
        """Files are read from their start, and ranges come nearly in order, so a pass goes on where it stopped."""
        with self._lock:
            behind = max((one for one in self._passes if one[0] <= number), key=lambda one: one[0], default=None)
            if behind:
                self._passes.remove(behind)
        following, ranges = behind or (0, self._new_pass())
        found = next(islice(ranges, number - following, None))
        with self._lock:
            self._passes.append((number + 1, ranges))
        return found.parts
