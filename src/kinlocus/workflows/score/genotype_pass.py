"""A library's scores from one pass over a cohort's genotypes.

Strand, build and duplicates are known only when every variant has been seen. So the pass takes each match as it
stands, and a second one rereads the few parts that hold a match which the harmoniser then turned or dropped.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.genotypes.ploidy import allele_totals
from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.sites import as_sites, part_size
from kinlocus.io.genotypes.source import FEMALE, Block, GenotypeSource, Part
from kinlocus.io.library.contents import Library
from kinlocus.io.sumstats.harmonise import UNMATCHED, Alignment, align
from kinlocus.kernels.matching import ALLELES_DIFFER, SWAPPED
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.options.genotypes import VariantFilterOptions
from kinlocus.options.score import ScoreOptions
from kinlocus.parallel import ordered_map
from kinlocus.progress import track
from kinlocus.scores.cohort import ScoreSums, Terms

_ENOUGH_PEOPLE = 50
"""For an allele frequency, as in plink2."""
_EXAMPLES = 20
_NO_ALLELE = ["0", "."]
_SCHEMA = {
    **{"part": pl.Int32, "variant": pl.Int32, "flags": pl.UInt8, "sign": pl.Int8, "frequency": pl.Float64},
    **{"is_called": pl.Boolean, "is_haploid": pl.Boolean, "is_on_y": pl.Boolean},
}


class Matches(NamedTuple):
    rows: pl.DataFrame
    """The cohort's variants that fit one of the library's. `sign` is 0 for those that were then dropped."""
    counts: dict[str, int]
    """Every variant of the cohort, by what became of it."""
    examples: pl.DataFrame


class ScorePass:
    def __init__(
        self, library: Library, source: GenotypeSource, people: np.ndarray, options: ScoreOptions, threads: int
    ) -> None:
        self._library, self._source, self._options, self._threads = library, source, options, threads
        self._index, self._people = library.panel.index, PeopleSubset(people, source.people.height)
        self._filter = VariantFilter(
            VariantFilterOptions(extract=options.extract, exclude=options.exclude, chr=options.chr)
        )
        founders = self._people.where(
            (source.people["father"].is_null() & source.people["mother"].is_null()).to_numpy()
        )
        uses_everybody = options.nonfounders or not _ENOUGH_PEOPLE <= len(founders) < len(people)
        self._founders = self._people if uses_everybody else founders
        self.filled_from = f"all {len(people):,} people" if uses_everybody else f"the {len(founders):,} founders"
        self.sums, self.sums_on_y = (ScoreSums(library.weights, self._people) for _ in range(2))
        self.has_y = source.people["sex"].to_numpy()[people] != FEMALE
        self._unmatched: list[np.ndarray] = []
        self._examples = pl.DataFrame()

    def run(self) -> Matches:
        """Afterwards the sums hold each weight times its sign and the dosage of the cohort's effect allele."""
        with track("Scoring", None) as advance:
            rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *self._add(enumerate(self._parts()), None, advance)])
        unmatched = {reason: sum(int(some[-code]) for some in self._unmatched) for code, reason in UNMATCHED.items()}
        alignment = self._align(rows, unmatched[UNMATCHED[ALLELES_DIFFER]])
        counts = Counter(alignment.counts) + Counter(unmatched)
        signs = np.zeros(rows.height, np.int8)
        signs[alignment.rows] = alignment.signs
        parts, changes = rows["part"].to_numpy(), signs - rows["sign"].to_numpy()
        if wrong := set(parts[changes != 0].tolist()):
            again = ((number, part) for number, part in enumerate(self._parts()) if number in wrong)
            with track("Correcting strands and duplicates", None) as advance:
                list(
                    self._add(again, lambda number: changes[slice(*parts.searchsorted([number, number + 1]))], advance)
                )

        return Matches(rows.with_columns(sign=signs), dict(counts), self._examples)

    def _parts(self) -> Iterator[Part]:
        def wanted(variants: pl.DataFrame) -> np.ndarray:
            sites, chosen = self._locate(variants), self._filter.wanted(variants)
            found = sites["variant"].to_numpy()
            self._unmatched.append(np.bincount(-found[chosen & (found < 0)], minlength=4))
            if self._examples.is_empty():
                self._examples = sites.head(_EXAMPLES)
            return chosen & (found >= 0)

        return self._source.parts(part_size(self._source), wanted)

    def _locate(self, variants: pl.DataFrame) -> pl.DataFrame:
        """An allele that nobody carries may be written 0 or a dot. Such a variant is found by its other allele."""
        sites = as_sites(variants, self._options.autosome_num)
        lacks_effect, lacks_other = (sites[name].is_in(_NO_ALLELE) for name in ("effect_allele", "other_allele"))
        if not (is_lone := lacks_effect ^ lacks_other).any():
            return self._index.locate(sites)
        lone = sites.with_columns(
            effect_allele=sites["other_allele"].zip_with(lacks_effect, sites["effect_allele"]),
            other_allele=sites["other_allele"].set(is_lone, None),
        )
        return self._index.locate(lone).with_columns(pl.col("flags") ^ lacks_effect.cast(pl.UInt8) * SWAPPED)

    def _add(
        self,
        parts: Iterable[tuple[int, Part]],
        changes: Callable[[int], np.ndarray] | None,
        advance: Callable[[int], None],
    ) -> Iterator[pl.DataFrame]:
        def prepare(numbered: tuple[int, Part]) -> tuple[pl.DataFrame, list[tuple[ScoreSums, Terms]]]:
            number, block = numbered[0], numbered[1].load()
            if not block.variants.height:
                return pl.DataFrame(schema=_SCHEMA), []
            rows, filler = self._describe(number, block)
            signs = changes(number) if changes else rows["sign"].to_numpy()
            return rows, list(self._terms(block, rows, signs, filler))

        with ThreadPoolExecutor(self._threads) as pool, threadpool_limits(1):
            for rows, terms in ordered_map(prepare, parts, self._threads):
                for sums, some in terms:
                    sums.add(some, pool.map)
                advance(rows.height)
                yield rows
            for sums in (self.sums, self.sums_on_y):
                sums.flush(pool.map)

    def _describe(self, number: int, block: Block) -> tuple[pl.DataFrame, np.ndarray]:
        """The block's matches, and what a missing call counts in each."""
        located = self._locate(block.variants)
        counts = count_alleles(block.genotypes, self._people)
        is_complete, filler = counts.called == len(self._people), np.zeros(located.height)
        if not is_complete.all():
            theirs = counts if self._founders is self._people else count_alleles(block.genotypes, self._founders)
            totals = allele_totals(block, theirs, self._founders)
            filler = np.divide(2 * totals.effect, totals.observed, out=filler + 1, where=totals.observed > 0)
            filler[is_complete] = 0
        chromosome, flags = block.variants["chromosome"], located["flags"].to_numpy()
        is_on_y = chromosome == "Y"
        columns = (
            np.full(located.height, number),
            located["variant"],
            flags,
            np.where(flags & SWAPPED, -1, 1),
            counts.mean / 2,
            counts.called > 0,
            is_on_y | (chromosome == "MT"),
            is_on_y,
        )
        return pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True)), _SCHEMA), filler

    def _terms(
        self, block: Block, rows: pl.DataFrame, signs: np.ndarray, filler: np.ndarray
    ) -> Iterator[tuple[ScoreSums, Terms]]:
        variants, is_on_y = rows["variant"].to_numpy(), rows["is_on_y"].to_numpy()
        factors = signs * np.where(rows["is_haploid"].to_numpy(), 0.5, 1)
        for sums, flags in ((self.sums, ~is_on_y), (self.sums_on_y, is_on_y)):
            left = np.flatnonzero(flags & (signs != 0))
            while len(left):  # more than once only if the block has a variant twice
                firsts = np.unique(variants[left], return_index=True)[1]
                own = np.zeros(len(factors))
                own[left[firsts]] = factors[left[firsts]]
                yield sums, sums.terms(block.genotypes, variants, own, filler)
                left = np.delete(left, firsts)

    def _align(self, rows: pl.DataFrame, differing: int) -> Alignment:
        """Two rows for one variant are copies if their frequencies are the same."""
        is_telling = pl.col("is_called") & (len(self._people) >= _ENOUGH_PEOPLE)
        located = rows.select(
            "variant", "flags", frequency=pl.when(is_telling).then("frequency"), value=pl.col("frequency") - 0.5
        )
        builds = (self._options.build, self._library.panel.build)
        try:
            return align(located, self._index, "The genotypes", value="value", builds=builds, differing=differing)
        except InputError as error:
            raise InputError(
                f"{str(error).split('. ')[0]}. The alleles of the genotypes or of the library's panel are probably "
                "labelled the wrong way round, which would reverse every score. Check both against the reference."
            ) from None
