"""Writes a stream of result frames as GWAS-SSF.

Worker threads call `encode`, which does nearly all the work. One thread calls `append` and then `finish`.

A frame has the columns of `rows.LEADING_COLUMNS`, then any others, and perhaps `reason`, which is not null for a
variant that was skipped. Every frame of a table has the same columns.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.ssf.bgzf import Piece, make_pieces
from kinlocus.io.ssf.metadata import SsfMetadata
from kinlocus.io.ssf.reading import Schema, as_result_table, convert_to_parquet, read_results
from kinlocus.io.ssf.rows import LEADING_COLUMNS, LOGGED, Rows, chromosome_numbers, split_rows
from kinlocus.io.ssf.sorted_file import SortedFile
from kinlocus.io.ssf.tabix import build_index
from kinlocus.kernels import text

_MANDATORY_NUMBERS = ("beta", "standard_error", "effect_allele_frequency", "log10_p_value")


@dataclass(frozen=True)
class Encoded:
    results: Rows
    skipped: Rows
    skipped_counts: dict[str, int]
    result_pieces: list[Piece] = field(default_factory=list)
    skipped_pieces: list[Piece] = field(default_factory=list)


@dataclass(frozen=True)
class SsfOutput:
    """A finished table. Its rows are read on first use."""

    path: Path | None
    count: int
    """Rows in the GWAS-SSF table."""
    skipped_counts: dict[str, int]
    """Rows in the second table, by reason."""
    _load_results: Callable[[], pl.DataFrame] = field(repr=False)
    _load_skipped: Callable[[], pl.DataFrame] = field(repr=False)

    @cached_property
    def results(self) -> pl.DataFrame:
        return self._load_results()

    @cached_property
    def skipped(self) -> pl.DataFrame:
        return self._load_skipped()


class SsfCollector:
    """Keeps the tables in memory, for a run without a folder.

    With `rsids`, the column `rsid` repeats each `id` that is one. `may_be_missing` names mandatory numeric columns
    that the source does not have, so that their absence does not send every row to the second table.
    """

    def __init__(self, *, rsids: bool = True, may_be_missing: Collection[str] = ()) -> None:
        self._split = partial(split_rows, rsids=rsids, may_be_missing=may_be_missing)
        self._count = 0
        self._skipped_counts: Counter[str] = Counter()
        self._schema: pl.Schema | None = None
        self._kept: list[Encoded] = []

    def encode(self, frame: pl.DataFrame) -> Encoded:
        results, skipped = self._split(frame)
        counts = skipped.frame["reason"].value_counts().iter_rows() if len(skipped.keys) else ()
        return Encoded(results, skipped, dict(counts))

    def append(self, encoded: Encoded) -> None:
        schema = encoded.results.frame.schema
        if self._schema not in (None, schema):
            raise ValueError(f"The columns changed from {self._schema} to {schema}")
        self._store(encoded)
        self._schema = schema
        self._count += len(encoded.results.keys)
        self._skipped_counts.update(encoded.skipped_counts)

    def finish(self) -> SsfOutput:
        if self._schema is None:
            self.append(self.encode(pl.DataFrame(schema=LEADING_COLUMNS)))
        path, load_results, load_skipped = self._complete()
        return SsfOutput(path, self._count, dict(self._skipped_counts.most_common()), load_results, load_skipped)

    def _store(self, encoded: Encoded) -> None:
        self._kept.append(encoded)

    def _complete(self) -> tuple[Path | None, Callable[[], pl.DataFrame], Callable[[], pl.DataFrame]]:
        results, skipped = [kept.results for kept in self._kept], [kept.skipped for kept in self._kept]
        return None, partial(_join, results), partial(_join, skipped)


class SsfWriter(SsfCollector):
    """Writes NAME.tsv.gz with its index and its YAML, NAME.skipped.tsv.gz and, on request, NAME.parquet."""

    def __init__(
        self, run: RunFolder, name: str, metadata: SsfMetadata, *, parquet: bool = False, **row_rules: Any
    ) -> None:
        super().__init__(**row_rules)
        self._run = run
        self._metadata = metadata
        self._is_complete = True
        stem = safe_file_name(name)
        suffixes = [".skipped.tsv.gz", ".tsv.gz-meta.yaml", *([".parquet"] if parquet else []), ".tsv.gz"]
        self._paths = {suffix: run.stage(stem + suffix) for suffix in suffixes}

    def encode(self, frame: pl.DataFrame) -> Encoded:
        split = super().encode(frame)
        return Encoded(
            split.results, split.skipped, split.skipped_counts, _pieces(split.results), _pieces(split.skipped)
        )

    def _store(self, encoded: Encoded) -> None:
        if self._schema is None:
            self._results = SortedFile(self._paths[".tsv.gz"], _header(encoded.results), _written_numbers)
            self._skipped = SortedFile(self._paths[".skipped.tsv.gz"], _header(encoded.skipped), chromosome_numbers)
            self._skipped_schema: Schema = encoded.skipped.frame.schema
        self._results.extend(encoded.result_pieces)
        if encoded.skipped_pieces:
            self._skipped.extend(encoded.skipped_pieces)
        if self._is_complete and self._split.keywords["may_be_missing"]:
            self._is_complete = not np.isnan(encoded.results.frame.select(_MANDATORY_NUMBERS).to_numpy()).any()

    def _complete(self) -> tuple[Path | None, Callable[[], pl.DataFrame], Callable[[], pl.DataFrame]]:
        assert self._run.path is not None and self._schema is not None
        table = self._results.path
        self._results.finish()
        self._skipped.finish()
        suffix, index = build_index(self._results.pieces, self._results.bounds)
        index_path = self._run.stage(table.name + suffix)
        index_path.write_bytes(index)
        description = self._metadata.to_yaml(table.name, self._results.md5.hexdigest(), is_complete=self._is_complete)
        self._paths[".tsv.gz-meta.yaml"].write_text(description, encoding="utf-8")
        if ".parquet" in self._paths:
            convert_to_parquet(table, self._paths[".parquet"], self._schema)
        self._run.publish(index_path.name, *(path.name for path in self._paths.values()))
        folder = self._run.path.resolve()
        return (
            self._run.path / table.name,
            partial(read_results, folder / table.name, self._schema),
            partial(read_results, folder / self._skipped.path.name, self._skipped_schema),
        )


def open_writer(
    run: RunFolder,
    name: str,
    metadata: SsfMetadata,
    *,
    parquet: bool = False,
    rsids: bool = True,
    may_be_missing: Collection[str] = (),
) -> SsfCollector:
    """A writer into the run's folder, or a collector where it has none."""
    if run.path is None:
        return SsfCollector(rsids=rsids, may_be_missing=may_be_missing)
    return SsfWriter(run, name, metadata, parquet=parquet, rsids=rsids, may_be_missing=may_be_missing)


