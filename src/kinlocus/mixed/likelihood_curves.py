"""Each variant's score, information and likelihood curve, measured against one null fit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kinlocus.kernels import moments, packed, posterior
from kinlocus.kernels.carrier_lists import FEWEST_PEOPLE, Carriers
from kinlocus.kernels.lanes import LANES
from kinlocus.mixed.collinearity import Collinearity
from kinlocus.mixed.compression import Layout
from kinlocus.mixed.departure import Departures, Expansion
from kinlocus.mixed.operator import doubled_triangles, scan_operator
from kinlocus.mixed.rare import RareMeter, TouchedShifts
from kinlocus.mixed.variance_grid import VarianceGrid

_ANY_REACH = 1e9
_GENOTYPES_AT_ONCE = 2**21
# The plain quadratic serves a large cohort's variants with this many minor alleles and a likelihood this little skewed.
_QUADRATIC_PEOPLE, _QUADRATIC_ALLELES, _QUADRATIC_SKEW = FEWEST_PEOPLE, 500, 0.02
_QUADRATIC_LARGEST_Z, _QUADRATIC_REACH_IN_SDS = 3.29, 8.5
# The share of the skew that may be left once the expected cubic term is added.
_UNEXPECTED_SKEW = 0.25
# Up to this share of carriers, all their sums cost less than the plain quadratic.
_FEW_CARRIERS = 0.02
_SHRINKING = 1.5
# Relatives and covariates take up to this share of an ordinary variant's information.
_USUAL_SHRINKAGE = 0.25


class Variants(NamedTuple):
    """Some rows of packed or dosage genotypes, with the mean and variance of each one's dosages."""

    genotypes: np.ndarray
    rows: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    carriers: Carriers | None = None
    """Of all the rows of `genotypes`. Without them every variant costs a pass over everybody."""

    def take(self, chosen: np.ndarray) -> Variants:
        return self._replace(rows=self.rows[chosen], means=self.means[chosen], variances=self.variances[chosen])

    def centred(self, people: packed.PeopleSubset) -> np.ndarray:
        """[variants, people], with 0 for a missing call."""
        centred = packed.decode(self.genotypes[self.rows], people) - self.means[:, None]
        centred[np.isnan(centred)] = 0
        return centred

    def products(self, everybody: packed.PeopleSubset, weights: np.ndarray) -> np.ndarray:
        """`weights @ centred(everybody).T` for the file's people in order, by the carriers where listed."""
        carriers, products = self.carriers, np.empty((len(weights), len(self.rows)))
        is_listed = np.isfinite(carriers.counts(self.rows)) if carriers else np.zeros(len(self.rows), bool)
        for chosen in batches(~is_listed, len(everybody)):
            products[:, chosen] = weights @ self.take(chosen).centred(everybody).T
        totals = weights.sum(axis=1)
        for column in np.flatnonzero(is_listed):
            assert carriers
            row, mean = self.rows[column], self.means[column]
            span, usual = slice(*carriers.starts[row : row + 2]), carriers.usual[row]
            steps = np.where(np.isnan(dosages := carriers.dosages[span]), mean, dosages) - usual
            products[:, column] = weights[:, carriers.people[span]] @ steps + (usual - mean) * totals
        return products


