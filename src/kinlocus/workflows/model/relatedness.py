"""The kinship of an analysis: read from --grm, or built to suit the cohort."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.chromosomes import HUMAN_AUTOSOMES
from kinlocus.io.genotypes.source import GenotypeSource
from kinlocus.io.kinship.files import find_kinship
from kinlocus.io.people import examples
from kinlocus.io.table_source import is_path
from kinlocus.kernels.symmetric import submatrix
from kinlocus.options.common import as_list
from kinlocus.options.kinship import KinshipOptions
from kinlocus.relatedness.memory import MODEL_BYTES_PER_PAIR, require_dense_memory
from kinlocus.relatedness.repair import DUPLICATE, clip_eigenvalues, close_pairs
from kinlocus.workflows.kinship.building import (
    MOST_PEOPLE_FOR_DENSE,
    DiffuseRelatedness,
    KinshipVariants,
    build_sparse,
    sum_products,
)
from kinlocus.workflows.kinship.supplied import SuppliedKinship

logger = logging.getLogger(__name__)

_FEWEST_VARIANTS = 100
_MOST_PEOPLE_FOR_DENSE_AT_NEED = 5000
_LISTED_PAIRS = 100


@dataclass(frozen=True)
class Relatedness:
    people: np.ndarray
    """Ascending indices of the genotype file's people whom it covers."""
    facts: dict[str, Any]
    """For run.json. `description` and `loco` are sentences."""
    _matrix: Callable[[np.ndarray, str | None], Any] = field(repr=False)
    loco_chromosomes: tuple[str, ...] = ()
    """The chromosomes that can be left out. Empty if none can, and `facts["loco"]` says why."""
    components: tuple[list[str], np.ndarray] | None = None
    """Ancestry that was removed and so must be covariates: names, and a row for each person in the file."""
    on_grm_scale: bool = True
    """Whether heritability can be compared with that from a GRM."""
    others: tuple[Relatedness, ...] = ()
    """The further matrices of --grm. Each covers at least `people`."""
    built: dict[str, Any] | None = field(default=None, repr=False)
    """For a matrix that was built here, the plain arrays that `built_matrix` takes. A run stores them."""
    is_supplied_dense: bool = False

    @property
    def has_dense_matrix(self) -> bool:
        return "sparse" not in self.built if self.built else any(one.is_supplied_dense for one in (self, *self.others))

    def matrix(self, people: np.ndarray, without_chromosome: str | None = None) -> Any:
        """Kinship of these people of the file: float64, positive semi-definite to rounding, dense or csr_array.

        A chromosome that is not in `loco_chromosomes` has no part in the matrix or cannot be left out, and is ignored.
        """
        rows = np.searchsorted(self.people, people)
        if not np.array_equal(self.people[np.minimum(rows, len(self.people) - 1)], people):
            raise ValueError("The kinship matrix does not cover all these people.")
        return self._matrix(rows, without_chromosome if without_chromosome in self.loco_chromosomes else None)


def built_matrix(built: dict[str, Any], rows: np.ndarray, without: str | None) -> Any:
    """Some rows and columns of `Relatedness.built`, perhaps without one of its chromosomes."""
    if "sparse" in built:
        return clip_eigenvalues(built["sparse"][rows][:, rows])[0]
    left_out, variants = (0.0, 0) if without is None else built["chromosomes"][without]
    matrix = submatrix(built["total"] - left_out, rows)
    matrix /= built["variants"] - variants
    return matrix


def kinship_inputs(options: KinshipOptions) -> list[Path]:
    """The files that --grm stands for."""
    return [path for grm in as_list(options.grm) if is_path(grm) for path in find_kinship(str(grm)).paths()]


