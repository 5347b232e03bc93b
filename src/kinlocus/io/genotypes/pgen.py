"""plink 2 files: .pgen, .pvar or .pvar.zst, and .psam."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pgenlib

from kinlocus.errors import InputError
from kinlocus.io.genotypes.genome import Genome, dosage_block_size, make_block, split_alleles
from kinlocus.io.genotypes.pgen_header import check_end, may_hold_dosages
from kinlocus.io.genotypes.samples import read_psam
from kinlocus.io.genotypes.source import Block, Deferred, Part, Wanted
from kinlocus.io.genotypes.variant_text import Layout, Lines, count_newlines, line_chunks, read_header
from kinlocus.io.table_source import open_bytes
from kinlocus.kernels.carrier_lists import FEWEST_PEOPLE, pack_carriers
from kinlocus.kernels.packed import compact, pack, packed_width

_INDEX_BYTES_PER_VARIANT = 17  # what each of the library's readers holds
_INDEX_BUDGET = 256 << 20
_BATCH_BYTES = 1 << 20
_MISSING = -9
_MOST_ALLELES = 255


class PgenSource:
    def __init__(self, pgen: Path, pvar: Path, psam: Path, genome: Genome) -> None:
        self.paths = [pgen, pvar, psam]
        self.people = read_psam(psam)
        self._pgen, self._pvar, self._psam, self._genome = pgen, pvar, psam, genome
        with open_bytes(pvar, str(pvar)) as stream:
            header, self._header_lines = read_header(stream)
        with closing(self._chunks(256)) as chunks:
            first = next(chunks, None)
        if first is None:
            raise InputError(f"{pvar} lists no variants.")
        self._layout = Layout.of_pvar(pvar, header) if header else Layout.of_bim(pvar, first)
        genome.label(self._layout.parse(first), pvar)
        self._may_hold_dosages = may_hold_dosages(pgen)

        self._allele_offsets: np.ndarray | None = None
        self._indexing = threading.Lock()
        self._idle = [self._open()]
        self.variant_count: int = self._idle[0].get_variant_ct()
        self._turns = threading.Semaphore(max(1, _INDEX_BUDGET // (_INDEX_BYTES_PER_VARIANT * self.variant_count + 1)))
        self._check_count()
        self._read(np.array([[self.variant_count - 1, 1]]))  # fails if the file is truncated
        check_end(pgen)

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        first = 0
        for lines in self._chunks(dosage_block_size(size, self.people.height) if self._may_hold_dosages else size):
            if first + lines.rows > self.variant_count:
                raise self._count_error("more")
            yield Deferred(self._load, lines, first, wanted)
            first += lines.rows
        if first < self.variant_count:
            raise self._count_error(f"{first:,}")

    def _chunks(self, size: int) -> Generator[Lines]:
        with open_bytes(self._pvar, str(self._pvar)) as stream:
            read_header(stream)
            yield from line_chunks(stream, size, self._header_lines + 1)

    def _load(self, lines: Lines, first: int, wanted: Wanted | None) -> Block:
        variants, origins = split_alleles(self._genome.label(self._layout.parse(lines), self._pvar))
        origins[:, 0] += first
        if variants.height > lines.rows:
            self._index_alleles()
        return make_block(variants, lambda flags: self._read(origins[flags]), self.people["sex"].to_numpy(), wanted)

    def _read(self, origins: np.ndarray) -> np.ndarray:
        """Genotypes of [site, allele] rows, in batches that stay in the processor's cache until they are packed."""
        people, sites, alleles = self.people.height, origins[:, 0].astype(np.uint32), origins[:, 1]
        dtype = np.dtype(np.float32 if self._may_hold_dosages else np.int8)
        step = max(1, _BATCH_BYTES // (people * dtype.itemsize))
        packed = np.empty((len(sites), packed_width(people)), dtype=np.uint8)
        buffer = np.empty((min(step, len(sites)), people), dtype=dtype)
        with self._reader() as reader:
            left = np.arange(len(sites))
            if people >= FEWEST_PEOPLE and not self._may_hold_dosages:
                left = _fill_listed(reader, origins, packed)
            for start in range(0, len(left), step):
                batch = left[start : start + step]
                values = _fill(reader, sites[batch], alleles[batch], buffer[: len(batch)])
                rows = compact(values) if self._may_hold_dosages else pack(values)
                if rows.dtype != np.uint8:
                    dosages = _fill(reader, sites, alleles, np.empty((len(sites), people), dtype=np.float32))
                    dosages[dosages == _MISSING] = np.nan
                    return dosages
                packed[batch] = rows
        return packed

    @contextmanager
    def _reader(self) -> Iterator[pgenlib.PgenReader]:
        """A reader that no other thread is using."""
        with self._turns:
            idle = self._idle
            try:
                reader = idle.pop()
            except IndexError:
                reader = self._open()
            try:
                yield reader
            except RuntimeError as error:
                raise InputError(
                    f"{self._pgen} cannot be read ({error}). It is truncated or damaged, or has dosages at a "
                    "multi-allelic site, which must be split first."
                ) from None
            idle.append(reader)

    def _open(self) -> pgenlib.PgenReader:
        offsets = self._allele_offsets
        count = None if offsets is None else len(offsets) - 1
        try:
            return pgenlib.PgenReader(os.fsencode(self._pgen), self.people.height, count, allele_idx_offsets=offsets)
        except (RuntimeError, MemoryError) as error:  # A damaged header can claim billions of variants.
            if offsets is None and "allele_idx_offsets" in str(error):
                self._index_alleles()
                return self._open()
            reason = os.fsdecode(error.args[0]).strip() if error.args else "its index does not fit in memory."
            raise InputError(
                f"{self._pgen} is truncated or damaged, or does not belong with {self._pvar} and the "
                f"{self.people.height:,} people of {self._psam}: {reason}"
            ) from None

    def _index_alleles(self) -> None:
        """The library misreads multi-allelic sites unless it knows every site's number of alleles."""
        with self._indexing:
            if self._allele_offsets is None:
                alts = (self._layout.parse(lines)["effect_allele"] for lines in self._chunks(1 << 14))
                counts = np.concatenate([[0], *(alt.str.count_matches(",").to_numpy() + 2 for alt in alts)])
                if counts.max() > _MOST_ALLELES:
                    raise InputError(
                        f"{self._pvar} has a site with over {_MOST_ALLELES} alleles. Remove it from both files."
                    )
                self._allele_offsets = np.cumsum(counts, dtype=np.uintp)
                self._idle = []

    def _check_count(self) -> None:
        """A compressed .pvar is slow to count, so the end of each pass checks it instead."""
        if self._pvar.suffix == ".pvar":
            with open_bytes(self._pvar, str(self._pvar)) as stream:
                count = count_newlines(stream) - self._header_lines
            if count != self.variant_count:
                count = sum(lines.rows for lines in self._chunks(1 << 14))
            if count != self.variant_count:
                raise self._count_error(f"{count:,}")

    def _count_error(self, listed: str) -> InputError:
        return InputError(
            f"{self._pgen} holds {self.variant_count:,} variants, but {self._pvar} lists {listed}. One of them is "
            "truncated, or they do not belong together."
        )


def _fill_listed(reader: pgenlib.PgenReader, origins: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """Pack the variants that the file stores as lists of carriers. Returns the rows of the others."""
    is_listed = np.array([reader.has_sparse(site, allele) for site, allele in origins[:, :2].tolist()], bool)
    for row in np.flatnonzero(is_listed):
        people, calls = reader.read_sparse8(origins[row, 0])
        pack_carriers(people, calls, packed[row])
    return np.flatnonzero(~is_listed)


def _fill(reader: pgenlib.PgenReader, sites: np.ndarray, alleles: np.ndarray, values: np.ndarray) -> np.ndarray:
    is_float = values.dtype == np.float32
    (reader.read_dosages_list if is_float else reader.read_list)(sites, values)
    for row in np.flatnonzero(alleles > 1):
        (reader.read_dosages if is_float else reader.read)(sites[row], values[row], alleles[row])
    return values
