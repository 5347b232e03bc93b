"""Loops for building kinship. What one person gets never depends on who else is in the call."""

import numpy as np
from numba import njit

from kinlocus.kernels.packed import MISSING, popcount

_FAST = {"reassoc", "contract", "arcp", "nsz"}
_LOWEST_FREQUENCY = np.float32(0.005)
_TILE_WORDS = 1 << 14


@njit(cache=True, nogil=True)
def standardise(dosages: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> None:
    """In place, for [variants, people]: `(dosage - mean) * weight`, and 0 for a missing call."""
    for variant in range(dosages.shape[0]):
        row, centre, factor = dosages[variant], mean[variant], weight[variant]
        for person in range(len(row)):
            value = (row[person] - centre) * factor
            row[person] = value if value == value else np.float32(0)


@njit(cache=True, nogil=True)
def count_missing_together(missing: np.ndarray, counts: np.ndarray) -> None:
    """Add to the lower triangle of `counts` the variants at which both people lack a call."""
    people = np.empty(missing.shape[1] + 1, dtype=np.uint32)
    for row in missing:
        found = 0
        for person in range(len(row)):
            people[found] = person
            found += row[person]
        for first in range(found):
            for second in range(first + 1):
                counts[people[first], people[second]] += 1


@njit(cache=True, nogil=True)
def by_person(rows: np.ndarray, people: np.ndarray, width: int) -> np.ndarray:
    """Packed rows of variants to rows of people, `width` bytes each and padded with missing calls.

    Variant `slot * width + byte` is in that slot of that byte, so that a row unpacks with vector instructions.
    """
    packed = np.empty((len(people), width), dtype=np.uint8)
    for first in range(0, width, 32):
        for index in range(len(people)):
            column, shift = people[index] >> 2, 2 * (people[index] & 3)
            for byte in range(first, min(first + 32, width)):
                value = 0
                for slot in range(4):
                    variant = slot * width + byte
                    code = (rows[variant, column] >> shift) & 3 if variant < len(rows) else MISSING
                    value |= code << 2 * slot
                packed[index, byte] = value
    return packed


@njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def residuals(packed: np.ndarray, design: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each dosage less its expectation `design @ coefficients`, and its binomial SD. Both are 0 where missing.

    `packed` comes from `by_person`, and both results are [people, variants].
    """
    people, width = packed.shape
    left = np.zeros((people, 4 * width), dtype=np.float32)
    spread = np.empty((people, 4 * width), dtype=np.float32)
    zero, two, lowest = np.float32(0), np.float32(2), _LOWEST_FREQUENCY + _LOWEST_FREQUENCY
    for person in range(people):
        row = packed[person]
        for slot in range(4):
            values = left[person, slot * width : (slot + 1) * width]
            spreads = spread[person, slot * width : (slot + 1) * width]
            for term in range(design.shape[1]):
                factor, slopes = design[person, term], coefficients[term, slot * width : (slot + 1) * width]
                for byte in range(width):
                    values[byte] += factor * slopes[byte]
            for byte in range(width):
                code = np.int32((row[byte] >> 2 * slot) & 3)
                dosage = np.float32(np.int32(2 - (code >> 1) - (code & 1)))
                bounded = min(max(values[byte], lowest), two - lowest)
                spreads[byte] = zero if code == MISSING else np.sqrt(bounded * (two - bounded) / two)
                values[byte] = zero if code == MISSING else dosage - values[byte]
    return left, spread


@njit(cache=True, nogil=True, fastmath=_FAST)
def row_products(first: np.ndarray, first_rows: np.ndarray, second: np.ndarray, second_rows: np.ndarray) -> np.ndarray:
    """The dot product of each listed row of `first` with the row of `second` that is listed beside it."""
    products = np.empty(len(first_rows))
    for pair in range(len(products)):
        one, other = first[first_rows[pair]], second[second_rows[pair]]
        total = np.float32(0)
        for index in range(len(one)):
            total += one[index] * other[index]
        products[pair] = total
    return products


@njit(cache=True, nogil=True, inline="always")
def _differing_bits(one: np.ndarray, other: np.ndarray) -> int:
    total = 0
    for word in range(len(one)):
        total += popcount(one[word] ^ other[word])
    return total


@njit(cache=True, nogil=True)
def similar_pairs(
    head: np.ndarray, tail: np.ndarray, start: int, stop: int, most_in_head: int, most_in_all: int
) -> np.ndarray:
    """Row, column and differing bits in turn, for rows from `start` to `stop` and earlier ones with a close sketch.

    A sketch is a row of `head` and one of `tail`, which is read only if the heads differ in few enough bits.
    """
    found = np.empty(1024, dtype=np.int64)
    count = 0
    step = max(_TILE_WORDS // head.shape[1], 1)
    for tile in range(0, stop, step):
        for row in range(start, stop):
            if count + 3 * step > len(found):
                larger = np.empty(2 * len(found) + 3 * step, dtype=np.int64)
                for index in range(count):
                    larger[index] = found[index]
                found = larger
            for column in range(tile, min(tile + step, row)):
                distance = _differing_bits(head[row], head[column])
                if distance <= most_in_head:
                    distance += _differing_bits(tail[row], tail[column])
                    if distance <= most_in_all:
                        found[count], found[count + 1], found[count + 2] = row, column, distance
                        count += 3
    return found[:count]
