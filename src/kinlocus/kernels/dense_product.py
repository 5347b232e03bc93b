"""A dense matrix times genotypes, visiting only the people who differ from the commonest genotype.

Whole-number differences use a 16-bit copy of the matrix, which halves the work. Its sums go to floats after every
`ROWS` people, so they cannot overflow and rounding moves a variant's information by about 1e-5.
"""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import (
    LANES,
    absolute,
    add_scaled,
    at,
    floats,
    load,
    rounded,
    store,
    subroutine,
    total,
    where,
    zeros_for,
)

ROWS = 144
"""People whose rows, three vectors wide, fit the first-level cache together."""
_WIDEST_STRIP = 6 * LANES


class Strips(NamedTuple):
    """A matrix cut for the cache: [row groups, strips, ROWS, strip width], and a scale for each group and column."""

    values: np.ndarray
    scales: np.ndarray


class DenseMatrix(NamedTuple):
    coarse: Strips
    fine: Strips
    sums: np.ndarray
    """The product with a vector of ones."""


class Entries(NamedTuple):
    """The non-zero weights of each row group and variant."""

    counts: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray


class DenseScratch(NamedTuple):
    whole: Entries
    fractional: Entries
    split: np.ndarray
    products: np.ndarray


def dense_matrix(matrix: np.ndarray) -> DenseMatrix:
    """Prepare `matrix` for products `genotypes @ matrix`."""
    people = len(matrix)
    groups, columns = -(-people // ROWS), -(-people // _WIDEST_STRIP) * _WIDEST_STRIP
    padded = np.zeros((groups, ROWS, columns), np.float32)
    padded.reshape(groups * ROWS, columns)[:people, :people] = matrix

    def strips(values: np.ndarray, scales: np.ndarray) -> Strips:
        width = 3 * 64 // values.itemsize
        return Strips(values.reshape(groups, ROWS, columns // width, width).swapaxes(1, 2).copy(), scales)

    # Weights lie in 0..2, -2..0 or -1..1, and rounding adds at most 1 a row.
    reach = 2 * np.maximum(padded.clip(0).sum(axis=1), -padded.clip(None, 0).sum(axis=1))
    scales = (reach / (32767 - ROWS)).clip(1e-20)
    coarse = strips(np.rint(padded / scales[:, None]).astype(np.int16), scales)
    return DenseMatrix(coarse, strips(padded, np.ones_like(scales)), matrix.sum(axis=0).astype(np.float32))


def dense_scratch(matrix: DenseMatrix, variants: int) -> DenseScratch:
    groups, columns = matrix.fine.scales.shape
    shape = (groups, variants, ROWS)

    def entries(kind: type) -> Entries:
        return Entries(np.empty(shape[:2], np.int32), np.empty(shape, np.uint16), np.empty(shape, kind))

    split = np.empty((2, ROWS, LANES), np.float32)
    return DenseScratch(entries(np.int16), entries(np.float32), split, np.empty((variants, columns), np.float32))


@subroutine
def multiply(
    matrix: DenseMatrix, centred: np.ndarray, means: np.ndarray, precise: bool, scratch: DenseScratch, out: np.ndarray
) -> None:
    """`centred` and `out` are [tiles, people, LANES], and `means` has the mean genotype of each tile's lanes."""
    tiles, people, products = len(centred), centred.shape[1], scratch.products
    split, slack = scratch.split, -1.0 if precise else 1e-5
    for tile in range(tiles):
        mean = load(means, tile * LANES)
        # Past a minor allele frequency of 1/3, heterozygotes are commonest.
        offset = mean - where(mean < 2 / 3, 0, where(mean > 4 / 3, 2, 1))
        for group in range(len(matrix.fine.scales)):
            rows, any_fraction = min(ROWS, people - group * ROWS), floats(0)
            for row in range(rows):
                weight = load(centred, (tile * people + group * ROWS + row) * LANES) + offset
                whole = rounded(weight)
                is_whole = absolute(weight - whole) < where(absolute(whole) < 0.5, 1e-5, slack)
                fraction = where(is_whole, 0, weight)
                store(split, row * LANES, where(is_whole, whole, 0))
                store(split, (ROWS + row) * LANES, fraction)
                any_fraction += absolute(fraction)
            _list_entries(split[0], rows, group, tile, scratch.whole)
            _list_entries(split[1], rows if total(any_fraction) > 0 else 0, group, tile, scratch.fractional)
        for person in range(people):
            store(out, (tile * people + person) * LANES, offset * -matrix.sums[person])

    for index in range(0, tiles * LANES * products.shape[1], LANES):
        store(products, index, 0)
    _add_products(matrix.coarse, scratch.whole, tiles * LANES, products)
    _add_products(matrix.fine, scratch.fractional, tiles * LANES, products)
    for tile in range(tiles):
        for person in range(people):
            for lane in range(LANES):
                out[tile, person, lane] += products[tile * LANES + lane, person]


@subroutine
def _list_entries(values: np.ndarray, rows: int, group: int, tile: int, entries: Entries) -> None:
    for lane in range(LANES):
        variant = tile * LANES + lane
        offsets, weights = entries.offsets[group, variant], entries.weights[group, variant]
        count = np.uint64(0)
        for row in range(rows):
            # Written always and kept only if non-zero: a branch here would be mispredicted half the time.
            weight = values[row, lane]
            offsets[count], weights[count] = row, weight
            count += np.uint64(weight != 0)
        entries.counts[group, variant] = count


@subroutine
def _add_products(matrix: Strips, entries: Entries, variants: int, products: np.ndarray) -> None:
    groups, strips, _, _ = matrix.values.shape
    third = 64 // matrix.values.itemsize
    columns, scales = products.shape[1], matrix.scales
    for group in range(groups):
        for strip in range(strips):
            values = matrix.values[group, strip]
            for variant in range(variants):
                count = entries.counts[group, variant]
                if count == 0:
                    continue
                offsets, weights = entries.offsets[group, variant], entries.weights[group, variant]
                first = second = last = zeros_for(values)
                for entry in range(count):
                    start, weight = offsets[entry] * 3 * third, at(weights, entry)
                    first += load(values, start) * weight
                    second += load(values, start + third) * weight
                    last += load(values, start + 2 * third) * weight
                target, scale = variant * columns + strip * 3 * third, group * columns + strip * 3 * third
                add_scaled(products, target, first, scales, scale)
                add_scaled(products, target + third, second, scales, scale + third)
                add_scaled(products, target + 2 * third, last, scales, scale + 2 * third)
