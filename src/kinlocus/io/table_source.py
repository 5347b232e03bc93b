"""The bytes of a table, whatever holds them: a plain or compressed file, a workbook, or a table in memory."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import polars as pl
from isal import igzip, isal_zlib

from kinlocus.errors import InputError

_UNREADABLE: Any = (OSError, zlib.error, isal_zlib.error, zstd.ZstdError, lzma.LZMAError)
BGZF_HEADER = bytes.fromhex("1f8b 08 04 00000000 00 ff 0600 4243 0200")
BGZF_END = BGZF_HEADER + bytes.fromhex("1b00 0300 00000000 00000000")
_COMPRESSED_BYTES = 1 << 16
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class NamedTable:
    """A table in memory with what would be its file's name, or a path with a name in place of its own."""

    name: str
    table: Any
    description: dict[str, Any] | None = None
    """For summary statistics, what would be in the file's YAML."""


def is_path(source: object) -> bool:
    return isinstance(source, str | Path)


def path_if_any(source: Any) -> Any:
    """The file behind a name. Any other source passes unchanged."""
    return source.table if isinstance(source, NamedTable) and is_path(source.table) else source


def stored_form(path: Path) -> Path | bytes:
    """The path if it can be read as text again and again; the content of a pipe; a workbook as tab-separated text."""
    with _read_errors(str(path)), path.open("rb") as file:
        if not file.seekable():
            return file.read()
        return _workbook_text(path) if file.read(4) in _WORKBOOKS else path


@contextmanager
def open_bytes(stored: Path | bytes, name: str) -> Iterator[IO[bytes]]:
    """The decompressed content. Failures to read or decode it inside the block become `InputError`."""
    with _read_errors(name), io.BytesIO(stored) if isinstance(stored, bytes) else stored.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        stream: Any = file
        if magic.startswith(b"\x1f\x8b"):
            _check_bgzip_end(file, name)
            stream = igzip.open(file, "rb")
        elif magic == b"\x28\xb5\x2f\xfd":
            stream = zstd.ZstdFile(file)
        elif magic.startswith(b"BZh"):
            stream = io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
        elif magic == b"\xfd7zX":
            stream = io.BufferedReader(_Streams(file, lzma.LZMADecompressor))
        with stream:
            yield stream


def _check_bgzip_end(file: IO[bytes], name: str) -> None:
    """Cut between two blocks, as an interrupted writer leaves it, a bgzip file is still valid gzip."""
    start = file.read(14)
    file.seek(max(file.seek(0, io.SEEK_END) - len(BGZF_END), 0))
    if start[:4] == BGZF_HEADER[:4] and start[12:] == b"BC" and file.read() != BGZF_END:
        raise InputError(f"{name} is truncated: bgzip's end marker is missing. Copy or download it again.")
    file.seek(0)


class _Streams(io.RawIOBase):
    """pbzip2 and cat put several streams in a file. `BZ2File` and `LZMAFile` take a damaged one for its end."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._stream = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            compressed = b""
            if self._stream.eof:
                if not (compressed := self._stream.unused_data or self._file.read(_COMPRESSED_BYTES)).strip(b"\0"):
                    if self._file.read().strip(b"\0"):
                        raise OSError("it has a run of zeros between two streams")
                    return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (compressed := self._file.read(_COMPRESSED_BYTES)):
                raise EOFError
            data = self._stream.decompress(compressed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name the file.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 15, 0) : error.end + 15]
        raise InputError(f"{name} is not UTF-8 text (near {near!r}). Save it as UTF-8.") from None
    except EOFError:
        raise InputError(f"{name} is truncated: its compressed data end early. Copy or download it again.") from None
    except _UNREADABLE as error:
        raise InputError(f"{name} cannot be read: {error}.") from None


def _workbook_text(path: Path) -> bytes:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        text = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} is not a readable workbook ({reason}). If it is a zip archive, unpack it.") from None
    # The text form of a number cell is rounded to nine decimals, which would turn a small P into 0.
    exact = text.select(
        pl.when(cells.cast(pl.Float64, strict=False) != values).then(values.cast(pl.String)).otherwise(cells).alias(key)
        for key, cells, values in zip(text.columns, text, numbers, strict=True)
    )
    return exact.write_csv(separator="\t", include_header=False).encode()


def as_text(values: Any) -> pl.Series:
    """A column in memory as text. Whole numbers lose their `.0`, which pandas adds wherever one is missing."""
    if not isinstance(values, pl.Series):
        if hasattr(values, "isna"):
            values = values.astype(object).where(~values.isna(), None)
        values = pl.Series(values.tolist() if hasattr(values, "tolist") else list(values), strict=False)
    if values.dtype == pl.Object:  # such as paths
        values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    if values.dtype.is_nested() or values.dtype == pl.Duration:
        raise InputError(f"A column holds values of the type {values.dtype}. Give a number or a text in each cell.")
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String).str.strip_chars().replace("", None)


def memory_columns(source: Any, name: str) -> dict[str, Any]:
    """The columns of a polars or pandas table, a pandas series, a NumPy array of records, or a mapping."""
    if isinstance(source, NamedTable):
        source = source.table
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return source.to_dict()
    if hasattr(source, "reset_index"):
        source = source if hasattr(source, "columns") else source.to_frame()
        named_index = any(level is not None and level not in source.columns for level in source.index.names)
        if source.columns.has_duplicates:
            twice = source.columns[source.columns.duplicated()][0]
            raise InputError(f"{name} has several columns named {twice!r}. Rename all but one.")
        source = dict((source.reset_index() if named_index else source).items())
    elif fields := getattr(getattr(source, "dtype", None), "names", None):
        source = {field: source[field] for field in fields}
    if not isinstance(source, Mapping):
        raise InputError(f"{name} must be a path or a polars or pandas table, not {type(source).__name__}.")
    for key, values in source.items():
        if is_path(values) or not hasattr(values, "__len__") or len(getattr(values, "shape", (0,))) != 1:
            raise InputError(f"{name}: {key} is a {type(values).__name__}. Give a column of values for each name.")
    if len({len(values) for values in source.values()}) > 1:
        raise InputError(f"{name}: its columns differ in length.")
    indexes = [values.index for values in source.values() if hasattr(values, "reset_index")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(f"{name}: its pandas columns differ in their index. Align them with pandas.DataFrame first.")
    return {str(key): values for key, values in source.items()}


def has_categories(values: Any) -> bool:
    """Whether a column in memory is declared as labels, even if they are numbers."""
    dtype = getattr(values, "dtype", None)
    return isinstance(dtype, pl.Categorical | pl.Enum) or hasattr(dtype, "categories")


def declared_order(values: Any, *, is_wanted: bool) -> list[str] | None:
    """The categories of an ordered pandas column. Those of a polars Enum, which is also used where there is no order,
    count only if an order `is_wanted`."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False) or (isinstance(dtype, pl.Enum) and is_wanted):
        return as_text(dtype.categories).to_list()  # type: ignore[union-attr]
    return None
