"""The regions that `--exclude-region` leaves out."""

import os
from pathlib import Path

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.regions import is_named, read_region, split_regions
from kinlocus.options.common import Names, as_names, as_path


class Exclusion:
    def __init__(self, given: Names | None) -> None:
        self.regions = split_regions(as_names(given))

    def __bool__(self) -> bool:
        return bool(self.regions)

    @property
    def files(self) -> list[Path]:
        return list(filter(os.path.isfile, map(as_path, self.regions)))  # Path.is_file raises on a long text

    @property
    def has_coordinates(self) -> bool:
        return not all(map(is_named, self.regions))

    def intervals(self, build: str | None) -> np.ndarray:
        """[intervals, 2]: the first and the last place of each. There must be a region."""
        return np.concatenate([read_region(region, build) for region in self.regions])


def build_of_regions(known: str | None, stated: str | None, whose: str, *, has_coordinates: bool) -> str | None:
    """Regions apply to positions on the build that is `known`, even if --build was `stated` with a GWAS in mind."""
    if has_coordinates and known and stated not in (None, known):
        raise InputError(
            f"--build is {stated}, but {whose} is on {known}. Give coordinates on {known}, and leave out --build."
        )
    return known or stated
