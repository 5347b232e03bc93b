"""A null fit on disk, which later scans use in place of their own.

One file has the study: the people's IDs and their kinship. One for each trait has its data and its fit.
"""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import FitError, InputError
from kinlocus.io.archive import DamagedArchive, read_archive, write_archive
from kinlocus.io.fingerprints import fingerprint_content, to_json
from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.people import examples
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.common import as_path, flag_of
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.kinship import KinshipOptions
from kinlocus.parallel import ordered_map
from kinlocus.workflows.gwas.fit import FittedTrait, TraitFit
from kinlocus.workflows.model.cohort import Cohort
from kinlocus.workflows.model.relatedness import Relatedness, built_matrix, kinship_inputs
from kinlocus.workflows.model.study import Failures, Study, require_survivor
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "kinlocus-null-fit", 1
STUDY_FILE = "study.fit"
_ROUNDING = 1e-9


def save_fit(
    run: RunFolder,
    options: GwasOptions,
    source: GenotypeSource,
    study: Study,
    fitted: list[FittedTrait],
    failures: Failures,
    threads: int,
) -> None:
    relatedness, kinship = study.relatedness, None
    if relatedness:
        kinship = {
            "facts": relatedness.facts,
            "people": relatedness.people,
            "on_grm_scale": relatedness.on_grm_scale,
            "matrices": 1 + len(relatedness.others),
            "held_by": {_key_of(trait.people): trait.name for trait, _ in fitted},
            "lacks": np.setdiff1d(study.cohort.selected, relatedness.people),
            "ancestry": relatedness.components,
            "by_chromosome": relatedness.built if relatedness.loco_chromosomes else None,
        }
    for trait, fit in fitted:
        matrices = (
            [one.matrix(np.unique(trait.people)) for one in (relatedness, *relatedness.others)] if relatedness else []
        )
        _write(run, _file_of(trait.name), {"data": _data_of(trait), "kinship": matrices, "fit": fit.content()})
    content = {
        "people": source.people.select("fid", "iid").to_dict(as_series=False),
        "chromosomes": _chromosomes(source, threads),
        "kinship": kinship,
        "kinship_settings": _kinship_settings(options),
        "traits": {trait.name: fit.identity for trait, fit in fitted},
        "failures": {name: str(error) for name, error in failures.items()},
        "warnings": list(run.warnings),
    }
    _write(run, STUDY_FILE, content)
    logger.info("The null fit is saved in %s. Its .fit files hold people's data: guard them like genotypes.", run.path)


def _write(run: RunFolder, name: str, content: dict[str, Any]) -> None:
    with run.write(name) as path:
        write_archive(path, {"format": FORMAT, "format_version": FORMAT_VERSION, **content}, private=True)


