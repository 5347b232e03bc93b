"""Small, odd studies drawn from seeds, and dense float64 formulas for what the summary commands should make of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr

ODDITIES = (
    *("varying N", "imputed", "rare", "100 people", "relatives", "missing calls", "monomorphic", "long LD"),
    *("huge locus", "half absent", "X", "unsorted"),
)


@dataclass
class Design:
    odd: set[str]
    variants: pl.DataFrame
    panel: np.ndarray
    """[variants, people], with NaN for a missing call."""
    population: np.ndarray
    """Standardised, [variants, people]."""
    deviation: np.ndarray
    """Each variant's SD in the population."""
    rng: np.random.Generator

    @staticmethod
    def draw(seed: int, odd: set[str] | None = None, per_chromosome: int = 120) -> Design:
        rng = np.random.default_rng(seed)
        odd = {name for name in ODDITIES if rng.random() < 0.3} if odd is None else odd
        names, people = ["1", "6", "19", "X" if "X" in odd else "22"], 100 if "100 people" in odd else 503
        count = len(names) * per_chromosome
        latent = rng.standard_normal((count, 2 * (people + 1500)))
        for row in np.flatnonzero(np.arange(count) % per_chromosome):
            ld = 0.995 if "long LD" in odd and row // per_chromosome == 1 else 0.8
            latent[row] = ld * latent[row - 1] + np.sqrt(1 - ld**2) * latent[row]
        frequency = np.where(rng.random(count) < 0.4 * ("rare" in odd), 0.006, rng.uniform(0.1, 0.9, count))
        haplotypes = ndtr(latent) < frequency[:, None]
        if "relatives" in odd:
            haplotypes[:, : 2 * people] = haplotypes[:, rng.integers(people // 3, size=2 * people)]
        if "X" in odd:  # every other person is a male, coded 0 or 2
            haplotypes[-per_chromosome:, 1::4] = haplotypes[-per_chromosome:, ::4]
        dosages = haplotypes.reshape(count, -1, 2).sum(axis=2).astype(float)
        panel, others = dosages[:, :people], dosages[:, people:]
        panel[rng.random(count) < 0.1 * ("monomorphic" in odd)] = 0
        panel[rng.random(panel.shape) < 0.04 * ("missing calls" in odd)] = np.nan
        pairs = rng.choice(["AG", "CT", "TG", "CA", "GA"], count)
        variants = pl.DataFrame(
            {
                "chromosome": np.repeat(names, per_chromosome),
                "position": np.tile(20_000_000 + 150_000 * np.arange(per_chromosome), len(names)),
                "id": [f"rs{1_000_000_000 + at}" for at in range(count)],
                "effect_allele": [pair[0] for pair in pairs],
                "other_allele": [pair[1] for pair in pairs],
            }
        )
        deviation = others.std(axis=1)
        return Design(
            odd, variants, panel, (others - others.mean(axis=1)[:, None]) / deviation[:, None], deviation, rng
        )

    def __len__(self) -> int:
        return self.variants.height

    @property
    def genotypes(self) -> tuple[np.ndarray, list[str], pl.DataFrame]:
        order = self.rng.permutation(len(self)) if "unsorted" in self.odd else np.arange(len(self))
        return self.panel[order].T, [f"p{at}" for at in range(self.panel.shape[1])], self.variants[order]

    @property
    def centred(self) -> np.ndarray:
        """The panel, where a missing call counts as the mean."""
        return np.nan_to_num(self.panel - np.nanmean(self.panel, axis=1)[:, None])

    def same_chromosome(self) -> np.ndarray:
        names = self.variants["chromosome"].to_numpy()
        return names[:, None] == names

    def gwas(self, effects: np.ndarray, n: float = 50_000) -> pl.DataFrame:
        """Of a trait with these joint effects per allele. A variant that it lacks has no beta."""
        rng, count, people = self.rng, len(self), self.population.shape[1]
        sizes = n * np.where(rng.random(count) < 0.5 * ("varying N" in self.odd), 0.1, 1)
        precise = sizes * np.where(rng.random(count) < 0.5 * ("imputed" in self.odd), rng.uniform(0.3, 1, count), 1)
        ld = self.population @ self.population.T / people * self.same_chromosome()
        noise = np.concatenate([part @ rng.standard_normal(people) for part in np.split(self.population, 4)])
        # The people who have a variant are a part of those who have the others.
        share = precise / n
        noise = np.sqrt(share / people) * noise + np.sqrt(1 - share) * rng.standard_normal(count)
        z, error = np.sqrt(precise) * (ld @ (effects * self.deviation)) + noise, precise**-0.5 / self.deviation
        beta = np.where(rng.random(count) < 0.5 * ("half absent" in self.odd), np.nan, z * error)
        return self.variants.with_columns(beta=beta, se=error, n=sizes)

    def disguised(self, table: pl.DataFrame) -> pl.DataFrame:
        """The same results in another order, and half of them for the other allele."""
        turned = pl.Series(self.rng.random(table.height) < 0.5)
        changed = {"effect_allele": pl.col("other_allele"), "other_allele": pl.col("effect_allele")}
        changed |= {name: -pl.col(name) for name in ("beta", "weight") if name in table}
        table = table.with_columns(pl.when(turned).then(new).otherwise(old).alias(old) for old, new in changed.items())
        return table[self.rng.permutation(table.height)].drop_nans()

    def weights(self, matrix: np.ndarray) -> pl.DataFrame:
        columns = self.variants.select("effect_allele", "other_allele", rsid="id")
        tables = [columns.with_columns(trait=pl.lit(f"t{at}"), weight=row) for at, row in enumerate(matrix)]
        return pl.concat(tables).filter(pl.col("weight") != 0)
