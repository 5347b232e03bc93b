"""Everything that the scan needs of a variant, as sums over people. Sixteen variants share each instruction.

With `g` the centred genotypes and `P = A - B B'`, a person's *shift* is `d_i = (P g)_i / P_ii`: their genotype less
what relatives and covariates predict of it. The sums are linear in `g`, or weighted powers of `d`.
"""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels import dense_product
from kinlocus.kernels.dense_product import DenseMatrix, DenseScratch
from kinlocus.kernels.lanes import (
    LANES,
    Vector,
    aligned,
    at,
    floats,
    inlined,
    kernel,
    larger,
    load,
    store,
    subroutine,
    where,
)
from kinlocus.kernels.quadratic_form import quadratic_form
from kinlocus.kernels.tiles import interleave, transpose, unpack

COLUMN_GROUP = 4
CHUNK = 128
"""People are taken about this many at a time, which keeps float32 sums accurate and the work in cache."""
_DENSE_TILES, _QUADRATIC_TILES = 8, 4


class Operator(NamedTuple):
    """One null fit, laid out for the kernel. All floats are float32, and people are in block order."""

    file_index: np.ndarray
    columns: np.ndarray
    """[groups, people, COLUMN_GROUP]: the columns of B, then any others whose product with `g` is wanted."""
    rank: int
    """The number of columns of B."""
    low_rank: np.ndarray
    """In the same form, B with each row over P_ii."""
    runs: np.ndarray
    """Runs of equal blocks of A: the first person, the last plus one, the size, and where their weights start."""
    chunks: np.ndarray
    """The first run of each chunk of people, and last the number of runs."""
    block_weights: np.ndarray
    """The blocks by rows, each row over P_ii. Only A's diagonal where `dense` holds the rest."""
    dense: DenseMatrix
    square_weights: np.ndarray
    """[people, 3]: P_ii, and two weights for sums of squared shifts."""


class Moments(NamedTuple):
    """Arrays whose last axis runs over variants."""

    linear: np.ndarray
    """The products with the operator's columns."""
    squares: np.ndarray
    """g'Pg, the two weighted sums of squared shifts, and the largest squared shift."""
    powers: np.ndarray
    """[terms, 2]: for the coefficients `c` of the m-th power, from 3 up, sum(c d^m) and sum(c d^(m-1))."""
    shifts: np.ndarray
    """[tiles, people, LANES], where they were asked for."""


class _Scratch(NamedTuple):
    rows: np.ndarray
    words: np.ndarray
    centred: np.ndarray
    powers: np.ndarray
    dense: DenseScratch


