"""Draws the sample of variants in which ancestry and recent relatives are found."""

import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import AlleleCounts, PeopleSubset, decode, pack
from kinlocus.relatedness.thinning import Reservoir, VariantSample, priorities, variant_lots


class VariantSampler:
    """Frequencies are those of the `cohort`, and the calls of the `held` people are kept."""

    def __init__(self, cohort: PeopleSubset, held: np.ndarray, most: int, seed: int) -> None:
        self.reservoir = Reservoir(most)
        self._cohort_size, self._seed = len(cohort), seed
        self._held = PeopleSubset(held, cohort.people_in_file)
        self._keeps_whole_rows = len(held) > 0.7 * cohort.people_in_file  # cheaper than packing them again

    def wanted(self, variants: pl.DataFrame) -> np.ndarray:
        return variant_lots(variants, self._seed) <= self.reservoir.threshold

    def choose(self, block: Block, counts: AlleleCounts) -> tuple[pl.DataFrame, np.ndarray]:
        """From any thread: what to offer to the reservoir."""
        lots = variant_lots(block.variants, self._seed)
        priority = priorities(lots, counts.mean, counts.called / self._cohort_size)
        labels = block.variants.select(pl.col("chromosome").cast(pl.String), "position")
        kept = priority <= self.reservoir.threshold
        rows = block.genotypes[kept]
        if rows.dtype != np.uint8 or not self._keeps_whole_rows:
            rows = pack(np.rint(rows if self._keeps_whole_rows else decode(rows, self._held)))
        return labels.with_columns(mean=counts.mean, priority=priority).filter(kept), rows

    def finish(self) -> VariantSample:
        return self.reservoir.finish(self._held.indices if self._keeps_whole_rows else np.arange(len(self._held)))
