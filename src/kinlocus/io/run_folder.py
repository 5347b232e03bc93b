"""The folder of one run: its results, `run.log` and `run.json`.

Files are written in a hidden subfolder and renamed when complete. `run.json` lists them, which is how a later run
knows what it may replace. An earlier run's results stay untouched until this run has a result of its own.
Finished parts wait in another hidden subfolder for the next attempt, until a run finishes.
"""

import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.archive import DamagedArchive
from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.fingerprints import fingerprint_content, fingerprint_file, to_json
from kinlocus.io.folder_lock import locked
from kinlocus.io.run_log import keep_log
from kinlocus.io.run_record import FINISHED, LOG, RECORD, describe, differences, earlier_run, run_key, versions
from kinlocus.io.spreadsheet import keep_as_text
from kinlocus.version import VERSION

logger = logging.getLogger(__name__)


SUMMARY_FILE = "summary.kinlocus"
"""What a finished run needs, beside its tables, to return its result again."""

_STAGING, _CHECKPOINTS = ".kinlocus-partial", ".kinlocus-resume"
_LONGEST_STEM_BYTES = 150


def safe_file_name(name: str) -> str:
    """`name` itself where it can start a file name. Otherwise a cleaned form, kept distinct by a hash."""
    cleaned = re.sub(r'[/\\:*?"<>|\x00-\x1f\x7f]|^[-.\s]|[.\s]$|\.(?=skipped$)', "_", name)
    cleaned = cleaned.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    return name if name and cleaned == name else f"{cleaned}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class RunFolder:
    """Made by `open_run`. With `out=None`, `path` is None and whatever is written is discarded."""

    def __init__(self, path: Path | None, description: dict[str, Any], earlier: dict[str, Any] | None) -> None:
        self.path = path
        self.warnings: list[str] = []
        """Every warning logged so far, for the report."""
        self._description = description
        self._facts: dict[str, Any] = {}
        self._earlier_files = set(earlier["files"]) if earlier else set()
        self._files = set(self._earlier_files) if earlier and not differences(earlier, description) else set()
        self._earlier = earlier
        self._claimed = self._is_reused = False
        self._lock = threading.RLock()
        self._staging = path / _STAGING if path else None

    @property
    def settings(self) -> dict[str, Any]:
        return self._description["settings"]

    @property
    def command(self) -> str:
        return self._description["command"]

    @cached_property
    def checkpoints(self) -> Checkpoints:
        """Where a command that resumes keeps its parts. They hold people's data, so only their owner may enter."""
        if self.path is None:
            return Checkpoints(None)
        folder = self._checkpoint_folder()
        folder.parent.mkdir(0o700, exist_ok=True)
        if others := [path for path in folder.parent.iterdir() if path != folder]:
            if self.settings["overwrite"]:
                for other in others:
                    shutil.rmtree(other, ignore_errors=True)
            elif not folder.exists():
                what = ", ".join(differences(self._earlier, self._description)[:4]) if self._earlier else ""
                cause = f" (it differs in {what})" if what else ""
                logger.info("%s holds parts of a different run%s, so this one starts afresh.", self.path, cause)
        folder.mkdir(exist_ok=True)
        return Checkpoints(folder)

    def reuse[Result](self, load: Callable[[Path], Result]) -> Result | None:
        """`load(folder)` if this very run has finished there and its files are intact. The folder then stays as it is.

        --overwrite asks for the work to be done again.
        """
        earlier = self._earlier
        if self.path is None or not earlier or earlier["status"] not in FINISHED or self.settings["overwrite"]:
            return None
        if not self._files or not (recorded := earlier.get("checksums")) or recorded != self._checksums():
            return None
        try:
            result = load(self.path)
        except DamagedArchive, OSError:  # HDF5 raises the latter.
            return None
        self._is_reused = True
        logger.info("%s holds this run, finished. Add --overwrite to do it again.", self.path)
        return result

    def require_unchanged(self, paths: Iterable[Path]) -> None:
        """For inputs that are read bit by bit."""
        for path in (path.resolve() for path in paths if self.path):
            if fingerprint_file(path) != self._description["inputs"][str(path)]:
                self._discard_checkpoints()
                raise InputError(f"{path} changed while this run read it. Run the command again.")

    def has(self, name: str) -> bool:
        """Whether this run, or an earlier attempt at the same one, has completed the file."""
        return self.path is not None and name in self._files and (self.path / name).exists()

    def record(self, **facts: Any) -> None:
        """Adds to run.json. Non-empty `failures` mark the run as only partly done."""
        with self._lock:
            self._facts.update(to_json(facts))

    @contextmanager
    def write(self, name: str) -> Iterator[Path]:
        """Gives a temporary path, which takes the name `name` when the block ends without an error."""
        yield self.stage(name)
        self.publish(name)

    def write_table(self, name: str, frame: pl.DataFrame, *, verbatim: bool = False) -> None:
        """A tab-separated table with `NA` for missing. `verbatim` is for files that only programs read."""
        if self.path is not None:
            with self.write(name) as path, path.open("wb") as file:
                (frame if verbatim else keep_as_text(frame)).fill_nan(None).write_csv(
                    file, separator="\t", null_value="NA"
                )

    def stage(self, name: str) -> Path:
        """A temporary path for `name`. It is removed when the run ends, unless `publish` is called."""
        self._check_free(name)
        path = self._staged(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def publish(self, *names: str) -> None:
        """Gives staged files their final names."""
        if self.path is None:
            return
        with self._lock:
            self._claim()
            self._files.update(names)
            self._save("running")
            for name in names:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                self._staged(name).replace(self.path / name)

    def _staged(self, name: str) -> Path:
        with self._lock:
            self._staging = self._staging or Path(tempfile.mkdtemp(prefix="kinlocus-"))
        return self._staging / name

    def _is_input(self, path: Path) -> bool:
        return str(path.resolve()) in self._description["inputs"]

    def _check_free(self, name: str) -> None:
        if self.path is None or not os.path.lexists(target := self.path / name):
            return
        if self._is_input(target):
            raise InputError(f"{target} is an input of this run, and a result has the same name. Choose another --out.")
        if name not in self._files and name not in self._earlier_files:
            raise InputError(f"{target} exists and is not a result of an earlier run. Move it or choose another --out.")

    def _claim(self) -> None:
        """Removes the results of a different run, and puts this run's log and record in place."""
        if self.path is None or self._claimed:
            return
        for name in self._earlier_files - self._files:
            target = self.path / name
            if not self._is_input(target):
                target.unlink(missing_ok=True)
                if target.parent != self.path:
                    with suppress(OSError):
                        target.parent.rmdir()
        self._claimed = True
        self._save("running")
        self._staged(LOG).replace(self.path / LOG)

    def _save(self, status: str, **ending: Any) -> None:
        if self.path is None or not self._claimed:
            return
        record = {**self._description, "status": status, **ending, "files": sorted(self._files)}
        record |= {key: value for key, value in self._facts.items() if key not in record}
        self._staged(RECORD).write_text(json.dumps(record, indent=2) + "\n")
        self._staged(RECORD).replace(self.path / RECORD)

    def _close(self, error: BaseException | None, seconds: float) -> None:
        ending: dict[str, Any] = {"seconds": round(seconds, 3), "versions": versions(), "warnings": self.warnings}
        if self._is_reused:  # An attempt may have been killed between finishing and tidying up.
            with suppress(OSError):
                shutil.rmtree(self._checkpoint_folder(), ignore_errors=True)
                self._checkpoint_folder().parent.rmdir()
        elif error is None:
            self._claim()
            if SUMMARY_FILE in self._files:
                ending["checksums"] = self._checksums()
            self._save("partial" if self._facts.get("failures") else "complete", **ending)
            self._discard_checkpoints()
        else:
            with suppress(OSError):  # A full disk must not hide the first error.
                self._save("failed" if isinstance(error, Exception) else "interrupted", error=str(error), **ending)

    def _checksums(self) -> dict[str, Any]:
        return {name: fingerprint_content(self.path / name) for name in sorted(self._files) if self.path}

    def _checkpoint_folder(self) -> Path:
        assert self.path is not None
        return self.path.absolute() / _CHECKPOINTS / run_key(self._description)

    def _discard_checkpoints(self) -> None:
        if self.path is not None:
            shutil.rmtree(self.path / _CHECKPOINTS, ignore_errors=True)

    def _discard_staged(self) -> None:
        if self._staging is not None:
            shutil.rmtree(self._staging, ignore_errors=True)


@contextmanager
def open_run(command_name: str, options: Any, inputs: Iterable[Path] | dict[str, Any] = ()) -> Iterator[RunFolder]:
    """The run of a command. `inputs` are the files it reads; those that `options` names directly are added.

    A dict holds the fingerprints of all of them, as other runs recorded them.
    """
    path = None if options.out is None else Path(options.out)
    started = time.monotonic()
    with ExitStack() as stack:
        if path is None:
            run = RunFolder(None, {"settings": {}}, None)
        else:
            description = describe(command_name, options, inputs, path)
            stack.enter_context(locked(path))
            earlier = earlier_run(path, options)
            if earlier and earlier["files"] and not options.overwrite and (what := differences(earlier, description)):
                raise InputError(
                    f"{path} holds the results of a different run (it differs in {', '.join(what[:4])}). "
                    "Choose another --out, or add --overwrite to replace them."
                )
            run = RunFolder(path, description, earlier)
            run._check_free("report.html")
            run._discard_staged()
            (path / _STAGING).mkdir()
        stack.callback(run._discard_staged)
        if path and run._checkpoint_folder().exists() and (path / LOG).exists():
            shutil.copyfile(path / LOG, path / _STAGING / LOG)
        log = stack.enter_context(keep_log(path and path / _STAGING / LOG, run.warnings))
        if not run._earlier_files:
            run._claim()
        log.note(f"kinlocus {VERSION} {command_name}")
        try:
            yield run
        except BaseException as error:
            with suppress(OSError):
                log.note(f"Stopped: {type(error).__name__}: {error}")
            run._close(error, time.monotonic() - started)
            raise
        log.note(f"Finished in {time.monotonic() - started:.1f} s")
        run._close(None, time.monotonic() - started)
