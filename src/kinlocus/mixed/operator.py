"""A fit's precision matrix, laid out for the scan's kernel."""

from itertools import chain

import numpy as np

from kinlocus.kernels.dense_product import dense_matrix
from kinlocus.kernels.moments import CHUNK, COLUMN_GROUP, Operator
from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.compression import Layout

# With this share of all pairs related, the dense product is faster than a walk over neighbours.
_DENSE_SHARE = 0.2


def scan_operator(layout: Layout, file_index: np.ndarray, columns: np.ndarray, square_weights: np.ndarray) -> Operator:
    """`columns` and `square_weights` are [people, any] and [people, 2], for the sums that the caller wants.

    The rows of all three arrays are in the null model's order.
    """
    precision, order, dense = layout
    people, blocks, diagonal = len(order), precision.blocks, precision.diagonal
    if dense is None and sum(batch.size for batch in blocks.batches) > _DENSE_SHARE * people**2:
        dense = np.zeros((people, people), np.float32)
        for start, block in zip(np.cumsum(blocks.sizes()) - blocks.sizes(), chain(*blocks.batches), strict=True):
            dense[start : start + len(block), start : start + len(block)] = block
        np.fill_diagonal(dense, 0)
        blocks = BlockDiagonal((blocks.diagonal().reshape(-1, 1, 1),))

    weights = [batch / diagonal[span].reshape(len(batch), -1, 1) for span, batch in blocks.spans()]
    return Operator(
        file_index[order].astype(np.int32),
        _grouped(np.c_[precision.low_rank, columns[order]]),
        precision.low_rank.shape[1],
        _grouped(precision.low_rank / diagonal[:, None]),
        *_runs(blocks),
        single_precision(np.concatenate([batch.ravel() for batch in weights])),
        dense_matrix(np.empty((0, 0)) if dense is None else single_precision(dense / diagonal.astype(np.float32))),
        single_precision(np.c_[diagonal, square_weights[order]]),
    )


def doubled_triangles(blocks: BlockDiagonal) -> np.ndarray:
    """The blocks' lower triangles by rows, weighted so that they give the quadratic form."""
    lower = [(batch * (2 - np.eye(batch.shape[1])))[:, np.tri(batch.shape[1], dtype=bool)] for batch in blocks.batches]
    return single_precision(np.concatenate([batch.ravel() for batch in lower]))


def _runs(blocks: BlockDiagonal) -> tuple[np.ndarray, np.ndarray]:
    """A chunk takes the blocks that start within it, and a run those of them that have one size."""
    sizes = blocks.sizes()
    starts, entries = np.cumsum(sizes) - sizes, np.cumsum(sizes**2) - sizes**2
    opens_chunk = np.diff(starts // CHUNK, prepend=-1) > 0
    firsts = np.flatnonzero(opens_chunk | (np.diff(sizes, prepend=0) != 0))
    runs = np.c_[starts[firsts], np.r_[starts[firsts[1:]], sizes.sum()], sizes[firsts], entries[firsts]]
    return np.ascontiguousarray(runs), np.r_[np.flatnonzero(opens_chunk[firsts]), len(runs)]


def _grouped(columns: np.ndarray) -> np.ndarray:
    padded = np.pad(columns, ((0, 0), (0, -columns.shape[1] % COLUMN_GROUP)))
    return single_precision(padded.reshape(len(columns), -1, COLUMN_GROUP).swapaxes(0, 1))


def single_precision(values: np.ndarray) -> np.ndarray:
    """Float32 without the denormal numbers that slow a processor down."""
    return np.ascontiguousarray(np.where(np.abs(values) < 1e-20, 0, values), np.float32)
