"""Whether some scans are the parts of one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.archive import DamagedArchive
from kinlocus.io.chromosomes import parse_chromosomes
from kinlocus.io.people import examples
from kinlocus.io.run_folder import SUMMARY_FILE
from kinlocus.io.run_record import INCIDENTAL_SETTINGS, check_tables
from kinlocus.options.common import flag_of
from kinlocus.options.genotypes import GENOTYPE_FILES
from kinlocus.workflows.gwas.finish import Summary
from kinlocus.workflows.gwas.reopened import read_scan_record

_OWN_SETTINGS = (
    *INCIDENTAL_SETTINGS,
    *GENOTYPE_FILES,
    "genotypes",
    "sample",
    "chr",
    "prior_curve",
    "parquet",
    "save_null",
)
# The fits themselves are compared, so it does not matter where they came from.
_FIT_SETTINGS = ("null_fit", "grm", "grm_ids", "grm_scale", "no_kinship", "loco")


@dataclass(frozen=True)
class ScanPart:
    folder: Path
    record: dict[str, Any]
    summary: Summary

    @property
    def settings(self) -> dict[str, Any]:
        return self.record["settings"]

    @property
    def version(self) -> str:
        """Of the kinlocus that scanned it."""
        return self.record.get("scanned_by") or self.record["versions"]["kinlocus"]

    @property
    def chromosomes(self) -> dict[str, list[str]]:
        return self.summary.study.chromosomes


def open_part(folder: Path) -> ScanPart:
    record = read_scan_record(folder)
    if "checksums" not in record:
        version = record["versions"]["kinlocus"]
        raise InputError(f"The scan in {folder} is from kinlocus {version}, which had no job arrays. Run it again.")
    check_tables(folder, record)
    try:
        return ScanPart(folder, record, Summary.read(folder))
    except FileNotFoundError, DamagedArchive:
        raise InputError(f"{folder / SUMMARY_FILE} is missing or damaged. Run that scan again.") from None


def check_alike(parts: list[ScanPart]) -> None:
    first, inputs = parts[0], dict[str, tuple[ScanPart, Any]]()
    for part in parts:
        pair = f"{first.folder} and {part.folder}"
        if part.version != first.version:
            raise InputError(
                f"{pair} are from kinlocus {first.version} and {part.version}, whose results differ slightly. Run the "
                "older parts again."
            )
        traits, others = ({*one.summary.traits, *one.summary.failures} for one in (first, part))
        if traits != others:
            raise InputError(f"{pair} differ in the trait {min(traits ^ others)}. Join scans of the same traits.")
        for name, facts in part.summary.traits.items():
            origin = next(one for one in parts if name in one.summary.traits)
            if facts.fit != origin.summary.traits[name].fit:
                raise InputError(
                    f"{origin.folder} and {part.folder} have different null fits of {name}. Fit once with "
                    "--null-only, and give every scan that folder with --null-fit."
                )
        for name in part.settings.keys() - {*_OWN_SETTINGS, *_FIT_SETTINGS}:
            if part.settings[name] != first.settings.get(name):
                flag = flag_of(name)
                raise InputError(f"{pair} differ in {flag}. The parts of a scan may differ only in their variants.")
        for path, fingerprint in part.record["inputs"].items():
            reader, earlier = inputs.setdefault(path, (part, fingerprint))
            if earlier != fingerprint:
                raise InputError(f"{path} changed between the scans in {reader.folder} and {part.folder}. Redo one.")


def check_cover(parts: list[ScanPart], wanted: Any) -> None:
    """Each chromosome must be in exactly one part."""
    covered: dict[str, ScanPart] = {}
    for part in parts:
        for name in part.chromosomes["scanned"]:
            if (other := covered.setdefault(name, part)) is not part:
                raise InputError(f"Chromosome {name} is in both {other.folder} and {part.folder}. Give only one.")
    autosomes = parts[0].settings["autosome_num"]
    if wanted is not None:
        expected = set(parse_chromosomes(wanted, autosomes))
        if extra := sorted(covered.keys() - expected):
            raise InputError(f"{covered[extra[0]].folder} has chromosome {extra[0]}, which --chr leaves out.")
    else:
        expected = {name for part in parts for key in ("of_genotypes", "of_fit") for name in part.chromosomes[key]}
        # Files of one chromosome each do not tell how many there are.
        if all(len(part.chromosomes[key]) <= 1 for part in parts for key in ("of_genotypes", "of_fit")):
            expected |= set(map(str, range(1, autosomes + 1)))
    # A job's --extract may leave nothing of a chromosome that it looked at.
    for part in parts:
        held, chosen = set(part.chromosomes["of_genotypes"]), part.settings["chr"]
        expected -= held if chosen is None else held & set(parse_chromosomes(chosen, autosomes))
    if missing := sorted(expected, key=lambda name: (len(name), name)):
        raise InputError(
            f"No part has chromosome {examples(missing, 30)}. Add the missing scans, or name the chromosomes that "
            "you want with --chr."
        )
