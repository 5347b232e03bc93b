"""Genes and their exons, from a GTF, GFF3 or BED file."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.annotation import builds, features
from kinlocus.io.annotation.builds import Sign
from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_number
from kinlocus.io.regions import read_bed_rows
from kinlocus.io.table_source import stored_form
from kinlocus.parallel import ordered_map

_IS_GENE = pl.col("type").str.ends_with("gene")
_IS_EXON = pl.col("type").is_in(["exon", "CDS"])
_PARTS = r"(?i)^(CDS|.*UTR|.*_codon|Selenocysteine|biological_region|.*match)$"
_DEEPEST = 4
_GTF_ID = r'(?:^|[;"] *)gene_id +"*([^";]+)'


@dataclass(frozen=True)
class Genes:
    genes: pl.DataFrame
    """`name`, `first`, `last`, `strand` (+, - or null) and `is_coding`, by first place."""
    exons: pl.DataFrame
    """`gene` (a row of `genes`), `first` and `last`."""
    signs: list[Sign]
    """Of the file's build, the surest first."""

    def part(self, flags: np.ndarray) -> Genes:
        """The flagged genes, with their exons."""
        exons = self.exons.filter(flags[self.exons["gene"].to_numpy()])
        renumbered = pl.Series("gene", (np.cumsum(flags) - 1)[exons["gene"].to_numpy()], pl.UInt32)
        return Genes(self.genes.filter(flags), exons.with_columns(renumbered), [])


def read_genes(path: Path, autosomes: int = 22, threads: int = 1) -> Genes:
    comments, has_features = features.read_top(path) if isinstance(stored_form(path), Path) else ([], False)
    regions = (re.match(r"##sequence-region\s+(\S+)\s+1\s+(\d{1,10})$", line) for line in comments)
    lengths = {chromosome_number(match[1]): int(match[2]) for match in regions if match}
    if has_features:
        pieces = ordered_map(
            lambda piece: _needed(features.parse(*piece, str(path), autosomes)), features.pieces(path), threads
        )
        rows = pl.concat(pieces)
        ends = rows.filter(pl.col("type").is_in(["chromosome", "region"]))["last"]
        lengths |= {end >> POSITION_BITS: end & LARGEST_POSITION for end in ends}
        genes, exons = _assemble(_with_gene(rows) if rows["gene"].is_null().all() else rows.drop_nulls("gene"))
    else:
        genes, exons = _from_bed(path, autosomes)
    if genes.is_empty():
        raise InputError(f"{path} has no genes on chromosomes named like 1 or chr1. Give a GTF, GFF3 or BED of genes.")
    # A lifted file often keeps its old header, so coordinates come first.
    signs = [builds.in_genes(genes), builds.in_lengths(lengths), builds.in_header(comments)]
    return Genes(genes, exons, [sign for sign in (*signs, builds.in_file_name(path.name)) if sign])


