"""Whole commands with `--device gpu` beside `--device cpu` on all cores, with their results compared.

    python benchmarks/device_commands.py [--work DIR] [CASE ...]

Inputs are simulated on first use and kept in the work folder, where they take 4 GB.
"""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from gwas import cohort, show
from measure import KINLOCUS, run_cases, timed

DEVICES = ("cpu", "gpu")


def read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", null_values=["NA", "#NA"], infer_schema_length=10_000)


def on_both(folder: Path, *command: object) -> list[Path]:
    """The two runs' folders."""
    outs, peer = [folder / f"{command[0]}-{device}" for device in DEVICES], None
    for device, out in zip(DEVICES, outs, strict=True):
        shutil.rmtree(out, ignore_errors=True)
        peer = show(device, timed([*KINLOCUS, *command, "--device", device, "--out", out]), peer)
    return outs


def model(folder: Path) -> list[object]:
    trait = ["--pheno-name", "stage", "--trait-type", "ordinal", "--covar-name", "age", "female"]
    return ["--bfile", folder / "cohort", "--pheno", folder / "phenotypes.tsv", *trait]


def dense(folder: Path) -> Path:
    if not (out := folder / "dense").exists():
        timed([*KINLOCUS, "kinship", "--bfile", folder / "cohort", "--method", "grm", "--out", out])
    return out


def differences(outs: list[Path], table: str) -> None:
    first, second = (read(out / table) for out in outs)
    gaps = ((first["posterior_mean"] - second["posterior_mean"]) / first["posterior_sd"]).abs()
    print(f"  Posterior means differ by {gaps.median():.1e} SD, and at most {gaps.max():.1e}")


def scan(people: int, variants: int, kinship: str, work: Path) -> None:
    folder = cohort(work, people, variants)
    print(f"gwas, {people:,} people, {variants:,} variants, {kinship} kinship")
    given = [] if kinship == "built" else ["--grm", dense(folder) if kinship == "dense" else folder / kinship]
    differences(on_both(folder, "gwas", *model(folder), *given), "stage.tsv.gz")


def kinship(people: int, variants: int, method: str, work: Path) -> None:
    folder = cohort(work, people, variants)
    print(f"kinship --method {method}, {people:,} people, {variants:,} variants")
    outs = on_both(folder, "kinship", "--bfile", folder / "cohort", "--method", method)
    if method == "grm":
        first, second = (np.fromfile(out / "kinship.grm.bin", np.float32) for out in outs)
        print(f"  The matrices differ by at most {np.abs(first - second).max():.1e}")
    else:
        print("  The same pairs and values:", len({(out / "kinship.grm.sp").read_bytes() for out in outs}) == 1)


def sampler(count: int, work: Path) -> None:
    folder = cohort(work, 570, 50_000)
    print(f"mcmc, 570 people, {count} variants")
    if not (folder / "scan").exists():
        timed([*KINLOCUS, "gwas", *model(folder), "--grm", dense(folder), "--out", folder / "scan"])
    scanned = read(folder / "scan" / "stage.tsv.gz")
    largest_p = scanned["p_value"].drop_nulls().sort()[count - 1]
    differences(on_both(folder, "mcmc", folder / "scan", "--p", largest_p), "stage.tsv")


CASES = {
    "families": partial(scan, 570, 4_000_000, "dense"),
    "built": partial(scan, 2000, 500_000, "built"),
    "dense": partial(scan, 8000, 200_000, "dense"),
    "large": partial(scan, 100_000, 100_000, "pedigree"),
    "kinship": partial(kinship, 8000, 200_000, "grm"),
    "sparse-kinship": partial(kinship, 100_000, 100_000, "sparse"),
    "sampler": partial(sampler, 512),
}


def warm_up(work: Path) -> None:
    """The first run after an installation compiles the processor's kernels."""
    for people in (570, 6000):
        folder = cohort(work, people, 20_000)
        timed([*KINLOCUS, "gwas", *model(folder), "--out", folder / "warm", "--overwrite"])


if __name__ == "__main__":
    run_cases(CASES, __doc__, warm_up)
