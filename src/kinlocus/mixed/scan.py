"""Every variant's test and posterior, from one null fit."""

import math
import threading
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlocus.kernels import packed, posterior
from kinlocus.kernels.lanes import LANES
from kinlocus.mixed import calibration
from kinlocus.mixed.compression import Layout, compress
from kinlocus.mixed.conditional import scale_freedom, squared_residuals
from kinlocus.mixed.departure import Departures
from kinlocus.mixed.large_effects import LargeEffects
from kinlocus.mixed.likelihood_curves import Meter, Variants
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.variance_grid import VarianceGrid

LARGEST_VIF = 50
"""A variant of which the covariates leave less than 1 part in this many is not tested."""
_WHOLE_MATRIX_FROM = 1.9
_LARGE_Z = 4.5
_GENOTYPES_AT_ONCE = 2**21


class Estimates(NamedTuple):
    """One entry a variant, in the trait's units. All are NaN for a variant that the covariates explain."""

    beta: np.ndarray
    standard_error: np.ndarray
    log10_p_value: np.ndarray
    posterior_mean: np.ndarray
    posterior_sd: np.ndarray
    posterior_lower: np.ndarray
    posterior_upper: np.ndarray
    log10_tail_probability: np.ndarray
    log10_bf: np.ndarray


class _Findings(NamedTuple):
    """One entry a variant."""

    score: np.ndarray
    variance: np.ndarray
    share_left: np.ndarray
    mode: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    log_mass: np.ndarray
    log_tail_mass: np.ndarray


_SUMMARY, _POSTERIOR = (slice(_Findings._fields.index(name), None) for name in ("mode", "mean"))


def _update_summary(table: np.ndarray, chosen: np.ndarray, summary: np.ndarray) -> None:
    """The first mode found is kept: how far the posterior had to climb depends on the prior, and `beta` must not."""
    earlier = table[_SUMMARY.start, chosen]
    summary[0] = np.where(np.isnan(earlier), summary[0], earlier)
    table[_SUMMARY, chosen] = summary


