"""Where places lie among genes."""

import numpy as np
import polars as pl

from kinlocus.io.annotation.genes import Genes
from kinlocus.io.places import POSITION_BITS

FLANK = 5000
LOCATIONS = ("exon", "intron", "gene", "upstream", "downstream", "flanking", "regulatory", "intergenic")
"""The first that applies. "gene" is for a gene whose exons are unknown, and "flanking" for one of unknown strand."""


def overlaps(places: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a place and an interval that holds it, as indices."""
    order = np.argsort(places, kind="stable")
    starts, stops = np.searchsorted(places[order], firsts), np.searchsorted(places[order], lasts, side="right")
    counts = stops - starts
    intervals = np.repeat(np.arange(len(firsts)), counts)
    return order[np.arange(len(intervals)) - (np.cumsum(counts) - counts - starts)[intervals]], intervals


def locate(places: np.ndarray, known: Genes) -> pl.DataFrame:
    """`location`, `gene`, `gene_distance` and `gene_side`, and the last three for the nearest coding gene.

    All are null on a chromosome where the file has no gene, since the file may only lack it.
    """
    genes = known.genes.with_row_index("gene").with_columns(
        has_exons=pl.col("gene").is_in(known.exons["gene"].implode())
    )
    rows, exons = overlaps(places, known.exons["first"].to_numpy(), known.exons["last"].to_numpy())
    in_exons = pl.DataFrame({"row": rows, "gene": known.exons["gene"].gather(exons)}).unique()
    in_exons = in_exons.with_columns(in_exon=True)
    nearest, coding = (_nearest(places, some, in_exons) for some in (genes, genes.filter("is_coding")))
    of_coding = coding.drop("location").rename(lambda name: f"coding_{name}")
    return nearest.hstack(of_coding) if genes["is_coding"].any() else nearest


def _nearest(places: np.ndarray, genes: pl.DataFrame, in_exons: pl.DataFrame) -> pl.DataFrame:
    firsts, lasts = genes["first"].to_numpy(), genes["last"].to_numpy()
    rows, candidates = overlaps(places, firsts - FLANK, lasts + FLANK)
    if len(firsts):
        following = np.searchsorted(firsts, places)
        before = np.maximum.accumulate(lasts)[np.maximum(following - 1, 0)]
        # Several genes may share the nearest end.
        for ends, nearest in ((lasts, before), (firsts, firsts[np.minimum(following, len(firsts) - 1)])):
            of_places, of_genes = overlaps(nearest, ends, ends)
            rows, candidates = np.r_[rows, of_places], np.r_[candidates, of_genes]
    same_chromosome = firsts[candidates] >> POSITION_BITS == places[rows] >> POSITION_BITS
    pairs = genes[candidates].with_columns(row=rows, place=places[rows]).filter(same_chromosome)
    place, distance = pl.col("place"), pl.col("gene_distance")
    is_upstream = (place < pl.col("first")) == (pl.col("strand") == "+")
    side = is_upstream.replace_strict({True: "upstream", False: "downstream"}, default=None, return_dtype=pl.String)
    location = (
        pl.when(pl.col("in_exon"))
        .then(pl.lit("exon"))
        .when(distance == 0)
        .then(pl.when("has_exons").then(pl.lit("intron")).otherwise(pl.lit("gene")))
        .when(distance <= FLANK)
        .then(side.fill_null("flanking"))
        .otherwise(pl.lit("intergenic"))
    )
    best = (
        pairs.join(in_exons, on=["row", "gene"], how="left")
        .with_columns(gene_distance=pl.max_horizontal(pl.col("first") - place, place - pl.col("last"), 0))
        .sort(pl.col("in_exon").is_null(), distance, ~pl.col("is_coding"), "name")
        .unique("row", keep="first")
        .select(
            "row",
            location.alias("location"),
            pl.col("name").alias("gene"),
            distance,
            gene_side=pl.when(distance > 0).then(side),
        )
    )
    return (
        pl.DataFrame({"row": np.arange(len(places))})
        .join(best, on="row", how="left", maintain_order="left")
        .drop("row")
    )
