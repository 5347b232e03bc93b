"""The score test of Yan et al. (2018) from summary statistics, and what tells one kind of hit from another."""

from dataclasses import dataclass

import numpy as np

from kinlocus.scores.meta import Pooled
from kinlocus.scores.scorer import Blocks, Evidence, Scorer
from kinlocus.scores.significance import neg_log10_p

POLYGENIC, SINGLE_LOCUS, UNCONFIRMED = "polygenic", "single locus", "unconfirmed"
_NOTHING_LEFT = 1e-9


@dataclass(frozen=True)
class Loci:
    """Where a score's z comes from."""

    z_polygenic: np.ndarray
    """`sum(a) / sqrt(sum(a2))` over the LD blocks' parts a. It holds its level whatever the outcome's heritability."""
    top: np.ndarray
    """The block that adds most in the direction of the whole."""
    top_share: np.ndarray
    """That block's share of `sum(a2)`."""
    z_without_top: np.ndarray


@dataclass(frozen=True)
class Association:
    """Every score against one outcome. NaN stands for a score with no variance."""

    used: np.ndarray
    """A flag for each variant."""
    evidence: Evidence
    variance: np.ndarray
    z: np.ndarray
    standard_error: np.ndarray
    """Of the effect per unit of the score."""
    loci: Loci


def associate(scorer: Scorer, z: np.ndarray, standard_error: np.ndarray, blocks: Blocks) -> Association:
    """`z` and `standard_error` are the outcome's at each variant; a z of NaN leaves the variant out."""
    used = ~np.isnan(z)
    evidence = scorer.evidence(z, standard_error, blocks)
    z_polygenic, top, top_share = _spread(evidence.parts)
    variance, variance_without = scorer.variances(used, np.arange(len(top)), blocks, top)
    variance[variance <= _NOTHING_LEFT * evidence.covered] = np.nan
    loci = Loci(z_polygenic, top, top_share, _z_without(evidence.parts, top, variance, variance_without))
    deviation = np.sqrt(variance)
    return Association(used, evidence, variance, evidence.parts.sum(1) / deviation, evidence.noise / deviation, loci)


def pool_loci(scorer: Scorer, studies: list[Association], pooled: Pooled, blocks: Blocks) -> Loci:
    """The meta-analysis's z is a weighted sum of the studies', and so are its parts by block."""
    factors = np.nan_to_num(pooled.z_weights / np.sqrt([study.variance for study in studies]))
    parts = np.einsum("st,stb->tb", factors, [study.evidence.parts for study in studies])
    z_polygenic, top, top_share = _spread(parts)
    remaining = np.array([study.loci.z_without_top for study in studies])
    for z_without, study in zip(remaining, studies, strict=True):
        moved = np.flatnonzero(study.loci.top != top)
        _, variance_without = scorer.variances(study.used, moved, blocks, top[moved])
        z_without[moved] = _z_without(study.evidence.parts[moved], top[moved], study.variance[moved], variance_without)
    weights = np.where(np.isnan(remaining), 0, np.nan_to_num(pooled.z_weights))
    length = np.linalg.norm(weights, axis=0)
    z_without_top = np.nansum(weights * remaining, axis=0) / np.where(length > 0, length, np.nan)
    return Loci(z_polygenic, top, top_share, z_without_top)


def kind_of_evidence(loci: Loci, threshold: float) -> np.ndarray:
    """The label that each score would have as a hit. `threshold` is the -log10 P that makes a score significant.

    The second P must pass that same threshold: hits by chance, being selected, nearly all pass a nominal one.
    """
    confirmed = neg_log10_p(loci.z_polygenic) > threshold
    single = (loci.top_share > 0.5) & ~(neg_log10_p(loci.z_without_top) > threshold)
    return np.where(confirmed, POLYGENIC, np.where(single, SINGLE_LOCUS, UNCONFIRMED))


def _spread(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    total, squares = parts.sum(axis=1), np.einsum("ij,ij->i", parts, parts)
    squares[squares == 0] = np.nan
    top = np.where(total >= 0, parts.argmax(axis=1), parts.argmin(axis=1))
    return total / np.sqrt(squares), top, parts[np.arange(len(parts)), top] ** 2 / squares


def _z_without(parts: np.ndarray, top: np.ndarray, variance: np.ndarray, variance_without: np.ndarray) -> np.ndarray:
    rest = parts.sum(axis=1) - parts[np.arange(len(parts)), top]
    return rest / np.sqrt(np.where(variance_without > _NOTHING_LEFT * variance, variance_without, np.nan))
