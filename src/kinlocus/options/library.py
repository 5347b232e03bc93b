"""Options of `library build`, `library import` and `library info`."""

from dataclasses import dataclass, field

from kinlocus.options.common import FileOrData, FilePath, FilePaths, Names, RunOptions
from kinlocus.options.compute import ClusterOptions
from kinlocus.options.genotypes import GenotypeOptions, VariantFilterOptions
from kinlocus.options.ldsc import LdScoreOptions
from kinlocus.options.sumstats import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class PanelOptions(RunOptions, GenotypeOptions, VariantFilterOptions):
    mac: float = 1
    """Skip the panel's variants with a lower minor allele count."""


@dataclass(frozen=True, kw_only=True)
class LibraryBuildOptions(ClusterOptions, PanelOptions, LdScoreOptions, ColumnOptions):
    manifest: FileOrData | None = None
    """Table of the training GWAS, with trait and path, and optionally name, n and further columns."""
    sumstats: FilePaths | None = None
    """In place of --manifest: the training GWAS themselves."""
    sumstats_name: Names | None = None
    """Their traits' IDs. By default the files' names."""
    clump_p1: float = 0.01
    """Keep variants with at most this P."""
    clump_r2: float = 0.1
    """A lead variant removes those with at least this r2."""
    clump_kb: float = 1000
    """The radius within which it does, in kilobases."""
    h2_p: float | None = None
    """With LD scores, keep the traits whose heritability has a P under this: 0.05 by default, or 1 for all."""

    @property
    def heritability_p(self) -> float:
        return 0.05 if self.h2_p is None else self.h2_p


@dataclass(frozen=True, kw_only=True)
class LibraryImportOptions(PanelOptions):
    weights: FilePaths
    """PGS Catalog files, BADGERS or PredictDB databases, folders of them, or long tables with trait, rsid,
    effect_allele, other_allele and weight."""
    covariance: FilePath | None = None
    """Folder of BADGERS covariance files, which then stand in for a panel. By default `cov`, beside the databases'."""
    names: FileOrData | None = None
    """BADGERS trait list, with the lines `ID,name`."""


@dataclass(frozen=True, kw_only=True)
class LibraryInfoOptions(RunOptions):
    library: FileOrData = field(kw_only=False)
    """The library's folder. With --out, its traits and weights are exported."""