class SavedFit:
    """The people may come in another order than they did for the fit, and the genotypes may hold others too."""

    def __init__(self, options: GwasOptions, people: pl.DataFrame) -> None:
        given = as_path(options.null_fit)
        self._folder = given.parent if given.name == STUDY_FILE else given
        self._study, self._ids = self._read(STUDY_FILE), people["iid"]
        self._names = pl.DataFrame(self._study["people"], {"fid": pl.String, "iid": pl.String})
        self._in_fit = _places(people, self._names)
        theirs, defaults = self._study["kinship_settings"], _kinship_settings(KinshipOptions())
        for name, value in _kinship_settings(options).items():
            if value not in (defaults[name], theirs[name]):
                raise InputError(
                    f"The null fit in {self._folder} has another kinship than {flag_of(name)} asks for. "
                    "Leave the kinship options out, since the fit holds its own, or fit it again."
                )

    @property
    def paths(self) -> list[Path]:
        return [self._folder / name for name in (STUDY_FILE, *map(_file_of, self._study["traits"]))]

    @property
    def chromosomes(self) -> list[str]:
        """Those of the genotypes that it was fitted with."""
        return self._study["chromosomes"]

    @property
    def warnings(self) -> list[str]:
        """Those of the run that made it."""
        return self._study["warnings"]

    def kinship(self, *_: Any, **__: Any) -> Relatedness | None:
        """For `load_study`. It gives the matrices of the traits' people.

        It claims to cover people whom the fit never saw, so that they are refused and not quietly dropped.
        """
        if (kinship := self._study["kinship"]) is None:
            return None
        ancestry = kinship["ancestry"] and (kinship["ancestry"][0], np.nan_to_num(kinship["ancestry"][1][self._in_fit]))
        people = np.flatnonzero(~np.isin(self._in_fit, kinship["lacks"]))
        built = kinship["by_chromosome"]
        chromosomes = tuple(built["chromosomes"]) if built else ()

        def matrix(number: int, rows: np.ndarray, without: str | None) -> Any:
            theirs = self._in_fit[people[rows]]
            if without is not None:
                return built_matrix(built, np.searchsorted(kinship["people"], theirs), without)
            order = np.argsort(np.argsort(theirs))
            return self._read(_file_of(kinship["held_by"][_key_of(theirs)]))["kinship"][number][order][:, order]

        first, *others = (
            Relatedness(people, kinship["facts"], partial(matrix, at)) for at in range(kinship["matrices"])
        )
        return replace(
            first,
            loco_chromosomes=chromosomes,
            components=ancestry,
            on_grm_scale=kinship["on_grm_scale"],
            others=tuple(others),
            built=built,
        )

    def fits(
        self, cohort: Cohort, names: list[str], check: Callable[[TraitData], None], failures: Failures
    ) -> list[FittedTrait]:
        """In place of `fit_traits`. A trait that differs from the fit's stops the run."""
        fitted = []
        for name in names:
            try:
                trait = cohort.analysis(name)
                check(trait)
                if name in self._study["failures"]:
                    raise FitError(self._study["failures"][name])
            except (InputError, FitError) as error:
                failures[name] = error
                continue
            content, order = self._matching(trait)
            fitted.append(FittedTrait(trait, replace(TraitFit.of(content["fit"]), people=trait.people[order])))
            if fitted[-1].fit.identity != self._study["traits"][name]:
                raise InputError(f"{self._folder / _file_of(name)} is from another null fit than {STUDY_FILE}.")
        require_survivor(len(fitted), failures)
        logger.info("The null fit is that of %s.", self._folder)
        return fitted

    def _matching(self, trait: TraitData) -> tuple[dict[str, Any], np.ndarray]:
        """The trait's file, and which of the trait's rows each row of the fit is."""
        if trait.name not in self._study["traits"]:
            known = examples(list(self._study["traits"]))
            raise InputError(f"The null fit in {self._folder} is for {known}, not {trait.name}. Use --pheno-name.")
        content, people = self._read(_file_of(trait.name)), self._in_fit[trait.people]
        order = np.argsort(people, kind="stable")
        if difference := self._other_people(trait, people, content["fit"]["people"]) or _other_data(
            _data_of(trait, order), content["data"]
        ):
            raise InputError(
                f"The null fit of {trait.name} in {self._folder} is for other {difference}. Give the options and "
                "files that it was made with, or fit it again."
            )
        return content, order

    def _other_people(self, trait: TraitData, ours: np.ndarray, theirs: np.ndarray) -> str | None:
        only = {
            "only here": self._ids[np.unique(trait.people[~np.isin(ours, theirs)])],
            "only in the fit": self._names["iid"][np.setdiff1d(theirs, ours)],
        }
        if found := [f"{len(ids):,} are {where} ({examples(ids)})" for where, ids in only.items() if len(ids)]:
            return f"people: {' and '.join(found)}"
        return None if np.array_equal(np.sort(ours), theirs) else "visits"

    def _read(self, name: str) -> dict[str, Any]:
        path = self._folder / name
        try:
            content = read_archive(path)
        except FileNotFoundError, NotADirectoryError:
            raise InputError(
                f"--null-fit: {path} is not there. Name the folder of a gwas run with --null-only or --save-null."
            ) from None
        except DamagedArchive:
            raise InputError(f"--null-fit: {path} is damaged or cut short. Copy it or fit it again.") from None
        if not isinstance(content, dict) or (content.get("format"), content.get("format_version")) != (
            FORMAT,
            FORMAT_VERSION,
        ):
            raise InputError(f"--null-fit: {path} is no null fit of format {FORMAT_VERSION}. Fit it again.")
        return content


