"""The people of an analysis, with their traits and covariates."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.covariates import Covariate, check_separation
from kinlocus.io.formula import Factor, Grouping, Term
from kinlocus.io.formula_design import build_design
from kinlocus.io.people import examples, select_people
from kinlocus.io.phenotypes import read_phenotypes
from kinlocus.io.traits import Trait
from kinlocus.options.phenotypes import PhenotypeOptions
from kinlocus.workflows.model.trait_data import TraitData, normal_quantiles, observed_values, random_intercepts

logger = logging.getLogger(__name__)

FEWEST_PEOPLE = 10


class Step(NamedTuple):
    step: str
    lost: int
    remaining: int


@dataclass(frozen=True)
class Cohort:
    ids: pl.Series
    """The IID of each person in the genotype file."""
    selected: np.ndarray
    """The people left by --keep and --remove, whatever their phenotypes."""
    person: np.ndarray
    """The person of each row of `traits`, `covariates` and `groups`."""
    rows: np.ndarray
    """Those of selected people who are in every file so far."""
    traits: dict[str, Trait | InputError]
    covariates: list[Covariate]
    terms: list[Term]
    groups: dict[Grouping, np.ndarray]
    not_found: dict[str, InputError]
    """Names in the formula that are still to be supplied through `with_covariates`."""
    steps: tuple[Step, ...]
    files: pl.DataFrame
    """`file`, `people` and `not_genotyped` for each table that was read."""
    normalizes: bool = False
    """Whether quantitative traits are replaced by normal quantiles."""

    @property
    def people(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.person[self.rows]))

    @property
    def trait_names(self) -> list[str]:
        return list(self.traits)

    @property
    def losses(self) -> pl.DataFrame:
        """`step`, `lost` and `remaining`, starting from the genotyped people."""
        return pl.DataFrame(self.steps, schema=list(Step._fields), orient="row")

    def restricted(self, indices: np.ndarray, reason: str) -> Cohort:
        """Without the people who are not among `indices`. The reason reads like "Not in the kinship matrix"."""
        return self._keeping(np.isin(self.person, indices), reason)

    def _keeping(self, flags: np.ndarray, reason: str) -> Cohort:
        """With the rows whose flag is true. Steps count people, who are lost with their last visit."""
        kept = replace(self, rows=self.rows[flags[self.rows]])
        left = kept.people
        lost = np.setdiff1d(self.people, left, assume_unique=True)
        if len(self.rows) - len(kept.rows) > len(lost):
            logger.info("%s: %d visits lost, %d left.", reason, len(self.rows) - len(kept.rows), len(kept.rows))
        if len(lost):
            logger.info("%s: %d people lost (%s), %d left.", reason, len(lost), examples(self.ids[lost]), len(left))
        return replace(kept, steps=(*self.steps, Step(reason, self.steps[-1].remaining - len(left), len(left))))

    def with_covariates(self, names: Sequence[str], matrix: np.ndarray, alleles: Sequence[str] = ()) -> Cohort:
        """With more covariates, from a matrix with a row for each person in the file and NaN where unknown.

        Variants come with their effect `alleles`.
        """
        columns = np.asarray(matrix, dtype=np.float64).reshape(len(self.ids), len(names))[self.person].T
        if taken := [covariate.name for covariate in self.covariates if covariate.name in names]:
            raise InputError(f"The covariate {taken[0]} has the name of one that is added to the model. Rename it.")
        return replace(
            self,
            covariates=[
                *self.covariates,
                *(
                    Covariate(name, values, None, allele)
                    for name, values, allele in zip_longest(names, columns, alleles)
                ),
            ],
            terms=_with_main_terms(self.terms, names),
            not_found={name: error for name, error in self.not_found.items() if name not in names},
        )

    def analysis(self, name: str) -> TraitData:
        """The trait for the rows that have it and every covariate. Raises `InputError` if it cannot be analysed."""
        trait = self.traits[name]
        for error in (trait, *self.not_found.values()):
            if isinstance(error, InputError):
                raise error
        assert isinstance(trait, Trait)
        terms = [term for term in self.terms if not any(name in factor.variables for factor in term)]
        if len(terms) < len(self.terms):
            logger.warning("%s is the trait, and so is not used as its own covariate.", name)
        covariates = [covariate for covariate in self.covariates if covariate.name != name]
        cohort = self._keeping(~np.isnan(trait.values), f"No value of {name}")
        unknown = {covariate.name: np.isnan(covariate.values) for covariate in covariates}
        unknown |= {":".join(grouping): np.isnan(codes).any(axis=1) for grouping, codes in self.groups.items()}
        for column, flags in unknown.items():
            if flags[cohort.rows].any():
                cohort = cohort._keeping(~flags, f"With {name} but no value of {column}")
        cohort._require_people(name, FEWEST_PEOPLE)

        rows, people = cohort.rows, self.person[cohort.rows]
        unit = "people" if len(rows) == len(cohort.people) else "visits"
        values, levels, counts = observed_values(name, trait, rows, unit)
        if is_normalized := self.normalizes and not levels:
            values = normal_quantiles(values)
        kept = slice(None) if len(rows) == len(self.person) else rows  # A view lets traits share the memory.
        variables = {covariate.name: replace(covariate, values=covariate.values[kept]) for covariate in covariates}
        design = build_design(terms, variables, len(rows), name)
        matrix = design.matrix()
        cohort._require_people(name, len(design.columns) + len(levels) + 5)
        check_separation([column.name for column in design.columns], matrix, values, len(levels), name)
        same_person = np.diff(people) == 0
        if same_person.any() and not np.diff(values)[same_person].any():
            raise InputError(
                f"{name} never changes between a person's visits. Keep one row for each person and drop --repeated."
            )
        groups = random_intercepts(name, {key: codes[rows] for key, codes in self.groups.items()}, people)
        return TraitData(
            name,
            trait.kind,
            levels,
            counts,
            values,
            people,
            design,
            design.basis(matrix),
            groups,
            cohort.losses,
            is_normalized,
        )

    def _require_people(self, trait: str, fewest: int) -> None:
        if len(self.people) < fewest:
            losses = "; ".join(f"{step.step}: {step.lost:,}" for step in self.steps if step.lost) or "none"
            raise InputError(
                f"{trait} has {len(self.people)} people with genotypes and every covariate, and its model needs at "
                f"least {fewest}. People lost: {losses}. Check the IDs, or use fewer covariates."
            )


def _with_main_terms(terms: list[Term], names: Sequence[str]) -> list[Term]:
    """A variable that the formula does not mention is a term by itself."""
    mentioned = {name for term in terms for factor in term for name in factor.variables}
    return [*terms, *((Factor.of(name),) for name in names if name not in mentioned)]


def _with_all_pairs(terms: list[Term]) -> list[Term]:
    present = set(map(frozenset, terms))
    pairs = combinations([term[0] for term in terms if len(term) == 1], 2)
    separate = (pair for pair in pairs if set(pair[0].variables).isdisjoint(pair[1].variables))
    return [*terms, *(pair for pair in separate if frozenset(pair) not in present)]


def load_cohort(
    options: PhenotypeOptions,
    people: pl.DataFrame,
    keep: Any = None,
    remove: Any = None,
    *,
    genotype_paths: Sequence[Path] = (),
    genotyped: bool = True,
) -> Cohort:
    """Join the traits and covariates to a genotype file's people.

    Without --pheno the traits come from the .fam or .psam among `genotype_paths`. A trait that cannot be read raises
    only in `Cohort.analysis`, unless no trait can.
    """
    selected = select_people(people, keep, remove)
    phenotypes = read_phenotypes(options, people, genotype_paths)
    files = []
    for table in phenotypes.tables:
        firsts = pl.DataFrame({"iid": table.iid, "fid": table.fid}).select(pl.struct(pl.all()).is_first_distinct())
        listed = firsts.to_series().to_numpy() if options.repeated else np.ones(len(table.iid), dtype=bool)
        strangers = table.iid.filter(listed & (table.matches < 0))
        files.append({"file": table.table.name, "people": int(listed.sum()), "not_genotyped": len(strangers)})
        lost = f", of whom {len(strangers):,} are not genotyped ({examples(strangers)})" if len(strangers) else ""
        logger.info("%s: %d people%s.", table.table.name, listed.sum(), lost)

    terms = _with_main_terms(phenotypes.terms, [covariate.name for covariate in phenotypes.covariates])
    cohort = Cohort(
        ids=people["iid"],
        selected=selected,
        person=phenotypes.person,
        rows=np.arange(len(phenotypes.person)),
        traits=phenotypes.traits,
        covariates=phenotypes.covariates,
        terms=_with_all_pairs(terms) if options.all_pairs else terms,
        groups=phenotypes.groups,
        not_found=phenotypes.not_found,
        steps=(Step("Genotyped" if genotyped else "Listed", 0, people.height),),
        files=pl.DataFrame(files),
        normalizes=options.pheno_quantile_normalize,
    )
    if options.repeated and np.all(np.diff(phenotypes.person)):
        logger.warning("--repeated is given, but nobody has a second row. Check that --id-column names the person.")
    if options.repeated:  # its rows are those of the table already
        cohort = cohort.restricted(phenotypes.person, f"Not in {phenotypes.tables[0].table.name}")
    if keep is not None or remove is not None:
        cohort = cohort.restricted(selected, "Left out by --keep or --remove")
    for table in phenotypes.tables[options.repeated :]:
        cohort = cohort.restricted(table.matches, f"Not in {table.table.name}")
    return cohort
