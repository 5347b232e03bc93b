"""The share of null variants with P < 1e-4 in families, over many draws of the traits."""

from functools import partial

import numpy as np
from checks import Check
from gwas_checks.cohorts import families, scan, write
from matplotlib.figure import Figure

from kinlocus.simulation.cohort import TraitModel, draw_traits

LEVEL, DRAWS, VARIANTS = 1e-4, 16, 160_000
SHARES = {"balanced": (0.25,) * 4, "skewed": (0.14, 0.14, 0.62, 0.1), "8%-cases": (0.92, 0.08)}
# people, and whether a GRM of other variants is supplied. Above 2,000 people the kinship built is sparse.
KINSHIPS = {"supplied": (570, True), "built": (570, False), "built-sparse": (2400, False)}


def null_rate(kinship, levels, work):
    people, supplied = KINSHIPS[kinship]
    cohort = families(people, seed=people, generations=3, populations=2)
    # Every second variant has frequency 0.02, the hardest case.
    halves = cohort.packed(VARIANTS // 2, 0.02, 0.02), cohort.packed(VARIANTS // 2, 0.02, 0.5)
    prefix = write(work / f"null-{people}", np.stack(halves, axis=1).reshape(VARIANTS, -1), people)
    fixed = cohort.covariate_effect + 0.5 * cohort.pedigree.ancestry[:, 0]
    model = TraitModel(level_shares=SHARES[levels])
    traits = {f"draw_{draw}": draw_traits(cohort.pedigree, model, cohort.rng, fixed).stage for draw in range(DRAWS)}
    kind = "ordinal" if len(SHARES[levels]) > 2 else "binary"
    result = scan(prefix, traits, kind, cohort.covariates, grm=cohort.grm() if supplied else None)

    tables = [result[trait].variants for trait in traits]
    strengths = np.concatenate([-table["log10_p_value"].to_numpy() for table in tables])
    is_rare = np.concatenate([table["base_pair_location"].to_numpy() % 2 == 1 for table in tables])
    figure = Figure(figsize=(4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, chosen in (("frequency 0.02", strengths[is_rare]), ("0.02 to 0.5", strengths[~is_rare])):
        ranks = np.unique(np.geomspace(1, len(chosen), 300).astype(int))
        axes.plot(-np.log10((ranks - 0.5) / len(chosen)), np.sort(chosen)[-ranks], ".", label=label)
        passed = (chosen > -np.log10(LEVEL)).sum()
        ratio = passed / len(chosen) / LEVEL
        measured = f"{ratio:.2f} times the level ({passed} of {len(chosen):,})"
        yield Check(f"calibration, {kinship} kinship, {levels}, {label}", measured, "0.5 to 1.5", 0.5 <= ratio <= 1.5)
    axes.axline((0, 0), slope=1, color="grey")
    axes.set(xlabel="Expected -log10 P", ylabel="Observed -log10 P")
    axes.legend()
    figure.savefig(work / f"calibration-{kinship}-{levels}.png")


CHECKS = {f"{kinship}-{levels}": partial(null_rate, kinship, levels) for kinship in KINSHIPS for levels in SHARES}
