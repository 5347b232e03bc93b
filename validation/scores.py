"""Checks the score scan against the original BADGERS, regression on individuals, plink 1.9 and real height GWAS.

    python validation/scores.py [--data DIR] [--out DIR]

Each line gives a measurement and its pass rule, and the exit code is 1 if any fails. Checks that need the public files
in --data, or plink1.9, are skipped with a line that says so.
"""

import argparse
import io
import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from checks import Check, report
from scores_simulations import simulations

import kinlocus

IGAP = {"snp_column": "MarkerName", "effect_allele_column": "Effect_allele", "beta_column": "Beta"}
IGAP |= {"non_effect_allele_column": "Non_Effect_allele"}
HEIGHT, YENGO, PANEL = (
    "sumstats/ukb_height_chr22.fastGWA.gz",
    "sumstats/yengo_2022_height_eur.txt.gz",
    "1000g/1000G_eur_chr22",
)


def original_badgers(data: Path) -> Iterator[Check]:
    folder = data / "badgers"
    files = {"model_db_path": folder / "weight_db", "covariance": folder / "cov", "db_name": folder / "traits.csv"}
    for path in sorted((folder / "expected").glob("*.csv")):
        options = IGAP | ({"se_column": "SE"} if path.stem.endswith("se") else {"pvalue_column": "Pvalue"})
        options = (
            {"gwas_path": data / HEIGHT} if "height" in path.stem else {"gwas_path": folder / "sumstats.txt", **options}
        )
        found = pl.read_csv(io.StringIO(kinlocus.badgers(**files, **options, mult="mult" in path.stem).text))
        ours, theirs = (table.select(pl.col(pl.Float64)).to_numpy() for table in (found, pl.read_csv(path)))
        error = np.abs(ours / theirs - 1).max()
        yield Check(f"1. badgers, {path.stem}", f"largest relative difference {error:.1e}", "under 1e-5", error < 1e-5)


def leads_beside_plink(name: str, gwas: Path, fields: tuple[str, str], panel: Path, work: Path) -> Check:
    library = kinlocus.library_build(manifest={"trait": ["x"], "path": [str(gwas)]}, bfile=panel)
    settings = f"--clump-snp-field {fields[0]} --clump-field {fields[1]} --clump-p1 0.01 --clump-r2 0.1 --clump-kb 1000"
    command = ["plink1.9", "--bfile", panel, "--clump", gwas, *settings.split(), "--out", work / "plink"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = {line.split()[2] for line in (work / "plink.clumped").read_text().splitlines()[1:] if line.strip()}
    ours = set(library.weights["rsid"])
    share = len(ours & theirs) / len(ours | theirs)
    measured = f"{len(ours & theirs)} shared of {len(ours)} and plink's {len(theirs)} ({share:.1%})"
    return Check(f"3. leads, {name}", measured, "at least 95%", share >= 0.95)


def height(data: Path) -> Iterator[Check]:
    library = kinlocus.library_build(manifest={"trait": ["height"], "path": [str(data / HEIGHT)]}, bfile=data / PANEL)
    given = pl.read_csv(data / YENGO, separator=" ")
    swapped = given.with_columns(
        -pl.col("beta"),
        effect_allele_frequency=1 - pl.col("effect_allele_frequency"),
        effect_allele="other_allele",
        other_allele="effect_allele",
    )
    flip = pl.col("effect_allele", "other_allele").replace(list("ACGT"), list("TGCA"))
    forms = {"swapped": swapped, "flipped": given.with_columns(flip), "both": swapped.with_columns(flip)}
    first, *others = kinlocus.bwas(library=library, sumstats=[data / YENGO, *forms.values()]).associations.rows(
        named=True
    )
    measured = f"z {first['z']:.2f} from {first['n_variants']} variants, coverage {first['coverage']:.3f}"
    yield Check("3. UK Biobank height score in Yengo's GWAS", measured, "z above 5", first["z"] > 5)
    for form, row in zip(forms, others, strict=True):
        yield Check(f"3. the same, alleles {form}", f"z {row['z']:.2f}", "unchanged", abs(row["z"] - first["z"]) < 1e-9)


def checks(data: Path, work: Path, out: Path | None) -> Iterator[Check | str]:
    yield from original_badgers(data) if data.is_dir() else [f"1. needs {data}"]
    yield from simulations(work, out)
    if shutil.which("plink1.9"):
        biobank = kinlocus.simulate_biobank(traits=2, variants=200_000, ld=0.95, locus_effect=0, out=work / "biobank")
        gwas = work / "biobank" / "gwas" / "trait_1.tsv"
        yield leads_beside_plink("simulated genome", gwas, ("variant_id", "p_value"), biobank.bfile, work)
        if data.is_dir():
            yield leads_beside_plink("UK Biobank height", data / HEIGHT, ("SNP", "P"), data / PANEL, work)
    else:
        yield "3. leads need plink1.9"
    yield from height(data) if data.is_dir() else [f"3. height needs {data}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--out", type=Path, help="folder for a figure of the simulations")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as work:
        return report(checks(arguments.data, Path(work), arguments.out))


if __name__ == "__main__":
    sys.exit(main())