def measure(
    operator: Operator,
    genotypes: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    coefficients: np.ndarray,
    *,
    keep_shifts: bool = False,
    triangles: np.ndarray | None = None,
) -> Moments:
    """The sums for some rows of packed or dosage genotypes. Missing calls take `means`, which has one entry per row.

    `coefficients` is [terms, people], with an even number of terms. Given `triangles`, the lower triangles of A's
    blocks by rows with all but the diagonal doubled, only the linear sums are taken, and g'Ag in place of g'Pg.
    """
    count, people = len(rows), len(operator.file_index)
    tiles = -(-count // LANES)
    padding = (0, tiles * LANES - count)
    batch = min(_DENSE_TILES, tiles) if len(operator.dense.sums) else 1
    held = people if triangles is None else 0
    is_packed = genotypes.dtype == np.uint8
    words = -(-genotypes.shape[1] // 4) if is_packed else 0
    scratch = _Scratch(
        np.zeros((LANES, words), np.int32),
        aligned((1 if triangles is None else min(_QUADRATIC_TILES, tiles), words, LANES), np.int32),
        aligned((batch, held, LANES)),
        aligned((2, CHUNK + operator.runs[:, 2].max(), LANES)),
        dense_product.dense_scratch(operator.dense, batch * LANES),
    )
    sums = Moments(
        np.zeros((len(operator.columns) * COLUMN_GROUP, tiles * LANES), np.float32),
        np.zeros((4, tiles * LANES), np.float32),
        np.zeros((len(coefficients), 2, tiles * LANES), np.float32),
        aligned((tiles if keep_shifts else batch, held, LANES)),
    )
    # One signature serves both forms, and read-only input, so the kernel compiles once.
    packed, dosages = (
        genotypes.view() if genotypes.dtype == kind else np.empty((0, 0), kind) for kind in (np.uint8, np.float32)
    )
    packed.flags.writeable = dosages.flags.writeable = False
    rows, means = np.pad(rows.astype(np.intp), padding, "edge"), np.pad(means.astype(np.float32), padding, "edge")
    if triangles is None:
        _measure(operator, packed, dosages, rows, means, coefficients, keep_shifts, scratch, sums)
    else:
        _measure_quadratic(operator, packed, dosages, rows, means, triangles, scratch, sums)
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
    people = len(operator.file_index)
    for first in range(0, tiles, batch):
        centred = scratch.centred[: min(batch, tiles - first)]
        shifts = sums.shifts[first if keep_shifts else 0 :]
        for tile in range(len(centred)):
            variant = (first + tile) * LANES
            if len(packed):
                interleave(packed, rows[variant:], scratch.rows, scratch.words[0])
            for start in range(0, people, CHUNK):
                file_index, out = operator.file_index[start : start + CHUNK], centred[tile, start : start + CHUNK]
                if len(packed):
                    unpack(scratch.words[0], load(means, variant), file_index, out)
                else:
                    transpose(dosages, rows[variant:], load(means, variant), file_index, out)
                _add_linear(operator.columns, start, out, sums.linear, variant)
        if is_dense:
            dense_product.multiply(operator.dense, centred, means[first * LANES :], scratch.dense, shifts)
        for tile in range(len(centred)):
            variant = (first + tile) * LANES
            for chunk in range(len(operator.chunks) - 1):
                runs = operator.runs[operator.chunks[chunk] : operator.chunks[chunk + 1]]
                start, stop = runs[0, 0], runs[len(runs) - 1, 1]
                own = shifts[tile, start:stop] if is_dense or keep_shifts else scratch.powers[0, : stop - start]
                _subtract_low_rank(operator.low_rank, start, sums.linear, variant, is_dense, own)
                _add_blocks(runs, operator.block_weights, centred[tile], own)
                _add_squares(
                    operator.square_weights[start:],
                    centred[tile, start:],
                    own,
                    scratch.powers[1],
                    sums.squares,
                    variant,
                )
                _add_powers(coefficients, start, own, scratch.powers[1], sums.powers, variant)


@kernel
def _measure_quadratic(
    operator: Operator,
    packed: np.ndarray,
    dosages: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    triangles: np.ndarray,
    scratch: _Scratch,
    sums: Moments,
) -> None:
    """With no shifts to wait for, each chunk is finished for several tiles while its columns are in the cache."""
    for first in range(0, len(rows), len(scratch.words) * LANES):
        tiles = min(len(scratch.words), (len(rows) - first) // LANES)
        for tile in range(tiles if len(packed) else 0):
            interleave(packed, rows[first + tile * LANES :], scratch.rows, scratch.words[tile])
        for chunk in range(len(operator.chunks) - 1):
            runs = operator.runs[operator.chunks[chunk] : operator.chunks[chunk + 1]]
            start, stop = runs[0, 0], runs[len(runs) - 1, 1]
            centred, file_index = scratch.powers[0, : stop - start], operator.file_index[start:stop]
            for tile in range(tiles):
                variant = first + tile * LANES
                if len(packed):
                    unpack(scratch.words[tile], load(means, variant), file_index, centred)
                else:
                    transpose(dosages, rows[variant:], load(means, variant), file_index, centred)
                _add_linear(operator.columns, start, centred, sums.linear, variant)
                for run in range(len(runs)):
                    blocks = centred[runs[run, 0] - start : runs[run, 1] - start]
                    # A triangle with its diagonal is half of the square and the diagonal together.
                    entry = (runs[run, 3] + runs[run, 0]) // 2
                    _add(sums.squares, 0, variant, quadratic_form(triangles[entry:], blocks, runs[run, 2]))


@inlined
def _add(sums: np.ndarray, row: int, variant: int, value: Vector) -> None:
    index = row * sums.shape[-1] + variant
    store(sums, index, load(sums, index) + value)


@subroutine
def _add_linear(columns: np.ndarray, start: int, centred: np.ndarray, sums: np.ndarray, variant: int) -> None:
    for group in range(len(columns)):
        weights = columns[group, start:]
        first = second = third = fourth = floats(0)
        for person in range(len(centred)):
            genotype, index = load(centred, person * LANES), person * COLUMN_GROUP
            first += genotype * at(weights, index)
            second += genotype * at(weights, index + 1)
            third += genotype * at(weights, index + 2)
            fourth += genotype * at(weights, index + 3)
        _add(sums, group * COLUMN_GROUP, variant, first)
        _add(sums, group * COLUMN_GROUP + 1, variant, second)
        _add(sums, group * COLUMN_GROUP + 2, variant, third)
        _add(sums, group * COLUMN_GROUP + 3, variant, fourth)


@subroutine
def _subtract_low_rank(
    low_rank: np.ndarray, start: int, sums: np.ndarray, variant: int, begun: bool, shifts: np.ndarray
) -> None:
    stride = sums.shape[1]
    for group in range(len(low_rank)):
        weights, row = low_rank[group, start:], group * COLUMN_GROUP * stride + variant
        first, second = load(sums, row), load(sums, row + stride)
        third, fourth = load(sums, row + 2 * stride), load(sums, row + 3 * stride)
        for person in range(len(shifts)):
            shift, index = load(shifts, person * LANES) if begun or group else floats(0), person * COLUMN_GROUP
            shift = shift - first * at(weights, index) - second * at(weights, index + 1)
            store(shifts, person * LANES, shift - third * at(weights, index + 2) - fourth * at(weights, index + 3))


@subroutine
def _add_blocks(runs: np.ndarray, weights: np.ndarray, centred: np.ndarray, shifts: np.ndarray) -> None:
    for run in range(len(runs)):
        start, stop, size, entry = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        if size == 1:
            for person in range(start, stop):
                _add(
                    shifts, person - runs[0, 0], 0, load(centred, person * LANES) * at(weights, entry + person - start)
                )
            continue
        for block in range(start, stop, size):
            # Three rows at once share their loads. Past the block's end its last row is repeated.
            for row in range(0, size, 3):
                rows = (row, min(row + 1, size - 1), min(row + 2, size - 1))
                index = (block - runs[0, 0]) * LANES
                first, second = load(shifts, index + rows[0] * LANES), load(shifts, index + rows[1] * LANES)
                third = load(shifts, index + rows[2] * LANES)
                for column in range(size):
                    genotype = load(centred, (block + column) * LANES)
                    first += genotype * at(weights, entry + rows[0] * size + column)
                    second += genotype * at(weights, entry + rows[1] * size + column)
                    third += genotype * at(weights, entry + rows[2] * size + column)
                store(shifts, index + rows[0] * LANES, first)
                store(shifts, index + rows[1] * LANES, second)
                store(shifts, index + rows[2] * LANES, third)
            entry += size * size


@subroutine
def _add_squares(
    weights: np.ndarray, centred: np.ndarray, shifts: np.ndarray, squares: np.ndarray, sums: np.ndarray, variant: int
) -> None:
    information = first = second = peak = floats(0)
    for person in range(len(shifts)):
        shift = load(shifts, person * LANES)
        square = shift * shift
        information += load(centred, person * LANES) * at(weights, 3 * person) * shift
        first += square * at(weights, 3 * person + 1)
        second += square * at(weights, 3 * person + 2)
        peak = larger(peak, square)
        # High powers of tiny shifts add nothing, and would be slow denormal numbers.
        store(squares, person * LANES, where(square > 1e-4, square, 0))
    _add(sums, 0, variant, information)
    _add(sums, 1, variant, first)
    _add(sums, 2, variant, second)
    index = 3 * sums.shape[1] + variant
    store(sums, index, larger(peak, load(sums, index)))


@subroutine
def _add_powers(
    coefficients: np.ndarray, start: int, shifts: np.ndarray, powers: np.ndarray, sums: np.ndarray, variant: int
) -> None:
    """`powers` comes in as the squares of the shifts."""
    for term in range(0, len(coefficients), 2):
        of_odd, of_even = coefficients[term, start:], coefficients[term + 1, start:]
        odd = odd_below = even = even_below = floats(0)
        for person in range(len(shifts)):
            shift, power = load(shifts, person * LANES), load(powers, person * LANES)
            odd_below += at(of_odd, person) * power
            power *= shift
            odd += at(of_odd, person) * power
            even_below += at(of_even, person) * power
            power *= shift
            even += at(of_even, person) * power
            store(powers, person * LANES, power)
        _add(sums, 2 * term, variant, odd)
        _add(sums, 2 * term + 1, variant, odd_below)
        _add(sums, 2 * term + 2, variant, even)
        _add(sums, 2 * term + 3, variant, even_below)
