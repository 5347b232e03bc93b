"""The executor for dask.distributed. `worker.py` is its other side."""

import logging
import pickle
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from kinlocus.errors import FitError, InputError
from kinlocus.io.checkpoints import warn_again
from kinlocus.io.fingerprints import fingerprint_file
from kinlocus.io.run_folder import RunFolder
from kinlocus.version import VERSION
from kinlocus.workflows.execution.worker import Job

logger = logging.getLogger(__name__)

_AHEAD_FOR_A_THREAD, _FEWEST_AHEAD = 4, 8
_SECONDS_BETWEEN_COUNTS = 3
# A task costs Dask some 20 ms in all, so quick items travel together.
_SECONDS_IN_A_TASK, _MOST_ITEMS_IN_A_TASK = 0.7, 16


@contextmanager
def connect(address: str, inputs: list[Path], run: RunFolder) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs dask.distributed. Install it with: pip install ".[cluster]"') from None
    marker = run.stage(".kinlocus-cluster")  # A worker that sees it shares the folder.
    marker.write_text(secrets.token_hex())
    files = {path.absolute(): fingerprint_file(path) for path in (*inputs, marker)}
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers ({error}). Give the address that `dask scheduler` "
            "prints, such as tcp://node1:8786."
        ) from None
    with closing(client):
        # Workers load their libraries while this process reads the inputs and fits.
        _loading = [
            client.submit(_portable(), "load", VERSION, run.command, workers=[worker], pure=False)
            for worker in client.nthreads()
        ]
        yield Cluster(client, files, run.warnings)


class Cluster:
    is_remote = True

    def __init__(self, client: Any, files: dict[Path, dict[str, Any]], warned: list[str]) -> None:
        self._warned, self._recent_seconds = warned, deque[float](maxlen=_FEWEST_AHEAD)
        self._client, self._files, self._address = client, files, client.scheduler.address

    @contextmanager
    def map(
        self, work: object, items: Iterable[Any], on_worker: Callable[[], Callable[[Any], Any]]
    ) -> Iterator[Iterator[Any]]:
        from distributed import KilledWorker

        token, pending = secrets.token_hex(8), deque[Any]()
        try:
            yield self._results(token, pickle.dumps(Job(self._files, on_worker)), items, pending)
        except KilledWorker:
            raise FitError(
                "One part killed several workers, probably for lack of memory. Give them more, and run the same "
                "command to continue."
            ) from None
        except CancelledError:
            raise FitError(f"The scheduler at {self._address} is gone. Run the same command to continue.") from None
        finally:
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel(list(pending))
                    self._client.run(_portable(), "forget", VERSION, token, on_error="ignore")

    def _results(self, token: str, job: bytes, items: Iterable[Any], pending: deque[Any]) -> Iterator[Any]:
        """Dask gives the parts of a worker that dies to another. Kinlocus's own objects pass it as bytes."""
        client, call, threads = self._client, _portable(), self._thread_count()
        waiting = "" if threads else " Waiting for workers."
        logger.info("The scheduler at %s has %d worker threads.%s", self._address, threads, waiting)
        # A task, unlike scattered data, outlives the workers that hold it.
        shared = client.submit(bytes, job, key=f"kinlocus-job-{token}")
        remaining, counted = iter(items), time.monotonic()
        for number, some in enumerate(iter(lambda: list(islice(remaining, self._items_in_a_task())), []), start=1):
            if time.monotonic() > counted + _SECONDS_BETWEEN_COUNTS:
                threads, counted = self._thread_count(), time.monotonic()  # Workers come and go.
            arguments = ("serve", VERSION, token, shared, pickle.dumps(some))
            pending.append(client.submit(call, *arguments, key=f"kinlocus-{token}-{number}", priority=-number))
            while len(pending) > max(_AHEAD_FOR_A_THREAD * threads, _FEWEST_AHEAD):
                yield from self._outcome(pending.popleft())
        while pending:
            yield from self._outcome(pending.popleft())

    def _items_in_a_task(self) -> int:
        if len(self._recent_seconds) < _FEWEST_AHEAD:
            return 1
        return int(min(max(_SECONDS_IN_A_TASK / max(self._recent_seconds), 1), _MOST_ITEMS_IN_A_TASK))

    def _thread_count(self) -> int:
        return sum(self._client.nthreads().values())

    def _outcome(self, future: Any) -> list[Any]:
        if isinstance(answer := future.result(), str):
            raise InputError(answer)
        results, warnings, seconds = pickle.loads(answer)
        self._recent_seconds.append(seconds / len(results))
        warn_again(warning for warning in warnings if warning not in self._warned)
        return results


def _portable() -> Callable[..., Any]:
    """A nested function travels whole, so it also runs where kinlocus is absent or of another version."""

    def call(function: str, version: str, *arguments: Any) -> Any:
        import importlib
        import socket

        try:
            found = importlib.import_module("kinlocus").__version__
            if found == version:
                module = importlib.import_module("kinlocus.workflows.execution.worker")
        except ImportError:
            found = None
        if found != version:
            has = f"kinlocus {found}" if found else "no kinlocus that can serve a cluster"
            return f"A worker on {socket.gethostname()} has {has}, and this is {version}. Install the same on all."
        return getattr(module, function)(*arguments)

    return call
