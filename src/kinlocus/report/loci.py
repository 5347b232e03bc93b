"""Loci in a report: their own, or a scan's. A page names no family, and gives no family's size or effect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from kinlocus.io.annotation.genes import Genes
from kinlocus.io.places import from_places
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.loci import LocusOptions
from kinlocus.report import loci_figures, loci_text
from kinlocus.report.blocks import Block, Figure, Section, Table
from kinlocus.report.charts import Plot
from kinlocus.report.digest import GENOME_WIDE
from kinlocus.report.numbers import format_value
from kinlocus.report.page import write_page
from kinlocus.report.privacy import FEWEST_PEOPLE, without_private
from kinlocus.report.tables import readable
from kinlocus.report.wording import failure_sentences

_PLOTS_ALONE, _PLOTS_IN_SCAN, _TRAITS_DRAWN, _MOST_ROWS = 12, 1, 10, 200
_COLUMNS = (
    "locus id chromosome position nearest_gene location effect_allele other_allele effect_allele_frequency beta "
    "standard_error p_value interval n_significant nearest_coding_gene regulatory n_known_traits"
)
_KNOWN_HEADINGS = {"match": "Matched by", "known_p_value": "P", "pubmed_id": "PubMed"}


@dataclass
class TraitLoci:
    """A trait's loci, filled in step by step."""

    name: str
    leads: pl.DataFrame
    members: pl.DataFrame
    """By locus, the lead first and then the strongest."""
    background: pl.DataFrame
    genes: Genes | None = None
    known: pl.DataFrame | None = None
    carriers: pl.DataFrame | None = None
    families: pl.DataFrame | None = None

    def plots(self, regional: int) -> dict[str, Callable[[], Plot]]:
        significant = self.members.filter("is_significant").with_columns(is_lead=pl.col("lead") == pl.col("row"))
        plots: dict[str, Callable[[], Plot]] = {}
        if (measured := significant.drop_nulls(["beta", "effect_allele_frequency"])).height:
            plots["effect_frequency"] = partial(loci_figures.effect_against_frequency, measured)
        if "location" in significant.columns and significant["location"].count():
            plots["locations"] = partial(loci_figures.by_location, significant)
        return plots | {f"locus{number}": partial(self._regional, number) for number in self.leads["locus"][:regional]}

    def for_page(self) -> TraitLoci:
        """Without the variants that are too rare to name, and without the loci that they lead."""
        leads = without_private(self.leads)
        is_kept = pl.col("locus").is_in(leads["locus"].implode())
        known = None if self.known is None else self.known.filter(is_kept)
        return replace(self, leads=leads, members=without_private(self.members.filter(is_kept)), known=known)

    def _regional(self, locus: int) -> Plot:
        lead = self.leads.filter(locus=locus).row(0, named=True)
        return loci_figures.regional(lead, self.members.filter(locus=locus), self.background, self.genes)


@dataclass(frozen=True)
class LociReport:
    blocks: dict[str, list[Block]]
    """By trait."""
    found: list[str]
    care: list[str]
    methods: str


def write_loci_report(
    run: RunFolder, traits: Sequence[TraitLoci], options: LocusOptions, failures: Mapping[str, str]
) -> None:
    if run.path is not None:
        report = report_loci(traits, options, is_brief=False)
        sections = [Section(name, blocks) for name, blocks in report.blocks.items()]
        care = failure_sentences(failures) + report.care
        write_page(run, "Loci", sections, found=report.found, care=care, methods=report.methods)


def report_loci(traits: Sequence[TraitLoci], options: LocusOptions, *, is_brief: bool) -> LociReport:
    """A scan's report `is_brief`: it draws little, so as to add little time."""
    with_loci = [trait.name for trait in traits if trait.leads.height]
    return LociReport(
        {trait.name: _blocks(trait, options, is_brief, trait.name in with_loci[:_TRAITS_DRAWN]) for trait in traits},
        [loci_text.finding(trait, options) for trait in traits if trait.leads.height or not is_brief],
        [caution for trait in traits for caution in loci_text.cautions(trait)],
        loci_text.methods(traits, options) if with_loci or not is_brief else "",
    )


