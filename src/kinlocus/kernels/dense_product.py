"""A dense matrix times genotypes, visiting only the people who differ from the commonest genotype.

Whole-number differences use a 16-bit copy of the matrix, which halves the work. Its sums go to floats after every
`ROWS` people, so they cannot overflow and rounding moves a variant's information by about 1e-5.
"""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import (
    LANES,
    Vector,
    absolute,
    add_scaled,
    aligned,
    anywhere,
    at,
    gather,
    inlined,
    integers,
    length,
    load,
    rounded,
    store,
    subroutine,
    where,
    zeros_for,
)

ROWS = 96
"""People whose rows, three vectors wide, fit the first-level cache together."""
_WIDEST_STRIP = 6 * LANES


class Strips(NamedTuple):
    """A matrix cut for the cache: [row groups, strips, ROWS, strip width], and a scale for each group and column."""

    values: np.ndarray
    scales: np.ndarray
    filled: np.ndarray
    """Whether each group's strip holds anything but zeros."""


class DenseMatrix(NamedTuple):
    coarse: Strips
    fine: Strips
    sums: np.ndarray
    """The product with a vector of ones."""


class Entries(NamedTuple):
    """The non-zero weights of each row group and variant. An entry takes four bytes of `weights`."""

    counts: np.ndarray
    offsets: np.ndarray
    """[row groups, variants, ROWS, 2]: where the entry's row starts within a strip, and a spare number."""
    weights: np.ndarray


class DenseScratch(NamedTuple):
    whole: Entries
    fractional: Entries
    paired: np.ndarray
    """The memory of the whole entries, whose offset and weight are the halves of one 32-bit number."""
    candidates: np.ndarray
    fractions: np.ndarray
    products: np.ndarray


