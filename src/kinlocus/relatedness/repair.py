"""Make a kinship matrix positive semi-definite, and find its closest pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh, lapack

from kinlocus.relatedness.memory import MODEL_BYTES_PER_PAIR, require_memory

DUPLICATE = 0.9
"""The correlation from which two people count as twins or as one person twice."""
_ROUNDING = 1e-5
"""A singular matrix that was stored as float32, or as text, has eigenvalues about this far below zero."""


@dataclass(frozen=True)
class Damage:
    """The negative eigenvalues of one block."""

    members: np.ndarray
    lowest: float
    """Relative to the mean of the diagonal."""
    share: float
    """Their sum, relative to the trace."""


def clip_eigenvalues(matrix: Any) -> tuple[Any, list[Damage]]:
    """The nearest positive semi-definite matrix, block by block, and what each changed block lacked."""
    if isinstance(matrix, np.ndarray):
        change, damage = _correction(matrix, np.arange(len(matrix)))
        return (matrix, []) if damage is None else (matrix + change, [damage])

    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    _, block = connected_components(matrix, directed=False)
    sizes = np.bincount(block)
    require_memory(
        MODEL_BYTES_PER_PAIR * int(sizes @ sizes),
        f"A sparse kinship matrix that joins {sizes.max():,} people into one block",
        "Ancestry or too low a cutoff does that. Build it with kinlocus kinship --method sparse, which removes "
        "ancestry first, and if need be with a higher --sparse-cutoff.",
    )
    order = np.argsort(block, kind="stable")
    ordered, ends = matrix[order][:, order], np.cumsum(sizes)
    undominated = abs(matrix).sum(axis=1) > 2 * matrix.diagonal()  # a block without such a row is safe (Gershgorin)
    changes, damages = [], []
    for doubtful in np.unique(block[undominated]):
        span = slice(ends[doubtful] - sizes[doubtful], ends[doubtful])
        change, damage = _correction(ordered[span, span].toarray(), order[span])
        if damage is not None:
            changes.append(change.ravel())
            damages.append(damage)
    if not damages:
        return matrix, []
    rows = np.concatenate([np.repeat(damage.members, len(damage.members)) for damage in damages])
    columns = np.concatenate([np.tile(damage.members, len(damage.members)) for damage in damages])
    return matrix + sparse.csr_array((np.concatenate(changes), (rows, columns)), shape=matrix.shape), damages


def _correction(block: np.ndarray, members: np.ndarray) -> tuple[Any, Damage | None]:
    trace = max(float(block.trace()), 1e-12)
    shifted = block.astype(np.float64)
    shifted.flat[:: len(block) + 1] += _ROUNDING * trace / len(block)
    if lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1] == 0:
        return None, None
    values, vectors = eigh(block, subset_by_value=(-np.inf, 0), check_finite=False)
    root = vectors * np.sqrt(-values)
    return root @ root.T, Damage(members, values[0] * len(block) / trace, -values.sum() / trace)


def close_pairs(matrix: Any, lowest: float, *, absolute: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, earlier column and correlation of each pair whose correlation is at least `lowest`."""
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-12))
    size = np.abs if absolute else np.asarray
    if isinstance(matrix, np.ndarray):
        earlier = [
            np.flatnonzero(size(matrix[at, :at]) * scale[:at] >= lowest / scale[at]) for at in range(len(matrix))
        ]
        rows, columns = np.repeat(np.arange(len(matrix)), list(map(len, earlier))), np.concatenate(earlier)
        return rows, columns, matrix[rows, columns] * scale[rows] * scale[columns]
    pairs = matrix.tocoo()
    correlations = pairs.data * scale[pairs.row] * scale[pairs.col]
    kept = (pairs.row > pairs.col) & (size(correlations) >= lowest)
    return pairs.row[kept], pairs.col[kept], correlations[kept]
