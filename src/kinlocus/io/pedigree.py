"""Parents by index, from a genotype file's people or from a table."""

import logging
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.samples import people_table
from kinlocus.io.id_columns import FID_NAMES, IID_NAMES
from kinlocus.io.people import as_known, examples, near_misses
from kinlocus.io.tables import open_table
from kinlocus.relatedness.pedigree import generations

logger = logging.getLogger(__name__)

_FATHER = ("father", "PAT", "father_id", "fatherid", "dad", "dadid", "sire")
_MOTHER = ("mother", "MAT", "mother_id", "motherid", "mom", "momid", "dam")


def read_pedigree(source: Any) -> pl.DataFrame:
    """People as a genotype source has them. With no header, the columns are a .fam's, or IID, father and mother."""
    file = open_table(source, header=None, expected=[*IID_NAMES, *_FATHER, *_MOTHER], name="--pedigree")
    if file.has_header:
        columns = {"iid": file.require(*IID_NAMES), "father": file.require(*_FATHER), "mother": file.require(*_MOTHER)}
        columns |= {"fid": fid} if (fid := file.find(*FID_NAMES, "family")) else {}
    elif len(file.columns) >= 3:
        columns = dict(zip(["fid", "iid", "father", "mother"][len(file.columns) == 3 :], file.columns, strict=False))
    else:
        raise InputError(f"{file.name} has {len(file.columns)} columns. A pedigree has FID, IID, father and mother.")
    table = file.read(list(columns.values()))
    if (unnamed := table.raw(columns["iid"]).is_null()).any():
        raise table.error(columns["iid"], unnamed.arg_true()[0], "is no ID. Give everybody one.")
    if not file.has_header and (zero := table.raw(columns["iid"]) == "0").sum() > 1:
        raise table.error(
            columns["iid"], zero.arg_true()[0], "is no ID. Add a header that names IID, father and mother."
        )
    cells = {key: (table.raw if key in ("fid", "iid") else table.text)(name).to_list() for key, name in columns.items()}
    return people_table(file.name, dict(cells))


def parent_indices(people: pl.DataFrame, name: str) -> np.ndarray:
    """[people, 2], with -1 for an unknown parent. Parents who are only named follow the people, as founders."""
    if not people["father"].count() + people["mother"].count():
        raise InputError(f"{name} names no parents. Give them with --pedigree, or choose another --method.")
    people = people.with_columns(_as_listed(people[column], people["iid"], name) for column in ("father", "mother"))
    index = {key: at for at, key in enumerate(people.select("fid", "iid").iter_rows())}
    unique = people["iid"].is_unique().all()
    listed = {iid: at for at, iid in enumerate(people["iid"])} if unique else {}
    # Where FID is only a copy of IID, it says nothing about whose parent somebody is.
    has_families = not (people["fid"] == people["iid"]).all()

    def find(family: str | None, parent: str | None) -> int:
        if parent is None:
            return -1
        if parent in listed:
            return listed[parent]
        return index.setdefault((family if has_families else None, parent), len(index))

    rows = people.select("fid", "father", "mother").iter_rows()
    found = [(find(family, father), find(family, mother)) for family, father, mother in rows]
    parents = np.array(found + [(-1, -1)] * (len(index) - len(found)))
    if len(both := np.setdiff1d(np.intersect1d(*parents.T), np.arange(-1, len(found)))):
        raise InputError(
            f"{name}: {list(index)[both[0]][1]!r} is named as a father and as a mother, and has no row. Write 0 for an "
            "unknown parent, or give this one a row."
        )
    only_named = pl.Series([iid for _, iid in list(index)[len(found) :]], dtype=pl.String)
    if unique and len(shared := only_named.filter(only_named.is_duplicated()).unique(maintain_order=True)):
        logger.warning(
            "%s: %d parents without a row of their own are named in several families (%s), and count as different "
            "people in each. Give them a row if they are the same.",
            *(name, len(shared), examples(shared)),
        )
    if len(looped := np.flatnonzero(generations(parents) < 0)):
        raise InputError(
            f"{name}: one of {examples(people['iid'][looped], 5)} is their own ancestor. Correct their parents."
        )
    return parents


def _as_listed(parents: pl.Series, iids: pl.Series, name: str) -> pl.Series:
    """Spelled otherwise than in their own row, a parent would be a stranger."""
    parents = as_known(parents, iids)
    if len(near := near_misses(parents, iids)):
        raise InputError(
            f"{name}: the {parents.name} {near[0]!r} differs from a listed person only in leading zeros, letter "
            "case or how a number is written. Write them alike, or give this parent a row."
        )
    return parents
