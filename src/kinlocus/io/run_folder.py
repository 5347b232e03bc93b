"""The folder of one run: its results, `run.log` and `run.json`.

Files are written in a hidden subfolder and renamed when complete. `run.json` lists them, which is how a later run
knows what it may replace. An earlier run's results stay untouched until this run has a result of its own.
"""

import fcntl
import hashlib
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import fingerprint_file, paths_in, to_json
from kinlocus.io.run_log import keep_log
from kinlocus.io.spreadsheet import keep_as_text
from kinlocus.parallel import thread_count
from kinlocus.version import VERSION

FORMAT = "kinlocus-run"
FORMAT_VERSION = 1

_RECORD, _LOG, _STAGING = "run.json", "run.log", ".kinlocus-partial"
_INCIDENTAL_SETTINGS = ("out", "overwrite", "threads", "scheduler")
_LIBRARIES = ("numpy", "scipy", "polars", "numba", "matplotlib", "pgenlib", "cyvcf2", "bgen", "isal")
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
        self._files = set(self._earlier_files) if earlier and not _differences(earlier, description) else set()
        self._claimed = False
        self._lock = threading.RLock()
        self._staging = path / _STAGING if path else None

    @property
    def settings(self) -> dict[str, Any]:
        return self._description["settings"]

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
        self._staged(_LOG).replace(self.path / _LOG)

    def _save(self, status: str, **ending: Any) -> None:
        if self.path is None or not self._claimed:
            return
        record = {**self._description, "status": status, **ending, "files": sorted(self._files)}
        record |= {key: value for key, value in self._facts.items() if key not in record}
        self._staged(_RECORD).write_text(json.dumps(record, indent=2) + "\n")
        self._staged(_RECORD).replace(self.path / _RECORD)

    def _close(self, error: BaseException | None, seconds: float) -> None:
        ending: dict[str, Any] = {"seconds": round(seconds, 3), "versions": _versions(), "warnings": self.warnings}
        if error is None:
            self._claim()
            self._save("partial" if self._facts.get("failures") else "complete", **ending)
        else:
            with suppress(OSError):  # A full disk must not hide the first error.
                self._save("failed" if isinstance(error, Exception) else "interrupted", error=str(error), **ending)

    def _discard_staged(self) -> None:
        if self._staging is not None:
            shutil.rmtree(self._staging, ignore_errors=True)


@contextmanager
def open_run(command_name: str, options: Any, inputs: Iterable[Path] = ()) -> Iterator[RunFolder]:
    """The run of a command. `inputs` are the files it reads; those that `options` names directly are added."""
    path = None if options.out is None else Path(options.out)
    started = time.monotonic()
    with ExitStack() as stack:
        if path is None:
            run = RunFolder(None, {"settings": {}}, None)
        else:
            description = _describe(command_name, options, inputs, path)
            stack.enter_context(_locked(path))
            earlier = _earlier_run(path)
            if earlier and earlier["files"] and not options.overwrite and (what := _differences(earlier, description)):
                raise InputError(
                    f"{path} holds the results of a different run (it differs in {', '.join(what[:4])}). "
                    "Choose another --out, or add --overwrite to replace them."
                )
            run = RunFolder(path, description, earlier)
            run._check_free("report.html")
            run._discard_staged()
            (path / _STAGING).mkdir()
        stack.callback(run._discard_staged)
        log = stack.enter_context(keep_log(path and path / _STAGING / _LOG, run.warnings))
        if not run._earlier_files:
            run._claim()
        log.note(f"kinlocus {VERSION} {command_name}")
        try:
            yield run
        except BaseException as error:
            log.note(f"Stopped: {type(error).__name__}: {error}")
            run._close(error, time.monotonic() - started)
            raise
        log.note(f"Finished in {time.monotonic() - started:.1f} s")
        run._close(None, time.monotonic() - started)


def _describe(command_name: str, options: Any, inputs: Iterable[Path], out: Path) -> dict[str, Any]:
    settings = to_json(options) | {"threads": thread_count(options.threads)}
    named = [path for name in settings if name != "out" for path in paths_in(getattr(options, name)) if path.is_file()]
    files = set()
    for path in (Path(path).resolve() for path in (*inputs, *named)):
        if path.is_dir():
            if path == out.resolve():
                raise InputError(f"{out} is an input of this run. Choose another --out.")
            files |= {file.resolve() for file in path.iterdir() if file.is_file() and file.name not in (_RECORD, _LOG)}
        else:
            files.add(path)
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "command": command_name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": options.seed,
        "settings": settings,
        "versions": _versions(),
        "inputs": {str(file): fingerprint_file(file) for file in sorted(files)},
    }


def _versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    versions = {"kinlocus": VERSION, "python": platform.python_version()}
    return versions | {name: version for name, version in loaded.items() if version}


def _differences(earlier: dict[str, Any], current: dict[str, Any]) -> list[str]:
    if earlier["command"] != current["command"]:
        return [f"its command, {earlier['command']}"]
    settings, inputs = (
        [key for key in earlier[part] | current[part] if earlier[part].get(key) != current[part].get(key)]
        for part in ("settings", "inputs")
    )
    flags = [f"--{name.replace('_', '-')}" for name in settings if name not in _INCIDENTAL_SETTINGS]
    version = earlier["versions"]["kinlocus"]
    return flags or inputs or ([] if version == VERSION else [f"its version of kinlocus, {version}"])


def _earlier_run(folder: Path) -> dict[str, Any] | None:
    """The record in the folder, with only those of its files that are still there."""
    found = [folder / name for name in (_RECORD, _LOG) if (folder / name).exists()]
    if not found:
        return None
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        if (record["format"], record["format_version"]) == (FORMAT, FORMAT_VERSION):
            inside = (name for name in record["files"] if (folder / name).resolve().is_relative_to(folder.resolve()))
            return record | {"files": [name for name in inside if (folder / name).is_file()]}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{found[0]} was not written by this version of kinlocus. Move it or choose another --out.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Name a folder for the results.")
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is writing to {folder}. Wait for it or choose another --out.") from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(descriptor)
