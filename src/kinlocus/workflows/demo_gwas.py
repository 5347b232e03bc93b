"""The demo's first half: a simulated family study of a four-stage disease."""

from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.report.page import format_log10
from kinlocus.workflows.gwas import gwas
from kinlocus.workflows.mcmc import mcmc
from kinlocus.workflows.simulate_cohort import simulate_cohort


def demo_gwas(folder: Path, **run_options: Any) -> list[str]:
    """Writes cohort/, gwas/ and mcmc/ in `folder`, and tells what was found beside what was planted."""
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
    exact = mcmc(scan, extract=cohort.truth["id"].to_list(), pheno_name="stage", out=folder / "mcmc", **run_options)
    planted = cohort.truth.select("id", planted=pl.col("effect"))
    rows = planted.join(stage.variants, on="id").join(exact.variants.select("id", exact="posterior_mean"), on="id")
    lines.append(f"  {'variant':<10}{'planted':>8}{'P':>11}{'posterior mean':>16}{'95% interval':>17}{'by MCMC':>9}")
    for row in rows.sort("chromosome", "base_pair_location").iter_rows(named=True):
        interval = "{posterior_lower:.2f} to {posterior_upper:.2f}".format(**row)
        line = "  {id:<10}{planted:>8.2f}{0:>11}{posterior_mean:>16.2f}{1:>17}{exact:>9.2f}"
        lines.append(line.format(format_log10(row["log10_p_value"]), interval, **row))
    return [*lines, f"  Heritability: {stage.heritability}.", f"  Report: {scan / 'report.html'}"]
