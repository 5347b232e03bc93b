"""What the demo's commands found, read from their tables and set beside what was planted."""

from pathlib import Path

import polars as pl

from kinlocus.workflows.demo.data import FOLDER


def variant_findings(folder: Path) -> pl.DataFrame:
    """A row for each planted variant."""
    scan, loci = _read(folder, "gwas/stage.tsv.gz"), _read(folder, "loci/loci.tsv")
    members = _read(folder, "loci/loci_variants.tsv") if loci.height else pl.DataFrame(schema={"id": str, "locus": int})
    posteriors = {"scan": "gwas/stage.tsv.gz", "mcmc": "mcmc/stage.tsv", "prior": "prior/stage.tsv.gz"}
    return _joined(
        "id",
        _read(folder, f"{FOLDER}/planted_variants.tsv").select("id", "planted"),
        scan.select("id", "p_value"),
        members.select("id", "locus", gene=members.get_column("gene", default=None)),
        *(
            _read(folder, file).select("id", **{name: "posterior_mean", f"{name}_sd": "posterior_sd"})
            for name, file in posteriors.items()
        ),
    )


def trait_findings(folder: Path) -> pl.DataFrame:
    """A row for each trait of the biobank."""
    is_pooled = pl.col("outcome").str.contains("meta-analysis")
    mr = _read(folder, "bwas/mr.tsv").filter(is_pooled, method="ivw_random")
    left_out = _read(folder, "bwas/mr_leave_one_out.tsv").filter(is_pooled).group_by("exposure")
    joint = _read(folder, "bwas/conditional.tsv").filter(pl.col("model").str.ends_with("named"), study="meta-analysis")
    return _joined(
        "trait",
        _read(folder, f"{FOLDER}/planted_traits.tsv"),
        _read(folder, "bwas/meta.tsv").select("trait", "z", "z_discovery", "z_replication", "significant", "evidence"),
        joint.select("trait", z_conditional="z"),
        mr.select(trait="exposure", mr="effect", mr_se="standard_error"),
        left_out.agg(mr_p_without_one=pl.col("p_value").max()).rename({"exposure": "trait"}),
        _read(folder, "validation/associations.tsv").select(trait="score", z_families="z"),
    )


def _read(folder: Path, name: str) -> pl.DataFrame:
    content = (folder / name).read_bytes()
    return pl.read_csv(content, separator="\t", null_values=["NA", "#NA"], infer_schema_length=None)


def _joined(key: str, first: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    for other in others:
        first = first.join(other.cast({key: pl.String}), key, "left", maintain_order="left")
    return first
