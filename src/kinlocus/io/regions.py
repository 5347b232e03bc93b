"""Regions of the genome, by name, by coordinates or from a BED file."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_number, chromosome_numbers
from kinlocus.io.tables import Table, read_table
from kinlocus.options.common import as_path

logger = logging.getLogger(__name__)

_EXTENDED_MHC = (6, 25_000_000, 34_000_000)
NAMED_REGIONS = {
    "apoe": {"GRCh37": (19, 45_147_340, 45_594_595), "GRCh38": (19, 44_644_000, 45_091_400)},
    "mhc": {"GRCh37": _EXTENDED_MHC, "GRCh38": _EXTENDED_MHC},
}
_COORDINATES = re.compile(r"(\w+):(\d{1,20})-(\d{1,20})")


def split_regions(words: Sequence[str]) -> list[str]:
    """Rejoins coordinates that were split at their thousands separators."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"\d{3}(\s*[-\u2013]\s*\d{1,3})?", word) and re.match(r"\w+:\s*\d", joined[-1]):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def is_named(region: str) -> bool:
    return region.lower() in NAMED_REGIONS


def read_region(region: str, build: str | None) -> np.ndarray:
    """[intervals, 2]: the first and the last place of each."""
    if is_named(region):
        return _named(region.lower(), build)
    if match := _COORDINATES.fullmatch(re.sub(r"\s", "", region).replace("\u2013", "-")):
        chromosome, first, last = chromosome_number(match[1]), int(match[2]), int(match[3])
        if not chromosome or not max(first, 1) <= last <= LARGEST_POSITION:
            raise InputError(f"--exclude-region {region}: give a chromosome, and a start that is not after the end.")
        return _interval(chromosome, first, last)
    if not os.path.exists(as_path(region)):  # noqa: PTH110 (Path.exists raises on text too long for a name)
        raise InputError(
            f"--exclude-region {region!r} is not {', '.join(NAMED_REGIONS)}, coordinates such as 19:45147340-45594595, "
            "or a BED file."
        )
    return read_bed(as_path(region))


def read_bed(path: Path) -> np.ndarray:
    """As `read_region`."""
    return read_bed_rows(path)[0]


def read_bed_rows(path: Path, autosomes: int = 22) -> tuple[np.ndarray, Table]:
    """The intervals and their rows. A BED file counts from 0 and leaves its ends out. Unplaced contigs are skipped."""
    table = read_table(path, header=None, expected=["chrom", "chr", "chromosome", "start", "chromstart"])
    if len(table.columns) < 3 or not len(table):
        raise InputError(f"{path} is not a BED file: it needs a chromosome, a start and an end on each line.")
    starts, ends = (table.integers(column) for column in table.columns[1:3])
    if len(wrong := (~((starts >= 0) & (starts < ends) & (ends <= LARGEST_POSITION)).fill_null(False)).arg_true()):
        raise table.error(table.columns[2], wrong[0], "is not an end after its start. Correct the line.")
    chromosomes = chromosome_numbers(table.raw(table.columns[0]), autosomes)
    if not chromosomes.any():
        raise table.error(table.columns[0], 0, "is not a chromosome, and neither is any other in its column.")
    intervals = chromosomes[:, None] << POSITION_BITS | np.column_stack([starts + 1, ends])
    return intervals[chromosomes > 0], table.filter(chromosomes > 0)


def within(places: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """A flag for each place. Intervals may overlap."""
    intervals = intervals[np.argsort(intervals[:, 0])]
    reach = np.append(-1, np.maximum.accumulate(intervals[:, 1]))
    return places <= reach[np.searchsorted(intervals[:, 0], places, side="right")]


def _interval(chromosome: int, first: int, last: int) -> np.ndarray:
    return np.array([[max(first, 1), last]]) | chromosome << POSITION_BITS


def _named(name: str, build: str | None) -> np.ndarray:
    by_build = NAMED_REGIONS[name]
    if build is not None and build not in by_build:
        raise InputError(f"The region {name} is known on {' and '.join(by_build)}, not {build}. Give its coordinates.")
    if build is not None:
        return _interval(*by_build[build])
    if len(set(by_build.values())) > 1:
        message = (
            "The genome build is not known, so %s is left out at its place in both GRCh37 and GRCh38. Add --build."
        )
        logger.warning(message, name)
    return np.concatenate([_interval(*region) for region in by_build.values()])
