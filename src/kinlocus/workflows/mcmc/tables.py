"""From draws to named quantities and rows of tables."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.mixed.sampler import Draws, diagnostics
from kinlocus.workflows.mcmc.draws import Quantity

_TAILS = (0.025, 0.975)
_ESTIMATE = ("mean", "sd", "lower", "upper")
EFFECT_COLUMNS: dict[str, Any] = {
    **{f"posterior_{name}": pl.Float64 for name in _ESTIMATE},
    "tail_probability": pl.Float64,
    "ess": pl.Float64,
    "r_hat": pl.Float64,
    "converged": pl.Boolean,
    "divergences": pl.Int64,
    "draws": pl.Int64,
    "mcse": pl.Float64,
    "central_lower": pl.Float64,
    "central_upper": pl.Float64,
    "log10_tail_probability": pl.Float64,
    "log10_tail_mcse": pl.Float64,
    "tail_method": pl.String,
}
PARAMETER_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("variant", "parameter", "kind"), pl.String),
    **dict.fromkeys((*_ESTIMATE, "ess", "r_hat"), pl.Float64),
}


class Labels(NamedTuple):
    """What naming the draws needs of a `TraitData`."""

    levels: list[str]
    covariate_names: list[str]
    basis: np.ndarray


class Summary(NamedTuple):
    """What is kept of one variant's draws."""

    effect: tuple[Any, ...]
    """As `EFFECT_COLUMNS`."""
    parameters: list[tuple[Any, ...]]
    """As `PARAMETER_COLUMNS`, without the variant."""
    saved: dict[str, Quantity]
    diverging: np.ndarray


def _named_draws(trait: Labels, components: list[str], draws: Draws) -> dict[str, Quantity]:
    """Everything but the effect, leaving out what the model lacks."""
    named = {}
    if trait.levels:
        cuts = [f"{low}|{high}" for low, high in pairwise(trait.levels)]
        named["cut_point"] = Quantity(draws.baseline, {"cut": cuts})
    else:
        named["intercept"] = Quantity(draws.baseline[..., 0], {})
    if trait.covariate_names:
        named["coefficient"] = Quantity(draws.coefficients @ trait.basis.T, {"covariate": trait.covariate_names})
    if components:
        named["sigma"] = Quantity(draws.sds, {"component": components})
    if not trait.levels:
        named["sigma_e"] = Quantity(draws.residual_sd[..., 0], {})
    return named


def summarise(trait: Labels, components: list[str], draws: Draws, saved_draws: int) -> Summary:
    named = _named_draws(trait, components, draws)
    log10_tail = draws.log_tail / math.log(10)
    method = "draws" if draws.tail_is_counted else "integrated" if math.isfinite(log10_tail) else "failed"
    mean, sd, *central = _estimates(draws.effect[None])[0]
    effect = (
        *(mean, sd, *highest_density_interval(draws.effect)),
        10**log10_tail,
        *(draws.effect_ess, draws.r_hat, draws.converged, draws.divergences, draws.effect.size),
        *(float(diagnostics.standard_error(draws.effect)), *central),
        *(log10_tail, draws.log_tail_error / math.log(10), method),
    )
    labels = [(label, kind) for kind, one in named.items() for label in next(iter(one.labels.values()), [kind])]
    stacked = np.ascontiguousarray(np.moveaxis(np.dstack([one.values for one in named.values()]), -1, 0))
    r_hat, ess = diagnostics.r_hat_and_ess(stacked)
    numbers = np.c_[_estimates(stacked), ess, r_hat].tolist()

    # A variant that needed more draws is thinned evenly, so that all fit one array.
    stride = draws.effect.shape[1] // saved_draws
    saved = {
        name: Quantity(values[:, ::stride].astype(np.float32), axes)
        for name, (values, axes) in ({"effect": Quantity(draws.effect, {})} | named).items()
    }
    diverging = draws.diverging.reshape(len(draws.diverging), -1, stride).max(axis=-1)
    return Summary(effect, [(*label, *row) for label, row in zip(labels, numbers, strict=True)], saved, diverging)


def highest_density_interval(draws: np.ndarray) -> tuple[float, float]:
    """The shortest that holds 95% of the draws. Widths are smoothed first, since their minimum is flat and noisy."""
    ordered = np.sort(draws, axis=None)
    outside = len(ordered) // 20
    widths, reach = ordered[-outside:] - ordered[:outside], outside // 6
    start = np.convolve(np.pad(widths, reach, "edge"), np.hanning(2 * reach + 3)[1:-1], "valid").argmin()
    return float(ordered[start]), float(ordered[start - outside])


def _estimates(draws: np.ndarray) -> list[list[float]]:
    flat = draws.reshape(len(draws), -1)
    return np.c_[flat.mean(axis=1), flat.std(axis=1, ddof=1), np.quantile(flat, _TAILS, axis=1).T].tolist()


def variant_labels(rows: pl.DataFrame) -> list[str]:
    """A variant's ID where that tells it from the others, or else its site."""
    site = pl.concat_str("chromosome", "base_pair_location", "other_allele", "effect_allele", separator=":")
    is_named = pl.col("id").is_unique() & ~pl.col("id").fill_null(".").is_in([".", ""])
    labels = rows.select(label=pl.when(is_named).then("id").otherwise(site))
    number = pl.format("{}#{}", "label", pl.int_range(1, pl.len() + 1).over("label"))
    return labels.select(pl.when(pl.col("label").is_unique()).then("label").otherwise(number)).to_series().to_list()


def stack_draws(summaries: list[Summary], labels: list[str]) -> dict[str, dict[str, Quantity]]:
    """ArviZ's groups, with the variants on the axis after the draws."""
    if not summaries:
        return {}
    variant = {"variant": labels}
    posterior = {
        name: Quantity(np.stack([one.saved[name].values for one in summaries], axis=2), variant | first.labels)
        for name, first in summaries[0].saved.items()
    }
    diverging = Quantity(np.stack([one.diverging for one in summaries], axis=2), variant)
    return {"posterior": posterior, "sample_stats": {"diverging": diverging}}
