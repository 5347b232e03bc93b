"""Options of `kinlocus gwas`."""

from dataclasses import dataclass

from kinlocus.options.common import Names, RunOptions
from kinlocus.options.genotypes import GenotypeOptions, VariantFilterOptions
from kinlocus.options.kinship import KinshipOptions
from kinlocus.options.phenotypes import PhenotypeOptions


@dataclass(frozen=True, kw_only=True)
class GwasOptions(VariantFilterOptions, KinshipOptions, PhenotypeOptions, GenotypeOptions, RunOptions):
    condition: Names | None = None
    """IDs of variants to add as covariates."""
    prior_sd: float = 1.0
    """SD of the normal prior on each effect: in log odds, or in SDs of a quantitative trait. inf is the flat prior."""
    parquet: bool = False
    """Also write each trait's results as Parquet."""
