"""Options of `kinlocus score`."""

from dataclasses import dataclass

from kinlocus.options.common import FileOrData, Names, RunOptions
from kinlocus.options.genotypes import GenotypeOptions


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(GenotypeOptions, RunOptions):
    library: FileOrData
    """The library's folder."""
    traits: Names | None = None
    """Compute only these scores."""
    traits_from: FileOrData | None = None
    """Compute only the scores in this table's column `trait`; only the significant ones if it is a result of bwas."""
    extract: FileOrData | None = None
    """Use only the variants of the genotypes whose IDs this file lists."""
    exclude: FileOrData | None = None
    """Leave out the variants of the genotypes whose IDs this file lists."""
    chr: Names | None = None
    """Use only these chromosomes, such as 1-4,22,X."""
    nonfounders: bool = False
    """Fill missing calls with everybody's mean, and not with that of the people who have no parent listed."""
