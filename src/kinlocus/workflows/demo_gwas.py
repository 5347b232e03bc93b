"""The demo's first half: a simulated family study of a four-stage disease."""

from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.report.page import format_log10
from kinlocus.workflows.gwas import gwas
from kinlocus.workflows.simulate_cohort import simulate_cohort


def demo_gwas(folder: Path, **run_options: Any) -> list[str]:
    """Writes cohort/ and gwas/ in `folder`, and tells what was found beside what was planted."""
    data, scan = folder / "cohort", folder / "gwas"
    cohort = simulate_cohort(out=data, people=800, variants=60_000, min_maf=0.05, effect=1.3, **run_options)
    result = gwas(
        bfile=cohort.bfile,
        pheno=data / "phenotypes.tsv",
        pheno_name=["stage", "case", "score"],
        trait_type=["ordinal", "binary", "quantitative"],
        covar_name=["age", "female"],
        out=scan,
        **run_options,
    )
    stage = result["stage"]
    lines = [f"A scan of {stage.variants.height:,} variants for disease stage, in {stage.people} related people:"]
    lines.append(f"  {'variant':<10}{'planted':>8}{'posterior mean':>16}{'95% interval':>18}{'P':>11}")
    for row in cohort.truth.select("id", planted=pl.col("effect")).join(stage.variants, on="id").iter_rows(named=True):
        interval = "{posterior_lower:.2f} to {posterior_upper:.2f}".format(**row)
        p_value = format_log10(row["log10_p_value"])
        lines.append(
            f"  {row['id']:<10}{row['planted']:>8.2f}{row['posterior_mean']:>16.2f}{interval:>18}{p_value:>11}"
        )
    return [*lines, f"  Heritability: {stage.heritability}.", f"  Report: {scan / 'report.html'}"]
