"""Options for reading summary statistics."""

from dataclasses import dataclass, field

from kinlocus.options.common import FileOrData, FilePath, RunOptions


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Needed only for a header that kinlocus does not recognise."""

    id_column: str | None = None
    """Column of variant IDs."""
    chromosome_column: str | None = None
    """Column of chromosomes."""
    position_column: str | None = None
    """Column of base-pair positions."""
    effect_allele_column: str | None = None
    """Column of the allele that the effect and the frequency refer to."""
    other_allele_column: str | None = None
    """Column of the other allele."""
    beta_column: str | None = None
    """Column of effects, or of log odds ratios."""
    or_column: str | None = None
    """Column of odds ratios or hazard ratios."""
    se_column: str | None = None
    """Column of standard errors, of the log if the effect is a ratio."""
    z_column: str | None = None
    """Column of signed z scores."""
    p_column: str | None = None
    """Column of P values."""
    log10p_column: str | None = None
    """Column of -log10 P."""
    frequency_column: str | None = None
    """Column of the effect allele's frequency."""
    n_column: str | None = None
    """Column of sample sizes."""


@dataclass(frozen=True, kw_only=True)
class SumstatsOptions(RunOptions, ColumnOptions):
    file: FileOrData = field(kw_only=False)
    """The summary statistics, in any dialect."""
    name: str | None = None
    """The trait's name, and that of the output file. By default the input's."""
    n: int | None = None
    """Sample size, where the file has none."""
    chain: FilePath | None = None
    """A UCSC chain file with which to lift positions over. --build then names the build that it leads to."""
    parquet: bool = False
    """Also write the table as Parquet."""
