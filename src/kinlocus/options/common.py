"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

# The command line parses the right-hand types at run time; Python callers may also pass objects in memory.
if TYPE_CHECKING:
    FilePath: TypeAlias = Path | str
    FilePaths: TypeAlias = FilePath | Sequence[FilePath]
    Names: TypeAlias = str | Sequence[str]
    FileOrData: TypeAlias = Any
else:
    FilePath = FileOrData = Path
    FilePaths = list[Path]
    Names = list[str]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: FilePath | None = None
    """Folder for the results."""
    overwrite: bool = False
    """Replace the results of a different run in that folder."""
    threads: int | None = None
    """Threads to use. All cores by default."""
    seed: int = 1
    """Seed for every random step."""
    build: str | None = None
    """Genome build: GRCh37 or GRCh38 (also hg19, hg38)."""
