"""A dense precision matrix reduced to families and ancestry, where what remains is only noise.

A GRM of families is close relatives, a few axes of ancestry, and sampling noise between everybody else. Where that
noise is slight it is left out, and a variant costs time in proportion to the people and not their square. Otherwise
one triangle of it, doubled, gives `g'Pg` exactly for half the work. The scan uses these forms only for variants that
are far from significant, and never for their scores.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinlocus.kernels.symmetric import submatrix
from kinlocus.mixed.blocks import BlockDiagonal, into_blocks
from kinlocus.mixed.precision import Precision

# What the noise adds to a variant's information, as a share of it: half the bias plus the SD up to which the noise is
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
    scale = np.sqrt(_LINKED * whole.diagonal())
    linked = np.abs(whole) > np.outer(scale, scale)
    if np.count_nonzero(linked) > _MOST_PAIRS * whole.size:
        return None
    families, order = into_blocks(linked)
    if np.square(families.sizes()).sum() > _MOST_PAIRS * whole.size:
        return None
    members = [order[span].reshape(batch.shape[:2]) for span, batch in families.spans()]
    within = [(group[:, :, None], group[:, None, :]) for group in members]
    typical, own = np.vdot(whole, relationships), whole.diagonal().copy()

    rest, batches = whole, [whole[pairs] for pairs in within]
    for pairs in within:
        rest[pairs] = 0
    axes = _ancestry_axes(rest)
    if axes.size:
        rest += axes @ axes.T
    for batch, pairs in zip(batches, within, strict=True):
        batch += rest[pairs]
        rest[pairs] = 0

    # Variants are taken to vary as the kinship does, which holds for those that it was built from.
    probes = np.random.default_rng(0).standard_normal((len(rest), _PROBES), np.float32)
    applied = rest @ (relationships @ probes)
    spread = np.sqrt(2 * max(np.vdot(relationships @ (rest @ probes), applied), 0) / _PROBES)
    if spread > _MOST_NOISE * typical:
        return None
    # The noise adds its bias to such a variant, and nothing to a variant of which it knows nothing. Both get half.
    half_bias, remainder = np.vdot(rest, relationships) / 2, None
    if abs(half_bias) + spread > _SLIGHT_NOISE * typical:
        remainder = 2 * np.triu(submatrix(rest, order))
    else:
        for batch, group in zip(batches, members, strict=True):
            np.einsum("bii->bi", batch)[:] += own[group] * half_bias / (own @ relationships.diagonal())

    blocks, low_rank = BlockDiagonal(tuple(batches)), np.c_[precision.low_rank, axes][order]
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
