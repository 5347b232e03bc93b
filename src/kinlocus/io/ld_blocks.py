"""The LD blocks of a library's variants."""

import numpy as np

from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_name
from kinlocus.io.regions import within
from kinlocus.scores.clumping import LONGEST_BLOCK
from kinlocus.scores.scorer import Blocks


def make_blocks(
    places: np.ndarray, chromosome_edges: np.ndarray, starts: np.ndarray, intervals: np.ndarray | None
) -> tuple[Blocks, list[str]]:
    """Each variant's block, and each block's name.

    Blocks are the user's `intervals`, else those with the panel's `starts`; fixed windows fill in for either. In
    `places`, a variant of unknown position has its chromosome's position 0, which is a block of its own.
    """
    ends = np.maximum.reduceat(places, chromosome_edges[:-1])
    origins = ends >> POSITION_BITS << POSITION_BITS
    if intervals is not None or not len(starts):
        starts = np.concatenate(
            [np.arange(first + 1, end + 1, LONGEST_BLOCK) for first, end in zip(origins, ends, strict=True)]
        )
    if intervals is not None:
        starts = np.concatenate([starts[~within(starts, intervals)], intervals[:, 0], intervals[:, 1] + 1])
    starts = np.unique(np.concatenate([starts, origins, origins + 1]))
    order = None if (places[1:] >= places[:-1]).all() else np.argsort(places, kind="stable")
    sizes = np.diff(np.searchsorted(places, starts, sorter=order), append=len(places))
    occupied = sizes > 0
    of_variant = np.repeat(np.arange(np.count_nonzero(occupied), dtype=np.int32), sizes[occupied])
    if order is not None:
        of_variant[order] = of_variant.copy()
    firsts, lasts = starts[occupied], np.append(starts[1:] - 1, ends[-1])[occupied]
    chromosomes = np.searchsorted(origins, firsts, side="right") - 1
    names = [_name(*span) for span in zip(firsts.tolist(), np.minimum(lasts, ends[chromosomes]).tolist(), strict=True)]
    return Blocks(of_variant, chromosomes), names


def _name(first: int, last: int) -> str:
    chromosome = chromosome_name(first >> POSITION_BITS) or "unknown"
    return (
        f"{chromosome}:{first & LARGEST_POSITION}-{last & LARGEST_POSITION}" if last & LARGEST_POSITION else chromosome
    )
