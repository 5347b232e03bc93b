"""Sampling the chosen variants of one trait."""

import logging
from collections import defaultdict
from collections.abc import Callable

import jax
import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import Block
from kinlocus.io.people import examples
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.mixed.components import Component
from kinlocus.mixed.population_scale import PopulationScale
from kinlocus.mixed.priors import to_priors
from kinlocus.mixed.sampler import EffectPrior, Model, Sampler, Settings
from kinlocus.mixed.sampler.schedule import LARGEST_R_HAT
from kinlocus.parallel import ordered_map
from kinlocus.progress import track
from kinlocus.workflows.cohort import TraitData
from kinlocus.workflows.mcmc_tables import Summary, summarise
from kinlocus.workflows.prior_file import PriorTable
from kinlocus.workflows.relatedness import Relatedness
from kinlocus.workflows.study import fit_trait, variance_components

logger = logging.getLogger(__name__)


class TraitSampler:
    def __init__(
        self, trait: TraitData, relatedness: Relatedness | None, people: PeopleSubset, places: list[tuple[Block, int]]
    ) -> None:
        """`places` has the block and row of each variant."""
        self._trait, self._relatedness = trait, relatedness
        self._components = variance_components(trait, relatedness)
        self.component_names = [component.name for component in self._components]
        self._variants = pl.concat(block.variants[row] for block, row in places)
        dosages = np.concatenate([decode(block.genotypes[row : row + 1], people) for block, row in places])
        self._means = np.nanmean(dosages, axis=1, dtype=float)
        self._centred = np.nan_to_num(dosages - self._means[:, None].astype(np.float32))
        if relatedness and all(component.matrix is None for component in self._components):
            logger.info("%s: almost nobody is related, so the model has no kinship term.", trait.name)

    def priors(self, prior_sd: float, table: PriorTable | None) -> tuple[EffectPrior, np.ndarray | None]:
        """Also returns the published z of each variant."""
        if table is None:
            return EffectPrior.of(len(self._means), prior_sd), None
        null, published = fit_trait(self._trait, self._components), table.of(self._variants)
        table.check_scale(self._trait.name, self._trait.kind, null.response_sd)
        priors = to_priors(published, PopulationScale(null), null.response_sd, self._means)
        return EffectPrior.of(len(self._means), prior_sd, priors), published.z

    def sample(self, prior: EffectPrior, settings: Settings) -> list[Summary]:
        """Variants of one chromosome are sampled together, under the kinship that leaves it out."""
        trait, groups = self._trait, defaultdict(list)
        can_leave_out = self._relatedness.loco_chromosomes if self._relatedness and self._components else ()
        for row, chromosome in enumerate(self._variants["chromosome"]):
            groups[chromosome if chromosome in can_leave_out else None].append(row)
        model = Model(trait.values, trait.model_covariates, self._components, trait.kind == "quantitative")
        whole = Sampler(model, settings, max(map(len, groups.values())), prior.model)

        def sample_group(stream: int, advance: Callable[[int], None]) -> dict[int, Summary]:
            chromosome, rows = list(groups.items())[stream]
            components = self._without(chromosome) if chromosome else None
            sampler = whole.fork(stream, -(-settings.threads // len(groups)), components)
            sampled = sampler.sample(self._centred[rows], jax.tree.map(lambda part: part[rows], prior), advance)
            summaries = (summarise(trait, self.component_names, draws, settings.draws) for draws in sampled)
            return dict(zip(rows, summaries, strict=True))

        found: dict[int, Summary] = {}
        with track(f"Sampling {trait.name}", len(self._means)) as advance:
            for done in ordered_map(lambda stream: sample_group(stream, advance), range(len(groups)), settings.threads):
                found |= done
        return [found[row] for row in range(len(found))]

    def _without(self, chromosome: str) -> list[Component]:
        """The whole genome decides which components the model has, as in the scan."""
        lessened = {one.name: one for one in variance_components(self._trait, self._relatedness, chromosome)}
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
