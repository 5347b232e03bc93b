"""Posteriors under each variant's own prior, from the cheapest form of the likelihood that reaches them."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from kinlocus.kernels import informed_posterior
from kinlocus.kernels.informed_posterior import NOT_TABULATED, Beliefs, Informed, Tabulated
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.kernels.posterior import Curves, Setting
from kinlocus.mixed import far_likelihood
from kinlocus.mixed.carriers import few_carriers
from kinlocus.mixed.departure import Departures
from kinlocus.mixed.large_effects import LargeEffects
from kinlocus.mixed.likelihood_curves import Meter, Variants, batches
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.priors import MODELS, Priors

_WHOLE_MATRIX_FROM = 2.5
"""Standard errors from zero, beyond which a compressed matrix's error in the information would show."""
_REFIT_KNOTS = 128
_LONG_TAIL = 3.0
_FLATTENING, _CLEAR_Z = 1.8, 2.5


class Worksheet:
    """The rows of `Informed` for some variants, and how far the search for each has come."""

    def __init__(self, priors: Priors, setting: Setting) -> None:
        count = len(priors.centre)
        self.priors, self._setting = priors, setting
        self.table = np.full((len(Informed._fields), count), np.nan)
        self.rung, self.is_whole = np.full(count, -1), np.zeros(count, bool)
        self.mode, self.information = np.full((2, count), np.nan)

    def attempt(self, rows: np.ndarray, curves: Curves, rung: int, is_whole: bool) -> None:
        """`rung` is the curves' place in the ladder of expansions, and -1 for the plain quadratic."""
        if not (known := ~np.isnan(self.priors.centre[rows])).all():
            rows, curves = rows[known], curves.take(known)
        score, information = (array[:, self._setting.centre] for array in (curves.score, curves.information))
        self.mode[rows], self.information[rows] = score / information, information
        self.rung[rows], self.is_whole[rows] = rung, is_whole
        self.table[:, rows] = self.summarise(rows, curves, -curves.reach, curves.reach)

    def summarise(
        self, rows: np.ndarray, curves: Curves, least: np.ndarray, most: np.ndarray, table: Tabulated = NOT_TABULATED
    ) -> np.ndarray:
        model, centre, spread = self.priors.take(rows)
        beliefs = Beliefs(MODELS[model], centre, spread, self.mode[rows], self.information[rows], least, most)
        return informed_posterior.summarise(curves, self._setting, beliefs, table)


