"""`kinlocus simulate biobank`."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.genotypes.memory import GenotypeArrays
from kinlocus.io.genotypes.source import Block
from kinlocus.io.regions import NAMED_REGIONS
from kinlocus.io.run_folder import open_run
from kinlocus.kernels.packed import PeopleSubset, count_alleles, decode, pack
from kinlocus.options.limits import check_limits
from kinlocus.options.simulate_biobank import SimulateBiobankOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.progress import track
from kinlocus.report.simulation import write_biobank_report
from kinlocus.simulation import cohort
from kinlocus.simulation.biobank import NONE, STRETCH, BiobankModel, draw_effects, draw_noise, z_scores
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.simulate.variants import store_genotypes, variant_table

_POPULATION, _MOST_CELLS = 2000, 500_000_000
_CELLS_A_ROW = 10  # a row of a GWAS takes the memory of so many dosages
_LIMITS = {
    "traits": (1, 10_000),
    "variants": (1000, 20_000_000),
    "people": (10, 100_000),
    "group_size": (1, 10_000),
    "linked": (0, 10_000),
    **dict.fromkeys(["training_n", "outcome_n", "replication_n"], (100, 100_000_000)),
    **dict.fromkeys(["ld", "heritability", "outcome_heritability", "group_correlation", "overlap"], (0, 1)),
    "phenotype_correlation": (-1, 1),
    **dict.fromkeys(["effect", "locus_effect"], (-0.3, 0.3)),
}


@dataclass(frozen=True, repr=False)
class SimulatedBiobank(Result):
    """The GWAS are files if there is an output folder, and tables if there is none."""

    truth: pl.DataFrame
    """Each trait's group, and its link with the outcome."""
    bfile: Path | None
    """Prefix of the panel's files, if there is an output folder."""
    genotypes: GenotypeArrays | None
    """The panel in memory, if there is none."""
    manifest: Path | dict[str, pl.DataFrame]
    outcome: Path | pl.DataFrame
    replication: Path | pl.DataFrame
    failures: tuple[str, ...] = ()

    def summary(self) -> str:
        linked = (self.truth["link"] != NONE).sum()
        done = f"Simulated {self.truth.height} traits, {linked} of them linked with the outcome."
        if self.bfile is None:
            return done
        return (
            f"{done} Next:\n"
            f"  kinlocus library build --manifest {self.manifest} --bfile {self.bfile} --build GRCh37 --out library\n"
            f"  kinlocus bwas --library library --sumstats {self.outcome} --replication {self.replication} --out scan"
        )


@command(SimulateBiobankOptions)
def simulate_biobank(options: SimulateBiobankOptions) -> SimulatedBiobank:
    """Simulates a reference panel, training GWAS, and an outcome with its replication, linked in known ways."""
    population, threads = max(_POPULATION, options.people), thread_count(options.threads)
    _check(options, population)
    shared = options.overlap * options.outcome_n
    intercept = options.phenotype_correlation * shared / (options.training_n * options.outcome_n) ** 0.5
    model = BiobankModel(**{field.name: getattr(options, field.name) for field in fields(BiobankModel)})
    with open_run("simulate biobank", options) as run:
        rng, everyone = np.random.default_rng(options.seed), PeopleSubset(np.arange(population), population)
        pedigree = cohort.draw_pedigree(population, rng, generations=1)
        genome = cohort.GenomeModel(variants=options.variants, ld=options.ld, min_maf=0.05)
        chunks = list(cohort.simulate_genotypes(pedigree, genome, options.seed, threads))
        variants = pl.concat(map(variant_table, chunks), rechunk=True)
        locus = _nearest_to_apoe(variants, options.build)
        effects = draw_effects(model, options.variants, locus, rng)
        sizes = np.array([*[options.training_n] * options.traits, options.outcome_n, options.replication_n])
        z = _draw_all(chunks, effects, sizes, intercept, everyone, rng, threads)

        # Neighbours in the simulator's order share recombinations, so only a random sample has the population's LD.
        sample = PeopleSubset(rng.choice(population, options.people, replace=False), population)
        people = pl.DataFrame({"iid": [f"P{number + 1}" for number in range(options.people)]})
        calls = ordered_map(lambda chunk: pack(decode(chunk.genotypes, sample)), chunks, threads)
        genotypes = store_genotypes(run, "panel", people, map(Block, map(variant_table, chunks), calls, strict=True))
        frequency = np.concatenate([count_alleles(chunk.genotypes, everyone).mean for chunk in chunks]) / 2
        truth = _truth(model, effects, intercept)
        studies = ordered_map(lambda at: _gwas(variants, frequency, z[at], sizes[at]), range(len(z)), threads)
        if run.path is None:
            *training, outcome, replication = studies
            manifest = dict(zip(truth["trait"], training, strict=True))
            return SimulatedBiobank(truth, None, genotypes, manifest, outcome, replication)
        files = [*(f"gwas/{trait}.tsv" for trait in truth["trait"]), "outcome.tsv", "replication.tsv"]
        with track("Writing GWAS", len(files)) as advance:
            for name, table in zip(files, studies, strict=True):
                run.write_table(name, table, verbatim=True)
                advance(1)
        run.write_table("manifest.tsv", truth.select("trait", path=pl.Series(files[:-2]), n=options.training_n))
        run.write_table("truth.tsv", truth)
        run.record(truth={"shared_locus": variants.row(locus, named=True)})
        write_biobank_report(run, truth)
        listed, outcome_file, replication_file = (run.path / name for name in ("manifest.tsv", *files[-2:]))
        return SimulatedBiobank(truth, run.path / "panel", None, listed, outcome_file, replication_file)


