"""Summary statistics that GWAS-SSF cannot hold, written with its columns all the same."""

import polars as pl

from kinlocus.io.p_values import with_exact_p
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.run_record import DESCRIPTION_ENDING
from kinlocus.io.spreadsheet import keep_as_text
from kinlocus.io.ssf import SsfMetadata, SsfOutput, has_rsids
from kinlocus.io.ssf.reading import as_result_table
from kinlocus.io.ssf.rows import LOGGED, RowRules

NOT_VALID = "%s has no %s, so the table has the columns of GWAS-SSF but is not valid as such."


def what_is_lacking(rows: pl.DataFrame) -> str | None:
    """What GWAS-SSF needs to tell a variant, and the rows as a whole do not give."""
    if (rows["place"] > 0).sum() < rows.height / 2:
        return "positions"
    if not rows["other_allele"].count():
        return "other allele"
    alleles = rows["effect_allele"]
    has_bases = any(part.str.contains("^[ACGT]+$").any() for part in (alleles.head(1000), alleles))
    return None if has_bases else "alleles of A, C, G and T"


def write_plain(
    run: RunFolder, table: pl.DataFrame, metadata: SsfMetadata, autosomes: int, *, parquet: bool
) -> SsfOutput:
    """From a frame for the GWAS-SSF writer: the same two tables, unsorted and with no index.

    Only the YAML tells later commands the build and the scale of the effects.
    """
    numbers = RowRules(autosomes=autosomes).chromosome_numbers
    table = as_result_table(table.with_columns(pl.col("chromosome").replace_strict(numbers, default=None)))
    if has_rsids(table["id"]):
        table = table.insert_column(9, pl.when(pl.col("id").str.contains(r"^rs\d+$")).then("id").alias("rsid"))
    kept = table.filter(pl.col("reason").is_null()).drop("reason")
    dropped = table.filter(pl.col("reason").is_not_null())
    stem = safe_file_name(metadata.trait)
    for suffix, rows in ((".skipped.tsv.gz", dropped), (".tsv.gz", kept)) if run.path else ():
        with run.write(stem + suffix) as staged, staged.open("wb") as stream:
            _as_text(rows).write_csv(stream, separator="\t", null_value="#NA", compression="gzip", compression_level=1)
    if parquet and run.path:
        with run.write(f"{stem}.parquet") as staged, staged.open("wb") as stream:
            kept.write_parquet(stream)
    counts = dict(dropped["reason"].value_counts(sort=True).iter_rows())
    path, description = run.path and run.path / f"{stem}.tsv.gz", metadata.description() | {"is_sorted": False}
    if path is not None:
        import yaml

        with run.write(f"{path.name}{DESCRIPTION_ENDING}") as staged:
            stored = description | {"data_file_name": path.name, "file_type": "non-GWAS-SSF"}
            staged.write_text(yaml.safe_dump(stored, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return SsfOutput(path, kept.height, counts, lambda: kept, lambda: dropped, description=description)


def _as_text(rows: pl.DataFrame) -> pl.DataFrame:
    for logged in LOGGED.keys() & set(rows.columns):
        rows = with_exact_p(rows.with_columns(-pl.col(logged)), LOGGED[logged], logged).drop(logged)
    # A meta-analysis's signs are no user's text, and an apostrophe would shift them by a study.
    return keep_as_text(rows).with_columns(rows.select(pl.col("^direction$")))
