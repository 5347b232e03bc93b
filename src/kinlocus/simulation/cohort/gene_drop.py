"""The loops that draw founders' haplotypes and pass them down a pedigree.

Each founder haplotype holds a latent uniform number, and carries the effect allele where that is below the allele's
frequency in its population. From one variant to the next most haplotypes keep their number, which gives LD that decays
with distance and leaves every frequency exact. A uint16 holds a haplotype at up to 16 variants (a tile), so that a
meiosis copies 16 alleles at once. Haplotypes 2i and 2i + 1 are person i's, from the father and the mother.
"""

import numpy as np
from numba import njit

from kinlocus.kernels.packed import MISSING

LONGEST_TILE = 16
LATENT_VALUES = 1 << 16
_LD_BLOCK = 256
_ONE_OF_FOUR = np.uint64(0x0001000100010001)


@njit(cache=True, nogil=True)
def drop_genes(
    thresholds: np.ndarray,
    cumulative_ancestry: np.ndarray,
    parents: np.ndarray,
    haploid: np.ndarray,
    strands: np.ndarray,
    crossovers: np.ndarray,
    tile: int,
    ld: float,
    rng: np.random.Generator,
    rows: np.ndarray,
) -> None:
    """Fills packed `rows`.

    `thresholds` is [variants, populations]. `parents` has the person that each haplotype comes from, or -1, and
    `strands` which of that parent's two it copies. `crossovers` is sorted [variant, haplotype], and flips `strands`.
    """
    variants, populations = thresholds.shape
    founders = np.flatnonzero(parents < 0)
    latent, drawn = np.empty(len(founders), dtype=np.uint16), np.empty(len(founders), dtype=np.uint16)
    slots, bounds = np.empty(len(parents), dtype=np.int64), np.empty(populations + 1, dtype=np.int64)
    alleles = np.zeros(len(parents), dtype=np.uint16)
    low, high = np.zeros(4 * rows.shape[1], dtype=np.uint16), np.zeros(4 * rows.shape[1], dtype=np.uint16)
    state, crossover, block_start = np.uint64(rng.random() * 2.0**53), 0, -_LD_BLOCK
    for first in range(0, variants, tile):
        length = min(tile, variants - first)
        if first - block_start >= _LD_BLOCK:
            block_start = first
            _sort_by_local_ancestry(founders, cumulative_ancestry, rng, slots, bounds)
        drawn[:] = 0
        for offset in range(length):
            renewed = 1.0 if first + offset == block_start else 1 - ld
            for population in range(populations):
                start, stop = bounds[population], bounds[population + 1]
                state = _renew(latent[start:stop], renewed, rng, state)
                _mark_carriers(latent[start:stop], thresholds[first + offset, population], offset, drawn[start:stop])
        while crossover < len(crossovers) and crossovers[crossover, 0] <= first:
            strands[crossovers[crossover, 1]] ^= 1
            crossover += 1
        for person in range(len(haploid)):
            for haplotype in (2 * person, 2 * person + 1):
                parent = parents[haplotype]
                alleles[haplotype] = drawn[slots[haplotype]] if parent < 0 else alleles[2 * parent + strands[haplotype]]
            if haploid[person]:
                alleles[2 * person] = alleles[2 * person + 1]
            low[person] = ~(alleles[2 * person] | alleles[2 * person + 1])
            high[person] = ~(alleles[2 * person] & alleles[2 * person + 1])
        for offset in range(length):
            _pack_variant(low.view(np.uint64), high.view(np.uint64), np.uint64(offset), rows[first + offset])


@njit(cache=True, nogil=True)
def blank_calls(rows: np.ndarray, people: int, rate: float, rng: np.random.Generator) -> None:
    """Makes each call of packed `rows` missing with probability `rate`."""
    log_kept = np.log1p(-rate)
    for row in rows:
        person = np.floor(np.log1p(-rng.random()) / log_kept)
        while person < people:
            byte, shift = int(person) >> 2, 2 * (int(person) & 3)
            row[byte] = row[byte] & ~(3 << shift) | MISSING << shift
            person += 1 + np.floor(np.log1p(-rng.random()) / log_kept)


@njit(nogil=True)
def _sort_by_local_ancestry(
    founders: np.ndarray, cumulative: np.ndarray, rng: np.random.Generator, slots: np.ndarray, bounds: np.ndarray
) -> None:
    """Gives each founder haplotype a slot between the `bounds` of the population that it draws."""
    bounds[:] = 0
    for haplotype in founders:
        draw, population = rng.random(), 0
        while population < len(bounds) - 2 and draw >= cumulative[haplotype >> 1, population]:
            population += 1
        slots[haplotype] = population
        bounds[population + 1] += 1
    for population in range(1, len(bounds)):
        bounds[population] += bounds[population - 1]
    free = bounds.copy()
    for haplotype in founders:
        population = slots[haplotype]
        slots[haplotype] = free[population]
        free[population] += 1


@njit(nogil=True)
def _renew(latent: np.ndarray, share: float, rng: np.random.Generator, state: np.uint64) -> np.uint64:
    """New numbers for a run of haplotypes at a random place, four from each step of SplitMix64."""
    count, at = int(share * len(latent) + rng.random()), int(rng.random() * len(latent))
    bits = np.uint64(0)
    for index in range(count):
        if index & 3 == 0:
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
        latent[np.uint64(at)] = bits
        bits >>= np.uint64(16)
        at = at + 1 if at + 1 < len(latent) else 0
    return state


@njit(nogil=True)
def _mark_carriers(latent: np.ndarray, threshold: np.uint16, offset: int, alleles: np.ndarray) -> None:
    bit = np.uint16(1 << offset)
    for slot in range(len(latent)):
        alleles[slot] |= bit if latent[slot] < threshold else np.uint16(0)


@njit(nogil=True)
def _pack_variant(low: np.ndarray, high: np.ndarray, offset: np.uint64, row: np.ndarray) -> None:
    for byte in range(len(row)):
        codes = (low[byte] >> offset & _ONE_OF_FOUR) | (high[byte] >> offset & _ONE_OF_FOUR) << np.uint64(1)
        codes |= codes >> np.uint64(14)
        row[byte] = codes | codes >> np.uint64(28)
