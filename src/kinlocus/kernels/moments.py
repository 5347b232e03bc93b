"""Everything that the scan needs of a variant, as sums over people. Sixteen variants share each instruction.

With `g` the centred genotypes and `P = A - B B'`, a person's *shift* is `d_i = (P g)_i / P_ii`: their genotype less
what relatives and covariates predict of it. The sums are linear in `g`, or weighted powers of `d`.
"""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels import dense_product
from kinlocus.kernels.dense_product import DenseMatrix, DenseScratch
from kinlocus.kernels.lanes import LANES, at, floats, inlined, kernel, larger, load, store, subroutine, where

COLUMN_GROUP = 4
# Sums are flushed after this many people, which keeps float32 accurate in a biobank and the powers in cache.
_STRETCH = 128
_DENSE_TILES = 8


class Operator(NamedTuple):
    """One null fit, laid out for the kernel. All floats are float32, and people are in block order."""

    file_index: np.ndarray
    columns: np.ndarray
    """[groups, people, COLUMN_GROUP]: the columns of B, then any others whose product with `g` is wanted."""
    low_rank: np.ndarray
    """B, each row over P_ii."""
    row_starts: np.ndarray
    neighbours: np.ndarray
    neighbour_weights: np.ndarray
    """A as sparse rows, each over P_ii. Only its diagonal where `dense` holds the rest."""
    dense: DenseMatrix
    square_weights: np.ndarray
    """[people, 3]: P_ii, and two weights for sums of squared shifts."""


class Moments(NamedTuple):
    """Arrays whose last axis runs over variants."""

    linear: np.ndarray
    squares: np.ndarray
    """g'Pg, the two weighted sums of squared shifts, and the largest squared shift."""
    powers: np.ndarray
    """[terms, 2]: for the coefficients `c` of the m-th power, from 3 up, sum(c d^m) and sum(c d^(m-1))."""
    shifts: np.ndarray
    """[tiles, people, LANES], where they were asked for."""


class _Scratch(NamedTuple):
    row: np.ndarray
    words: np.ndarray
    centred: np.ndarray
    powers: np.ndarray
    dense: DenseScratch


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


