"""Rows about the same variant: exact copies collapse, and conflicts are dropped."""

import numpy as np
import polars as pl

COPY, CONFLICT = "copy of another row", "conflicting duplicate"


def repeated_rows(keys: np.ndarray) -> np.ndarray:
    """The rows whose key is not unique. Quick where there are few."""
    if (keys[1:] > keys[:-1]).all():
        return np.empty(0, dtype=np.int64)
    ordered = np.sort(keys)
    repeated = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    return pl.Series(keys).is_in(repeated.implode()).arg_true().to_numpy().astype(np.int64)


def judge_repeats(rows: pl.DataFrame) -> pl.Series:
    """For rows with a `key`, a `value` for one and the same allele, and a `rank`: why each is dropped, or null.

    Only a key's rows of the highest rank count. The first of them is kept if they all agree.
    """
    best = pl.col("rank") == pl.col("rank").max().over("key")
    values = pl.when(best).then("value")
    spread = (values.max() - values.min()).over("key")
    return rows.select(
        pl.when(~best)
        .then(pl.lit("another row matches the variant more exactly"))
        .when(spread > 1e-9 * pl.col("value").abs())
        .then(pl.lit(CONFLICT))
        .when(~pl.struct("key", "rank").is_first_distinct())
        .then(pl.lit(COPY))
        .alias("reason")
    ).to_series()
