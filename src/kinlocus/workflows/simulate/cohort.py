"""`kinlocus simulate cohort`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from kinlocus.errors import InputError
from kinlocus.io.genotypes.memory import GenotypeArrays
from kinlocus.io.genotypes.source import FEMALE, MALE, Block
from kinlocus.io.kinship.writer import write_gcta
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.options.common import as_names
from kinlocus.options.limits import check_limits
from kinlocus.options.simulate_cohort import SimulateCohortOptions
from kinlocus.parallel import thread_count
from kinlocus.progress import track
from kinlocus.relatedness.pedigree import pedigree_relationship
from kinlocus.report.simulation import write_cohort_report
from kinlocus.simulation import cohort
from kinlocus.simulation.cohort.traits import LOGISTIC_SD, sigma_of_heritability
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.simulate.variants import store_genotypes, variant_table

_GENOTYPES, _KINSHIP = "cohort", "pedigree"
_MOST_CALLS_IN_MEMORY = 500_000_000
_LIMITS = {
    "people": (2, 5_000_000),
    "generations": (1, 6),
    "children": (1, 10),
    "populations": (1, 100),
    "fst": (0, 0.9),
    "variants": (1, 1_000_000_000),
    "chromosomes": (1, 22),
    "min_maf": (0.00002, 0.5),
    "max_maf": (0.0001, 0.5),
    "missing_rate": (0, 0.99),
    "causal": (0, 10_000),
    "sigma": (0, 100),
    "heritability": (0, 0.999),
    "prevalence": (0.0001, 0.9999),
    **dict.fromkeys(["unrelated", "admixed", "ld"], (0, 1)),
    **dict.fromkeys(["effect", "age_effect", "female_effect", "ancestry_effect"], (-100, 100)),
}


@dataclass(frozen=True, repr=False)
class SimulatedCohort(Result):
    people: pl.DataFrame
    """The pedigree, with each person's polygenic effect and shares of ancestry."""
    phenotypes: pl.DataFrame
    truth: pl.DataFrame
    """The planted variants and their effects."""
    relationship: sparse.csr_array
    """Twice the pedigree's kinship, in the order of `people`."""
    parameters: dict[str, float | list[float]]
    bfile: Path | None
    """Prefix of the genotype files, if there is an output folder."""
    genotypes: GenotypeArrays | None
    """The genotypes in memory, if there is none."""
    failures: tuple[str, ...] = ()

    def summary(self) -> str:
        where = f" Genotypes are in {self.bfile}.bed." if self.bfile else ""
        return (
            f"Simulated {self.people.height:,} people in {self.people['fid'].n_unique():,} families, with "
            f"{self.truth.height} planted effects and a heritability of {self.parameters['heritability']:.2f}.{where}"
        )


@command(SimulateCohortOptions)
def simulate_cohort(options: SimulateCohortOptions) -> SimulatedCohort:
    """Simulate families with genotypes, an ordinal, a binary and a quantitative trait, and known truth."""
    _check(options)
    model = _trait_model(options)
    with open_run("simulate cohort", options, []) as run:
        rng = np.random.default_rng(options.seed)
        pedigree = cohort.draw_pedigree(
            options.people,
            rng,
            generations=options.generations,
            children=options.children,
            unrelated=options.unrelated,
            populations=options.populations,
            admixed=options.admixed,
        )
        people = _people_table(pedigree)
        planted = _PlantedEffects(options)
        genome = cohort.GenomeModel(
            **{field.name: getattr(options, field.name) for field in fields(cohort.GenomeModel)}
        )
        chunks = cohort.simulate_genotypes(pedigree, genome, options.seed, thread_count(options.threads))
        genotypes = store_genotypes(run, _GENOTYPES, people, planted.blocks(chunks))

        covariates = cohort.draw_covariates(
            pedigree, rng, age_effect=options.age_effect, female_effect=options.female_effect
        )
        first_population = pedigree.ancestry[:, 0] - pedigree.ancestry[:, 0].mean()
        fixed = covariates.effect + planted.total + options.ancestry_effect * first_population
        traits = cohort.draw_traits(pedigree, model, rng, fixed)
        observed = {"stage": traits.stage, "case": traits.case, "score": traits.score.round(5)}
        shares = {f"ancestry_{number}": share for number, share in enumerate(pedigree.ancestry.T, start=1)}
        result = SimulatedCohort(
            people=people.with_columns(polygenic=traits.polygenic, **shares),
            phenotypes=people.select(FID="fid", IID="iid", **observed, age=covariates.age, female=covariates.female),
            truth=pl.concat(planted.tables),
            relationship=pedigree_relationship(pedigree.parents),
            parameters={
                "sigma": model.sigma,
                "heritability": model.sigma**2 / (model.sigma**2 + LOGISTIC_SD**2),
                "stage_cuts": traits.stage_cuts.tolist(),
                "case_cut": traits.case_cut,
            },
            bfile=run.path and run.path / _GENOTYPES,
            genotypes=genotypes,
        )
        _write_tables(run, result)
    return result


