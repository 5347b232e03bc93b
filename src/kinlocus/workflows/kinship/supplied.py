"""A supplied kinship matrix: matched to the people, checked, and brought to the model's scale."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.kinship.files import find_kinship, read_kinship
from kinlocus.io.kinship.stored import StoredKinship, default_labels
from kinlocus.io.people import check_matches, examples, match_people, open_people_file
from kinlocus.io.table_source import as_text, is_path
from kinlocus.options.kinship import KinshipOptions
from kinlocus.relatedness.memory import MODEL_BYTES_PER_PAIR, require_dense_memory
from kinlocus.relatedness.repair import Damage, clip_eigenvalues, close_pairs
from kinlocus.relatedness.scale import recognise_scale

logger = logging.getLogger(__name__)

_IMPOSSIBLE_CORRELATION = 1.2
_LOWEST_EIGENVALUE, _LARGEST_NEGATIVE_SHARE = -0.3, 0.1
_LARGE_BLOCK = 1000


class SuppliedKinship:
    """`matrix` is as stored, and has a row for each of `people`: those who are needed and in it."""

    def __init__(
        self, source: Any, options: KinshipOptions, genotyped: pl.DataFrame, needed: np.ndarray, *, has_order: bool
    ) -> None:
        """`has_order` is whether a matrix without IDs may be taken to follow `genotyped`."""
        stored = read_kinship(source, options.grm_scale)
        self.name = stored.name
        if options.grm_ids is not None:
            stored = _with_stated_ids(stored, options.grm_ids, genotyped)
        elif stored.ids is not None and default_labels(stored.ids["iid"]):
            stored = _without_placeholders(stored, stored.ids["iid"], genotyped["iid"])
        row_of = _rows_of_people(stored, genotyped, has_order)
        scores = _removed_components(source, genotyped)
        self.people = needed if stored.lists_only_relatives else needed[row_of[needed] >= 0]
        if not len(self.people):
            raise InputError(f"{self.name} holds none of the people who have phenotypes. Check the IDs.")
        self.scores, self._ids = scores[self.people], genotyped["iid"][self.people]

        diagonal = stored.matrix.diagonal() if stored.matrix.shape[0] else np.ones(1)
        sample = stored.off_diagonal_sample() if stored.matrix.shape[0] else np.zeros(1)
        self.scale = recognise_scale(self.name, diagonal[np.isfinite(diagonal)], sample, stored.scale)
        self._thresholded = stored.is_sparse or np.sum(sample == 0) > 0.05 * sample.size
        mostly_zero = np.sum(sample == 0) > 0.9 * sample.size
        if not stored.is_sparse:
            require_dense_memory(len(self.people), self.name, 16 if mostly_zero else MODEL_BYTES_PER_PAIR)
        self.matrix = self._take(stored, row_of[self.people], as_sparse=mostly_zero and self.scale.name != "ibs")
        self._check_entries()
        self._said: set[str] = set()

    def _take(self, stored: StoredKinship, rows: np.ndarray, *, as_sparse: bool) -> Any:
        listed = rows >= 0
        if listed.all() and not as_sparse:
            return stored.take(rows)
        from scipy import sparse

        part, places = sparse.coo_array(stored.take(rows[listed])), np.flatnonzero(listed)
        spread = sparse.csr_array((part.data, (places[part.row], places[part.col])), shape=(len(rows),) * 2)
        if not listed.all():
            logger.info("%s lists pairs only, so the %d people in none are unrelated.", self.name, np.sum(~listed))
        return sparse.csr_array(spread + sparse.diags_array(~listed / self.scale.factor))

    def _pair(self, row: int, column: int) -> str:
        one, other = self._ids[int(column)], self._ids[int(row)]
        return f"{self.name}: the value of {one!r} with {other!r} is {self.matrix[row, column]:g}"

    def _check_entries(self) -> None:
        matrix, diagonal = self.matrix, self.matrix.diagonal()
        if isinstance(matrix, np.ndarray):
            broken = np.argwhere(~np.isfinite(matrix))
        else:
            broken = np.column_stack(matrix.tocoo().coords)[~np.isfinite(matrix.data)]
        if len(broken) or diagonal.min() <= 0:
            where = broken[0] if len(broken) else [diagonal.argmin()] * 2
            raise InputError(f"{self._pair(*where)}. Correct it, or leave that person out with --remove.")
        uneven = abs(matrix - matrix.T)
        if uneven.max() > 1e-3 * diagonal.mean():
            row, column = divmod(uneven.argmax(), len(diagonal))
            raise InputError(
                f"{self._pair(row, column)}, but {matrix[column, row]:g} the other way round. Give a symmetric matrix, "
                "with its rows and columns in the same order."
            )
        if uneven.max() > 0:
            self.matrix = (matrix + matrix.T) / 2
        rows, columns, _ = close_pairs(matrix, _IMPOSSIBLE_CORRELATION, absolute=self.scale.name != "kinship")
        if len(rows):
            raise InputError(
                f"{self._pair(rows[0], columns[0])}, beyond their values with themselves. No positive semi-definite "
                "kinship has that. Check that the diagonal is on the scale of the other entries."
            )

    def repaired(self, rows: np.ndarray) -> Any:
        """These rows and columns on the model's scale, with small negative eigenvalues clipped."""
        part = self.matrix[np.ix_(rows, rows)] if isinstance(self.matrix, np.ndarray) else self.matrix[rows][:, rows]
        matrix, damages = clip_eigenvalues(self.scale.apply(part))
        if damages:
            self._judge(damages, rows)
        return matrix

    def _judge(self, damages: list[Damage], rows: np.ndarray) -> None:
        # Dropping small entries, or KING's estimator, makes eigenvalues negative that a full GRM's never are.
        lenient = self._thresholded or self.scale.name == "kinship"
        for damage in damages:
            if damage.share > _LARGEST_NEGATIVE_SHARE or (damage.lowest < _LOWEST_EIGENVALUE and not lenient):
                raise InputError(
                    f"{self.name} is far from positive semi-definite: among {len(damage.members):,} people "
                    f"({examples(self._ids[rows[damage.members]])}) its lowest eigenvalue is {damage.lowest:.3g}, and "
                    f"the negative ones add up to {damage.share:.1%} of its trace. Check that it is a kinship matrix, "
                    "or build one with kinlocus kinship."
                )
        worst = min(damages, key=lambda damage: damage.lowest)
        message = f"{self.name}: negative eigenvalues, down to {worst.lowest:.2g}, were set to zero."
        if self._thresholded and len(worst.members) > max(_LARGE_BLOCK, len(rows) // 2):
            message += (
                f" It joins {len(worst.members):,} people into one block, as a thresholded GRM does under mixed "
                "ancestry. kinlocus kinship --method sparse removes ancestry first."
            )
        if message not in self._said:
            self._said.add(message)
            logger.log(logging.WARNING if worst.lowest < -0.05 else logging.INFO, "%s", message)


def _with_stated_ids(stored: StoredKinship, source: Any, genotyped: pl.DataFrame) -> StoredKinship:
    if stored.ids is not None and not default_labels(stored.ids["iid"]):
        raise InputError(f"{stored.name} has IDs of its own. Leave out --grm-ids.")
    table = source if is_path(source) or hasattr(source, "columns") else {"IID": as_text(source)}
    listed = open_people_file(table, genotyped, name="--grm-ids").read([], genotyped)
    if len(listed.iid) != stored.matrix.shape[0]:
        raise InputError(
            f"{listed.table.name} lists {len(listed.iid):,} people, but {stored.name} has "
            f"{stored.matrix.shape[0]:,} rows. List the person of every row."
        )
    return replace(stored, ids=pl.DataFrame({"iid": listed.iid} | ({} if listed.fid is None else {"fid": listed.fid})))


def _rows_of_people(stored: StoredKinship, genotyped: pl.DataFrame, has_order: bool) -> np.ndarray:
    """Each genotyped person's row in the matrix, or -1."""
    size, ids = stored.matrix.shape[0], stored.ids
    if ids is None:
        if not has_order:
            raise InputError(
                f"{stored.name} has no IDs, and there is no genotype file for its rows to follow. List its people in "
                "order with --grm-ids."
            )
        if size != genotyped.height:
            raise InputError(
                f"{stored.name} has no IDs, so its rows must follow the genotype file, but it has {size:,} rows for "
                f"{genotyped.height:,} people. Add a first line with the IDs."
            )
        logger.info("%s has no IDs, so its rows are taken to follow the genotype file.", stored.name)
        return np.arange(size)
    matches = match_people(genotyped, ids["iid"], ids.get_column("fid", default=None), stored.name)
    if size:
        check_matches(genotyped, ids["iid"], matches, stored.name)
    found = matches[matches >= 0]
    if len(twice := np.flatnonzero(np.bincount(found) > 1)):
        raise InputError(f"{stored.name} lists {genotyped['iid'][int(twice[0])]!r} more than once. Keep one.")
    if len(found) < size:
        strangers = examples(ids["iid"].filter(matches < 0))
        logger.info("%s: %d of its %d people are not genotyped (%s).", stored.name, size - len(found), size, strangers)
    row_of = np.full(genotyped.height, -1)
    row_of[found] = np.flatnonzero(matches >= 0)
    return row_of


def _without_placeholders(stored: StoredKinship, labels: pl.Series, iids: pl.Series) -> StoredKinship:
    """For labels such as R, pandas or polars give to rows that have none. They may be people's IDs all the same."""
    known = labels.is_in(iids.implode())
    # People numbered from 1 match all but one of pandas' labels, each a row off.
    if not known.any() or (labels[0] == "0" and not known[0]):
        return replace(stored, ids=None)
    if len(labels) == len(iids) and not known.all():
        raise InputError(
            f"{stored.name} has its rows labelled {examples(labels)}, which may be their numbers or people's IDs. List "
            "the person of every row with --grm-ids."
        )
    return stored


def _removed_components(source: Any, genotyped: pl.DataFrame) -> np.ndarray:
    """[genotyped people, components] that `kinlocus kinship` removed from this matrix."""
    table = find_kinship(source).components() if is_path(source) else getattr(source, "removed_components", None)
    if table is None:
        return np.empty((genotyped.height, 0))
    file = open_people_file(table, genotyped, name="--grm")
    rows = file.read(file.data_columns, genotyped)
    return np.column_stack([rows.by_person(rows.table.numbers(column).to_numpy()) for column in file.data_columns])
