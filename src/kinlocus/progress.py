"""Progress of long steps: bars on a terminal, and an occasional line in the log."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15.0

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def show_bars() -> Iterator[None]:
    """Draw a bar on the standard error stream for each step that is tracked inside this context."""
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.completed:,.0f}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    with display, shown_on(display):
        yield


@contextmanager
def shown_on(display: Any) -> Iterator[None]:
    """`display` has the `add_task`, `update` and `remove_task` of rich's `Progress`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def track(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(n)`, which any thread may call. `total` is None where it is not known."""
    lock = threading.Lock()
    done = 0
    last_line = time.monotonic()
    display = _display.get()

    def advance(amount: int = 1) -> None:
        nonlocal done, last_line
        with lock:
            done += amount
            if display is not None:
                display.update(task, completed=done)
            if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                logger.info(
                    "%s: %s", description, f"{done:,}" + (f" of {total:,} ({done / total:.0%})" if total else "")
                )

    with ExitStack() as stack:
        if display is not None:
            task = display.add_task(description, total=total)
            stack.callback(display.remove_task, task)
        yield advance
