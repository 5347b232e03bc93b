"""From columns of text to a matrix of covariates that a model can be fitted with."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.people import examples
from kinlocus.io.tables import Table
from kinlocus.io.traits import label_keys, mostly_numbers

logger = logging.getLogger(__name__)

MOST_CATEGORIES = 250
ALONE = -1
"""The group code of somebody who is a group of their own."""
_REDUNDANT = 1e-9
"""A column is redundant if earlier ones leave less than this share of its variance unexplained."""
_NEARLY_REDUNDANT = 1e-3
_SEX_COLUMNS = ("sex", "gender")


@dataclass(frozen=True)
class Covariate:
    name: str
    values: np.ndarray
    """Floats: the value, or the index of the category. NaN where missing."""
    categories: list[str] | None = None
    allele: str | None = None
    """For a variant, the allele whose copies it counts."""

    def label(self, value: float) -> str:
        return f"{value:.6g}" if self.categories is None else self.categories[int(value)]


def read_covariate(table: Table, *, categorical: bool) -> Covariate:
    """The covariate in a table of one column, which is null where missing."""
    column = table.columns[0]
    cells = table.raw(column)
    if not cells.count():
        raise InputError(f"{table.name}, column {column} has no values. Leave it out of --covar-name.")
    # A third code for sex, such as plink's 0 for unknown, lies neither between the other two nor beyond them.
    categorical |= column.lower() in _SEX_COLUMNS and table.numbers(column, strict=False).drop_nulls().n_unique() == 3
    if not categorical and mostly_numbers(cells):
        try:
            return Covariate(column, table.numbers(column).to_numpy())
        except InputError as error:
            raise InputError(f"{error} If the numbers are labels, give --categorical {column}.") from None
    numbers = table.numbers(column, strict=False)
    keys = numbers if numbers.count() == cells.count() else label_keys(cells)
    categories = pl.DataFrame({"key": keys, "label": cells}).drop_nulls().sort("key", "label")
    labels = categories.unique("key", keep="first", maintain_order=True)["label"].to_list()
    if len(labels) > min(MOST_CATEGORIES, max(cells.count() // 2, 2)):
        raise InputError(
            f"{table.name}, column {column} has {len(labels):,} different labels ({examples(labels)}), too many for a "
            "categorical covariate. If it holds numbers, remove the text from them; if not, leave it out of "
            "--covar-name."
        )
    return Covariate(column, keys.rank("dense").cast(pl.Float64).to_numpy() - 1, labels)


def group_codes(labels: pl.Series, *, is_family: bool) -> np.ndarray:
    """A number for each label of a random intercept, NaN where missing. As in plink, family 0 is no family."""
    codes = labels.str.normalize("NFC").rank("dense").cast(pl.Float64).to_numpy().copy()
    if is_family:
        codes[(labels == "0").fill_null(False).to_numpy()] = ALONE
    return codes


def _standardised(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def _main_columns(weights: np.ndarray, names: Sequence[str]) -> str:
    sizes = np.abs(weights)
    return examples([name for name, size in zip(names, sizes, strict=True) if size > 0.05 * sizes.max()], 6)


def independent_columns(matrix: np.ndarray, names: Sequence[str], trait: str) -> list[int]:
    """Those that do not follow from earlier ones and an intercept."""
    scaled = _standardised(matrix)
    correlation = scaled.T @ scaled
    kept: list[int] = []
    for index, name in enumerate(names):
        weights = np.linalg.solve(correlation[np.ix_(kept, kept)], correlation[kept, index])
        unexplained = 1 - weights @ correlation[kept, index]
        if unexplained < _NEARLY_REDUNDANT:
            others = _main_columns(weights, [names[other] for other in kept])
            if unexplained < _REDUNDANT:
                logger.warning("%s: covariate %s follows exactly from %s, and is dropped.", trait, name, others)
                continue
            logger.warning(
                "%s: covariate %s nearly follows from %s, so their own effects are poorly known.", trait, name, others
            )
        kept.append(index)
    return kept


def check_separation(names: Sequence[str], matrix: np.ndarray, values: np.ndarray, levels: int, trait: str) -> None:
    """Refuse covariates that leave nothing of the trait to explain, and name those that fix it for some people.

    `levels` is 0 for a quantitative trait.
    """
    if not names:
        return
    scaled, target = _standardised(matrix), _standardised(values.astype(float))
    weights = np.linalg.solve(scaled.T @ scaled, scaled.T @ target)
    fitted = scaled @ weights
    culprits = _main_columns(weights, names) if np.sum((target - fitted) ** 2) < _REDUNDANT else None
    if levels:
        gaps = _gaps_between_levels(np.column_stack([matrix, fitted]), values, levels)
        separating = [name for name, gap in zip(names, gaps.T, strict=False) if np.all(gap > 0)]
        if separating or np.all(gaps[:, -1] > 0):
            culprits = separating[0] if separating else _main_columns(weights, names)
    if culprits:
        raise InputError(
            f"{trait} is predicted perfectly by the covariate {culprits}, which leaves nothing for a variant to "
            "explain. Leave it out of --covar-name."
        )
    if levels:
        for name, gap in zip(names, gaps.T, strict=False):
            if np.any(gap >= 0):
                logger.warning(
                    "%s: covariate %s separates some of the trait's levels, so only the prior limits its effect.",
                    *(trait, name),
                )


def _gaps_between_levels(matrix: np.ndarray, values: np.ndarray, levels: int) -> np.ndarray:
    """[cuts, columns]: how far the people below each cut lie from those above it. Negative where they overlap."""
    lows = np.array([matrix[values == level].min(axis=0) for level in range(levels)])
    highs = np.array([matrix[values == level].max(axis=0) for level in range(levels)])
    return np.array(
        [
            np.maximum(lows[cut:].min(0) - highs[:cut].max(0), lows[:cut].min(0) - highs[cut:].max(0))
            for cut in range(1, levels)
        ]
    )
