"""The table of a model's parameters, for `fit` and for a scan's null model."""

import logging
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from kinlocus.mixed.components import Component
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.null_summary import Estimate, NullSummary
from kinlocus.workflows.model.relatedness import Relatedness
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)

_ALIKE = 0.995
_SKEWED, _HEAVY_TAILED, _CLEAR_SES = 0.5, 2.0, 4.0
_SCHEMA = {"parameter": pl.String, "kind": pl.String, **dict.fromkeys(Estimate._fields, pl.Float64), "note": pl.String}


def parameter_table(
    trait: TraitData, summary: NullSummary, components: list[Component], relatedness: Relatedness | None
) -> pl.DataFrame:
    """`parameter`, `kind`, the fields of `Estimate`, and `note`. There is always a row for heritability."""
    baseline = [(f"{low}|{high}", "cut point") for low, high in pairwise(trait.levels)] or [("intercept", "intercept")]
    rows: list[tuple[object, ...]] = [
        (*name, *estimate, None) for name, estimate in zip(baseline, summary.baseline, strict=True)
    ]
    alleles = {name: variable.allele for name, variable in trait.design.variables.items() if variable.allele}
    for name, estimate in zip(trait.covariate_names, summary.covariates, strict=True):
        note = f"per copy of {alleles[name]}" if name in alleles else None
        rows.append((name, "variant" if note else "covariate", *estimate, note))
    notes = {"heritability": _heritability_note(components, relatedness)}
    for name, found in ({"heritability": None} | summary.variances).items():
        rows.append((name, "variance", *(found or [None] * len(Estimate._fields)), notes.get(name)))
    table = pl.DataFrame(rows, schema=_SCHEMA, orient="row")
    return table.sort(_is_heritability(), maintain_order=True)


def _is_heritability() -> pl.Expr:
    return (pl.col("kind") == "variance") & (pl.col("parameter") == "heritability")


def _heritability_note(components: list[Component], relatedness: Relatedness | None) -> str | None:
    matrices = [component.name for component in components if component.matrix is not None]
    if not relatedness:
        return "not estimable: the model has no kinship"
    if not matrices:
        lacking = "kinship" if components else "random effect"
        return f"not estimable: almost nobody is related, so the model has no {lacking}"
    if not relatedness.on_grm_scale:
        return "not comparable with a figure from a GRM, since the kinship is on another scale"
    return f"of {' and '.join(matrices)} together" if relatedness.others else None


def heritability_text(table: pl.DataFrame) -> str:
    row = table.filter(_is_heritability()).row(0, named=True)
    if row["mean"] is None:
        return row["note"]
    return "{mean:.3f} (95% interval {lower:.3f} to {upper:.3f})".format(**row) + (
        f", {row['note']}" if row["note"] else ""
    )


def warn_of_components(trait: TraitData, null: NullModel, relatedness: Relatedness | None) -> None:
    """Name the matrices that were left out, and the components between which only the priors decide."""
    mixture = null.mixture
    if relatedness and relatedness.others:
        kept = sum(one.matrix is not None for one in mixture.components) if mixture else int(null.has_random_effect)
        if lost := 1 + len(relatedness.others) - kept:
            logger.warning("%s: %d of the --grm matrices relate almost nobody, and are left out.", trait.name, lost)
    if mixture is None:
        return
    for (one, first), (other, second) in combinations(mixture.cores.items(), 2):
        # Diagonals are the residual's or the person's to explain.
        both, *own = (
            a.trace_with(b) - a.diagonal() @ b.diagonal() for a, b in ((first, second), (first,) * 2, (second,) * 2)
        )
        if min(own) > 0 and both > _ALIKE * np.sqrt(own[0] * own[1]):
            logger.warning(
                "%s: %s and %s link the same pairs alike, so only the priors divide the variance between them.",
                *(trait.name, mixture.components[one].name, mixture.components[other].name),
            )


def warn_of_residuals(trait: TraitData, null: NullModel) -> None:
    """A rare variant's test is a mean of few residuals, and so inherits their shape."""
    if trait.levels:
        return
    residuals = null.fit.residual / np.sqrt(null.fit.precision.diagonal)
    residuals = (residuals - residuals.mean()) / residuals.std()
    skewness, kurtosis, error = np.mean(residuals**3), np.mean(residuals**4) - 3, np.sqrt(6 / len(residuals))
    if abs(skewness) > max(_SKEWED, _CLEAR_SES * error) or kurtosis > max(_HEAVY_TAILED, 4 * _CLEAR_SES * error):
        logger.warning(
            "%s: the residuals are far from normal (skewness %.1f, excess kurtosis %.1f), so rare variants' P values "
            "are too small. %s",
            *(trait.name, skewness, kurtosis),
            "If many values are tied, analyse it as ordinal."
            if trait.is_normalized
            else "Look for outliers, and transform the trait or add --pheno-quantile-normalize.",
        )
