import numpy as np
import pytest
from score_study import draw_dosages

from kinlocus.kernels.linkage import haplotype_r2
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.scores.clumping import block_starts, clump
from kinlocus.scores.genotypes import hard_calls


def packed(dosages):
    return hard_calls(dosages.astype(np.float32), PeopleSubset(np.arange(dosages.shape[1]), dosages.shape[1]))


def likeliest_r2(first, second):
    """By a search over every possible frequency of the haplotype with both alleles."""
    called = ~np.isnan(first + second)
    first, second = first[called].astype(int), second[called].astype(int)
    p, q = first.mean() / 2, second.mean() / 2
    both = np.linspace(max(0, p + q - 1), min(p, q), 20_001)
    haplotypes = np.maximum([[1 - p - q + both, q - both], [p - both, both]], 1e-300)
    genotypes = np.zeros((3, 3, len(both)))
    for a, b, c, d in np.ndindex(2, 2, 2, 2):
        genotypes[a + c, b + d] += haplotypes[a, b] * haplotypes[c, d]
    best = both[np.log(genotypes[first, second] + 1e-300).sum(axis=0).argmax()]
    return (best - p * q) ** 2 / (p * (1 - p) * q * (1 - q))


def test_r2_is_that_of_the_likeliest_haplotypes():
    rng = np.random.default_rng(1)
    dosages = draw_dosages(rng, 40, 75, ld=0.9)
    dosages[rng.random(dosages.shape) < 0.05] = np.nan
    rows = packed(dosages).rows
    for left in range(37):
        right = left + 1 + left % 3
        expected = likeliest_r2(dosages[left], dosages[right])
        assert haplotype_r2(rows[left], rows[right], 75, 0.0) == pytest.approx(expected, abs=1e-3)


def test_a_lead_takes_linked_variants_within_the_radius_only():
    one, other = draw_dosages(np.random.default_rng(2), 2, 200, ld=0)
    genotypes, places = packed(np.array([one, 2 - one, other, one, one])), np.array([100, 1100, 1200, 2100, 2101])
    leads = clump(genotypes, places, np.array([3.0, 9, 4, 5, 2]), np.zeros(5), radius=1001, r2=0.1)
    assert leads.tolist() == [1, 1, 2, 1, 4]


def test_among_equal_p_the_largest_z_leads():
    genotypes = packed(draw_dosages(np.random.default_rng(2), 1, 50).repeat(3, axis=0))
    leads = clump(genotypes, np.arange(3), np.full(3, 300.0), np.array([40.0, -90, 50]), radius=10, r2=0.1)
    assert leads.tolist() == [1, 1, 1]


def test_blocks_end_where_ld_does():
    rng, sizes = np.random.default_rng(3), [31, 43, 55, 37, 40]
    dosages = np.concatenate([draw_dosages(rng, size, 400, ld=0.97) for size in sizes])
    places = (1 << 32) + 50_000 * np.arange(len(dosages))
    places[-40:] += 1 << 32
    assert set(block_starts(packed(dosages), places)) >= set(places[np.cumsum([0, *sizes[:-1]])])
