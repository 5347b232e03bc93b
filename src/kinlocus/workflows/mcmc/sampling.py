"""Every trait's batches, mapped over an executor and gathered again."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.mixed.sampler import EffectPrior, Settings
from kinlocus.progress import track
from kinlocus.workflows.execution.executor import Executor, finish_parts
from kinlocus.workflows.mcmc.batches import STORED_CLASSES, BatchSampler, WorkerSampler, share
from kinlocus.workflows.mcmc.tables import Summary
from kinlocus.workflows.mcmc.trait import TraitVariants
from kinlocus.workflows.model.prior_file import PriorTable


class Prepared(NamedTuple):
    variants: TraitVariants
    prior: EffectPrior
    prior_z: np.ndarray | None


def prepare(saved: Checkpoints, variants: TraitVariants, prior_sd: float, table: PriorTable | None) -> Prepared:
    """Converting published effects takes null fits, so the prior is kept for the next attempt."""
    name = variants.trait.name
    prior, prior_z = (saved if table else Checkpoints(None)).remember(
        f"priors-{safe_file_name(name)}",
        f"{name}: scaling the prior",
        partial(variants.priors, prior_sd, table),
        lambda found: (vars(found[0]), found[1]),
        lambda content: (EffectPrior(**content[0]), content[1]),
    )
    return Prepared(variants, prior, prior_z)


@contextmanager
def sample_traits(
    run: RunFolder, executor: Executor, traits: list[Prepared], settings: Settings
) -> Iterator[Iterator[tuple[Prepared, list[Summary] | str]]]:
    """Each trait in turn, with a summary for each of its variants or the cause of its failure."""
    saved, counted = run.checkpoints, Counter[tuple[int, int]]()
    sizes = [len(rows) for trait in traits for _, rows in trait.variants.batches]
    # Batches side by side leave threads idle at the end, unless the last ones can use several.
    threads = min(settings.threads, -(-2 * settings.threads // max(len(sizes), 1)))

    def count(batch: tuple[int, int], amount: int) -> None:
        counted[batch] += amount
        advance(amount)

    def sample(sampler: BatchSampler, index: int, number: int) -> list[Summary] | str:
        batch = traits[index].variants.batch("", number, traits[index].prior)
        return sampler.sample(batch, threads, partial(count, (index, number)))

    def parts() -> Iterator[tuple[str, Callable[[], Any]]]:
        for index, (variants, prior, _) in enumerate(traits):
            model, stem = variants.model(prior), safe_file_name(variants.trait.name)
            sampler = BatchSampler(model, settings)
            if executor.is_remote:
                share(saved, f"model-{stem}", model)
            for number in range(len(variants.batches)):
                name = f"batch-{stem}-{number}"
                if executor.is_remote:
                    share(saved, name, variants.batch(f"model-{stem}", number, prior))
                yield name, partial(sample, sampler, index, number)

    def by_trait(results: Iterator[list[Summary] | str]) -> Iterator[tuple[Prepared, list[Summary] | str]]:
        for index, trait in enumerate(traits):
            batches, found, cause = trait.variants.batches, dict[int, Summary](), None
            for number, result in enumerate(islice(results, len(batches))):
                rows = batches[number][1]
                advance(len(rows) - counted[index, number])
                if isinstance(result, str):
                    cause = cause or result
                else:
                    found.update(zip(rows, result, strict=True))
            yield trait, cause or [found[row] for row in range(len(found))]
        next(results, None)  # The end of the parts is recorded.

    with (
        track("Sampling variants", sum(sizes)) as advance,
        finish_parts(run, executor, parts(), partial(WorkerSampler, saved, settings), STORED_CLASSES) as results,
    ):
        yield by_trait(results)
