"""Names and alleles for simulated variants, and where their genotypes go."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from kinlocus.io.genotypes.bed import bed_paths, write_bed_files
from kinlocus.io.genotypes.memory import GenotypeArrays
from kinlocus.io.genotypes.source import Block
from kinlocus.io.run_folder import RunFolder
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.simulation.cohort import GenotypeChunk

_ALLELES = pl.DataFrame({"effect_allele": list("AGCTACGT"), "other_allele": list("GATCCATG")})  # no A/T or C/G


def variant_table(chunk: GenotypeChunk) -> pl.DataFrame:
    return _ALLELES[chunk.positions % _ALLELES.height].select(
        pl.lit(chunk.chromosome).alias("chromosome"),
        pl.Series("position", chunk.positions),
        pl.format("v{}", pl.int_range(pl.len()) + chunk.first + 1).alias("id"),
        pl.all(),
    )


def store_genotypes(
    run: RunFolder, prefix: str, people: pl.DataFrame, blocks: Iterable[Block]
) -> GenotypeArrays | None:
    """Packed blocks go to the run's folder as plink files. Without a folder they are returned."""
    if run.path is None:
        held = list(blocks)
        everyone = PeopleSubset(np.arange(people.height), people.height)
        dosages = decode(np.concatenate([block.genotypes for block in held]), everyone)
        return GenotypeArrays(dosages.T, people, pl.concat([block.variants for block in held]))
    names = [path.name for path in bed_paths(prefix)]
    write_bed_files(*map(run.stage, names), people=people, blocks=blocks)
    run.publish(*names)
    return None
