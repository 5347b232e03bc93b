"""From options to a genotype source."""

from pathlib import Path

from kinlocus.errors import InputError
from kinlocus.io.genotypes.bed import BedSource, bed_paths
from kinlocus.io.genotypes.genome import Genome
from kinlocus.io.genotypes.source import GenotypeSource
from kinlocus.options.builds import normalise_build
from kinlocus.options.genotypes import GenotypeOptions


def open_genotypes(options: GenotypeOptions, *, build: str | None = None) -> GenotypeSource:
    """Open the genotypes that the options name, and check all that can be checked without decoding them."""
    genome = Genome(normalise_build(build) if build else None, options.autosome_num)
    prefixes = [options.bfile] if isinstance(options.bfile, str | Path) else list(options.bfile or [])
    if len(prefixes) != 1:
        raise InputError("Give one prefix with --bfile.")
    bed, bim, fam = bed_paths(prefixes[0])
    return BedSource(bed, bim, fam, genome)
