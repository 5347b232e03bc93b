"""Options for reading summary statistics."""

from dataclasses import dataclass, field

from kinlocus.options.common import FileOrData, FilePath, FilePaths, Names, RunOptions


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
    direction_column: str | None = None
    """Column of + and -, for effects that have no sign."""
    p_column: str | None = None
    """Column of P values."""
    log10p_column: str | None = None
    """Column of -log10 P."""
    frequency_column: str | None = None
    """Column of the effect allele's frequency."""
    n_column: str | None = None
    """Column of sample sizes."""


@dataclass(frozen=True, kw_only=True)
class GwasFilesOptions(RunOptions, ColumnOptions):
    sumstats: FilePaths | None = None
    """Files of summary statistics, in any dialect."""
    manifest: FileOrData | None = None
    """In place of --sumstats: a table with trait and path, and optionally n, n_cases, n_controls and column names."""
    sumstats_name: Names | None = None
    """Names for the files of --sumstats. By default the files'."""
    n: list[float] | None = None
    """Sample sizes in place of the files' own, with nan to keep one. One value for several files fills in only those
    that have none."""
    n_cases: list[float] | None = None
    """Numbers of cases, given like --n."""
    n_controls: list[float] | None = None
    """Numbers of controls, given like --n."""
    autosome_num: int = 22
    """Number of autosomes, for species other than humans."""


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
    autosome_num: int = 22
    """Number of autosomes, for species other than humans."""
    parquet: bool = False
    """Also write the table as Parquet."""
