"""The genotypes of hits, which are needed more than once: held where they are small, and otherwise read again."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.genotypes.source import Block, GenotypeSource, Wanted
from kinlocus.io.places import LARGEST_POSITION
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.parallel import ordered_map
from kinlocus.workflows.loci.hits import site_keys, sites_of

HELD_BYTES = 1 << 27


class HitGenotypes:
    def __init__(self, source: GenotypeSource, autosomes: int, threads: int, held: list[Block] | None = None) -> None:
        """`held` must have every variant that will be asked for."""
        self._source, self._autosomes, self._threads = source, autosomes, threads
        self._held = None if held is None else [self._keyed(block) for block in _joined(held)]

    def at(self, places: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks with at least the variants at these places, each with its `site_keys`. A later call asks for fewer."""
        return self.where(at_places(places))

    def where(self, wanted: Wanted) -> Iterator[tuple[Block, np.ndarray]]:
        if self._held is not None:
            yield from self._held
            return
        held: list[Block] = []
        size = 0
        parts = self._source.parts(part_size(self._source), wanted)
        for block in ordered_map(lambda part: part.load(), parts, self._threads):
            if not block.variants.height:
                continue
            held.append(block)
            if (size := size + block.genotypes.nbytes) > HELD_BYTES:
                yield from map(self._keyed, held)
                held = []
        rest = [self._keyed(block) for block in _joined(held)]
        self._held = rest if size <= HELD_BYTES else None
        yield from rest

    def _keyed(self, block: Block) -> tuple[Block, np.ndarray]:
        return block, site_keys(sites_of(block.variants, self._autosomes)).to_numpy()


class AwaitedHits:
    """Finds each of some hits once, in the blocks that go by."""

    def __init__(self, hits: pl.DataFrame, rows: np.ndarray, people: PeopleSubset) -> None:
        sites = hits["site"].gather(rows).to_numpy().astype(np.uint64)
        self._sites, self._rows = np.sort(sites), rows[np.argsort(sites, kind="stable")]
        self._frequencies, self._people = hits["effect_allele_frequency"].to_numpy(), people
        self._is_found = np.zeros(hits.height, bool)

    def find(self, block: Block, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ascending rows of the hits, and the block's row for each."""
        firsts, stops = np.searchsorted(self._sites, sites), np.searchsorted(self._sites, sites, side="right")
        in_block = np.repeat(np.arange(len(sites)), stops - firsts)
        rows = self._rows[firsts[in_block] + np.arange(len(in_block)) - np.searchsorted(in_block, in_block)]
        order = np.flatnonzero(~self._is_found[rows])
        order = order[np.argsort(rows[order], kind="stable")]
        rows, in_block = rows[order], in_block[order]
        is_first = np.diff(rows, prepend=-1) > 0
        if not is_first.all():
            # Two probes of one variant can share ID, position and alleles. Only their frequency tells them apart.
            is_shared, gaps = ~is_first | np.append(~is_first[1:], False), np.zeros(len(rows))
            frequencies = count_alleles(block.genotypes[in_block[is_shared]], self._people).mean / 2
            gaps[is_shared] = np.abs(frequencies - self._frequencies[rows[is_shared]])
            in_block = in_block[np.lexsort((gaps, rows))]
        self._is_found[rows] = True
        return rows[is_first], in_block[is_first]


def at_places(places: np.ndarray) -> Callable[[pl.DataFrame], np.ndarray]:
    """By position alone, which is quicker than naming each variant's chromosome and lets few others through."""
    positions = np.append(np.unique(places & LARGEST_POSITION), np.iinfo(np.int64).max)

    def wanted(variants: pl.DataFrame) -> np.ndarray:
        theirs = variants["position"].to_numpy()
        return positions[np.searchsorted(positions, theirs)] == theirs

    return wanted


def withhold(row: np.ndarray, people: np.ndarray) -> None:
    """Makes their calls missing, in one row of a block's genotypes."""
    if row.dtype == np.uint8:
        low_bits = (1 << 2 * (people % 4)).astype(np.uint8)
        np.bitwise_and.at(row, people // 4, ~(low_bits << 1))
        np.bitwise_or.at(row, people // 4, low_bits)
    else:
        row[people] = np.nan


def _joined(blocks: list[Block]) -> Iterator[Block]:
    """One block of hard calls and one of dosages, since each block has a fixed cost."""
    for kind in (np.uint8, np.float32):
        if some := [block for block in blocks if block.genotypes.dtype == kind]:
            variants = pl.concat([block.variants for block in some], rechunk=True)
            yield Block(variants, np.concatenate([block.genotypes for block in some]), some[-1].sex)
