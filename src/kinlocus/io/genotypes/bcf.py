"""The header and records of a BCF file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.genotypes.variant_text import Lines
from kinlocus.kernels import bcf_text

MAGIC = b"BCF"
_DECLARATION = re.compile(r"^##(contig|FILTER|INFO|FORMAT)=<(.*)>\s*$", re.MULTILINE)
_ATTRIBUTE = re.compile(r'\s*([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*),?')


@dataclass(frozen=True)
class Records:
    """Whole records, as stored."""

    data: bytes
    first: int
    count: int


@dataclass(frozen=True, kw_only=True)
class ConvertedRecords(Lines):
    """Records as VCF text. The `copied` ones have no calls there, but a row of `dosages`."""

    dosages: np.ndarray
    copied: np.ndarray


class BcfHeader:
    """Records name contigs and fields by number: their IDX, or else their order in the header."""

    def __init__(self, stream: IO[bytes], path: Path, only_field: str | None = None) -> None:
        self._path = path
        if stream.read(5) != MAGIC + b"\x02\x02":
            raise InputError(f"{path} is not in version 2.2 of BCF. Rewrite it with bcftools view.")
        text = stream.read(int.from_bytes(stream.read(4), "little")).decode().rstrip("\0\n")
        self.column_line = text.rpartition("\n")[2]
        contigs: dict[str, int] = {}
        fields = {"PASS": 0}
        for kind, body in _DECLARATION.findall(text):
            attributes, numbers = dict(_ATTRIBUTE.findall(body)), contigs if kind == "contig" else fields
            stated = attributes.get("IDX", "")
            numbers.setdefault(attributes.get("ID", ""), int(stated) if stated.isdecimal() else len(numbers))
        if only_field in ("GT", "GP"):
            fields.pop("DS", None)
        self._keys = (fields.get("GT", -1), fields.get("DS", -1), fields.get("GP", -1))
        names = {number: name.encode() for name, number in contigs.items()}
        if max(names, default=0) > max(len(text), 1 << 20):
            raise InputError(f"{path} is damaged: a contig has the IDX {max(names)}. Check it with bcftools view.")
        padded = np.array([names.get(number, b"") for number in range(max(names, default=0) + 1)])
        self._contigs = padded.view(np.uint8).reshape(len(padded), -1)

    def chunks(self, stream: IO[bytes], size: int) -> Iterator[Records]:
        """The records that follow the header, `size` at a time."""
        data, first, step = b"", 1, 1 << 16
        while data := data + (more := stream.read(max(step - len(data), len(data) // 4, 1))):
            count, length = bcf_text.whole_records(np.frombuffer(data, dtype=np.uint8), size)
            if count == size or (count and not more):
                yield Records(data[:length], first, count)
                data, first, step = data[length:], first + count, length * 9 // 8
            elif not more:
                raise InputError(f"{self._path} is truncated in record {first:,}. Copy or download it again.")

    def as_lines(self, records: Records, people: int) -> ConvertedRecords:
        room = bcf_text.TEXT_PER_BYTE * len(records.data) + records.count * self._contigs.shape[1]
        text, scratch = np.empty(room, dtype=np.uint8), np.empty((3, 4), dtype=np.int64)
        data = np.frombuffer(records.data, dtype=np.uint8)
        dosages, copied = np.empty((records.count, people), dtype=np.float32), np.empty(records.count, dtype=np.bool_)
        length, damaged = bcf_text.write_text(data, self._keys, self._contigs, scratch, text, dosages, copied)
        if damaged >= 0:
            raise InputError(
                f"{self._path}, record {records.first + damaged}: it is damaged, or its DS or GP is not a Float. "
                "Check the file with bcftools view."
            )
        return ConvertedRecords(text[:length].tobytes(), records.first, records.count, dosages=dosages, copied=copied)