class _PlantedEffects:
    """Turns chunks into blocks, and adds up the effects of their causal variants on the way."""

    def __init__(self, options: SimulateCohortOptions) -> None:
        self._options = options
        self.tables: list[pl.DataFrame] = []
        self.total = np.zeros(options.people)

    def blocks(self, chunks: Iterable[cohort.GenotypeChunk]) -> Iterator[Block]:
        planted = 0
        with track("Simulating variants", self._options.variants) as advance:
            for chunk in chunks:
                variants = variant_table(chunk)
                if chunk.causal.size or not self.tables:
                    effects = self._options.effect * (-1.0) ** (planted + np.arange(chunk.causal.size))
                    dosages, planted = chunk.causal_dosages, planted + chunk.causal.size
                    means = dosages.mean(axis=1, dtype=np.float64)
                    self.total += effects @ dosages - effects @ means
                    self.tables.append(variants[chunk.causal].with_columns(frequency=means / 2, effect=effects))
                yield Block(variants, chunk.genotypes)
                advance(variants.height)


def _people_table(pedigree: cohort.Pedigree) -> pl.DataFrame:
    def name(letter: str, column: str) -> pl.Expr:
        number = (pl.col(column) + 1).cast(pl.String).str.zfill(len(str(len(pedigree))))
        return pl.when(pl.col(column) >= 0).then(letter + number).alias(column)

    indices = {
        "fid": pedigree.family,
        "iid": range(len(pedigree)),
        "father": pedigree.father,
        "mother": pedigree.mother,
    }
    sex = np.where(pedigree.female, FEMALE, MALE).astype(np.int8)
    return pl.DataFrame(indices).select(name("F", "fid"), *(name("P", column) for column in list(indices)[1:]), sex=sex)


def _write_tables(run: RunFolder, result: SimulatedCohort) -> None:
    if run.path is None:
        return
    run.write_table("phenotypes.tsv", result.phenotypes)
    run.write_table("truth.tsv", result.truth)
    run.write_table("people.tsv", result.people)
    write_gcta(run, _KINSHIP, result.people, result.relationship)
    run.record(truth=result.parameters)
    write_cohort_report(run, result.phenotypes, result.truth, result.parameters)


def _check(options: SimulateCohortOptions) -> None:
    check_limits(options, _LIMITS)
    needs_populations = options.populations == 1 and bool(options.admixed or options.ancestry_effect)
    too_large = options.out is None and options.people * options.variants > _MOST_CALLS_IN_MEMORY
    for is_wrong, message in (
        (options.min_maf > options.max_maf, "--min-maf is above --max-maf. Lower it."),
        (options.causal > options.variants, "--causal is above --variants. Lower it."),
        (None not in (options.sigma, options.heritability), "Give --sigma or --heritability, not both."),
        (needs_populations, "--admixed and --ancestry-effect need --populations 2 or more."),
        (too_large, f"More than {_MOST_CALLS_IN_MEMORY:,} genotypes are not held in memory. Give a folder as `out`."),
    ):
        if is_wrong:
            raise InputError(message)


def _trait_model(options: SimulateCohortOptions) -> cohort.TraitModel:
    written = as_names(options.level_shares)
    shares = pl.Series(written, dtype=pl.String).cast(pl.Float64, strict=False).fill_null(math.nan).to_list()
    if len(shares) < 2 or not all(0 < share < math.inf for share in shares):
        raise InputError(
            f"--level-shares is {' '.join(written)}. Give two or more positive numbers, as in 0.2 0.5 0.3."
        )
    sigma = cohort.TraitModel.sigma if options.sigma is None else options.sigma
    if options.heritability is not None:
        sigma = sigma_of_heritability(options.heritability)
    return cohort.TraitModel(sigma=sigma, level_shares=shares, prevalence=options.prevalence)
