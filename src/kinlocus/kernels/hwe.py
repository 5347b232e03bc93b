"""Exact tests of Hardy-Weinberg equilibrium.

Given the allele counts, P is the probability of all tables no likelier than the one observed (Wigginton, Cutler and
Abecasis 2005). On X a table also says how the alleles split between males and females (Graffelman and Weir 2016);
with no males that is the autosomal test, so one kernel serves both.
"""

import math

import numpy as np
from numba import njit

_TIE = 1 + 1e-8
_NEGLIGIBLE = 1e-13
_LOG_SMALLEST = -690.0


def hardy_weinberg_p(diploid: np.ndarray, haploid: np.ndarray | None = None) -> np.ndarray:
    """P for each variant, or 0 where it is under about 1e-300.

    `diploid` is [3, variants], the people with 0, 1 and 2 copies. `haploid` is [2, variants], those with 0 and 1.
    """
    if haploid is None:
        haploid = np.zeros((2, diploid.shape[1]))
    tables = np.ascontiguousarray(np.vstack([diploid, haploid]).T, dtype=np.int64)
    return _exact_p(tables)


@njit(cache=True, nogil=True)
def _exact_p(tables: np.ndarray) -> np.ndarray:
    p_values = np.empty(len(tables))
    for variant in range(len(tables)):
        none, one, two, without, with_one = tables[variant]
        diploids, haploids, copies = none + one + two, without + with_one, one + 2 * two + with_one
        log_tables = _log_choose(2 * diploids + haploids, copies)
        log_observed = _log_choose(haploids, with_one) + _log_ways(diploids, one + 2 * two, one) - log_tables
        if log_observed < _LOG_SMALLEST:
            p_values[variant] = 0
            continue
        observed, total = math.exp(log_observed), 0.0
        fewest, most = max(0, copies - 2 * diploids), min(haploids, copies)
        likeliest = min(max((haploids + 1) * (copies + 1) // (2 * diploids + haploids + 2), fewest), most)
        for first, stop, step in ((likeliest, most + 1, 1), (likeliest - 1, fewest - 1, -1)):
            for in_haploids in range(first, stop, step):
                log_split = _log_choose(haploids, in_haploids) - log_tables
                split = math.exp(log_split + _log_choose(2 * diploids, copies - in_haploids))
                if split <= observed * _NEGLIGIBLE:
                    break
                total += split if split <= observed else _tails(diploids, copies - in_haploids, log_split, observed)
        p_values[variant] = min(total, 1.0)
    return p_values


@njit(cache=True, nogil=True)
def _tails(people: int, copies: int, log_scale: float, observed: float) -> float:
    """The sum over heterozygote counts of the probabilities up to `observed`, outward from the mode."""
    rare = min(copies, 2 * people - copies)
    middle = rare * (2 * people - rare) // max(2 * people, 1)
    middle += (middle ^ rare) & 1
    peak = math.exp(log_scale + _log_ways(people, rare, middle))
    total = peak if peak <= observed * _TIE else 0.0
    for step in (2, -2):
        one, probability = middle, peak
        while 0 <= one + step <= rare and probability > observed * _NEGLIGIBLE:
            two = (rare - one) // 2
            none = people - one - two
            if step > 0:
                probability *= 4.0 * two * none / ((one + 1.0) * (one + 2.0))
            else:
                probability *= one * (one - 1.0) / (4.0 * (two + 1.0) * (none + 1.0))
            one += step
            if probability <= observed * _TIE:
                total += probability
    return total


@njit(cache=True, nogil=True)
def _log_ways(people: int, copies: int, heterozygous: int) -> float:
    """Log of the number of ways to place `copies` alleles in diploid people so that `heterozygous` have one."""
    homozygous = (copies - heterozygous) // 2
    return (
        _log_choose(people, heterozygous) + _log_choose(people - heterozygous, homozygous) + heterozygous * math.log(2)
    )


@njit(cache=True, nogil=True)
def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(total - chosen + 1.0)
