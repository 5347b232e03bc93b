"""What `kinlocus.mcmc` returns, and its files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.io.archive import read_archive, write_archive
from kinlocus.io.run_folder import SUMMARY_FILE, RunFolder, safe_file_name
from kinlocus.report.charts import Plots
from kinlocus.report.mcmc import SampledTrait, trait_plots
from kinlocus.report.numbers import format_log10
from kinlocus.workflows.api.by_trait import ByTrait
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.mcmc.draws import Quantity, read_draws, write_draws
from kinlocus.workflows.mcmc.tables import EFFECT_COLUMNS, PARAMETER_COLUMNS, Summary, stack_draws, variant_labels
from kinlocus.workflows.mcmc.variants import SITE

_FROM_THE_SCAN = (
    *("p_value", "posterior_mean", "posterior_sd", "posterior_lower", "posterior_upper"),
    *("effect_allele_frequency", "n"),
)


def _draws_file(trait: str) -> str:
    return f"{safe_file_name(trait)}.draws.nc"


@dataclass(frozen=True, repr=False)
class TraitPosteriors(Result):
    name: str
    variants: pl.DataFrame
    """A row for each variant's effect."""
    parameters: pl.DataFrame
    """The rest of each variant's model: cut points or intercept, coefficients and SDs."""
    _groups: dict[str, dict[str, Quantity]]
    _is_scans_model: bool = True

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Arrays of [chains, draws, variants, ...], with the variants in the order of the table."""
        return {name: quantity.values for name, quantity in self._groups.get("posterior", {}).items()}

    def save_draws(self, path: Path | str) -> None:
        """As a netCDF file that `arviz.from_netcdf` opens."""
        write_draws(Path(path), self._groups)

    def summary(self) -> str:
        table = self.variants
        if not table.height:
            return f"{self.name}: no variant was chosen."
        unfinished = table.height - table["converged"].to_numpy().sum()
        return (
            f"{self.name}: {table.height:,} variant{'s' * (table.height > 1)} sampled, "
            f"{f'{unfinished:,} NOT' if unfinished else 'all'} converged. "
            f"Largest R-hat {table['r_hat'].to_numpy().max():.3f}, smallest ESS {table['ess'].to_numpy().min():,.0f}, "
            f"{table['divergences'].sum():,} divergences."
        )

    @property
    def plots(self) -> Plots:
        return trait_plots(self._report, self._is_scans_model)

    @property
    def _report(self) -> SampledTrait:
        return SampledTrait(self.name, self.variants, self.parameters, self.draws, variant_labels(self.variants))


@dataclass(frozen=True, repr=False)
class McmcResult(ByTrait[TraitPosteriors]):
    """`result["stage"]` is one trait's. With a single trait, `variants`, `parameters` and `draws` are its own."""

    @property
    def variants(self) -> pl.DataFrame:
        return self._only().variants

    @property
    def parameters(self) -> pl.DataFrame:
        return self._only().parameters

    @property
    def draws(self) -> dict[str, np.ndarray]:
        return self._only().draws

    def _store(self, run: RunFolder) -> None:
        """Keeps all but the draws, which have their own files, for `_read`."""
        if run.path:
            with run.write(SUMMARY_FILE) as path:
                write_archive(
                    path, ({name: replace(one, _groups={}) for name, one in self.traits.items()}, self.failures)
                )

    @staticmethod
    def _read(folder: Path) -> McmcResult:
        traits, failures = read_archive(folder / SUMMARY_FILE, [TraitPosteriors])
        for name, trait in traits.items():
            if trait.variants.height:
                traits[name] = replace(trait, _groups=read_draws(folder / _draws_file(name)))
        return McmcResult(traits, failures)


def finish_trait(
    run: RunFolder,
    is_scans_model: bool,
    name: str,
    rows: pl.DataFrame,
    summaries: list[Summary],
    prior_z: np.ndarray | None,
) -> TraitPosteriors:
    """Writes the trait's files. `rows` are the scan's."""
    labels, stem = variant_labels(rows), safe_file_name(name)
    effects = pl.DataFrame([one.effect for one in summaries], EFFECT_COLUMNS, orient="row").fill_nan(None)
    if prior_z is not None:
        effects = effects.with_columns(prior_z=pl.Series(prior_z).fill_nan(None))
    of_scan = rows.select(pl.col(_FROM_THE_SCAN).name.prefix("scan_"))
    variants = rows.select(*SITE, "id").hstack(effects).hstack(of_scan)
    others = [(label, *row) for label, one in zip(labels, summaries, strict=True) for row in one.parameters]
    parameters = pl.DataFrame(others, PARAMETER_COLUMNS, orient="row")
    result = TraitPosteriors(name, variants, parameters, stack_draws(summaries, labels), is_scans_model)

    # As text, a probability below 1e-308 keeps its value.
    as_text = {"tail_probability": effects["log10_tail_probability"], "scan_p_value": rows["log10_p_value"]}
    texts = (pl.Series(column, list(map(format_log10, logs)), pl.String) for column, logs in as_text.items())
    run.write_table(f"{stem}.tsv", variants.with_columns(texts))
    run.write_table(f"{stem}.parameters.tsv", parameters)
    if run.path and summaries:
        with run.write(_draws_file(name)) as path:
            result.save_draws(path)
    return result
