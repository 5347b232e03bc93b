"""Mendelian randomization in words. `pairs` has a row for each pair with an estimate: IVW, and its checks beside it."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from kinlocus.options.mr import InstrumentRule
from kinlocus.report.citations import cite
from kinlocus.report.numbers import counted, format_log10, short_exponents
from kinlocus.report.wording import listed, paragraph, regions_left_out
from kinlocus.scores.meta import POOLED
from kinlocus.scores.overlap import DECLARED, FOUND

OVERLAPPING = [FOUND, DECLARED]
"""The values of `overlap` with which an estimate gets no P."""

MOST_LISTED = 12
_MOST_NAMED, _NOMINAL, _FEWEST_FOR_CHECKS = 3, 0.05, 3
_IS_HIT = pl.col("p_value") < _NOMINAL
# Any of these is reason to doubt that a clear estimate is a causal effect.
_DOUBTS = {
    "Egger's intercept (P < 0.05) suggests directional pleiotropy, which biases IVW": pl.col("p_intercept") < _NOMINAL,
    "the weighted median does not confirm IVW": (
        _IS_HIT & ((pl.col("p_median") >= _NOMINAL) | (pl.col("median") * pl.col("effect") < 0))
    ),
    "leaving out one instrument takes P above 0.05": _IS_HIT & (pl.col("p_without_one") >= _NOMINAL),
}
_SIGNS = {
    "the two studies share people, which pulls the estimate toward the confounded association": (
        pl.col("overlap").is_in(OVERLAPPING)
    ),
    "instruments lie within 1 Mb of each other, and without a panel their LD is not allowed for. Add --bfile": (
        (pl.col("ld") != "panel") & (pl.col("n_within_1mb") > 0)
    ),
    "under 3 instruments are too few to check for pleiotropy": pl.col("n_instruments") < _FEWEST_FOR_CHECKS,
    "some instruments are weak (F under 10), which biases the estimate": pl.col("n_weak") > 0,
    "the instruments disagree (Cochran's Q, P < 0.05), so some may be invalid. The interval is widened for it": (
        pl.col("p_heterogeneity") < _NOMINAL
    ),
    **_DOUBTS,
}


def findings(pairs: pl.DataFrame, most: int = MOST_LISTED) -> list[str]:
    pairs = pairs.with_columns(is_doubtful=pl.any_horizontal(*_DOUBTS.values()))
    if pairs.height > most:
        pairs = pairs.sort("neg_log10_p", descending=True, nulls_last=True)
    lines = []
    for row in pairs.head(most).rows(named=True):
        test = "no P, since the studies share people"
        if row["z"] is not None:
            test = f"95% interval {row['lower']:.3g} to {row['upper']:.3g}, P = {format_log10(-row['neg_log10_p'])}"
        count = counted(row["n_instruments"], "instrument")
        others = "".join(f"; {name} {row[name]:.3g}" for name in ("Egger", "median") if row[name] is not None)
        estimates = f"{row['label']}: IVW {row['effect']:.3g} ({test}) from {count}{others}."
        lines.append(paragraph(estimates, _verdict(row, _NOMINAL / pairs.height)))
    return lines + [f"The table has {counted(pairs.height - len(lines), 'more pair')}."] * (pairs.height > len(lines))


def _verdict(row: dict[str, Any], threshold: float) -> str:
    if row["z"] is None:
        return ""
    if row["p_value"] >= threshold:
        return "No effect is clear" + (", given the number of pairs." if row["p_value"] < _NOMINAL else ".")
    direction = "raise" if row["effect"] > 0 else "lower"
    if row["is_doubtful"]:
        return f"By IVW the exposure would {direction} the outcome, but its checks put that in doubt."
    return f"The exposure appears to {direction} the outcome."


def cautions(pairs: pl.DataFrame) -> list[str]:
    lines = []
    for sign, holds in _SIGNS.items():
        if labels := listed(pairs.filter(holds)["label"], _MOST_NAMED):
            lines.append(f"For {labels}, {sign}." if pairs.height > 1 else f"{sign[0].upper()}{sign[1:]}.")
    return lines


def methods(pairs: pl.DataFrame, rule: InstrumentRule | None, regions: Sequence[str] = ()) -> str:
    choice = paragraph(
        f"Instruments were {short_exponents(rule.describe())}." if rule else "Instruments were supplied, harmonised.",
        regions_left_out(regions),
    )
    if pairs.is_empty():
        return f"{choice} No pair had an instrument that could be used."
    counts = pairs["n_instruments"].to_numpy()
    if counts.max() == 1:
        estimators, linkage = "The causal effect was estimated as the Wald ratio of the single instrument.", ""
    else:
        where = f" where there were {_FEWEST_FOR_CHECKS} or more instruments" * bool(counts.min() < _FEWEST_FOR_CHECKS)
        estimators = paragraph(
            f"Causal effects were estimated by inverse-variance weighting {cite('ivw')}, with multiplicative random "
            "effects and a dispersion of at least 1.",
            f"They were checked by Egger regression {cite('egger')} and by the weighted median "
            f"{cite('weighted_median')} with a parametric bootstrap{where}." * bool(counts.max() >= _FEWEST_FOR_CHECKS),
        )
        linkage = "The instruments were taken to be independent."
        if (pairs["ld"] == "panel").any():
            linkage = "Standard errors and Cochran's Q allowed for the instruments' signed LD in a reference panel."
    pooling = "Studies of one outcome were pooled variant by variant, by inverse variance, before estimation."
    return paragraph(choice, estimators, linkage, pooling * pairs.select(is_pooled().any()).item())


def is_pooled() -> pl.Expr:
    return (pl.col("outcome") == POOLED) | pl.col("outcome").str.ends_with(f" ({POOLED})")
