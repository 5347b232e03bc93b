"""Takes the bias of shared people out of the score test.

The weights u = w sqrt(v) depend on the training GWAS's errors e. If the outcome's errors have the covariance `rho R`
with them, then `a = sum(u z)` gains `rho E[sum(u e)]`. By Stein's identity that expectation is the mean slope of each
weight in its own z, with its neighbours following by LD: the weight's gain.
"""

from dataclasses import dataclass, replace

import numpy as np

from kinlocus.kernels.overlap import EVERYONE, correlations, gain_sums
from kinlocus.kernels.weighted_sums import cut_weights
from kinlocus.parallel import ordered_map
from kinlocus.scores.genotypes import PanelGenotypes
from kinlocus.scores.meta import Pooled, pool
from kinlocus.scores.overlap import Intercepts
from kinlocus.scores.scorer import Weights

_REACH, _TYPICAL_DECAY = 1.0, 1.5
_AT_ONCE = 64
_DOUBT_IN_SCALE = 0.07  # of the bias: the panel's LD is not quite that of the shared people


@dataclass(frozen=True)
class Clumping:
    least_z: float
    radius: int
    r2: float


@dataclass(frozen=True)
class Bias:
    """For each score, what overlap adds to `a = sum(u z)`, and how uncertain that is."""

    size: np.ndarray
    variance: np.ndarray
    """What the correction adds to the variance of a."""
    common_error: np.ndarray
    """The signed SD of the part of that which the gains cause, and so repeats with every outcome."""

    @staticmethod
    def none(scores: int) -> Bias:
        return Bias(*np.zeros((3, scores)))


@dataclass(frozen=True)
class Gains:
    weights: Weights
    values: np.ndarray
    """One for each weight."""
    strata: np.ndarray
    """Those of the intercepts, as the first variant of each and then the number of variants."""
    threads: int

    def sums(self, edges: np.ndarray, scaled_z: np.ndarray) -> np.ndarray:
        """[3, scores, stretches]: `sum(u z)`, the gains and their squares, between each two `edges`."""
        cuts = cut_weights(self.weights.offsets, self.weights.variants, edges)
        arrays = (self.weights.variants, self.weights.values, self.values, scaled_z)
        parts = [cuts[start : start + _AT_ONCE + 1] for start in range(0, len(edges) - 1, _AT_ONCE)]
        return np.concatenate([*ordered_map(lambda part: gain_sums(part, *arrays), parts, self.threads)], axis=2)


class Correction:
    """Of every score against one outcome. `scaled_z` is z sqrt(v), or NaN for a variant that is not used."""

    def __init__(self, gains: Gains, intercepts: Intercepts, scaled_z: np.ndarray, chosen: np.ndarray) -> None:
        """Scores other than the `chosen` are left as they are."""
        self._gains, self._intercepts, self._scaled_z, self._chosen = gains, intercepts, scaled_z, chosen
        self._by_stratum = gains.sums(gains.strata, scaled_z)

    def bias(self, variance: np.ndarray) -> Bias:
        """`variance` is that of each score."""
        return Bias(*(np.where(self._chosen, values, 0) for values in vars(self._bias_of_all(variance)).values()))

    def z_if_chosen(self, variance: np.ndarray) -> np.ndarray:
        bias = self._bias_of_all(variance)
        return (self._by_stratum[0].sum(axis=1) - bias.size) / np.sqrt(variance + bias.variance)

    def by_block(self, block_of_variant: np.ndarray) -> np.ndarray:
        """[2, scores, blocks]: each block's part of the bias, and its gains' part of the variance."""
        edges = np.searchsorted(block_of_variant, np.arange(block_of_variant[-1] + 2, dtype=block_of_variant.dtype))
        rho, sums = np.where(self._chosen, self._intercepts.value, 0), self._gains.sums(edges, self._scaled_z)[1:]
        sums *= np.array([rho, rho**2])[:, :, None]
        return sums

    def _bias_of_all(self, variance: np.ndarray) -> Bias:
        (evidence, gains, squares), intercepts = self._by_stratum, self._intercepts
        rho, error, gain = intercepts.value, intercepts.standard_error, gains.sum(axis=1)
        # The intercept comes from the same outcome as a, so their errors correlate.
        parts = evidence - rho[:, None] * gains
        with np.errstate(invalid="ignore", divide="ignore"):
            covariance = np.einsum("ij,ij->i", parts, intercepts.influence) / np.linalg.norm(parts, axis=1)
        from_intercept = (gain * error) ** 2 - 2 * gain * covariance * np.sqrt(variance)
        common = rho * np.sqrt(squares.sum(axis=1) + (_DOUBT_IN_SCALE * gain) ** 2)
        return Bias(rho * gain, np.maximum(from_intercept, 0) + common**2, common)


