"""A library in memory: its scores, their weights, and the panel at their variants."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.markers import Contrasts, Markers
from kinlocus.io.library.panel import Panel
from kinlocus.io.places import from_places
from kinlocus.io.sumstats.dialects import STANDARDISED
from kinlocus.normal_tail import neg_log10_p
from kinlocus.scores.clumping import block_starts
from kinlocus.scores.scorer import Scorer, Weights

OK, NOT_HERITABLE, FAILED = "ok", "not heritable", "failed: "
NO_Z, NO_GAIN = np.float64("nan"), np.float32(0)
_LEADING = {"trait": pl.String, "name": pl.String, "status": pl.String, "n_variants": pl.Int64}


@dataclass(frozen=True)
class Score:
    """One trait's weights on the variants of a whole panel."""

    facts: dict[str, Any]
    """Its row of the trait table: `trait`, `status`, `source`, `total_weight` (the sum of w2 v) and any others."""
    variants: np.ndarray
    values: np.ndarray
    counts_other: np.ndarray | None = None
    """Flags the weights that were published for the other allele, and so were negated."""
    z: np.ndarray | None = None
    """Each weight's z in the training GWAS, for the same allele."""
    gains: np.ndarray | None = None
    """How far each weight follows its GWAS's errors, as in `scores.overlap_correction`."""
    contrasts: np.ndarray | None = None
    """The GWAS at the library's markers."""

    @staticmethod
    def without_weights(facts: dict[str, Any]) -> Score:
        return Score(facts, np.empty(0, np.int32), np.empty(0))

    @staticmethod
    def failed(facts: dict[str, Any], problem: object) -> Score:
        return Score.without_weights(facts | {"status": f"{FAILED}{problem}"})

    @property
    def has_failed(self) -> bool:
        return self.facts["status"].startswith(FAILED)


def require_weights(scores: list[Score]) -> None:
    if not any(len(score.variants) for score in scores):
        facts = scores[0].facts
        start = f"None of the {len(scores)} traits has weights. " if len(scores) > 1 else ""
        if facts["status"] == NOT_HERITABLE:
            raise InputError(f"{start}{facts['trait']} is not heritable (P = {facts['h2_p']:.2g}). Raise --h2-p.")
        raise InputError(f"{start}{facts['trait']} {facts['status']}")


def weigh(kept: np.ndarray, variance: np.ndarray, lost: np.ndarray, lost_frequency: np.ndarray) -> dict[str, float]:
    """A score's `total_weight`, and the `panel_coverage` of its `kept` weights.

    The variance of a lost variant comes from its frequency, or where that is NaN is the mean of the kept ones'.
    """
    lost_variance = 2 * lost_frequency * (1 - lost_frequency)
    covered = float(kept**2 @ variance)
    total = covered + float(lost**2 @ np.where(lost_variance >= 0, lost_variance, variance.mean()))
    return {"total_weight": total, "panel_coverage": covered / total if total else 0.0}


