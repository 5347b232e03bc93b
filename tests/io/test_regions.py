import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinlocus.errors import InputError
from kinlocus.io.ld_blocks import make_blocks
from kinlocus.io.regions import read_bed, read_region, split_regions, within
from kinlocus.options.common import as_names

ONE, TWO, NINETEEN = 1 << 32, 2 << 32, 19 << 32


@pytest.mark.parametrize("written", ["19:45147340-45594595", "chr19:45,147,340-45,594,595", "APOE"])
def test_the_papers_region_however_it_is_written(written):
    region, other = split_regions(as_names([written, "mhc"]))
    assert (read_region(region, "GRCh37") - NINETEEN).tolist() == [[45_147_340, 45_594_595]]
    assert other == "mhc"


@pytest.mark.parametrize(("build", "expected"), [("GRCh37", [1, 0]), ("GRCh38", [0, 1]), (None, [1, 1])])
def test_apoe_follows_the_build(build, expected):
    rs429358 = NINETEEN + np.array([45_411_941, 44_908_684])
    assert within(rs429358, read_region("apoe", build)).tolist() == expected


@pytest.mark.parametrize("region", ["apo", "19:9-3", "Z:1-2"])
def test_a_region_that_is_none_is_refused(region):
    with pytest.raises(InputError, match=region):
        read_region(region, None)


@pytest.mark.parametrize("head", ["", "chr \t start \t stop\n", "track name=x\n", "# a note\n"])
def test_bed_counts_from_0(tmp_path, head):
    (tmp_path / "r.bed").write_text(head + "chr1\t9\t20\nchr1_random\t1\t5\n2\t0\t5\n")
    assert read_bed(tmp_path / "r.bed").tolist() == [[ONE + 10, ONE + 20], [TWO + 1, TWO + 5]]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), min_size=1, max_size=5))
def test_within_overlapping_intervals(spans):
    expected = [any(first <= place <= first + length for first, length in spans) for place in range(45)]
    assert within(np.arange(45), np.cumsum(spans, axis=1)).tolist() == expected


def test_windows_fill_in_beside_the_users_blocks():
    places = np.array([ONE + 7_000_000, ONE, ONE + 5, ONE + 50, ONE + 4_000_000, TWO + 5])
    blocks, names = make_blocks(places, np.array([0, 5, 6]), np.empty(0), np.array([[ONE + 10, ONE + 5_000_000]]))
    assert [names[block] for block in blocks.of_variant] == [
        *("1:6000001-7000000", "1", "1:1-9"),
        *("1:10-5000000", "1:10-5000000", "2:1-5"),
    ]
    assert blocks.chromosome.tolist() == [0, 0, 0, 0, 1]
