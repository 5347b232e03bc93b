"""Every variant's test and posterior, from one null fit."""

import math
import threading
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlocus.kernels import moments, packed, posterior
from kinlocus.kernels.lanes import LANES
from kinlocus.mixed import calibration
from kinlocus.mixed.conditional import scale_freedom, squared_residuals
from kinlocus.mixed.departure import Departures, Expansion
from kinlocus.mixed.large_effects import LargeEffects
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.operator import scan_operator
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.variance_grid import VarianceGrid

LARGEST_VIF = 50
"""A variant of which the covariates leave less than 1 part in this many is not tested."""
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


class _Variants(NamedTuple):
    genotypes: np.ndarray
    rows: np.ndarray
    means: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Variants":
        return _Variants(self.genotypes, self.rows[chosen], self.means[chosen])


class Scanner:
    """A null fit made ready for variants. Threads may share it, and a result does not depend on its neighbours."""

    def __init__(self, null: NullModel, people: packed.PeopleSubset, prior_sd: float = 1.0) -> None:
        """`people` are the null model's, in the order of its input."""
        fit, data = null.fit, null.data
        self._null, self._people = null, packed.PeopleSubset(people.indices[null.order], people.people_in_file)
        self._grid, self._population_scale = VarianceGrid.of(null), PopulationScale(null)
        self._no_expansion = Expansion(np.empty((0, len(people)), np.float32), 1e9)
        self._departures = Departures(data, fit) if data.level_count else None
        if self._departures:
            self._ladder, self._law = self._departures.ladder, calibration.score_law(fit)
            # P_ii depends on the person's own level, and so grows with the score. The test uses its expectation.
            excess = self._law.cumulants[:, 0] - fit.precision.diagonal
        else:
            self._ladder, excess = [self._no_expansion], np.zeros(len(people))
        weights = np.c_[excess, self._grid.slope_weights]
        self._operator = scan_operator(fit.precision, self._people.indices, self._grid.columns, weights)
        self._rank = data.design.shape[1]
        self._setting = posterior.Setting(
            self._grid.log_weights.astype(np.float32),
            null.centre,
            float(prior_sd) ** -2,
            self._departures.stretch if self._departures else 1.0,
            float(fit.precision.diagonal.sum()),
            0.0 if self._departures else scale_freedom(fit),
        )
        self._large_effects: LargeEffects | None = None
        self._lock = threading.Lock()

    def scan(self, genotypes: np.ndarray, rows: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Estimates:
        """Test some rows of packed or dosage genotypes, whose dosages have these means and variances."""
        variants = _Variants(genotypes, rows, means)
        table = np.full((len(posterior.Summary._fields), len(rows)), np.nan)
        score, variance = np.full((2, len(rows)), np.nan)
        rung = self._first_rung(variances)
        for index, expansion in enumerate(self._ladder):
            chosen = np.flatnonzero(rung == index)
            if len(chosen):
                sums = self._measure(variants.take(chosen), expansion)
                testable = self._is_testable(sums)
                sums.squares[0, ~testable] = 1
                curves = self._curves(sums, expansion)
                if self._departures:
                    self._departures.refit_gaps(curves, self._null.centre)
                table[:, chosen] = posterior.summarise(curves, self._setting)
                score[chosen], variance[chosen] = np.where(testable, self._score_and_variance(sums), np.nan)
                rung[chosen[testable & np.isnan(posterior.Summary(*table).mean[chosen])]] += 1

        summary = posterior.Summary(*table)
        z = self._z(score, variance)
        out_of_reach = rung == len(self._ladder)
        for chosen in self._batches((np.abs(z) > calibration.SADDLEPOINT_FROM) | out_of_reach):
            sums = self._measure(variants.take(chosen), self._no_expansion, keep_shifts=True)
            if self._departures and (far := np.flatnonzero(out_of_reach[chosen])).size:
                table[:, chosen[far]] = self._summarise_by_table(self._departures, sums, far)
            z[chosen] = self._precise_z(sums)
            if not self._departures:
                summary.mode[chosen] = np.divide(*self._score_and_variance(sums))

        for chosen in self._batches(self._is_large(z)):
            refitted = self._refit(variants.take(chosen), score[chosen], variance[chosen])
            table[:, chosen] = np.where(np.isnan(refitted), table[:, chosen], refitted)
        table[:, np.isnan(z)] = np.nan
        return self._estimates(summary, z, variance, means)

    def _first_rung(self, variances: np.ndarray) -> np.ndarray:
        """The shortest expansion that is likely to cover the posterior."""
        sd = (0.7 * variances * self._setting.total_information + self._setting.prior_precision) ** -0.5
        return np.searchsorted([expansion.reach for expansion in self._ladder[:-1]], 8.5 * sd)

    def _batches(self, flags: np.ndarray) -> list[np.ndarray]:
        chosen, size = np.flatnonzero(flags), max(_GENOTYPES_AT_ONCE // len(self._people) // LANES, 1) * LANES
        return [chosen[start : start + size] for start in range(0, len(chosen), size)]

    def _measure(self, variants: _Variants, expansion: Expansion, keep_shifts: bool = False) -> moments.Moments:
        return moments.measure(self._operator, *variants, expansion.coefficients, keep_shifts=keep_shifts)

    def _is_testable(self, sums: moments.Moments) -> np.ndarray:
        """Compares the information before and after the covariates, as if their priors were flat."""
        explained = sums.linear[: self._rank] ** 2
        before = sums.squares[0] + explained.sum(axis=0)
        after = before - (1 / self._null.fit.precision.data_share) @ explained
        return after * LARGEST_VIF > np.maximum(before, 1e-12)

    def _score_and_variance(self, sums: moments.Moments) -> tuple[np.ndarray, np.ndarray]:
        return sums.linear[self._rank].astype(float), sums.squares[0].astype(float) + sums.squares[1]

    def _z(self, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        if self._departures:
            return score / np.sqrt(variance)
        freedom = len(self._people) - self._rank - 1
        return calibration.student_z(score / np.sqrt(variance * squared_residuals(self._null.fit)), freedom)

    def _precise_z(self, sums: moments.Moments) -> np.ndarray:
        score, variance = self._score_and_variance(sums)
        z = self._z(score, variance)
        if not self._departures:
            return z
        in_tail = np.abs(z) > calibration.SADDLEPOINT_FROM
        score = np.where(in_tail, score, np.sqrt(variance))
        return np.where(
            in_tail, calibration.saddlepoint_z(self._law, sums.shifts, score, variance, self._setting.stretch), z
        )

    def _curves(self, sums: moments.Moments, expansion: Expansion) -> posterior.Curves:
        information, _, slope_sums, largest_square = sums.squares
        series = np.ascontiguousarray(sums.powers.transpose(2, 0, 1))
        series[:, :, 1] *= np.arange(3, 3 + series.shape[1], dtype=np.float32)
        return posterior.Curves(
            self._grid.scores(sums.linear[self._rank :][: len(self._grid.loadings)]),
            self._grid.informations(information, slope_sums),
            series,
            np.empty((len(series), 2, 0), np.float32),
            np.float32(expansion.reach) / np.sqrt(largest_square + np.float32(1e-12)),
        )

    def _summarise_by_table(self, departures: Departures, sums: moments.Moments, chosen: np.ndarray) -> np.ndarray:
        curves = posterior.Curves(*(field[chosen] for field in self._curves(sums, self._no_expansion)))
        table = departures.tabulate(np.ascontiguousarray(sums.shifts[chosen // LANES, :, chosen % LANES]))
        reach = np.full(len(chosen), departures.knots[-2], np.float32)
        return posterior.summarise(curves._replace(table=table, reach=reach), self._setting)

    def _is_large(self, z: np.ndarray) -> np.ndarray:
        """Where holding the rest of the model still would err by more than about a twentieth of an SD."""
        information = (
            self._setting.total_information * self._setting.stretch**2 if self._departures else len(self._people) / 2
        )
        return np.abs(z) > max(_LARGE_Z, (information / 3) ** (1 / 3))

    def _refit(self, variants: _Variants, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The rows of a summary, with NaN for what separation leaves undefined."""
        prior_precision = self._setting.prior_precision
        with self._lock:
            self._large_effects = self._large_effects or LargeEffects(self._null, prior_precision)
        dosages = packed.decode(variants.genotypes[variants.rows], self._people)
        centred = np.nan_to_num(dosages - variants.means[:, None])
        modes = self._large_effects.modes(centred, posterior.SEPARATED_INFORMATION / self._setting.stretch**2)
        # The tail's mass lies right next to zero, where the null fit's quadratic holds.
        width = np.sqrt(2 * (variance + prior_precision))
        log_tail_mass = np.log(special.erfcx(np.abs(score) / width) * np.sqrt(np.pi) / width)
        refitted = np.array([modes, *self._large_effects.posteriors(centred), log_tail_mass])
        refitted[:, np.isnan(modes) & (prior_precision == 0)] = np.nan
        return refitted

    def _estimates(
        self, summary: posterior.Summary, z: np.ndarray, variance: np.ndarray, means: np.ndarray
    ) -> Estimates:
        unit, precision = self._null.response_sd, self._setting.prior_precision
        # At a score of exactly zero the ratio of effect to z is its limit.
        at_zero = z == 0
        beta = unit * self._population_scale(np.where(at_zero, 1e-9 / np.sqrt(variance), summary.mode), means)
        log_prior_height = math.log(precision / (2 * math.pi)) / 2 if precision else math.nan
        return Estimates(
            np.where(at_zero, 0, beta),
            np.abs(beta / np.where(at_zero, 1e-9, z)),
            calibration.log10_p(z),
            *(unit * field for field in (summary.mean, summary.sd, summary.lower, summary.upper)),
            np.minimum((summary.log_tail_mass - summary.log_mass + math.log(2)) / math.log(10), 0),
            (summary.log_mass + log_prior_height) / math.log(10),
        )