def _join(parts: list[Rows]) -> pl.DataFrame:
    joined = Rows(pl.concat(part.frame for part in parts), np.concatenate([part.keys for part in parts]))
    return as_result_table(joined.sorted().frame)


def _header(rows: Rows) -> bytes:
    return ("\t".join(LOGGED.get(name, name) for name in rows.frame.columns) + "\n").encode()


def _written_numbers(chromosomes: pl.Series) -> np.ndarray:
    return chromosomes.cast(pl.Int64).to_numpy()


def _pieces(rows: Rows) -> list[Piece]:
    if not len(rows.keys):
        return []
    columns = rows.frame.get_columns()
    kinds = np.array([_kind(column) for column in columns], np.uint8)
    texts = [column for column, kind in zip(columns, kinds, strict=True) if kind == text.TEXT]
    numbers = [column.to_numpy() for column, kind in zip(columns, kinds, strict=True) if kind != text.TEXT]
    cells = np.frombuffer(b"".join(column.str.join("").cast(pl.Binary).item() for column in texts), np.uint8)
    lengths = np.array([column.str.len_bytes().fill_null(0).to_numpy() for column in texts], np.uint32)
    return make_pieces(*text.format_rows(kinds, np.array(numbers, np.float64), cells, lengths), rows.keys)


def _kind(column: pl.Series) -> int:
    if column.name in LOGGED:
        return text.FROM_LOG10
    return {pl.String: text.TEXT, pl.Int64: text.INTEGER, pl.Float64: text.REAL}[column.dtype.base_type()]
