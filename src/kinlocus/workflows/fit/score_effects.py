"""A score's effect and standard error, where a scan's would not do.

A scan holds the variances still and takes the effect over z as the standard error. That is right for a variant, but
one score can explain much of a trait.
"""

from functools import cached_property

import numpy as np

from kinlocus.errors import FitError
from kinlocus.mixed import likelihood
from kinlocus.mixed.components import Component
from kinlocus.mixed.null import NullModel, fit_null
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.profiles import LevelProfile, ScaleProfile
from kinlocus.workflows.model.trait_data import TraitData

CLEAR_Z = 2.0
# z squared over the people is about the share of the variance between them that a score explains.
_REFIT_Z, _REFIT_SHARE = 3.0, 0.02
_SMALL_EFFECT = np.array([0.1])


class ScoreEffects:
    def __init__(self, trait: TraitData, components: list[Component], null: NullModel) -> None:
        self._trait, self._components, self._null = trait, components, null

    def of(self, score: np.ndarray, z: float, beta: float, error: float) -> tuple[float, float]:
        """The scan's `beta` and `error`, made better, for a centred score with a value for each of the trait's rows."""
        null = self._null
        if null.has_random_effect and z**2 > max(_REFIT_Z**2, _REFIT_SHARE * self._trait.person_count):
            try:
                return self._as_covariate(score)
            except FitError:
                pass
        ordered = score[null.order]
        if (peak := self._profile.peak(ordered, null.fit.precision.blocks @ ordered, 0.0)) is None:
            return beta, error
        low, high = self._scale(peak.mode + np.array([-peak.sd, peak.sd]), np.ones(2))
        return beta, null.response_sd * (high - low) / 2

    @cached_property
    def _profile(self) -> LevelProfile | ScaleProfile:
        return (LevelProfile if self._trait.levels else ScaleProfile)(self._null.data, self._null.fit)

    @cached_property
    def _scale(self) -> PopulationScale:
        return PopulationScale(self._null)

    def _as_covariate(self, score: np.ndarray) -> tuple[float, float]:
        """With the variances fitted again. The covariate's prior is divided out, so the effect is the data's alone."""
        trait = self._trait
        covariates = np.c_[trait.model_covariates, score]
        model = fit_null(trait.values, covariates, self._components, quantitative=not trait.levels)
        mode, column = model.grid[model.centre], covariates.shape[1]
        variance = mode.covariance[column, column]
        prior_variance = likelihood.stretch(mode.state.sigma**2) ** 2 if trait.levels else 1.0
        data_share = 1 - variance / prior_variance
        attenuation = (PopulationScale(model)(_SMALL_EFFECT, np.ones(1)) / _SMALL_EFFECT).item()
        unit = attenuation * model.response_sd / score.std()
        return unit * mode.parameters[column] / data_share, unit * np.sqrt(variance / data_share)
