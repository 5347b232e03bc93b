"""Options that name genotypes and choose people and variants from them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kinlocus.options.common import FileOrData, FilePaths, Names

GENOTYPE_FILES = ("bfile", "pfile", "vcf", "bgen")
GENOTYPE_SOURCES = (*GENOTYPE_FILES, "genotypes")


@dataclass(frozen=True, kw_only=True)
class GenotypeOptions:
    bfile: FilePaths | None = None
    """Prefix of .bed, .bim and .fam files; one, or one per chromosome."""
    pfile: FilePaths | None = None
    """Prefix of .pgen, .pvar and .psam files; one, or one per chromosome."""
    vcf: FilePaths | None = None
    """VCF or BCF files; one, or one per chromosome."""
    bgen: FilePaths | None = None
    """BGEN files; one, or one per chromosome."""
    sample: FilePaths | None = None
    """The .sample file of the BGEN files; one for all, or one for each."""
    bgen_ref: Literal["first", "last"] | None = None
    """Which allele of the BGEN files is REF: first (the default, as in UK Biobank) or last (as plink2 exports)."""
    vcf_field: Literal["GT", "DS", "GP"] | None = None
    """Read only this field of the VCF files. By default dosages (DS, then GP) come before hard calls (GT)."""
    genotypes: Any = field(default=None, metadata={"python_only": True})
    """In Python: a tuple of a [people, variants] dosage matrix, a table of people and a table of variants."""
    update_sex: FileOrData | None = None
    """File with IID and SEX (1 male, 2 female), for genotypes that do not state it."""
    autosome_num: int = 22
    """Number of autosomes, for species other than humans. The next numbers mean X, Y, XY and MT."""
    keep: FileOrData | None = None
    """Use only the people listed in this file."""
    remove: FileOrData | None = None
    """Leave out the people listed in this file."""


@dataclass(frozen=True, kw_only=True)
class VariantFilterOptions:
    extract: FileOrData | None = None
    """Use only the variants whose IDs this file lists."""
    exclude: FileOrData | None = None
    """Leave out the variants whose IDs this file lists."""
    chr: Names | None = None
    """Use only these chromosomes, such as 1-4,22,X."""
    maf: float | None = None
    """Skip variants with a lower minor allele frequency."""
    mac: float = 5
    """Skip variants with a lower minor allele count."""
    geno: float | None = None
    """Skip variants with a higher share of missing calls."""
    hwe: float | None = None
    """Skip variants with a lower P in the exact test of Hardy-Weinberg equilibrium."""