@dataclass(frozen=True)
class Library:
    traits: pl.DataFrame
    """One row for each score of `weights`. A trait that failed has none."""
    weights: Weights
    counts_other: np.ndarray
    """For each weight, as in `Score`. It shifts a score by a constant, which only a cohort's scores show."""
    training_z: np.ndarray
    """For each weight. NaN for one that was imported, or built into a library of version 1."""
    gains: np.ndarray
    """For each weight, as float32. 0 where `training_z` is NaN."""
    contrasts: Contrasts | None
    """What shows sample overlap. None if no trait was built on a panel with enough LD."""
    panel: Panel
    """Only the variants that have a weight."""
    panel_rows: np.ndarray
    """Their indices in the whole panel."""
    panel_fingerprint: str
    block_starts: np.ndarray
    """The places at which the panel's LD blocks begin. Empty where it has no positions."""
    panel_scores: np.ndarray | None
    """[chromosomes, scores, people], which spares a scan most of its work."""

    @staticmethod
    def assemble(
        scores: list[Score],
        panel: Panel,
        fingerprint: str,
        folder: Path | None,
        threads: int,
        markers: Markers | None = None,
    ) -> Library:
        """At least one score must have weights. Temporary files go to `folder`."""
        weights = Weights.join([(score.variants, score.values) for score in scores])
        is_used = np.zeros(len(panel), dtype=bool)
        is_used[weights.variants] = True
        weights = replace(weights, variants=(np.cumsum(is_used, dtype=np.int32) - 1)[weights.variants])
        facts = [{"name": None} | score.facts | {"n_variants": len(score.variants)} for score in scores]
        traits = pl.DataFrame(facts, infer_schema_length=None).cast(_LEADING)  # type: ignore[arg-type]
        traits = traits.select(*_LEADING, pl.exclude(*_LEADING, "source"), "source")
        starts = block_starts(panel.genotypes, panel.places, threads) if panel.has_positions else np.empty(0, np.int64)
        rows = np.flatnonzero(is_used).astype(np.int32)
        panel = panel.take(rows, folder)
        values = Scorer(weights, panel.genotypes, panel.chromosome_edges, threads=threads).values_to_store()

        def joined(name: str, otherwise: np.generic) -> np.ndarray:
            arrays = ((getattr(score, name), len(score.values)) for score in scores)
            filled = [np.full(count, otherwise) if array is None else array for array, count in arrays]
            return np.concatenate(filled, dtype=otherwise.dtype)

        flags, z, gains = joined("counts_other", np.False_), joined("z", NO_Z), joined("gains", NO_GAIN)
        contrasts = Contrasts.join(markers, [score.contrasts for score in scores])
        return Library(traits, weights, flags, z, gains, contrasts, panel, rows, fingerprint, starts, values)

    def scores(self) -> list[Score]:
        scores = []
        for index, facts in enumerate(self.traits.iter_rows(named=True)):
            (variants, values), span = self.weights.of(index), self.weights.span(index)
            training = self.z_of(index), self.gains[span], self.contrasts.of(index) if self.contrasts else None
            scores.append(Score(facts, self.panel_rows[variants], values, self.counts_other[span], *training))
        return scores

    def z_of(self, score: int) -> np.ndarray | None:
        """The training z of each of a score's weights, if the library has them."""
        z = self.training_z[self.weights.span(score)]
        return z if len(z) and not np.isnan(z[0]) else None

    def training(self, score: int) -> pl.DataFrame | None:
        """A built score's lead variants as its GWAS has them, for the panel's effect allele, in genome order.

        The columns are `variant` (the index in `panel`), `beta`, `standard_error`, `z` and `neg_log10_p`.
        """
        if (z := self.z_of(score)) is None:
            return None
        variants, values = self.weights.of(score)
        error = np.divide(values, z, out=np.full(len(z), np.nan), where=z != 0)
        columns = {"variant": variants, "beta": values, "standard_error": error, "z": z, "neg_log10_p": neg_log10_p(z)}
        return pl.DataFrame(columns)

    def has_unit(self, score: int) -> bool:
        """Weights from z scores without a sample size are right only up to a factor."""
        facts = self.traits.row(score, named=True)
        return facts.get("scale") != STANDARDISED or bool(facts.get("n") or facts.get("median_n"))

    def only(self, scores: np.ndarray) -> Library:
        if np.array_equal(scores, np.arange(len(self.weights))):
            return self
        values = None if self.panel_scores is None else self.panel_scores[:, scores]
        offsets = np.cumsum([0, *np.diff(self.weights.offsets)[scores]], dtype=np.int64)
        only_empty_ones_go = offsets[-1] == self.weights.offsets[-1] and (np.diff(scores) > 0).all()

        def chosen(array: np.ndarray) -> np.ndarray:
            return array if only_empty_ones_go else np.concatenate([array[:0], *(array[span] for span in spans)])

        spans = [self.weights.span(at) for at in scores]
        return replace(
            self,
            traits=self.traits[scores],
            weights=Weights(offsets, chosen(self.weights.variants), chosen(self.weights.values)),
            counts_other=chosen(self.counts_other),
            training_z=chosen(self.training_z),
            gains=chosen(self.gains),
            contrasts=self.contrasts and replace(self.contrasts, rows=self.contrasts.rows[scores]),
            panel_scores=values,
        )

    def long_table(self) -> pl.DataFrame:
        """Every weight, in the form that `library import` reads."""
        variants = self.panel.names.collect().rename({"id": "rsid"}).hstack([*from_places(self.panel.places)])
        variants, flags = variants[self.weights.variants], pl.Series(self.counts_other)
        first, second = variants["effect_allele"], variants["other_allele"]
        variants = variants.with_columns(
            effect_allele=second.zip_with(flags, first), other_allele=first.zip_with(flags, second)
        )
        values = np.where(self.counts_other, -self.weights.values, self.weights.values)
        traits = self.traits["trait"].gather(np.repeat(np.arange(len(self.weights)), np.diff(self.weights.offsets)))
        return variants.insert_column(0, traits).insert_column(4, pl.Series("weight", values))
