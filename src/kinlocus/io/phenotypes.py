"""Read the traits and covariates that the options name, for the genotyped people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.covariates import Covariate, group_codes, read_covariate
from kinlocus.io.formula import Formula, Grouping, Term, nested, parse_formula
from kinlocus.io.formula_design import with_names
from kinlocus.io.missing import MissingRule
from kinlocus.io.people import PeopleFile, PeopleTable, open_people_file, people_of_table
from kinlocus.io.phenotype_columns import default_columns, open_phenotype_files
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import declared_order, has_categories
from kinlocus.io.traits import Trait, TraitKind, read_trait, recode, takes_levels
from kinlocus.options.common import as_names
from kinlocus.options.phenotypes import PhenotypeOptions

_WAY_OUT = {
    "pheno": ", or give --repeated if the rows are visits",
    "covar": "; covariates that change between visits go in the --pheno table",
}


@dataclass(frozen=True)
class Phenotypes:
    """Every array has an entry for each row: a genotyped person, or under --repeated one of their visits."""

    person: np.ndarray
    """Each row's, in ascending order."""
    traits: dict[str, Trait | InputError]
    """A trait that cannot be read has its error instead, so that the others can go on."""
    covariates: list[Covariate]
    terms: list[Term]
    """The formula's."""
    groups: dict[Grouping, np.ndarray]
    """For each random intercept, [rows, its columns] of `group_codes`."""
    not_found: dict[str, InputError]
    """Names in the formula that no table has. They may be variants."""
    tables: list[PeopleTable]


class _Rows:
    """Brings the columns of the tables, and those of the genotype file's people, to the model's rows."""

    def __init__(self, tables: dict[str, PeopleTable], repeated: bool) -> None:
        self._tables, matches = tables, tables["pheno"].matches
        self._visits = np.argsort(matches, kind="stable")[np.sum(matches < 0) :] if repeated else None
        self.person = np.arange(tables["pheno"].people_in_file) if self._visits is None else matches[self._visits]

    def take(self, values: np.ndarray, origin: str) -> np.ndarray:
        if origin == "pheno" and self._visits is not None:
            return values[self._visits]
        return (values if origin == "genotypes" else self._tables[origin].by_person(values))[self.person]


def phenotyped_people(options: PhenotypeOptions) -> pl.DataFrame:
    """The people of --pheno, for a model without genotypes."""
    if options.pheno is None:
        raise InputError("Give a table of traits with --pheno.")
    nobody = pl.DataFrame(schema={"fid": pl.String, "iid": pl.String})
    expected = [*as_names(options.pheno_name), *as_names(options.covar_name)]
    return people_of_table(
        open_people_file(
            options.pheno, nobody, name="--pheno", expected=expected, id_column=options.id_column, stem="PHENO"
        )
    )


