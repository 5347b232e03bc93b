"""From one training GWAS to its score: the heritability filter, threshold and clumping."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from kinlocus.errors import InputError
from kinlocus.io.ld_scores import LdScores
from kinlocus.io.library.contents import NOT_HERITABLE, OK, Score
from kinlocus.io.library.manifest import Entry
from kinlocus.io.library.markers import Markers
from kinlocus.io.library.panel import Panel
from kinlocus.io.places import describe_place
from kinlocus.io.sumstats.harmonise import NOT_FOUND, align
from kinlocus.io.sumstats.munging import munge
from kinlocus.io.sumstats.reader import SumstatsFile, named_columns, open_sumstats
from kinlocus.io.sumstats.rows import z_from_p
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, SampleSizes, sample_sizes, typical
from kinlocus.normal_tail import size_of_z
from kinlocus.options.library import LibraryBuildOptions
from kinlocus.scores.clumping import clump
from kinlocus.scores.ldsc import heritability
from kinlocus.scores.overlap_correction import Clumping, slopes_of_leads
from kinlocus.scores.overlap_pairs import to_bytes

COMPUTED = (
    *("status", "source", "total_weight", "panel_coverage", "top_variant_lost", "dialect", "scale", "median_n"),
    *("n_variants", "n_listed", "n_significant", "n_not_in_panel", "n_not_aligned", "n_clumped_away", "n_marker_pairs"),
)
HERITABILITY = ("h2", "h2_se", "h2_p", "h2_intercept")
_FEW_FOUND = 0.05


@dataclass(frozen=True)
class Trainer:
    panel: Panel
    markers: Markers | None
    ld: LdScores | None
    options: LibraryBuildOptions

    def __post_init__(self) -> None:
        _ = self.panel.index, self.ld and self.ld.index  # made once, before threads ask

    def train(self, entry: Entry) -> Score:
        options, facts = self.options, {}
        try:
            columns = named_columns(options)
            file = open_sumstats(
                entry.source, entry.columns, if_present=columns, name=entry.trait, autosomes=options.autosome_num
            )
            if self.ld is not None:
                facts = _heritability(file, entry, self.ld)
                if options.heritability_p < 1 and not facts["h2_p"] < options.heritability_p:
                    return Score.without_weights({"status": NOT_HERITABLE} | facts)
            score = self._clumped(file, entry)
        except InputError as error:
            return Score.failed({"source": None} | facts, error)
        return replace(score, facts=score.facts | facts)

    def _clumped(self, file: SumstatsFile, entry: Entry) -> Score:
        panel, markers, p_max = self.panel, self.markers, self.options.clump_p1
        extras = SIZE_EXTRAS if file.has_only_z or not entry.size.n else ()
        read = file.read_significant(p_max, extras=extras, also=markers.sieve if markers else None)
        if read.rows.is_empty():
            raise InputError(f"{file.name} has no variant with P at most {p_max:g}.")
        located = panel.index.locate(read.rows)
        alignment = align(located, panel.index, file.name, value="z", builds=(file.build, panel.build))
        if len(alignment.variants) <= _FEW_FOUND * read.rows.height * min(1, len(panel) / read.count):
            cause = panel.explain_few_matches(read.rows, alignment.counts, "the panel")
            found = f"{len(alignment.variants):,} of its {read.rows.height:,} variants with P at most {p_max:g}"
            raise InputError(f"{file.name}: only {found} are in the panel. {cause}")
        order = np.argsort(alignment.variants)
        rows = located.filter(alignment.rows)[order]
        sizes = sample_sizes(rows, file, entry.size) if file.has_only_z or (extras and not rows["n"].count()) else None
        score = self._leads(rows, alignment.variants[order], alignment.signs[order], sizes)
        absent = located.filter(~alignment.rows & (located["neg_log10_p"] > rows["neg_log10_p"].max()).to_numpy())
        contrasts = markers.contrasts(read.also, (file.build, panel.build)) if markers else np.empty((2, 0))
        facts = {
            "status": OK,
            "n_listed": read.count,
            "n_significant": read.rows.height,
            "n_not_in_panel": alignment.counts.get(NOT_FOUND, 0),
            "n_not_aligned": read.rows.height - rows.height - alignment.counts.get(NOT_FOUND, 0),
            "n_clumped_away": rows.height - len(score.values),
            "n_marker_pairs": int(np.isfinite(contrasts[0]).sum()),
            "top_variant_lost": _name_of_strongest(absent),
            "dialect": file.dialect.name,
            "scale": file.dialect.scale,
            "median_n": rows["n"].median() or (sizes and typical(sizes.values)),
            "total_weight": float(score.values**2 @ panel.genotypes.variance[score.variants]),
        }
        return replace(score, facts=facts, contrasts=to_bytes(contrasts) if facts["n_marker_pairs"] else None)

    def _leads(self, rows: pl.DataFrame, variants: np.ndarray, signs: np.ndarray, sizes: SampleSizes | None) -> Score:
        """`rows` are the significant ones, at the panel's ascending `variants`."""
        options, z = self.options, rows["z"].to_numpy() * signs
        genotypes, places = self.panel.genotypes.take(variants), self.panel.places[variants]
        least_z = float(size_of_z(np.array(-math.log10(options.clump_p1))))
        rule = Clumping(least_z, round(1000 * options.clump_kb), options.clump_r2)
        leads = clump(genotypes, places, rows["neg_log10_p"].to_numpy(), z, radius=rule.radius, r2=rule.r2)
        weights = rows["beta"].to_numpy() * signs
        if not rows["beta"].count():
            weights = z * (sizes.errors_in_sds(genotypes.variance) if sizes else genotypes.variance**-0.5)
        kept = (leads == np.arange(len(leads))) & ~np.isnan(weights)
        per_z = np.divide(weights * np.sqrt(genotypes.variance), z, out=np.zeros(len(z)), where=z != 0)
        gains = per_z * slopes_of_leads(genotypes, places, z_from_p(rows) * signs, leads, rule)
        return Score({}, variants[kept], weights[kept], z=z[kept], gains=gains[kept].astype(np.float32))


def _heritability(file: SumstatsFile, entry: Entry, ld: LdScores) -> dict[str, Any]:
    """P is one-sided, since heritability is not negative."""
    munged = munge(file, ld, size=entry.size)
    rows = munged.present
    fit = heritability(ld.design.take(rows), munged.z[rows], munged.n[rows])
    p = float(ndtr(-fit.estimate / fit.standard_error)) if fit.standard_error > 0 else 1.0
    return dict(zip(HERITABILITY, map(float, (fit.estimate, fit.standard_error, p, fit.intercept)), strict=True))


def _name_of_strongest(rows: pl.DataFrame) -> str | None:
    if rows.is_empty():
        return None
    name, place = rows.sort("neg_log10_p").select("id", "place").row(-1)
    return name or describe_place(place)
