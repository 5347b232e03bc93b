"""From --grm to a stored matrix: find the files, and tell their format."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.kinship.pairs import FIRST_ID, read_id_pairs, read_indexed_pairs, read_matrix_market
from kinlocus.io.kinship.stored import LowerTriangle, StoredKinship, default_labels, read_ids, require_ids
from kinlocus.io.kinship.text_matrix import labelled_matrix, read_text_matrix
from kinlocus.io.table_source import is_path, memory_columns
from kinlocus.io.tables import TableFile, open_table
from kinlocus.kernels.symmetric import mirror_lower
from kinlocus.relatedness.memory import require_dense_memory

FORMAT, FORMAT_VERSION = "kinlocus-kinship", 1
NOTES, COMPONENTS = ".kinship.json", ".eigenvec"

_SCALE_OF_ENDING = {
    **dict.fromkeys([".grm.bin", ".grm.sp", ".grm.gz", ".grm", ".grm.zst", ".rel", ".rel.gz", ".rel.zst", ".rel.bin"]),
    **dict.fromkeys([".mibs", ".mibs.gz", ".mibs.bin"], "ibs"),
    **dict.fromkeys([".king", ".king.zst", ".king.bin", ".kin0", ".kin0.zst", ".kin"], "kinship"),
    ".cXX.txt": "centred",
    ".sXX.txt": None,
    ".mtx": None,
    **dict.fromkeys([".genome", ".genome.gz"]),
}
"""In the order in which a prefix is tried."""


@dataclass(frozen=True)
class KinshipFiles:
    prefix: str
    ending: str
    """Empty where the name tells nothing."""

    @property
    def matrix(self) -> Path:
        return Path(self.prefix + self.ending)

    def beside(self, ending: str) -> Path | None:
        path = Path(self.prefix + ending)
        return path if path.is_file() else None

    @property
    def ids(self) -> Path | None:
        if self.ending == ".mtx":
            return self.beside(".mtx.sampleIDs.txt")
        return self.beside(".".join([*self.ending.split(".")[:2], "id"]) if self.ending else ".id")

    @property
    def tables_of_king(self) -> list[Path]:
        """KING itself writes pairs within families to .kin, and the others to .kin0."""
        both = [path for ending in (".kin0", ".kin") if (path := self.beside(ending))]
        return both if self.ending in (".kin0", ".kin") else [self.matrix]

    def notes(self) -> dict[str, Any]:
        """What `kinlocus kinship` recorded about this matrix, if it wrote it."""
        if (path := self.beside(NOTES)) is None:
            return {}
        try:
            notes = json.loads(path.read_bytes())
            if (notes["format"], notes["format_version"]) == (FORMAT, FORMAT_VERSION):
                return notes if notes["matrix"] == self.ending else {}
        except ValueError, KeyError, TypeError:
            pass
        raise InputError(f"{path} was not written by this version of kinlocus. Run kinlocus kinship again.")

    def components(self) -> Path | None:
        """The components that were removed from the matrix, and so must be covariates."""
        if not self.notes().get("components_removed"):
            return None
        if (path := self.beside(COMPONENTS)) is None:
            raise InputError(
                f"{self.matrix} has had ancestry removed, so it needs the components in {self.prefix}{COMPONENTS}. "
                "Put that file beside it."
            )
        return path

    def paths(self) -> list[Path]:
        return [*self.tables_of_king, *filter(None, [self.ids, self.beside(NOTES), self.components()])]


def find_kinship(given: Path | str) -> KinshipFiles:
    """From any file of the set, its prefix, or a folder that holds one set."""
    path = Path(given).expanduser()
    name = str(path).removesuffix(".sampleIDs.txt")
    ending = next((ending for ending in _SCALE_OF_ENDING if name.endswith(ending)), "")
    if path.is_file() and not name.endswith((".id", ".grm.N.bin", NOTES)):
        return KinshipFiles(name.removesuffix(ending), ending)
    stem = name.removesuffix(".id").removesuffix(".N.bin").removesuffix(NOTES)
    for ending in _SCALE_OF_ENDING:
        prefix = stem.removesuffix("." + ending.split(".")[1])  # x.grm stands for x.grm.bin too
        if Path(prefix + ending).is_file():
            return KinshipFiles(prefix, ending)
    if not path.is_dir():
        raise InputError(f"--grm: {path} is no file, and no prefix of a .grm.bin, .grm.sp or the like. Check the path.")
    files = sorted(map(str, path.iterdir()))
    prefixes = {file.removesuffix(ending) for file in files for ending in _SCALE_OF_ENDING if file.endswith(ending)}
    if len(prefixes) != 1:
        raise InputError(f"--grm: the folder {path} holds {len(prefixes)} kinship matrices. Name the file.")
    prefix = prefixes.pop()
    return next(KinshipFiles(prefix, ending) for ending in _SCALE_OF_ENDING if prefix + ending in files)


def read_kinship(source: Any, declared_scale: str | None = None) -> StoredKinship:
    """A file or prefix; an array or SciPy matrix in the genotypes' order; or a table of pairs or of IDs by IDs."""
    if not is_path(source):
        stored = _from_memory(source, declared_scale)
        return replace(stored, scale=declared_scale or stored.scale)
    files = find_kinship(source)
    scale = declared_scale or files.notes().get("scale")
    stored = _from_files(files, scale)
    return replace(stored, scale=scale or stored.scale)


