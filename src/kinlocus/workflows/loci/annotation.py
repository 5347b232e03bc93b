"""Genes, regulatory regions and known associations for loci, once the genome builds are seen to agree."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.annotation import builds
from kinlocus.io.annotation.builds import NEITHER, Sign, same_build
from kinlocus.io.annotation.catalog import read_catalog
from kinlocus.io.annotation.genes import Genes, read_genes
from kinlocus.io.annotation.location import locate, overlaps
from kinlocus.io.places import describe_place
from kinlocus.io.regions import read_bed_rows, within
from kinlocus.options.builds import normalise_build
from kinlocus.options.common import as_path
from kinlocus.options.loci import LocusOptions

logger = logging.getLogger(__name__)

NEARBY = 50_000
MATCHES = ("lead variant", "linked variant", "nearby", "gene")
_HUMAN = ("GRCh37", "GRCh38")
_SHOWN_TRAITS = 5


class Annotation:
    """The user's files. `check_build` must pass before anything is looked up in them."""

    def __init__(self, options: LocusOptions, autosomes: int, threads: int) -> None:
        self.genes = None if options.genes is None else read_genes(as_path(options.genes), autosomes, threads)
        self.catalog = None if options.catalog is None else read_catalog(as_path(options.catalog))
        self.catalog_has_places = False
        self._regulatory = None
        stated = None if options.annotation_build is None else normalise_build(options.annotation_build)
        self._signs: dict[Path, Sign | None] = {}
        if self.genes is not None:
            self._note_build(as_path(options.genes), self.genes.signs, stated)
        if options.regulatory is not None:
            path = as_path(options.regulatory)
            self._regulatory = read_bed_rows(path, autosomes)[0]
            self._note_build(path, [sign for sign in [builds.in_file_name(path.name)] if sign], stated)
        self._regulatory_path = options.regulatory

    def _note_build(self, path: Path, signs: list[Sign], stated: str | None) -> None:
        """The user knows better than a file's name or header, but not better than its coordinates."""
        sure = [sign for sign in signs if sign.reason not in ("its name", "its header")]
        if stated and sure and _contradicts(sure[0].build, stated):
            raise InputError(f"--annotation-build is {stated}, but {_describe(path, sure[0])}. Use another file.")
        named = [sign for sign in signs if sign.build != NEITHER and not _contradicts(signs[0].build, sign.build)]
        self._signs[path] = Sign(stated, "--annotation-build") if stated else next(iter(named + signs), None)

    def require_build(self, build: str | None) -> None:
        """Refuses files that are on another build than the variants, or that could be."""
        for path, sign in self._signs.items():
            if sign and build is None:
                raise InputError(
                    f"The annotation may not fit: {_describe(path, sign)}, and nothing shows the variants' genome "
                    "build. State it with --build."
                )
            if sign and build and _contradicts(sign.build, build):
                raise InputError(
                    f"The genome builds differ: {_describe(path, sign)}, but the variants are on {build}. "
                    "Use a file for their build, or lift "
                    "the results over with `kinlocus sumstats --chain`."
                )
        if self._regulatory is not None and build and (place := builds.past_the_end(self._regulatory[:, 1], build)):
            raise InputError(
                f"{self._regulatory_path} reaches {describe_place(place)}, past that chromosome's end in {build}, the "
                "variants' build. Use a file for their build."
            )

    def check_build(self, stated: str | None, variants: pl.DataFrame) -> str | None:
        """The build of these variants, which have `id` and `place`."""
        if not self._signs and self.catalog is None:
            return stated
        shown = builds.in_variants(variants)
        agrees = self.catalog.agrees_with(variants) if self.catalog else None
        if shown is None and self.catalog and self.catalog.build and agrees is not None:
            shown = Sign(self.catalog.build, "the GWAS Catalog's positions") if agrees else None
            if not agrees and stated == self.catalog.build and self._signs:
                raise InputError(
                    f"The build is given as {stated}, but the GWAS Catalog has other positions for these rsIDs "
                    "there. Correct --build."
                )
        if stated and shown and _contradicts(shown.build, stated):
            raise InputError(
                f"The build is given as {stated}, but {_describe('the variants', shown)}. Correct --build."
            )
        build = stated or (shown.build if shown else None)
        if build and (place := builds.past_the_end(variants["place"].to_numpy(), build)) and self._signs:
            raise InputError(
                f"A variant lies at {describe_place(place)}, past that chromosome's end in {build}. Correct --build."
            )
        self.require_build(build)
        for path, sign in self._signs.items():
            if sign is None or NEITHER in (sign.build, build):
                message = (
                    "%s does not show its genome build. It is taken to be the variants'; confirm that with "
                    "--annotation-build."
                )
                logger.warning(message, path)
        if self.catalog:
            self.catalog_has_places = (
                agrees if agrees is not None else build is not None and build == self.catalog.build
            )
            if not self.catalog_has_places:
                logger.info(
                    "The catalog is not known to be on the variants' build, so it is matched by rsID and gene alone."
                )
        return build

    def describe(self, places: np.ndarray) -> pl.DataFrame:
        """Columns for variants at these places."""
        table = locate(places, self.genes) if self.genes else pl.DataFrame()
        if self.genes and (missed := table["location"].null_count()):
            logger.warning(
                "The file of genes has none on the chromosomes of %d variants, which get no location.", missed
            )
        if self._regulatory is not None:
            table = table.hstack([pl.Series("regulatory", within(places, self._regulatory))])
        if self.genes and self._regulatory is not None:
            is_regulatory = pl.col("regulatory") & (pl.col("location") == "intergenic")
            table = table.with_columns(location=pl.when(is_regulatory).then(pl.lit("regulatory")).otherwise("location"))
        return table

    def genes_over(self, intervals: np.ndarray) -> Genes:
        assert self.genes
        firsts, lasts = (self.genes.genes[end].to_numpy() for end in ("first", "last"))
        flags = within(firsts, intervals)
        flags[overlaps(intervals[:, 0], firsts, lasts)[1]] = True
        return self.genes.part(flags)

    def genes_within(self, loci: pl.DataFrame) -> pl.Series:
        """The names of the genes that overlap each locus from `first` to `last`."""
        assert self.genes
        genes = self.genes.genes
        firsts, lasts = genes["first"].to_numpy(), genes["last"].to_numpy()
        starts, ends = loci["first"].to_numpy(), loci["last"].to_numpy()
        (covered, covering), (inside, holding) = overlaps(starts, firsts, lasts), overlaps(firsts, starts, ends)
        pairs = pl.DataFrame({"row": np.r_[covered, holding], "gene": np.r_[covering, inside]}).sort("row", "gene")
        names = pairs.with_columns(genes["name"].gather(pairs["gene"])).group_by("row")
        listed = names.agg(pl.col("name").unique(maintain_order=True).str.join(","))
        return pl.Series("genes", map(dict(listed.iter_rows()).get, range(loci.height)), pl.String)

    def known(self, leads: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        """A row for each locus and association of the catalog, with the closest of the `MATCHES`."""
        catalog = self.catalog
        assert catalog
        places, entries = leads["place"].to_numpy(), catalog.associations
        theirs = catalog.places if self.catalog_has_places else catalog.places.clear()
        pairs = [_same_variants(entries, theirs, some) for some in (leads, members)]
        near, loci = overlaps(theirs["place"].to_numpy(), places - NEARBY, places + NEARBY)
        pairs.append(pl.DataFrame({"locus": leads["locus"].gather(loci), "entry": theirs["entry"].gather(near)}))
        if names := [name for name in ("gene", "coding_gene") if name in leads.columns]:
            genes = leads.unpivot(names, index="locus", value_name="genes")
            pairs.append(_having(entries, "genes", genes["genes"]).join(genes, on="genes").select("locus", "entry"))
        ranked = pl.concat(some.with_columns(rank=rank) for rank, some in enumerate(pairs))
        return (
            ranked.group_by("locus", "entry")
            .agg(pl.col("rank").min())
            .join(entries.drop("ids", "genes"), on="entry")
            .sort("locus", "rank", -pl.col("strength").fill_null(0), "entry")
            .select(
                "locus",
                pl.col("rank").replace_strict(dict(enumerate(MATCHES)), return_dtype=pl.String).alias("match"),
                *("known_trait", "known_variant", "known_p_value", "pubmed_id", "study"),
            )
        )


def known_traits(known: pl.DataFrame) -> pl.DataFrame:
    """For each locus, its closest few traits and their number."""
    traits = pl.col("known_trait").unique(maintain_order=True)
    return known.group_by("locus").agg(
        known_traits=traits.head(_SHOWN_TRAITS).str.join("; "), n_known_traits=traits.len()
    )


def _having(entries: pl.DataFrame, column: str, values: pl.Series) -> pl.DataFrame:
    listed = entries.select("entry", column).explode(column)
    return listed.filter(pl.col(column).is_in(values.drop_nulls().implode()))


def _same_variants(entries: pl.DataFrame, places: pl.DataFrame, variants: pl.DataFrame) -> pl.DataFrame:
    by_id = _having(entries, "ids", variants["id"]).join(variants, left_on="ids", right_on="id")
    return pl.concat(some.select("locus", "entry") for some in (by_id, places.join(variants, on="place")))


def _contradicts(first: str, second: str) -> bool:
    if NEITHER in (first, second):
        return first in _HUMAN or second in _HUMAN
    return not same_build(first, second)


def _describe(what: object, sign: Sign) -> str:
    return f"going by {sign.reason}, the build of {what} is {sign.build}"