def resolve_kinship(
    options: KinshipOptions,
    source: GenotypeSource | pl.DataFrame,
    people: np.ndarray,
    threads: int,
    seed: int,
    *,
    needed: np.ndarray | None = None,
    device: str = "cpu",
) -> Relatedness | None:
    """None under --no-kinship. Without genotypes `source` is the table of people, and only --grm gives kinship.

    `people` are those left by --keep and --remove, and define a matrix that is built here. `needed` are those of them
    whom an analysis may use. It saves work and changes no entry, so a batch of traits equals separate runs.
    """
    matrices = as_list(options.grm)
    for flag, value in (("--grm-scale", options.grm_scale), ("--grm-ids", options.grm_ids)):
        if not matrices and value is not None:
            raise InputError(f"{flag} describes --grm, which is not given. Leave it out.")
    if options.no_kinship and matrices:
        raise InputError("Both --grm and --no-kinship are given. Choose one.")
    everybody = source if isinstance(source, pl.DataFrame) else source.people
    if options.no_kinship or (source is everybody and not matrices):
        logger.info("No kinship: everybody is treated as unrelated.")
        return None
    people = np.unique(people)
    needed = people if needed is None else np.intersect1d(people, needed)
    if not len(needed):
        raise InputError("Nobody is in all of the files and left by --keep and --remove. Check the IDs.")
    if matrices or isinstance(source, pl.DataFrame):
        relatedness, unrepaired = _all_supplied(options, everybody, needed, has_order=source is not everybody)
    elif len(people) <= MOST_PEOPLE_FOR_DENSE:
        relatedness, unrepaired = _dense(options, source, people, threads, device)
    else:
        try:
            relatedness, unrepaired = _sparse(source, people, needed, threads, seed, device)
        except DiffuseRelatedness:
            logger.info("Everybody is somewhat related in these variants, so kinship is dense and not sparse.")
            relatedness, unrepaired = _dense(options, source, people, threads, device)
    logger.info("Kinship: %s %s", relatedness.facts["description"], relatedness.facts["loco"] * options.loco)
    relatedness.facts.update(
        people=len(relatedness.people),
        loco_chromosomes=list(relatedness.loco_chromosomes),
        on_grm_scale=relatedness.on_grm_scale,
        **report_duplicates(unrepaired, everybody["iid"][relatedness.people]),
    )
    return relatedness


def report_duplicates(matrix: Any, ids: pl.Series) -> dict[str, Any]:
    rows, columns, _ = close_pairs(matrix, DUPLICATE)
    pairs = list(zip(ids[columns[:_LISTED_PAIRS]], ids[rows[:_LISTED_PAIRS]], strict=True))
    if pairs:
        logger.warning(
            "%d pairs are identical twins or one person sampled twice (%s). Twins need nothing; leave a second sample "
            "out with --remove.",
            *(len(rows), examples([" and ".join(pair) for pair in pairs], 10)),
        )
    return {"duplicate_pair_count": len(rows), "duplicate_pairs": [list(pair) for pair in pairs]}


def _components(scores: np.ndarray, people: np.ndarray, people_in_file: int) -> tuple[list[str], np.ndarray] | None:
    if not scores.shape[1]:
        return None
    matrix = np.full((people_in_file, scores.shape[1]), np.nan)
    matrix[people] = scores
    return [f"ancestry_PC{number + 1}" for number in range(scores.shape[1])], matrix


def _all_supplied(
    options: KinshipOptions, everybody: pl.DataFrame, needed: np.ndarray, *, has_order: bool
) -> tuple[Relatedness, Any]:
    """The first matrix, for the people who are in all of them."""
    matrices: list[SuppliedKinship] = []
    for grm in reversed(as_list(options.grm)):
        matrices.insert(0, SuppliedKinship(grm, options, everybody, needed, has_order=has_order))
        needed = matrices[0].people
    first, *others = (_supplied(matrix, everybody.height) for matrix in matrices)
    removed = [one.components for one in (first, *others) if one.components]
    if len(removed) > 1:
        names = [f"{name}_{number + 1}" for number, (some, _) in enumerate(removed) for name in some]
        removed = [(names, np.hstack([scores for _, scores in removed]))]
    first.facts["description"] = " ".join(one.facts["description"] for one in (first, *others))
    first.facts["matrices"] = len(matrices)
    relatedness = replace(
        first,
        components=removed[0] if removed else None,
        on_grm_scale=all(one.on_grm_scale for one in (first, *others)),
        others=tuple(others),
    )
    return relatedness, matrices[0].scale.apply(matrices[0].matrix)


