import polars as pl
import pytest

from kinlocus.io.chromosomes import is_pseudoautosomal, normalise_name, parse_chromosomes


def apply(function, values, *arguments):
    return pl.DataFrame({"value": values}).select(function(pl.col("value"), *arguments)).to_series().to_list()


def test_spellings():
    expected = {"chr1": "1", "01": "1", "22.0": "22", "23": "X", "chrx": "X", "25": "X", "XY": "X", "PAR2": "X"}
    expected |= {"24": "Y", "26": "MT", "chrM": "MT", "0": "0", "chrUn_gl000220": "chrUn_gl000220", "2L": "2L"}
    assert list(map(normalise_name, expected)) == list(expected.values())
    assert [normalise_name(name, 29) for name in ("23", "chr29", "30")] == ["23", "29", "X"]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        ("GRCh37", [True, False, False, True, False]),
        ("GRCh38", [True, True, False, False, True]),
        (None, [None, None, False, None, None]),
    ],
)
def test_the_build_decides_the_pseudoautosomal_regions(build, expected):
    assert apply(is_pseudoautosomal, [2_699_520, 2_781_479, 2_781_480, 155_000_000, 155_701_383], build) == expected


def test_a_range_of_chromosomes_follows_plinks_numbers():
    assert parse_chromosomes("21-25", 22) == ["21", "22", "X", "Y"]
    assert parse_chromosomes("Y-MT", 22) == ["Y", "X", "MT"]
