"""Sampling as a pure function of a trait's model and a batch of variants."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kinlocus.errors import FitError
from kinlocus.io.checkpoints import Checkpoints
from kinlocus.kernels.device import require_device
from kinlocus.mixed.components import Component
from kinlocus.mixed.sampler import EffectPrior, Model, Sampler, Settings
from kinlocus.workflows.mcmc.draws import Quantity
from kinlocus.workflows.mcmc.tables import Labels, Summary, summarise


class TraitModel(NamedTuple):
    values: np.ndarray
    covariates: np.ndarray
    components: list[Component]
    labels: Labels
    prior_model: str | None
    largest_batch: int


class Batch(NamedTuple):
    model: str
    """The name under which workers find the `TraitModel`."""
    stream: int
    """Chooses the batch's own random numbers."""
    genotypes: np.ndarray
    """Centred."""
    means: np.ndarray
    prior: EffectPrior
    components: list[Component] | None
    """Without the batch's chromosome, where that is left out."""


STORED_CLASSES = (Summary, Quantity)
_INPUT_CLASSES = (TraitModel, Batch, Labels, Component, EffectPrior)


class BatchSampler:
    """A trait's pilot runs when its first batch comes. Threads may share this."""

    def __init__(self, model: TraitModel, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._whole: Sampler | None = None
        self._lock = threading.Lock()

    def sample(self, batch: Batch, threads: int, advance: Callable[[int], None]) -> list[Summary] | str:
        """A summary for each variant, or the cause of a failure."""
        model, names = self._model, [component.name for component in self._model.components]
        try:
            with self._lock:
                if self._whole is None:
                    exact = Model(model.values, model.covariates, model.components, not model.labels.levels)
                    self._whole = Sampler(exact, self._settings, model.largest_batch, model.prior_model)
            sampled = self._whole.fork(batch.stream, threads, batch.components).sample(
                batch.genotypes, batch.prior, advance
            )
            return [
                summarise(model.labels, names, draws.uncentred(mean), self._settings.draws)
                for draws, mean in zip(sampled, batch.means, strict=True)
            ]
        except FitError as error:
            return str(error)


def share(saved: Checkpoints, name: str, content: TraitModel | Batch) -> None:
    """Puts it where workers read it, so that people's data do not pass the scheduler."""
    saved.make(f"input-{name}", lambda: content)


class WorkerSampler:
    """What a cluster's worker makes from shared storage. It is called with the name of a batch."""

    def __init__(self, saved: Checkpoints, settings: Settings) -> None:
        require_device(settings.device)
        self._saved, self._settings = saved, replace(settings, threads=1)
        self._samplers: dict[str, BatchSampler] = {}

    def __call__(self, name: str) -> list[Summary] | str:
        batch = self._read(name)
        if (sampler := self._samplers.get(batch.model)) is None:
            sampler = BatchSampler(self._read(batch.model), self._settings)
            self._samplers = {batch.model: sampler}  # Traits come one after another.
        return sampler.sample(batch, 1, lambda _: None)

    def _read(self, name: str) -> Any:
        return self._saved.require(f"input-{name}", _INPUT_CLASSES)[0]
