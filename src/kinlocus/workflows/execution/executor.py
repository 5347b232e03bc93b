"""Where the parts of a run are computed: on this machine's threads, or on the workers of a cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from kinlocus.errors import InputError
from kinlocus.io.checkpoints import Checkpoints, warn_again
from kinlocus.io.run_folder import RunFolder
from kinlocus.parallel import ordered_map, thread_count

logger = logging.getLogger(__name__)


class Executor(Protocol):
    @property
    def is_remote(self) -> bool: ...

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], on_worker: Callable[[], Callable[[Item], Result]]
    ) -> AbstractContextManager[Iterator[Result]]:
        """The results in order. Work stops when the context ends.

        Threads call `work`. A cluster's worker calls `on_worker` once instead, to make its own `work` from shared
        storage, so `on_worker`, the items and the results must be small and picklable. An item may be done twice.
        """


class Threads:
    is_remote = False

    def __init__(self, count: int) -> None:
        self._count = count

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], on_worker: object
    ) -> AbstractContextManager[Iterator[Result]]:
        return closing(ordered_map(work, items, self._count))


@contextmanager
def open_executor(run: RunFolder, options: Any, inputs: Iterable[Path] = ()) -> Iterator[Executor]:
    """As `options.scheduler` says. Workers must see the same `inputs`, and the run's folder."""
    if options.scheduler is None:
        yield Threads(thread_count(options.threads))
        return
    if run.path is None:
        raise InputError("`scheduler` needs `out`: a folder that the workers see too, where they write their parts.")
    if getattr(options, "genotypes", None) is not None:
        raise InputError("Workers cannot read `genotypes` from this process's memory. Give a file, or no `scheduler`.")
    from kinlocus.workflows.execution.cluster import connect

    with connect(options.scheduler, list(inputs), run) as cluster:
        yield cluster


def with_absolute_paths[Options](options: Options) -> Options:
    """For a worker, whose working directory is its own."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(item) for item in value]
        return value.absolute() if isinstance(value, Path) else value

    given: Any = options
    return replace(given, **{field.name: absolute(getattr(given, field.name)) for field in fields(given)})


@contextmanager
def finish_parts[Result](
    run: RunFolder,
    executor: Executor,
    parts: Iterable[tuple[str, Callable[[], Result]]],
    on_worker: Callable[[], Callable[[str], Result]] | None,
    classes: Iterable[type],
) -> Iterator[Iterator[Result]]:
    """Each part's result in order, from an earlier attempt or else computed and kept for the next.

    A part has a name and a function that computes it here. For a cluster, `on_worker` makes a function that does so
    from the name. Results are what an archive can hold, with objects of `classes`.
    """
    saved, kinds = run.checkpoints, tuple(classes)
    earlier, reused = saved.names(), []

    def work(part: tuple[str, Callable[[], Result]]) -> tuple[Result, list[str]]:
        if part[0] in earlier and (found := saved.load(part[0], kinds)):
            reused.append(part[0])
            return found
        return saved.make(*part)

    def collect(name: str, is_reused: bool) -> tuple[Result, list[str]]:
        reused.extend([name] * is_reused)
        return saved.require(name, kinds)

    def results(made: Iterator[Any]) -> Iterator[Result]:
        count = 0
        for one in made:
            result, warnings = collect(*one) if executor.is_remote else one
            warn_again(warning for warning in warnings if warning not in run.warnings)
            count += 1
            yield result
        if reused:
            logger.info("%d of %d parts were done already.", len(reused), count)
        run.record(parts={"all": count, "resumed": len(reused)})

    items: Iterable[Any] = (name for name, _ in parts) if executor.is_remote else parts
    with executor.map(work, items, partial(_saving, saved, kinds, on_worker)) as made:
        yield results(made)


def _saving(saved: Checkpoints, classes: tuple[type, ...], on_worker: Any) -> Callable[[Any], Any]:
    """A worker writes its own parts, and reports only their names and whether they were there already."""
    compute = on_worker()

    def work(name: str) -> tuple[str, bool]:
        if not (is_there := saved.load(name, classes) is not None):
            saved.make(name, partial(compute, name))
        return name, is_there

    return work