def measure(
    operator: Operator,
    genotypes: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    coefficients: np.ndarray,
    *,
    keep_shifts: bool = False,
) -> Moments:
    """The sums for some rows of packed or dosage genotypes. Missing calls take `means`, which has one entry per row.

    `coefficients` is [terms, people], with an even number of terms. With `keep_shifts` the dense product is precise.
    """
    count, people = len(rows), len(operator.file_index)
    tiles = -(-count // LANES)
    padding = (0, tiles * LANES - count)
    batch = min(_DENSE_TILES, tiles) if len(operator.dense.sums) else 1
    is_packed = genotypes.dtype == np.uint8
    words = -(-genotypes.shape[1] // 4) if is_packed else 0
    scratch = _Scratch(
        np.zeros(words, np.int32),
        np.empty((words, LANES), np.int32),
        aligned((batch, people, LANES)),
        aligned((2, _STRETCH, LANES)),
        dense_product.dense_scratch(operator.dense, batch * LANES),
    )
    sums = Moments(
        np.zeros((len(operator.columns) * COLUMN_GROUP, tiles * LANES), np.float32),
        np.zeros((4, tiles * LANES), np.float32),
        np.zeros((len(coefficients), 2, tiles * LANES), np.float32),
        aligned((tiles if keep_shifts else batch, people, LANES)),
    )
    # One signature serves both forms, and read-only input, so the kernel compiles once.
    packed, dosages = (
        genotypes.view() if genotypes.dtype == kind else np.empty((0, 0), kind) for kind in (np.uint8, np.float32)
    )
    packed.flags.writeable = dosages.flags.writeable = False
    rows, means = np.pad(rows.astype(np.intp), padding, "edge"), np.pad(means.astype(np.float32), padding, "edge")
    _measure(operator, packed, dosages, rows, means, coefficients, keep_shifts, scratch, sums)
    return Moments(sums.linear[:, :count], sums.squares[:, :count], sums.powers[..., :count], sums.shifts)


@kernel
def _measure(
    operator: Operator,
    packed: np.ndarray,
    dosages: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    coefficients: np.ndarray,
    keep_shifts: bool,
    scratch: _Scratch,
    sums: Moments,
) -> None:
    tiles, batch, is_dense = len(rows) // LANES, len(scratch.centred), len(operator.dense.sums) > 0
    for first in range(0, tiles, batch):
        centred = scratch.centred[: min(batch, tiles - first)]
        shifts = sums.shifts[first if keep_shifts else 0 :]
        for tile in range(len(centred)):
            start = (first + tile) * LANES
            if len(packed):
                _unpack(packed, rows[start:], means[start:], operator.file_index, scratch, centred[tile])
            else:
                _transpose(dosages, rows[start:], means[start:], operator.file_index, centred[tile])
        if is_dense:
            dense_product.multiply(operator.dense, centred, means[first * LANES :], keep_shifts, scratch.dense, shifts)
        for tile in range(len(centred)):
            variant = (first + tile) * LANES
            _add_linear(operator.columns, centred[tile], sums.linear, variant)
            for start in range(0, centred.shape[1], _STRETCH):
                stop = min(start + _STRETCH, centred.shape[1])
                _add_squares(
                    operator, centred[tile], shifts[tile], keep_shifts, start, stop, scratch.powers, sums, variant
                )
                _add_powers(coefficients, start, stop, scratch.powers, sums.powers, variant)


@subroutine
def _unpack(
    packed: np.ndarray, rows: np.ndarray, means: np.ndarray, file_index: np.ndarray, scratch: _Scratch, out: np.ndarray
) -> None:
    row_bytes, words = scratch.row.view(np.uint8), scratch.words
    for lane in range(LANES):
        row = packed[rows[lane]]
        for index in range(len(row)):
            row_bytes[index] = row[index]
        for word in range(len(words)):
            words[word, lane] = scratch.row[word]
    none = 0 - load(means, 0)
    one, two = none + 1, none + 2
    for person in range(len(file_index)):
        index = np.intp(file_index[person])
        # Each of the call's two bits is moved to the sign.
        high = load(words, (index >> 4) * LANES) << (30 - 2 * (index & 15))
        low = (high + high) < 0
        store(out, person * LANES, where(high < 0, where(low, none, one), where(low, 0, two)))


@subroutine
def _transpose(
    dosages: np.ndarray, rows: np.ndarray, means: np.ndarray, file_index: np.ndarray, out: np.ndarray
) -> None:
    for person in range(len(file_index)):
        for lane in range(LANES):
            out[person, lane] = dosages[rows[lane], file_index[person]]
        dosage = load(out, person * LANES)
        store(out, person * LANES, where(dosage > -1, dosage - load(means, 0), 0))


@inlined
def _add(sums: np.ndarray, row: int, variant: int, value: np.ndarray) -> None:
    index = row * sums.shape[-1] + variant
    store(sums, index, load(sums, index) + value)


@subroutine
def _add_linear(columns: np.ndarray, centred: np.ndarray, sums: np.ndarray, variant: int) -> None:
    people = len(centred)
    for start in range(0, people, _STRETCH):
        for group in range(len(columns)):
            first = second = third = fourth = floats(0)
            for person in range(start, min(start + _STRETCH, people)):
                genotype, index = load(centred, person * LANES), (group * people + person) * COLUMN_GROUP
                first += genotype * at(columns, index)
                second += genotype * at(columns, index + 1)
                third += genotype * at(columns, index + 2)
                fourth += genotype * at(columns, index + 3)
            _add(sums, group * COLUMN_GROUP, variant, first)
            _add(sums, group * COLUMN_GROUP + 1, variant, second)
            _add(sums, group * COLUMN_GROUP + 2, variant, third)
            _add(sums, group * COLUMN_GROUP + 3, variant, fourth)


@subroutine
def _add_squares(
    operator: Operator,
    centred: np.ndarray,
    shifts: np.ndarray,
    keep_shifts: bool,
    start: int,
    stop: int,
    powers: np.ndarray,
    sums: Moments,
    variant: int,
) -> None:
    """Complete the shifts of a stretch of people, and leave them and their squares in `powers`."""
    is_dense, rank, stride = len(operator.dense.sums) > 0, operator.low_rank.shape[1], sums.linear.shape[1]
    weights = operator.square_weights
    information = first = second = peak = floats(0)
    for person in range(start, stop):
        shift = load(shifts, person * LANES) if is_dense else floats(0)
        for entry in range(operator.row_starts[np.uint64(person)], operator.row_starts[np.uint64(person + 1)]):
            shift += load(centred, operator.neighbours[np.uint64(entry)] * LANES) * at(
                operator.neighbour_weights, entry
            )
        explained = floats(0)
        for column in range(rank):
            explained += load(sums.linear, column * stride + variant) * at(operator.low_rank, person * rank + column)
        shift -= explained
        if keep_shifts:
            store(shifts, person * LANES, shift)
        square = shift * shift
        information += load(centred, person * LANES) * at(weights, 3 * person) * shift
        first += square * at(weights, 3 * person + 1)
        second += square * at(weights, 3 * person + 2)
        peak = larger(peak, square)
        # High powers of tiny shifts add nothing, and would be slow denormal numbers.
        store(powers, (person - start) * LANES, shift)
        store(powers, (_STRETCH + person - start) * LANES, where(square < 1e-4, 0, square))
    _add(sums.squares, 0, variant, information)
    _add(sums.squares, 1, variant, first)
    _add(sums.squares, 2, variant, second)
    store(sums.squares, 3 * stride + variant, larger(peak, load(sums.squares, 3 * stride + variant)))


@subroutine
def _add_powers(
    coefficients: np.ndarray, start: int, stop: int, powers: np.ndarray, sums: np.ndarray, variant: int
) -> None:
    people = coefficients.shape[1]
    for term in range(0, len(coefficients), 2):
        odd = odd_below = even = even_below = floats(0)
        for person in range(start, stop):
            index = (person - start) * LANES
            shift, power = load(powers, index), load(powers, _STRETCH * LANES + index)
            coefficient = at(coefficients, term * people + person)
            odd_below += coefficient * power
            power *= shift
            odd += coefficient * power
            coefficient = at(coefficients, (term + 1) * people + person)
            even_below += coefficient * power
            power *= shift
            even += coefficient * power
            store(powers, _STRETCH * LANES + index, power)
        _add(sums, 2 * term, variant, odd)
        _add(sums, 2 * term + 1, variant, odd_below)
        _add(sums, 2 * term + 2, variant, even)
        _add(sums, 2 * term + 3, variant, even_below)
