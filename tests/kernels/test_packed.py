import numpy as np
import pytest
from genotype_files import random_calls
from hypothesis import given
from hypothesis import strategies as st

from kinlocus.kernels.packed import PeopleSubset, compact, count_alleles, count_genotypes, decode, pack


@given(st.integers(1, 5), st.integers(1, 140), st.integers(0, 1000))
def test_both_forms_agree_with_numpy_whatever_the_spare_bits(variants, people, seed):
    rng = np.random.default_rng(seed)
    calls = random_calls(variants, people, seed, missing=0.2)
    packed = pack(calls)
    packed[:, -1] |= rng.integers(0, 256, variants, dtype=np.uint8) & (0xFF00 >> 2 * (-people % 4) & 0xFF)
    for indices in (np.arange(people), rng.permutation(people)[: rng.integers(people + 1)]):
        subset, chosen = PeopleSubset(indices, people), np.ma.masked_invalid(calls[:, indices].astype(float))
        for genotypes in (packed, calls):
            np.testing.assert_array_equal(decode(genotypes, subset), calls[:, indices])
            counts = count_alleles(genotypes, subset)
            np.testing.assert_array_equal(counts.called, chosen.count(axis=1))
            np.testing.assert_allclose(counts.mean, chosen.mean(axis=1).filled(0))
            np.testing.assert_allclose(counts.variance, chosen.var(axis=1).filled(0), atol=1e-12)
            expected = [(calls[:, indices] == copies).sum(axis=1) for copies in range(3)]
            np.testing.assert_array_equal(count_genotypes(genotypes, subset), expected)


def test_packing_follows_the_bed_format():
    assert pack([[2, np.nan, 1, 0, 0.95, 0.5]]).tolist() == [[0b11_10_01_00, 0b01_10]]


def test_only_hard_calls_are_compacted():
    assert compact(np.float32([[0, 1, 2, np.nan]])).dtype == np.uint8
    assert compact(np.float32([[0, 1, 2, 0], [0, 1, 2, 0.001]])).dtype == np.float32


def test_a_person_listed_twice_is_counted_once():
    subset = PeopleSubset([2, 2, 0], 3)
    assert decode(pack([[0, 1, 2]]), subset).tolist() == [[2, 2, 0]]
    assert count_alleles(pack([[0, 1, 2]]), subset).mean.tolist() == [1]


def test_shapes_and_indices_are_checked_before_the_kernels_run():
    with pytest.raises(ValueError, match="9 people"):
        decode(np.zeros((1, 2), np.uint8), PeopleSubset([8], 9))
    with pytest.raises(IndexError):
        PeopleSubset([9], 9)
