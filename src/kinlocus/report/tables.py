"""A result's table as a page shows it: headings in words, and P values however small."""

from collections.abc import Mapping

import polars as pl

from kinlocus.report.blocks import Table
from kinlocus.report.numbers import format_log10, format_p

_HEADINGS = {
    **{name: name for name in ("n", "df", "h2", "rg")},
    "id": "Variant",
    "chromosome": "Chr",
    "base_pair_location": "Position",
    "effect_allele_frequency": "Frequency",
    "standard_error": "SE",
    "standard_error_per_sd": "SE",
    "beta_per_sd": "Beta per SD",
    "effect_per_sd": "Effect per SD",
    "sd": "SD",
    "scan_sd": "Scan SD",
    **dict.fromkeys(("lower", "posterior_lower"), "Lower 95%"),
    **dict.fromkeys(("upper", "posterior_upper"), "Upper 95%"),
    "odds_ratio_lower": "OR lower",
    "odds_ratio_upper": "OR upper",
    "log10_bf": "log10 BF",
    "p_value": "P",
    "q_value": "q",
    "p_polygenic": "Polygenic P",
    "p_heterogeneity": "P of heterogeneity",
    "p_no_overlap": "P of no overlap",
    "i_squared": "I²",
    "overlap": "Sample overlap",
    "lambda_gc": "Lambda",
    "median_n": "Median N",
    "h2_se": "SE of h2",
    "h2_p": "P of h2",
    "ess": "ESS",
    "r_hat": "R-hat",
    "mcse": "MCSE",
}
_LOGARITHMS = {
    "log10_p_value": ("p_value", 1),
    "neg_log10_p": ("p_value", -1),
    "log10_p_heterogeneity": ("p_heterogeneity", 1),
    "log10_p_value_without_family": ("p_value_without_family", 1),
    "log10_tail_probability": ("tail_probability", 1),
}


def readable(
    frame: pl.DataFrame,
    caption: str = "",
    columns: str = "",
    *,
    headings: Mapping[str, str] | None = None,
    most_rows: int = 200,
) -> Table:
    """`columns` are names with spaces between them, by default all. Those that are absent or empty are left out.

    A P is taken from its logarithm where the table has one. `headings` replace the usual ones.
    """
    names, head = columns.split() or frame.columns, frame.head(most_rows).fill_nan(None)
    for logarithm, (name, sign) in _LOGARITHMS.items():
        if logarithm in head.columns and name in names:
            texts = [None if value is None else format_log10(sign * value) for value in head[logarithm]]
            head = head.with_columns(pl.Series(name, texts, pl.String))
    known = _HEADINGS | dict(headings or {})
    shown = [head[name] for name in names if name in head.columns and (head[name].count() or head.is_empty())]
    table = pl.DataFrame([_cells(column).alias(known.get(column.name) or _in_words(column.name)) for column in shown])
    return Table(table, caption, total_rows=frame.height)


def counts_table(counts: Mapping[str, int], caption: str, kind: str, unit: str) -> Table:
    return readable(pl.DataFrame({kind: list(counts), unit: list(counts.values())}), caption)


def matching_table(matching: pl.DataFrame, file: str) -> Table:
    """From a `count` for each `file` and each kind of `rows`."""
    wide = matching.pivot("rows", index=file, values="count").fill_null(0)
    return readable(wide, "What became of each file's rows", most_rows=2000)


def _cells(column: pl.Series) -> pl.Series:
    is_p = column.name.startswith(("p_", "q_value")) or column.name.endswith("_p")
    if is_p and column.dtype.is_float():
        return pl.Series(list(map(format_p, column)), dtype=pl.String)
    return column.fill_null("NA" if is_p else "") if column.dtype == pl.String else column


def _in_words(name: str) -> str:
    words = name.removeprefix("n_").replace("_", " ")
    return words if words.partition(" ")[0] == "z" else words[:1].upper() + words[1:]
