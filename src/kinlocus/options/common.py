"""Options that several commands share."""

import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

# The command line parses the right-hand types at run time; Python callers may also pass objects in memory.
if TYPE_CHECKING:
    type FilePath = Path | str
    type FilePaths = FilePath | Sequence[FilePath]
    type Names = str | Sequence[str]
    type FileOrData = Any
else:
    FilePath = FileOrData = Path
    FilePaths = list[Path]
    Names = list[str]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: FilePath | None = None
    """Folder for the results. Required on the command line."""
    overwrite: bool = False
    """Replace the results of a different run in that folder."""
    threads: int | None = None
    """Threads to use. All cores by default."""
    seed: int = 1
    """Seed for every random step."""
    build: str | None = None
    """Genome build: GRCh37 or GRCh38 (also hg19, hg38)."""


def flag_of(name: str) -> str:
    """An option as the command line spells it."""
    return "--" + name.rstrip("_").replace("_", "-")


def as_list(value: Any) -> list[Any]:
    """The items of a collection. A lone name, path or table is one item, and None is none."""
    if value is None:
        return []
    if isinstance(value, Set):
        return sorted(value)
    is_column = len(getattr(value, "shape", ())) == 1 and not getattr(getattr(value, "dtype", None), "names", None)
    is_collection = isinstance(value, list | tuple | range | Iterator) or is_column
    return list(value) if is_collection else [value]


def as_path(value: Any) -> Any:
    """A path for anything that names a file. Data in memory pass unchanged."""
    return Path(os.path.expanduser(value)) if isinstance(value, str | os.PathLike) else value  # noqa: PTH111


def as_paths(value: FilePaths | None) -> list[Path]:
    return [as_path(item) for item in as_list(value)]


def as_names(value: Names | None) -> list[str]:
    """Names as text, whether listed or joined by commas."""
    names = (name.strip() for item in as_list(value) for name in str(item).split(","))
    return [name for name in names if name]
