"""`hmc.advance` as machine code. A processor's is kept between processes, where Numba keeps the kernels.

JAX's own cache is a setting of the whole process, which is the user's to make, and it still traces the function.
A program depends on the shapes of its arguments and holds none of their values.
"""

import hashlib
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import jax
import jaxlib
import llvmlite.binding as llvm
import numba
import numpy as np

from kinlocus.mixed.sampler import hmc
from kinlocus.parallel import thread_count
from kinlocus.version import VERSION

logger = logging.getLogger(__name__)

_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles sooner, at little cost in speed
    "xla_cpu_multi_thread_eigen": False,  # Our own threads take whole batches.
    # YNNPACK's sums are no faster here, and with them the heap grows to gigabytes.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_MOST_FILES = 200
_CHECKSUM_BYTES = 32
_PACKAGE = Path(__file__).parents[2]
_TRACEABLE = sorted(path for layer in ("kernels", "mixed") for path in (_PACKAGE / layer).rglob("*.py"))
# Taken at import, so that an upgrade under a running notebook cannot file old code under the new name.
_SURROUNDINGS = (
    *(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), thread_count(None)),
    *(VERSION, jax.__version__, jaxlib.__version__, os.environ.get("XLA_FLAGS")),
    hashlib.sha256(b"".join(path.read_bytes() for path in _TRACEABLE)).digest(),
)


class _Signature(NamedTuple):
    """All that can change the program while a process runs."""

    structure: Any
    arrays: tuple[jax.ShapeDtypeStruct, ...]
    jax_settings: str


_advance_on_gpu = jax.jit(hmc.advance)
_making: dict[_Signature, threading.Lock] = defaultdict(threading.Lock)


def advance(device: str, *arguments: Any) -> tuple[Any, ...]:
    """`hmc.advance`, on the device that this thread has been placed on."""
    if device == "gpu":
        return _advance_on_gpu(*arguments)
    arrays, structure = jax.tree.flatten(jax.device_put(arguments))
    shapes = tuple(jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays)
    signature = _Signature(structure, shapes, repr(sorted(jax.config.values.items())))
    with _making[signature]:
        code = _machine_code(signature)
    return tuple((_loaded(code, arrays[0].device) if code else _jitted(structure))(*arrays))


@lru_cache(32)
def _machine_code(signature: _Signature) -> bytes | None:
    """None where this version of JAX cannot hand its programs over."""
    name = hashlib.sha256(repr((_SURROUNDINGS, signature)).encode()).hexdigest()[:32]
    path = folder() / f"sampler-{name}.xla"
    if code := _read(path):
        return code
    zeros = jax.device_put([np.zeros(array.shape, array.dtype) for array in signature.arrays])
    compiled, processor = _jitted(signature.structure).lower(*zeros).compile(), zeros[0].device
    try:
        code = processor.client.serialize_executable(compiled.runtime_executable())
        # Zeros ask for no iteration, and show that a later process will be able to run the program.
        jax.block_until_ready(_loaded(code, processor)(*zeros))
    except Exception as error:  # These calls change between versions of JAX, and raise no one class.
        logger.debug("The compiled sampler cannot be kept: %s", error)
        return None
    with suppress(OSError):
        _write(path, code)
    return code


@cache
def _jitted(structure: Any) -> Any:
    def advance_flat(*arrays: Any) -> Any:
        return hmc.advance(*jax.tree.unflatten(structure, arrays))

    return jax.jit(advance_flat, keep_unused=True, compiler_options=_known_options())


@cache
def _known_options() -> dict[str, Any]:
    """Those of our options that this version of XLA knows."""
    options, nothing = {}, jax.jit(lambda: 0).lower()
    for name, value in _COMPILER_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):
            nothing.compile({name: value})
            options[name] = value
    return options


@lru_cache(256)
def _loaded(code: bytes, processor: Any) -> Callable[..., Any]:
    from jaxlib.xla_client import DeviceList

    return partial(_run, processor.client.deserialize_executable(code, executable_devices=DeviceList((processor,))))


def _run(executable: Any, *arrays: Any) -> list[Any]:
    return [result for (result,) in executable.execute_sharded(arrays).disassemble_into_single_device_arrays()]


def folder() -> Path:
    """Numba's choice for this file: `NUMBA_CACHE_DIR`, beside the source, or in the user's cache."""
    return Path(str(numba.njit(cache=True)(folder).stats.cache_path))


def _read(path: Path) -> bytes | None:
    """None for a file that is absent, unreadable or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _write(path: Path, code: bytes) -> None:
    unfinished = path.with_stem(f"sampler-{uuid4().hex}-part")
    try:
        unfinished.write_bytes(hashlib.sha256(code).digest() + code)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    for old in sorted(path.parent.glob("sampler-*.xla"), key=lambda file: file.stat().st_mtime)[:-_MOST_FILES]:
        old.unlink(missing_ok=True)
