"""Linkage disequilibrium between packed rows, seen as uint64 words whose spare people hold no effect allele."""

import math

import numpy as np
from numba import njit

from kinlocus.kernels.packed import popcount

LOW_BITS = np.uint64(0x5555555555555555)


@njit(cache=True, nogil=True)
def haplotype_r2(first: np.ndarray, second: np.ndarray, people: int, floor: float) -> float:
    """r2 of the maximum-likelihood haplotype frequencies, as plink 1.9 has it. It is 0 if surely under `floor`."""
    missing = copies_1 = copies_2 = products = double_heterozygotes = 0
    for index in range(len(first)):
        low_1, high_1 = first[index] & LOW_BITS, (first[index] >> np.uint64(1)) & LOW_BITS
        low_2, high_2 = second[index] & LOW_BITS, (second[index] >> np.uint64(1)) & LOW_BITS
        absent = (low_1 & ~high_1) | (low_2 & ~high_2)
        any_1, any_2 = ~(low_1 | absent) & LOW_BITS, ~(low_2 | absent) & LOW_BITS
        two_1, two_2 = any_1 & ~high_1, any_2 & ~high_2
        # With one bit for each copy of the allele, a popcount sums dosages.
        dosage_1, dosage_2 = any_1 | two_1 << np.uint64(1), any_2 | two_2 << np.uint64(1)
        missing += popcount(absent)
        copies_1 += popcount(dosage_1)
        copies_2 += popcount(dosage_2)
        products += popcount(dosage_1 & dosage_2)
        double_heterozygotes += popcount(any_1 & high_1 & any_2 & high_2)
    haplotypes = 2.0 * max(people - missing, 1)
    p, q, unphased = copies_1 / haplotypes, copies_2 / haplotypes, double_heterozygotes / haplotypes
    both = products / haplotypes - unphased
    scale = p * (1 - p) * q * (1 - q)
    if scale <= 0 or max((both - p * q) ** 2, (both + unphased - p * q) ** 2) < floor * scale:
        return 0.0
    only_1, only_2 = p - both - unphased, q - both - unphased
    neither = 1 - both - only_1 - only_2 - 2 * unphased
    return (both + _in_phase(both, only_1, only_2, neither, unphased) - p * q) ** 2 / scale


@njit(cache=True, nogil=True)
def _in_phase(both: float, only_1: float, only_2: float, neither: float, unphased: float) -> float:
    """The likeliest share of haplotypes that carry both alleles in double heterozygotes: a root of Hill's cubic."""
    if unphased == 0:
        return 0.0
    a = (both + neither - only_1 - only_2 - 3 * unphased) / 2
    b = (both * neither + only_1 * only_2 + unphased * (only_1 + only_2 - both - neither + unphased)) / 2
    c = -unphased * both * neither / 2
    q, r = (a * a - 3 * b) / 9, (2 * a**3 - 9 * a * b + 27 * c) / 54
    if r * r >= q**3:
        root = -math.copysign((abs(r) + math.sqrt(r * r - q**3)) ** (1 / 3), r)
        return min(max(root + (q / root if root else 0.0) - a / 3, 0.0), unphased)
    angle = math.acos(r / math.sqrt(q**3))
    best, best_likelihood = 0.0, -np.inf
    for turn in range(3):
        share = min(max(-2 * math.sqrt(q) * math.cos((angle + 2 * math.pi * turn) / 3) - a / 3, 0.0), unphased)
        rest = unphased - share
        likelihood = unphased * math.log(
            (both + share) * (neither + share) + (only_1 + rest) * (only_2 + rest) + 1e-300
        )
        for known, added in ((both, share), (neither, share), (only_1, rest), (only_2, rest)):
            if known > 1e-12:
                likelihood += known * math.log(known + added)
        if likelihood > best_likelihood:
            best, best_likelihood = share, likelihood
    return best


@njit(cache=True, nogil=True)
def assign_leads(
    words: np.ndarray, people: int, places: np.ndarray, order: np.ndarray, radius: int, r2: float
) -> np.ndarray:
    """Each variant's lead. In `order`, a free variant leads the free ones in LD with it. `places` ascend."""
    leads = np.full(len(places), -1, dtype=np.int64)
    for lead in order:
        if leads[lead] >= 0:
            continue
        leads[lead] = lead
        first = lead
        while first > 0 and places[lead] - places[first - 1] < radius:
            first -= 1
        for other in range(first, len(places)):
            if places[other] - places[lead] >= radius:
                break
            if leads[other] < 0 and haplotype_r2(words[lead], words[other], people, r2) >= r2:
                leads[other] = lead
    return leads


@njit(cache=True, nogil=True)
def linkage_across_gaps(
    words: np.ndarray, people: int, places: np.ndarray, radius: int, neighbours: int, floor: float
) -> np.ndarray:
    """For the gap before each variant, the sum of those r2 that span it and reach `floor`."""
    across = np.zeros(len(places))
    for left in range(len(places)):
        spanning = 0.0
        for right in range(min(left + neighbours, len(places) - 1), left, -1):
            if places[right] - places[left] <= radius:
                r2 = haplotype_r2(words[left], words[right], people, floor)
                spanning += r2 if r2 >= floor else 0.0
                across[right] += spanning
    return across
