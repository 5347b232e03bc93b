from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinlocus.kernels.hwe import hardy_weinberg_p


def enumerated_p(none, one, two, without, with_one):
    females, males, copies = none + one + two, without + with_one, one + 2 * two + with_one

    def ways(in_males, heterozygous):
        homozygous, odd = divmod(copies - in_males - heterozygous, 2)
        if odd or homozygous < 0:
            return 0
        return (
            comb(males, in_males) * comb(females, heterozygous) * comb(females - heterozygous, homozygous)
            << heterozygous
        )

    tables = [ways(in_males, heterozygous) for in_males in range(males + 1) for heterozygous in range(females + 1)]
    return sum(table for table in tables if table <= ways(with_one, one)) / sum(tables)


@given(st.tuples(*[st.integers(0, 40)] * 5), st.booleans())
def test_p_equals_full_enumeration_in_exact_arithmetic(table, has_males):
    table = table if has_males else (*table[:3], 0, 0)
    column = np.array(table)[:, None]
    assert hardy_weinberg_p(column[:3], column[3:])[0] == pytest.approx(enumerated_p(*table), rel=1e-8, abs=0)


def test_extreme_tables():
    p = hardy_weinberg_p(np.array([[250_000, 500_000, 250_000], [50_000, 0, 50_000], [400, 100, 300]]).T)
    assert p[:2] == pytest.approx([1, 0])
    assert p[2] == pytest.approx(enumerated_p(400, 100, 300, 0, 0), rel=1e-8, abs=0)