def pool_corrected(z: np.ndarray, standard_error: np.ndarray, common_error: np.ndarray) -> Pooled:
    """As `pool`, for z of which the signed `common_error` is one and the same error in every study."""
    pooled = pool(z, standard_error)
    parts = np.nan_to_num(pooled.z_weights * common_error)
    widening = np.sqrt(1 + np.maximum(parts.sum(axis=0) ** 2 - (parts**2).sum(axis=0), 0))
    error, weights = pooled.standard_error * widening, pooled.z_weights / widening
    return replace(pooled, z=pooled.z / widening, standard_error=error, z_weights=weights)


def slopes_of_leads(
    genotypes: PanelGenotypes, places: np.ndarray, z: np.ndarray, leads: np.ndarray, rule: Clumping
) -> np.ndarray:
    """For each variant that `leads` itself, an estimate of the mean slope of `z * (is a lead)` in z.

    That is 1, plus the jump at each boundary where it would stop being a lead, times the density of z there. It stops
    at the threshold, where a member of its clump overtakes it, and where a neighbour takes over a stronger clump.
    """
    sizes, is_lead = np.abs(z), leads == np.arange(len(leads))

    def following(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How fast one variant's |z| moves with the other's."""
        r = correlations(genotypes.rows, genotypes.people, np.column_stack([first, second]), EVERYONE)
        return np.nan_to_num(r) * np.sign(z[first] * z[second])

    members = np.flatnonzero(~is_lead)
    closing = np.maximum(1 - following(members, leads[members]), 1e-9)
    ahead = np.where(closing > 1e-9, (sizes[leads[members]] - sizes[members]) / closing, np.inf)
    margins = sizes - rule.least_z
    np.minimum.at(margins, leads[members], ahead)
    density = _density_at_zero(np.maximum(margins, 0))
    slopes = 1 + (sizes - margins) * density

    is_rival = (ahead == margins[leads[members]]) & (ahead < _REACH)
    rivals, closing, all_leads = members[is_rival], closing[is_rival], np.flatnonzero(is_lead)
    starts, stops = (np.searchsorted(places[all_leads], places[rivals] + end) for end in (1 - rule.radius, rule.radius))
    which = np.repeat(np.arange(len(rivals)), stops - starts)
    others = all_leads[np.arange(len(which)) + (stops - np.cumsum(stops - starts))[which]]
    is_weaker = sizes[others] < sizes[rivals[which]]
    which, others = which[is_weaker], others[is_weaker]
    with_rival = following(others, rivals[which])
    which, others, with_rival = (values[with_rival**2 >= rule.r2] for values in (which, others, with_rival))
    overtaken = leads[rivals[which]]
    change = sizes[others] * (following(others, overtaken) - with_rival) / closing[which] * density[overtaken]
    return slopes + np.bincount(others, change, len(z))


def _density_at_zero(margins: np.ndarray) -> np.ndarray:
    """A kernel whose mean is the margins' density at 0.

    That density falls as `exp(-decay m - m2 / 2)`. The exponential undoes a typical fall, and the polynomial the rest
    up to second order.
    """
    within = np.minimum(margins, _REACH)
    x = within / _REACH
    return (x < 1) * (9 - 36 * x + 30 * x**2) / _REACH * np.exp(_TYPICAL_DECAY * within + within**2 / 2)
