"""A reference panel, held ready for matching and clumping."""

import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from isal import isal_zlib

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.chromosomes import HUMAN_AUTOSOMES
from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.source import GenotypeSource, Part
from kinlocus.io.people import select_people
from kinlocus.io.places import (
    LANDMARKS,
    LARGEST_POSITION,
    POSITION_BITS,
    chromosome_number,
    chromosome_numbers,
    to_places,
)
from kinlocus.io.sumstats.harmonise import NAMES, VariantIndex, describe_counts, explain_few_matches, hash_names
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.options.library import PanelOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.scores.genotypes import PanelGenotypes, hard_calls

logger = logging.getLogger(__name__)

_FEWEST_PEOPLE, _FEW_PEOPLE = 3, 100
_EXAMPLES = 1000
_CELLS_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class Panel:
    places: np.ndarray
    """Ascending. In a panel without positions, each is its chromosome's position 0."""
    names: pl.LazyFrame
    """`id`, `effect_allele` and `other_allele`. A scan needs only their `hashes`, and never reads them."""
    hashes: np.ndarray
    genotypes: PanelGenotypes
    build: str | None

    @staticmethod
    def of(variants: pl.DataFrame, genotypes: PanelGenotypes, build: str | None = None) -> Panel:
        """From a table of `place` and the names."""
        return Panel(
            variants["place"].to_numpy(), variants.select(NAMES).lazy(), hash_names(variants), genotypes, build
        )

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def index(self) -> VariantIndex:
        places = self.places if self.has_positions else np.zeros_like(self.places)
        return VariantIndex(self.hashes, places, self.genotypes.mean)

    @property
    def has_positions(self) -> bool:
        return bool(self.places[-1] & LARGEST_POSITION)

    @property
    def autosomes(self) -> int:
        """22, or more in a species that has more."""
        numbers = self.places[self.chromosome_edges[:-1]] >> POSITION_BITS
        return int(numbers.max(initial=HUMAN_AUTOSOMES, where=numbers < chromosome_number("X")))

    @cached_property
    def chromosome_edges(self) -> np.ndarray:
        """The first variant of each chromosome, and then the number of variants."""
        numbers = np.arange((self.places[-1] >> POSITION_BITS) + 2)
        return np.unique(np.searchsorted(self.places, numbers << POSITION_BITS))

    def explain_few_matches(self, examples: pl.DataFrame, counts: dict[str, int], name: str) -> str:
        known = self.names.head(_EXAMPLES).collect().with_columns(place=int(self.has_positions))
        return explain_few_matches(examples.head(_EXAMPLES), known, counts, name)

    def fingerprint(self) -> str:
        alleles = self.names.select(pl.col("effect_allele").str.join("")).collect().item().encode()
        checksums = [isal_zlib.crc32(content) for content in (self.genotypes.rows.data, self.places.data, alleles)]
        return hashlib.sha256(repr((self.genotypes.rows.shape, checksums)).encode()).hexdigest()[:16]

    def take(self, variants: np.ndarray, folder: Path | None) -> Panel:
        """Some variants, with their genotypes in a temporary file in `folder`."""
        genotypes, step = self.genotypes, _CELLS_AT_ONCE // self.genotypes.people + 1
        rows = spill((genotypes.rows[variants[at : at + step]] for at in range(0, len(variants), step)), folder)
        chosen = PanelGenotypes(
            rows,
            genotypes.people,
            genotypes.mean[variants],
            genotypes.variance[variants],
            genotypes.incomplete[variants],
        )
        return Panel(
            self.places[variants],
            self.names.collect()[variants].lazy(),
            self.hashes.take(variants, axis=1),
            chosen,
            self.build,
        )


def spill(chunks: Iterable[np.ndarray], folder: Path | None) -> np.ndarray:
    """Rows joined in a temporary file that is mapped, so that they need not fit in memory. There must be some."""
    with tempfile.TemporaryFile(dir=folder) as file:
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk).data)
        file.flush()
        return np.asarray(np.memmap(file, chunk.dtype, "r+")).reshape(-1, chunk.shape[1])


def read_panel(source: GenotypeSource, options: PanelOptions, folder: Path | None) -> Panel:
    """The variants that pass the filters and have a place, as hard calls."""
    people = PeopleSubset(select_people(source.people, options.keep, options.remove), source.people.height)
    if len(people) < _FEWEST_PEOPLE:
        raise InputError(f"The panel has {len(people)} people. LD needs hundreds.")
    if len(people) < _FEW_PEOPLE:
        logger.warning("The panel has only %d people, so LD and the scores' variances will be noisy.", len(people))
    variant_filter = VariantFilter(options)
    tables: list[pl.DataFrame] = []
    skipped = Counter[str]()

    def load(part: Part) -> tuple[pl.DataFrame, np.ndarray, dict[str, int]]:
        block = part.load()
        chromosomes = chromosome_numbers(block.variants["chromosome"], options.autosome_num)
        places, genotypes = to_places(chromosomes, block.variants["position"]), hard_calls(block.genotypes, people)
        reasons = variant_filter.skip_reasons(block, count_alleles(block.genotypes, people), people)
        for reason, rows in (("monomorphic", genotypes.variance == 0), ("without a position", places == 0)):
            reasons = reasons.scatter(np.flatnonzero(rows), reason) if rows.any() else reasons
        table = block.variants.select(
            place=places,
            id=pl.when(pl.col("id") != ".").then("id"),
            effect_allele=pl.col("effect_allele").str.to_uppercase(),
            other_allele=pl.col("other_allele").str.to_uppercase(),
            mean=genotypes.mean,
            variance=genotypes.variance,
            incomplete=genotypes.incomplete,
        )
        kept = reasons.is_null().to_numpy()
        return table.filter(kept), genotypes.rows[kept], dict(reasons.drop_nulls().value_counts().iter_rows())

    def rows() -> Iterable[np.ndarray]:
        parts = variant_filter.parts(source, min(_CELLS_AT_ONCE // source.people.height + 1, 1 << 16))
        with progress.track("Reading the panel", source.variant_count) as advance:
            for table, genotypes, reasons in ordered_map(load, parts, thread_count(options.threads)):
                tables.append(table)
                skipped.update(reasons)
                advance(table.height + sum(reasons.values()))
                yield genotypes
        if not any(table.height for table in tables):
            raise InputError(f"No variant of the panel passes the filters ({describe_counts(skipped) or 'none read'}).")

    words = spill(rows(), folder)
    table = pl.concat(tables, rechunk=True)
    statistics = ("mean", "variance", "incomplete")
    genotypes = PanelGenotypes(words, len(people), *(table[name].to_numpy(writable=True) for name in statistics))
    build = build_shown(table["id"], table["place"].to_numpy()) or options.build
    if options.build not in (None, build):
        raise InputError(
            f"--build is {options.build}, but the panel has well-known variants at their place in {build}."
        )
    panel = Panel.of(table, genotypes, build)
    if (np.diff(panel.places) < 0).any():
        panel = panel.take(np.argsort(panel.places, kind="stable"), folder)
    lost = f" Skipped: {describe_counts(skipped)}." if skipped else ""
    logger.info("The panel has %s people and %s variants.%s", f"{len(people):,}", f"{table.height:,}", lost)
    return panel


def build_shown(ids: pl.Series, places: np.ndarray) -> str | None:
    """Well-known variants show the build, where they are among these."""
    at = ids.is_in(list(LANDMARKS)).arg_true()
    shown = {LANDMARKS[ids[row]].get(int(places[row]) & LARGEST_POSITION) for row in at}
    return shown.pop() if len(shown) == 1 else None
