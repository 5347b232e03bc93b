"""The finished parts of an unfinished run."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.archive import DamagedArchive, read_archive, write_archive
from kinlocus.io.run_log import noting_warnings

logger = logging.getLogger(__name__)


_SECONDS_FOR_A_FILE_TO_SHOW = 70  # NFS may take a minute.


@dataclass(frozen=True)
class Checkpoints:
    """A folder that belongs to one command, settings and inputs. Any thread or process may use it.

    A part is a pure function of those and of its name, so it does not matter who made it, or how often.
    With no folder nothing is kept.
    """

    folder: Path | None

    def names(self) -> set[str]:
        return {path.name for path in self.folder.iterdir()} if self.folder else set()

    def load(self, name: str, classes: Iterable[type] = ()) -> tuple[Any, list[str]] | None:
        """The part and the warnings of its making. None if it is absent or damaged."""
        if self.folder:
            with suppress(FileNotFoundError):
                try:
                    return read_archive(self.folder / name, classes)
                except DamagedArchive:
                    logger.info("The saved part %s is damaged, and is not used.", name)
        return None

    def make[Content](
        self, name: str, compute: Callable[[], Content], store: Callable[[Content], Any] = lambda content: content
    ) -> tuple[Content, list[str]]:
        """Computes the part, and keeps what `store` makes of it."""
        with noting_warnings() as warnings:
            made = compute(), warnings
        if self.folder:
            write_archive(self.folder / name, (store(made[0]), warnings))
        return made

    def remember[Content](
        self,
        name: str,
        what: str,
        compute: Callable[[], Content],
        store: Callable[[Content], Any],
        restore: Callable[[Any], Content],
    ) -> Content:
        """The part from an earlier attempt, with its warnings given again, or else a new one."""
        if (found := self.load(name)) is None:
            return self.make(name, compute, store)[0]
        logger.info("%s is done already.", what)
        warn_again(found[1])
        return restore(found[0])

    def require(self, name: str, classes: Iterable[type] = ()) -> Any:
        """A part that another machine has just written."""
        deadline = time.monotonic() + _SECONDS_FOR_A_FILE_TO_SHOW
        while (found := self.load(name, classes)) is None:
            if time.monotonic() > deadline:
                raise InputError(f"{name} was written in {self.folder}, but cannot be read. Run the command again.")
            time.sleep(1)
            self.names()  # Listing a folder refreshes what NFS remembers of it.
        return found


def warn_again(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logger.warning("%s", warning)
