"""Keeps what a run tells its user."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TextIO


class RunLog(logging.Handler):
    def __init__(self, file: TextIO | None, warnings: list[str]) -> None:
        super().__init__(logging.INFO)
        self._file = file
        self._warnings = warnings

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        if is_warning:
            self._warnings.append(record.getMessage())
        self.note(("Warning: " if is_warning else "") + record.getMessage())

    def note(self, line: str) -> None:
        """A line for the file alone."""
        if self._file is not None:
            self._file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {line}\n")


@contextmanager
def keep_log(path: Path | None, warnings: list[str]) -> Iterator[RunLog]:
    """Copies the package's messages to `path`, and adds its warnings to `warnings`."""
    logger = logging.getLogger("kinlocus")
    with ExitStack() as stack:
        file = None
        if path is not None:
            file = stack.enter_context(path.open("w", buffering=1, encoding="utf-8", errors="backslashreplace"))
        log = RunLog(file, warnings)
        # Python prints warnings only while a logger has no handler, and adding ours must not silence them.
        fallback = [logging.lastResort] if logging.lastResort and not logger.hasHandlers() else []
        for handler in (log, *fallback):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        if path is not None and not logger.isEnabledFor(logging.INFO):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        yield log
