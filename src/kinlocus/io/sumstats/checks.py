"""Checks that a file's columns mean what their names say, on a sample of its rows."""

import logging

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.sumstats.cells import Cells, varies_below_zero
from kinlocus.io.sumstats.dialects import Dialect
from kinlocus.io.sumstats.rows import SURELY_EXACT_P
from kinlocus.normal_tail import size_of_z

logger = logging.getLogger(__name__)

_ENOUGH_ROWS = 8
_TOLERATED_RATIO, _UNREMARKABLE_RATIO = 2.0, 1.2  # genomic control applied to P alone stays under the first


def check_columns(cells: Cells, dialect: Dialect) -> None:
    """Raises `InputError` for columns that would give wrong results."""
    name = cells.table.name

    def values(quantity: str) -> np.ndarray:
        numbers = cells.numbers(quantity).drop_nulls().to_numpy()
        return numbers if len(numbers) >= _ENOUGH_ROWS else np.empty(0)

    def column(quantity: str) -> str:
        source = dialect.columns[quantity]
        return cells.table.require(source) if isinstance(source, str) else quantity

    if len(betas := values("beta")) and betas.min() > 0 and 0.8 < np.median(betas) < 1.25:
        raise InputError(
            f"{name}, column {column('beta')}: all values are positive and centre on {np.median(betas):.3g}, as odds "
            f"ratios do. If they are, add --or-column {column('beta')}."
        )
    if len(ratios := values("or")) and (ratios < 0).mean() > 0.1:
        raise InputError(
            f"{name}, column {column('or')}: {ratios.min():.3g} cannot be a ratio. If these are log odds ratios, add "
            f"--beta-column {column('or')}."
        )
    if len(p := values("p")) and ((p > 1) | (p < 0)).mean() > 0.1:
        raise InputError(
            f"{name}, column {column('p')}: {p[np.abs(p - 0.5).argmax()]:.3g} cannot be a P value. If these are "
            f"-log10 P, add --log10p-column {column('p')}."
        )
    if varies_below_zero(logs := values("log10p")) and (logs < 0).mean() > 0.1:
        raise InputError(
            f"{name}, column {column('log10p')}: {logs.min():.3g} cannot be -log10 P, and no effect is negative. "
            "If the signs belong to the effects, move them there."
        )
    if not len(betas) + len(ratios) and len(z := values("z")) > 40 and z.min() >= 0 and np.median(z) < 2:
        raise InputError(f"{name}, column {column('z')}: no z is negative. Name a column of signed effects.")
    _check_agreement(cells)


def check_directions(cells: Cells) -> None:
    """For unsigned effects. A column of signs beside them holds their direction, or is left from other alleles."""
    signs = cells.directions()
    if (signs < 0).any() and signs.count() > cells.text("direction").count() / 2:
        column = cells.table.columns[0]
        raise InputError(
            f"{cells.table.name}: no effect is negative, but the column {column} has minus signs. If they are the "
            f"effects', add --direction-column {column}. If each effect allele is the raising one, remove that column."
        )


def _check_agreement(cells: Cells) -> None:
    beta, error = cells.effects()
    from_effects = (beta / error).fill_null(cells.numbers("z")).abs().to_numpy()
    logs = cells.neg_log10_p().to_numpy()
    comparable = np.isfinite(from_effects) & (logs > 0) & (logs < SURELY_EXACT_P)
    from_effects, from_p = from_effects[comparable], size_of_z(logs[comparable])
    telling = np.maximum(from_effects, from_p) > 1
    if telling.sum() < _ENOUGH_ROWS:
        return
    ratio = float(np.median(from_effects[telling] / from_p[telling]))
    finding = f"{cells.table.name}: beta / SE is typically {ratio:.3g} times the z that P implies."
    if not 1 / _TOLERATED_RATIO < ratio < _TOLERATED_RATIO:
        raise InputError(
            f"{finding} Check that the effect is not an odds ratio (--or-column), that the SE is that of its log "
            "(--se-column), and that P is not a logarithm (--log10p-column)."
        )
    if not 1 / _UNREMARKABLE_RATIO < ratio < _UNREMARKABLE_RATIO:
        logger.warning("%s Tests use beta / SE, so they miss any correction that was applied to P alone.", finding)
    elif (strays := int((np.abs(from_effects - from_p) > 1 + 0.25 * from_p).sum())) > 0.02 * len(from_p):
        message = "%s: P disagrees with beta / SE in %d of %d rows checked. Tests use beta / SE."
        logger.warning(message, cells.table.name, strays, len(from_p))
