"""The loops behind the estimate of sample overlap, and its correction. Genotypes are packed as in `linkage`."""

import numpy as np
from numba import njit

from kinlocus.kernels.linkage import LOW_BITS
from kinlocus.kernels.packed import popcount

ABSENT = -128
"""A stored contrast that a GWAS lacks."""
EVERYONE, EVEN_PEOPLE, ODD_PEOPLE = LOW_BITS, np.uint64(0x1111111111111111), np.uint64(0x4444444444444444)
_MOST_WORDS = 128  # 4,096 people give r closely enough


@njit(cache=True, nogil=True)
def _correlation(words: np.ndarray, people: int, first: int, second: int, chosen: np.uint64) -> tuple[float, int]:
    """Of the dosages of the `chosen` people in whom both variants are called, and the number of those people."""
    count = sum_1 = sum_2 = twos_1 = twos_2 = products = 0
    one = np.uint64(1)
    for index in range(min(words.shape[1], _MOST_WORDS)):
        low_1, low_2 = words[first, index], words[second, index]
        high_1, high_2 = low_1 >> one, low_2 >> one
        called = chosen & ~((low_1 & ~high_1) | (low_2 & ~high_2))
        if 32 * index + 32 > people:
            called &= (one << np.uint64(2 * (people - 32 * index))) - one
        any_1, any_2 = called & ~low_1, called & ~low_2
        two_1, two_2 = any_1 & ~high_1, any_2 & ~high_2
        copies_1 = any_1 | two_1 << one
        count += popcount(called)
        sum_1 += popcount(copies_1)
        sum_2 += popcount(any_2 | two_2 << one)
        twos_1 += popcount(two_1)
        twos_2 += popcount(two_2)
        products += popcount(copies_1 & (any_2 | any_2 << one)) + popcount(copies_1 & (two_2 | two_2 << one))
    scale = float(count * (sum_1 + 2 * twos_1) - sum_1 * sum_1) * (count * (sum_2 + 2 * twos_2) - sum_2 * sum_2)
    return ((count * products - sum_1 * sum_2) / np.sqrt(scale) if scale > 0 else np.nan), count


@njit(cache=True, nogil=True)
def correlations(words: np.ndarray, people: int, pairs: np.ndarray, chosen: np.uint64) -> np.ndarray:
    """For [pairs, 2] variants. NaN where one of them does not vary."""
    found = np.empty(len(pairs))
    for pair in range(len(pairs)):
        found[pair] = _correlation(words, people, pairs[pair, 0], pairs[pair, 1], chosen)[0]
    return found


@njit(cache=True, nogil=True)
def pair_up(
    words: np.ndarray,
    people: int,
    candidates: np.ndarray,
    places: np.ndarray,
    cell: int,
    radius: int,
    levels: np.ndarray,
    chosen: np.uint64,
) -> np.ndarray:
    """[cells, 2]: for each `cell` candidates in a row, two variants that are in no other pair, or -1.

    Their |r| is under `levels[0]`, and above the first of the other, descending `levels` that near neighbours reach.
    """
    pairs = np.full((-(-len(candidates) // cell), 2), -1, dtype=np.int64)
    taken = np.zeros(len(candidates), dtype=np.bool_)
    reachable = np.ones(len(pairs))  # the largest usable |r| that a cell had at its last search
    for least in levels[1:]:
        for pair in range(len(pairs)):
            if reachable[pair] < least:
                continue
            reachable[pair] = 0
            for left in range(pair * cell, pair * cell + min(cell, 12)):
                for right in range(left + 1, min(left + 9, len(candidates))):
                    first, second = candidates[left], candidates[right]
                    if pairs[pair, 0] >= 0 or taken[left] or places[second] - places[first] > radius:
                        break
                    size = 1.0 if taken[right] else abs(_correlation(words, people, first, second, chosen)[0])
                    if size < levels[0]:
                        reachable[pair] = max(reachable[pair], size)
                    if least <= size < levels[0]:
                        pairs[pair, 0], pairs[pair, 1] = first, second
                        taken[left] = taken[right] = True
    return pairs


@njit(cache=True, nogil=True)
def pair_ld_scores(
    words: np.ndarray,
    people: int,
    pairs: np.ndarray,
    r: np.ndarray,
    background: np.ndarray,
    samples: np.ndarray,
    chosen: np.uint64,
) -> np.ndarray:
    """[2, pairs]: the squared covariances of `x1 - x2`, and of `x1 + x2`, with nearby variants, summed less chance.

    Each pair's row of `samples` is the start, stop and step of the part of `background` that stands for all nearby.
    """
    scores = np.zeros((2, len(pairs)))
    for pair in range(len(pairs)):
        start, stop, step = samples[pair]
        for at in range(start, stop, step):
            with_first, count = _correlation(words, people, pairs[pair, 0], background[at], chosen)
            with_second = _correlation(words, people, pairs[pair, 1], background[at], chosen)[0]
            if count > 2 and not np.isnan(with_first + with_second):
                for kind in range(2):
                    sign = 2 * kind - 1
                    square = (with_first + sign * with_second) ** 2
                    scores[kind, pair] += step * (square - (2 + 2 * sign * r[pair] - square) / (count - 2))
    return scores


@njit(cache=True, nogil=True, fastmath=True)
def contrast_sums(contrasts: np.ndarray, outcome: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[7, traits, strata], from int8 `contrasts` [traits, 2, pairs] and `outcome` [7, pairs], which is 0 where absent.

    The first two sums are of products with the trait's two contrasts. The rest are over the pairs that the trait has.
    """
    sums = np.empty((7, len(contrasts), len(edges) - 1))
    for stratum in range(len(edges) - 1):
        start, stop = edges[stratum], edges[stratum + 1]
        part = np.ascontiguousarray(outcome[:, start:stop])
        for trait in range(len(contrasts)):
            differences, totals = contrasts[trait, 0, start:stop], contrasts[trait, 1, start:stop]
            a = b = c = d = e = f = g = np.float32(0)
            for at in range(len(differences)):
                present = np.float32(differences[at] != ABSENT)
                a += present * np.float32(differences[at]) * part[0, at]
                b += present * np.float32(totals[at]) * part[1, at]
                c += present * part[2, at]
                d += present * part[3, at]
                e += present * part[4, at]
                f += present * part[5, at]
                g += present * part[6, at]
            for kind, value in enumerate((a, b, c, d, e, f, g)):
                sums[kind, trait, stratum] = value
    return sums


@njit(cache=True, nogil=True)
def gain_sums(
    cuts: np.ndarray, variants: np.ndarray, weights: np.ndarray, gains: np.ndarray, scaled_z: np.ndarray
) -> np.ndarray:
    """[3, scores, strata]: sums of weight times `scaled_z`, of gains and of their squares, where `scaled_z` is known.

    `cuts` is [strata + 1, scores], and holds each score's first weight in each stratum.
    """
    sums = np.empty((3, cuts.shape[1], len(cuts) - 1))
    for stratum in range(len(cuts) - 1):
        for score in range(cuts.shape[1]):
            evidence = gain = square = 0.0
            for at in range(cuts[stratum, score], cuts[stratum + 1, score]):
                value = scaled_z[variants[at]]
                if not np.isnan(value):
                    evidence += weights[at] * value
                    gain += gains[at]
                    square += float(gains[at]) ** 2
            sums[0, score, stratum], sums[1, score, stratum], sums[2, score, stratum] = evidence, gain, square
    return sums
