"""A library's weights, regrouped for a block of a cohort's genotypes."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def select_weights(
    offsets: np.ndarray, variants: np.ndarray, values: np.ndarray, first: int, rows: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same three arrays for a block, each weight times its row's factor.

    The library's variant `first + i` is in the block's row `rows[i]`, or in none if that is negative.
    """
    spans = np.empty((len(offsets) - 1, 2), np.int64)
    room = 0
    for score in range(len(spans)):
        own = variants[offsets[score] : offsets[score + 1]]
        spans[score, 0] = offsets[score] + np.searchsorted(own, first)
        spans[score, 1] = offsets[score] + np.searchsorted(own, first + len(rows))
        room += spans[score, 1] - spans[score, 0]
    ends, chosen, weights, count = np.zeros(len(offsets), np.int64), np.empty(room, np.int32), np.empty(room), 0
    for score in range(len(spans)):
        for at in range(spans[score, 0], spans[score, 1]):
            row = rows[variants[at] - first]
            if row >= 0:
                chosen[count], weights[count] = row, values[at] * factors[row]
                count += 1
        ends[score + 1] = count
    return ends, chosen[:count], weights[:count]


@njit(cache=True, nogil=True)
def spread_weights(offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray, matrix: np.ndarray) -> None:
    for score in range(len(offsets) - 1):
        for at in range(offsets[score], offsets[score + 1]):
            matrix[score, rows[at]] = weights[at]


@njit(cache=True, nogil=True)
def fill_missing(dosages: np.ndarray, filler: np.ndarray) -> None:
    for row in range(len(dosages)):
        own, value = dosages[row], np.float32(filler[row])
        for person in range(len(own)):
            own[person] = value if np.isnan(own[person]) else own[person]


@njit(cache=True, nogil=True)
def add_dosages(
    offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray, dosages: np.ndarray, sums: np.ndarray
) -> None:
    for score in range(len(sums)):
        total = sums[score]
        for at in range(offsets[score], offsets[score + 1]):
            own, weight = dosages[rows[at]], weights[at]
            for person in range(len(own)):
                total[person] += weight * own[person]


@njit(cache=True, nogil=True)
def total_weights(
    offsets: np.ndarray,
    variants: np.ndarray,
    values: np.ndarray,
    counts_other: np.ndarray,
    signs: np.ndarray,
    copies: np.ndarray,
    variance: np.ndarray,
) -> np.ndarray:
    """For each score: its variants with a `variance`, their sum of w2 v, and what it has before any dosage is added.

    `signs` are 0 for an absent variant, and -1 where the cohort counts the other allele. Such a dosage is `copies`
    less that of the library's allele; so is the dosage that a weight with `counts_other` was published for.
    """
    totals = np.zeros((3, len(offsets) - 1))
    for score in range(len(offsets) - 1):
        count = covered = constant = 0.0
        for at in range(offsets[score], offsets[score + 1]):
            variant, weight = variants[at], values[at]
            is_used = variance[variant] >= 0
            count += is_used
            covered += is_used * weight * weight * variance[variant]
            constant += weight * copies[variant] * (1.0 * (signs[variant] < 0) - 1.0 * counts_other[at])
        totals[0, score], totals[1, score], totals[2, score] = count, covered, constant
    return totals
