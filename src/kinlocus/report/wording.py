"""Lists and sentences that every report words alike."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import PurePath

_REGIONS = {"apoe": "the APOE region", "mhc": "the extended MHC"}


def listed(items: Iterable[str], most: int = 12) -> str:
    """Such as "age, sex and PC1", or "age, sex and 30 more"."""
    items = list(items)
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def in_ranges(names: Iterable[str]) -> list[str]:
    """PC1, PC2 and PC3 become "PC1 to PC3"."""

    def series(item: tuple[int, str]) -> object:
        at, name = item
        numbered = re.fullmatch(r"(\D+)(\d{1,3})", name)
        return (numbered[1], int(numbered[2]) - at) if numbered else at

    runs = ([name for _, name in run] for _, run in groupby(enumerate(names), series))
    return [each for run in runs for each in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)]


def paragraph(*sentences: str) -> str:
    """Without the empty ones."""
    return " ".join(filter(None, sentences))


def failure_sentences(failures: Mapping[str, str]) -> list[str]:
    return [f"{name} failed. {cause}" for name, cause in failures.items()]


def file_name(path: object) -> str:
    """A paper has no use for the folders."""
    return PurePath(str(path)).name


def regions_left_out(regions: Iterable[str]) -> str:
    names = listed(_REGIONS.get(region.lower(), file_name(region)) for region in regions)
    return f"Variants in {names} were left out." * bool(names)