class Scanner:
    """A null fit made ready for variants. Threads may share it, and a result does not depend on its neighbours.

    Every variant gets the cheap forms. Those that need more get, in turn, the whole of a compressed precision matrix,
    a saddlepoint tail, a likelihood summed person by person, and a refit of the model around them.
    """

    def __init__(self, null: NullModel, people: packed.PeopleSubset, prior_sd: float = 1.0) -> None:
        """`people` are the null model's, in the order of its input."""
        fit, data = null.fit, null.data
        self._null, self._people = null, packed.PeopleSubset(people.indices[null.order], people.people_in_file)
        self._population_scale = PopulationScale(null)
        self._departures = Departures(data, fit) if data.level_count else None
        if self._departures:
            self._law = calibration.score_law(fit)
            # P_ii depends on the person's own level, and so grows with the score. The test uses its expectation.
            excess = self._law.cumulants[:, 0] - fit.precision.diagonal
        else:
            self._squared_residuals, excess = squared_residuals(fit), np.zeros(len(people))

        grid = VarianceGrid.of(null)
        shared = (self._people.indices, grid, self._departures, excess)
        self._whole = Meter(Layout(fit.precision, np.arange(len(people))), *shared)
        compressed = compress(fit.precision, data.kinship)
        self._bulk = Meter(compressed, *shared) if compressed else self._whole
        self._setting = posterior.Setting(
            grid.log_weights.astype(np.float32),
            null.centre,
            float(prior_sd) ** -2,
            self._departures.stretch if self._departures else 1.0,
            float(fit.precision.diagonal.sum()),
            0.0 if self._departures else scale_freedom(fit),
        )
        self._large_effects: LargeEffects | None = None
        self._lock = threading.Lock()

    @property
    def is_compressed(self) -> bool:
        return self._bulk is not self._whole

    def scan(self, variants: Variants) -> Estimates:
        table = self._climb(self._bulk, variants)
        found = _Findings(*table)
        z = self._z(found.score, found.variance)
        if self.is_compressed:
            chosen = np.flatnonzero((np.abs(z) > _WHOLE_MATRIX_FROM) | (found.share_left < 0.5) | np.isnan(found.mode))
            table[:, chosen] = self._climb(self._whole, variants.take(chosen))
            z[chosen] = self._z(found.score[chosen], found.variance[chosen])
        z[found.share_left < 1 / LARGEST_VIF] = np.nan

        if self._departures:
            for chosen in self._batches(np.isnan(found.mean) & ~np.isnan(z)):
                _update_summary(table, chosen, self._summarise_by_table(self._departures, variants.take(chosen)))
            for chosen in self._batches(np.abs(z) > calibration.SADDLEPOINT_FROM):
                shifts = self._whole.measure(variants.take(chosen), None).shifts
                score, variance = found.score[chosen], found.variance[chosen]
                z[chosen] = calibration.saddlepoint_z(self._law, shifts, score, variance, self._setting.stretch)
        for chosen in self._batches(self._is_large(z)):
            refitted = self._refit(variants.take(chosen), found.score[chosen], found.variance[chosen])
            table[_SUMMARY, chosen] = np.where(np.isnan(refitted), table[_SUMMARY, chosen], refitted)
        if self._departures and not self._setting.prior_precision:
            # Only a wide posterior can be one that has no end.
            for chosen in self._batches(found.sd > 0.2):
                table[_POSTERIOR, chosen[self._is_separated(variants.take(chosen))]] = np.nan
        table[:, np.isnan(z)] = np.nan
        return self._estimates(found, z, variants.means)

    def _climb(self, meter: Meter, variants: Variants) -> np.ndarray:
        """The rows of `_Findings`. Each variant starts at the shortest expansion likely to cover its posterior."""
        table = np.full((len(_Findings._fields), len(variants.rows)), np.nan)
        sd = (0.7 * variants.variances * self._setting.total_information + 1) ** -0.5
        rung = np.searchsorted([expansion.reach for expansion in meter.ladder[:-1]], 8.5 * sd)
        for index, expansion in enumerate(meter.ladder):
            if (chosen := np.flatnonzero(rung == index)).size:
                measured = meter.measure(variants.take(chosen), expansion)
                if self._departures:
                    self._departures.refit_gaps(measured.curves, self._null.centre)
                summary = posterior.summarise(measured.curves, self._setting)
                table[: _SUMMARY.start, chosen] = measured[:3]
                _update_summary(table, chosen, summary)
                rung[chosen[np.isnan(posterior.Summary(*summary).mean)]] += 1
        return table

    def _batches(self, flags: np.ndarray) -> list[np.ndarray]:
        chosen, size = np.flatnonzero(flags), max(_GENOTYPES_AT_ONCE // len(self._people) // LANES, 1) * LANES
        return [chosen[start : start + size] for start in range(0, len(chosen), size)]

    def _z(self, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        if self._departures:
            return score / np.sqrt(variance)
        freedom = len(self._people) - self._null.data.design.shape[1] - 1
        return calibration.student_z(score / np.sqrt(variance * self._squared_residuals), freedom)

    def _summarise_by_table(self, departures: Departures, variants: Variants) -> np.ndarray:
        measured = self._whole.measure(variants, None)
        table = departures.tabulate(measured.shifts_by_variant())
        reach = np.full(len(table), departures.knots[-2], np.float32)
        return posterior.summarise(measured.curves._replace(table=table, reach=reach), self._setting)

    def _is_large(self, z: np.ndarray) -> np.ndarray:
        """Where holding the rest of the model still would err by more than about a twentieth of an SD."""
        information = (
            self._setting.total_information * self._setting.stretch**2 if self._departures else len(self._people) / 2
        )
        return np.abs(z) > max(_LARGE_Z, (information / 3) ** (1 / 3))

    def _refit(self, variants: Variants, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The rows of a summary, with NaN for what separation leaves undefined."""
        prior_precision = self._setting.prior_precision
        with self._lock:
            self._large_effects = self._large_effects or LargeEffects(self._null, prior_precision)
        centred = self._centred(variants)
        modes = self._large_effects.modes(centred, posterior.SEPARATED_INFORMATION / self._setting.stretch**2)
        # The tail's mass lies right next to zero, where the null fit's quadratic holds.
        width = np.sqrt(2 * (variance + prior_precision))
        log_tail_mass = np.log(special.erfcx(np.abs(score) / width) * np.sqrt(np.pi) / width)
        refitted = np.full((len(posterior.Summary._fields), len(modes)), np.nan)
        if (proper := ~np.isnan(modes) | (prior_precision > 0)).any():
            posteriors = self._large_effects.posteriors(centred[proper])
            refitted[:, proper] = modes[proper], *posteriors, log_tail_mass[proper]
        return refitted

    def _centred(self, variants: Variants) -> np.ndarray:
        dosages = packed.decode(variants.genotypes[variants.rows], self._people)
        return np.nan_to_num(dosages - variants.means[:, None])

    def _is_separated(self, variants: Variants) -> np.ndarray:
        """Whether the genotypes never fall, or never rise, from one level to the next."""
        centred, data = self._centred(variants), self._null.data
        by_level = [centred[:, data.response == level] for level in range(data.level_count)]
        least, most = (np.array([extreme(group, axis=1) for group in by_level]) for extreme in (np.min, np.max))
        return (most[:-1] <= least[1:]).all(axis=0) | (least[:-1] >= most[1:]).all(axis=0)

    def _estimates(self, summary: _Findings, z: np.ndarray, means: np.ndarray) -> Estimates:
        unit, precision = self._null.response_sd, self._setting.prior_precision
        # At a score of exactly zero the ratio of effect to z is its limit.
        at_zero = z == 0
        beta = unit * self._population_scale(np.where(at_zero, 1e-9 / np.sqrt(summary.variance), summary.mode), means)
        log_prior_height = math.log(precision / (2 * math.pi)) / 2 if precision else math.nan
        return Estimates(
            np.where(at_zero, 0, beta),
            np.abs(beta / np.where(at_zero, 1e-9, z)),
            calibration.log10_p(z),
            unit * summary.mean,
            unit * summary.sd,
            unit * summary.lower,
            unit * summary.upper,
            np.minimum((summary.log_tail_mass - summary.log_mass + math.log(2)) / math.log(10), 0),
            (summary.log_mass + log_prior_height) / math.log(10),
        )
