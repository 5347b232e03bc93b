"""One interface over bed, pgen, VCF/BCF and BGEN."""

from kinlocus.io.genotypes.memory import GenotypeArrays
from kinlocus.io.genotypes.opening import open_genotypes
from kinlocus.io.genotypes.source import Block, GenotypeSource, Part

__all__ = ["Block", "GenotypeArrays", "GenotypeSource", "Part", "open_genotypes"]
