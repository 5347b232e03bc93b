"""Block-diagonal matrices over visits, held and inverted at the size of the people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kinlocus.mixed.blocks import BlockDiagonal


@dataclass(frozen=True)
class Visits:
    """How rows repeat the units of a smaller matrix. A unit is a person, unless a component changes between visits."""

    unit: np.ndarray
    """Each row's."""
    block_sizes: np.ndarray
    """Of the rows' blocks, in ascending order."""

    @cached_property
    def summing(self) -> csr_array:
        """[units, rows]."""
        return csr_array((np.ones(len(self.unit)), (self.unit, np.arange(len(self.unit)))))


class VisitBlocks(BlockDiagonal):
    """`diag(own) + G core G'`, where row i of G has `gain[i]` at its unit.

    A covariance has no `own` and a gain of 1. In an inverse the gains of each unit add up to 1.
    """

    def __init__(self, visits: Visits, core: BlockDiagonal, own: np.ndarray, gain: np.ndarray) -> None:
        self._visits, self._core, self._own, self._gain = visits, core, own, gain
        self._is_covariance = not own.any()

    @classmethod
    def repeating(cls, visits: Visits, core: BlockDiagonal) -> VisitBlocks:
        return cls(visits, core, np.zeros(len(visits.unit)), np.ones(len(visits.unit)))

    @cached_property
    def batches(self) -> tuple[np.ndarray, ...]:
        """Only a scan needs the entries row by row."""
        sizes = self._core.sizes()
        column = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        row_start = np.cumsum(np.repeat(sizes, sizes)) - np.repeat(sizes, sizes)
        entries = np.concatenate([batch.ravel() for batch in self._core.batches])
        batches, start = [], 0
        for size, count in zip(*np.unique(self._visits.block_sizes, return_counts=True), strict=True):
            unit, own, gain = (
                values[start : start + size * count].reshape(count, size)
                for values in (self._visits.unit, self._own, self._gain)
            )
            batch = entries[row_start[unit][:, :, None] + column[unit][:, None, :]]
            batch *= gain[:, :, None]
            batch *= gain[:, None, :]
            np.einsum("bii->bi", batch)[:] += own
            batches.append(batch)
            start += size * count
        return tuple(batches)

    def diagonal(self) -> np.ndarray:
        return self._own + self._gain**2 * self._core.diagonal()[self._visits.unit]

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        own, gain = (self._own, self._gain) if values.ndim == 1 else (self._own[:, None], self._gain[:, None])
        if self._is_covariance:
            return (self._core @ (self._visits.summing @ values)).take(self._visits.unit, axis=0)
        shared = (self._core @ (self._visits.summing @ (gain * values))).take(self._visits.unit, axis=0)
        return own * values + gain * shared

    def scaled(self, factor: float) -> VisitBlocks:
        return VisitBlocks(self._visits, self._core.scaled(factor), self._own * factor, self._gain)

    def inverse_with(self, factor: float, diagonal: np.ndarray) -> tuple[VisitBlocks, float]:
        """A unit's visits act as one, at their weighted mean and with their precisions added up."""
        totals = self._visits.summing @ (1 / diagonal)
        core, log_determinant = self._core.inverse_with(factor, 1 / totals)
        for span, batch in core.spans():
            np.einsum("bii->bi", batch)[:] -= totals[span].reshape(batch.shape[:2])
        inverse = VisitBlocks(self._visits, core, 1 / diagonal, 1 / (diagonal * totals[self._visits.unit]))
        return inverse, log_determinant + np.log(diagonal).sum() + np.log(totals).sum()

    def trace_with(self, other: BlockDiagonal) -> float:
        """For an inverse, with a covariance."""
        assert isinstance(other, VisitBlocks)
        return float(self._own @ other.diagonal()) + self._core.trace_with(other._core)
