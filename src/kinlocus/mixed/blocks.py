"""Block-diagonal matrices: one block for a dense kinship, many small ones for families."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import blas

from kinlocus.errors import FitError
from kinlocus.kernels.symmetric import invert_blocks, mirror_lower

PEOPLE_FOR_THREADED_ALGEBRA = 1000
"""Smaller matrices are factorised faster by one thread."""
# From this size LAPACK's symmetric inverse beats a plain loop.
_LARGE_BLOCK = 48
_PEOPLE_IN_CACHE = 4096


def short_spans(people: int) -> list[slice]:
    """Work on these in turn needs no large temporary arrays, and stays in the cache."""
    return [slice(start, start + _PEOPLE_IN_CACHE) for start in range(0, people, _PEOPLE_IN_CACHE)]


def weighted_products(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """C' diag(weights) C."""
    return np.sum([columns[span].T * weights[span] @ columns[span] for span in short_spans(len(weights))], axis=0)


@dataclass(frozen=True)
class BlockDiagonal:
    """Batches of equal blocks, each [blocks, size, size], that follow one another down the diagonal."""

    batches: tuple[np.ndarray, ...]

    @classmethod
    def zeros(cls, size: int) -> BlockDiagonal:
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

    def trace_with(self, other: BlockDiagonal) -> float:
        """The trace of the product with a symmetric matrix that has the same blocks."""
        return float(sum(map(np.vdot, self.batches, other.batches, strict=True)))

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        product = np.empty(values.shape)
        for span, batch in self.spans():
            columns = values[span].reshape(*batch.shape[:2], values.size // len(values))
            out = product[span].reshape(columns.shape)
            if batch.shape[1] > PEOPLE_FOR_THREADED_ALGEBRA:
                out[:] = list(map(_multiply_large, batch, columns, strict=True))
            else:
                (np.multiply if batch.shape[1] == 1 else np.matmul)(batch, columns, out=out)
        return product

    def scaled(self, factor: float) -> BlockDiagonal:
        return BlockDiagonal(tuple(batch * factor for batch in self.batches))

    def inverse_with(self, factor: float, diagonal: np.ndarray) -> tuple[BlockDiagonal, float]:
        """The inverse of `factor * self + diag(diagonal)`, and that sum's log determinant."""
        inverses, log_determinant = [], 0.0
        for span, batch in self.spans():
            total = np.multiply(batch, factor, dtype=float, order="C")
            np.einsum("bii->bi", total)[:] += diagonal[span].reshape(batch.shape[:2])
            inverse, pivots = _invert(total)
            inverses.append(inverse)
            log_determinant += np.log(pivots).sum()
        return BlockDiagonal(tuple(inverses)), log_determinant


def _multiply_large(block: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In SciPy's BLAS, like the inverse. NumPy has its own, whose idle threads would spin and slow that one down."""
    if columns.shape[1] == 1:
        return blas.dgemv(1.0, block.T, columns[:, 0], trans=True)[:, None]
    return blas.dgemm(1.0, block.T, columns, trans_a=True)


def _invert(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverses, and pivots whose product is the determinant. The blocks are overwritten."""
    size = batch.shape[1]
    if size == 1:
        return 1 / batch, batch
    pivots = invert_blocks(batch) if size < _LARGE_BLOCK else np.array([_invert_large(block) for block in batch])
    if not np.all(pivots > 0):
        raise FitError("The kinship matrix is not positive semi-definite.")
    return batch, pivots


def _invert_large(block: np.ndarray) -> np.ndarray:
    size, failed = ctypes.byref(ctypes.c_int(len(block))), ctypes.c_int()
    arguments = b"U", size, block.ctypes.data, size, ctypes.byref(failed)
    _lapack("dpotrf")(*arguments)
    if failed:
        return np.zeros(len(block))
    pivots = block.diagonal() ** 2
    _lapack("dpotri")(*arguments)
    mirror_lower(block)
    return pivots


@cache
def _lapack(name: str) -> Callable[..., None]:
    """SciPy's own wrappers hold the interpreter's lock, so that no other thread could fit or scan meanwhile."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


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
