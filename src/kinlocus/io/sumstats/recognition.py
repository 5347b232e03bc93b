"""Which column of a header holds what, from its dialect and the columns that the user names."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.sumstats.dialects import ALIASES, DIALECTS, LOG_ODDS, PLAIN, STANDARDISED, Dialect
from kinlocus.io.table_layout import column_key
from kinlocus.io.tables import Header

_ALLELE_PAIRS = [("a1", "a2"), ("allele1", "allele2"), ("allele1", "allele0"), ("a1", "a0"), ("ref", "alt")]
_DESCRIBES_EFFECT_ALLELE = ("effect_allele", "other_allele", "frequency")
_EFFECTS = ("beta", "or", "z")


def recognise(header: Header, named: Mapping[str, str], *, only_named: bool = False) -> Dialect:
    """The header's dialect, with one column or derivation for each quantity that the file has.

    `named` are the user's columns, by quantity. With `only_named`, no effect, error or P is taken from any other.
    """
    keys = [column_key(column) for column in header.columns]
    dialect = _dialect_of(header)
    named = {quantity: column_key(header.require(column)) for quantity, column in named.items()}
    own = dict(dialect.columns)
    if "effect_allele" in named and not _is_one_of(named["effect_allele"], own.get("effect_allele")):
        own = {quantity: source for quantity, source in own.items() if quantity not in _DESCRIBES_EFFECT_ALLELE}
    columns: dict[str, str | pl.Expr] = {}
    for quantity, source in ({name: " ".join(names) for name, names in ALIASES.items()} | own).items():
        if isinstance(source, pl.Expr):
            columns[quantity] = source
        elif found := header.find(*(name for name in source.split() if name not in named.values())):
            columns[quantity] = column_key(found)
    for quantity in _replaced_by(named, only_named):
        columns.pop(quantity, None)
    columns |= named
    if named.get("n") in ALIASES["n_effective"]:
        columns["n_effective"] = named["n"]
    _complete_alleles(columns, keys, header)
    if not columns.keys() & set(_EFFECTS):
        raise _missing(header, "effects", "--beta-column, --or-column or --z-column")
    if not columns.keys() & {"se", "z", "p", "log10p", "lower"}:
        raise _missing(header, "standard errors or P values", "--se-column, --p-column or --log10p-column")
    if "id" not in columns and not {"chromosome", "position"} <= columns.keys():
        raise _missing(header, "variant IDs or positions", "--id-column, or --chromosome-column and --position-column")
    scale = dialect.scale or (LOG_ODDS if "or" in columns and "beta" not in columns else None)
    return replace(dialect, columns=columns, scale=scale if columns.keys() & {"beta", "or"} else STANDARDISED)


def refuse_contradiction(header: Header, effect_allele: str) -> None:
    """An option that was meant for one of several files must not reverse the effects of another."""
    dialect = _dialect_of(header)
    own = dialect.columns.get("effect_allele", column_key(header.find(*ALIASES["effect_allele"]) or effect_allele))
    if not _is_one_of(column_key(effect_allele), own):
        raise InputError(
            f"{header.name} is in the dialect {dialect.name}, where {effect_allele} is not the effect allele. Leave "
            "out --effect-allele-column, and first convert the file that needs it with `kinlocus sumstats`."
        )


def _dialect_of(header: Header) -> Dialect:
    keys = [column_key(column) for column in header.columns]
    dialect = next((dialect for dialect in DIALECTS if dialect.fits(keys)), PLAIN)
    return dialect if dialect.complete is None else dialect.complete(dialect, header)


def _is_one_of(column: str, source: str | pl.Expr | None) -> bool:
    return isinstance(source, str) and column in (source, *source.split())


def _replaced_by(named: Mapping[str, str], only_named: bool) -> list[str]:
    """A column that the user names wins over a recognised one that says the same in another form."""
    replaced = ["second_id"] if "id" in named else []
    if named.keys() & {"beta", "or"}:
        replaced += ["beta", "or", "z"]
    elif "z" in named:
        replaced += ["se", "lower", "upper"]
    if "n" in named:
        replaced += ["cases", "controls", "n_effective"]
    if named.keys() & {"p", "log10p"}:
        replaced += ["p", "log10p"]
    return replaced + ([*_EFFECTS, "se", "lower", "upper", "p", "log10p"] if only_named else [])


def _complete_alleles(columns: dict[str, str | pl.Expr], keys: list[str], header: Header) -> None:
    pairs = [pair for pair in _ALLELE_PAIRS if set(pair) <= set(keys)]
    if "effect_allele" not in columns:
        if pairs:
            first, second = (header.require(name) for name in pairs[0])
            raise InputError(
                f"{header.name}: the header does not say whether the effect is that of {first} or of {second}, and "
                f"programs differ. See the study's notes, and add --effect-allele-column {first} or {second}."
            )
        raise _missing(header, "effect alleles", "--effect-allele-column")
    for pair in pairs:
        if "other_allele" not in columns and _is_one_of(str(columns["effect_allele"]), " ".join(pair)):
            columns["other_allele"] = pair[pair[0] == columns["effect_allele"]]


def _missing(header: Header, what: str, flags: str) -> InputError:
    listed = ", ".join(header.columns[:30])
    return InputError(f"{header.name} has no recognised column of {what}. Name it with {flags}. Its columns: {listed}.")
