"""Find the traits and covariates that the options name, and read them for the genotyped people."""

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
from kinlocus.io.people import PeopleFile, PeopleTable, is_bare_array, open_people_file, people_of_table
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import declared_order, is_path
from kinlocus.io.tables import Header, open_table
from kinlocus.io.traits import Trait, TraitKind, read_trait, recode, takes_levels
from kinlocus.options.common import as_names
from kinlocus.options.phenotypes import PhenotypeOptions

_NEVER_BY_DEFAULT = ("sid", "pat", "mat")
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

    def opened(source: object, flag: str, stem: str) -> PeopleFile:
        expected = [*trait_names, *covariate_names, *formula.variables]
        return open_people_file(source, people, name=flag, expected=expected, id_column=options.id_column, stem=stem)

    if is_bare_array(options.covar) and options.pheno is not None and not is_bare_array(options.pheno):
        raise InputError(
            "--covar is an array, whose rows could follow either the genotypes or --pheno. Give a table with an IID "
            "column, or put the covariates in --pheno."
        )
    pheno = _sample_file(genotype_paths) if options.pheno is None else opened(options.pheno, "--pheno", "PHENO")
    covar = pheno if options.covar is None else opened(options.covar, "--covar", "COVAR")
    if options.id_column and options.pheno is not None and not covar.file.find(options.id_column):
        pheno.file.require(options.id_column)
    if covar is not pheno and not covariate_names and options.formula is None:
        covariate_names = _default_columns(covar, [name for grouping in groupings for name in grouping])
    if is_path(options.covar) and is_path(options.pheno) and str(options.covar) == str(options.pheno):
        covar = pheno

    spelled, not_found = {}, {}
    for name in formula.variables:
        try:
            spelled[name] = _one_column(name, covar, pheno, people)[0]
        except InputError as error:
            not_found[name] = error
    wanted = _covariate_columns([*spelled.values(), *covariate_names, *categorical], covar, pheno, people)
    grouped = {name: _one_column(name, covar, pheno, people) for grouping in groupings for name in grouping}
    origins = wanted | dict(grouped.values())
    traits = _expand(trait_names, pheno.file) or _default_columns(pheno, [*origins, *["sex"] * (options.pheno is None)])

    tables = {"pheno": pheno.read([*traits, *(name for name in origins if origins[name] == "pheno")], people)}
    if "covar" in origins.values():
        tables["covar"] = covar.read([name for name in origins if origins[name] == "covar"], people)
    for origin, table in tables.items():
        table.check(people, repeats_are_visits=options.repeated and origin == "pheno", way_out=_WAY_OUT[origin])

    rows, missing = _Rows(tables, options.repeated), MissingRule(codes, options.minus_nine)
    labelled = _covariate_columns(categorical, covar, pheno, people)
    covariates = []
    for name, origin in wanted.items():
        if origin == "genotypes":
            read = Covariate(name, np.array([np.nan, 0, 1])[people["sex"].to_numpy()], ["male", "female"])
        else:
            read = read_covariate(missing.apply(tables[origin].table, name), categorical=name in labelled)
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
    skipped = {*_NEVER_BY_DEFAULT, *(column_key(source.file.find(name) or name) for name in taken)}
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
            columns = _in_order_of_number(header.columns, first, last)
            return columns[columns.index(first) : columns.index(last) + 1]
    return []


def _in_order_of_number(columns: list[str], first: str, last: str) -> list[str]:
    """Where a table has PC1, PC10, PC2 and so on, PC1-PC10 still means all ten."""
    stem = first.rstrip("0123456789")
    numbered = [name for name in columns if name.startswith(stem) and name.removeprefix(stem).isdecimal()]
    ordered = sorted(numbered, key=lambda name: int(name.removeprefix(stem)))
    return ordered if stem and ordered != numbered and {first, last} <= set(numbered) else columns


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


def _one_column(name: str, covar: PeopleFile, pheno: PeopleFile, people: pl.DataFrame) -> tuple[str, str]:
    """A column's own spelling, and where it is."""
    if column_key(name) in ("iid", column_key(pheno.iid)):
        return pheno.iid, "pheno"
    if column_key(name) == "fid" and not (pheno.file.find(name) or covar.file.find(name)) and people["fid"].count():
        return "fid", "genotypes"
    found, *others = _covariate_columns([name], covar, pheno, people).items()
    if others:
        raise InputError(f"{name} is a range of columns, where one is needed. Give a range in --covar-name.")
    return found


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
            if not levels and kind != "quantitative" and isinstance(in_memory := source.file.stored, dict):
                values = list(in_memory.values())[source.file.columns.index(name)]
                levels = declared_order(values, is_wanted=kind == "ordinal")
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
