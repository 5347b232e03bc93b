"""The scan's posteriors beside those of NUTS on the exact model."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from checks import Check
from gwas_checks.cohorts import KINDS, families, scan
from matplotlib.figure import Figure

import kinlocus
from kinlocus.simulation.cohort import TraitModel, draw_traits

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "data" / "families"
# people, seed, pedigree, traits
COHORTS = {
    "two-populations": (570, 11, {"generations": 2, "populations": 2}, TraitModel(level_shares=(0.25,) * 4)),
    "few-cases": (570, 12, {"generations": 2}, TraitModel(sigma=1.0, prevalence=0.08)),
    "large-families": (
        800,
        13,
        {"generations": 3},
        TraitModel(sigma=2.0, prevalence=0.5, level_shares=(0.6, 0.3, 0.1)),
    ),
}


def reference(work):
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t")
    files = {"bfile": REFERENCE / "cohort", "pheno": REFERENCE / "phenotypes.tsv", "grm": REFERENCE / "kinship"}
    result = kinlocus.gwas(**files, pheno_name=list(KINDS), trait_type=list(KINDS.values()), covar_name="age,female")
    return _compare(
        "reference",
        result,
        {trait: truth.filter(trait=trait).select("mean", "sd").to_numpy().T for trait in KINDS},
        work,
    )


def planted_cohort(name):
    """Eight rare and eight common variants, with planted effects of up to about 5 standard errors."""
    people, seed, structure, model = COHORTS[name]
    cohort = families(people, seed, **structure)
    kinship, rare = cohort.grm(), cohort.dosages(60, 0.008, 0.04)
    genotypes = np.r_[rare[rare.sum(1) >= 6][:8], cohort.dosages(8, 0.06, 0.5)]
    errors = np.sqrt(1 + 0.346 * model.sigma**2) / np.sqrt(0.2 * people * genotypes.var(1))
    effects = (np.tile([5, -4.5, 3.5, 0, -2.5, 0, 2, 0], 2) * errors).clip(-2.5, 2.5)
    fixed = cohort.covariate_effect + effects @ (genotypes - genotypes.mean(1, keepdims=True))
    drawn = draw_traits(cohort.pedigree, model, cohort.rng, fixed)
    return {"stage": drawn.stage - 1, "case": drawn.case, "score": drawn.score}, cohort.covariates, kinship, genotypes


def simulated(name, work):
    traits, covariates, kinship, genotypes = planted_cohort(name)
    exact = {}
    for trait, values in traits.items():
        if not (path := work / f"nuts-{name}-{trait}.npy").exists():
            from gwas_checks.nuts import sample_effects

            np.save(path, sample_effects(values, covariates, kinship, genotypes, quantitative=trait == "score"))
        exact[trait] = np.load(path).mean(1), np.load(path).std(1)
    return _compare(name, scan(genotypes, traits, list(KINDS.values()), covariates, grm=kinship), exact, work)


def _compare(name, result, exact, work):
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    for trait, (mean, sd) in exact.items():
        found = result[trait].variants
        error, ratio = (found["posterior_mean"].to_numpy() - mean) / sd, found["posterior_sd"].to_numpy() / sd
        left.scatter(mean / sd, error, label=trait)
        right.scatter(mean / sd, ratio)
        measured = f"worst mean {np.abs(error).max():.3f} SD off, SD ratio {ratio.min():.3f} to {ratio.max():.3f}"
        holds = np.abs(error).max() < 0.15 and np.abs(ratio - 1).max() < 0.1
        yield Check(f"posterior, {name}, {KINDS[trait]}", measured, "within 0.15 SD and 10%", holds)
    left.set(xlabel="NUTS mean / SD", ylabel="Error of the mean, in SDs", ylim=(-0.2, 0.2))
    right.set(xlabel="NUTS mean / SD", ylabel="SD / NUTS SD", ylim=(0.85, 1.15))
    left.legend()
    figure.savefig(work / f"posteriors-{name}.png")


CHECKS = {"reference": reference} | {name: partial(simulated, name) for name in COHORTS}
