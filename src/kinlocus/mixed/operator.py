"""A fit's precision matrix, laid out for the scan's kernel."""

import numpy as np

from kinlocus.kernels.dense_product import dense_matrix
from kinlocus.kernels.moments import COLUMN_GROUP, Operator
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

    lengths = np.concatenate([np.full(span.stop - span.start, batch.shape[1]) for span, batch in blocks.spans()])
    neighbours = [
        np.broadcast_to(np.r_[span].reshape(len(batch), 1, -1), batch.shape) for span, batch in blocks.spans()
    ]
    weights = np.concatenate([batch.ravel() for batch in blocks.batches]) / np.repeat(diagonal, lengths)

    columns = np.c_[precision.low_rank, columns]
    columns = np.pad(columns, ((0, 0), (0, -columns.shape[1] % COLUMN_GROUP)))
    return Operator(
        file_index.astype(np.int32),
        _single(columns.reshape(people, -1, COLUMN_GROUP).swapaxes(0, 1)),
        _single(precision.low_rank / diagonal[:, None]),
        np.r_[0, np.cumsum(lengths)],
        np.concatenate([batch.ravel() for batch in neighbours]).astype(np.int32),
        _single(weights),
        dense_matrix(dense),
        _single(np.c_[diagonal, square_weights]),
    )


def _single(values: np.ndarray) -> np.ndarray:
    """Float32 without the denormal numbers that slow a processor down."""
    return np.ascontiguousarray(np.where(np.abs(values) < 1e-20, 0, values), np.float32)
