"""Options of `meta`."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.sumstats import GwasFilesOptions


@dataclass(frozen=True, kw_only=True)
class MetaOptions(GwasFilesOptions):
    method: Literal["inverse-variance", "sample-size", "random-effects"] = "inverse-variance"
    """How to pool. Only sample size suits effects in different units."""
    tau2: Literal["dl", "reml"] | None = None
    """For random effects, the variance between studies: DerSimonian and Laird's (the default) or that of REML."""
    genomic_control: bool = False
    """Divide each study's chi-squares by its lambda (genomic inflation), where that is above 1."""
    maf_min: float | None = None
    """Leave out a study's rows whose minor allele frequency is at most this."""
    info_min: float | None = None
    """Leave out a study's rows with a lower imputation quality."""
    min_studies: int = 1
    """Skip variants that fewer studies have."""
    name: str = "meta"
    """The trait's name, and that of the output file."""
    parquet: bool = False
    """Also write the table as Parquet."""
