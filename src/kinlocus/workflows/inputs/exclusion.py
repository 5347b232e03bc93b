"""The regions that `--exclude-region` leaves out."""

import os
from pathlib import Path

import numpy as np

from kinlocus.io.regions import read_region, split_regions
from kinlocus.options.common import Names, as_names, as_path


class Exclusion:
    def __init__(self, given: Names | None) -> None:
        self.regions = split_regions(as_names(given))

    def __bool__(self) -> bool:
        return bool(self.regions)

    @property
    def files(self) -> list[Path]:
        return list(filter(os.path.isfile, map(as_path, self.regions)))  # Path.is_file raises on a long text

    def intervals(self, build: str | None) -> np.ndarray:
        """[intervals, 2]: the first and the last place of each. There must be a region."""
        return np.concatenate([read_region(region, build) for region in self.regions])
