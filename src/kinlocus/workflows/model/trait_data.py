"""One trait as a model takes it: its values, design and random intercepts."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from kinlocus.errors import InputError
from kinlocus.io.covariates import ALONE
from kinlocus.io.formula import Grouping
from kinlocus.io.formula_design import Design
from kinlocus.io.traits import Trait, TraitKind

logger = logging.getLogger(__name__)

_DEGENERATE = ("a different value in every row", "one value only")


@dataclass(frozen=True)
class TraitData:
    """One trait, checked and ready for a model."""

    name: str
    kind: TraitKind
    levels: list[str]
    """The levels that somebody has, from lowest to highest. Empty if quantitative."""
    counts: list[int]
    values: np.ndarray
    """Indices into `levels` (int64), or the values of a quantitative trait (float64)."""
    people: np.ndarray
    """Each row's index into the genotype file's people, ascending. A person has a row for each visit."""
    design: Design
    basis: np.ndarray
    """Turns the coefficients of `model_covariates` into those of `covariates`."""
    groups: dict[str, np.ndarray]
    """For each random intercept, each row's level from 0."""
    losses: pl.DataFrame
    """The cohort's `losses`, then this trait's own."""
    is_normalized: bool = False
    """Whether `values` are the normal quantiles of the trait's ranks."""

    @property
    def covariates(self) -> np.ndarray:
        """float64 [rows, columns] in the user's units, of full rank together with an intercept. Built at each use."""
        return self.design.matrix()

    @property
    def covariate_names(self) -> list[str]:
        return [column.name for column in self.design.columns]

    @property
    def model_covariates(self) -> np.ndarray:
        """The columns that the priors apply to."""
        return self.covariates @ self.basis

    @property
    def person_count(self) -> int:
        return int(np.count_nonzero(np.diff(self.people))) + 1

    @property
    def facts(self) -> dict[str, Any]:
        """For run.json. `rows` and `levels` count visits."""
        return {
            "type": self.kind,
            "people": self.person_count,
            "rows": len(self.people),
            "levels": dict(zip(self.levels, self.counts, strict=True)),
            "covariates": self.covariate_names,
            "quantile_normalized": self.is_normalized,
            "random_intercepts": {name: int(levels.max()) + 1 for name, levels in self.groups.items()},
        }


def random_intercepts(trait: str, groups: dict[Grouping, np.ndarray], people: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's level of the person and of each grouping, without those that could not be estimated."""
    levels = {"person": np.unique(people, return_inverse=True)[1]} if np.any(np.diff(people) == 0) else {}
    for grouping, codes in groups.items():
        codes = np.where(codes == ALONE, -1 - people[:, None], codes)
        name, level = ":".join(grouping), np.zeros(len(people), np.int64)
        for column in codes.T:
            within = np.unique(column, return_inverse=True)[1]
            level = np.unique(level * len(people) + within, return_inverse=True)[1]
        count = level.max() + 1
        same = [
            other
            for other, theirs in levels.items()
            if theirs.max() + 1 == count == len(np.unique(theirs * count + level))
        ]
        if count in (1, len(people)):
            logger.warning("%s: %s has %s, so it gets no random intercept.", trait, name, _DEGENERATE[count == 1])
        elif not same:
            levels[name + " (column)" * (name in levels)] = level
        elif same[0] != "person" or not np.array_equal(codes[:, -1], people):
            logger.warning("%s: %s has the same groups as %s, so they share one intercept.", trait, name, same[0])
    return levels


def observed_values(name: str, trait: Trait, rows: np.ndarray, unit: str) -> tuple[np.ndarray, list[str], list[int]]:
    """Values, levels and counts among these rows."""
    values = trait.values[rows]
    if np.ptp(values) == 0:
        only = trait.levels[int(values[0])] if trait.levels else f"{values[0]:g}"
        raise InputError(f"{name} is {only} for all its {len(rows):,} {unit}. A trait needs two or more values.")
    if trait.kind == "quantitative":
        logger.info("%s: quantitative, %d %s, mean %.4g, SD %.4g.", name, len(rows), unit, values.mean(), values.std())
        return values, [], []
    present, codes, counts = np.unique(values.astype(np.int64), return_inverse=True, return_counts=True)
    levels = [trait.levels[code] for code in present]
    if unseen := [level for level in trait.levels if level not in levels]:
        logger.warning("%s: nobody has the level %s, which is left out.", name, " or ".join(unseen))
    shown = [f"{level} ({count:,} {unit})" for level, count in zip(levels, counts, strict=True)]
    if trait.kind == "binary":
        logger.info("%s: binary. The case is %s and the control is %s.", name, shown[1], shown[0])
    else:
        logger.info("%s: ordinal, %s.", name, " < ".join(shown))
    return codes.astype(np.int64), levels, counts.tolist()


def normal_quantiles(values: np.ndarray) -> np.ndarray:
    """Of (rank - 1/2) / n, as in plink2. Ties share their mean rank."""
    return ndtri((pl.Series(values).rank("average").to_numpy() - 0.5) / len(values))
