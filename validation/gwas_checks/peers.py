"""Agreement with GEMMA, R's ordinal and plink2."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
from checks import Check
from gwas_checks.cohorts import families, scan, write
from matplotlib.figure import Figure

import kinlocus
from kinlocus.kernels.packed import pack
from kinlocus.simulation.cohort import TraitModel, draw_traits

MICE = Path("/usr/share/doc/gemma/example")
CLM = """
data <- read.delim("clm.tsv"); variants <- grep("^v", names(data), value = TRUE)
fit <- function(v) coef(summary(ordinal::clm(factor(y) ~ data[[v]] + age + female, data = data)))["data[[v]]", 1:2]
write.table(t(sapply(variants, fit)), "clm.out", row.names = FALSE, col.names = FALSE)
"""


def _run(work, *words):
    subprocess.run([str(word) for word in words], cwd=work, check=True, capture_output=True)


def _scatter(path, theirs, ours, label):
    figure = Figure(figsize=(4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(theirs, ours, ".")
    axes.axline((0, 0), slope=1, color="grey")
    axes.set(xlabel=f"Peer's {label}", ylabel=f"kinlocus's {label}")
    figure.savefig(path)


def mice(work):
    if not (shutil.which("gemma") and MICE.is_dir()):
        yield "mice need Debian's gemma and gemma-doc"
        return
    for suffix in ("bed", "bim", "fam"):
        (work / f"mice.{suffix}").write_bytes(gzip.decompress((MICE / f"mouse_hs1940.{suffix}.gz").read_bytes()))
    _run(work, "gemma", "-bfile", "mice", "-gk", 1, "-o", "mice")
    _run(work, "gemma", "-bfile", "mice", "-k", "output/mice.cXX.txt", "-lmm", 3, "-o", "mice")
    theirs = pl.read_csv(work / "output" / "mice.assoc.txt", separator="\t")
    (result,) = kinlocus.gwas(bfile=work / "mice", grm=work / "output" / "mice.cXX.txt").traits.values()
    # Many of these variants have no position, and so are in the second table.
    ours = pl.concat([table.select("id", "log10_p_value") for table in (result.variants, result.skipped)]).drop_nulls()
    both = theirs.join(ours, left_on="rs", right_on="id")
    pair = -np.log10(both["p_score"].to_numpy()), -both["log10_p_value"].to_numpy()
    _scatter(work / "mice.png", *pair, "-log10 P")
    correlation = np.corrcoef(*pair)[0, 1]
    measured = f"correlation {correlation:.5f} over {both.height:,} of GEMMA's {theirs.height:,} variants"
    yield Check("mice, log P beside GEMMA's score test", measured, "over 0.998", correlation > 0.998)


def _plink2(work, genotypes, trait, covariates):
    """Effects and standard errors, for a trait coded 0/1 or a quantitative one."""
    people, is_binary = len(trait), len(set(trait)) == 2
    write(work / "peer", pack(genotypes), people)
    ids = pl.DataFrame({"#IID": [f"p{person}" for person in range(people)]})
    ids.with_columns(y=trait + is_binary).write_csv(work / "peer.pheno", separator="\t")
    ids.hstack(pl.DataFrame(covariates, orient="row")).write_csv(work / "peer.covar", separator="\t")
    files = "--bfile peer --no-psam-pheno --pheno peer.pheno --covar peer.covar --covar-variance-standardize --out peer"
    _run(work, "plink2", *files.split(), "--glm", "hide-covar", "omit-ref", "cols=+beta")
    table = pl.read_csv(work / f"peer.y.glm.{'logistic.hybrid' if is_binary else 'linear'}", separator="\t")
    return table["BETA"].to_numpy(), table["SE"].to_numpy()


def _clm(work, genotypes, trait, covariates):
    columns = {"y": trait, "age": covariates[:, 0], "female": covariates[:, 1]}
    pl.DataFrame(columns | {f"v{row}": values for row, values in enumerate(genotypes)}).write_csv(
        work / "clm.tsv", separator="\t"
    )
    _run(work, "Rscript", "-e", CLM)
    return np.loadtxt(work / "clm.out").T


def _planted(cohort, model, variants, effects, fixed):
    genotypes = cohort.dosages(variants)
    return genotypes, draw_traits(cohort.pedigree, model, cohort.rng, fixed + effects @ genotypes[: len(effects)])


def _agreement(name, ours, theirs, errors, most):
    worst = np.abs((ours.to_numpy() - theirs) / errors).max()
    return Check(name, f"worst difference {worst:.3f} SE over {len(theirs)} variants", f"under {most} SE", worst < most)


def no_kinship(work):
    if not (shutil.which("plink2") and shutil.which("Rscript")):
        yield "no-kinship needs plink2, and R with ordinal"
        return
    cohort = families(1000, seed=21, generations=1)
    genotypes, drawn = _planted(
        cohort, TraitModel(sigma=0), 200, np.array([1.5, -1, 0.6, 0.3]), cohort.covariate_effect
    )
    peers = {"ordinal": (drawn.stage, _clm), "binary": (drawn.case, _plink2), "quantitative": (drawn.score, _plink2)}
    for kind, (trait, peer) in peers.items():
        ours = scan(genotypes, {"y": trait}, kind, cohort.covariates, no_kinship=True, prior_sd=np.inf).variants
        beta, errors = peer(work, genotypes, trait, cohort.covariates)
        _scatter(work / f"no-kinship-{kind}.png", beta, ours["beta"], "beta")
        name = f"flat prior, {kind}, beside {'clm' if peer is _clm else 'plink2'}"
        yield _agreement(f"{name}, beta", ours["beta"], beta, errors, 0.1)
        yield _agreement(f"{name}, posterior mean", ours["posterior_mean"], beta, errors, 0.25)


def population_scale(work):
    if not (shutil.which("plink2") and shutil.which("Rscript")):
        yield "population-scale needs plink2, and R with ordinal"
        return
    cohort = families(1500, seed=22, generations=2)
    kinship = cohort.grm()
    for sigma, prevalence in ((1, 0.3), (2, 0.08), (2, 0.5), (3, 0.3)):
        sums = {"binary": np.zeros(2), "ordinal": np.zeros(2)}
        for _ in range(8):
            model = TraitModel(sigma=sigma, prevalence=prevalence)
            genotypes, drawn = _planted(cohort, model, 12, np.full(12, 0.25 + 0.15 * sigma), cohort.covariate_effect)
            for kind, trait, peer in (("binary", drawn.case, _plink2), ("ordinal", drawn.stage, _clm)):
                ours = scan(genotypes, {"y": trait}, kind, cohort.covariates, grm=kinship).variants["beta"].sum()
                sums[kind] += ours, peer(work, genotypes, trait, cohort.covariates)[0].sum()
        for kind, (ours, theirs) in sums.items():
            name = f"mean beta in families, {kind}, sigma {sigma}" + f", {prevalence:.0%} cases" * (kind == "binary")
            yield Check(
                name, f"{ours / theirs:.3f} times plain regression's", "within 5%", abs(ours / theirs - 1) < 0.05
            )


def nearly_unrelated(work):
    if not shutil.which("plink2"):
        yield "nearly-unrelated needs plink2"
        return
    cohort = families(4000, seed=23, generations=2, unrelated=0.995)
    covariates = np.c_[cohort.covariates, cohort.rng.normal(0, 0.01, (4000, 10))]
    fixed = cohort.covariate_effect + covariates[:, 2:] @ cohort.rng.normal(0, 25, 10)
    genotypes, drawn = _planted(cohort, TraitModel(sigma=0.5), 8000, np.array([0.8, -0.5, 0.3]), fixed)
    for kind, trait in (("binary", drawn.case), ("quantitative", drawn.score)):
        ours = scan(genotypes, {"y": trait}, kind, covariates).variants
        beta, errors = _plink2(work, genotypes, trait, covariates)
        _scatter(work / f"nearly-unrelated-{kind}.png", beta, ours["posterior_mean"], "effect")
        for column in ("beta", "posterior_mean"):
            yield _agreement(f"4,000 nearly unrelated, {kind}, {column}", ours[column], beta, errors, 0.3)


CHECKS = {
    "mice": mice,
    "no-kinship": no_kinship,
    "population-scale": population_scale,
    "nearly-unrelated": nearly_unrelated,
}
