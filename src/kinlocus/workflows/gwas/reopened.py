"""A finished scan, reopened: its settings and inputs, and rows chosen from its tables."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io import run_folder, run_record
from kinlocus.io.fingerprints import fingerprint_file, is_recorded, paths_in
from kinlocus.io.ssf.reading import read_results
from kinlocus.options.gwas import GwasOptions
from kinlocus.workflows.api.command import command
from kinlocus.workflows.gwas.result import GwasResult, TraitResult


@dataclass(frozen=True)
class FinishedScan:
    options: GwasOptions
    inputs: dict[str, Any]
    """The fingerprint of each file that it read."""
    tables: dict[str, Path | TraitResult]
    """Of each trait that has a result."""
    folder: Path | None

    def check_inputs(self, unneeded: list[Any]) -> list[Path]:
        """The files that are read again. `unneeded` are settings whose files are not."""
        skipped = {str(path.resolve()) for path in paths_in([self.options.extract, self.options.exclude, *unneeded])}
        skipped -= {str(path.resolve()) for path in paths_in([self.options.pheno, self.options.covar])}
        paths = [Path(name) for name in self.inputs if name.removesuffix(run_record.DESCRIPTION_ENDING) not in skipped]
        for path in paths:
            if not path.is_file():
                raise InputError(f"The scan read {path}, which is no longer there. Put it back, or run gwas again.")
            if fingerprint_file(path) != self.inputs[str(path)]:
                raise InputError(f"{path} has changed since the scan read it. Put the old one back, or run gwas again.")
        return paths

    def chosen(self, trait: str, p: float | None, ids: pl.Series | None) -> pl.DataFrame:
        where = pl.lit(True) if p is None else pl.col("log10_p_value") <= math.log10(p) + 1e-12
        where &= pl.lit(True) if ids is None else pl.col("id").is_in(ids.implode())
        table = self.tables[trait]
        return read_results(table, where=where) if isinstance(table, Path) else table.variants.filter(where)


def open_scan(scan: Path | GwasResult) -> FinishedScan:
    if not isinstance(scan, GwasResult):
        if not isinstance(scan, Path):
            raise InputError(f"mcmc needs the folder or the result of a gwas run, and got a {type(scan).__name__}.")
        return _open_folder(scan.parent if scan.name == "run.json" else scan)
    _require_scanned(vars(scan.options), "This run")
    if is_recorded(vars(scan.options)):
        raise InputError("The joined scans took data from memory. Pass the result of one of them instead.")
    if edited := scan._edited_since():
        raise InputError(f"What was given as `{edited[0]}` has changed since the scan read it. Run gwas again.")
    named = paths_in([getattr(scan.options, option.name) for option in fields(scan.options)])
    for path in (path for path in named if not path.is_absolute() and path != scan.options.out):
        if not any(name.startswith(str(path.resolve())) for name in scan.inputs):
            raise InputError(f"The scan read {path} from another working directory. Change back to it.")
    table = next(iter(scan.traits.values())).path
    return FinishedScan(_portable(scan.options), scan.inputs, dict(scan.traits), table and table.parent)


def read_scan_record(folder: Path) -> dict[str, Any]:
    """The run.json of a finished scan."""
    path = folder / run_record.RECORD
    if not path.is_file():
        raise InputError(f"{folder} holds no run.json. Name the --out folder of a gwas run.")
    record = run_record.read_record(folder)
    if record and record["command"] != "gwas":
        raise InputError(f"{folder} holds a run of {record['command']}. Name the --out folder of a gwas run.")
    damaged = InputError(f"{path} is damaged, or was not written by this version of kinlocus. Run gwas again.")
    if not record or not {"prior_sd"} <= record["settings"].keys() <= {option.name for option in fields(GwasOptions)}:
        raise damaged
    if record["status"] not in run_record.FINISHED:
        raise InputError(f"The scan in {folder} has not finished (status: {record['status']}). Let gwas finish first.")
    _require_scanned(record["settings"], f"The run in {folder}")
    if not record.get("traits") or not all({"skipped", "variants"} <= set(one) for one in record["traits"].values()):
        raise damaged
    return record


def recorded_options(settings: dict[str, Any]) -> GwasOptions:
    """Options that are newer than the record get their defaults."""
    settings = settings | {"prior_sd": float(settings["prior_sd"])}
    return _as_gwas_reads_them(**settings)


def _open_folder(folder: Path) -> FinishedScan:
    record = read_scan_record(folder)
    settings = record["settings"]
    for name in settings.keys() & {"extract", "exclude"}:
        settings[name] = settings[name] if isinstance(settings[name], str) else None
    if lost := [name for name, value in settings.items() if is_recorded(value)]:
        raise InputError(f"The scan in {folder} took `{lost[0]}` from memory. Pass its result to kinlocus.mcmc.")
    tables = {name: folder / f"{run_folder.safe_file_name(name)}.tsv.gz" for name in record["traits"]}
    if missing := [path for path in tables.values() if not path.is_file()]:
        raise InputError(f"The scan's table {missing[0]} is no longer there. Put it back, or run gwas again.")
    run_record.check_tables(folder, record)
    return FinishedScan(_portable(recorded_options(settings)), record["inputs"], dict(tables), folder)


def _require_scanned(settings: dict[str, Any], what: str) -> None:
    if settings.get("null_only"):
        raise InputError(f"{what} only fitted the null model (--null-only). Scan with gwas --null-fit, and name that.")


def _portable(options: GwasOptions) -> GwasOptions:
    """Where the scan ran says nothing about where it is followed up."""
    return replace(options, device="cpu", scheduler=None)


@command(GwasOptions)
def _as_gwas_reads_them(options: GwasOptions) -> GwasOptions:
    return options