def _blocks(trait: TraitLoci, options: LocusOptions, is_brief: bool, is_drawn: bool) -> list[Block]:
    if trait.leads.is_empty():
        return [f"No variant has {loci_text.threshold(options)}, so there are no loci."]
    if (trait := trait.for_page()).leads.is_empty():
        return ["Every lead variant is too rare to name here. See loci.tsv."]
    blocks: list[Block] = [_variant_table(trait.leads, "Loci, by their lead variants. All are in loci.tsv.", options)]
    if trait.carriers is not None:
        blocks.append(_carrier_table(trait.leads.head(_MOST_ROWS), trait.carriers))
    regional = options.regional_plots
    if regional is None:
        strong = int((trait.leads["log10_p_value"] <= -GENOME_WIDE).sum())
        regional = min(strong, _PLOTS_IN_SCAN) if is_brief else _PLOTS_ALONE
    captions = {
        "effect_frequency": f"Effect against frequency for variants with {loci_text.threshold(options)}. Leads are "
        "outlined.",
        "locations": "Where those variants lie. Upstream and downstream mean within 5 kb.",
    }
    of_region = "The lead is the diamond, and grey variants are outside its locus. Weak variants may be left out."
    for name, draw in trait.plots(regional).items() if is_drawn else ():
        plot = draw()
        plot.scene()  # A fault shows here, where it cannot stop a scan's own report.
        blocks.append(Figure(f"{safe_file_name(trait.name)}.{name}", plot, captions.get(name, of_region)))
    if trait.known is not None and trait.known.height:
        known = trait.known.filter(pl.col("known_trait").is_first_distinct().over("locus"))
        caption = "Known traits in the GWAS Catalog. loci_known.tsv has every association."
        columns = "locus match known_trait known_variant known_p_value pubmed_id"
        blocks.append(readable(known, caption, columns, headings=_KNOWN_HEADINGS))
    if not is_brief:
        caption = f"Variants with {loci_text.threshold(options)}. All are in loci_variants.tsv."
        blocks.append(_variant_table(trait.members.filter("is_significant"), caption, options))
    return blocks


def _variant_table(table: pl.DataFrame, caption: str, options: LocusOptions) -> Table:
    table = table.with_columns(*from_places(table["place"].to_numpy()))
    if "posterior_mean" in table.columns:
        parts = (pl.col(f"posterior_{part}").round_sig_figs(3) for part in ("mean", "lower", "upper"))
        table = table.with_columns(interval=pl.format("{} ({}\xa0to\xa0{})", *parts))
    for gene in ("gene", "coding_gene"):
        if gene in table.columns:
            distance, side = pl.col(f"{gene}_distance"), pl.col(f"{gene}_side").fill_null("away")
            far = pl.format("{} ({}\xa0kb\xa0{})", gene, (distance / 1000).round(1), side)
            table = table.with_columns(pl.when(distance == 0).then(gene).otherwise(far).alias(f"nearest_{gene}"))
    headings = {"interval": "Posterior (95%)", "n_significant": f"Variants at {format_value(options.clump_p1)}"}
    return readable(table, caption, _COLUMNS, headings=headings, most_rows=_MOST_ROWS)


def _carrier_table(leads: pl.DataFrame, carriers: pl.DataFrame) -> Table:
    count, people = pl.col("carriers"), pl.col("people")
    is_few, is_most = count < FEWEST_PEOPLE, people - count < FEWEST_PEOPLE
    # The frequency gives the total away, so exact counts beside a hidden one would give that away too.
    rounded = pl.format("about {}", (count + FEWEST_PEOPLE // 2) // FEWEST_PEOPLE * FEWEST_PEOPLE)
    cell = (
        pl.when(people < 2 * FEWEST_PEOPLE)
        .then(pl.lit("some or none"))
        .when(is_few)
        .then(pl.lit(f"under {FEWEST_PEOPLE}"))
        .when(is_most)
        .then(pl.lit("nearly all"))
        .when((is_few | is_most).any().over("locus"))
        .then(rounded)
        .otherwise(count.cast(pl.String))
    )
    # Levels are users' text, so their columns go by number.
    levels = {f"level{at}": level for at, level in enumerate(carriers["level"].unique(maintain_order=True))}
    cells = carriers.join(leads.select("locus"), on="locus", how="semi").select(
        "locus",
        "minor_allele",
        level=pl.col("level").replace_strict(list(levels.values()), list(levels)),
        cell=pl.format("{} of {}", cell, people),
    )
    table = leads.join(
        cells.pivot("level", index=["locus", "minor_allele"], values="cell"), on="locus", maintain_order="left"
    )
    caption = f"Carriers of each lead's minor allele. loci_carriers.tsv has the counts under {FEWEST_PEOPLE}."
    if "carrier_families" in table.columns:
        families = pl.col("carrier_families")
        text = pl.when(families < FEWEST_PEOPLE).then(pl.lit(f"under {FEWEST_PEOPLE}")).otherwise(families.cast(str))
        caption += " NA: not tested; raise --leave-out-loci." * table["carrier_families"].has_nulls()
        table = table.with_columns(carrier_families=text.fill_null("NA"))
    headings = {name: f"Level {level}" for name, level in levels.items()}
    headings["p_value_without_family"] = "Largest P without one family"
    columns = f"locus id minor_allele {' '.join(levels)} p_value carrier_families p_value_without_family"
    return readable(table, caption, columns, headings=headings)