def batches(flags: np.ndarray, people: int) -> list[np.ndarray]:
    """The flagged variants, few enough at a time to hold a number for each person."""
    chosen, size = np.flatnonzero(flags), max(_GENOTYPES_AT_ONCE // people // LANES, 1) * LANES
    return [chosen[start : start + size] for start in range(0, len(chosen), size)]


class Measurement(NamedTuple):
    score: np.ndarray
    variance: np.ndarray
    """The score's, under the null."""
    share_left: np.ndarray
    """Of the variant's information, by the covariates if their priors were flat."""
    kinship_share: np.ndarray
    """The random effects' part of the information, beside the noise's."""
    outgrows_grid: np.ndarray
    curves: posterior.Curves


class Meter:
    """The precision matrix, whole or compressed, with everything that must follow its order of people."""

    def __init__(
        self,
        layout: Layout,
        people: packed.PeopleSubset,
        grid: VarianceGrid,
        collinearity: Collinearity,
        departures: Departures | None,
        excess_information: np.ndarray,
        device: str = "cpu",
    ) -> None:
        file_index = people.indices
        self._grid, self._collinearity = grid, collinearity
        self._departures = departures
        weights = np.c_[excess_information, grid.noise_weights]
        self._operator = scan_operator(layout, file_index, grid.columns, weights)
        self._no_expansion = Expansion(np.empty((0, len(file_index)), np.float32), _ANY_REACH)
        ladder = departures.ladder if departures else [self._no_expansion]
        if is_reordered := np.any(np.diff(layout.order) != 1):
            ladder = [Expansion(coefficients.take(layout.order, axis=1), reach) for coefficients, reach in ladder]
        self.ladder, rungs = ladder, [expansion.coefficients for expansion in ladder]
        self._on_gpu = self._rare = self._triangles = None
        if device == "gpu":
            from kinlocus.mixed.device_sums import DeviceSums

            self._on_gpu = DeviceSums(layout, file_index, grid.columns, weights, rungs)
        if len(people) >= _QUADRATIC_PEOPLE and not len(self._operator.dense.sums):
            self._triangles = doubled_triangles(layout.precision.blocks)
            if people.distinct == len(people) and not is_reordered:
                self._rare = RareMeter(layout.precision, people, grid.columns, weights, rungs)
        self._people, self._total = people, layout.precision.diagonal.sum()
        self._excess_share = np.float32(excess_information.sum() / self._total)
        self._cubic = rungs[0][:1].sum(dtype=float)

    def is_rare(self, variants: Variants, share: float = 1.0) -> np.ndarray:
        """Whether each variant can be measured by its carriers, and they are at most this share of the file."""
        if not (self._rare and variants.carriers):
            return np.zeros(len(variants.rows), bool)
        return variants.carriers.counts(variants.rows) <= share * self._people.people_in_file

    def quadratic_range(self, variants: Variants, measured: Measurement | None = None) -> np.ndarray:
        """The |z| up to which `measure_quadratic` will do; 0 where it will not. Its error grows as skew (1 + z^2).

        Once `measured`, its information shows a variant that is not typical: one with many missing calls, or one of a
        group that may have more or fewer cases than the rest.
        """
        if self._triangles is None:
            return np.zeros(len(variants.rows))
        variances, of_any_group = variants.variances, np.zeros(len(variants.rows))
        unexpected = np.abs(_excess_over_binomial(variants) - 1)
        if measured and self._departures:
            variances = measured.variance / self._total
            shares = np.array([variances / variants.variances, measured.share_left.clip(0)])
            unexpected = np.maximum(unexpected, np.abs(shares**_SHRINKING - 1).max(axis=0))
            # However few its cases, a group's third derivative is no larger than its second.
            of_any_group = 2 * (np.abs(shares - 1).max(axis=0) - _USUAL_SHRINKAGE)
            of_any_group = of_any_group.clip(0, 1) / self._departures.stretch
        third = np.maximum(6 * abs(self._cubic) / self._total * unexpected.clip(_UNEXPECTED_SKEW, 1), of_any_group)
        for_skew = (third / _QUADRATIC_SKEW) ** 2 / self._total
        room = np.sqrt(variances / np.maximum(for_skew, _QUADRATIC_ALLELES / len(self._people)))
        room[self.is_rare(variants, _FEW_CARRIERS)] = 0
        return np.where(room > 1, np.minimum(np.sqrt(np.abs(4.6 * room - 1)), _QUADRATIC_LARGEST_Z), 0)

    def measure_quadratic(self, variants: Variants) -> Measurement:
        """The exact score and information alone, for half the work. All else is taken from a typical variant."""
        coefficients = self._no_expansion.coefficients
        up_to_score = self._operator.columns[: self._operator.rank // moments.COLUMN_GROUP + 1]
        if self._on_gpu:
            sums = self._on_gpu.measure_quadratic(*variants[:3], len(up_to_score) * moments.COLUMN_GROUP)
        else:
            sums = moments.measure(
                self._operator._replace(columns=up_to_score), *variants[:3], coefficients, triangles=self._triangles
            )
        information = (sums.squares[0] - np.square(sums.linear[: self._operator.rank]).sum(axis=0)).clip(0)
        # With the information in place of the largest squared shift, the reach counts in SDs.
        sums.squares[:] = np.outer([1, self._excess_share, self._grid.typical_noise_share, 1], information)
        if self._departures:
            # Relatives and covariates shrink the shifts' third moment faster than their second.
            left = np.minimum(information / (self._total * variants.variances), 1)
            excess = _excess_over_binomial(variants)
            skew = np.where(excess < 1.9, (1 - variants.means) * excess * left**_SHRINKING, 0)
            sums = sums._replace(powers=np.zeros((2, 2, len(left)), np.float32))
            sums.powers[0, 0] = self._cubic * information / self._total * skew
        return self._measurement(sums, _QUADRATIC_REACH_IN_SDS)

    def measure(self, variants: Variants, expansion: Expansion | None) -> Measurement:
        """Without an expansion the curves are quadratic."""
        coefficients, reach = expansion or self._no_expansion
        pieces = list(self._sums(variants, coefficients))
        if len(pieces) == 1:
            return self._measurement(pieces[0][1], reach)
        order, columns = np.argsort(np.concatenate([piece[0] for piece in pieces])), len(pieces[0][1].linear)
        fields = zip(*((sums.linear[:columns], sums.squares, sums.powers) for _, sums, _ in pieces), strict=True)
        linear, squares, powers = (np.concatenate(field, axis=-1)[..., order] for field in fields)
        return self._measurement(moments.Moments(linear, squares, powers, pieces[0][1].shifts), reach)

    def shifts(self, variants: Variants) -> Iterator[tuple[np.ndarray, np.ndarray | TouchedShifts]]:
        """Groups of the variants, each with its lists of shifts or its [tiles, people, LANES] of everybody's."""
        return ((chosen, shifts) for chosen, _, shifts in self._sums(variants, None))

    def tabulate(self, variants: Variants) -> posterior.Curves:
        """Curves summed person by person, which reach furthest. For levels, in the null model's order of people."""
        assert self._departures
        parts, order = [], []
        for chosen, sums, shifts in self._sums(variants, None):
            reach = np.full(len(chosen), self._departures.knots[-2], np.float32)
            table = self._departures.tabulate(shifts, len(chosen))
            parts.append(self._measurement(sums, _ANY_REACH).curves._replace(table=table, reach=reach))
            order.append(chosen)
        return posterior.Curves(*map(np.concatenate, zip(*parts, strict=True))).take(np.argsort(np.concatenate(order)))

    def _sums(
        self, variants: Variants, coefficients: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, moments.Moments, np.ndarray | TouchedShifts]]:
        """The rare variants by their carriers, and then the others. Without coefficients the shifts are kept."""
        is_done, terms = self.is_rare(variants), None if coefficients is None else len(coefficients)
        while (chosen := np.flatnonzero(is_done)).size:
            assert self._rare and variants.carriers
            rare = self._rare.measure(variants.carriers, variants.rows[chosen], variants.means[chosen], terms)
            if rare.holds.all():
                yield chosen, rare.moments, rare.touched
                break
            is_done[chosen] = rare.holds
        if (chosen := np.flatnonzero(~is_done)).size:
            measure = self._on_gpu.measure if self._on_gpu else partial(moments.measure, self._operator)
            wanted = self._no_expansion.coefficients if coefficients is None else coefficients
            sums = measure(*variants.take(chosen)[:3], wanted, keep_shifts=coefficients is None)
            yield chosen, sums, sums.shifts

    def _measurement(self, sums: moments.Moments, reach: float) -> Measurement:
        information, excess, noise_sums, largest_square = sums.squares
        share_left = self._collinearity.share_left(sums.linear, information)
        # A variant with nothing left is reported as such; these values only keep the arithmetic quiet.
        information = np.where(share_left > 1e-4, information, np.float32(1))

        products = sums.linear[self._operator.rank :][: len(self._grid.loadings)]
        series = np.ascontiguousarray(sums.powers.transpose(2, 0, 1))
        series[:, :, 1] *= np.arange(3, 3 + len(sums.powers), dtype=np.float32)
        kinship_shares = np.clip(1 - noise_sums / information, 0, 1)
        curves = posterior.Curves(
            self._grid.scores(products),
            self._grid.informations(information, kinship_shares),
            series,
            np.empty((len(series), 2, 0), np.float32),
            np.float32(reach) / np.sqrt(largest_square + np.float32(1e-12)),
        )
        variance = np.maximum(information.astype(float) + excess, 1e-3 * information)
        outgrows_grid = self._grid.is_outgrown(curves.score, curves.information)
        return Measurement(products[0].astype(float), variance, share_left, kinship_shares, outgrows_grid, curves)


def _excess_over_binomial(variants: Variants) -> np.ndarray:
    """The variance over that of Hardy and Weinberg: 2 for haploid calls, and under 1 for imputed dosages."""
    return variants.variances / np.maximum(variants.means * (1 - variants.means / 2), 1e-12)