def dense_matrix(matrix: np.ndarray) -> DenseMatrix:
    """Prepare `matrix` for products `genotypes @ matrix`."""
    people = len(matrix)
    groups, columns = -(-people // ROWS), -(-people // _WIDEST_STRIP) * _WIDEST_STRIP
    padded = np.zeros((groups, ROWS, columns), np.float32)
    padded.reshape(groups * ROWS, columns)[:people, :people] = matrix

    def strips(values: np.ndarray, scales: np.ndarray) -> Strips:
        width = 3 * 64 // values.itemsize
        cut = aligned((groups, columns // width, ROWS, width), values.dtype)
        cut[:] = values.reshape(groups, ROWS, columns // width, width).swapaxes(1, 2)
        return Strips(cut, scales, np.asarray(cut.any(axis=(2, 3))))

    # Weights lie in 0..2, -2..0 or -1..1, and rounding adds at most 1 a row.
    reach = np.array([np.abs(rows).sum(axis=0) + np.abs(rows.sum(axis=0)) for rows in padded]).reshape(groups, columns)
    scales = (reach / (32767 - ROWS)).clip(1e-20)
    steps = np.empty(padded.shape, np.int16)
    for group in range(groups):
        steps[group] = np.rint(padded[group] / scales[group])
    coarse = strips(steps, scales)
    return DenseMatrix(coarse, strips(padded, np.ones_like(scales)), matrix.sum(axis=0).astype(np.float32))


def dense_scratch(matrix: DenseMatrix, variants: int) -> DenseScratch:
    groups, columns = matrix.fine.scales.shape
    shape = (groups, variants, ROWS)
    counts, paired = np.empty((2, groups, variants), np.intp), np.empty(shape, np.int32)
    return DenseScratch(
        Entries(counts[0], paired.view(np.uint16).reshape(*shape, 2), paired.view(np.int16)),
        Entries(counts[1], np.empty((*shape, 2), np.uint16), np.empty(shape, np.float32)),
        paired,
        aligned((ROWS, LANES), np.int32),
        aligned((LANES,)),
        aligned((variants, columns)),
    )


@subroutine
def multiply(
    matrix: DenseMatrix, centred: np.ndarray, means: np.ndarray, scratch: DenseScratch, out: np.ndarray
) -> None:
    """`centred` and `out` are [tiles, people, LANES], and `means` has the mean genotype of each tile's lanes."""
    tiles, people, products = len(centred), centred.shape[1], scratch.products
    for tile in range(tiles):
        for group in range(len(matrix.fine.scales)):
            rows = centred[tile, group * ROWS : (group + 1) * ROWS]
            _list_entries(rows, _above_commonest(means, tile), group, tile, scratch)

    for index in range(0, tiles * LANES * products.shape[1], LANES):
        store(products, index, 0)
    _add_products(matrix.coarse, scratch.whole, tiles * LANES, products)
    _add_products(matrix.fine, scratch.fractional, tiles * LANES, products)
    for tile in range(tiles):
        offset, columns = _above_commonest(means, tile), products.shape[1]
        for person in range(people):
            product = gather(products, tile * LANES * columns + person, columns)
            store(out, (tile * people + person) * LANES, product - offset * at(matrix.sums, person))


@inlined
def _above_commonest(means: np.ndarray, tile: int) -> Vector:
    """The mean less the commonest genotype, which is the heterozygote past a minor allele frequency of 1/3."""
    mean = load(means, tile * LANES)
    return mean - where(mean < 2 / 3, 0, where(mean > 4 / 3, 2, 1))


@subroutine
def _list_entries(centred: np.ndarray, offset: Vector, group: int, tile: int, scratch: DenseScratch) -> None:
    fractional, fractions, candidates = scratch.fractional, scratch.fractions, scratch.candidates
    first = tile * LANES
    fractional.counts[group, first : first + LANES] = 0
    for row in range(len(centred)):
        weight = load(centred, row * LANES) + offset
        whole = rounded(weight)
        whole = where(absolute(weight - whole) < 1e-5, whole, 0)
        store(candidates, row * LANES, integers(where(absolute(whole) > 0, whole * 2**16 + row * 6 * LANES, 0)))
        if anywhere(absolute(weight - whole) > 1e-5):
            store(fractions, 0, weight - whole)
            for lane in range(LANES):
                count = np.uint64(fractional.counts[group, first + lane])
                fractional.offsets[group, first + lane, count, 0] = row * 3 * LANES
                fractional.weights[group, first + lane, count] = fractions[lane]
                fractional.counts[group, first + lane] += abs(fractions[lane]) > 1e-5

    for lane in range(LANES):
        paired, count = scratch.paired[group, first + lane], np.uint64(0)
        for row in range(len(centred)):
            # Written always and kept only if non-zero: a branch here would be mispredicted half the time.
            candidate = candidates[row, lane]
            paired[count] = candidate
            count += np.uint64(candidate != 0)
        scratch.whole.counts[group, first + lane] = count


@subroutine
def _add_products(matrix: Strips, entries: Entries, variants: int, products: np.ndarray) -> None:
    groups, strips, _, _ = matrix.values.shape
    third = length(zeros_for(matrix.values))
    columns, scales = products.shape[1], matrix.scales
    for group in range(groups):
        for strip in range(strips):
            values = matrix.values[group, strip]
            for variant in range(variants if matrix.filled[group, strip] else 0):
                count = entries.counts[group, variant]
                if count == 0:
                    continue
                offsets, weights = entries.offsets[group, variant], entries.weights[group, variant]
                first = second = last = zeros_for(values)
                for entry in range(count):
                    start, weight = offsets[entry, 0], at(weights, (entry + 1) * (third // LANES) - 1)
                    first += load(values, start) * weight
                    second += load(values, start + third) * weight
                    last += load(values, start + 2 * third) * weight
                target, scale = variant * columns + strip * 3 * third, group * columns + strip * 3 * third
                add_scaled(products, target, first, scales, scale)
                add_scaled(products, target + third, second, scales, scale + third)
                add_scaled(products, target + 2 * third, last, scales, scale + 2 * third)