class InformedScanner:
    """The part of a `Scanner` that follows posteriors to where the data alone would not have led it."""

    def __init__(
        self,
        null: NullModel,
        people: PeopleSubset,
        setting: Setting,
        meters: tuple[Meter, Meter],
        departures: Departures | None,
        large_effects: Callable[[], LargeEffects],
        large_z: float,
    ) -> None:
        self._null, self._people, self._setting, self._departures = null, people, setting, departures
        self._bulk, self._whole = meters
        self._large_effects, self._large_z = large_effects, large_z

    @cached_property
    def _opposition(self) -> far_likelihood.Opposition:
        return far_likelihood.Opposition(self._null, self._people)

    def complete(self, sheet: Worksheet, variants: Variants, z: np.ndarray, outgrows_grid: np.ndarray) -> None:
        """`z` is from the data alone, and NaN for a variant that is not tested."""
        found, wanted = Informed(*sheet.table), ~np.isnan(sheet.priors.centre) & ~np.isnan(z)
        sheet.is_whole |= (sheet.rung < 0) & np.isnan(found.mean)
        self._climb(sheet, variants, wanted & ~sheet.is_whole, is_whole=False)
        pulled = ~sheet.is_whole & (np.abs(found.mean) * np.sqrt(sheet.information) > _WHOLE_MATRIX_FROM)
        sheet.is_whole[pulled], sheet.table[:, pulled] = True, np.nan
        sheet.rung[pulled] -= 1
        self._climb(sheet, variants, wanted & sheet.is_whole, is_whole=True)

        if self._departures:
            for rows in batches(wanted & np.isnan(found.mean), len(self._people)):
                some = variants.take(rows)
                self._summarise_far(sheet, rows, some, *self._measure_far(some))

        # How far the posterior lies from zero, in the units of z. The likelihood's fall bounds it where that is slow.
        fall = np.sqrt(np.maximum(z**2 - 2 * found.mean_log_likelihood - 1, 0))
        distance = np.minimum(np.abs(found.mean) * np.sqrt(sheet.information), np.abs(z) + fall)
        is_large = wanted & ((np.fmax(distance, np.abs(z)) > self._large_z) | (outgrows_grid > 0))
        if self._departures and self._null.has_random_effect:
            for row in np.flatnonzero(is_large | self._flattens_sites(sheet, variants, z)):
                is_large[row] &= not self._refit_carriers(sheet, int(row), variants.take(np.array([row])))
        for row in np.flatnonzero(is_large):
            self._refit(sheet, int(row), variants.take(np.array([row])))
        sheet.table[:, ~wanted] = np.nan

    def _flattens_sites(self, sheet: Worksheet, variants: Variants, z: np.ndarray) -> np.ndarray:
        """Whether the data or a published study, and not merely a prior's tail, put the effect that far out."""
        found, unit = Informed(*sheet.table), self._setting.stretch
        is_pulled = (np.abs(sheet.priors.centre / sheet.priors.spread) > _CLEAR_Z) & (found.sd < _LONG_TAIL * unit)
        flags = np.abs(found.mean) + found.sd > _FLATTENING * unit
        flags &= (is_pulled & ~np.isnan(z)) | (np.abs(z) > _CLEAR_Z)
        some = variants.take(rows := np.flatnonzero(flags))
        minor_alleles = np.minimum(some.means, 2 - some.means) * len(self._people)
        flags[rows] = far_likelihood.is_nearly_level(self._opposition(some), minor_alleles, found.mean[rows])
        return flags

    def _measure_far(self, variants: Variants) -> tuple[Curves, np.ndarray]:
        """Curves summed person by person, and their log likelihood ratios at `measured_effects`."""
        curves, effects = self._whole.tabulate(variants), far_likelihood.measured_effects(self._setting)
        return curves, informed_posterior.log_likelihoods(curves, self._setting, effects)

    def _summarise_far(
        self, sheet: Worksheet, rows: np.ndarray, variants: Variants, curves: Curves, measured: np.ndarray
    ) -> np.ndarray:
        """Fills in the sheet's rows from likelihoods that reach any effect, and returns those that it could."""
        known = np.flatnonzero(~np.isnan(measured).any(axis=1))
        opposed = self._opposition(variants)[:, known]
        table = far_likelihood.tabulate(self._null, self._setting, measured[known], opposed, variants.means[known])
        ends = np.full(len(known), far_likelihood.REACH * table.unit)
        summary = sheet.summarise(rows[known], curves.take(known), -ends, ends, table)
        has_mean = ~np.isnan(summary[0])
        done = rows[known][has_mean]
        sheet.table[:, done] = summary[:, has_mean]
        return done

    def _refit_carriers(self, sheet: Worksheet, row: int, variant: Variants) -> bool:
        """On the side where the posterior lies. Says whether it did, which takes a rare allele."""
        genotypes = variant.centred(self._people)[0]
        if (few := few_carriers(genotypes)) is None:
            return False
        (curves, measured), side = self._measure_far(variant), 1 if sheet.table[0, row] > 0 else -1
        refit = partial(self._large_effects().rare_log_likelihood, genotypes, few)
        on_that_side = far_likelihood.measured_effects(self._setting) * side > 0
        measured[0, on_that_side] = far_likelihood.measure_side(refit, self._setting, side)
        return bool(self._summarise_far(sheet, np.array([row]), variant, curves, measured).size)

    def _climb(self, sheet: Worksheet, variants: Variants, wanted: np.ndarray, *, is_whole: bool) -> None:
        meter = self._whole if is_whole else self._bulk
        for rung, expansion in enumerate(meter.ladder):
            if (rows := np.flatnonzero(wanted & np.isnan(sheet.table[0]) & (sheet.rung < rung))).size:
                curves = meter.measure(variants.take(rows), expansion).curves
                if self._departures:
                    self._departures.refit_gaps(curves, self._null.centre)
                sheet.attempt(rows, curves, rung, is_whole)

    def _refit(self, sheet: Worksheet, row: int, variant: Variants) -> None:
        """The likelihood with the rest of the model refitted, from zero to beyond both the data and the posterior."""
        rows, so_far, unit = np.array([row]), Informed(*sheet.table[:, row]), self._setting.stretch
        if self._departures and not so_far.sd < _LONG_TAIL * unit:
            return
        genotypes, curves = variant.centred(self._people)[0], self._whole.measure(variant, None).curves
        if self._departures and far_likelihood.is_level(self._opposition(variant), float(so_far.mean)):
            return
        sd = max(sheet.information[row] ** -0.5, so_far.sd)
        for margin in (9 * sd, 25 * sd, 70 * sd):
            ends = np.array(
                [min(0, sheet.mode[row], so_far.mean) - margin, max(0, sheet.mode[row], so_far.mean) + margin]
            )
            first, last = np.arcsinh(ends / unit)
            places, step = np.linspace(first, last, _REFIT_KNOTS, retstep=True)
            values = self._large_effects().log_likelihood(genotypes, places, unit)
            if np.isnan(values).any():
                return
            summary = sheet.summarise(rows, curves, ends[:1], ends[1:], Tabulated(values[None], unit, first, step))
            if not math.isnan(summary[0, 0]):
                sheet.table[:, rows] = summary
                return
