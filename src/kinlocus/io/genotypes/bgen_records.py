"""The header and records of a BGEN file. The bgen library skips zlib's checksum, and so reads damage as genotypes."""

import struct
import threading
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from isal import isal_zlib

from kinlocus.errors import InputError

_ZLIB, _ZSTD = 1, 2
_FEWEST_PEOPLE_FOR_THREADS = 2000
_SHORT, _LONG = struct.Struct("<H").unpack, struct.Struct("<I").unpack
_DAMAGE: Any = (struct.error, ValueError, MemoryError, isal_zlib.error, zstd.ZstdError)


class Record(NamedTuple):
    chromosome: str
    position: int
    id: str
    alleles: list[str]
    start: int
    """Of its probabilities in the file."""
    length: int


class BgenFile:
    def __init__(self, path: Path) -> None:
        self.path, self._size = path, path.stat().st_size
        with self._reading("its header"), path.open("rb") as file:
            offset, length, self.variant_count, self.person_count, magic = struct.unpack("<4I4s", file.read(20))
            if magic not in (b"bgen", bytes(4)) or not 20 <= length <= offset <= self._size - 4:
                raise ValueError
            file.seek(length)
            (flags,) = _LONG(file.read(4))
            self._start, self._compression, self.layout = offset + 4, flags & 3, flags >> 2 & 15
            if self._compression > _ZSTD or self.layout not in (1, 2):
                raise ValueError
            self.ids = self._read_ids(file) if flags >> 31 else None
        # Over short records, threads would spend longer passing the GIL than decoding.
        self._turn = threading.Lock() if self.person_count < _FEWEST_PEOPLE_FOR_THREADS else nullcontext()

    def _read_ids(self, file: IO[bytes]) -> list[str]:
        if struct.unpack("<2I", file.read(8))[1] != self.person_count:
            raise ValueError
        ids = [file.read(_SHORT(file.read(2))[0]).decode() for _ in range(self.person_count)]
        if file.tell() > self._start:
            raise ValueError
        return ids

    def chunks(self, size: int) -> Iterator[list[Record]]:
        """The records, `size` at a time. Their probabilities are passed over."""
        with self.path.open("rb") as file:
            file.seek(self._start)
            for first in range(0, self.variant_count, size):
                stop = min(first + size, self.variant_count)
                with self._turn, self._reading(f"one of its variants {first + 1:,} to {stop:,}"):
                    records = [self._next_record(file) for _ in range(first, stop)]
                yield records
            if surplus := self._size - file.tell():
                raise InputError(
                    f"{self.path} has {surplus:,} bytes after the {self.variant_count:,} variants that its header "
                    "counts. Copy it again, or if it is several files joined with cat, give them one by one."
                )

    def _next_record(self, file: IO[bytes]) -> Record:
        read = file.read
        if self.layout == 1 and _LONG(read(4))[0] != self.person_count:
            raise ValueError
        name, rsid = read(_SHORT(read(2))[0]), read(_SHORT(read(2))[0])
        chromosome, (position,) = read(_SHORT(read(2))[0]).decode(), _LONG(read(4))
        alleles = []
        for _ in range(2 if self.layout == 1 else _SHORT(read(2))[0]):
            if (length := _LONG(read(4))[0]) > self._size:
                raise ValueError
            alleles.append(read(length).decode())
        length = 6 * self.person_count if self.layout == 1 and not self._compression else _LONG(read(4))[0]
        end = file.seek(length, 1)
        if not length or not alleles or end > self._size:
            raise ValueError
        name = rsid if rsid not in (b"", b".") else name or b"."
        chromosome = chromosome if chromosome not in ("", "NA") else "0"
        return Record(chromosome, position, name.decode(), alleles, end - length, length)

    @contextmanager
    def probabilities(self) -> Iterator[Callable[[Record], bytes]]:
        """A function for one thread, which reads and decompresses a record's."""

        def read(record: Record) -> bytes:
            file.seek(record.start)
            stored = file.read(record.length)
            if not self._compression:
                return stored
            try:
                size = 6 * self.person_count if self.layout == 1 else _LONG(stored[:4])[0]
                packed = memoryview(stored)[4 * (self.layout == 2) :]
                if self._compression == _ZLIB:
                    data = isal_zlib.decompress(packed, bufsize=min(size + 1, 1 << 26))
                else:
                    frame = zstd.ZstdDecompressor()
                    data = frame.decompress(packed, size + 1)
                    if not frame.eof:
                        raise ValueError
            except _DAMAGE:
                raise self.damage_in(record) from None
            if len(data) != size:
                raise self.damage_in(record)
            return data

        with self._turn, self.path.open("rb") as file:
            yield read

    def damage_in(self, record: Record) -> InputError:
        return InputError(
            f"{self.path} is damaged in the genotypes of {record.id[:50]} ({record.chromosome[:50]}:{record.position})."
            " Copy or download it again."
        )

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            raise InputError(
                f"{self.path} is truncated, damaged or not a BGEN file: {part} cannot be read. Copy it again."
            ) from None
