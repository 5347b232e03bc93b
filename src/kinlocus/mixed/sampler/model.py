"""What the sampler takes and gives, and the coordinates in which it holds a model's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kinlocus.mixed import likelihood
from kinlocus.mixed.components import Component


def stretch(variance: Any) -> Any:
    """The factor c by which random effects stretch the latent scale, for arrays of NumPy or JAX."""
    return (1 + (likelihood.stretch(1) ** 2 - 1) * variance) ** 0.5


@dataclass(frozen=True)
class Model:
    response: np.ndarray
    """Level codes from 0, each of them observed, or the values of a quantitative trait."""
    covariates: np.ndarray
    """[rows, columns], with no intercept and no constant column."""
    components: Sequence[Component]
    quantitative: bool

    @property
    def level_count(self) -> int:
        return 0 if self.quantitative else int(self.response.max()) + 1

    @property
    def unit(self) -> float:
        """The size, in the user's units, of an effect of 1."""
        return float(self.response.std()) if self.quantitative else 1.0

    @property
    def standard_response(self) -> np.ndarray:
        return (self.response - self.response.mean()) / self.unit

    @property
    def design(self) -> np.ndarray:
        """The intercept, then the standardised covariates."""
        covariates = self.covariates
        return np.c_[np.ones(len(covariates)), (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)]

    def split(self, head: np.ndarray) -> Head:
        return split_head(head, 1 + self.covariates.shape[1], self.level_count, len(self.components))

    def parameters(self, head: np.ndarray) -> Parameters:
        """From a head of [parameters, ...] to the user's units."""
        effect, *rest = self.split(np.asarray(head, float))
        coefficients, log_gaps, log_sds, log_residual_sd = (np.moveaxis(part, 0, -1) for part in rest)
        sds = np.exp(log_sds)
        scale = self.unit if self.quantitative else stretch((sds**2).sum(axis=-1, keepdims=True))
        slopes = scale * coefficients[..., 1:] / self.covariates.std(axis=0)
        intercept = scale * coefficients[..., :1] - (slopes @ self.covariates.mean(axis=0))[..., None]
        if self.quantitative:
            baseline = intercept + self.response.mean()
        else:
            baseline = scale * np.exp(log_gaps) @ likelihood.cuts_from_gaps(self.level_count).T - intercept
        return Parameters(effect * self.unit, baseline, slopes, sds * self.unit, np.exp(log_residual_sd) * self.unit)


class Head(NamedTuple):
    """Every parameter but the random effects. Coefficients and gaps are in units of the stretch c."""

    effect: Any
    coefficients: Any
    log_gaps: Any
    log_sds: Any
    log_residual_sd: Any


def split_head(head: Any, columns: int, level_count: int, components: int) -> Head:
    gaps_from = 1 + columns
    sds_from = gaps_from + max(level_count - 2, 0)
    sds_to = sds_from + components
    return Head(head[0], head[1:gaps_from], head[gaps_from:sds_from], head[sds_from:sds_to], head[sds_to:])


class Parameters(NamedTuple):
    """In the user's units. The effect is [chains, draws], and the others have a further axis."""

    effect: np.ndarray
    baseline: np.ndarray
    """With every covariate at zero: the cut points, or a quantitative trait's intercept."""
    coefficients: np.ndarray
    sds: np.ndarray
    """One for each of the model's components."""
    residual_sd: np.ndarray
    """One column for a quantitative trait, and none otherwise."""


@dataclass(frozen=True)
class Draws:
    """One posterior. Arrays are as in `Parameters`; without a variant, `effect` means nothing."""

    effect: np.ndarray
    baseline: np.ndarray
    coefficients: np.ndarray
    sds: np.ndarray
    residual_sd: np.ndarray
    diverging: np.ndarray
    """[chains, draws]."""
    r_hat: float
    """The largest of all parameters."""
    ess: float
    """The smallest bulk effective sample size of all parameters."""
    effect_ess: float
    """The effect's bulk effective sample size."""
    converged: bool
    log_tail: float = np.nan
    """The log of twice the effect's mass on the far side of zero."""
    log_tail_error: float = np.nan
    tail_is_counted: bool = False
    """Whether it is a share of the draws, or was integrated along a path to zero."""

    @property
    def divergences(self) -> int:
        return int(self.diverging.sum())

    def uncentred(self, mean_dosage: float) -> Draws:
        """With the baseline at no copy of the effect allele. Cut points and an intercept have opposite signs."""
        shift = mean_dosage * self.effect[..., None]
        return replace(self, baseline=self.baseline + (-shift if self.residual_sd.size else shift))
