"""A dense precision matrix reduced to families and ancestry, where what remains is only noise.

A GRM of families is close relatives, a few axes of ancestry, and sampling noise between everybody else. Where that
noise is slight it is left out, and a variant costs time in proportion to the people and not their square. Otherwise
one triangle of it, doubled, gives `g'Pg` exactly for half the work. The scan uses these forms only for variants that
are far from significant, and never for their scores.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinlocus.mixed.blocks import BlockDiagonal, into_blocks
from kinlocus.mixed.precision import Precision

# What the noise adds to a variant's information, as a share of it: the bias plus the SD up to which the noise is
# left out, and the SD up to which a triangle of it serves. The error in z is half as large.
_SLIGHT_NOISE, _MOST_NOISE = 0.01, 0.015
_LINKED = 0.02
_MOST_AXES = 9
_MOST_PAIRS = 0.1
_PROBES = 64


class Layout(NamedTuple):
    """A precision matrix as the scan will use it."""

    precision: Precision
    order: np.ndarray
    """The null model's row for each of its rows."""
    remainder: np.ndarray | None = None
    """A dense matrix to add to it."""


def compress(precision: Precision, kinship: BlockDiagonal) -> Layout | None:
    """None where that would be no faster or too far off."""
    if len(kinship.batches) > 1 or len(kinship.batches[0]) > 1:
        return None
    whole, relationships = precision.blocks.batches[0][0].astype(np.float32), kinship.batches[0][0].astype(np.float32)
    scale = np.sqrt(whole.diagonal())
    linked = np.abs(whole) > _LINKED * np.outer(scale, scale)
    if linked.mean() > _MOST_PAIRS:
        return None
    families, order = into_blocks(linked)
    family = np.repeat(np.arange(len(families.sizes())), families.sizes())[np.argsort(order)]
    together = family[:, None] == family
    if together.mean() > _MOST_PAIRS:
        return None

    axes = _ancestry_axes(np.where(together, 0, whole))
    restored = whole + axes @ axes.T
    rest = np.where(together, 0, restored)
    # Variants are taken to vary as the kinship does, which holds for those that it was built from.
    probes = np.random.default_rng(0).standard_normal((len(rest), _PROBES), np.float32)
    applied = rest @ (relationships @ probes)
    spread = np.sqrt(2 * max(np.vdot(relationships @ (rest @ probes), applied), 0) / _PROBES)
    bias, typical = abs(np.vdot(rest, relationships)), np.vdot(whole, relationships)
    if spread > _MOST_NOISE * typical:
        return None
    remainder = 2 * np.triu(rest[np.ix_(order, order)]) if bias + spread > _SLIGHT_NOISE * typical else None

    members = [order[span].reshape(batch.shape[:2]) for span, batch in families.spans()]
    blocks = BlockDiagonal(tuple(restored[group[:, :, None], group[:, None, :]] for group in members))
    low_rank = np.c_[precision.low_rank, axes][order]
    return Layout(
        replace(precision, blocks=blocks, low_rank=low_rank, diagonal=precision.diagonal[order]), order, remainder
    )


def _ancestry_axes(between_families: np.ndarray) -> np.ndarray:
    """L such that -L L' holds the negative eigenvalues that stand clear of the noise, by subspace iteration."""
    people = len(between_families)
    basis = np.random.default_rng(0).standard_normal((people, _MOST_AXES + 3), np.float32)
    for _ in range(8):
        basis, _ = np.linalg.qr(between_families @ (between_families @ basis))
    values, rotation = np.linalg.eigh(basis.T @ between_families @ basis)
    squares = float(np.vdot(between_families, between_families))
    noise_edge = 2 * np.sqrt(max(squares - values @ values, 0) / people)
    clear = np.flatnonzero(values < -1.5 * noise_edge)[:_MOST_AXES]
    return basis @ rotation[:, clear] * np.sqrt(-values[clear])
