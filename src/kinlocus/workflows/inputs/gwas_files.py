"""The GWAS files of a command that takes many, from its options or from a manifest."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.library.manifest import Entry, read_manifest
from kinlocus.io.sumstats.reader import SumstatsFile, name_of, named_columns, open_sumstats
from kinlocus.io.sumstats.sample_sizes import StatedSize
from kinlocus.io.table_source import is_path, path_if_any
from kinlocus.io.tables import MISSING
from kinlocus.options.common import Names, as_names, as_paths, flag_of
from kinlocus.options.library import LibraryBuildOptions
from kinlocus.options.sumstats import GwasFilesOptions

Ranges = Mapping[str, tuple[float, float]]
"""For options with a number for each file: the ends of their range, which are not in it."""

_SIZE_OPTIONS, _SIZE_RANGE = ("n", "n_cases", "n_controls"), (0, 1e10)


@dataclass(frozen=True)
class GwasFile:
    name: str
    file: SumstatsFile | InputError
    """The error, if its header could not be understood."""
    size: StatedSize
    numbers: Mapping[str, float | None]

    def opened(self) -> SumstatsFile:
        if isinstance(self.file, InputError):
            raise self.file
        return self.file


def list_gwas(options: GwasFilesOptions | LibraryBuildOptions) -> list[Entry]:
    """From --sumstats or --manifest."""
    sources = as_paths(options.sumstats)
    if len(sources) == 1 and is_path(sources[0]) and not sources[0].exists():  # LDSC joins its files with commas
        parts = as_paths(str(sources[0]).split(","))
        sources = parts if all(part.is_file() for part in parts) else sources
    if bool(sources) == (options.manifest is not None):
        raise InputError("Name the summary statistics with either --sumstats or --manifest.")
    entries = [Entry("", path_if_any(source)) for source in sources] or read_manifest(options.manifest)
    defaults = [entry.trait or f"trait_{at + 1}" for at, entry in enumerate(entries)]
    names = name_files(sources or [None] * len(entries), options.sumstats_name, defaults, "--sumstats-name")
    return [replace(entry, trait=name) for entry, name in zip(entries, names, strict=True)]


def name_files(sources: list[Any], given: Names | None, defaults: list[str], flag: str) -> list[str]:
    """The names `given` with `flag`, else the files' own, else the `defaults`. They must differ."""
    names = as_names(given) or _distinct_names(sources, defaults)
    if len(names) != len(sources):
        raise InputError(f"{flag} has {len(names)} names for {len(sources)} files. Give one for each, in order.")
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two files are named {repeated!r}. Give each file once, or use {flag}.")
    return names


def require_columns(files: list[SumstatsFile], columns: Mapping[str, str]) -> None:
    """A column that is named for several files must be in one of them."""
    for column in columns.values():
        if files and not any(file.table.find(column) for file in files):
            files[0].table.require(column)


def open_gwas_files(options: GwasFilesOptions, ranges: Ranges | None = None) -> tuple[list[GwasFile], list[Path]]:
    """The files with their headers read, and their paths. An option in `ranges` may also be a manifest's column."""
    entries = list_gwas(options)
    numbers = {
        option: _per_file(option, limits, as_names(getattr(options, option)), entries)
        for option, limits in (ranges or {}).items()
    }
    shared, files = named_columns(options), []
    for at, (entry, size) in enumerate(zip(entries, _stated_sizes(options, entries), strict=True)):
        named = {**shared, **entry.columns} if len(entries) == 1 else entry.columns
        file: SumstatsFile | InputError
        try:
            file = open_sumstats(
                entry.source, named, if_present=shared, name=entry.trait, autosomes=options.autosome_num
            )
        except InputError as error:
            file = error
        files.append(GwasFile(entry.trait, file, size, {option: values[at] for option, values in numbers.items()}))
    require_columns([file.file for file in files if not isinstance(file.file, InputError)], shared)
    return files, [path for entry in entries for path in entry.files]


def _distinct_names(files: list[Any], defaults: list[str]) -> list[str]:
    """A name that several files share is extended by its folder's, or else by its endings."""
    names = [name_of(file, default) for file, default in zip(files, defaults, strict=True)]
    for extend in (lambda file, name: f"{file.resolve().parent.name}/{name}", lambda file, name: file.name):
        longer = [
            extend(file, name) if is_path(file) and names.count(name) > 1 else name
            for file, name in zip(files, names, strict=True)
        ]
        if len(set(longer)) == len(files):
            return longer
    return names


def _stated_sizes(options: GwasFilesOptions, entries: list[Entry]) -> list[StatedSize]:
    """An option with a value for each file beats the file and the manifest. One value for all only fills in."""
    words = {option: as_names(getattr(options, option)) for option in _SIZE_OPTIONS}
    given = [_given(option, _SIZE_RANGE, words[option], len(entries)) for option in _SIZE_OPTIONS]
    sizes = []
    for entry, (n, cases, controls) in zip(entries, zip(*given, strict=True), strict=True):
        listed = entry.size
        if (cases is None) != (controls is None) or (not listed.n and bool(listed.cases) != bool(listed.controls)):
            raise InputError(f"{entry.trait} has a number of cases or of controls, but not both. Give the other too.")
        if (n or cases) and len(words["n_cases" if cases else "n"]) == len(entries):
            sizes.append(StatedSize(n, cases, controls, replaces=True))
        else:
            sizes.append(StatedSize(listed.n or n, listed.cases or cases, listed.controls or controls))
    return sizes


def _per_file(option: str, limits: tuple[float, float], words: list[str], entries: list[Entry]) -> list[float | None]:
    given = _given(option, limits, words, len(entries))
    listed = [
        _number(entry.description.get(option), limits, f"The manifest's {option} of {entry.trait}") for entry in entries
    ]
    first, second = (given, listed) if len(words) == len(entries) else (listed, given)
    return [other if value is None else value for value, other in zip(first, second, strict=True)]


def _given(option: str, limits: tuple[float, float], words: list[str], files: int) -> list[float | None]:
    flag = flag_of(option)
    if len(words) not in (0, 1, files):
        raise InputError(
            f"{flag} is {', '.join(words)}, for {files} files. Give one value, or one for each file in order, "
            "with no thousands separators."
        )
    values = [_number(word, limits, flag) for word in words] or [None]
    return values * (files // len(values))


def _is_missing(word: Any) -> bool:
    return str(word).lower() in (*MISSING, "none")


def _number(word: Any, limits: tuple[float, float], where: str) -> float | None:
    if _is_missing(word):
        return None
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not limits[0] < value < limits[1]:
        raise InputError(f"{where} is {word}. Give a number above {limits[0]:g} and under {limits[1]:g}, or NA.")
    return value
