"""The chosen variants of one trait, cut into batches for the sampler."""

import logging
from collections import defaultdict

import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import Block
from kinlocus.io.people import examples
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.mixed.components import Component
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.priors import Priors, Published, to_priors, uses_effects, z_priors
from kinlocus.mixed.sampler import EffectPrior, Settings
from kinlocus.mixed.sampler.schedule import LARGEST_R_HAT
from kinlocus.workflows.mcmc.batches import Batch, TraitModel
from kinlocus.workflows.mcmc.tables import Labels
from kinlocus.workflows.model.prior_file import PriorTable
from kinlocus.workflows.model.relatedness import Relatedness
from kinlocus.workflows.model.study import fit_trait, variance_components
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)


_MOST_VARIANTS, _FEWEST_VARIANTS, _GENOTYPES_IN_A_BATCH, _VARIANTS_ON_A_GPU = 64, 4, 2**18, 1024


class TraitVariants:
    """Batches do not depend on the threads or the workers, and so neither do the draws."""

    def __init__(
        self,
        trait: TraitData,
        relatedness: Relatedness | None,
        people: PeopleSubset,
        places: list[tuple[Block, int]],
        device: str,
    ) -> None:
        """`places` has the block and row of each variant."""
        self.trait, self._relatedness, self._people, self._places = trait, relatedness, people, places
        self._components = variance_components(trait, relatedness)
        self.component_names = [component.name for component in self._components]
        self.has_kinship = any(component.matrix is not None for component in self._components)
        self._variants = pl.concat(block.variants[row] for block, row in places)
        self._means = np.array([np.nanmean(self._dosages([row]), dtype=float) for row in range(len(places))])
        if relatedness and not self.has_kinship:
            logger.info("%s: almost nobody is related, so the model has no kinship term.", trait.name)

        self._by_chromosome: dict[str | None, list[int]] = defaultdict(list)
        can_leave_out = relatedness.loco_chromosomes if relatedness and self.has_kinship else ()
        for row, chromosome in enumerate(self._variants["chromosome"]):
            self._by_chromosome[chromosome if chromosome in can_leave_out else None].append(row)
        size = min(max(_GENOTYPES_IN_A_BATCH // len(people), _FEWEST_VARIANTS), _MOST_VARIANTS)
        size = _VARIANTS_ON_A_GPU if device == "gpu" else size
        self.batches: list[tuple[str | None, list[int]]] = [
            (name, rows[start : start + size])
            for name, rows in self._by_chromosome.items()
            for start in range(0, len(rows), size)
        ]
        """The chromosome that is left out of the kinship, and the variants."""

    def priors(self, prior_sd: float, table: PriorTable | None) -> tuple[EffectPrior, np.ndarray | None]:
        """Also returns the published z of each variant."""
        if table is None:
            return EffectPrior.of(len(self._means), prior_sd), None
        published, values = table.of(self._variants), self.trait.values
        table.check_scale(self.trait.name, self.trait.kind, float(values.std()))
        priors = self._converted(published) if uses_effects(table.model) else z_priors(published)
        return EffectPrior.of(len(self._means), prior_sd, priors), published.z

    def _converted(self, published: Published) -> Priors:
        """As in the scan, the scale of effects is that of the fit without the variant's chromosome."""
        whole = fit_trait(self.trait, self._components)
        centre, spread = np.full((2, len(self._means)), np.nan)
        for chromosome, rows in self._by_chromosome.items():
            if (known := np.array(rows)[~np.isnan(published.z[rows])]).size:
                null = whole.with_kinship(self._without(chromosome)[0].matrix) if chromosome else whole
                found = to_priors(published.take(known), PopulationScale(null), null.response_sd, self._means[known])
                centre[known], spread[known] = found.centre, found.spread
        return Priors(published.model, centre, spread)

    def model(self, prior: EffectPrior) -> TraitModel:
        trait, largest = self.trait, max(len(rows) for _, rows in self.batches)
        labels = Labels(trait.levels, trait.covariate_names, trait.basis)
        return TraitModel(trait.values, trait.model_covariates, self._components, labels, prior.model, largest)

    def batch(self, model_name: str, number: int, prior: EffectPrior) -> Batch:
        chromosome, rows = self.batches[number]
        centred = np.nan_to_num(self._dosages(rows) - self._means[rows, None].astype(np.float32))
        components = self._without(chromosome) if chromosome else None
        return Batch(model_name, number, centred, self._means[rows], prior.take(rows), components)

    def _dosages(self, rows: list[int]) -> np.ndarray:
        places = (self._places[row] for row in rows)
        return np.concatenate([decode(block.genotypes[row : row + 1], self._people) for block, row in places])

    def _without(self, chromosome: str) -> list[Component]:
        """The whole genome decides which components the model has, as in the scan."""
        lessened = {one.name: one for one in variance_components(self.trait, self._relatedness, chromosome)}
        return [lessened.get(one.name, one) for one in self._components]


def warn_of_trouble(name: str, table: pl.DataFrame, labels: list[str], settings: Settings) -> None:
    troubles = {
        f"did not reach an R-hat of {LARGEST_R_HAT} and the wanted ESS in {settings.max_draws:,} draws a chain. Do "
        "not rely on their rows. Raise --max-draws, or use a narrower prior": ~table["converged"],
        "had divergent transitions even with shortened steps, so a tail of the posterior may be missed": (
            table["divergences"] > 0
        ),
        "have no tail_probability, since the chains could not move on the way to zero": table["tail_method"]
        == "failed",
    }
    for trouble, flags in troubles.items():
        if affected := pl.Series(labels, dtype=pl.String).filter(flags).to_list():
            logger.warning(
                "%s: %d of %d variants (%s) %s.", name, len(affected), len(labels), examples(affected), trouble
            )
