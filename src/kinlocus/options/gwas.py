"""Options of `kinlocus gwas`."""

from dataclasses import dataclass

from kinlocus.options.common import Names, RunOptions
from kinlocus.options.genotypes import GenotypeOptions, VariantFilterOptions
from kinlocus.options.kinship import KinshipOptions
from kinlocus.options.phenotypes import PhenotypeOptions
from kinlocus.options.priors import PriorOptions


@dataclass(frozen=True, kw_only=True)
class GwasOptions(PriorOptions, VariantFilterOptions, KinshipOptions, PhenotypeOptions, GenotypeOptions, RunOptions):
    condition: Names | None = None
    """IDs of variants to add as covariates."""
    prior_curve: Names | None = None
    """IDs of variants whose posterior to tabulate and draw as the prior z varies."""
    parquet: bool = False
    """Also write each trait's results as Parquet."""
