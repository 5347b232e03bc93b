"""Every variant's test and posterior, from one null fit."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlocus.kernels import packed, posterior
from kinlocus.kernels.informed_posterior import Informed
from kinlocus.mixed import calibration
from kinlocus.mixed.collinearity import Collinearity
from kinlocus.mixed.compression import Layout, compress
from kinlocus.mixed.conditional import scale_freedom, squared_residuals
from kinlocus.mixed.departure import Departures
from kinlocus.mixed.informed import InformedScanner, Worksheet
from kinlocus.mixed.large_effects import LargeEffects
from kinlocus.mixed.likelihood_curves import Meter, Variants, batches
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.priors import Priors, Published, conflicts, to_priors
from kinlocus.mixed.variance_grid import VarianceGrid
from kinlocus.normal_tail import neg_log10_p
from kinlocus.parallel import once

LARGEST_VIF = 50
"""A variant of which the covariates leave less than 1 part in this many is not tested."""
_WHOLE_MATRIX_FROM = 1.9
_LARGE_Z = 4.5
_WIDE_PRIOR_SD, _WIDE_POSTERIOR_SD = 1.5, 0.2
_FLAT_PRIOR_SD = 1e6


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


class _Findings:
    """A table with a column for each variant: a `Measurement` without its curves, and then a `Summary`."""

    def __init__(self, variants: int) -> None:
        self.table = np.full((_SUMMARY.start + len(posterior.Summary._fields), variants), np.nan)
        self.score, self.variance, self.share_left, self.kinship_share, self.outgrows_grid = self.table[
            : _SUMMARY.start
        ]
        self.summary = posterior.Summary(*self.table[_SUMMARY])


_SUMMARY, _POSTERIOR = slice(5, None), slice(6, None)


def _update_summary(table: np.ndarray, chosen: np.ndarray, summary: np.ndarray) -> None:
    """The first mode found is kept: how far the posterior had to climb depends on the prior, and `beta` must not."""
    earlier = table[_SUMMARY.start, chosen]
    summary[0] = np.where(np.isnan(earlier), summary[0], earlier)
    table[_SUMMARY, chosen] = summary


class Scanner:
    """A null fit made ready for variants. Threads may share it, and a result does not depend on its neighbours.

    Every variant gets the cheap forms. Those that need more get, in turn, every term and the whole matrix,
    a saddlepoint tail, a likelihood summed person by person, and a refit of the model around them.
    """

    def __init__(
        self, null: NullModel, people: packed.PeopleSubset, prior_sd: float = 1.0, device: str = "cpu", threads: int = 1
    ) -> None:
        """`people` are the null model's, in the order of its input. `threads` share the fits for large effects."""
        fit, data = null.fit, null.data
        self._null, self._people = null, packed.PeopleSubset(people.indices[null.order], people.people_in_file)
        self._population_scale, grid = PopulationScale(null), VarianceGrid.of(null)
        self._departures = Departures(data, fit) if data.level_count else None
        if self._departures:
            self._law = calibration.score_law(fit)
            self._variance_factors = calibration.variance_factors(fit, self._law, grid)
            # P_ii depends on the person's own level, and so grows with the score. The test uses its expectation.
            excess = self._law.cumulants[:, 0] - fit.precision.diagonal
        else:
            self._squared_residuals, excess = squared_residuals(fit), np.zeros(len(people))

        shared = (
            self._people,
            grid,
            Collinearity.of(fit.precision, data.fixed_count),
            self._departures,
            excess,
            device,
        )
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
        # Nothing may refer back to the scanner, or its matrices would wait for the garbage collector.
        self._large = once(partial(LargeEffects, null, self._setting.prior_precision, threads))
        self._informed = InformedScanner(
            null, self._people, self._setting, (self._bulk, self._whole), self._departures, self._large, self._large_z()
        )

    @property
    def is_compressed(self) -> bool:
        return self._bulk is not self._whole

    def scan(self, variants: Variants, *, refit: bool = True) -> Estimates:
        """Without `refit`, P is the same, but a large effect is measured with the rest of the model held still."""
        return self._estimates(*self._find(variants, None, refit), variants.means)

    def scan_scores(self, scores: Variants) -> Estimates:
        """A score's population-averaged effect is taken evenly about its mean, as at an allele frequency of 1/2.

        Its mean and variance do not tell its skew, as an allele's do, so it never gets the plain quadratic.
        """
        return self._estimates(*self._find(scores, None, are_alleles=False), np.ones_like(scores.means))

    def scan_with(self, variants: Variants, published: Published) -> tuple[Estimates, np.ndarray]:
        """`scan` under priors from a published study, and for each variant whether the data conflict with its prior."""
        priors = to_priors(published, self._population_scale, self._null.response_sd, variants.means)
        sheet = Worksheet(priors, self._setting)
        found, z = self._find(variants, sheet)
        estimates = self._estimates(found, z, variants.means)
        errors = found.variance**-0.5
        np.divide(found.summary.mode, z, out=errors, where=np.abs(z) > 0.1)
        self._informed.complete(sheet, variants, z, found.outgrows_grid)
        informed, unit, known = Informed(*sheet.table), self._null.response_sd, ~np.isnan(priors.centre)
        replacements = (
            *(unit * field for field in informed[:4]),
            np.minimum((informed.log_tail + math.log(2)) / math.log(10), 0),
            informed.log_bayes_factor / math.log(10),
        )
        for column, replacement in zip(estimates[-len(replacements) :], replacements, strict=True):
            np.copyto(column, replacement, where=known)
        return estimates, conflicts(priors, found.summary.mode, np.abs(errors))

    def _find(
        self, variants: Variants, sheet: Worksheet | None, refit: bool = True, *, are_alleles: bool = True
    ) -> tuple[_Findings, np.ndarray]:
        """With each variant's z. The `sheet` is shown the curves that are measured on the way, and changes nothing."""
        found = _Findings(len(variants.rows))
        table, summary = found.table, found.summary
        quadratic_range = self._bulk.quadratic_range(variants) * are_alleles
        is_quadratic = quadratic_range > 0
        if (chosen := np.flatnonzero(is_quadratic)).size:
            measured = self._bulk.measure_quadratic(variants.take(chosen))
            table[:, chosen] = np.vstack(
                [*measured[: _SUMMARY.start], posterior.summarise(measured.curves, self._setting)]
            )
            quadratic_range[chosen] = self._bulk.quadratic_range(variants.take(chosen), measured)
            if sheet:
                sheet.attempt(chosen, measured.curves, -1, False)
        chosen = np.flatnonzero(~is_quadratic)
        table[:, chosen] = self._climb(self._bulk, variants.take(chosen), chosen, sheet)
        z = self._z(found, slice(None))
        needs_more = np.abs(z) >= np.where(is_quadratic, quadratic_range, _WHOLE_MATRIX_FROM)
        needs_more |= (found.share_left < 0.5) | np.isnan(np.where(is_quadratic, summary.mean, summary.mode))
        chosen = np.flatnonzero(needs_more & (is_quadratic | self.is_compressed))
        table[:, chosen] = self._climb(self._whole, variants.take(chosen), chosen, sheet)
        z[chosen] = self._z(found, chosen)
        z[found.share_left < 1 / LARGEST_VIF] = np.nan

        if self._departures:
            is_rare = self._whole.is_rare(variants)
            for chosen in self._batches(np.isnan(summary.mean) & ~np.isnan(z), is_rare):
                curves = self._whole.tabulate(variants.take(chosen))
                _update_summary(table, chosen, posterior.summarise(curves, self._setting))
            in_tail = (np.abs(z) > calibration.SADDLEPOINT_FROM) & (needs_more | ~is_quadratic)
            for batch in self._batches(in_tail, is_rare):
                for part, shifts in self._whole.shifts(variants.take(batch)):
                    chosen = batch[part]
                    score, variance = found.score[chosen], self._test_variance(found, chosen)
                    z[chosen] = calibration.saddlepoint_z(self._law, shifts, score, variance, self._setting.stretch)
        needs_refit = (np.abs(z) > self._large_z()) | ((found.outgrows_grid > 0) & ~np.isnan(z))
        for chosen in self._batches(needs_refit) if refit else ():
            refitted = self._refit(variants.take(chosen), found.score[chosen], found.variance[chosen])
            table[_SUMMARY, chosen] = np.where(np.isnan(refitted), table[_SUMMARY, chosen], refitted)
        if self._departures and self._setting.prior_precision < _WIDE_PRIOR_SD**-2:
            for chosen in self._batches(~(summary.sd < _WIDE_POSTERIOR_SD) & ~np.isnan(z)):
                table[_POSTERIOR, chosen] = self._summarise_wide(
                    variants.take(chosen), z[chosen], found.outgrows_grid[chosen]
                )
        table[:, np.isnan(z)] = np.nan
        return found, z

    def _summarise_wide(self, variants: Variants, z: np.ndarray, outgrows_grid: np.ndarray) -> np.ndarray:
        """Under a wide prior a rare allele's posterior has tails too long for an even grid, or has no end."""
        precision = self._setting.prior_precision
        sd = precision**-0.5 if precision else _FLAT_PRIOR_SD
        centres = np.zeros(len(z)) if precision else np.where(self._is_separated(variants), np.nan, 0)
        sheet = Worksheet(Priors("effect", centres, np.full(len(z), sd)), self._setting)
        self._informed.complete(sheet, variants, z, outgrows_grid)
        found = Informed(*sheet.table)
        log_mass = found.log_bayes_factor + math.log(sd * math.sqrt(2 * math.pi))
        return np.array([*found[:4], log_mass, log_mass + found.log_tail])

    def _climb(self, meter: Meter, variants: Variants, rows: np.ndarray, sheet: Worksheet | None) -> np.ndarray:
        """The rows of `_Findings`. Each variant starts at the shortest expansion likely to cover its posterior."""
        table = _Findings(len(variants.rows)).table
        sd = (0.7 * variants.variances * self._setting.total_information + 1) ** -0.5
        rung = np.searchsorted([expansion.reach for expansion in meter.ladder[:-1]], 8.5 * sd)
        for index, expansion in enumerate(meter.ladder):
            if (chosen := np.flatnonzero(rung == index)).size:
                measured = meter.measure(variants.take(chosen), expansion)
                if self._departures:
                    self._departures.refit_gaps(measured.curves, self._null.centre)
                summary = posterior.summarise(measured.curves, self._setting)
                table[: _SUMMARY.start, chosen] = measured[: _SUMMARY.start]
                _update_summary(table, chosen, summary)
                if sheet:
                    sheet.attempt(rows[chosen], measured.curves, index, meter is self._whole)
                rung[chosen[np.isnan(posterior.Summary(*summary).mean)]] += 1
        return table

    def _batches(self, flags: np.ndarray, apart: np.ndarray | np.bool_ = np.False_) -> list[np.ndarray]:
        """The variants that are `apart` get batches of their own, so that the others fill their vectors."""
        return [*batches(flags & apart, len(self._people)), *batches(flags & ~apart, len(self._people))]

    def _test_variance(self, found: _Findings, chosen: np.ndarray | slice) -> np.ndarray:
        return found.variance[chosen] * np.interp(found.kinship_share[chosen], *self._variance_factors)

    def _z(self, found: _Findings, chosen: np.ndarray | slice) -> np.ndarray:
        score, variance = found.score[chosen], found.variance[chosen]
        if self._departures:
            return score / np.sqrt(self._test_variance(found, chosen))
        freedom = len(self._people) - self._null.data.fixed_count - 1
        return calibration.student_z(score / np.sqrt(variance * self._squared_residuals), freedom)

    def _large_z(self) -> float:
        """Where holding the rest of the model still would err by more than about a twentieth of an SD."""
        information = (
            self._setting.total_information * self._setting.stretch**2 if self._departures else len(self._people) / 2
        )
        return max(_LARGE_Z, min((0.07 * information) ** (1 / 2), (2 * information) ** (1 / 3)))

    def _refit(self, variants: Variants, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The rows of a summary, with NaN for what separation leaves undefined."""
        prior_precision, centred = self._setting.prior_precision, variants.centred(self._people)
        modes = self._large().modes(centred, posterior.SEPARATED_INFORMATION / self._setting.stretch**2)
        # A distant tail's mass lies right next to zero, where the null fit's quadratic holds.
        width = np.sqrt(2 * (variance + prior_precision))
        log_tail_mass = np.log(special.erfcx(np.abs(score) / width) * np.sqrt(np.pi) / width)
        refitted = np.full((len(posterior.Summary._fields), len(modes)), np.nan)
        if (proper := ~np.isnan(modes) | (prior_precision > 0)).any():
            refitted[1:, proper] = self._large().posteriors(centred[proper])
            refitted[0, proper] = modes[proper]
        is_distant = proper & ~(np.abs(score) < _LARGE_Z * np.sqrt(variance))
        refitted[-1, is_distant] = log_tail_mass[is_distant]
        return refitted

    def _is_separated(self, variants: Variants) -> np.ndarray:
        """Whether the genotypes never fall, or never rise, from one level to the next."""
        centred, data = variants.centred(self._people), self._null.data
        by_level = [centred[:, data.response == level] for level in range(data.level_count)]
        least, most = (np.array([extreme(group, axis=1) for group in by_level]) for extreme in (np.min, np.max))
        return np.logical_or((most[:-1] <= least[1:]).all(axis=0), (least[:-1] >= most[1:]).all(axis=0))

    def _estimates(self, found: _Findings, z: np.ndarray, means: np.ndarray) -> Estimates:
        summary, unit, precision = found.summary, self._null.response_sd, self._setting.prior_precision
        # At a score of exactly zero the ratio of effect to z is its limit.
        at_zero = z == 0
        beta = unit * self._population_scale(np.where(at_zero, 1e-9 / np.sqrt(found.variance), summary.mode), means)
        log_prior_height = math.log(precision / (2 * math.pi)) / 2 if precision else math.nan
        return Estimates(
            np.where(at_zero, 0, beta),
            np.abs(beta / np.where(at_zero, 1e-9, z)),
            0 - neg_log10_p(z),
            unit * summary.mean,
            unit * summary.sd,
            unit * summary.lower,
            unit * summary.upper,
            np.minimum((summary.log_tail_mass - summary.log_mass + math.log(2)) / math.log(10), 0),
            (summary.log_mass + log_prior_height) / math.log(10),
        )
