"""Missing values among traits and covariates: the table's own marks, the user's codes, and plink's -9."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from kinlocus.io.tables import Table


@dataclass(frozen=True)
class MissingRule:
    codes: Sequence[str] = ()
    minus_nine: str | None = None
    """"missing", "value", or None to stop where it could be either."""

    def apply(self, table: Table, column: str) -> Table:
        """The table with this column alone, null wherever a value is missing."""
        cells, numbers = table.text(column), table.numbers(column, strict=False)
        codes = pl.Series(list(self.codes), dtype=pl.String).str.to_lowercase()
        coded_numbers = codes.cast(pl.Float64, strict=False).drop_nulls()
        missing = cells.str.to_lowercase().is_in(codes.implode()) | numbers.is_in(coded_numbers.implode())
        missing = missing.fill_null(False)
        nines = (numbers == -9).fill_null(False) & ~missing
        if self.minus_nine is None and nines.any() and _reaches_minus_nine(numbers.filter(~nines & ~missing)):
            raise table.error(
                column,
                nines.arg_true()[0],
                "may be plink's code for missing, or a real value like the column's other negative ones. "
                "Choose with --minus-nine missing or --minus-nine value.",
            )
        if self.minus_nine != "value":
            missing |= nines
        return replace(table, columns=[cells.name], frame=cells.set(missing, None).to_frame())


def _reaches_minus_nine(others: pl.Series) -> bool:
    values = others.drop_nulls().to_numpy()
    return bool(values.size and values.min() < 0 and values.min() - 2 * max(values.std(), 1) <= -9)
