"""A fit's precision matrix on the GPU, and the batches in which variants are sent to it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from kinlocus.kernels import device_moments
from kinlocus.kernels.device import pad_rows, padded_batches, pipelined, require_gpu_memory, running_on
from kinlocus.kernels.lanes import LANES, aligned
from kinlocus.kernels.moments import Moments
from kinlocus.mixed.compression import Layout

_GENOTYPES_IN_A_BATCH, _MOST_VARIANTS = 2**26, 2**16
_BATCH_STEP = 8
# Up to here one dense product serves any kinship, so leaving out another chromosome compiles nothing new.
_MOST_PEOPLE_AS_ONE_BLOCK = 2048
_CHUNK, _PLACE_STEP, _COLUMN_STEP = 2048, 32, 8


class DeviceSums:
    """What `kernels.moments` measures, measured on the GPU. Threads may share it, and their transfers overlap."""

    def __init__(
        self,
        layout: Layout,
        file_index: np.ndarray,
        columns: np.ndarray,
        square_weights: np.ndarray,
        ladder: list[np.ndarray],
    ) -> None:
        """The arrays are as for `scan_operator`. `ladder` has all sets of coefficients, each of its own length."""
        precision, order, _ = layout
        batches, self._places = _place_blocks(layout)
        self._size = sum(batch.shape[0] * batch.shape[1] for batch in batches)
        self._most_terms = max(map(len, ladder))
        wanted = np.c_[precision.low_rank, columns[order]]
        self._linear_count, self._column_count = wanted.shape[1], _round_up(wanted.shape[1], _COLUMN_STEP)
        chunks = self._size // _CHUNK if self._size % _CHUNK == 0 else 1
        operator = device_moments.Operator(
            # An empty place repeats somebody's genotypes, to no effect.
            self._spread(file_index[order], np.int32),
            pad_rows(self._spread(wanted.T), self._column_count).T.reshape(chunks, -1, self._column_count),
            pad_rows(self._spread(precision.low_rank.T / precision.diagonal), self._column_count),
            tuple(batches),
            self._spread(np.c_[precision.diagonal, square_weights[order]].T),
        )
        size = sum(part.nbytes for part in jax.tree.leaves(operator))
        require_gpu_memory(2 * size, "The kinship matrix", "Use sparse kinship, or --device cpu.")
        with running_on("gpu"):
            self._operator, self._device_places = jax.device_put((operator, self._places.astype(np.int32)))
            # All sets are padded to the longest. The spare sums cost less than compiling for each length.
            self._ladder = {len(one): jax.device_put(pad_rows(self._spread(one), self._most_terms)) for one in ladder}

    def measure(
        self, genotypes: np.ndarray, rows: np.ndarray, means: np.ndarray, coefficients: np.ndarray, *, keep_shifts: bool
    ) -> Moments:
        """As `moments.measure`. `coefficients` are from the ladder, and go unused if the shifts are kept."""
        if keep_shifts:
            return self._measure_shifts(genotypes, rows, means)
        sums = np.empty((self._column_count + 4 + 2 * len(coefficients), len(rows)), np.float32)
        for span, found in self._run(device_moments.all_sums, genotypes, rows, means, self._ladder[len(coefficients)]):
            sums[:, span] = found[: len(sums), : span.stop - span.start]
        return self._moments(sums)

    def _measure_shifts(self, genotypes: np.ndarray, rows: np.ndarray, means: np.ndarray) -> Moments:
        sums = np.empty((self._column_count + 4, len(rows)), np.float32)
        shifts = aligned((-(-len(rows) // LANES), len(self._places), LANES))
        kernel = device_moments.sums_and_shifts
        for span, (found, tiles) in self._run(kernel, genotypes, rows, means, self._device_places, only_small=True):
            sums[:, span] = found[:, : span.stop - span.start]
            wanted = shifts[span.start // LANES : -(-span.stop // LANES)]
            wanted[:] = tiles[: len(wanted)]
        return self._moments(sums)._replace(shifts=shifts)

    def measure_quadratic(self, genotypes: np.ndarray, rows: np.ndarray, means: np.ndarray, columns: int) -> Moments:
        """The first `columns` linear sums, and g'Ag in place of g'Pg."""
        sums = np.zeros((self._column_count + 4, len(rows)), np.float32)
        for span, found in self._run(device_moments.quadratic_sums, genotypes, rows, means):
            sums[: len(found), span] = found[:, : span.stop - span.start]
        moments = self._moments(sums)
        return moments._replace(linear=moments.linear[:columns])

    def _moments(self, sums: np.ndarray) -> Moments:
        linear, squares, powers = np.split(sums, [self._column_count, self._column_count + 4])
        powers = powers.reshape(len(powers) // 2, 2, sums.shape[1])
        return Moments(linear[: self._linear_count], squares, powers, np.empty((0, 0, LANES), np.float32))

    def _run(
        self,
        kernel: Callable[..., Any],
        genotypes: np.ndarray,
        rows: np.ndarray,
        means: np.ndarray,
        *others: Any,
        only_small: bool = False,
    ) -> list[tuple[slice, Any]]:
        def start(batch: tuple[slice, int]) -> Any:
            span, size = batch
            # The padding repeats the last variant, as the kernels that take the shifts expect.
            chosen = np.arange(span.start, span.start + size).clip(max=span.stop - 1)
            sent = genotypes.take(rows[chosen], axis=0), means[chosen].astype(np.float32)
            return kernel(self._operator, *sent, *others)

        sizes = _batch_sizes(max(self._size, genotypes.shape[1] * genotypes.itemsize // 4))
        batches = padded_batches(len(rows), sizes[:1] if only_small else sizes)
        with running_on("gpu"):
            return [(span, found) for (span, _), found in pipelined(start, batches)]

    def _spread(self, values: np.ndarray, kind: Any = np.float32) -> np.ndarray:
        """From people to places, on the last axis."""
        spread = np.zeros((*values.shape[:-1], self._size), kind)
        spread[..., self._places] = values
        return spread


def _batch_sizes(floats_a_variant: int) -> tuple[int, ...]:
    widest = min(2 ** int(np.log2(max(_GENOTYPES_IN_A_BATCH // floats_a_variant, 1))), _MOST_VARIANTS)
    return tuple(sorted({max(widest // _BATCH_STEP**step, LANES) for step in range(3)}))


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _padded_size(size: int) -> int:
    """Powers of two, and from 64 steps of a quarter."""
    power = 1 << (size - 1).bit_length()
    return _round_up(size, power // 8) if power > 64 else power


def _place_blocks(layout: Layout) -> tuple[list[np.ndarray], np.ndarray]:
    """The batches of `device_moments.Operator`, and each person's place."""
    precision, order, remainder = layout
    people, diagonal = len(order), precision.diagonal
    if remainder is not None or people <= _MOST_PEOPLE_AS_ONE_BLOCK:
        size = _round_up(people, _PLACE_STEP)
        matrix = np.zeros((1, size, size), np.float32)
        for span, batch in precision.blocks.spans():
            members = np.arange(span.start, span.stop).reshape(batch.shape[:2])
            matrix[0, members[:, :, None], members[:, None]] = batch / diagonal[members][:, None]
        if remainder is not None:
            matrix[0, :people, :people] += remainder / diagonal.astype(np.float32)
        return [matrix], np.arange(people)

    by_size = defaultdict(list)
    for span, batch in precision.blocks.spans():
        by_size[_padded_size(batch.shape[1])].append((span, batch))
    batches, places, start = [], np.empty(people, np.intp), 0
    for size, members_of in sorted(by_size.items(), reverse=True):
        padded, first = np.zeros((sum(len(batch) for _, batch in members_of), size, size), np.float32), 0
        for span, batch in members_of:
            count, held, _ = batch.shape
            padded[first : first + count, :held, :held] = batch / diagonal[span].reshape(count, 1, held)
            places[span] = (start + size * np.arange(first, first + count)[:, None] + np.arange(held)).ravel()
            first += count
        batches.append(padded)
        start += first * size
    if spare := -start % _CHUNK:
        batches.append(np.zeros((spare, 1, 1), np.float32))
    return batches, places
