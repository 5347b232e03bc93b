"""Block-diagonal matrices: one block for a dense kinship, many small ones for families."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from kinlocus.errors import FitError

# From this size LAPACK's symmetric inverse beats NumPy's batched general one.
_LARGE_BLOCK = 48


@dataclass(frozen=True)
class BlockDiagonal:
    """Batches of equal blocks, each [blocks, size, size], that follow one another down the diagonal."""

    batches: tuple[np.ndarray, ...]

    @classmethod
    def zeros(cls, size: int) -> "BlockDiagonal":
        return cls((np.zeros((size, 1, 1)),))

    def spans(self) -> Iterator[tuple[slice, np.ndarray]]:
        start = 0
        for batch in self.batches:
            stop = start + batch.shape[0] * batch.shape[1]
            yield slice(start, stop), batch
            start = stop

    def sizes(self) -> np.ndarray:
        return np.concatenate([np.full(len(batch), batch.shape[1]) for batch in self.batches])

    def diagonal(self) -> np.ndarray:
        return np.concatenate([np.diagonal(batch, axis1=1, axis2=2).ravel() for batch in self.batches])

    def off_diagonal_squares(self) -> float:
        diagonal = self.diagonal()
        return max(float(sum(np.vdot(batch, batch) for batch in self.batches) - diagonal @ diagonal), 0.0)

    def trace_with(self, other: "BlockDiagonal") -> float:
        """The trace of the product with a symmetric matrix that has the same blocks."""
        return float(sum(map(np.vdot, self.batches, other.batches)))

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        product = np.empty(values.shape)
        for span, batch in self.spans():
            columns = values[span].reshape(*batch.shape[:2], values.size // len(values))
            product[span] = (batch * columns if batch.shape[1] == 1 else batch @ columns).reshape(product[span].shape)
        return product

    def scaled(self, factor: float) -> "BlockDiagonal":
        return BlockDiagonal(tuple(batch * factor for batch in self.batches))

    def inverse_with(self, factor: float, diagonal: np.ndarray) -> tuple["BlockDiagonal", float]:
        """The inverse of `factor * self + diag(diagonal)`, and that sum's log determinant."""
        inverses, log_determinant = [], 0.0
        for span, batch in self.spans():
            total = batch * factor
            np.einsum("bii->bi", total)[:] += diagonal[span].reshape(batch.shape[:2])
            inverse, pivots = _invert(total)
            inverses.append(inverse)
            log_determinant += 2 * np.log(pivots).sum()
        return BlockDiagonal(tuple(inverses)), log_determinant


def _invert(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverses, and the diagonals of the Cholesky factors. Large blocks are overwritten."""
    size = batch.shape[1]
    if size == 1:
        return 1 / batch, np.sqrt(batch)
    try:
        if size < _LARGE_BLOCK:
            return np.linalg.inv(batch), np.diagonal(np.linalg.cholesky(batch), axis1=1, axis2=2)
        pivots = np.empty(batch.shape[:2])
        for index, block in enumerate(batch):
            factor, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError
            pivots[index] = factor.diagonal()
            triangle, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
            batch[index] = triangle + triangle.T
        np.einsum("bii->bi", batch)[:] /= 2
    except np.linalg.LinAlgError:
        raise FitError("The kinship matrix is not positive semi-definite.") from None
    return batch, pivots


def into_blocks(kinship: Any) -> tuple[BlockDiagonal, np.ndarray]:
    """Split a dense or sparse matrix into its groups of related people. Also returns the people in block order."""
    if isinstance(kinship, np.ndarray) and np.all(kinship[0]):
        return BlockDiagonal((np.asarray(kinship, float)[None],)), np.arange(len(kinship))

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = coo_array(kinship)
    pairs.eliminate_zeros()
    _, group = connected_components(pairs, directed=False)
    size_of = np.bincount(group)[group]
    order = np.lexsort((group, size_of))
    place = np.argsort(order)

    batches, start = [], 0
    for size, people in zip(*np.unique(size_of, return_counts=True), strict=True):
        inside = size_of[pairs.row] == size
        batch = np.zeros((people, size))
        batch[place[pairs.row[inside]] - start, (place[pairs.col[inside]] - start) % size] = pairs.data[inside]
        batches.append(batch.reshape(-1, size, size))
        start += people
    return BlockDiagonal(tuple(batches)), order
