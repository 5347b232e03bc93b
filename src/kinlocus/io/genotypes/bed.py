"""plink 1 files: .bed, .bim and .fam."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.genome import Genome, flagged_rows, make_block
from kinlocus.io.genotypes.samples import read_fam
from kinlocus.io.genotypes.source import Block, Deferred, Part, Wanted
from kinlocus.io.genotypes.variant_text import Layout, Lines, count_newlines, line_chunks
from kinlocus.kernels.packed import pack, packed_width

_MAGIC = b"\x6c\x1b\x01"
_ROWS_INSPECTED = 256


def bed_paths(prefix: Path | str) -> list[Path]:
    """The .bed, .bim and .fam of a prefix, which may hold dots."""
    return [Path(f"{prefix}.{extension}") for extension in ("bed", "bim", "fam")]


class BedSource:
    """Reads with plain file reads, since pages of a mapped file would count as the process's memory."""

    def __init__(self, bed: Path, bim: Path, fam: Path, genome: Genome) -> None:
        self.paths = [bed, bim, fam]
        self.people = read_fam(fam)
        self._bed, self._bim, self._fam, self._genome = bed, bim, fam, genome
        self._width = packed_width(self.people.height)
        self._check_magic()
        first_rows = next(self._chunks(_ROWS_INSPECTED), None)
        if first_rows is None:
            raise InputError(f"{bim} lists no variants.")
        self._layout = Layout.of_bim(bim, first_rows)
        genome.label(self._layout.parse(first_rows), bim)
        self.variant_count = self._count_variants()
        self._check_last_person()

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        first = 0
        for lines in self._chunks(size):
            yield Deferred(self._load, lines, first, wanted)
            first += lines.rows
        if first != self.variant_count:
            raise self._size_error(first)

    def _load(self, lines: Lines, first: int, wanted: Wanted | None) -> Block:
        variants = self._genome.label(self._layout.parse(lines), self._bim)
        return make_block(variants, lambda flags: self._read(first, flags), self.people["sex"].to_numpy(), wanted)

    def _read(self, first: int, flags: np.ndarray) -> np.ndarray:
        start, stop = int(flags.argmax()), len(flags) - int(flags[::-1].argmax())
        rows = np.empty((stop - start, self._width), dtype=np.uint8)
        with self._bed.open("rb") as stream:
            stream.seek(len(_MAGIC) + (first + start) * self._width)
            if stream.readinto(rows.data) != rows.size:
                raise self._size_error(self.variant_count)
        return flagged_rows(rows, flags[start:stop])

    def _chunks(self, size: int) -> Iterator[Lines]:
        with self._bim.open("rb") as stream:
            yield from line_chunks(stream, size)

    def _check_magic(self) -> None:
        with self._bed.open("rb") as stream:
            magic = stream.read(len(_MAGIC))
        if magic == _MAGIC[:2] + b"\0":
            raise InputError(f"{self._bed} is in the old person-major order. Rewrite it with plink --make-bed.")
        if magic != _MAGIC:
            raise InputError(f"{self._bed} does not start as a .bed file does. Check that it is one, and uncompressed.")

    def _count_variants(self) -> int:
        size = self._bed.stat().st_size - len(_MAGIC)
        with self._bim.open("rb") as stream:
            count = count_newlines(stream)
        if count * self._width != size:  # perhaps only blank lines, or no final line end
            count = sum(lines.rows for lines in self._chunks(1 << 14))
        if count * self._width != size:
            raise self._size_error(count)
        return count

    def _size_error(self, variants: int) -> InputError:
        return InputError(
            f"{self._bed} has {self._bed.stat().st_size:,} bytes, but the {variants:,} variants of {self._bim} and the "
            f"{self.people.height:,} people of {self._fam} need {len(_MAGIC) + variants * self._width:,}. One of them "
            "is truncated, or they do not belong together."
        )

    def _check_last_person(self) -> None:
        """A .fam that is off by up to three people fits the file's size, but not the padding of the last byte."""
        rows = np.linspace(0, self.variant_count - 1, min(self.variant_count, _ROWS_INSPECTED)).astype(np.int64)
        tail = min(self._width, 16)
        with self._bed.open("rb", buffering=0) as stream:
            ends = len(_MAGIC) + (rows + 1) * self._width
            tails = b"".join(os.pread(stream.fileno(), tail, end - tail) for end in ends.tolist())
        codes = (np.frombuffer(tails, dtype=np.uint8)[:, None] >> np.arange(0, 8, 2) & 3).reshape(len(rows), -1)
        listed = codes.shape[1] - -self.people.height % 4
        if (codes[:, listed:] != codes[0, listed:]).any():
            difference = "more"
        elif listed % 4 != 1 and not codes[:, listed - 1].any() and np.count_nonzero(codes) > 40 * listed:
            difference = "fewer"
        else:
            return
        raise InputError(
            f"{self._bed} holds genotypes of {difference} people than the {self.people.height:,} of {self._fam}. Use "
            "the .fam that was written with it, and leave people out with --remove."
        )


def write_bed(prefix: Path | str, people: pl.DataFrame, blocks: Iterable[Block]) -> int:
    """Write PREFIX.bed, .bim and .fam, and return the number of variants.

    `people` needs `iid`, and may have the other columns of `GenotypeSource.people`. Dosages become hard calls.
    """
    return write_bed_files(*bed_paths(prefix), people=people, blocks=blocks)


def write_bed_files(bed: Path, bim: Path, fam: Path, *, people: pl.DataFrame, blocks: Iterable[Block]) -> int:
    """`write_bed` with a path for each file."""
    columns = [
        (pl.col(name).cast(pl.String).fill_null("0") if name in people.columns else pl.lit("0")).alias(name)
        for name in ("fid", "iid", "father", "mother", "sex")
    ]
    people.select(*columns, phenotype=-9).write_csv(fam, separator="\t", include_header=False, quote_style="never")
    count = 0
    with bed.open("wb") as bed_stream, bim.open("wb") as bim_stream:
        bed_stream.write(_MAGIC)
        for block in blocks:
            rows = block.genotypes if block.genotypes.dtype == np.uint8 else pack(block.genotypes)
            if rows.shape != (block.variants.height, packed_width(people.height)):
                raise ValueError(f"Packed genotypes of shape {rows.shape} do not fit the variants and the people.")
            if spare := -people.height % 4:
                rows = rows.copy()
                rows[:, -1] &= 0xFF >> 2 * spare
            bed_stream.write(np.ascontiguousarray(rows).data)
            block.variants.select(
                "chromosome", "id", pl.lit(0).alias("distance"), "position", "effect_allele", "other_allele"
            ).write_csv(bim_stream, separator="\t", include_header=False, quote_style="never", null_value=".")
            count += len(rows)
    return count
