"""One interface over bed, pgen, VCF/BCF and BGEN."""

from kinlocus.io.genotypes.opening import open_genotypes
from kinlocus.io.genotypes.source import Block, GenotypeSource, Part

__all__ = ["Block", "GenotypeSource", "Part", "open_genotypes"]
