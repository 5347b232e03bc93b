"""`run.json`: what a run is, and how one run is told from another."""

import hashlib
import json
import os
import platform
import secrets
import sys
from collections.abc import Iterable
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import fingerprint_content, fingerprint_file, paths_in, to_json
from kinlocus.io.folder_lock import LOCK
from kinlocus.options.common import flag_of
from kinlocus.parallel import thread_count
from kinlocus.version import VERSION

FORMAT = "kinlocus-run"
FORMAT_VERSION = 1
RECORD, LOG = "run.json", "run.log"
INCIDENTAL_SETTINGS = ("out", "overwrite", "threads", "scheduler", "device")
"""They say where and how the work is done, and not what it is."""
FINISHED = ("complete", "partial")
DESCRIPTION_ENDING = "-meta.yaml"
"""Of the file beside summary statistics that gives their build and scale."""

_LIBRARIES = ("numpy", "scipy", "polars", "numba", "matplotlib", "pgenlib", "isal")


def describe(command_name: str, options: Any, inputs: Iterable[Path] | dict[str, Any], out: Path) -> dict[str, Any]:
    settings = to_json(options) | {"threads": thread_count(options.threads)}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "command": command_name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": options.seed,
        "settings": settings,
        "versions": versions(),
        "inputs": inputs if isinstance(inputs, dict) else fingerprint_inputs(options, inputs, out),
    }


def fingerprint_inputs(options: Any, inputs: Iterable[Path], out: Path | None = None) -> dict[str, Any]:
    """Of `inputs`, the files of those that are folders, and the files that `options` names, with their YAMLs."""
    values = [getattr(options, field.name) for field in fields(options) if field.name != "out"]
    named = (Path(f"{path}{ending}") for path in paths_in(values) for ending in ("", DESCRIPTION_ENDING))
    files = set()
    for path in (Path(path).resolve() for path in (*inputs, *filter(os.path.isfile, named))):
        if not path.is_dir():
            files.add(path)
        elif out and path == out.resolve():
            raise InputError(f"{out} is an input of this run. Choose another --out.")
        else:
            files |= {one.resolve() for one in path.iterdir() if one.is_file() and one.name not in (RECORD, LOG, LOCK)}
    # What came through a pipe cannot be compared, so no later run counts as the same one.
    pipes = (path for path in (*files, *paths_in(values)) if path.is_fifo())
    unknown = {f"what came through {path}": {"token": secrets.token_hex(8)} for path in pipes}
    return {str(file): fingerprint_file(file) for file in sorted(files)} | unknown


def versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    ours = {"kinlocus": VERSION, "python": platform.python_version()}
    return ours | {name: version for name, version in loaded.items() if version}


def differences(earlier: dict[str, Any], current: dict[str, Any]) -> list[str]:
    if earlier["command"] != current["command"]:
        return [f"its command, {earlier['command']}"]
    settings, inputs = (
        [key for key in earlier[part] | current[part] if earlier[part].get(key) != current[part].get(key)]
        for part in ("settings", "inputs")
    )
    flags = [flag_of(name) for name in settings if name not in INCIDENTAL_SETTINGS]
    version = earlier["versions"]["kinlocus"]
    return flags or inputs or ([] if version == VERSION else [f"its version of kinlocus, {version}"])


def run_key(description: dict[str, Any]) -> str:
    """Equal for attempts whose parts can be mixed. Another device rounds differently, so its parts cannot."""
    kept = {key: value for key, value in description["settings"].items() if key not in INCIDENTAL_SETTINGS}
    essence = [VERSION, description["command"], kept, description["settings"].get("device"), description["inputs"]]
    return hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:16]


def earlier_run(folder: Path, options: Any) -> dict[str, Any] | None:
    """The record in the folder, with only those of its files that are still there.

    Options that are newer than the record get their defaults.
    """
    defaults = {field.name: to_json(field.default) for field in fields(options) if field.default is not MISSING}
    found = [folder / name for name in (RECORD, LOG) if (folder / name).exists()]
    if not found:
        return None
    if (record := read_record(folder)) is None:
        raise InputError(
            f"{found[0]} is damaged, or was not written by this version of kinlocus. Move it or choose another --out."
        )
    inside = (name for name in record["files"] if (folder / name).resolve().is_relative_to(folder.resolve()))
    files = [name for name in inside if (folder / name).is_file()]
    return record | {"settings": defaults | record["settings"], "files": files}


def read_record(folder: Path) -> dict[str, Any] | None:
    """None if it is absent, damaged or in another format."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    match record:
        case {"command": str(), "status": str(), "settings": {}, "inputs": {}, "versions": {"kinlocus": str()}}:
            is_ours = (record.get("format"), record.get("format_version")) == (FORMAT, FORMAT_VERSION)
            if is_ours and isinstance(files := record.get("files"), list) and set(map(type, files)) <= {str}:
                return record
    return None


def check_tables(folder: Path, record: dict[str, Any]) -> None:
    """That a run's compressed tables are those that it wrote. The first release recorded no checksums."""
    for name, recorded in record.get("checksums", {}).items():
        if name.endswith(".tsv.gz") and fingerprint_content(folder / name) != recorded:
            raise InputError(f"{folder / name} is missing or has changed since its scan. Run that scan again.")
