"""What a Dask worker runs. `cluster.py` calls these functions by name."""

import pickle
import threading
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from socket import gethostname
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import fingerprint_file
from kinlocus.io.run_log import noting_warnings

_JOBS_KEPT = 2


class Job(NamedTuple):
    files: dict[Path, dict[str, Any]]
    """What a worker must see, with the fingerprints."""
    on_worker: Callable[[], Callable[[Any], Any]]


_lock = threading.Lock()
_works: dict[str, Callable[[Any], Any]] = {}


def load(command: str) -> None:
    getattr(import_module("kinlocus"), command.replace(" ", "_"))


def serve(token: str, job: bytes, items: bytes) -> bytes:
    """On a worker, whose threads share what `on_worker` made."""
    with _lock:
        if token not in _works:
            files, on_worker = pickle.loads(job)
            _check_files(files)
            for stale in list(_works)[: 1 - _JOBS_KEPT]:
                del _works[stale]
            _works[token] = on_worker()
            threadpool_limits(1)
        work = _works[token]
    started = time.perf_counter()
    with noting_warnings() as warnings:
        results = list(map(work, pickle.loads(items)))
    return pickle.dumps((results, warnings, time.perf_counter() - started))


def forget(token: str) -> None:
    _works.pop(token, None)


def _check_files(files: dict[Path, dict[str, Any]]) -> None:
    for path, fingerprint in files.items():
        if fingerprint_file(path) != fingerprint:
            problem = "sees another file at" if path.exists() else "cannot see"
            raise InputError(
                f"A worker on {gethostname()} {problem} {path}. The inputs and --out must be on shared storage, with "
                "the same path on every machine."
            )