def _from_files(files: KinshipFiles, declared_scale: str | None) -> StoredKinship:
    path, scale = files.matrix, _SCALE_OF_ENDING.get(files.ending)
    if files.ending.endswith(".bin"):
        ids = require_ids(files.ids, path)
        return StoredKinship(str(path), _binary_matrix(path, ids.height, files.ending), ids, scale)
    if files.ending == ".mtx":
        return read_matrix_market(path, files.ids)
    if files.ending == ".grm.sp":
        return read_indexed_pairs(path, require_ids(files.ids, path), first_index=0)
    if files.ending.startswith(".kin0") or files.ending == ".kin":
        return read_id_pairs([open_table(table, expected=FIRST_ID) for table in files.tables_of_king], declared_scale)
    table = open_table(path, header=None, expected=[*FIRST_ID, "value", "kinship"])
    if files.ending.startswith(".grm") and len(table.columns) == 4 and (files.ids or files.ending == ".grm.gz"):
        return read_indexed_pairs(path, require_ids(files.ids, path), first_index=1)
    if files.ids is None and _is_pairs(table):
        return read_id_pairs([table], declared_scale)
    if files.ending.startswith((".rel", ".mibs", ".king")):
        return read_text_matrix(path, require_ids(files.ids, path), scale)
    return read_text_matrix(path, read_ids(files.ids) if files.ids else None, scale)


def _is_pairs(table: TableFile) -> bool:
    if table.has_header and table.find(*FIRST_ID) and table.find("value", "kinship", "kin", "PI_HAT"):
        return True
    return len(table.columns) == 3 and len(next(table.batches(skip_ragged=True))) > 3


def _binary_matrix(path: Path, size: int, ending: str) -> Any:
    """plink writes squares and triangles of float32 or float64, and only the file's size tells which."""
    length = path.stat().st_size
    offset = -1 if ending == ".king.bin" else 0
    triangle = size * (size + 1) // 2 + offset * size
    if length == 4 * triangle and not offset:
        return LowerTriangle(path, size)
    shapes = [] if ending == ".grm.bin" else [(count, width) for count in (size**2, triangle) for width in (4, 8)]
    for count, width in shapes:
        if length == count * width:
            require_dense_memory(size, str(path), bytes_per_pair=24)
            values = np.fromfile(path, f"<f{width}")
            if count == size**2:
                return mirror_lower(values.reshape(size, size))
            matrix = np.eye(size) / 2
            matrix[np.tri(size, k=offset, dtype=bool)] = values
            return mirror_lower(matrix)
    raise InputError(
        f"{path} has {length:,} bytes, but the {size:,} people of its .id file need {4 * triangle:,}. "
        "One of them is truncated, or they do not belong together."
    )


def _from_memory(source: Any, declared_scale: str | None) -> StoredKinship:
    name = "--grm"
    if hasattr(source, "relationship") and hasattr(source, "scale"):  # the result of kinlocus.kinship
        return StoredKinship(name, source.relationship, source.people.select("iid", "fid"), source.scale)
    if hasattr(source, "columns") or isinstance(source, dict):
        table = open_table(source, name=name)
        if _is_pairs(table):
            return read_id_pairs([table], declared_scale)
        return _from_square_table(source, name)
    if hasattr(source, "tocsr"):
        from scipy import sparse

        return StoredKinship(name, _square(sparse.csr_array(source)), None)
    return StoredKinship(name, _square(_numbers(source)), None)


def _from_square_table(source: Any, name: str) -> StoredKinship:
    columns = memory_columns(source, name)
    size = len(next(iter(columns.values())))
    header = list(columns)[-size:]
    row_ids = [[str(iid) for iid in columns[column]] for column in list(columns)[:-size][:2]]
    index = list(map(str, getattr(source, "index", [])))
    if not row_ids and index and (sorted(index) == sorted(header) or default_labels(header) == "pandas"):
        row_ids = [index]
    return labelled_matrix(name, _square(_numbers([columns[column] for column in header]).T), header, row_ids)


def _numbers(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float32 if getattr(values, "dtype", None) == np.float32 else np.float64)
    except TypeError, ValueError:
        raise InputError("--grm must be a path, a square matrix of numbers, or a table of pairs.") from None


def _square(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"--grm has the shape {matrix.shape}. Give a square matrix.")
    return matrix
