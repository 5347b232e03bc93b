"""The finished traits of a `library build`, kept for the next attempt should this one be stopped."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from kinlocus.io.archive import DamagedArchive, read_archive, write_archive
from kinlocus.io.library.contents import Score

FOLDER = ".kinlocus-traits"


@dataclass(frozen=True)
class SavedTraits:
    """Unlike a run's checkpoints, they outlast a change to the manifest or to another trait's file."""

    library: Path | None
    """The library's folder. Without one, nothing is kept."""
    setting: str
    """Stands for all that a trait's result depends on, other than its `source`."""

    def save(self, score: Score) -> Score:
        if (path := self._path(score.facts["source"])) is not None:
            path.parent.mkdir(exist_ok=True)
            write_archive(path, score)
        return score

    def load(self, source: str | None) -> Score | None:
        try:
            return read_archive(path, [Score]) if (path := self._path(source)) else None
        except FileNotFoundError, DamagedArchive:  # a machine that loses power can leave it torn
            return None

    def remove(self) -> None:
        if self.library is not None:
            shutil.rmtree(self.library / FOLDER, ignore_errors=True)

    def _path(self, source: str | None) -> Path | None:
        return self.library / FOLDER / f"{source}-{self.setting}.trait" if self.library and source else None