def _needed(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the attributes, which are nine tenths of the file. GTF rows get a `gene`; GFF3 rows `id` and `parent`."""
    is_part = pl.col("type").str.contains(_PARTS)
    # Coding parts are needed only where they stand for exons, or for a biotype.
    is_described = (rows["type"] == "exon").any() and rows["attributes"].head(100).str.contains(
        "gene_type|biotype"
    ).any()
    rows = rows.filter(~is_part if is_described else ~is_part | _IS_EXON)
    text, nothing = pl.col("attributes"), pl.lit(None, pl.String)
    is_gtf = rows["attributes"].head(100).str.contains(_GTF_ID).any()

    def value(*keys: str, of: pl.Expr = text) -> pl.Expr:
        pattern = r'(?:^|[;"] *){} +"*([^";]+)' if is_gtf else r'(?:^"?|; *){}=([^;,"]+)'
        return pl.coalesce(of.str.extract(pattern.format(key)) for key in keys)

    # Where genes have lines of their own, the far more numerous exons and transcripts need no names.
    is_top = _IS_GENE if is_gtf else ~text.str.contains("Parent=", literal=True)
    described = pl.when(is_top).then(text) if rows.select(is_top.any()).item() else text
    return rows.select(
        "type",
        "strand",
        "first",
        "last",
        gene=value("gene_id") if is_gtf else nothing,
        id=value("transcript_id") if is_gtf else value("ID", of=pl.when(~_IS_EXON).then(text)),
        parent=nothing if is_gtf else value("Parent"),
        name=value("gene_name", "gene", *(() if is_gtf else ("Name",)), of=described),
        biotype=value("gene_biotype", "gene_type", "biotype", of=described),
        is_translated=pl.col("type").is_in(["CDS", "mRNA"]),
    )


def _with_gene(rows: pl.DataFrame) -> pl.DataFrame:
    """GFF3's features lead to their gene through their parents. A gene is whatever has exons, or is called one."""
    links = rows.select("id", "parent").drop_nulls().unique("id")
    rows = rows.with_columns(gene=pl.coalesce("parent", "id"))
    for _ in range(_DEEPEST):
        rows = rows.with_columns(pl.col("gene").replace(links["id"], links["parent"]))
    genes = rows.filter(_IS_GENE | _IS_EXON)["gene"].drop_nulls().unique()
    is_root = pl.col("parent").is_null()
    return rows.filter(pl.col("gene").is_in(genes.implode())).with_columns(
        pl.when(is_root).then("name"), pl.when(is_root).then("biotype"), id="gene"
    )


def _assemble(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """UCSC gives a gene's copies one ID and no line, so there a gene is a run of overlapping transcripts."""
    place = ["gene", "strand", "chromosome"]
    rows = rows.with_columns(chromosome=pl.col("first") // (1 << POSITION_BITS)).with_columns(
        id=pl.when(~_IS_GENE.any().over(place)).then("id")
    )
    summary = [
        pl.col("first").min(),
        pl.col("last").max(),
        pl.col("name", "biotype").drop_nulls().first(),
        pl.col("is_translated").any(),
    ]
    units = rows.group_by(*place, "id").agg(summary).sort("first")
    is_new = pl.col("first") > pl.col("last").cum_max().shift(fill_value=0)
    units = units.with_columns(copy=is_new.cum_sum().over(place))
    genes = units.group_by(*place, "copy").agg(summary).sort("first", "last", "gene", "strand").with_row_index("row")
    units = units.join(genes.select(*place, "copy", "row"), on=[*place, "copy"]).select(*place, "id", "row")
    exons = rows.filter(_IS_EXON).join(units, on=[*place, "id"], nulls_equal=True)
    names = genes.select(pl.coalesce("name", pl.col("gene").str.replace("^gene[:-]", ""))).to_series()
    genes = genes.select(
        "first",
        "last",
        name=names.replace({name: unquote(name) for name in names.filter(names.str.contains("%"))}),
        strand=pl.when(pl.col("strand").is_in(["+", "-"])).then("strand"),
        is_coding=pl.coalesce(pl.col("biotype") == "protein_coding", "is_translated"),
    )
    return genes, exons.select("first", "last", gene="row").unique().sort(pl.all())


def _from_bed(path: Path, autosomes: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Name and strand are the fourth and sixth columns. Exons are not read."""
    intervals, table = read_bed_rows(path, autosomes)
    if len(table.columns) < 4:
        raise InputError(f"{path} is neither GTF nor GFF3, and as a BED file it lacks a fourth column of genes' names.")
    names = table.raw(table.find("name", "gene", "gene_name", "symbol") or table.columns[3])
    strand = table.find("strand", "6")
    genes = pl.DataFrame({"first": intervals[:, 0], "last": intervals[:, 1], "name": names}).with_columns(
        strand=table.raw(strand).replace_strict({"+": "+", "-": "-"}, default=None)
        if strand
        else pl.lit(None, pl.String),
        is_coding=False,
    )
    exons = pl.DataFrame(schema={"first": pl.Int64, "last": pl.Int64, "gene": pl.UInt32})
    return genes.drop_nulls("name").sort("first", "last", "name"), exons
