"""From a batch's cells to rows that each have a z, or a reason why not."""

import math
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.sumstats.cells import Cells, null_unless
from kinlocus.io.sumstats.duplicates import CONFLICT
from kinlocus.normal_tail import neg_log10_p, size_of_z

OTHER_TEST, NO_ALLELE = "not the additive test", "no effect allele"
REASONS = pl.Enum(
    [
        OTHER_TEST,
        "no ID and no position",
        NO_ALLELE,
        "identical alleles",
        "P outside 0 to 1",
        "standard error not above 0",
        "no usable effect, standard error or P",
        "effect far larger than its P allows",
        CONFLICT,
    ]
)
"""Why a row is dropped. It gets the first that applies."""

SURELY_EXACT_P = 15.0
"""Programs put a floor under P, the highest of them at 1e-16. A smaller P may be only a bound."""

_NOTABLE_Z, _BEYOND_ROUNDING = 3.0, 1.2


def standardise(cells: Cells, *, with_p: bool) -> pl.DataFrame:
    """One row for each of the batch's, with a `reason` where it is not to be used.

    z is beta / SE, else the file's z, else that of P with beta's sign; it is infinite where only a P of 0 is given,
    and the standard error is then that of a z of 1, for the reader to scale once it has seen every row.
    Unless `with_p`, a P is read only where z needs it, since that saves a third of the casting.
    """
    ids = cells.ids()
    places = cells.places(ids)
    effect, other = (cells.alleles(quantity) for quantity in ("effect_allele", "other_allele"))
    effect, other = cells.on_forward_strand(effect, other)
    beta, error = cells.effects()
    has_bad_error = error <= 0
    beta, error = null_unless(beta, beta.is_finite()), null_unless(error, error.is_finite() & ~has_bad_error)
    z = beta / error
    if "z" in cells and z.has_nulls():
        given = cells.numbers("z", z.is_null())
        z = z.fill_null(null_unless((given.abs() * beta.sign()).zip_with(beta != 0, given), given.is_finite()))
    checked = pl.repeat(True, len(cells), eager=True) if with_p else (z.abs() > _NOTABLE_Z).fill_null(True)
    at = checked.arg_true()
    completed, logs, exceeds_p = _with_p(cells.filter(checked), beta.filter(checked), z.filter(checked))
    z = z.scatter(at, completed) if z.has_nulls() else z
    if error.has_nulls():
        implied = beta / z.sign().zip_with(z.is_infinite(), z)
        error = error.fill_null(null_unless(implied, implied.is_finite() & (implied > 0)))
    if beta.has_nulls():
        beta = beta.fill_null(z * error)
    faults: list[Any] = [
        (~cells.is_additive()).arg_true() if "test" in cells else [],
        (ids.is_null() & pl.Series(places == 0)).arg_true() if ids.has_nulls() else [],
        effect.is_null().arg_true(),
        (effect == other).arg_true(),
        at.filter(logs < 0),
        (has_bad_error & (z.is_null() | (beta == 0))).arg_true() if has_bad_error.any() else [],
        z.is_null().arg_true(),
        at.filter(exceeds_p),
    ]
    reasons = pl.Series(dtype=REASONS).clear(len(cells))
    for reason, rows in reversed(list(zip(REASONS.categories, faults, strict=False))):
        reasons = reasons.scatter(rows, reason) if len(rows) else reasons
    columns = {"line": cells.table.lines, "id": ids, "place": places, "effect_allele": effect, "other_allele": other}
    columns |= {"beta": beta, "standard_error": error, "z": z, "frequency": cells.numbers("frequency")}
    return pl.DataFrame(
        columns | {"n": cells.sample_sizes(), **({"neg_log10_p": logs} if with_p else {}), "reason": reasons}
    )


def z_from_p(rows: pl.DataFrame) -> np.ndarray:
    """The z that P implies, with the effect's sign, as LDSC and METAL take it.

    A tiny P yields to beta / SE if it looks like a program's floor: rows share it, or it falls far short.
    """
    z, logs = rows["z"].to_numpy(), rows["neg_log10_p"].to_numpy()
    sizes = size_of_z(logs)
    if len(tiny := np.flatnonzero(logs >= SURELY_EXACT_P)):
        is_least = logs[tiny] == logs[tiny].max()
        floored = tiny[(is_least & (is_least.sum() > 1)) | (np.abs(z[tiny]) > _BEYOND_ROUNDING * sizes[tiny])]
        sizes[floored] = np.maximum(sizes[floored], np.abs(z[floored]))
    return np.where(z < 0, -sizes, sizes)


def _with_p(cells: Cells, beta: pl.Series, z: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """z and -log10 P, each completed from the other, and whether z is far beyond the most that its P allows."""
    logs = cells.neg_log10_p()
    exceeds_p = (logs < SURELY_EXACT_P) & (z.abs() > _NOTABLE_Z + 2 * (2 * math.log(10) * logs.clip(0)).sqrt())
    if (is_unknown := z.is_null() & logs.is_null()).any():
        logs = cells.neg_log10_bounds().zip_with(is_unknown, logs)
    if len(from_p := (z.is_null() & (logs >= 0) & beta.is_not_null()).arg_true()):
        sizes = pl.Series(size_of_z(logs.gather(from_p).to_numpy()))
        z = z.scatter(from_p, (sizes * beta.gather(from_p).sign()).fill_nan(None))
    if len(from_z := ((logs.is_null() | logs.is_infinite()) & z.is_finite()).arg_true()):
        logs = logs.scatter(from_z, neg_log10_p(z.gather(from_z).to_numpy()))
    return z, logs, exceeds_p
