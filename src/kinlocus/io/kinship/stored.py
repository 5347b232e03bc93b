"""What every kinship format provides."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.id_columns import FID_NAMES, IID_NAMES
from kinlocus.io.tables import read_table

_SAMPLED_PEOPLE = 300
_DEFAULT_LABELS = {
    "pandas": ("", 0),
    "polars": ("column_", 0),
    "R's rows": ("", 1),
    "R's columns": ("V", 1),
    "R's data.frame": ("X", 1),
}


class LowerTriangle:
    """GCTA's float32 rows on disk. Only the rows that are asked for are read."""

    def __init__(self, path: Path, size: int) -> None:
        self._path = path
        self.shape = (size, size)

    def diagonal(self) -> np.ndarray:
        values = np.empty(self.shape[0], dtype="<f4")
        with self._path.open("rb", buffering=0) as file:
            for row in range(len(values)):
                file.seek(2 * row * (row + 3))
                file.readinto(values[row : row + 1].data)
        return values.astype(np.float64)

    def take(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        ascending = rows[order]
        matrix = np.empty((len(rows), len(rows)))
        with self._path.open("rb") as file:
            for at, row in enumerate(ascending.tolist()):
                file.seek(2 * row * (row + 1))
                values = np.frombuffer(file.read(4 * (row + 1)), "<f4")[ascending[: at + 1]]
                matrix[order[at], order[: at + 1]] = matrix[order[: at + 1], order[at]] = values
        return matrix


@dataclass(frozen=True)
class StoredKinship:
    name: str
    matrix: Any
    """A NumPy array, a SciPy csr_array or a `LowerTriangle`."""
    ids: pl.DataFrame | None
    """`iid` and perhaps `fid` for each row. None where the rows follow the genotype file."""
    scale: str | None = None
    """What the format says about the scale."""
    lists_only_relatives: bool = False
    """Whether somebody who is absent is unrelated to all, and not unknown."""

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "tocoo")

    def take(self, rows: np.ndarray) -> Any:
        """A float64 copy of these rows and columns."""
        if isinstance(self.matrix, LowerTriangle):
            return self.matrix.take(rows)
        part = self.matrix[rows][:, rows] if self.is_sparse else self.matrix[np.ix_(rows, rows)]
        return part.astype(np.float64, copy=False)

    def off_diagonal_sample(self) -> np.ndarray:
        size = self.matrix.shape[0]
        part = self.take(np.unique(np.linspace(0, size - 1, _SAMPLED_PEOPLE).astype(np.int64)))
        values = (part.toarray() if self.is_sparse else part)[np.tril_indices(part.shape[0], -1)]
        return values[np.isfinite(values)]


def default_labels(labels: Iterable[str]) -> str | None:
    """The program that gives these labels to rows or columns that have none, if one does."""
    labels = list(labels)
    for program, (prefix, start) in _DEFAULT_LABELS.items():
        if labels and all(label == f"{prefix}{number}" for number, label in enumerate(labels, start)):
            return program
    return None


def read_ids(path: Path) -> pl.DataFrame:
    """An .id file: FID and IID, or IID alone, with or without plink2's header."""
    table = read_table(path, header=None, expected=["FID", "IID"])
    if table.has_header:
        iid, fid = table.require(*IID_NAMES), table.find(*FID_NAMES)
    else:
        iid, fid = ("2", "1") if len(table.columns) > 1 else ("1", None)
    if table.raw(iid).has_nulls():
        raise table.error(iid, table.raw(iid).is_null().arg_true()[0], "is no ID. Give everybody one.")
    return pl.DataFrame({"iid": table.raw(iid)} | ({"fid": table.raw(fid)} if fid else {}))


def require_ids(path: Path | None, matrix: Path) -> pl.DataFrame:
    if path is None:
        raise InputError(f"{matrix} needs the .id file that was written with it. Put that in the same folder.")
    return read_ids(path)
