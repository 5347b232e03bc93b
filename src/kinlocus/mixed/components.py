"""Several variance components: kinship matrices and random intercepts, laid out on common blocks.

With their shares of the total fixed, they are one random effect, which is all that a scan sees.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kinlocus.errors import InputError
from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.conditional import Data

# Below this sum of squared relationships per person, levels say nothing about sigma.
_LEAST_RELATEDNESS = 0.01
# An intercept with few levels is cheaper as columns of the design than as the large blocks that it would make.
_ALWAYS_COLUMNS, _MOST_COLUMNS = 30, 1000
_LARGEST_JOINED_BLOCK = 6000
_SMALL_BLOCK = 48


class Component(NamedTuple):
    name: str
    levels: np.ndarray
    """Each row's level from 0: its person, family or site."""
    matrix: Any = None
    """Dense or sparse, between the levels. None for a random intercept."""

    @property
    def level_count(self) -> int:
        return int(self.levels.max()) + 1


def is_related(off_diagonal_squares: float, people: int, *, quantitative: bool) -> bool:
    """Whether a trait can say anything about the variance that goes with a kinship matrix."""
    return off_diagonal_squares > people * (1e-9 if quantitative else _LEAST_RELATEDNESS)


def estimable(components: Sequence[Component], *, quantitative: bool) -> list[Component]:
    """Without the matrices in which almost nobody is related."""

    def squares(matrix: Any) -> float:
        entries = matrix if isinstance(matrix, np.ndarray) else matrix.data
        return float(np.vdot(entries, entries) - matrix.diagonal() @ matrix.diagonal())

    return [
        one
        for one in components
        if one.matrix is None or is_related(squares(one.matrix), one.matrix.shape[0], quantitative=quantitative)
    ]


@dataclass(frozen=True)
class Mixture:
    components: tuple[Component, ...]
    order: np.ndarray
    """The input row at each place in block order."""
    cores: dict[int, BlockDiagonal]
    """The components that are in the blocks, by their number, with a row for each unit."""
    visits: Any
    """The `Visits` of the units, or None where each row is one."""
    indicators: np.ndarray
    """[rows, columns] of 0 and 1, for the levels of the other components."""
    column_component: np.ndarray

    @classmethod
    def of(cls, components: Sequence[Component]) -> Mixture:
        rows = len(components[0].levels)
        in_blocks, group = _choose_blocks(components)
        keys = np.column_stack([components[at].levels for at in in_blocks] or [np.arange(rows)])
        _, first_row, unit = np.unique(keys, axis=0, return_index=True, return_inverse=True)

        units_in_group = np.bincount(group[first_row])[group[first_row]]
        unit_order = np.lexsort((group[first_row], units_in_group))
        members, start = [], 0
        for size, count in zip(*np.unique(units_in_group, return_counts=True), strict=True):
            members.append(first_row[unit_order[start : start + count]].reshape(-1, size))
            start += count
        cores = {at: BlockDiagonal(tuple(_entries(components[at], batch) for batch in members)) for at in in_blocks}

        rows_in_group = np.bincount(group)
        order, visits = np.lexsort((unit, group, rows_in_group[group])), None
        if len(first_row) < rows:
            from kinlocus.mixed.components_visits import Visits

            visits = Visits(np.argsort(unit_order)[unit[order]], np.sort(rows_in_group))
        outside = [at for at in range(len(components)) if at not in in_blocks]
        indicators = [components[at].levels[order, None] == np.arange(components[at].level_count) for at in outside]
        column_component = np.repeat(outside, [columns.shape[1] for columns in indicators]).astype(np.intp)
        return cls(
            tuple(components), order, cores, visits, np.hstack([np.empty((rows, 0)), *indicators]), column_component
        )

    def blocks(self, component: int) -> BlockDiagonal:
        return self._for_rows(self.cores[component])

    def weighted(self, data: Data, shares: np.ndarray) -> Data:
        """`data`, whose design ends with `indicators`, with the components at these shares of the variance."""
        if not self.cores:
            kinship, typical = BlockDiagonal.zeros(len(self.order)), BlockDiagonal((np.ones((len(self.order), 1, 1)),))
        else:
            by_size = zip(*(core.batches for core in self.cores.values()), strict=True)
            weights = shares[list(self.cores)]
            total = (
                sum(map(np.multiply, weights[1:], batches[1:], strict=True), weights[0] * batches[0])
                for batches in by_size
            )
            kinship, typical = self._for_rows(BlockDiagonal(tuple(total))), self.blocks(min(self.cores))
        return replace(
            data, kinship=kinship, shares=shares, column_shares=shares[self.column_component], typical=typical
        )

    def with_first_matrix(self, matrix: np.ndarray) -> Mixture:
        """With another dense matrix in place of the first, which is dense too."""
        return Mixture.of([self.components[0]._replace(matrix=matrix), *self.components[1:]])

    def _for_rows(self, core: BlockDiagonal) -> BlockDiagonal:
        if self.visits is None:
            return core
        from kinlocus.mixed.components_visits import VisitBlocks

        return VisitBlocks.repeating(self.visits, core)


def _choose_blocks(components: Sequence[Component]) -> tuple[list[int], np.ndarray]:
    """The components that go into the blocks, and each row's block."""
    rows = len(components[0].levels)
    chosen: list[int] = []
    group = np.arange(rows)
    by_turn = sorted(enumerate(components), key=lambda pair: (pair[1].matrix is None, -pair[1].level_count))
    for at, component in by_turn:
        joined = _joined(group, component)
        if component.matrix is None:
            before, after, levels = np.bincount(group), np.bincount(joined), component.level_count
            if levels <= _ALWAYS_COLUMNS or levels <= min(float(after @ after - before @ before) / rows, _MOST_COLUMNS):
                continue
            if after.max() > before.max(initial=_LARGEST_JOINED_BLOCK):
                raise InputError(
                    f"The random intercept of {component.name} has {levels:,} levels and joins {after.max():,} rows "
                    f"into one block, where {_MOST_COLUMNS:,} levels or {_LARGEST_JOINED_BLOCK:,} rows are possible. "
                    "Merge its levels into fewer, or leave it out."
                )
        chosen, group = [*chosen, at], joined
    return sorted(chosen), group


def _joined(group: np.ndarray, component: Component) -> np.ndarray:
    """Each row's group, once the rows that the component links are together too."""
    if isinstance(component.matrix, np.ndarray) and np.all(component.matrix[0]):
        return np.zeros_like(group)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    levels = component.level_count
    ends = np.array([component.levels, levels + group])
    if component.matrix is not None:
        ends = np.hstack([ends, component.matrix.nonzero()])
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(ends.max() + 1,) * 2)
    return np.unique(connected_components(graph, directed=False)[1][component.levels], return_inverse=True)[1]


def _entries(component: Component, members: np.ndarray) -> np.ndarray:
    """[blocks, size, size] between the rows in `members`."""
    levels, matrix = component.levels[members], component.matrix
    down, across = levels[:, :, None], levels[:, None, :]
    if matrix is None:
        return (down == across).astype(float)
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix[down, across], float)
    matrix = matrix.tocsr()
    if members.shape[1] > _SMALL_BLOCK:
        return np.array([matrix[block][:, block].toarray() for block in levels], float)
    down, across = np.broadcast_arrays(down, across)
    return np.asarray(matrix[down.ravel(), across.ravel()], float).reshape(down.shape)
