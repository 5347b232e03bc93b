"""Quick fingerprints of a run's inputs, by which one run is told from another."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.table_source import path_if_any

WHOLE_FILE_BYTES = 4 << 20
_SAMPLES = 16
_SAMPLE_BYTES = 64 << 10
_LONGEST_LIST_SHOWN = 1000


def fingerprint_file(path: Path) -> dict[str, Any]:
    """A small file's hash. A large one is sampled, and its time of change stands for the rest."""
    if not path.is_file():
        return {}  # Reading a pipe would empty it, and the file's reader reports a missing one.
    status = path.stat()
    if status.st_size <= WHOLE_FILE_BYTES:
        return {"bytes": status.st_size, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for index in range(_SAMPLES):
            file.seek((status.st_size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return {"bytes": status.st_size, "sampled_sha256": digest.hexdigest(), "modified_ns": status.st_mtime_ns}


def fingerprint_content(path: Path) -> dict[str, Any]:
    """Without the time of change, so that it holds for a copy too."""
    return {key: value for key, value in fingerprint_file(path).items() if key != "modified_ns"}


def paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value := path_if_any(value), Path):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from paths_in(item)


def to_json(value: Any) -> Any:
    """A setting as plain JSON. Tables and arrays are replaced by their fingerprints."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value.resolve())
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST_SHOWN:
        return [to_json(item) for item in value]
    digest = hashlib.sha256()
    for piece in _content(value):
        digest.update(piece)
    return {"in_memory": type(value).__name__, "shape": list(getattr(value, "shape", ())), "sha256": digest.hexdigest()}


def is_recorded(value: Any) -> bool:
    """Whether it holds a fingerprint that `to_json` put in place of data."""
    if isinstance(value, dict):
        return "in_memory" in value or any(map(is_recorded, value.values()))
    return isinstance(value, list) and any(map(is_recorded, value))


def _content(value: Any) -> Iterable[Any]:
    if isinstance(value, pl.LazyFrame):
        value = value.collect()
    if isinstance(value, pl.Series):
        value = value.to_frame()
    if isinstance(value, pl.DataFrame):
        return [repr(value.schema).encode(), value.hash_rows().to_numpy() if value.width else b""]
    if isinstance(value, np.ma.MaskedArray):
        return [*_content(value.data), np.ma.getmaskarray(value).tobytes()]
    if isinstance(value, np.ndarray):
        return [repr(value.tolist()).encode() if value.dtype.hasobject else np.ascontiguousarray(value)]
    if type(value).__module__.startswith("pandas"):
        from pandas.util import hash_pandas_object

        dtypes = list(value.dtypes) if hasattr(value, "columns") else [value.dtype]
        orders = [repr(list(dtype.categories)).encode() for dtype in dtypes if getattr(dtype, "ordered", False)]
        return [repr(list(getattr(value, "columns", ()))).encode(), *orders, hash_pandas_object(value).to_numpy()]
    if hasattr(value, "tocoo"):
        sparse = value.tocoo()
        return [np.ascontiguousarray(part) for part in (sparse.row, sparse.col, sparse.data)]
    # The text of a large array or table shows only its corners.
    if hasattr(value, "__arrow_c_stream__"):
        return _content(pl.DataFrame(value))
    if hasattr(value, "__array__"):
        return _content(np.asarray(value))
    if isinstance(value, list | tuple) and hasattr(value[0], "shape") and value[0].shape:
        return [piece for item in value for piece in _content(item)]
    return [repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value).encode()]
