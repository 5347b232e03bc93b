"""Symmetric matrices, worked on without copies."""

import numpy as np
from numba import njit

_PANEL = 128
_ABOVE = ~np.tri(_PANEL, dtype=bool)


@njit(cache=True, nogil=True, error_model="numpy")
def invert_blocks(batch: np.ndarray) -> np.ndarray:
    """In place, by sweeping on each diagonal entry. Returns the pivots, which are positive if the block is definite.

    For blocks so small that a call to LAPACK for each would be most of the cost.
    """
    count, size, _ = batch.shape
    pivots = np.empty((count, size))
    for index in range(count):
        block = batch[index]
        for swept in range(size):
            pivots[index, swept] = block[swept, swept]
            inverse, block[swept, swept] = 1 / block[swept, swept], 1
            for column in range(size):
                block[swept, column] *= inverse
            for row in range(size):
                if row != swept:
                    factor, block[row, swept] = block[row, swept], 0
                    for column in range(size):
                        block[row, column] -= factor * block[swept, column]
    return pivots


def mirror_lower(matrix: np.ndarray) -> np.ndarray:
    """Copy the lower triangle over the upper one, in place."""
    for start in range(0, len(matrix), _PANEL):
        panel = slice(start, start + _PANEL)
        matrix[:start, panel] = matrix[panel, :start].T
        square = matrix[panel, panel]
        np.copyto(square, square.T, where=_ABOVE[: len(square), : len(square)])
    return matrix


def submatrix(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows and the same columns. It is the matrix itself, and no copy, if they are all of them in order."""
    return matrix if np.array_equal(rows, np.arange(len(matrix))) else matrix.take(rows, axis=0).take(rows, axis=1)
