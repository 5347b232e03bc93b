"""What `kinlocus.fit` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.report.page import format_log10, format_value

_LINES_SHOWN = 40


@dataclass(frozen=True, repr=False)
class FitResult:
    """Each table but `people` starts with the column `trait`."""

    parameters: pl.DataFrame
    level_probabilities: pl.DataFrame
    proportional_odds: pl.DataFrame
    associations: pl.DataFrame | None
    """The tests of `scores`, strongest first."""
    traits: dict[str, dict[str, Any]]
    """For each its `type`, `people`, `rows`, `levels` and `heritability`, and under `mcmc` its diagnostics."""
    failures: dict[str, str]
    """The cause for each trait that has no result, or whose chains did not converge."""
    people: pl.DataFrame
    """People kept and lost."""
    path: Path | None

    def summary(self) -> str:
        lines = []
        for name, facts in self.traits.items():
            visits = f", {facts['rows']:,} visits" * (facts["rows"] > facts["people"])
            lines.append(f"{name} ({facts['type']}): {facts['people']:,} people{visits}.")
            if self.associations is None and self.parameters.height <= _LINES_SHOWN:
                lines += _estimates(self.parameters.filter(trait=name).head(-1))
            lines.append(f"  Heritability: {facts['heritability']}.")
        if self.associations is not None:
            tested = self.associations.drop_nulls("p_value")
            lines.append(
                f"{tested.height:,} of {self.associations.height:,} tests of scores were made, and "
                f"{(tested['q_value'] <= 0.05).sum():,} pass an FDR of 5%."
            )
            for best in tested.head(1).iter_rows(named=True):
                lines.append(f"Smallest P: {format_log10(-best['neg_log10_p'])}, {best['score']} on {best['trait']}.")
        lines += [f"{name} failed. {cause}" for name, cause in self.failures.items()]
        return "\n".join([*lines, f"Results: {self.path}"] if self.path else lines)

    __repr__ = summary


def _estimates(table: pl.DataFrame) -> list[str]:
    width = max(map(len, table["parameter"]))
    return [
        f"  {name:<{width}}  {format_value(mean):>10}  ({format_value(lower)} to {format_value(upper)})"
        for name, mean, lower, upper in table.select("parameter", "mean", "lower", "upper").iter_rows()
    ]
