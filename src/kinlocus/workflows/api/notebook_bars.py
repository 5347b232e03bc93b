"""Progress bars in a notebook, as plain HTML, so that they need no widgets."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from itertools import count
from typing import Any

from kinlocus import progress

_SECONDS_BETWEEN_DRAWINGS = 0.5


@dataclass
class _Step:
    description: str
    total: int | None
    completed: int = 0

    def html(self) -> str:
        share = f' value="{self.completed}" max="{self.total}"' if self.total else ""
        counts = f"{self.completed:,}" + (f" of {self.total:,}" if self.total else "")
        return f"<div><progress{share}></progress> {escape(self.description)}: {counts}</div>"


class NotebookBars:
    """Has the methods of rich's `Progress` that `progress.track` calls. A quick call shows nothing."""

    def __init__(self, display: Any) -> None:
        """`display` is IPython's."""
        self._display, self._output = display, None
        self._steps: dict[int, _Step] = {}
        self._numbers, self._lock, self._drawn = count(), threading.Lock(), time.monotonic()

    def add_task(self, description: str, total: int | None) -> int:
        with self._lock:
            self._steps[number := next(self._numbers)] = _Step(description, total)
        self.update(number, 0)
        return number

    def update(self, task: int, completed: int) -> None:
        with self._lock:
            self._steps[task].completed = completed
            if time.monotonic() - self._drawn >= _SECONDS_BETWEEN_DRAWINGS:
                self._draw()

    def remove_task(self, task: int) -> None:
        with self._lock:
            del self._steps[task]
            if self._output is not None:
                self._draw()

    def _draw(self) -> None:
        content = {"text/html": "".join(step.html() for step in self._steps.values()), "text/plain": ""}
        if self._output is None:
            self._output = self._display(content, raw=True, display_id=True)
        else:
            self._output.update(content, raw=True)
        self._drawn = time.monotonic()


@contextmanager
def bars_in_notebook() -> Iterator[None]:
    """Does nothing elsewhere."""
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield
        return
    with progress.shown_on(NotebookBars(sys.modules["IPython.display"].display)):
        yield