def _check(options: SimulateBiobankOptions, population: int) -> None:
    check_limits(options, _LIMITS)
    if options.variants * (options.traits + population // 16) > _MOST_CELLS:
        raise InputError("So many variants, traits and people would take over 4 GB. Simulate fewer of one of them.")
    if options.out is None and options.variants * (_CELLS_A_ROW * options.traits + options.people) > _MOST_CELLS:
        raise InputError("So many variants, traits and people are not held in memory. Give a folder as `out`.")
    if (shared := options.overlap * options.outcome_n) > options.training_n:
        raise InputError(f"--overlap asks for {shared:,.0f} shared people, more than --training-n. Lower it.")


def _nearest_to_apoe(variants: pl.DataFrame, build: str | None) -> int:
    chromosome, first, last = NAMED_REGIONS["apoe"]["GRCh38" if build == "GRCh38" else "GRCh37"]
    distance = (pl.col("position") - (first + last) // 2).abs() + (pl.col("chromosome") != str(chromosome)) * 1e9
    return variants.select(distance.arg_min()).item()


def _draw_all(
    chunks: list[cohort.GenotypeChunk],
    effects: np.ndarray,
    sizes: np.ndarray,
    intercept: float,
    people: PeopleSubset,
    rng: np.random.Generator,
    threads: int,
) -> np.ndarray:
    """[studies, variants]. The last two studies are both of the outcome."""
    z, of_study = np.empty((len(sizes), effects.shape[1]), np.float32), [*range(len(effects)), -1]

    def fill(stretch: tuple[int, np.ndarray, np.ndarray]) -> None:
        first, genotypes, noise = stretch
        span = slice(first, first + len(genotypes))
        z[:, span] = z_scores(decode(genotypes, people), effects[of_study, span], sizes, noise)

    # The noise is drawn in order, here, so that the result does not depend on the threads.
    stretches = (
        (chunk.first + at, chunk.genotypes[at : at + STRETCH], draw_noise(len(sizes), len(people), rng, intercept))
        for chunk in chunks
        for at in range(0, len(chunk.positions), STRETCH)
    )
    with threadpool_limits(1):  # the products are too small to share out
        list(ordered_map(fill, stretches, threads))
    return z


def _truth(model: BiobankModel, effects: np.ndarray, intercept: float) -> pl.DataFrame:
    traits = [f"trait_{number + 1:0{len(str(model.traits))}}" for number in range(model.traits)]
    lengths = np.maximum(np.linalg.norm(effects, axis=1), 1e-30)
    return pl.DataFrame({"trait": traits}).with_columns(
        group=model.groups + 1,
        link=model.links,
        effect=model.direct_effects,
        genetic_correlation=(effects[:-1] @ effects[-1] / lengths[:-1] / lengths[-1]).astype(float).round(4),
        overlap_intercept=intercept,
    )


def _gwas(variants: pl.DataFrame, frequency: np.ndarray, z: np.ndarray, n: int) -> pl.DataFrame:
    error = 1 / np.sqrt(n * np.maximum(2 * frequency * (1 - frequency), 1e-6))
    table = variants.select(
        "chromosome",
        pl.col("position").alias("base_pair_location"),
        *("effect_allele", "other_allele"),
        beta=z * error,
        standard_error=error,
        effect_allele_frequency=frequency,
        p_value=np.maximum(2 * ndtr(-np.abs(z, dtype=float)), 1e-290),
        variant_id="id",
        n=n,
    )
    return table.with_columns(pl.col(pl.Float64).round_sig_figs(5))
