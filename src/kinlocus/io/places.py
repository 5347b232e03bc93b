"""A variant's place: one number for its chromosome and position, which ascends along the genome. 0 is unknown."""

from functools import cache

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.chromosomes import names_in, normalise_name
from kinlocus.options.builds import normalise_build

POSITION_BITS = 32
LARGEST_POSITION = (1 << 31) - 1
LANDMARKS = {
    "rs1801133": {11_856_378: "GRCh37", 11_796_321: "GRCh38"},
    "rs4988235": {136_608_646: "GRCh37", 135_851_076: "GRCh38"},
    "rs6983267": {128_413_305: "GRCh37", 127_401_060: "GRCh38"},
    "rs7903146": {114_758_349: "GRCh37", 112_998_590: "GRCh38"},
    "rs429358": {45_411_941: "GRCh37", 44_908_684: "GRCh38"},
    "rs7412": {45_412_079: "GRCh37", 44_908_822: "GRCh38"},
    "rs4680": {19_951_271: "GRCh37", 19_963_748: "GRCh38"},
}
"""Well-known variants, whose position shows a file's build."""
_NUMBERS = {"X": 1001, "Y": 1002, "MT": 1003}
_NAMES = {number: name for name, number in _NUMBERS.items()}
_MOST_AUTOSOMES = 99
_PLACE_IN_ID = r"^(?i:chr)?([0-9]{1,2}|X|Y|MT?)[:_]([0-9]+)(?:[:_]|$)"


def chromosome_number(name: str | None, autosomes: int = 22) -> int:
    """0 for a missing name, and for a contig that is no chromosome."""
    name = normalise_name(name or "", autosomes)
    return int(name) if name.isdecimal() and len(name) < 10 and int(name) <= _MOST_AUTOSOMES else _NUMBERS.get(name, 0)


def chromosome_name(number: int) -> str | None:
    return _NAMES.get(number, str(number)) if number else None


def chromosome_numbers(names: pl.Series, autosomes: int = 22) -> np.ndarray:
    if len(names) > 1000 and names.dtype == pl.String and names[0] != names[-1] and (names[-1] or "").isdecimal():
        codes = names.cast(pl.UInt8, strict=False)  # several times as fast as finding the runs of names
        if not codes.has_nulls():
            return _numbers_of_codes(autosomes).take(codes.to_numpy())
    found = names_in(names)
    if len(found) == 1 and found[0] is not None:
        return np.full(len(names), chromosome_number(found[0], autosomes), np.int64)
    runs, distinct = names.rle().struct, pl.Series(found, dtype=names.dtype).drop_nulls()
    numbers = pl.Series([chromosome_number(name, autosomes) for name in distinct], dtype=pl.Int64)
    return np.repeat(runs["value"].replace_strict(distinct, numbers, default=0).to_numpy(), runs["len"].to_numpy())


@cache
def _numbers_of_codes(autosomes: int) -> np.ndarray:
    return np.array([chromosome_number(str(code), autosomes) for code in range(256)])


def to_places(chromosomes: np.ndarray, positions: pl.Series) -> np.ndarray:
    """From chromosome numbers and positions."""
    values = positions.fill_null(0).to_numpy()
    return (chromosomes << POSITION_BITS | values) * ((chromosomes > 0) & (values > 0) & (values <= LARGEST_POSITION))


def places_in_ids(ids: pl.Series, autosomes: int = 22) -> np.ndarray:
    """From IDs such as `1:15791:C:T`."""
    if ids.str.starts_with("rs").all():
        return np.zeros(len(ids), dtype=np.int64)
    chromosomes, digits = ids.str.extract_groups(_PLACE_IN_ID).struct.unnest()
    return to_places(chromosome_numbers(chromosomes, autosomes), digits.cast(pl.Int64, strict=False))


def from_places(places: np.ndarray) -> tuple[pl.Series, pl.Series]:
    """`chromosome` as text and `position`, null where unknown."""
    positions = pl.Series("position", places & LARGEST_POSITION)
    return _names_by_number().gather(places >> POSITION_BITS), positions.scatter(np.flatnonzero(positions == 0), None)


@cache
def _names_by_number() -> pl.Series:
    return pl.Series("chromosome", map(chromosome_name, range(max(_NUMBERS.values()) + 1)), pl.String)


def describe_place(place: int) -> str:
    return f"{chromosome_name(place >> POSITION_BITS)}:{place & LARGEST_POSITION}"


def known_build(stated: object) -> str | None:
    """The standard name of the build that a file states, unless it says `NR` or something that is no build."""
    try:
        return None if stated in (None, "NR", "NA") else normalise_build(stated)
    except InputError:
        return None
