"""Keeps users' text from running as a formula when a table is opened in a spreadsheet."""

import re

import polars as pl

_STARTS_LIKE_FORMULA = r"^\s*[=+\-@]"
_NUMBER_OR_SIGNS = r"^(?:[+\-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+\-]?\d+)?|[+\-]inf|[+\-/]+)$"
_CALLS_OUT = r"[=(|!]"
_ID_COLUMN = re.compile(r"#?(f|i|rs|.*_)?id\d?", re.IGNORECASE)


def keep_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before cells and headers that a spreadsheet would evaluate.

    Numbers and bare signs (the allele `-`, the level `++`) stay as they are. So do IDs, which other programs must
    match, unless they hold `=` or could call a function or a program.
    """
    text_columns = [name for name, kind in frame.schema.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
    guarded = frame.with_columns(
        _guard(frame[name].cast(pl.String), is_id=bool(_ID_COLUMN.fullmatch(name))) for name in text_columns
    )
    guarded.columns = _guard(pl.Series(frame.columns, dtype=pl.String), is_id=False).to_list()
    return guarded


def _guard(cells: pl.Series, *, is_id: bool) -> pl.Series:
    risky = cells.str.contains(_STARTS_LIKE_FORMULA)
    if not risky.any():
        return cells
    risky &= cells.str.contains(_CALLS_OUT) if is_id else ~cells.str.contains(_NUMBER_OR_SIGNS)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).alias(cells.name)
