"""Options of `kinlocus simulate cohort`."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.common import Names, RunOptions


@dataclass(frozen=True, kw_only=True)
class SimulateCohortOptions(RunOptions):
    people: int = 570
    """Number of people."""
    generations: int = 3
    """Generations in a family. With 1, nobody is related."""
    children: float = 3.0
    """Mean number of children of a couple."""
    unrelated: float = 0.0
    """Share of people who have no relative in the cohort."""
    populations: int = 1
    """Number of ancestral populations."""
    fst: float = 0.1
    """Fst between the populations."""
    admixed: float = 0.0
    """Share of families whose founders are mixtures of the populations."""
    variants: int = 20_000
    """Number of variants."""
    chromosomes: int = 22
    """Number of autosomes."""
    x: bool = False
    """Add chromosome X."""
    spectrum: Literal["realistic", "uniform"] = "realistic"
    """Distribution of allele frequencies. The realistic one has mostly rare alleles."""
    min_maf: float = 0.01
    """Lowest minor allele frequency in the ancestral population."""
    max_maf: float = 0.5
    """Highest minor allele frequency in the ancestral population."""
    ld: float = 0.9
    """Strength of LD between neighbouring variants, from 0 (none) to 1."""
    missing_rate: float = 0.0
    """Share of genotype calls that are missing."""
    causal: int = 3
    """Number of variants with a planted effect."""
    effect: float = 1.0
    """Size of each planted effect, per allele on the latent scale. Signs alternate."""
    sigma: float | None = None
    """SD of the polygenic effect. 1.5 unless --heritability is given."""
    heritability: float | None = None
    """Heritability on the latent scale, instead of --sigma."""
    level_shares: Names = "0.14,0.14,0.62,0.10"
    """Shares of the levels of the trait `stage`."""
    prevalence: float = 0.3
    """Share of cases in the trait `case`."""
    age_effect: float = 0.05
    """Effect of a year of age."""
    female_effect: float = 0.3
    """Effect of being female."""
    ancestry_effect: float = 0.0
    """Difference between the first population and the others, on the latent scale."""
