"""Scores of the people of a cohort, each tested as a scan tests a variant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.people import open_people_file
from kinlocus.io.table_source import is_path
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.mixed.components import Component
from kinlocus.mixed.likelihood_curves import Variants
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.scan import Estimates, Scanner
from kinlocus.scores.significance import benjamini_hochberg
from kinlocus.workflows.fit.score_effects import CLEAR_Z, ScoreEffects
from kinlocus.workflows.model.cohort import FEWEST_PEOPLE
from kinlocus.workflows.model.study import require_scan_memory
from kinlocus.workflows.model.trait_data import TraitData

TESTED = "ok"
_PLINK2_COUNTS = {"ALLELE_CT", "NMISS_ALLELE_CT", "DENOM", "NAMED_ALLELE_DOSAGE_SUM"}


@dataclass(frozen=True)
class Scores:
    source: str
    names: list[str]
    people: np.ndarray
    """Those who have a row."""
    values: np.ndarray
    """[scores, everybody], NaN where missing."""


def score_table(source: Any) -> Any:
    """From the folder or the result of `score`, or a table."""
    if is_path(source):
        return Path(source) / "scores.tsv" if Path(source).is_dir() else source
    return source if hasattr(source, "columns") else getattr(source, "scores", source)


def read_scores(source: Any, names: list[str], people: pl.DataFrame, id_column: str | None) -> Scores:
    file = open_people_file(source, people, name="--scores", expected=names, id_column=id_column, stem="SCORE")
    columns = list(dict.fromkeys(map(file.file.require, names))) or _score_columns(file.data_columns)
    if not columns:
        raise InputError(f"{file.file.name} has no column beside its IDs. Give a table with a column for each score.")
    rows = file.read(columns, people)
    rows.check(people)
    values = np.array([rows.by_person(rows.table.numbers(column).to_numpy()) for column in columns])
    return Scores(rows.table.name, columns, rows.matches[rows.matches >= 0], values)


def _score_columns(columns: list[str]) -> list[str]:
    """plink writes phenotypes and allele counts beside its scores, and may give each as both a mean and a sum."""
    if {"CNT", "CNT2"} <= set(columns):
        return [name for name in columns if name in ("SCORE", "SCORESUM")]
    if _PLINK2_COUNTS.isdisjoint(columns):
        return columns
    means = [name for name in columns if name.endswith("_AVG")]
    return means or [name for name in columns if name.endswith("_SUM") and name not in _PLINK2_COUNTS]


def associate(trait: TraitData, components: list[Component], null: NullModel, scores: Scores) -> pl.DataFrame:
    """A row for each score. A missing value takes the score's mean, as a missing call does."""
    people, person, visits = np.unique(trait.people, return_inverse=True, return_counts=True)
    values = np.ma.masked_invalid(scores.values[:, people])
    known, sds = values.count(axis=1), values.std(axis=1).filled(0)
    varies = sds > 1e-12 * np.abs(values.filled(0)).max(axis=1)
    tested = np.flatnonzero(varies & (known >= FEWEST_PEOPLE))

    # In SDs, so that the prior is N(0, 1) per SD. They are lifted, since a negative dosage is a missing call.
    centred = values[tested] - np.ma.average(values[tested], axis=1, weights=visits)[:, None]
    standard = centred.filled(0) / sds[tested, None]
    lifts = -standard.min(axis=1)
    dosages = np.ascontiguousarray(standard + lifts[:, None], np.float32)
    found = np.full((len(Estimates._fields), len(sds)), np.nan)
    if len(tested):
        require_scan_memory(null)
        scanner = Scanner(null, PeopleSubset(person, len(people)))
        found[:, tested] = scanner.scan_scores(Variants(dosages, np.arange(len(tested)), lifts, np.ones(len(tested))))
    estimates = Estimates(*found)
    z, betas, errors = estimates.beta / estimates.standard_error, estimates.beta, estimates.standard_error
    effects = ScoreEffects(trait, components, null)
    for score, at in zip(standard, tested, strict=True):
        if abs(z[at]) > CLEAR_Z:
            betas[at], errors[at] = effects.of(score[person], z[at], betas[at], errors[at])

    causes = [known < FEWEST_PEOPLE, ~varies, np.isnan(estimates.log10_p_value)]
    return pl.DataFrame(
        {
            "trait": trait.name,
            "score": scores.names,
            "n": known,
            "beta": betas / np.where(varies, sds, np.nan),
            "standard_error": errors / np.where(varies, sds, np.nan),
            "beta_per_sd": betas,
            "standard_error_per_sd": errors,
            "z": z,
            "p_value": 10**estimates.log10_p_value,
            "q_value": np.nan,
            "status": np.select(causes, ["too few values", "constant", "collinear with the covariates"], TESTED),
            "score_sd": sds,
            **{name: values for name, values in estimates._asdict().items() if name.startswith("posterior")},
            "log10_bf": estimates.log10_bf,
            "neg_log10_p": np.abs(estimates.log10_p_value),
        }
    )


def with_fdr(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Every test of the run, strongest first, with q values over all scores and traits."""
    table = pl.concat(tables)
    logs = benjamini_hochberg(table["neg_log10_p"].to_numpy())
    table = table.with_columns(q_value=10**-logs, neg_log10_q_value=logs).fill_nan(None)
    return table.sort("neg_log10_p", descending=True, nulls_last=True, maintain_order=True)
