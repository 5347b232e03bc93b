"""Times `gwas` beside its fastest peers: whole processes, with their output, on all cores.

    python benchmarks/gwas.py [--work DIR] [CASE ...]

Inputs are simulated on first use and kept in the work folder, where they take 6 GB. Needs plink2. The quantitative
peer is JanusX, if its `jx` is on the PATH.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from measure import KINLOCUS, Timing, run_cases, timed

KINDS = {"stage": "ordinal", "case": "binary", "score": "quantitative"}
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def cohort(work: Path, people: int, variants: int, spectrum: str = "uniform") -> Path:
    """Nuclear families. The uniform spectrum is the slower one for kinlocus, whose work grows with the carriers."""
    folder = work / f"{people}x{variants}-{spectrum}"
    if not (folder / "report.html").exists():
        sizes = ["--people", people, "--variants", variants, "--spectrum", spectrum]
        timed([*KINLOCUS, "simulate", "cohort", *sizes, "--generations", 2, "--out", folder, "--overwrite"])
    return folder


def grm(folder: Path, variants: int) -> Path:
    prefix = folder / f"grm-{variants}"
    if not prefix.with_suffix(".grm.bin").exists():
        timed(
            [
                "plink2",
                "--bfile",
                folder / "cohort",
                "--thin-count",
                variants,
                "--seed",
                1,
                "--make-grm-bin",
                "--out",
                prefix,
            ]
        )
    return prefix


def ours(folder: Path, trait: str, kinship: Path | None, *, api: bool = False, **genotypes: object) -> Timing:
    options = {
        **(genotypes or {"bfile": folder / "cohort"}),
        **({"grm": kinship} if kinship else {}),
        "pheno": folder / "phenotypes.tsv",
        "pheno_name": trait,
        "trait_type": KINDS[trait],
        "covar_name": "age,female",
        "out": folder / "kinlocus",
    }
    return run_gwas(options, api=api)


def run_gwas(options: dict[str, object], *, api: bool) -> Timing:
    shutil.rmtree(str(options["out"]), ignore_errors=True)
    if api:
        return timed(
            [sys.executable, "-c", f"import kinlocus; kinlocus.gwas(**{ {k: str(v) for k, v in options.items()} })"]
        )
    return timed([*KINLOCUS, "gwas", *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())])


def plink2(folder: Path, *genotypes: object) -> Timing:
    table = folder / "phenotypes.tsv"
    model = ["--1", "--pheno", table, "--pheno-name", "case", "--covar", table, "--covar-name", "age", "female"]
    scan = ["--no-psam-pheno", "--covar-variance-standardize", "--glm", "hide-covar", "--out", folder / "plink2"]
    return timed(["plink2", *(genotypes or ("--bfile", folder / "cohort")), *model, *scan], ONE_BLAS_THREAD)


def janusx(folder: Path, kinship: Path) -> Timing:
    table = pl.read_csv(folder / "phenotypes.tsv", separator="\t")
    table.select("IID", "score").write_csv(folder / "jx.pheno", separator="\t")
    table.select("IID", "age", "female").write_csv(folder / "jx.cov", separator="\t")
    if kinship.with_suffix(".grm.bin").exists():
        lower = np.zeros((table.height, table.height), np.float32)
        lower[np.tril_indices(table.height)] = np.fromfile(kinship.with_suffix(".grm.bin"), np.float32)
        np.save(folder / "jx.npy", lower + np.tril(lower, -1).T)
        table.select("IID").write_csv(folder / "jx.npy.id", include_header=False)
        model = ["-fvlmm", "-k", folder / "jx.npy"]
    else:
        model = ["-splmm", "-spk", kinship.with_suffix(".grm.sp")]
    files = ["-bfile", folder / "cohort", "-p", folder / "jx.pheno", "-c", folder / "jx.cov", "-o", folder / "jx"]
    return timed(["jx", "gwas", *files, *model, "-force-model", "-maf", 0.004])


def show(label: str, timing: Timing, peer: Timing | None = None) -> Timing:
    ratio = f"{peer.wall / timing.wall:7.2f} times the peer" if peer else ""
    print(f"  {label:<44}{timing.wall:8.1f} s{timing.cpu:8.1f} CPU s{timing.peak_mb:7.0f} MB{ratio}", flush=True)
    return timing


def prepared(work: Path, people: int, variants: int) -> tuple[Path, Path]:
    folder = cohort(work, people, variants)
    kinship = grm(folder, min(variants, 200_000)) if people <= 2000 else folder / "pedigree"
    print(f"{people:,} people, {variants:,} variants")
    return folder, kinship


def with_levels(people: int, variants: int, work: Path) -> None:
    folder, kinship = prepared(work, people, variants)
    peer = show("plink2, logistic, no kinship", plink2(folder))
    show("ordinal", ours(folder, "stage", kinship), peer)
    show("ordinal, from Python", ours(folder, "stage", kinship, api=True), peer)
    show("binary", ours(folder, "case", kinship), peer)
    if people <= 2000:
        show("ordinal, noisy GRM of 10,000 variants", ours(folder, "stage", grm(folder, 10_000)), peer)


def quantitative(people: int, variants: int, work: Path) -> None:
    folder, kinship = prepared(work, people, variants)
    peer = show("JanusX", janusx(folder, kinship)) if shutil.which("jx") else None
    show("quantitative", ours(folder, "score", kinship), peer)


def formats(work: Path) -> None:
    folder, kinship = prepared(work, 570, 500_000)
    exports = {
        "pfile": ("calls", ["--make-pgen"]),
        "vcf": ("calls.vcf.gz", ["--export", "vcf", "bgz", "id-paste=iid"]),
        "bgen": ("calls.bgen", ["--export", "bgen-1.2", "bits=8", "ref-first", "id-paste=iid"]),
    }
    show("ordinal, bed", ours(folder, "stage", kinship))
    for option, (name, export) in exports.items():
        timed(["plink2", "--bfile", folder / "cohort", *export, "--out", folder / "calls"])
        show(f"ordinal, {option}", ours(folder, "stage", kinship, **{option: folder / name}))


def whole_study(work: Path) -> None:
    """The paper's: kinship built here, with each chromosome left out. A tenth of it shows that memory is flat."""
    for variants in (1_030_000, 10_300_000):
        show(f"570 people, {variants:,} variants", ours(cohort(work, 570, variants, "realistic"), "stage", None))


def largest_dense(work: Path) -> None:
    """The most people for whom the default is a dense matrix, with each chromosome left out."""
    show("2,000 people, 500,000 variants", ours(cohort(work, 2000, 500_000), "stage", None))


CASES = {
    "small": partial(with_levels, 570, 50_000),
    "families": partial(with_levels, 570, 4_000_000),
    "medium": partial(with_levels, 2000, 500_000),
    "large": partial(with_levels, 20_000, 600_000),
    "families-quantitative": partial(quantitative, 570, 4_000_000),
    "large-quantitative": partial(quantitative, 20_000, 600_000),
    "formats": formats,
    "whole-study": whole_study,
    "largest-dense": largest_dense,
}


def warm_up(work: Path) -> None:
    """The first run after an installation compiles the kernels."""
    for trait in KINDS:
        ours(cohort(work, 570, 50_000), trait, None)
    many_people = cohort(work, 6000, 2000)
    ours(many_people, "stage", many_people / "pedigree")


if __name__ == "__main__":
    run_cases(CASES, __doc__, warm_up)
