"""The scores of a library that `--traits` and `--traits-from` choose."""

import difflib

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.contents import OK, Library
from kinlocus.io.library.weights import as_named
from kinlocus.io.tables import read_table
from kinlocus.options.common import FileOrData, Names, as_names


def chosen_scores(library: Library, names: Names | None, traits_from: FileOrData | None) -> Library:
    traits, wanted = library.traits, as_names(names)
    if traits_from is not None:
        listed = getattr(traits_from, "decisive", traits_from)  # of a result of bwas
        table = read_table(listed, expected=["trait"], name="--traits-from")
        if table.find("significant"):
            table = table.filter(table.raw("significant").str.to_lowercase() == "true")
        if not len(table):
            raise InputError(f"{table.name} lists no trait, or none that is significant.")
        wanted += as_named(table.raw("trait")).drop_nulls().to_list()
    library = library.only((traits["status"] == OK).arg_true().to_numpy())
    return library.only(np.sort(score_indices(library.traits["trait"], wanted, "--traits"))) if wanted else library


def score_indices(traits: pl.Series, names: list[str], flag: str) -> np.ndarray:
    index = {trait: at for at, trait in enumerate(traits)}
    for name in names:
        if name not in index:
            close = difflib.get_close_matches(name, index, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "Use the column `trait` of the library's traits.tsv."
            raise InputError(f"{flag}: {name!r} is not among the scores to be tested. {hint}")
    return np.array([index[name] for name in dict.fromkeys(names)], dtype=np.int64)
