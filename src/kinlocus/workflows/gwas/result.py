"""What `kinlocus.gwas` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.io.fingerprints import is_recorded, to_json
from kinlocus.io.ssf import SsfOutput
from kinlocus.options.gwas import GwasOptions
from kinlocus.report.charts import Plots
from kinlocus.report.gwas import TraitReport, trait_plots
from kinlocus.report.gwas_text import lambda_in_words
from kinlocus.report.numbers import format_log10
from kinlocus.workflows.api.by_trait import ByTrait
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.loci.result import LociResult


@dataclass(frozen=True, repr=False)
class TraitResult(Result):
    name: str
    kind: str
    people: int
    levels: pl.DataFrame
    """`level` and `people` (or `visits`), from lowest to highest. No rows for a quantitative trait."""
    null_model: pl.DataFrame
    heritability: str
    top: pl.DataFrame
    """The variants of smallest P."""
    inflation: float | None
    """The genomic-control lambda of all tested variants."""
    prior_curves: pl.DataFrame | None
    """The posterior at each prior z, for the variants of `prior_curve`."""
    _output: SsfOutput = field(repr=False)
    _report: TraitReport = field(repr=False)

    @property
    def variants(self) -> pl.DataFrame:
        """The tested variants. With an output folder they are read from it on first use."""
        return self._output.results

    @property
    def skipped(self) -> pl.DataFrame:
        """The other variants, each with its `reason`."""
        return self._output.skipped

    @property
    def path(self) -> Path | None:
        return self._output.path

    def summary(self) -> str:
        skipped = sum(self._output.skipped_counts.values())
        count = self._output.count
        scanned = f"{count:,} variants, {skipped:,} skipped" if count or skipped else "fitted and not scanned"
        lines = [f"{self.name} ({self.kind}): {self.people:,} people, {scanned}."]
        lines.append(f"  Heritability: {self.heritability}.")
        if self.top.height:
            best = self.top.row(0, named=True)
            place = f"{best['id']} ({best['chromosome']}:{best['base_pair_location']})"
            smallest = f"  Smallest P: {format_log10(best['log10_p_value'])} at {place}."
            lines.append(f"{smallest} {lambda_in_words(self._report.digest)}".rstrip())
        return "\n".join([*lines, f"  Results: {self.path}"] if self.path else lines)

    @property
    def plots(self) -> Plots:
        return trait_plots(self._report)

    def _tables(self) -> dict[str, pl.DataFrame]:
        return {"top": self.top} | super()._tables()

    def _gwas_tables(self) -> dict[str, SsfOutput]:
        return {self.name: self._output}


@dataclass(frozen=True, repr=False)
class GwasResult(ByTrait[TraitResult]):
    """`result["stage"]` is one trait's result. With a single trait, `variants` and `null_model` are its tables."""

    people: pl.DataFrame
    """People kept and lost."""
    options: GwasOptions
    inputs: dict[str, Any]
    """The fingerprint of each file that was read. With `options`, it lets `mcmc` rebuild the model."""
    loci: LociResult | None = None
    """None with `no_loci`."""
    _settings_then: dict[str, Any] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_settings_then", self._model_settings())

    def _model_settings(self) -> dict[str, Any]:
        """Hashing a matrix of genotypes would take as long as scanning it."""
        names = ("pheno", "covar", "keep", "remove", "update_sex", "grm", "grm_ids", "prior")
        found = {name: to_json(getattr(self.options, name)) for name in names}
        return {name: value for name, value in found.items() if is_recorded(value)}

    def _edited_since(self) -> list[str]:
        """The options whose tables or arrays have been changed in place since the scan."""
        return [name for name, value in self._model_settings().items() if value != self._settings_then.get(name)]

    @property
    def variants(self) -> pl.DataFrame:
        return self._only().variants

    @property
    def null_model(self) -> pl.DataFrame:
        return self._only().null_model
