"""One trait of a scan: its rows for each block of variants."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.chromosomes import names_in
from kinlocus.io.genotypes.ploidy import allele_totals
from kinlocus.io.genotypes.selection import SKIP_REASONS, VariantFilter
from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.mixed.likelihood_curves import Variants
from kinlocus.mixed.priors import Published
from kinlocus.mixed.scan import Estimates, Scanner
from kinlocus.options.gwas import GwasOptions
from kinlocus.parallel import ordered_map
from kinlocus.workflows.gwas.fit import TraitFit
from kinlocus.workflows.model.relatedness import built_matrix

_REASONS = pl.Series("reason", [None, *SKIP_REASONS, "collinear with the covariates"])


@dataclass
class _Shared:
    """A scanner that the first thread to need it builds, while those of other chromosomes go on."""

    scanner: Scanner | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class TraitScan:
    """Worker threads may call `rows` at the same time."""

    def __init__(
        self,
        fit: TraitFit,
        built_kinship: dict[str, Any] | None,
        people_in_file: int,
        options: GwasOptions,
        threads: int,
    ) -> None:
        """`threads` share out the chromosomes of one block, each of which costs a fit if it is left out."""
        self._fit, self._built_kinship, self._options, self._threads = fit, built_kinship, options, threads
        self._people = PeopleSubset(fit.people, people_in_file)
        people, visits = np.unique(fit.people, return_counts=True)
        self._by_visits = {count: PeopleSubset(people[visits == count], people_in_file) for count in np.unique(visits)}
        self._left_out = tuple(built_kinship["chromosomes"]) if built_kinship and fit.kinship_rows is not None else ()
        self._scanners: dict[str | None, _Shared] = {}
        self._recent: deque[str | None] = deque()
        self._dropped: set[str | None] = set()
        self._lock = threading.Lock()

    def rows(
        self, block: Block, variant_filter: VariantFilter, published: Published | None = None, *, refit: bool = True
    ) -> pl.DataFrame:
        """A row for each variant of the block, as the GWAS-SSF writer takes them."""
        counts, carriers = block.tally(self._people)
        codes = variant_filter.skip_codes(block, counts, self._people)
        means = counts.mean if len(self._by_visits) == 1 else self._row_means(block.genotypes)
        columns = np.full((len(Estimates._fields), len(codes)), np.nan)
        chromosomes, conflicts = block.variants["chromosome"], np.zeros(len(codes), np.int64)

        def scan(chromosome: str | None) -> None:
            tested = codes == 0 if chromosome is None else (codes == 0) & (chromosomes == chromosome).to_numpy()
            if (rows := np.flatnonzero(tested)).size:
                scanner = self._scanner(chromosome)
                chosen = Variants(block.genotypes, rows, means[rows], counts.variance[rows], carriers)
                if published is None:
                    columns[:, rows] = scanner.scan(chosen, refit=refit)
                else:
                    columns[:, rows], conflicts[rows] = scanner.scan_with(chosen, published.take(rows))

        turns: list[str | None] = [*names_in(chromosomes)] if self._left_out else [None]
        list(ordered_map(scan, turns, self._threads) if len(turns) > 1 else map(scan, turns))
        estimates = Estimates(*columns)._asdict()
        codes[(codes == 0) & np.isnan(estimates["log10_p_value"])] = len(_REASONS) - 1

        totals = allele_totals(block, counts, self._people)
        frequency = np.divide(
            totals.effect, totals.observed, out=np.full(len(codes), np.nan), where=totals.observed > 0
        )
        variants, of_prior = block.variants, {}
        if published is not None:
            of_prior["prior_z"] = pl.Series(published.z, nan_to_null=True)
            of_prior["prior_conflict"] = pl.Series(conflicts).set(pl.Series(np.isnan(published.z) | (codes > 0)), None)
        return pl.DataFrame(
            {
                "chromosome": chromosomes,
                "base_pair_location": variants["position"],
                "effect_allele": variants["effect_allele"],
                "other_allele": variants["other_allele"],
                "beta": estimates.pop("beta"),
                "standard_error": estimates.pop("standard_error"),
                "effect_allele_frequency": frequency,
                "log10_p_value": estimates.pop("log10_p_value"),
                "id": variants["id"],
                "n": counts.called.astype(np.int64),
                **estimates,
                **of_prior,
                "reason": _REASONS.gather(codes),
            }
        )

    def start_again(self) -> None:
        """Before another pass in the file's order, which is no sign that the file is unsorted."""
        with self._lock:
            self._dropped.clear()

    def _scanner(self, chromosome: str | None) -> Scanner:
        key = chromosome if chromosome in self._left_out else None
        with self._lock:
            if key not in self._scanners:
                self._scanners[key] = _Shared()
                # A sorted file never returns to a chromosome. A fit that is asked for again stays.
                if key not in self._dropped:
                    self._recent.append(key)
                if len(self._recent) > self._threads + 1:
                    self._dropped.add(oldest := self._recent.popleft())
                    del self._scanners[oldest]
            shared = self._scanners[key]
        with shared.lock:
            if shared.scanner is None:
                null, rows = self._fit.null, self._fit.kinship_rows
                if key is not None and self._built_kinship and rows is not None:
                    null = null.with_kinship(built_matrix(self._built_kinship, rows, key))
                options = self._options
                shared.scanner = Scanner(null, self._people, options.prior_sd, options.device, self._threads)
            return shared.scanner

    def _row_means(self, genotypes: np.ndarray) -> np.ndarray:
        """Each variant's mean over the visits. People with equally many are counted together."""
        groups = [(visits, count_alleles(genotypes, people)) for visits, people in self._by_visits.items()]
        called = np.array([visits * counts.called for visits, counts in groups])
        return (called * [counts.mean for _, counts in groups]).sum(axis=0) / np.maximum(called.sum(axis=0), 1)
