"""Finding the GPU, keeping off it when it is not asked for, and feeding it. JAX is imported only when it is used."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np

from kinlocus.errors import InputError

# More threads than this gain nothing from one GPU, and each holds a few batches in its memory.
_GPU_USERS = threading.BoundedSemaphore(4)
_BATCHES_AHEAD = 2
_STARTING = threading.Lock()
_IDLE_CORES: list[Any] = []


def require_device(device: str) -> None:
    """Refuse a GPU that is not there, before any work is done."""
    if device == "gpu":
        find_gpu()


@cache
def find_gpu() -> Any:
    """The first GPU that this process may use."""
    # Left alone, JAX reserves three quarters of the card, which shuts out other jobs and a cluster's other workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if _find_processor.cache_info().currsize:
        with suppress(RuntimeError):
            return jax.devices("gpu")[0]
        from jax.extend.backend import clear_backends

        # An earlier run in this process started JAX without the GPU.
        _find_processor.cache_clear()
        clear_backends()
    try:
        return jax.devices("gpu")[0]
    except RuntimeError as error:
        raise InputError(
            "--device is gpu, but no GPU can be used. Install kinlocus with its gpu extra, and check that nvidia-smi "
            "lists a card and that CUDA_VISIBLE_DEVICES and JAX_PLATFORMS do not hide it. Or give --device cpu. "
            f"JAX says: {error}"
        ) from None


@cache
def _find_processor() -> Any:
    """JAX starts every backend that it may at its first use, and starting a GPU's takes a hold on the card."""
    import jax

    allowed = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", "cpu")
    try:
        return jax.devices("cpu")[0]
    finally:
        jax.config.update("jax_platforms", allowed)


def _new_core() -> Any:
    """A processor device with one thread. XLA takes the number of a device's threads from the environment only."""
    threads, os.environ["PJRT_NPROC"] = os.environ.get("PJRT_NPROC"), "1"
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False, num_devices=1)
        return client.devices()[0]
    except ImportError, TypeError:  # The call is no part of JAX's stable interface.
        return _find_processor()
    finally:
        del os.environ["PJRT_NPROC"]
        if threads is not None:
            os.environ["PJRT_NPROC"] = threads


@contextmanager
def placed_on(device: str) -> Iterator[None]:
    """Within it this thread's JAX code runs on that device, and float32 products are not rounded to TF32.

    A "core" is this thread's alone. The "cpu" spreads each step over all cores, which slows small steps down.
    """
    import jax

    with _STARTING:
        if device == "core":
            found = _IDLE_CORES.pop() if _IDLE_CORES else _new_core()
        else:
            found = find_gpu() if device == "gpu" else _find_processor()
    try:
        with jax.default_device(found), jax.default_matmul_precision("highest"):
            yield
    finally:
        if device == "core":
            _IDLE_CORES.append(found)


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """`placed_on`, once it is this thread's turn. It must not be nested."""
    with _GPU_USERS if device == "gpu" else nullcontext(), placed_on(device):
        yield


def require_gpu_memory(size: int, what: str, way_out: str) -> None:
    if size > (limit := (find_gpu().memory_stats() or {}).get("bytes_limit", size)):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB on the GPU, and it has {limit / 1e9:,.1f}. {way_out}"
        )


def padded_batches(count: int, sizes: tuple[int, ...]) -> Iterator[tuple[slice, int]]:
    """Spans that cover `count` rows, each with the one of the ascending `sizes` to which it is to be padded.

    Every size costs a compilation, and every batch a round trip.
    """
    start = 0
    while start < count:
        size = next((size for size in sizes if 2 * size >= count - start), sizes[-1])
        yield slice(start, min(start + size, count)), size
        start += size


def pad_rows(values: np.ndarray, size: int) -> np.ndarray:
    """With rows of zeros up to `size`."""
    if len(values) == size:
        return values
    padded = np.zeros((size, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


def pipelined[Item](start: Callable[[Item], Any], items: Iterable[Item]) -> Iterator[tuple[Item, Any]]:
    """Each item with its result in NumPy. While the device works on one, the next is prepared and the last fetched."""
    import jax

    pending: deque[tuple[Item, Any]] = deque()
    for item in items:
        pending.append((item, jax.copy_to_host_async(start(item))))
        if len(pending) > _BATCHES_AHEAD:
            done, result = pending.popleft()
            yield done, jax.device_get(result)
    for done, result in pending:
        yield done, jax.device_get(result)


def call_codes(packed: Any, file_index: Any) -> Any:
    """Inside JAX: [variants, chosen people] two-bit codes from packed rows."""
    return (packed.at[:, file_index >> 2].get(mode="promise_in_bounds") >> (2 * (file_index & 3)).astype(np.uint8)) & 3
