"""The demo's second half: a simulated biobank, a library built from it, and a scan with replication."""

from pathlib import Path

import polars as pl

from kinlocus.simulation.biobank import NONE
from kinlocus.workflows.bwas import bwas
from kinlocus.workflows.library_build import library_build
from kinlocus.workflows.simulate_biobank import simulate_biobank


def demo_scores(folder: Path | str, *, seed: int = 1, threads: int | None = None, overwrite: bool = False) -> list[str]:
    """Writes biobank/, library/ and bwas/ in `folder`, and tells what was found beside what was planted."""
    data, library, scan = (Path(folder, name) for name in ("biobank", "library", "bwas"))
    biobank = simulate_biobank(out=data, seed=seed, threads=threads, overwrite=overwrite)
    library_build(
        manifest=biobank.manifest,
        bfile=biobank.bfile,
        build="GRCh37",
        out=library,
        threads=threads,
        overwrite=overwrite,
    )
    result = bwas(
        library=library,
        sumstats=biobank.outcome,
        replication=biobank.replication,
        out=scan,
        threads=threads,
        overwrite=overwrite,
    )
    rows = biobank.truth.select("trait", "link").join(result.decisive, on="trait", maintain_order="left")
    clusters = dict(result.clusters.select("trait", "cluster").iter_rows())
    lines = [f"Scores of {rows.height} traits against an outcome and its replication:"]
    lines.append(f"  {'trait':<10}{'planted link':<19}{'z':>6}  found")
    for row in rows.filter((pl.col("link") != NONE) | pl.col("significant")).iter_rows(named=True):
        found = f"{row['evidence']}, cluster {clusters[row['trait']]}" if row["significant"] else "not significant"
        lines.append(f"  {row['trait']:<10}{row['link']:<19}{row['z']:>6.1f}  {found}")
    unlinked = rows.filter(pl.col("link") == NONE)
    lines.append(f"  {unlinked['significant'].sum()} of the {unlinked.height} traits with no link are significant.")
    return [*lines, f"  Report: {scan / 'report.html'}"]
