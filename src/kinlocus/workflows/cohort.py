"""The people of an analysis, with their traits and covariates."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.covariates import Covariate, check_separation, design_matrix
from kinlocus.io.people import examples, select_people
from kinlocus.io.phenotypes import read_phenotypes
from kinlocus.io.traits import Trait, TraitKind
from kinlocus.options.phenotypes import PhenotypeOptions

logger = logging.getLogger(__name__)

FEWEST_PEOPLE = 10


class Step(NamedTuple):
    step: str
    lost: int
    remaining: int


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
    """Ascending indices into the genotype file's people."""
    covariate_names: list[str]
    covariates: np.ndarray
    """float64 [people, columns] in the user's units, of full rank together with an intercept."""
    losses: pl.DataFrame
    """The cohort's `losses`, then this trait's own."""


@dataclass(frozen=True)
class Cohort:
    ids: pl.Series
    """The IID of each person in the genotype file."""
    selected: np.ndarray
    """The people left by --keep and --remove, whatever their phenotypes."""
    people: np.ndarray
    """Those of them who are in every file so far."""
    traits: dict[str, Trait | InputError]
    covariates: list[Covariate]
    steps: tuple[Step, ...]
    files: pl.DataFrame
    """`file`, `people` and `not_genotyped` for each table that was read."""

    @property
    def trait_names(self) -> list[str]:
        return list(self.traits)

    @property
    def losses(self) -> pl.DataFrame:
        """`step`, `lost` and `remaining`, starting from the genotyped people."""
        return pl.DataFrame(self.steps, schema=list(Step._fields), orient="row")

    def restricted(self, indices: np.ndarray, reason: str) -> "Cohort":
        """Without the people who are not among `indices`. The reason reads like "Not in the kinship matrix"."""
        stays = np.isin(self.people, indices)
        lost = self.people[~stays]
        if len(lost):
            logger.info("%s: %d people lost (%s), %d left.", reason, len(lost), examples(self.ids[lost]), stays.sum())
        return replace(self, people=self.people[stays], steps=(*self.steps, Step(reason, len(lost), int(stays.sum()))))

    def with_covariates(self, names: Sequence[str], matrix: np.ndarray) -> "Cohort":
        """With more covariates, from a matrix with a row for each person in the file and NaN where unknown."""
        columns = np.asarray(matrix, dtype=np.float64).reshape(len(self.ids), len(names)).T
        return replace(self, covariates=[*self.covariates, *map(Covariate, names, columns)])

    def analysis(self, name: str) -> TraitData:
        """The trait for the people who have it and every covariate. Raises `InputError` if it cannot be analysed."""
        trait = self.traits[name]
        if isinstance(trait, InputError):
            raise trait
        covariates = [covariate for covariate in self.covariates if covariate.name != name]
        if len(covariates) < len(self.covariates):
            logger.warning("%s is the trait, and so is not used as its own covariate.", name)
        cohort = self.restricted(np.flatnonzero(~np.isnan(trait.values)), f"No value of {name}")
        for covariate in covariates:
            if np.isnan(covariate.values[cohort.people]).any():
                reason = f"With {name} but no value of {covariate.name}"
                cohort = cohort.restricted(np.flatnonzero(~np.isnan(covariate.values)), reason)
        cohort._require_people(name, FEWEST_PEOPLE)

        people = cohort.people
        values, levels, counts = _observed(name, trait, people)
        names, matrix = design_matrix(covariates, people, name)
        cohort._require_people(name, len(names) + len(levels) + 5)
        check_separation(names, matrix, values, len(levels), name)
        return TraitData(name, trait.kind, levels, counts, values, people, names, matrix, cohort.losses)

    def _require_people(self, trait: str, fewest: int) -> None:
        if len(self.people) < fewest:
            losses = "; ".join(f"{step.step}: {step.lost:,}" for step in self.steps if step.lost) or "none"
            raise InputError(
                f"{trait} has {len(self.people)} people with genotypes and every covariate, and its model needs at "
                f"least {fewest}. People lost: {losses}. Check the IDs, or use fewer covariates."
            )


def _observed(name: str, trait: Trait, people: np.ndarray) -> tuple[np.ndarray, list[str], list[int]]:
    """Values, levels and counts among these people."""
    values = trait.values[people]
    if np.ptp(values) == 0:
        only = trait.levels[int(values[0])] if trait.levels else f"{values[0]:g}"
        raise InputError(f"{name} is {only} for all its {len(people):,} people. A trait needs two or more values.")
    if trait.kind == "quantitative":
        logger.info("%s: quantitative, %d people, mean %.4g, SD %.4g.", name, len(people), values.mean(), values.std())
        return values, [], []
    present, codes, counts = np.unique(values.astype(np.int64), return_inverse=True, return_counts=True)
    levels = [trait.levels[code] for code in present]
    if unseen := [level for level in trait.levels if level not in levels]:
        logger.warning("%s: nobody has the level %s, which is left out.", name, " or ".join(unseen))
    shown = [f"{level} ({count:,} people)" for level, count in zip(levels, counts, strict=True)]
    if trait.kind == "binary":
        logger.info("%s: binary. The case is %s and the control is %s.", name, shown[1], shown[0])
    else:
        logger.info("%s: ordinal, %s.", name, " < ".join(shown))
    return codes.astype(np.int64), levels, counts.tolist()


def load_cohort(
    options: PhenotypeOptions,
    people: pl.DataFrame,
    keep: Any = None,
    remove: Any = None,
    *,
    genotype_paths: Sequence[Path] = (),
) -> Cohort:
    """Join the traits and covariates to a genotype file's people.

    Without --pheno the traits come from the .fam or .psam among `genotype_paths`. A trait that cannot be read raises
    only in `Cohort.analysis`, unless no trait can.
    """
    selected = select_people(people, keep, remove)
    phenotypes = read_phenotypes(options, people, genotype_paths)
    files = []
    for table in phenotypes.tables:
        strangers = table.iid.filter(table.matches < 0)
        files.append({"file": table.table.name, "people": len(table.iid), "not_genotyped": len(strangers)})
        lost = f", of whom {len(strangers):,} are not genotyped ({examples(strangers)})" if len(strangers) else ""
        logger.info("%s: %d people%s.", table.table.name, len(table.iid), lost)

    start = (Step("Genotyped", 0, people.height),)
    everyone = np.arange(people.height)
    cohort = Cohort(
        people["iid"], selected, everyone, phenotypes.traits, phenotypes.covariates, start, pl.DataFrame(files)
    )
    if keep is not None or remove is not None:
        cohort = cohort.restricted(selected, "Left out by --keep or --remove")
    for table in phenotypes.tables:
        cohort = cohort.restricted(table.matches, f"Not in {table.table.name}")
    return cohort
