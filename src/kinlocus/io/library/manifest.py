"""The table that lists the GWAS of a library, or of another command that takes many."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.run_record import DESCRIPTION_ENDING
from kinlocus.io.sumstats.sample_sizes import StatedSize
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import is_path
from kinlocus.io.tables import Table, read_table
from kinlocus.options.common import as_path
from kinlocus.options.sumstats import ColumnOptions

_COUNTS = ("n_cases", "n_controls")


@dataclass(frozen=True)
class Entry:
    trait: str
    source: Any
    """A path, or a table in memory."""
    size: StatedSize = field(default_factory=StatedSize)
    columns: Mapping[str, str] = field(default_factory=dict)
    """The names of its file's columns, by quantity."""
    description: Mapping[str, Any] = field(default_factory=dict)
    """What the manifest says about it."""

    @property
    def files(self) -> list[Path]:
        """Those of its table and its YAML that exist."""
        paths = [Path(f"{self.source}{ending}") for ending in ("", DESCRIPTION_ENDING)] if is_path(self.source) else []
        return [path for path in paths if path.is_file()]


def names_tables(source: Any) -> bool:
    """Whether it maps names to whole tables, and not to the columns of one."""
    return isinstance(source, Mapping) and bool(source) and all(map(_is_table, source.values()))


def _is_table(source: Any) -> bool:
    return isinstance(source, Mapping | pl.LazyFrame) or hasattr(source, "columns")


def read_manifest(source: Any) -> list[Entry]:
    """From a table, or a mapping of each trait to its GWAS.

    A relative path is taken from the manifest's folder if the file is there, else from the working folder.
    """
    if isinstance(source, Mapping) and source and all(is_path(one) or _is_table(one) for one in source.values()):
        return [Entry(str(trait), as_path(gwas)) for trait, gwas in source.items()]
    table = read_table(source, expected=["trait", "path"], name="The manifest")
    if not len(table):
        raise InputError(f"{table.name} lists no traits.")
    for column in ("trait", "path"):
        if table.raw(column).has_nulls():
            raise table.error(column, table.raw(column).is_null().arg_true()[0], "is empty. Fill it in.")
    if len(repeats := (~table.raw("trait").is_first_distinct()).arg_true()):
        raise table.error("trait", repeats[0], "is listed twice. Give each trait its own ID.")
    sizes = pl.DataFrame({name: _sizes(table, name) for name in ("n", *_COUNTS)})
    options = {option.name for option in fields(ColumnOptions)}
    further = {column_key(name): table.text(name) for name in table.frame.columns if table.raw(name).count()}
    for name in (*options, *_COUNTS, "samp_prev", "pop_prev"):
        if (heading := table.find(name)) and column_key(heading) in further:
            further[name] = further.pop(column_key(heading))  # from a heading such as `N Cases`
    entries = []
    for row, (trait, name) in enumerate(zip(table.raw("trait"), table.raw("path"), strict=True)):
        path, size = as_path(name), StatedSize(*sizes.row(row))
        if is_path(source) and (Path(source).parent / path).exists():
            path = Path(source).parent / path
        cells = {key: values[row] for key, values in further.items()}
        columns = {key.removesuffix("_column"): cells[key] for key in options & cells.keys() if cells[key]}
        description = {key: cell for key, cell in cells.items() if key not in options} | {"n": size.n}
        entries.append(Entry(trait, path, size, columns, description))
    return entries


def _sizes(table: Table, column: str) -> pl.Series:
    if not table.find(column):
        return pl.Series(dtype=pl.Float64).clear(len(table))
    sizes = table.numbers(column)
    if len(doubtful := table.raw(column).str.contains(r"^[1-9]\d{0,2}\.\d{3}$").arg_true()):
        raise table.error(column, doubtful[0], "may have a thousands separator. Write a whole number without one.")
    # Lists of a biobank's traits count 0 cases and controls for a quantitative one.
    if len(wrong := ((sizes < 0) if column in _COUNTS else (sizes <= 0)).arg_true()):
        raise table.error(column, wrong[0], "is not a sample size. Correct it, or write NA.")
    return sizes.replace(0, None)
