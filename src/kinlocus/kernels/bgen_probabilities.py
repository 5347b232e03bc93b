"""Dosages from the decompressed probabilities of one BGEN variant.

Layout 1 has three 16-bit probabilities a person. Layout 2 has the number of people (4 bytes) and of alleles (2), the
lowest and highest ploidy, each person's ploidy with a top bit for a missing call, a flag for phase, the bits in a
probability, and then the probabilities without the last of each genotype or haplotype, which is what is left of 1.
"""

from typing import Any

import numpy as np

from kinlocus.kernels.byte_loops import parser, parser_step

MOST_COPIES = 63
_PLOIDIES, _MISSING = 8, 128
_ROUNDING = 0.02  # by which some writers' probabilities pass 1


def ploidies_of(data: np.ndarray, people: int) -> np.ndarray:
    """Of layout 2. Those of missing calls are over `MOST_COPIES`."""
    return data[_PLOIDIES : _PLOIDIES + people]


@parser
def read_layout_1(data: np.ndarray, allele: int, dosages: np.ndarray) -> bool:
    """Whether `data` is sound. Three zeros are a missing call."""
    if len(data) != 6 * len(dosages):
        return False
    for person in range(len(dosages)):
        first, both, second = _pair(data, 6 * person), _pair(data, 6 * person + 2), _pair(data, 6 * person + 4)
        total = first + both + second
        dosages[person] = (2 * (second if allele else first) + both) / total if total else np.nan
    return True


@parser
def read_layout_2(data: np.ndarray, allele: int, alleles: int, genotype: np.ndarray, dosages: np.ndarray) -> bool:
    """Whether `data` is sound. `allele` counts from 0, and `genotype` is scratch space for `MOST_COPIES` alleles."""
    people = len(dosages)
    if len(data) < people + 10 or _pair(data, 0) + (_pair(data, 2) << 16) != people or _pair(data, 4) != alleles:
        return False
    ploidies, values = data[_PLOIDIES : _PLOIDIES + people], data[people + 10 :]
    is_phased, bits = data[people + 8], np.int64(data[people + 9])
    if is_phased > 1 or not 1 <= bits <= 32:
        return False
    if alleles == 2 and data[6] == 2 and data[7] == 2 and (bits == 8 or bits == 16):
        return _read_diploid(values, ploidies, bits, is_phased == 1, allele, dosages)
    one, at = (1 << bits) - 1, 0
    for person in range(people):
        ploidy, copies = np.int64(ploidies[person] & MOST_COPIES), 0
        is_missing = ploidies[person] >= _MISSING or not ploidy
        if not data[6] <= ploidy <= data[7]:
            return False
        # A phased call is a haploid genotype for each of its haplotypes.
        for _ in range(ploidy if is_phased or not ploidy else 1):
            at, more = _read_genotypes(values, at, bits, 1 if is_phased else ploidy, allele, alleles, genotype)
            if at < 0 or (more < 0 and not is_missing):
                return False
            copies += more
        dosages[person] = np.nan if is_missing else min(2 * copies / (one * ploidy), 2)
    return True


@parser_step
def _read_diploid(
    values: np.ndarray, ploidies: np.ndarray, bits: int, is_phased: bool, allele: int, dosages: np.ndarray
) -> bool:
    """Nearly every variant comes this way, whose loops are vectorised."""
    if len(values) < len(dosages) * bits // 4:
        return False
    one, weight, largest = np.float32((1 << bits) - 1), np.float32(1 if is_phased else 2), np.int32(0)
    if bits == 8:
        for person in range(len(dosages)):
            first, second = np.int32(values[2 * person]), np.int32(values[2 * person + 1])
            dosages[person] = weight * np.float32(first) + np.float32(second)
            largest = max(largest, np.int32((first + second) * (ploidies[person] < _MISSING)))
    else:
        for person in range(len(dosages)):
            first, second = np.int32(_pair(values, 4 * person)), np.int32(_pair(values, 4 * person + 2))
            dosages[person] = weight * np.float32(first) + np.float32(second)
            largest = max(largest, np.int32((first + second) * (ploidies[person] < _MISSING)))
    two = one + one
    for person in range(len(dosages)):
        of_first = min(dosages[person], two)
        dosage = (two - of_first if allele else of_first) / one
        dosages[person] = np.float32(np.nan) if ploidies[person] >= _MISSING else dosage
    return is_phased or bool(largest <= one * (1 + _ROUNDING))


@parser_step
def _read_genotypes(
    values: np.ndarray, at: int, bits: int, ploidy: int, allele: int, alleles: int, genotype: np.ndarray
) -> tuple[int, int]:
    """The next bit, or -1 past the end, and the expected copies of `allele` on the scale of the stored values.

    They are -1 if the probabilities add up to more than 1. Genotypes come in colex order: 00, 01, 11, 02, 12, 22.
    """
    one = left = (1 << bits) - 1
    for place in range(ploidy):
        genotype[place] = 0
    copies, held = 0, ploidy * (allele == 0)
    while genotype[0] < alleles - 1:
        if at + bits > 8 * len(values):
            return -1, 0
        word: Any = np.int64(0)
        for byte in range((at + bits - 1) >> 3, (at >> 3) - 1, -1):
            word = word << 8 | np.int64(values[byte])
        probability = word >> (at & 7) & one
        at, left, copies = at + bits, left - probability, copies + held * probability
        place = 0
        while place + 1 < ploidy and genotype[place] == genotype[place + 1]:
            genotype[place] = 0
            place += 1
        genotype[place] += 1
        held = 0
        for place in range(ploidy):
            held += genotype[place] == allele
    return at, copies + held * max(left, 0) if left >= -1 - _ROUNDING * one else -1


@parser_step
def _pair(data: np.ndarray, at: int) -> int:
    return np.int64(data[at]) | np.int64(data[at + 1]) << 8  # type: ignore[return-value]
