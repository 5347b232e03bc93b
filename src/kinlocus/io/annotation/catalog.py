"""The GWAS Catalog's table of associations, in NHGRI's layout or in that of the EBI."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.places import chromosome_numbers, to_places
from kinlocus.io.tables import Table, open_table

_NEEDED = {"snps": "SNPS", "known_trait": "DISEASE/TRAIT"}
_OPTIONAL = {
    "chromosome": "CHR_ID",
    "position": "CHR_POS",
    "current": "SNP_ID_CURRENT",
    "mapped": "MAPPED_GENE",
    "reported": "REPORTED GENE(S)",
    "known_p_value": "P-VALUE",
    "strength": "PVALUE_MLOG",
    "pubmed_id": "PUBMEDID",
    "study": "STUDY ACCESSION",
}
_FEWEST_SHARED = 3


@dataclass(frozen=True)
class Catalog:
    associations: pl.DataFrame
    """`entry`, `known_trait`, `known_variant`, `known_p_value` (text), `strength`, `pubmed_id`, `study`, and lists of
    `ids` and of `genes`."""
    places: pl.DataFrame
    """`entry` and `place`. A haplotype or an interaction has a row for each of its variants."""
    build: str | None
    """GRCh38 for the EBI's layout. NHGRI's changed builds without saying so."""

    def agrees_with(self, variants: pl.DataFrame) -> bool | None:
        """Whether variants of the same `id` have the same `place`. None if too few are shared to tell."""
        theirs = self.places.select(id=self.associations["known_variant"].gather(self.places["entry"]), theirs="place")
        shared = variants.filter(pl.col("place") > 0).select("id", "place").join(theirs, on="id").unique("id")
        agreeing = (shared["place"] == shared["theirs"]).sum()
        # An indel's position depends on how it is written, so a few may differ within one build.
        return bool(agreeing > shared.height / 2) if shared.height >= _FEWEST_SHARED else None


def read_catalog(path: Path) -> Catalog:
    file = open_table(path, expected=[*_NEEDED.values(), *_OPTIONAL.values()], has_prose=True)
    if absent := [name for name in _NEEDED.values() if not file.find(name)]:
        raise InputError(f"{path} has no column {absent[0]}. Give the GWAS Catalog's download of all associations.")
    columns = {key: found for key, name in (_NEEDED | _OPTIONAL).items() if (found := file.find(name))}
    associations = pl.concat(_entries(table, columns) for table in file.batches(list(columns.values())))
    if associations.is_empty():
        raise InputError(f"{path} has a header but no associations.")
    is_current = "DISEASE/TRAIT" in file.columns or "study" in columns
    associations = associations.with_row_index("entry")
    return Catalog(associations.drop("chromosome", "position"), _places(associations), "GRCh38" if is_current else None)


def _places(associations: pl.DataFrame) -> pl.DataFrame:
    """Cells list a haplotype's variants as `6;6` and an interaction's as `1 x 3`."""
    listed = associations.select("entry", pl.col("chromosome", "position").str.replace_all(" x ", ";").str.split(";"))
    pairs = listed.filter(pl.col("chromosome").list.len() == pl.col("position").list.len())
    pairs = pairs.explode("chromosome", "position").with_columns(pl.col("chromosome", "position").str.strip_chars())
    positions = pairs["position"].cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    places = pl.Series(to_places(chromosome_numbers(pairs["chromosome"]), positions), dtype=pl.Int64)
    return pairs.select("entry", place=places).filter(places > 0)


def _entries(table: Table, columns: dict[str, str]) -> pl.DataFrame:
    blank = pl.Series([None] * len(table), dtype=pl.String)
    cells = pl.DataFrame({key: table.raw(columns[key]) if key in columns else blank for key in _NEEDED | _OPTIONAL})
    strength = table.numbers(columns["strength"], strict=False) if "strength" in columns else blank.cast(pl.Float64)
    merged = "rs" + pl.col("current").str.extract(r"^(\d+)(?:\.0)?$")
    # A hyphen between spaces parts the genes on either side; within a name it belongs to the name.
    genes = pl.concat_str("mapped", "reported", separator=",", ignore_nulls=True).str.replace_all(" [-x] ", ",")
    return cells.select(
        "known_trait",
        pl.col("snps").alias("known_variant"),
        "known_p_value",
        "pubmed_id",
        "study",
        "chromosome",
        "position",
        strength=strength,
        ids=pl.concat_str("snps", merged, separator=" ", ignore_nulls=True).str.extract_all(r"rs\d+"),
        genes=genes.str.extract_all(r"[^\s,;]+"),
    ).drop_nulls("known_trait")
