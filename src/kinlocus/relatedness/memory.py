"""Refuse at once what cannot fit in memory."""

import os
from contextlib import suppress
from pathlib import Path

from kinlocus.errors import InputError

MODEL_BYTES_PER_PAIR = 48
"""A mixed model holds about six float64 matrices the size of a block of related people."""


def memory_limit() -> int:
    """Bytes of the machine, or of the container if it has fewer."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    return limit


def require_memory(size: int, what: str, way_out: str) -> None:
    if size > (limit := memory_limit()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f}. {way_out}"
        )


def require_dense_memory(people: int, name: str, bytes_per_pair: int = MODEL_BYTES_PER_PAIR) -> None:
    require_memory(
        bytes_per_pair * people**2,
        f"{name}: a dense matrix of {people:,} people",
        "Use sparse kinship: gwas builds it when --grm is left out, and so does kinlocus kinship --method sparse.",
    )