def _file_of(trait: str) -> str:
    return f"{safe_file_name(trait)}.null.fit"


def _key_of(people: np.ndarray) -> str:
    return hashlib.sha256(np.unique(people).astype(np.int64).tobytes()).hexdigest()[:16]


def _data_of(trait: TraitData, order: Any = slice(None)) -> dict[str, Any]:
    return {
        "type": trait.kind,
        "levels": trait.levels,
        "values": trait.values[order],
        "covariate_names": trait.covariate_names,
        "covariates": trait.covariates[order],
        "groups": {name: _first_rows(levels[order]) for name, levels in trait.groups.items()},
    }


def _first_rows(levels: np.ndarray) -> np.ndarray:
    """Each row's group by its first row, which does not depend on how the groups were numbered."""
    _, first, group = np.unique(levels, return_index=True, return_inverse=True)
    return first[group]


def _other_data(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    def differ(name: str) -> np.ndarray:
        return (np.abs(ours[name] - theirs[name]) > _ROUNDING * theirs[name].std(axis=0)).any(axis=0)

    def listed(names: Any) -> str:
        return ", ".join(names) or "none"

    if (ours["type"], ours["levels"]) != (theirs["type"], theirs["levels"]) or differ("values"):
        return "values or levels of the trait"
    if ours["covariate_names"] != theirs["covariate_names"]:
        return f"covariates: it has {listed(theirs['covariate_names'])}, and here are {listed(ours['covariate_names'])}"
    if (changed := differ("covariates")).any():
        return f"values of the covariate {ours['covariate_names'][changed.argmax()]}"
    groups = ours["groups"], theirs["groups"]
    if list(groups[0]) != list(groups[1]) or not all(
        map(np.array_equal, *(one.values() for one in groups), strict=True)
    ):
        return f"random intercepts: it has {listed(groups[1])}"
    return None


def _places(people: pl.DataFrame, known: pl.DataFrame) -> np.ndarray:
    """Each person's row in `known`, or -1. VCF and BGEN have no family IDs, so those count only where needed."""
    if not people["iid"].is_in(known["iid"].implode()).any():  # plink joins the two IDs when it writes those formats
        both = pl.coalesce(pl.concat_str("fid", "iid", separator="_"), "iid")
        if people.select(both.is_in(known["iid"].implode()).any()).item():
            people = people.with_columns(iid=both)
        else:
            known = known.with_columns(iid=both)
    keys = ["iid"] if people["iid"].is_unique().all() and known["iid"].is_unique().all() else ["fid", "iid"]
    joined = people.select(keys).join(known.with_row_index(), keys, "left", nulls_equal=True, maintain_order="left")
    return joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def _kinship_settings(options: KinshipOptions) -> dict[str, Any]:
    """Files count by their content, wherever they lie."""
    settings = {field.name: to_json(getattr(options, field.name)) for field in fields(KinshipOptions)}
    if paths := kinship_inputs(options):
        settings["grm"] = [fingerprint_content(path) for path in paths]
    if isinstance(options.grm_ids, Path):
        settings["grm_ids"] = fingerprint_content(options.grm_ids)
    return settings


def _chromosomes(source: GenotypeSource, threads: int) -> list[str]:
    found: set[str] = set()

    def note(variants: pl.DataFrame) -> np.ndarray:
        found.update(variants["chromosome"].unique().to_list())
        return np.zeros(variants.height, bool)

    for _ in ordered_map(lambda part: part.load(), source.parts(part_size(source), note), threads):
        pass
    return sorted(found)
