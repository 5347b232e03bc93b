"""The null fits of a scan, which with a range of variants decide its rows."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import FitError, InputError
from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.run_folder import safe_file_name
from kinlocus.mixed.components import Component
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.null_arrays import from_arrays, to_arrays
from kinlocus.mixed.null_summary import summarise_null
from kinlocus.parallel import ordered_map
from kinlocus.progress import track
from kinlocus.workflows.model.parameters import (
    heritability_text,
    parameter_table,
    warn_of_components,
    warn_of_residuals,
)
from kinlocus.workflows.model.relatedness import Relatedness
from kinlocus.workflows.model.study import (
    Failures,
    Study,
    algebra_threads,
    fit_trait,
    fitting_threads,
    require_memory_for_traits,
    require_scan_memory,
    require_survivor,
    variance_components,
)
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TraitFit:
    null: NullModel
    people: np.ndarray
    """For each row of the model's input, the person in the genotype file."""
    kinship_rows: np.ndarray | None
    """The distinct people's rows in the built kinship, if chromosomes are left out of it."""
    parameters: pl.DataFrame

    @property
    def identity(self) -> str:
        """The same for scans whose rows belong in one table."""
        numbers = (self.null.data.response, self.null.fit.residual, np.array(self.kinship_rows is None))
        return hashlib.sha256(b"".join(array.tobytes() for array in numbers)).hexdigest()[:16]

    def content(self) -> dict[str, Any]:
        return vars(self) | {"null": to_arrays(self.null)}

    @staticmethod
    def of(content: dict[str, Any]) -> TraitFit:
        return TraitFit(from_arrays(content["null"]), content["people"], content["kinship_rows"], content["parameters"])


class FittedTrait(NamedTuple):
    trait: TraitData
    fit: TraitFit


def checkpoint_of(trait: str) -> str:
    return f"fit-{safe_file_name(trait)}"


def fit_traits(
    saved: Checkpoints,
    study: Study,
    names: list[str],
    check: Callable[[TraitData], None],
    threads: int,
    failures: Failures,
) -> list[FittedTrait]:
    require_memory_for_traits(study, names)
    cohort, fitted, at_once = study.cohort, [], fitting_threads(study, threads)

    def fit_one(name: str) -> FittedTrait | InputError | FitError:
        try:
            trait = cohort.analysis(name)
            check(trait)
            compute = partial(_fit, trait, study.relatedness, at_once // len(names))
            fit = saved.remember(checkpoint_of(name), f"{name}: the null fit", compute, TraitFit.content, TraitFit.of)
        except (InputError, FitError) as error:
            return error
        logger.info("%s: heritability %s.", name, heritability_text(fit.parameters))
        return FittedTrait(trait, fit)

    with algebra_threads(cohort, threads if at_once == 1 else 1), track("Fitting null models", len(names)) as advance:
        outcomes = ordered_map(fit_one, names, at_once) if min(at_once, len(names)) > 1 else map(fit_one, names)
        for name, outcome in zip(names, outcomes, strict=True):
            if isinstance(outcome, FittedTrait):
                fitted.append(outcome)
            else:
                failures[name] = outcome
            advance(1)
    require_survivor(len(fitted), failures)
    return fitted


def _kinship_rows(trait: TraitData, relatedness: Relatedness | None, components: list[Component]) -> np.ndarray | None:
    if relatedness and relatedness.loco_chromosomes and any(one.matrix is not None for one in components):
        return np.searchsorted(relatedness.people, np.unique(trait.people))
    return None


def _fit(trait: TraitData, relatedness: Relatedness | None, threads: int) -> TraitFit:
    components = variance_components(trait, relatedness)
    null = fit_trait(trait, components, threads)
    require_scan_memory(null)
    warn_of_components(trait, null, relatedness)
    warn_of_residuals(trait, null)
    parameters = parameter_table(trait, summarise_null(null, trait.basis), components, relatedness)
    return TraitFit(null, trait.people, _kinship_rows(trait, relatedness, components), parameters)
