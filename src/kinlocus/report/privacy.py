"""What a page leaves out, since it travels further than its folder.

The effect of an allele or a covariate that one person has is that person's trait, and a list of such alleles is their
genotype.
"""

import numpy as np
import polars as pl

from kinlocus.report.numbers import counted

FEWEST_PEOPLE = 5
"""No count or effect is shown that rests on fewer."""

_ROUNDING = 0.01
_ROWS_SAMPLED = 101


def is_private(variants: pl.DataFrame) -> pl.Series:
    """Which have so few copies of the minor allele. None where the table has no frequency or sample size."""
    if not {"effect_allele_frequency", "n"} <= set(variants.columns):
        return pl.repeat(False, variants.height, eager=True)
    frequency, people = (variants[name].cast(float).to_numpy() for name in ("effect_allele_frequency", "n"))
    copies = 2 * people * np.minimum(frequency, 1 - frequency)
    return pl.Series((copies > 0) & (copies < FEWEST_PEOPLE - _ROUNDING))


def without_private(variants: pl.DataFrame) -> pl.DataFrame:
    return variants.filter(~is_private(variants))


def private_note(trait: str, variants: pl.DataFrame, noun: str, table: str) -> list[str]:
    """A caution, if any of these is left out."""
    count = int(is_private(variants).sum())
    return [
        f"{trait}: this page leaves out {counted(count, noun)} with under {FEWEST_PEOPLE} copies of the minor allele, "
        f"which would tell about the carriers. See {table}."
    ] * bool(count)


def few_differ(values: np.ndarray, people: np.ndarray) -> bool:
    """Whether all but a few people have one value. A person may have several rows."""
    usual = np.median(values[:: max(len(values) // _ROWS_SAMPLED, 1)])
    differing = people[values != usual]
    # The rows are in the people's order.
    return bool(np.count_nonzero(np.diff(differing)) + 1 < FEWEST_PEOPLE)
