"""A small study in memory, with dense formulas as the oracle for the score commands."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr

from kinlocus.io.genotypes.bed import write_bed
from kinlocus.io.genotypes.source import Block

COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


def draw_dosages(rng, variants, people, ld=0.8):
    """[variants, people], with LD between neighbours."""
    latent = rng.standard_normal((variants, 2 * people))
    for row in range(1, variants):
        latent[row] = ld * latent[row - 1] + np.sqrt(1 - ld**2) * latent[row]
    return (ndtr(latent) < rng.uniform(0.1, 0.9, (variants, 1))).reshape(variants, people, 2).sum(axis=2).astype(float)


@dataclass
class Study:
    variants: pl.DataFrame
    dosages: np.ndarray

    @staticmethod
    def draw(seed=0, per_chromosome=150, people=301):
        """Chromosomes 1, 6 and 19, from 20 Mb in steps of 200 kb. Every tenth SNP is A/T or C/G."""
        rng, count = np.random.default_rng(seed), 3 * per_chromosome
        pairs = [
            ["AT", "GC"][at // 10 % 2] if at % 10 == 0 else ["AG", "CT", "TG", "CA"][at % 4] for at in range(count)
        ]
        variants = pl.DataFrame(
            {
                "chromosome": np.repeat(["1", "6", "19"], per_chromosome),
                "position": np.tile(20_000_000 + 200_000 * np.arange(per_chromosome), 3),
                "id": [f"rs{1_000_000_000 + at}" for at in range(count)],
                "effect_allele": [pair[0] for pair in pairs],
                "other_allele": [pair[1] for pair in pairs],
            }
        )
        return Study(variants, draw_dosages(rng, count, people))

    def write(self, prefix, dosages=None):
        dosages = self.dosages if dosages is None else dosages
        people = pl.DataFrame({"iid": [f"p{at}" for at in range(dosages.shape[1])]})
        write_bed(prefix, people, [Block(self.variants, dosages.astype(np.float32))])
        return prefix

    def weights(self, matrix, names=None):
        """The long table of a [traits, variants] matrix."""
        names = names or [f"t{at}" for at in range(len(matrix))]
        columns = self.variants.select("effect_allele", "other_allele", rsid="id")
        tables = [columns.with_columns(trait=pl.lit(name), weight=row) for name, row in zip(names, matrix, strict=True)]
        return pl.concat(tables).filter(pl.col("weight") != 0)

    def sumstats(self, z, n=10_000):
        error = 1 / np.sqrt(n * self.dosages.var(axis=1))
        numbers = {"beta": z * error, "se": error, "p": 2 * ndtr(-np.abs(z)), "eaf": self.dosages.mean(axis=1) / 2}
        return self.variants.with_columns(**numbers)

    def gwas(self, trait):
        """Score tests in the study's own people."""
        people = len(trait)
        z = np.array([np.corrcoef(row, trait)[0, 1] for row in self.dosages]) * np.sqrt(people)
        return self.sumstats(z, people / trait.var())

    def z(self, weights, z, by_chromosome=True):
        groups = self.variants["chromosome"].to_numpy() if by_chromosome else np.zeros(len(z))
        variance = sum(((weights * (groups == group)) @ self.dosages).var(axis=-1) for group in np.unique(groups))
        return weights @ (z * self.dosages.std(axis=1)) / np.sqrt(variance)


def swap(table, rows=True):
    """The same results, told for the other allele."""
    changed = {"effect_allele": pl.col("other_allele"), "other_allele": pl.col("effect_allele")}
    changed |= {"beta": -pl.col("beta"), "eaf": 1 - pl.col("eaf"), "weight": -pl.col("weight")}
    return table.with_columns(
        pl.when(rows).then(value).otherwise(name).alias(name) for name, value in changed.items() if name in table
    )


def flip(table, rows=True):
    """The same results, on the other strand."""
    alleles = pl.col("effect_allele", "other_allele")
    return table.with_columns(pl.when(rows).then(alleles.replace(COMPLEMENT)).otherwise(alleles).name.keep())


def save(table, path):
    table.write_csv(path, separator="\t", null_value="NA")
    return path


def read(path):
    return pl.read_csv(path, separator="\t", null_values=["NA", "#NA"], infer_schema_length=None)
