"""The variants of several files, gathered one file at a time. Each file is harmonised with those before it."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.sumstats.duplicates import repeats_in_file
from kinlocus.io.sumstats.harmonise import (
    KEPT,
    NAMES,
    UNMATCHED,
    Alignment,
    VariantIndex,
    align,
    explain_few_matches,
    hash_names,
)
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.kernels.matching import ALLELES_DIFFER, FLIPPED, NOT_FOUND
from kinlocus.parallel import ordered_map

logger = logging.getLogger(__name__)

NEW = "in no earlier file"
_EARLIER = "the files before it"
_TOO_FEW_SHARED, _FEW_SHARED = 0.05, 0.5
_ROWS_AT_ONCE = 1 << 17
_IDENTITY = ("line", "place", *NAMES)


@dataclass(frozen=True)
class Joined:
    rows: pl.DataFrame
    """The file's usable rows, without their names."""
    variants: np.ndarray
    """Each row's variant in the union, or -1. No variant has two rows."""
    signs: np.ndarray
    """-1 where the row's effect allele is the union's other one."""
    counts: dict[str, int]
    """Every row of the file, by what became of it."""


class VariantUnion:
    """A variant keeps its number, and the alleles and the frequency of the first file that has it."""

    def __init__(self, build: str | None) -> None:
        self.build = build
        self.names = pl.DataFrame(schema=dict.fromkeys(NAMES, pl.String))
        # With room to grow, since copying them for each file would take as long as matching it.
        self._keys = np.empty((4, 0), dtype=np.uint64)
        self._dosage: np.ndarray | None = None
        self._index: VariantIndex | None = None
        self._order: np.ndarray | None = None
        self._sizes: list[int] = []
        """How many variants each file brought."""

    def __len__(self) -> int:
        return self.names.height

    @property
    def places(self) -> np.ndarray:
        return self._keys[-1, : len(self)].view(np.int64)

    def genome_order(self) -> np.ndarray | None:
        """The variants by place, or None if they are in that order."""
        return None if (self.places[1:] >= self.places[:-1]).all() else np.argsort(self.places, kind="stable")

    def add(
        self, file: SumstatsFile, extras: Collection[str], narrow: Callable[[pl.DataFrame], pl.DataFrame], threads: int
    ) -> Joined:
        """`narrow` may filter a batch and drop its numbers, except `z` and `frequency`."""
        index, named = self._current_index(), []
        lacks_name = (self.places == 0) | ~_is_rsid(self.names["id"])
        if (may_complete := lacks_name.any()) and self._order is not None:
            lacks_name = lacks_name[self._order]

        def locate(rows: pl.DataFrame) -> pl.DataFrame:
            rows = narrow(rows)
            if index is None:
                named.append(rows.select(_IDENTITY))
                return rows.drop("place", *NAMES)
            rows = index.locate(rows)
            variants = rows["variant"].to_numpy()
            wanted = (variants < 0) | lacks_name[np.maximum(variants, 0)] if may_complete else variants < 0
            named.append(rows.select(_IDENTITY).filter(wanted))
            return rows.drop("place", *NAMES).with_columns(is_named=wanted)

        read = file.read(extras=extras, narrow=locate, threads=threads)
        identities = pl.concat(sorted(named, key=lambda part: part["line"].first() or 0))
        rows, counts = read.rows, Counter(read.dropped_counts())
        variants, signs = np.full(rows.height, -1, dtype=np.int32), np.ones(rows.height, dtype=np.int8)
        fresh: np.ndarray | slice = slice(None)
        if index is not None:
            found = self._align(rows, index, file)
            self._check_shared(file, identities, found.counts, rows.height)
            variants[found.rows] = found.variants if self._order is None else self._order[found.variants]
            signs[found.rows] = found.signs
            if found.in_same_build:
                self.build = self.build or file.build
            elif found.in_same_build is False:
                message = "%s is on another genome build than %s, so it is matched by ID and its positions are unused."
                logger.warning(message, file.name, _EARLIER)
                identities = identities.with_columns(place=pl.lit(0, pl.Int64))
            at = np.flatnonzero(rows["is_named"].to_numpy())
            self._complete(variants[at], identities)
            is_new = np.isin(rows["variant"].gather(at).to_numpy(), (NOT_FOUND, ALLELES_DIFFER))
            fresh, identities = at[is_new], identities.filter(is_new)
            counts += Counter(found.counts)
            counts -= Counter({UNMATCHED[code]: rows["variant"].eq(code).sum() for code in (NOT_FOUND, ALLELES_DIFFER)})
        elif self.build is None:
            self.build = file.build
        variants[fresh] = self._append(identities.hstack(rows.select("z", "frequency")[fresh]), counts, threads)
        return Joined(rows, variants, signs, dict(counts.most_common()))

    def finish(self) -> None:
        """Frees what only `add` needs."""
        self._index = self._order = self._dosage = None
        self._keys = self._keys[-1:, : len(self)].copy()

    def _current_index(self) -> VariantIndex | None:
        if self._index is None and len(self):
            order = self._order = self.genome_order()
            rows = slice(len(self)) if order is None else order
            keys = self._keys[:, rows] if order is None else self._keys.take(order, axis=1)
            dosage = None if self._dosage is None else self._dosage[rows]
            self._index = VariantIndex(keys[:3], keys[3].view(np.int64), dosage)
        return self._index

    def _align(self, rows: pl.DataFrame, index: VariantIndex, file: SumstatsFile) -> Alignment:
        """The variants that each earlier file brought are on its strand, so they form a group."""
        group = "origin" if len(self._sizes) > 1 and (rows["flags"].to_numpy() & FLIPPED).any() else None
        if group:
            origins = np.repeat(np.arange(len(self._sizes), dtype=np.int16), self._sizes)
            origins = origins if self._order is None else origins[self._order]
            rows = rows.with_columns(origin=origins.take(rows["variant"].to_numpy(), mode="clip"))
        return align(
            rows, index, file.name, value="z", group=group, builds=(file.build, self.build), reference=_EARLIER
        )

    def _check_shared(self, file: SumstatsFile, examples: pl.DataFrame, counts: dict[str, int], rows: int) -> None:
        shared, most = sum(counts.get(label, 0) for label in KEPT.values()), min(rows, len(self))
        finding = f"{file.name} shares only {shared:,} of its {rows:,} variants with {_EARLIER}."
        if shared <= _TOO_FEW_SHARED * most:
            known = self.names.with_columns(place=self.places).gather_every(len(self) // 1000 + 1)
            raise InputError(f"{finding} {explain_few_matches(examples.head(1000), known, counts, _EARLIER)}")
        if shared < _FEW_SHARED * most:
            logger.warning("%s Check that they have one genome build, and the same kind of IDs.", finding)

    def _complete(self, variants: np.ndarray, identities: pl.DataFrame) -> None:
        """A later file may give the position or the rsID that a variant lacks."""
        identities, variants = identities.filter(variants >= 0), variants[variants >= 0]
        places = identities["place"].to_numpy()
        if (placed := (self.places[variants] == 0) & (places > 0)).any():
            self.places[variants[placed]], self._index = places[placed], None
        if (renamed := _is_rsid(identities["id"])).any():
            renamed = renamed & ~_is_rsid(self.names["id"])[variants]
            better, variants = identities.filter(renamed), variants[renamed]
            self.names = self.names.with_columns(self.names["id"].scatter(variants, better["id"]))
            self._keys[0, variants], self._index = hash_names(better)[0], None

    def _append(self, rows: pl.DataFrame, counts: Counter[str], threads: int) -> np.ndarray:
        """The rows' new numbers; -1 for those that repeat or contradict each other."""
        repeats, reasons = repeats_in_file(rows)
        kept = np.ones(rows.height, dtype=bool)
        kept[repeats] = reasons.is_null().to_numpy()
        counts.update(reasons.drop_nulls())
        numbers = np.where(kept, np.cumsum(kept, dtype=np.int32) + (len(self) - 1), -1)
        if (rows := rows if kept.all() else rows.filter(kept)).height:
            counts[NEW] = rows.height
            self._extend(rows, threads)
        return numbers

    def _extend(self, rows: pl.DataFrame, threads: int) -> None:
        start, end, self._index = len(self), len(self) + rows.height, None
        self._sizes.append(rows.height)
        if end > self._keys.shape[1]:
            self._keys, earlier = np.empty((4, end * 3 // 2), dtype=np.uint64), self._keys
            self._keys[:, :start] = earlier[:, :start]
        if rows["frequency"].count() or self._dosage is not None:
            known = np.full(start, np.nan, np.float32) if self._dosage is None else self._dosage
            self._dosage = np.concatenate([known, (2 * rows["frequency"].cast(pl.Float32)).to_numpy()])

        def fill(first: int) -> None:
            part = rows.slice(first, _ROWS_AT_ONCE)
            at = slice(start + first, start + first + part.height)
            self._keys[:3, at], self._keys[3, at] = hash_names(part), part["place"].to_numpy()

        list(ordered_map(fill, range(0, rows.height, _ROWS_AT_ONCE), threads))
        self.names = pl.concat([self.names, rows.select(NAMES)])


def _is_rsid(ids: pl.Series) -> np.ndarray:
    return ids.str.starts_with("rs").fill_null(False).to_numpy()
