"""Choosing variants: by chromosome and ID before they are read, and by their calls afterwards."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.chromosomes import HUMAN_AUTOSOMES, parse_chromosomes
from kinlocus.io.genotypes.ploidy import allele_totals, hardy_weinberg
from kinlocus.io.genotypes.source import Block, GenotypeSource, Part
from kinlocus.io.tables import read_list
from kinlocus.kernels.packed import AlleleCounts, PeopleSubset, decode
from kinlocus.options.genotypes import VariantFilterOptions
from kinlocus.options.limits import check_limits
from kinlocus.parallel import ordered_map

logger = logging.getLogger(__name__)

SKIP_REASONS = ("geno", "monomorphic", "mac", "maf", "hwe")
"""A variant that fails several filters gets the first of these."""
_REASON_OF_CODE = pl.Series("reason", [None, *SKIP_REASONS])
_LIMITS = {"maf": (0, 0.5), "geno": (0, 1), "hwe": (0, 1), "mac": (0, 10**9)}
_ROUNDING = 1e-9
_SMALLEST_VARIANCE = 1e-10


class VariantFilter:
    """plink2's variant filters. Its methods may be called from any thread."""

    def __init__(self, options: VariantFilterOptions) -> None:
        check_limits(options, _LIMITS)
        self._options = options
        self._has_reported_sex = False
        self._extract = None if options.extract is None else _IdSet(read_list(options.extract))
        self._exclude = None if options.exclude is None else _IdSet(read_list(options.exclude))
        if self._extract is not None and not len(self._extract):
            raise InputError("The list given with --extract holds no IDs.")
        autosomes = getattr(options, "autosome_num", HUMAN_AUTOSOMES)
        self.chromosomes = None if options.chr is None else parse_chromosomes(options.chr, autosomes)

    def parts(self, source: GenotypeSource, size: int) -> Iterator[Part]:
        """The source's parts with --chr, --extract and --exclude applied, so that no other variant is decoded."""
        selects = self.chromosomes is not None or self._extract is not None or self._exclude is not None
        return source.parts(size, self.wanted if selects else None)

    def wanted(self, variants: pl.DataFrame) -> np.ndarray:
        """A flag for each variant that passes --chr, --extract and --exclude."""
        flags = np.ones(variants.height, dtype=np.bool_)
        if self.chromosomes is not None:
            flags &= variants["chromosome"].is_in(self.chromosomes).to_numpy()
        if self._extract is not None and flags.any():
            flags &= self._extract.holds(variants["id"])
        if self._exclude is not None and flags.any():
            flags &= ~self._exclude.holds(variants["id"])
        return flags

    def skip_reasons(self, block: Block, counts: AlleleCounts, people: PeopleSubset) -> pl.Series:
        """One of `SKIP_REASONS` for each variant, or null if it is to be tested. `counts` are those of `people`."""
        return _REASON_OF_CODE.gather(self.skip_codes(block, counts, people))

    def skip_codes(self, block: Block, counts: AlleleCounts, people: PeopleSubset) -> np.ndarray:
        """`skip_reasons` as numbers: 0 to test a variant, else 1 + an index into `SKIP_REASONS`."""
        options, totals = self._options, allele_totals(block, counts, people)
        minor = np.minimum(totals.effect, totals.observed - totals.effect) * (1 + _ROUNDING)
        fails = {"monomorphic": counts.variance < _SMALLEST_VARIANCE, "mac": minor < options.mac}
        if options.geno is not None:
            fails["geno"] = totals.expected_calls - counts.called > options.geno * totals.expected_calls + _ROUNDING
        if options.maf is not None:
            fails["maf"] = minor < options.maf * totals.observed
        if options.hwe:
            fails["hwe"] = hardy_weinberg(block, people) < options.hwe
        self._report_unknown_sex(block, people)
        codes = np.zeros(len(minor), dtype=np.uint8)
        for code, reason in reversed(list(enumerate(SKIP_REASONS, start=1))):
            if reason in fails:
                codes[fails[reason]] = code
        return codes

    def _report_unknown_sex(self, block: Block, people: PeopleSubset) -> None:
        if self._has_reported_sex or block.sex is None or block.variants["diploid"].all():
            return
        if (unknown := people.where(block.sex == 0).distinct) and "X" in block.variants["chromosome"]:
            self._has_reported_sex = True
            logger.warning(
                "%d people have no known sex. On X their alleles count twice toward --mac and --maf, and --hwe leaves "
                "them out. Give their sex with --update-sex.",
                unknown,
            )


def find_variants(source: GenotypeSource, ids: Sequence[str], threads: int = 1) -> Block:
    """The named variants in the order given, with float32 dosages for every person in the file."""
    names = pl.Series("id", ids, pl.String).unique(maintain_order=True)
    named = _IdSet(names)
    everyone = PeopleSubset(np.arange(source.people.height), source.people.height)
    parts = source.parts(max(64, min(1 << 14, (1 << 24) // len(everyone))), lambda table: named.holds(table["id"]))
    blocks: list[Block] = []
    seen: dict[str, str] = {}
    for block in ordered_map(lambda part: part.load(), parts, threads):
        for row in block.variants.iter_rows(named=True):
            place = "{chromosome}:{position}:{other_allele}:{effect_allele}".format(**row)
            if row["id"] in seen:
                raise InputError(
                    f"The ID {row['id']!r} names more than one variant of the genotypes: {seen[row['id']]} and "
                    f"{place}. Give each its own ID, for example with plink2 --set-all-var-ids."
                )
            seen[row["id"]] = place
        if block.variants.height or not blocks:
            blocks.append(block)
    if absent := [name for name in names if name not in seen]:
        raise InputError(f"The genotypes have no variant with the ID {', '.join(absent[:5])}. Check the spelling.")
    row_of = {name: row for row, name in enumerate(seen)}
    order = np.array([row_of[name] for name in names], dtype=np.int64)
    dosages = np.concatenate([decode(block.genotypes, everyone) for block in blocks])
    return Block(pl.concat([block.variants for block in blocks])[order], dosages[order], blocks[-1].sex)


class _IdSet:
    """Sorted hashes, since `is_in` would build its table of perhaps millions of IDs again for every block."""

    def __init__(self, ids: pl.Series) -> None:
        ids = ids.unique()
        hashes = ids.hash().to_numpy()
        order = np.argsort(hashes)
        self._hashes, self._ids = hashes[order], ids.gather(order)
        self._collided = self._ids.gather(np.flatnonzero(np.diff(self._hashes) == 0) + 1).to_list()

    def __len__(self) -> int:
        return len(self._ids)

    def holds(self, ids: pl.Series) -> np.ndarray:
        if not len(self):
            return np.zeros(len(ids), dtype=np.bool_)
        nearest = np.minimum(np.searchsorted(self._hashes, ids.hash().to_numpy()), len(self) - 1)
        found = self._ids.gather(nearest).eq_missing(ids)
        return (found | ids.is_in(self._collided) if self._collided else found).to_numpy()
