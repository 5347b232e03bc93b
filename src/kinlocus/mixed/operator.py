"""A fit's precision matrix, laid out for the scan's kernel."""

import numpy as np

from kinlocus.kernels.dense_product import dense_matrix
from kinlocus.kernels.moments import COLUMN_GROUP, STRETCH, Operator
from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.precision import Precision

# With this share of all pairs related, the dense product is faster than a walk over neighbours.
_DENSE_SHARE = 0.2


def scan_operator(
    precision: Precision, file_index: np.ndarray, columns: np.ndarray, square_weights: np.ndarray
) -> Operator:
    """`columns` and `square_weights` are [people, any] and [people, 2], for the sums that the caller wants."""
    people, blocks, diagonal = len(file_index), precision.blocks, precision.diagonal
    dense = np.empty((0, 0), np.float32)
    if sum(batch.size for batch in blocks.batches) > _DENSE_SHARE * people**2:
        dense = np.zeros((people, people), np.float32)
        for span, batch in blocks.spans():
            for start, block in zip(range(span.start, span.stop, batch.shape[1]), batch, strict=True):
                inside = slice(start, start + len(block))
                dense[inside, inside] = block / diagonal[inside]
        np.fill_diagonal(dense, 0)
        blocks = BlockDiagonal((blocks.diagonal().reshape(-1, 1, 1),))

    weights = [batch / diagonal[span].reshape(len(batch), -1, 1) for span, batch in blocks.spans()]
    return Operator(
        file_index.astype(np.int32),
        _grouped(np.c_[precision.low_rank, columns]),
        _grouped(precision.low_rank / diagonal[:, None]),
        *_runs(blocks),
        _single(np.concatenate([batch.ravel() for batch in weights])),
        dense_matrix(dense),
        _single(np.c_[diagonal, square_weights]),
    )


def _runs(blocks: BlockDiagonal) -> tuple[np.ndarray, np.ndarray]:
    """A stretch takes the blocks that start within it, and a run those of them that have one size."""
    sizes = np.concatenate([np.full(len(batch), batch.shape[1]) for batch in blocks.batches])
    starts, entries = np.cumsum(sizes) - sizes, np.cumsum(sizes**2) - sizes**2
    opens_stretch = np.diff(starts // STRETCH, prepend=-1) > 0
    firsts = np.flatnonzero(opens_stretch | (np.diff(sizes, prepend=0) != 0))
    runs = np.c_[starts[firsts], np.r_[starts[firsts[1:]], sizes.sum()], sizes[firsts], entries[firsts]]
    return np.ascontiguousarray(runs), np.r_[np.flatnonzero(opens_stretch[firsts]), len(runs)]


def _grouped(columns: np.ndarray) -> np.ndarray:
    padded = np.pad(columns, ((0, 0), (0, -columns.shape[1] % COLUMN_GROUP)))
    return _single(padded.reshape(len(columns), -1, COLUMN_GROUP).swapaxes(0, 1))


def _single(values: np.ndarray) -> np.ndarray:
    """Float32 without the denormal numbers that slow a processor down."""
    return np.ascontiguousarray(np.where(np.abs(values) < 1e-20, 0, values), np.float32)