def _supplied(supplied: SuppliedKinship, people_in_file: int) -> Relatedness:
    components = _components(supplied.scores, supplied.people, people_in_file)
    added = f" Its {len(components[0])} components of ancestry are covariates." if components else ""
    facts = {
        "source": supplied.name,
        "scale": supplied.scale.name,
        "description": f"{supplied.name} holds {supplied.scale.description}.{added}",
        "loco": "The tested chromosome cannot be left out of a supplied matrix.",
    }
    return Relatedness(
        supplied.people,
        facts,
        lambda rows, _: supplied.repaired(rows),
        components=components,
        on_grm_scale=supplied.scale.comparable,
        is_supplied_dense=isinstance(supplied.matrix, np.ndarray),
    )


def _dense(
    options: KinshipOptions, source: GenotypeSource, people: np.ndarray, threads: int, device: str
) -> tuple[Relatedness, Any]:
    variants = KinshipVariants(source, people, device=device)
    require_dense_memory(len(people), "Kinship", MODEL_BYTES_PER_PAIR + 4 * HUMAN_AUTOSOMES * options.loco)
    sums = sum_products(variants, threads, by_chromosome=options.loco)
    count = sum(products.variants for products in sums.values())
    variants.check_count(count, _FEWEST_VARIANTS)
    total = np.zeros((len(people), len(people)))
    for products in sums.values():
        total += products.total
    sums.pop("", None)
    largest = max((products.variants for products in sums.values()), default=count)
    if not options.loco:
        loco = "The tested chromosome is not left out, as asked."
    elif count - largest < max(_FEWEST_VARIANTS, count // 5):
        loco = "The tested chromosome cannot be left out, since too few variants lie on other autosomes."
        logger.warning("%s That costs power. For one chromosome's file, build --grm from the whole genome.", loco)
        sums = {}
    else:
        loco = f"Each of its {len(sums)} chromosomes is left out in turn."

    chromosomes = {name: (products.total, products.variants) for name, products in sums.items()}
    built = {"total": total, "variants": count, "chromosomes": chromosomes}
    description = f"a dense GRM of {len(people):,} people, built from {count:,} variants."
    facts = {"source": "built", "method": "grm", "variants": count, "description": description, "loco": loco}
    return Relatedness(people, facts, partial(built_matrix, built), tuple(sums), built=built), total


def _sparse(
    source: GenotypeSource, people: np.ndarray, needed: np.ndarray, threads: int, seed: int, device: str
) -> tuple[Relatedness, Any]:
    could_be_dense = len(people) <= _MOST_PEOPLE_FOR_DENSE_AT_NEED
    variants = KinshipVariants(source, people, device=device)
    built = build_sparse(variants, needed, threads, seed, dense_is_possible=could_be_dense)
    loco = "The tested chromosome is not left out of a sparse matrix, which holds only close relatives."
    if len(needed) <= MOST_PEOPLE_FOR_DENSE:
        loco += f" To get a dense one, name the {len(needed):,} people of the analysis with --keep."
    description = (
        f"a sparse GRM built from {built.facts['variants']:,} variants, with {built.facts['components']} components "
        "of ancestry removed and added as covariates."
    )
    relatedness = Relatedness(
        needed,
        {"source": "built", "method": "sparse", **built.facts, "description": description, "loco": loco},
        partial(built_matrix, {"sparse": built.matrix}),
        components=_components(built.scores, needed, source.people.height),
        built={"sparse": built.matrix},
    )
    return relatedness, built.matrix
