"""Options of `bwas` and `badgers`."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.common import FileOrData, FilePath, FilePaths, Names, RunOptions
from kinlocus.options.mr import MrStepOptions
from kinlocus.options.sumstats import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class BwasOptions(RunOptions, MrStepOptions, ColumnOptions):
    library: FileOrData
    """The library of scores."""
    sumstats: FilePaths
    """Summary statistics of one or more outcomes."""
    replication: FilePaths | None = None
    """Independent GWAS of the same outcomes: one for each, in order, or any number for a single outcome."""
    outcome_name: Names | None = None
    """Names for the files of --sumstats and then --replication. By default the files'."""
    traits: Names | None = None
    """Test only these scores."""
    traits_from: FileOrData | None = None
    """Test only the scores in this table's column `trait`; only the significant ones if it is a result of bwas."""
    exclude_region: Names | None = None
    """Leave out apoe, mhc, coordinates such as 19:45147340-45594595, or the regions of a BED file."""
    blocks: FilePath | None = None
    """BED file of LD blocks, in place of those found in the panel."""
    variance: Literal["chromosome", "genome"] = "chromosome"
    """Sum a score's variance over chromosomes, which is less noisy, or take it over the genome as the paper does."""
    min_coverage: float = 0.02
    """Give no P for a score of whose weight the outcome has a smaller share."""
    overlap: list[Literal["check", "present", "absent"]] | None = None
    """Whether the outcome shares people with the training GWAS: one word for all files, or one for each of --sumstats
    and then --replication. By default it is checked."""
    overlap_traits: Names | None = None
    """The scores of which --overlap present or absent speaks. All by default; any others are checked."""
    alpha: float = 0.05
    """Significance level, before Bonferroni's correction for the number of scores."""
    meta_weights: Literal["inverse-variance", "sample-size"] = "inverse-variance"
    """How to pool an outcome with its replication. Sample size suits effects on different scales."""
    n: list[float] | None = None
    """Sample sizes for the files of --sumstats and then --replication, in place of the files' own."""
    clusters: int | None = None
    """Divide the significant scores into this many clusters. By default --cluster-r decides."""
    cluster_r: float = 0.3
    """Join clusters while the mean absolute correlation between their scores is at least this."""
    condition: Names | None = None
    """Test these scores in one model, and each significant score given them."""


@dataclass(frozen=True, kw_only=True)
class BadgersOptions:
    model_db_path: FilePath
    """Folder of the weight databases, ID.db."""
    covariance: FilePath
    """Folder of the files ID_cov.txt.gz and ID_cov_tn.txt.gz."""
    db_name: FileOrData
    """The trait list, with the lines `ID,name`."""
    gwas_path: FileOrData
    """Summary statistics of the outcome."""
    output_file: FilePath | None = None
    """CSV file for the results. Without it they are printed."""
    mult: bool = False
    """Test all traits in one model, as BADGERS_mult.py does."""
    snp_column: str | None = None
    """Column of rsIDs."""
    effect_allele_column: str | None = None
    """Column of effect alleles."""
    non_effect_allele_column: str | None = None
    """Column of the other alleles."""
    beta_column: str | None = None
    """Column of effects."""
    or_column: str | None = None
    """Column of odds ratios."""
    se_column: str | None = None
    """Column of standard errors."""
    pvalue_column: str | None = None
    """Column of P values. If named, z comes from it and not from the standard error."""
    zscore_column: str | None = None
    """Column of z scores. If named, z comes from it."""
    overwrite: bool = False
    """Replace an output file that holds other results."""
    threads: int | None = None
    """Threads to use. All cores by default."""
