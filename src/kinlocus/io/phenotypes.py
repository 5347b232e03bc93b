"""Find the traits and covariates that the options name, and read them for the genotyped people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.covariates import Covariate, read_covariate
from kinlocus.io.missing import MissingRule
from kinlocus.io.people import PeopleFile, PeopleTable, open_people_file
from kinlocus.io.table_layout import column_key
from kinlocus.io.tables import Header, open_table
from kinlocus.io.traits import Trait, TraitKind, read_trait, takes_levels
from kinlocus.options.common import as_names
from kinlocus.options.phenotypes import PhenotypeOptions

_NEVER_BY_DEFAULT = ("sid", "pat", "mat")


@dataclass(frozen=True)
class Phenotypes:
    """Every array has an entry for each genotyped person."""

    traits: dict[str, Trait | InputError]
    """A trait that cannot be read has its error instead, so that the others can go on."""
    covariates: list[Covariate]
    tables: list[PeopleTable]


def read_phenotypes(options: PhenotypeOptions, people: pl.DataFrame, genotype_paths: Sequence[Path]) -> Phenotypes:
    trait_names, covariate_names, categorical, codes = (
        as_names(names) if names is not None else []
        for names in (options.pheno_name, options.covar_name, options.categorical, options.missing_values)
    )

    def opened(source: object, flag: str, stem: str) -> PeopleFile:
        expected = [*trait_names, *covariate_names]
        return open_people_file(source, people, name=flag, expected=expected, id_column=options.id_column, stem=stem)

    pheno = _sample_file(genotype_paths) if options.pheno is None else opened(options.pheno, "--pheno", "PHENO")
    covar = pheno if options.covar is None else opened(options.covar, "--covar", "COVAR")
    if covar is not pheno and not covariate_names:
        covariate_names = _default_columns(covar, [])
    wanted = _covariate_columns([*covariate_names, *categorical], covar, pheno, people)
    traits = _expand(trait_names, pheno.file) or _default_columns(pheno, [*wanted, *["sex"] * (options.pheno is None)])

    tables = {"pheno": pheno.read([*traits, *(name for name in wanted if wanted[name] == "pheno")], people)}
    if "covar" in wanted.values():
        tables["covar"] = covar.read([name for name in wanted if wanted[name] == "covar"], people)
    for table in tables.values():
        table.check(people)

    missing = MissingRule(codes, options.minus_nine)
    labelled = {column_key(name) for name in categorical}
    covariates = []
    for name, origin in wanted.items():
        if origin == "genotypes":
            covariates.append(Covariate(name, np.array([np.nan, 0, 1])[people["sex"].to_numpy()], ["male", "female"]))
        else:
            read = read_covariate(missing.apply(tables[origin].table, name), categorical=column_key(name) in labelled)
            covariates.append(replace(read, values=tables[origin].by_person(read.values)))
    return Phenotypes(_read_traits(options, tables["pheno"], traits, missing), covariates, list(tables.values()))


def _sample_file(genotype_paths: Sequence[Path]) -> PeopleFile:
    path = next((path for path in genotype_paths if path.suffix in (".fam", ".psam")), None)
    if path is None:
        raise InputError("Give a table of traits with --pheno.")
    file = open_table(path, header=None if path.suffix == ".psam" else False, expected=["IID"])
    if not file.has_header:
        names = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
        extra = [f"unnamed_{at}" for at in file.columns[len(names) :]]
        file = replace(file, columns=[*names, *extra][: len(file.columns)])
    return PeopleFile(file, file.require("IID"), file.find("FID"))


def _default_columns(source: PeopleFile, taken: Sequence[str]) -> list[str]:
    skipped = {*_NEVER_BY_DEFAULT, *map(column_key, taken)}
    names = [
        name for name in source.data_columns if column_key(name) not in skipped and not name.startswith("unnamed_")
    ]
    if not names:
        raise InputError(
            f"{source.file.name} has no column left to use beside its IDs and the covariates. "
            "Check --pheno, --pheno-name and --covar-name."
        )
    return names


def _column_range(name: str, header: Header) -> list[str]:
    """The column of that name, or the columns from one to another as in PC1-PC10. Empty if there are none."""
    if found := header.find(name):
        return [found]
    for at in (at for at, character in enumerate(name) if character == "-"):
        first, last = header.find(name[:at]), header.find(name[at + 1 :])
        if first and last:
            return header.columns[header.columns.index(first) : header.columns.index(last) + 1]
    return []


def _expand(names: Sequence[str], header: Header) -> list[str]:
    columns = (column for name in names for column in _column_range(name, header) or [header.require(name)])
    return list(dict.fromkeys(columns))


def _covariate_columns(
    names: Sequence[str], covar: PeopleFile, pheno: PeopleFile, people: pl.DataFrame
) -> dict[str, str]:
    """Each covariate's column and where it is: "covar", "pheno" or "genotypes"."""
    wanted: dict[str, str] = {}
    for name in names:
        if covar is not pheno and (columns := _column_range(name, covar.file)):
            wanted |= dict.fromkeys(columns, "covar")
        elif columns := _column_range(name, pheno.file):
            in_sample_file = column_key(name) == "sex" and pheno.file.name.endswith((".fam", ".psam"))
            wanted |= dict.fromkeys(columns, "genotypes" if in_sample_file else "pheno")
        elif column_key(name) == "sex" and people["sex"].sum():
            wanted["sex"] = "genotypes"
        else:
            covar.file.require(name)
    return wanted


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
    options: PhenotypeOptions, pheno: PeopleTable, names: Sequence[str], missing: MissingRule
) -> dict[str, Trait | InputError]:
    declared = as_names(options.levels) if options.levels is not None else []
    if "-9" in declared:
        missing = replace(missing, minus_nine="value")
    traits: dict[str, Trait | InputError] = {}
    levels_used = not declared
    for name, kind in zip(names, _trait_kinds(options, names), strict=True):
        try:
            column = missing.apply(pheno.table, name)
            if options.pheno is None and not column.raw(name).replace("0", None).count():
                raise InputError(f"{column.name} holds no phenotype. Give a table of traits with --pheno.")
            levels = declared if declared and (len(names) == 1 or takes_levels(column, kind, declared)) else None
            levels_used |= bool(levels)
            trait = read_trait(column, kind, levels, in_fam=options.pheno is None)
            traits[name] = replace(trait, values=pheno.by_person(trait.values))
        except InputError as error:
            traits[name] = error
    errors = [trait for trait in traits.values() if isinstance(trait, InputError)]
    if len(errors) == len(traits):
        raise errors[0]
    if not levels_used and not errors:
        raise InputError(f"--levels ({', '.join(declared)}) fits none of the traits. Check it, or leave it out.")
    return traits
