"""The tables of carriers and of families left out, filled as the leads' genotypes stream past."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import Block
from kinlocus.options.loci import LocusOptions
from kinlocus.parallel import ordered_map
from kinlocus.report.loci import TraitLoci
from kinlocus.workflows.loci.genotypes import AwaitedHits

if TYPE_CHECKING:
    from kinlocus.workflows.loci.carriers import Carriers

_IS_MINOR = pl.col("effect_allele_frequency") <= 0.5


class CarrierTables:
    """Takes each block of genotypes, and then adds its tables to `loci`."""

    def __init__(self, carriers: Carriers, leave_out: int, loci: TraitLoci, options: LocusOptions) -> None:
        self._carriers, self._loci, self._options = carriers, loci, options
        self.places = loci.leads["place"].to_numpy()
        self._awaited = AwaitedHits(loci.leads, np.arange(loci.leads.height), carriers.people)
        frequency = loci.leads["effect_allele_frequency"].to_numpy()
        rarest_first = np.argsort(np.minimum(frequency, 1 - frequency), kind="stable")
        self._retested = loci.leads["locus"].gather(rarest_first[:leave_out]).implode()
        self._levels: list[pl.DataFrame] = []
        self._families: list[pl.DataFrame] = []

    def add(self, block: Block, sites: np.ndarray, threads: int) -> None:
        rows, in_block = self._awaited.find(block, sites)
        if not len(rows):
            return
        leads = self._loci.leads[rows].select("locus", "beta", is_minor=_IS_MINOR, at=pl.Series(in_block))
        levels = self._carriers.by_level(block.genotypes[leads["at"].to_numpy()], leads["is_minor"].to_numpy())
        self._levels.append(levels.drop("row").with_columns(leads["locus"].gather(levels["row"])))

        def retest(row: tuple[Any, ...]) -> pl.DataFrame:
            locus, beta, is_minor, at = row
            lead = Block(block.variants[at], block.genotypes[at : at + 1], block.sex)
            table, count = self._carriers.without_families(lead, is_minor, beta or 0, self._options.leave_out_families)
            return table.with_columns(locus=pl.lit(locus, pl.Int64), carrier_families=count)

        in_file_order = leads.filter(pl.col("locus").is_in(self._retested)).sort("at")
        self._families += ordered_map(retest, in_file_order.rows(), threads)

    def finish(self) -> None:
        loci = self._loci
        if not self._levels:
            return
        minor = loci.leads.select(
            "locus", minor_allele=pl.when(_IS_MINOR).then("effect_allele").otherwise("other_allele")
        )
        loci.carriers = (
            pl.concat(self._levels).join(minor, on="locus", maintain_order="left").sort("locus", maintain_order=True)
        )
        summaries = [loci.carriers.group_by("locus").agg(pl.col("carriers").sum())]
        if self._families:
            families = pl.concat(self._families).sort("locus", "family")
            weakest = families.filter(family=1).select(
                "locus",
                "carrier_families",
                beta_without_family="beta",
                log10_p_value_without_family=pl.col("log10_p_value").fill_null(0),
            )
            hidden = [] if self._options.name_families else ["family_id", "people", "carriers"]
            loci.families, summaries = families.drop("carrier_families", *hidden), [*summaries, weakest]
        for summary in summaries:
            loci.leads = loci.leads.join(summary, on="locus", how="left", maintain_order="left")
