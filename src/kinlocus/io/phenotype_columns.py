"""From the names of traits and covariates to the tables and columns that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.id_columns import is_bare_array
from kinlocus.io.people import PeopleFile, open_people_file
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import is_path
from kinlocus.io.tables import Header, open_table
from kinlocus.options.phenotypes import PhenotypeOptions

_NEVER_BY_DEFAULT = ("sid", "pat", "mat")


@dataclass(frozen=True)
class PhenotypeFiles:
    """A column's origin is "covar", "pheno" or "genotypes"."""

    pheno: PeopleFile
    covar: PeopleFile
    """It is `pheno` where there is only one table."""
    people: pl.DataFrame
    is_sample_file: bool
    """Whether `pheno` is the genotypes' own .fam or .psam."""

    def traits(self, names: Sequence[str], covariates: Sequence[str]) -> list[str]:
        header = self.pheno.file
        columns = [column for name in names for column in _column_range(name, header) or [header.require(name)]]
        return list(dict.fromkeys(columns)) or default_columns(
            self.pheno, [*covariates, *["sex"] * self.is_sample_file]
        )

    def covariates(self, names: Sequence[str]) -> dict[str, str]:
        """Their columns, each with its origin."""
        origins: dict[str, str] = {}
        for name in names:
            is_sex = column_key(name) == "sex"
            if self.covar is not self.pheno and (columns := _column_range(name, self.covar.file)):
                origins |= dict.fromkeys(columns, "covar")
            elif columns := _column_range(name, self.pheno.file):
                origins |= dict.fromkeys(columns, "genotypes" if is_sex and self.is_sample_file else "pheno")
            elif is_sex and self.people["sex"].sum():
                origins["sex"] = "genotypes"
            else:
                self.covar.file.require(name)
        return origins

    def column(self, name: str) -> tuple[str, str]:
        """One column, which may hold IDs, and its origin."""
        if column_key(name) in ("iid", column_key(self.pheno.iid)):
            return self.pheno.iid, "pheno"
        in_a_table = self.pheno.file.find(name) or self.covar.file.find(name)
        if column_key(name) == "fid" and not in_a_table and self.people["fid"].count():
            return "fid", "genotypes"
        found, *others = self.covariates([name]).items()
        if others:
            raise InputError(f"{name} is a range of columns, where one is needed. Give a range in --covar-name.")
        return found


def open_phenotype_files(
    options: PhenotypeOptions, people: pl.DataFrame, genotype_paths: Sequence[Path], expected: Sequence[str]
) -> PhenotypeFiles:
    def opened(source: object, flag: str, stem: str) -> PeopleFile:
        return open_people_file(source, people, name=flag, expected=expected, id_column=options.id_column, stem=stem)

    if is_bare_array(options.covar) and options.pheno is not None and not is_bare_array(options.pheno):
        raise InputError(
            "--covar is an array, whose rows could follow either the genotypes or --pheno. Give a table with an IID "
            "column, or put the covariates in --pheno."
        )
    pheno = _sample_file(genotype_paths) if options.pheno is None else opened(options.pheno, "--pheno", "PHENO")
    is_same = is_path(options.covar) and is_path(options.pheno) and str(options.covar) == str(options.pheno)
    # With no header, one file's columns are both PHENO1, PHENO2... and COVAR1, COVAR2...
    covar = (
        pheno
        if options.covar is None or (is_same and pheno.file.has_header)
        else opened(options.covar, "--covar", "COVAR")
    )
    if options.id_column and options.pheno is not None and not covar.file.find(options.id_column):
        pheno.file.require(options.id_column)
    return PhenotypeFiles(pheno, covar, people, is_sample_file=options.pheno is None)


def default_columns(source: PeopleFile, taken: Sequence[str]) -> list[str]:
    """All that are neither IDs nor `taken`."""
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
