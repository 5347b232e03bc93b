"""The exact log posterior in whitened coordinates. Every array has the chains of a batch on its last axis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kinlocus.mixed import likelihood
from kinlocus.mixed.conditional import CUT_PRIOR_SD
from kinlocus.mixed.sampler.model import Head, split_head, stretch
from kinlocus.mixed.sampler.whitening import Basis

# Stands for the infinite outer edges of the lowest and highest level.
_FAR = 1e4
# A site's variance is that of the logistic noise plus a share of its cavity's, so it grows as c^2 plus about this.
_SITE_FLOOR = 1.7


class Target(NamedTuple):
    """A model, with its rows and components in the order of its terms. A quantitative trait has no `levels`."""

    design: Any
    levels: Any
    """[rows, levels]: 1 at each row's level."""
    sites: Any
    """[rows, 1 + coefficients + gaps]: the sites' means less the fixed effects are linear in these columns."""
    bases: tuple[Basis, ...]
    projected_sites: Any
    """`sites` in the first basis."""
    components: Any
    """The place of each basis among the model's components."""
    widening: Any
    """The stretch c at which the sites were found."""


class Variants(NamedTuple):
    genotypes: Any
    """Centred."""
    projected: Any
    """In the first basis."""
    prior: Any


def head_parts(target: Target, head: Any) -> Head:
    return split_head(head, target.design.shape[1], target.levels.shape[1], len(target.bases))


def _integrates_out(target: Target) -> bool:
    """A quantitative trait's rows are independent in the basis of a lone component that has a unit for each."""
    return not target.levels.shape[1] and len(target.bases) == 1 and target.bases[0].units is None


def white_size(target: Target) -> int:
    return 0 if _integrates_out(target) else sum(len(basis.information) for basis in target.bases)


def log_excess(target: Target, variants: Variants, head: Any, white: Any) -> tuple[Any, Any]:
    """The log posterior less the standard normal's log density of `white`.

    Also returns the linear predictor, which is meant only for a trait with levels.
    """
    parts, level_count = head_parts(target, head), target.levels.shape[1]
    sds = jnp.exp(parts.log_sds)[target.components]
    widening = stretch((sds**2).sum(axis=0)) if level_count else 1.0
    coefficients, gaps = widening * parts.coefficients, widening * jnp.exp(parts.log_gaps)
    # The sites of a trait with levels grow with the latent scale. With fixed ones, a large sigma is seldom reached.
    growth = widening / target.widening if level_count else jnp.ones_like(head[0])
    if level_count:
        residual_variance = (widening**2 + _SITE_FLOOR) / (target.widening**2 + _SITE_FLOOR)
    else:
        residual_variance = jnp.exp(2 * parts.log_residual_sd[0])

    linear = jnp.concatenate([growth[None], coefficients, gaps])
    total = _log_prior(parts, level_count) + variants.prior.log_density(parts.effect, jnp)
    variances = jnp.concatenate([residual_variance[None], sds**2])
    random, start = jnp.zeros(()), 0
    for place, basis in enumerate(target.bases):
        if place:
            score = _project(basis, target.sites @ linear - variants.genotypes * parts.effect - random)
        else:
            score = target.projected_sites @ linear - variants.projected * parts.effect
        gain = sds[place] / (basis.noise_shares @ jnp.concatenate([variances[:1], variances[place + 2 :]]))
        spread = jax.lax.rsqrt(1 + basis.information[:, None] * (gain * sds[place]))
        if _integrates_out(target):
            misfits = (score * spread) ** 2 / basis.information[:, None] * (gain / sds[place])
            total += (jnp.log(spread) - misfits / 2).sum(axis=0)
            return total - len(score) * parts.log_residual_sd[0], variants.genotypes
        own = white[start : (start := start + len(score))]
        z = spread * (spread * gain * score + own)
        total += (jnp.log(spread) - (z - own) * (z + own) / 2).sum(axis=0)
        effects = _multiply(basis.root, basis.transposed, z * sds[place])
        random += effects if basis.units is None else effects[basis.units]

    predictor = target.design @ coefficients + variants.genotypes * parts.effect + random
    if level_count:
        return total + _cumulative_logit(target.levels, gaps, predictor), predictor
    squares = ((target.sites[:, :1] - predictor) ** 2).sum(axis=0)
    return total - squares / (2 * residual_variance) - len(predictor) * parts.log_residual_sd[0], predictor


def _log_prior(parts: Head, level_count: int) -> Any:
    log_sds = jnp.concatenate([parts.log_sds, parts.log_residual_sd])
    baseline = parts.coefficients[:1]
    if level_count:
        baseline = likelihood.cuts_from_gaps(level_count) @ jnp.exp(parts.log_gaps) - baseline
    squares = (parts.coefficients[1:] ** 2).sum(axis=0) + (baseline**2).sum(axis=0) / CUT_PRIOR_SD**2
    return parts.log_gaps.sum(axis=0) - squares / 2 - (2 * log_sds + jnp.exp(-log_sds)).sum(axis=0)


def _cumulative_logit(levels: Any, gaps: Any, predictor: Any) -> Any:
    if levels.shape[1] == 2:
        return -jnp.log(1 + jnp.exp(predictor * (levels[:, :1] - levels[:, 1:]))).sum(axis=0)
    cuts = likelihood.cuts_from_gaps(levels.shape[1]) @ gaps
    lower, upper = levels[:, 1:] @ cuts - _FAR * levels[:, :1], levels[:, :-1] @ cuts + _FAR * levels[:, -1:]
    # expit(upper - eta) - expit(lower - eta), as a product that loses no digits.
    widths = levels[:, 1:-1].sum(axis=0) @ jnp.log(-jnp.expm1(-gaps))
    return widths - jnp.log((1 + jnp.exp(predictor - upper)) * (1 + jnp.exp(lower - predictor))).sum(axis=0)


def _project(basis: Basis, residuals: Any) -> Any:
    sums = basis.weights[:, None] * residuals
    if basis.units is not None:
        sums = jax.ops.segment_sum(sums, basis.units, len(basis.information))
    return _multiply(basis.transposed, basis.root, sums)


@jax.custom_vjp
def _multiply(batches: tuple[Any, ...], transposed: tuple[Any, ...], values: Any) -> Any:
    ends = np.cumsum([batch.shape[0] * batch.shape[1] for batch in batches])
    products = []
    for batch, piece in zip(batches, jnp.split(values, ends[:-1]), strict=True):
        blocks = piece.reshape(*batch.shape[:2], -1)
        products.append((batch * blocks if batch.shape[1] == 1 else batch @ blocks).reshape(piece.shape))
    return jnp.concatenate(products)


_multiply.defvjp(
    lambda batches, transposed, values: (_multiply(batches, transposed, values), (transposed, batches)),
    lambda turned, slopes: (None, None, _multiply(*turned, slopes)),
)
