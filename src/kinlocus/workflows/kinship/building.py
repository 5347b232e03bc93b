"""Stream genotypes into dense or sparse kinship."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.chromosomes import HUMAN_AUTOSOMES
from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.source import Block, GenotypeSource, Part, Wanted
from kinlocus.kernels.device import require_gpu_memory
from kinlocus.kernels.packed import DOSAGE_OF_CODE, AlleleCounts, PeopleSubset, count_alleles, decode
from kinlocus.options.genotypes import VariantFilterOptions
from kinlocus.parallel import ordered_map
from kinlocus.progress import track
from kinlocus.relatedness.dense import Products, grm_features
from kinlocus.relatedness.memory import require_dense_memory, require_memory
from kinlocus.workflows.kinship.sampling import VariantSampler

logger = logging.getLogger(__name__)

Features = Callable[[np.ndarray, np.ndarray], np.ndarray]

MOST_PEOPLE_FOR_DENSE = 2000
USUAL_VARIANTS = VariantFilterOptions(maf=0.01, mac=0)
_ENOUGH_VARIANTS = 5000
_MOST_PEOPLE_FOR_A_PRODUCT_A_THREAD = 3000
_BYTES_IN_FLIGHT = 800_000_000
_NOT_AUTOSOMAL = r"(?i)^(chr)?([XYZW]|MT?)($|[_.])"


class KinshipVariants:
    """The autosomal variants of a source that pass the filters in the chosen people, and where they are compared."""

    def __init__(
        self,
        source: GenotypeSource,
        people: np.ndarray,
        options: VariantFilterOptions = USUAL_VARIANTS,
        device: str = "cpu",
    ) -> None:
        self.source, self.device = source, device
        self.sampler: VariantSampler | None = None
        """If set, it draws its sample during a pass that is made for something else."""
        self.people = PeopleSubset(people, source.people.height)
        self._filter = VariantFilter(options)
        self._maf = options.maf or 0

    def map[Result](
        self, work: Callable[[Block, AlleleCounts], Result], size: int, threads: int, also: Wanted | None = None
    ) -> Iterator[Result]:
        """The results of `work` on each block that has such variants, in file order."""

        def wanted(variants: pl.DataFrame) -> np.ndarray:
            names = variants["chromosome"].cast(pl.String)
            distinct = names.unique()
            other = names.is_in(distinct.filter(distinct.str.contains(_NOT_AUTOSOMAL)).implode())
            flags = self._filter.wanted(variants) & ~other.to_numpy()
            advance(variants.height)
            return flags & also(variants) if also else flags

        def load(part: Part) -> tuple[Result, Any] | None:
            block = part.load()
            counts = count_alleles(block.genotypes, self.people)
            passes = self._filter.skip_codes(block, counts, self.people) == 0
            if not passes.any():
                return None
            block = block.filter(passes)
            kept = AlleleCounts(counts.called[passes], counts.mean[passes], counts.variance[passes])
            chosen = self.sampler.choose(block, kept) if self.sampler else None
            return work(block, kept), chosen

        with track("Reading variants for kinship", self.source.variant_count) as advance:
            for result, chosen in filter(None, ordered_map(load, self.source.parts(size, wanted), threads)):
                if self.sampler:
                    self.sampler.reservoir.offer(*chosen)
                yield result

    def check_count(self, count: int, fewest: int) -> None:
        described = f"{count:,} autosomal variants have a minor allele frequency of {self._maf:g} or more"
        if count < fewest:
            raise InputError(
                f"Only {described}, too few to estimate kinship. Build it from genome-wide genotypes or a pedigree "
                "with kinlocus kinship and give it with --grm, or give --no-kinship if the people are unrelated."
            )
        if count < _ENOUGH_VARIANTS:
            logger.warning("Only %s, so kinship is rough. Genome-wide genotypes would give a better one.", described)


def sum_products(
    variants: KinshipVariants,
    threads: int,
    features: Features = grm_features,
    *,
    by_chromosome: bool = False,
    count_missing: bool = False,
) -> dict[str, Products]:
    """Sums for each numbered chromosome if `by_chromosome`, and under "" for the rest."""
    people = len(variants.people)
    require_dense_memory(people, "Kinship", bytes_per_pair=20)
    size = int(np.clip(4_000_000 // people, 1024, 8192))
    if variants.device == "gpu":
        return _sum_on_gpu(variants, size, threads, features, by_chromosome, count_missing)
    on_threads = people <= _MOST_PEOPLE_FOR_A_PRODUCT_A_THREAD
    workers = max(1, min(threads, _BYTES_IN_FLIGHT // (8 * people * (people + size)))) if on_threads else 1

    def work(block: Block, counts: AlleleCounts) -> list[tuple[str, int, np.ndarray, np.ndarray | None]]:
        results = []
        for group, rows in _groups(block, by_chromosome):
            dosages = decode(block.genotypes if rows.all() else block.genotypes[rows], variants.people)
            incomplete = counts.called[rows] < people
            missing = np.isnan(dosages[incomplete]) if count_missing and incomplete.any() else None
            values = features(dosages, counts.mean[rows])
            results.append((group, len(dosages), values.T @ values if on_threads else values, missing))
        return results

    sums: dict[str, Products] = {}
    with threadpool_limits(1 if on_threads else threads):
        for results in variants.map(work, size, workers):
            for group, count, values, missing in results:
                products = sums[group] = sums.get(group) or Products.zeros(people)
                products.variants += count
                if on_threads:
                    products.total += values
                else:
                    products.add_features(values)
                if missing is not None:
                    products.add_missing(missing)
    return sums


def _groups(block: Block, by_chromosome: bool) -> list[tuple[str, np.ndarray]]:
    """The keys of `sum_products`, each with flags for its rows."""
    names = block.variants["chromosome"].cast(pl.String)
    groups = names.zip_with(names.str.contains("^[1-9][0-9]?$") & by_chromosome, pl.Series([""]))
    return [(group, (groups == group).to_numpy()) for group in groups.unique(maintain_order=True)]


def _sum_on_gpu(
    variants: KinshipVariants, size: int, threads: int, features: Features, by_chromosome: bool, count_missing: bool
) -> dict[str, Products]:
    """Threads read and count ahead of the GPU. Hard calls travel packed, with the feature of each of their codes."""
    from kinlocus.kernels.device_kinship import PairSums

    people = variants.people
    matrices = 2 + count_missing + HUMAN_AUTOSOMES * by_chromosome
    what = f"Kinship: a dense matrix of {len(people):,} people"
    require_gpu_memory(4 * matrices * len(people) ** 2, what, "Use sparse kinship, or --device cpu.")

    def work(block: Block, counts: AlleleCounts) -> list[tuple[str, int, Any, Any]]:
        results: list[tuple[str, int, Any, Any]] = []
        for group, rows in _groups(block, by_chromosome):
            calls, incomplete = block.genotypes[rows], count_missing & (counts.called[rows] < len(people))
            is_packed = calls.dtype == np.uint8
            dosages = np.tile(DOSAGE_OF_CODE, (len(calls), 1)) if is_packed else decode(calls, people)
            missing, values = np.isnan(dosages[incomplete]), features(dosages, counts.mean[rows])
            if is_packed:
                repeated = np.tile(calls, (len(values) // len(calls), 1))
                results.append((group, len(calls), (repeated, values), (calls[incomplete], missing)))
            else:
                results.append((group, len(calls), (values, None), (missing, None)))
        return results

    totals: dict[str, PairSums] = defaultdict(lambda: PairSums(people.indices, np.float32))
    missing_together: dict[str, PairSums] = defaultdict(lambda: PairSums(people.indices, np.int32))
    used: Counter[str] = Counter()
    workers = max(1, min(threads, _BYTES_IN_FLIGHT // (8 * len(people) * size)))
    for results in variants.map(work, size, workers):
        for group, count, values, missing in results:
            used[group] += count
            totals[group].add(*values)
            if len(missing[0]):
                missing_together[group].add(*missing)
    counted = {group: sums.fetch() for group, sums in missing_together.items()}
    return {group: Products(totals[group].fetch(), count, counted.get(group)) for group, count in used.items()}


class DiffuseRelatedness(Exception):
    """A sparse matrix would miss most of the relatedness in these people."""


@dataclass(frozen=True)
class SparseKinship:
    matrix: Any
    scores: np.ndarray
    """[people, components] that were removed from it."""
    eigenvalues: np.ndarray
    facts: dict[str, Any]


def build_sparse(
    variants: KinshipVariants,
    needed: np.ndarray,
    threads: int,
    seed: int,
    *,
    most_variants: int = 32_768,
    components: int | None = None,
    cutoff: float | None = None,
    dense_is_possible: bool = False,
) -> SparseKinship:
    """Sparse kinship of the `needed` people. Their entries are the same whichever others are needed.

    Raises `DiffuseRelatedness` only if `dense_is_possible`.
    """
    from kinlocus.relatedness.ancestry import POOL_PEOPLE, fit_ancestry
    from kinlocus.relatedness.sparse import Noise, choose_cutoff, sparse_relationship

    cohort = variants.people.indices
    pool = np.random.default_rng(seed).permutation(cohort)[:POOL_PEOPLE]
    held = np.union1d(pool, needed)
    require_memory(
        len(held) * (most_variants * 3 // 5 + 4096),
        f"Sparse kinship of {len(held):,} people",
        "Build it with kinlocus kinship and fewer --sparse-variants, or give KING's table of relatives with --grm.",
    )
    with threadpool_limits(1):
        sampler = VariantSampler(variants.people, held, most_variants, seed)
        size = int(np.clip(80_000_000 // variants.source.people.height, 64, 8192))
        for chosen in variants.map(sampler.choose, size, threads, sampler.wanted):
            sampler.reservoir.offer(*chosen)
        variants.check_count(len(sampler.reservoir), fewest=min(100, most_variants))
        sample = sampler.finish()
        ancestry = fit_ancestry(sample, np.searchsorted(held, pool), components, threads)
        noise = Noise.measure(ancestry)
        if noise.is_diffuse(sample.count):
            if dense_is_possible:
                raise DiffuseRelatedness
            logger.warning(
                "The relationship of unrelated people varies widely (SD %.2f), as in a closed population or with one "
                "chromosome's variants. A sparse matrix misses that and may inflate tests. Use the whole genome, or "
                "kinlocus kinship --method grm.",
                noise.sd,
            )
        if cutoff is None:
            cutoff = choose_cutoff(noise, len(cohort), sample.count)
        elif cutoff < (lowest := noise.lowest_cutoff(len(cohort))):
            logger.warning("Below a --sparse-cutoff of about %.3f, these variants join strangers by chance.", lowest)
        rows = np.searchsorted(held, needed)
        matrix = sparse_relationship(ancestry, rows, len(cohort), cutoff, noise, seed, threads, variants.device)
    removed = len(ancestry.eigenvalues)
    pairs = (matrix.nnz - len(needed)) // 2
    logger.info(
        "Sparse kinship from %d variants, with %d components of ancestry removed: %d pairs at %.3g or more.",
        *(sample.count, removed, pairs, cutoff),
    )
    facts = {"variants": sample.count, "components": removed, "cutoff": cutoff, "related_pairs": pairs}
    return SparseKinship(matrix, ancestry.scores[rows], ancestry.eigenvalues, facts | {"noise_sd": noise.sd})