def read_phenotypes(options: PhenotypeOptions, people: pl.DataFrame, genotype_paths: Sequence[Path]) -> Phenotypes:
    formula = Formula() if options.formula is None else parse_formula(options.formula)
    trait_names, covariate_names, categorical, codes = map(
        as_names, (options.pheno_name, options.covar_name, options.categorical, options.missing_values)
    )
    if formula.traits and trait_names and set(map(column_key, formula.traits)) != set(map(column_key, trait_names)):
        raise InputError("--pheno-name and the part of --formula before ~ name different traits. Keep one of them.")
    trait_names = trait_names or formula.traits
    groupings = [*formula.groupings, *(grouping for name in as_names(options.random) for grouping in nested(name))]

    grouping_names = [name for grouping in groupings for name in grouping]
    files = open_phenotype_files(options, people, genotype_paths, [*trait_names, *covariate_names, *formula.variables])
    pheno, covar = files.pheno, files.covar
    if options.covar is not None and not covariate_names and options.formula is None:
        covariate_names = default_columns(covar, grouping_names)
    spelled, not_found = {}, {}
    for name in formula.variables:
        try:
            spelled[name] = files.column(name)[0]
        except InputError as error:
            not_found[name] = error
    wanted = files.covariates([*spelled.values(), *covariate_names, *categorical])
    grouped = {name: files.column(name) for name in grouping_names}
    origins = wanted | dict(grouped.values())
    traits = files.traits(trait_names, list(origins))

    tables = {"pheno": pheno.read([*traits, *(name for name in origins if origins[name] == "pheno")], people)}
    if "covar" in origins.values():
        tables["covar"] = covar.read([name for name in origins if origins[name] == "covar"], people)
    for origin, table in tables.items():
        table.check(people, repeats_are_visits=options.repeated and origin == "pheno", way_out=_WAY_OUT[origin])

    rows, missing = _Rows(tables, options.repeated), MissingRule(codes, options.minus_nine)
    labelled = files.covariates(categorical)
    covariates = []
    for name, origin in wanted.items():
        if origin == "genotypes":
            read = Covariate(name, np.array([np.nan, 0, 1])[people["sex"].to_numpy()], ["male", "female"])
        else:
            is_labels = name in labelled or has_categories((covar if origin == "covar" else pheno).file.as_given(name))
            read = read_covariate(missing.apply(tables[origin].table, name), categorical=is_labels)
        covariates.append(replace(read, values=rows.take(read.values, origin)))

    def group(name: str, origin: str) -> np.ndarray:
        if origin == "pheno" and name == pheno.iid:
            return rows.person.astype(float)
        if origin == "genotypes":
            labels = people[name].cast(pl.String).fill_null("0")
        else:
            labels = missing.apply(tables[origin].table, name).raw(name)
        return rows.take(group_codes(labels, is_family=column_key(name) == "fid"), origin)

    groups = {
        tuple(grouped[name][0] for name in grouping): np.column_stack([group(*grouped[name]) for name in grouping])
        for grouping in groupings
    }
    terms = [with_names(term, spelled) for term in formula.terms]
    read_traits = _read_traits(options, pheno, tables["pheno"], traits, missing, rows)
    return Phenotypes(rows.person, read_traits, covariates, terms, groups, not_found, list(tables.values()))


def _trait_kinds(options: PhenotypeOptions, traits: Sequence[str]) -> Sequence[TraitKind | None]:
    if options.trait_type is None:
        return [None] * len(traits)
    known = {kind: kind for kind in get_args(TraitKind)}
    words = [word.lower() for word in as_names(options.trait_type)]
    if unknown := [word for word in words if word not in known]:
        raise InputError(f"--trait-type is {unknown[0]!r}. Choose from {', '.join(known)}.")
    if len(words) not in (1, len(traits)):
        raise InputError(
            f"--trait-type has {len(words)} types for {len(traits)} traits ({', '.join(traits)}). "
            "Give one for all, or one for each."
        )
    return [known[word] for word in words] * (len(traits) // len(words))


def _read_traits(
    options: PhenotypeOptions,
    source: PeopleFile,
    pheno: PeopleTable,
    names: Sequence[str],
    missing: MissingRule,
    rows: _Rows,
) -> dict[str, Trait | InputError]:
    if options.cases_from is not None and options.recode != "binary":
        raise InputError("--cases-from goes with --recode binary. Add that, or leave it out.")
    declared = as_names(options.levels) if options.levels is not None else []
    if "-9" in declared:
        missing = replace(missing, minus_nine="value")
    traits: dict[str, Trait | InputError] = {}
    levels_used, recodable = not declared, not options.recode
    for name, kind in zip(names, _trait_kinds(options, names), strict=True):
        try:
            column = missing.apply(pheno.table, name)
            if options.pheno is None and not column.raw(name).replace("0", None).count():
                raise InputError(f"{column.name} holds no phenotype. Give a table of traits with --pheno.")
            levels = declared if declared and (len(names) == 1 or takes_levels(column, kind, declared)) else None
            levels_used |= bool(levels)
            if not levels and kind != "quantitative":
                levels = declared_order(source.file.as_given(name), is_wanted=kind == "ordinal")
            trait = read_trait(column, kind, levels, in_fam=options.pheno is None)
            if options.recode:
                recodable |= trait.kind != "quantitative"
                first_case = None if options.cases_from is None else str(options.cases_from)
                trait = recode(trait, name, options.recode, first_case)
            traits[name] = replace(trait, values=rows.take(trait.values, "pheno"))
        except InputError as error:
            traits[name] = error
    errors = [trait for trait in traits.values() if isinstance(trait, InputError)]
    if len(errors) == len(traits):
        raise errors[0]
    if not levels_used and not errors:
        raise InputError(f"--levels ({', '.join(declared)}) fits none of the traits. Check it, or leave it out.")
    if not recodable and not errors:
        raise InputError("--recode is for ordinal traits, and there is none. Give --trait-type ordinal, or drop it.")
    return traits
