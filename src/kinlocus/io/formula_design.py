"""From a model's terms to the columns of its design, for one trait's rows."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from kinlocus.errors import InputError
from kinlocus.io.covariates import MOST_CATEGORIES, Covariate, independent_columns
from kinlocus.io.formula import Factor, Term

logger = logging.getLogger(__name__)

_MOST_COLUMNS = 2000


class Part(NamedTuple):
    """A factor's value, or whether it equals `category`."""

    name: str
    factor: Factor
    category: float | None


class Column(NamedTuple):
    term: str
    parts: tuple[Part, ...]

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts)

    @property
    def variables(self) -> set[str]:
        return {name for part in self.parts for name in part.factor.variables}


@dataclass(frozen=True)
class Design:
    variables: dict[str, Covariate]
    """By the names that the terms use, with a value for each row."""
    columns: list[Column]
    rows: int

    def matrix(self, held: Mapping[str, float] | None = None) -> np.ndarray:
        """[rows, columns], perhaps with some variables held at one value for everybody."""
        values = {name: covariate.values for name, covariate in self.variables.items()}
        values |= {name: np.full(self.rows, value) for name, value in (held or {}).items()}
        matrix = np.ones((len(self.columns), self.rows))
        for column, (_, parts) in zip(matrix, self.columns, strict=True):
            for _, factor, category in parts:
                value = factor.evaluate([values[name] for name in factor.variables])
                column *= value if category is None else value == category
        return np.ascontiguousarray(matrix.T)

    def basis(self, matrix: np.ndarray) -> np.ndarray:
        """B such that in `matrix @ B` each product or power is uncorrelated with the simpler terms of its variables.

        The priors go on those columns. On raw products they would depend on where a variable's zero lies, and would
        flatten the interaction of sex with year of birth.
        """
        basis, centred = np.eye(len(self.columns)), matrix - matrix.mean(axis=0)
        sizes, variables = np.linalg.norm(centred, axis=0), [column.variables for column in self.columns]
        for at, column in enumerate(self.columns):
            simpler = [
                other
                for other in range(at)
                if self.columns[other].term != column.term and variables[other] <= variables[at]
            ]
            if simpler:
                weights = np.linalg.lstsq(centred[:, simpler] / sizes[simpler], centred[:, at])[0]
                basis[simpler, at] = -weights / sizes[simpler]
        return basis


def build_design(terms: Sequence[Term], variables: dict[str, Covariate], rows: int, trait: str) -> Design:
    """Without an intercept, constant columns or redundant ones.

    A categorical factor gives a 0/1 column for each category but the first. As in R, it keeps the first too in an
    interaction whose other factors are not a term themselves.
    """
    terms = sorted(terms, key=lambda term: (len(term), any(factor.expression for factor in term)))
    factors = dict.fromkeys(factor for term in terms for factor in term)
    parts = {factor: _parts(factor, variables, trait) for factor in factors}
    present = {frozenset(), *map(frozenset, terms)}
    columns: list[Column] = []
    for term in terms:
        choices = [parts[factor][len(parts[factor]) > 1 and frozenset(term) - {factor} in present :] for factor in term]
        if len(columns) + math.prod(map(len, choices)) > _MOST_COLUMNS:
            raise InputError(f"{trait}: the covariates give over {_MOST_COLUMNS:,} columns. Use fewer interactions.")
        columns += [Column(":".join(factor.label for factor in term), chosen) for chosen in product(*choices)]

    matrix = Design(variables, columns, rows).matrix()
    varies = np.ptp(matrix, axis=0) > 1e-13 * np.abs(matrix).max(axis=0)
    for at in np.flatnonzero(~varies):
        name = columns[at].term if len(columns[at].parts) == 1 else columns[at].name
        logger.warning("%s: covariate %s is the same for everybody, and is dropped.", trait, name)
    columns = [column for column, kept in zip(columns, varies, strict=True) if kept]
    independent = independent_columns(matrix[:, varies], [column.name for column in columns], trait)
    return Design(variables, [columns[at] for at in independent], rows)


def _parts(factor: Factor, variables: dict[str, Covariate], trait: str) -> list[Part]:
    covariates = [variables[name] for name in factor.variables]
    if factor.expression is not None:
        if labelled := [covariate.name for covariate in covariates if covariate.categories is not None]:
            raise InputError(f"--formula: {factor.label} needs numbers, but {labelled[0]} is categorical.")
        values = factor.evaluate([covariate.values for covariate in covariates])
        if len(broken := np.flatnonzero(~np.isfinite(values))):
            where = " and ".join(f"{covariate.name} is {covariate.values[broken[0]]:g}" for covariate in covariates)
            raise InputError(f"--formula: {factor.label} has no finite value where {where}. Change the term.")
        return [Part(factor.label, factor, None)]

    covariate = covariates[0]
    if covariate.categories is None and not factor.as_categories:
        return [Part(covariate.name, factor, None)]
    present = np.unique(covariate.values)
    if len(present) > MOST_CATEGORIES:
        raise InputError(f"--formula: {covariate.name} has {len(present):,} values, too many to be categories.")
    if len(present) > 1:
        logger.info(
            "%s: covariate %s is categorical, with %d categories and %s as the reference.",
            *(trait, covariate.name, len(present), covariate.label(present[0])),
        )
    return [Part(f"{covariate.name}={covariate.label(value)}", factor, value) for value in present]


def with_names(term: Term, names: Mapping[str, str]) -> Term:
    """The term with its variables spelled as their tables spell them."""
    renamed = (replace(factor, variables=tuple(names.get(name, name) for name in factor.variables)) for factor in term)
    return tuple(factor if factor.expression else replace(factor, label=factor.variables[0]) for factor in renamed)
