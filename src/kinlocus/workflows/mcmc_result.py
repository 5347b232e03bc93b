"""What `kinlocus.mcmc` returns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.workflows.by_trait import ByTrait
from kinlocus.workflows.mcmc_draws import Quantity, write_draws


@dataclass(frozen=True, repr=False)
class TraitPosteriors:
    name: str
    variants: pl.DataFrame
    """A row for each variant's effect."""
    parameters: pl.DataFrame
    """The rest of each variant's model: cut points or intercept, coefficients and SDs."""
    _groups: dict[str, dict[str, Quantity]]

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

    __repr__ = summary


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

    def summary(self) -> str:
        failed = (f"{name} failed. {cause}" for name, cause in self.failures.items())
        return "\n".join([*(trait.summary() for trait in self.traits.values()), *failed])

    __repr__ = summary
