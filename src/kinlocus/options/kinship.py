"""Options that name a kinship matrix, and those of `kinlocus kinship`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kinlocus.options.common import FileOrData, Names, RunOptions
from kinlocus.options.compute import DeviceOptions
from kinlocus.options.genotypes import GenotypeOptions

if TYPE_CHECKING:
    type FilesOrData = Any
else:
    FilesOrData = list[Path]


@dataclass(frozen=True, kw_only=True)
class KinshipOptions:
    grm: FilesOrData | None = None
    """Kinship from kinlocus, GCTA, plink, KING, GEMMA, GMMAT or POLMM: a file, prefix or folder. Built if absent.
    Several matrices get a variance each."""
    grm_ids: FileOrData | None = None
    """The people of a --grm that has no IDs, one a line in the order of its rows. By default the genotype file's."""
    grm_scale: Literal["relationship", "kinship", "ibs"] | None = None
    """What --grm holds, where that is not recognised: siblings at 0.5, siblings at 0.25, or identity by state."""
    no_kinship: bool = False
    """Treat everybody as unrelated."""
    loco: bool = True
    """Leave the tested chromosome out of a dense matrix that is built here."""


@dataclass(frozen=True, kw_only=True)
class BuildKinshipOptions(DeviceOptions, GenotypeOptions, RunOptions):
    method: Literal["grm", "ibs", "pedigree", "sparse"] | None = None
    """A dense GRM, identity by state, twice the pedigree's kinship, or a sparse GRM with ancestry removed. By default
    grm for up to 2,000 people and sparse for more."""
    pedigree: FileOrData | None = None
    """Table of FID, IID, father and mother for --method pedigree. By default the parents in the .fam or .psam."""
    pca: int | None = None
    """Number of principal components. By default 10 of a dense matrix, and for sparse kinship those that are real."""
    sparse_cutoff: float | None = None
    """Smallest relationship that a sparse matrix keeps. By default 0.05, or more if the variants are few."""
    sparse_variants: int = 32_768
    """Most variants that sparse kinship is estimated from."""
    maf: float = 0.01
    """Use only variants with at least this minor allele frequency."""
    geno: float | None = None
    """Leave out variants with a higher share of missing calls."""
    extract: FileOrData | None = None
    """Use only the variants whose IDs this file lists."""
    exclude: FileOrData | None = None
    """Leave out the variants whose IDs this file lists."""
    chr: Names | None = None
    """Use only these autosomes, such as 1-5,7-22."""
