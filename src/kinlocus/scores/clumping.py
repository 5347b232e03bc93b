"""Lead variants and LD blocks. A variant's place is a number that ascends along the genome."""

import numpy as np

from kinlocus.kernels.linkage import assign_leads, linkage_across_gaps
from kinlocus.parallel import ordered_map
from kinlocus.scores.genotypes import PanelGenotypes

SHORTEST_BLOCK, LONGEST_BLOCK = 1_000_000, 3_000_000
_SPACING, _NEIGHBOURS, _REACH, _LEAST_R2 = 10_000, 20, 1_000_000, 0.1
_MOST_RUNS = 100


def clump(
    genotypes: PanelGenotypes,
    places: np.ndarray,
    neg_log10_p: np.ndarray,
    z: np.ndarray,
    *,
    radius: int,
    r2: float,
    may_lead: np.ndarray | None = None,
) -> np.ndarray:
    """The index of each variant's lead, as plink 1.9's --clump chooses it.

    Among equal P the larger z leads, since many programs print one smallest P for a whole peak.
    A variant that is not flagged in `may_lead`, and that no lead takes, gets -1.
    """
    order = np.lexsort((-np.abs(z), -neg_log10_p))
    order = order if may_lead is None else order[may_lead[order]]
    return assign_leads(genotypes.rows, genotypes.people, places, order, int(radius), float(r2))


def split_at_gaps(variants: np.ndarray, places: np.ndarray, gap: int) -> list[np.ndarray]:
    """Runs of the ascending `variants` that lie over `gap` apart, so that threads can take them one by one."""
    cuts = np.flatnonzero(np.diff(places[variants]) > gap) + 1
    return np.split(variants, cuts[:: len(cuts) // _MOST_RUNS + 1])


def block_starts(genotypes: PanelGenotypes, places: np.ndarray, threads: int = 1) -> np.ndarray:
    """The place at which each LD block begins.

    Each block ends, 1 to 3 Mb after its start, in the gap that the least LD spans. LD is measured between the most
    variable variants of 10 kb windows.
    """
    windows = places // _SPACING
    firsts = np.flatnonzero(np.diff(windows, prepend=-1))
    largest = np.repeat(np.maximum.reduceat(genotypes.variance, firsts), np.diff(firsts, append=len(places)))
    markers = np.flatnonzero(genotypes.variance == largest)
    markers = markers[np.diff(windows[markers], prepend=-1) > 0]
    spots, edges = places[markers], places[firsts]

    def linkage(some: np.ndarray) -> np.ndarray:
        return linkage_across_gaps(genotypes.rows[some], genotypes.people, places[some], _REACH, _NEIGHBOURS, _LEAST_R2)

    across = np.concatenate([*ordered_map(linkage, split_at_gaps(markers, places, _REACH), threads)])
    gaps = np.diff(spots, prepend=0)
    starts = [0]
    while (first := np.searchsorted(spots, spots[starts[-1]] + SHORTEST_BLOCK)) < len(spots):
        stop = min(np.searchsorted(spots, spots[starts[-1]] + LONGEST_BLOCK) + 1, len(spots))
        starts.append(first + np.lexsort((-gaps[first:stop], across[first:stop]))[0])
    # A gap longer than a block, such as that between chromosomes, is always a boundary.
    return edges[np.union1d(starts, np.flatnonzero(gaps > LONGEST_BLOCK))]
