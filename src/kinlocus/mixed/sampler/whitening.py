"""Coordinates in which the random effects' posterior is nearly standard normal at every value of their SDs.

Each row's likelihood is approximated by a Gaussian site. A component's effects are `sd * root @ z`, with the root
chosen so that the sites inform each element of z on its own: one eigenbasis of `sqrt(tau) K sqrt(tau)` serves every
SD. Components are taken from coarse to fine, each given those before it and with those after it counted as noise.
All of this only chooses coordinates. The density that is sampled is exact whatever the sites are.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlocus.mixed.blocks import BlockDiagonal, into_blocks
from kinlocus.mixed.components import Component

_PROBES = 512
_LEAST_EIGENVALUE = 1e-9


class Term(NamedTuple):
    """A component whose units are numbered in block order."""

    component: int
    units: np.ndarray
    blocks: BlockDiagonal


class Basis(NamedTuple):
    units: Any
    """Each row's unit, or None where the rows are the units."""
    weights: Any
    """Each row's precision, given the components before this one."""
    root: tuple[Any, ...]
    """Batches of blocks with `root @ root' = K`."""
    transposed: tuple[Any, ...]
    """Each block of `root` turned over. A processor multiplies by a stored transpose up to three times as fast."""
    information: Any
    """What the sites say about each element of z, at an SD of 1."""
    noise_shares: Any
    """[units, 1 + later components]: the part of each element's noise that a variance of 1 in each brings."""


def order_terms(components: list[Component], rows: int) -> tuple[list[Term], np.ndarray]:
    """The components from coarse to fine, and the order in which to take the rows."""
    terms = []
    for index, component in enumerate(components):
        matrix, (used, codes) = component.matrix, np.unique(component.levels, return_inverse=True)
        if matrix is None:
            terms.append(Term(index, codes, BlockDiagonal((np.ones((len(used), 1, 1)),))))
        else:
            blocks, order = into_blocks(matrix if len(used) == matrix.shape[0] else matrix[used][:, used])
            terms.append(Term(index, np.argsort(order)[codes], blocks))
    terms.sort(key=lambda term: (term.units.max(), -term.blocks.sizes().max()))
    row_order = np.argsort(terms[0].units, kind="stable") if terms else np.arange(rows)
    return [term._replace(units=term.units[row_order]) for term in terms], row_order


def find_bases(terms: list[Term], site_variance: np.ndarray, residual_sd: float, sds: np.ndarray) -> list[Basis]:
    """For sites with this variance, which scales with the residual variance, and near these SDs of the components."""
    bases: list[Basis] = []
    rng = np.random.default_rng(0)
    for place in reversed(range(len(terms))):
        term, later = terms[place], terms[place + 1 :]
        noise = site_variance.copy()
        for other in later:
            _, cell, shared = np.unique(np.c_[term.units, other.units], axis=0, return_inverse=True, return_counts=True)
            noise += sds[other.component] ** 2 * shared[cell.ravel()] * other.blocks.diagonal()[other.units]
        root, information = _root(term.blocks, np.bincount(term.units, 1 / noise))
        is_rows = np.array_equal(term.units, np.arange(len(noise)))
        transposed, shares = tuple(batch.swapaxes(1, 2) for batch in root), np.full((1, 1), residual_sd**-2)
        basis = Basis(None if is_rows else term.units, 1 / noise, root, transposed, information, shares)
        if later:
            probes = [np.sqrt(site_variance)[:, None] / residual_sd * rng.standard_normal((len(noise), _PROBES))]
            for other, its in zip(later, bases, strict=True):
                white = rng.standard_normal((len(its.information), _PROBES))
                probes.append((BlockDiagonal(its.root) @ white)[other.units])
            shares = np.array([(project(basis, probe) ** 2).mean(axis=1) for probe in probes]).T
            basis = basis._replace(noise_shares=(shares + 1e-12) / (information[:, None] + 1e-12))
        bases.insert(0, basis)
    return bases


def project(basis: Basis, values: np.ndarray) -> np.ndarray:
    """The score of z, from [rows, columns] residuals."""
    rows = np.arange(len(values))
    sums = sparse.csr_array((basis.weights, (rows if basis.units is None else basis.units, rows))) @ values
    return BlockDiagonal(basis.transposed) @ sums


def _root(blocks: BlockDiagonal, precision: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    roots, informations = [], []
    for span, batch in blocks.spans():
        scale = np.sqrt(precision[span]).reshape(*batch.shape[:2], 1)
        values, vectors = np.linalg.eigh(scale * batch * scale.swapaxes(1, 2))
        values = values.clip(_LEAST_EIGENVALUE)
        roots.append(vectors * np.sqrt(values)[:, None] / scale)
        informations.append(values.ravel())
    return tuple(roots), np.concatenate(informations)
