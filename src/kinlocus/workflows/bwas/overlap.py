"""Whether an outcome shares people with the library's training GWAS, and what follows for each score."""

import logging
from dataclasses import dataclass

import numpy as np

from kinlocus.io.library.contents import Library
from kinlocus.scores.association import Association, associate
from kinlocus.scores.overlap import (
    DECLARED,
    DECLARED_ABSENT,
    DETECTION_LEVEL,
    FOUND,
    NONE_FOUND,
    NOT_CHECKED,
    Intercepts,
    estimate_intercepts,
    p_of_no_overlap,
)
from kinlocus.scores.overlap_correction import Correction, Gains
from kinlocus.scores.scorer import Blocks, Scorer
from kinlocus.workflows.inputs.outcome import Outcome

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """Of one outcome file."""

    labels: np.ndarray
    """For each score."""
    intercepts: Intercepts
    p_value: float
    """Of no overlap with any trait of the library, whichever are tested."""
    traits_checked: int

    @property
    def is_biased(self) -> np.ndarray:
        return np.isin(self.labels, (FOUND, DECLARED))

    @property
    def is_withheld(self) -> np.ndarray:
        return self.is_biased & np.isnan(self.intercepts.value)


class OverlapCheck:
    def __init__(self, library: Library, scorer: Scorer, declared_for: np.ndarray, threads: int) -> None:
        """The user's declarations hold for the scores `declared_for`, or for all if that is empty."""
        self._library, self._scorer, self._threads, self._gains = library, scorer, threads, None
        self._is_declared = np.isin(np.arange(len(library.weights)), declared_for) | (len(declared_for) == 0)
        self.markers = library.contrasts.markers if library.contrasts else None
        if self.markers is not None:
            inner = np.searchsorted(library.panel.places, self.markers.strata_places)
            strata = np.concatenate([[0], inner, [len(library.panel)]])
            self._gains = Gains(library.weights, library.gains, strata, threads)

    def examine(self, name: str, outcome: Outcome, declaration: str) -> Finding:
        stored, p, checked = self._library.contrasts, np.nan, 0
        intercepts = Intercepts.unknown(len(self._is_declared))
        if stored is not None and outcome.contrasts is not None:
            of_all = estimate_intercepts(
                stored.markers.pairs, stored.values, outcome.contrasts, outcome.pair_weights, self._threads
            )
            intercepts, p = of_all.take(stored.rows), p_of_no_overlap(of_all)
            checked = int(np.isfinite(of_all.value).sum())
        is_found, is_known = p <= DETECTION_LEVEL, ~np.isnan(intercepts.value)
        declared = [self._is_declared & (declaration == kind) for kind in ("present", "absent")]
        kinds = [DECLARED, DECLARED_ABSENT, NOT_CHECKED]
        labels = np.select([*declared, ~is_known], kinds, FOUND if is_found else NONE_FOUND)
        if is_found and (labels == DECLARED_ABSENT).any():
            message = "%s seems to share people with training GWAS (P = %.2g). As declared, no bias is taken out."
            logger.warning(message, name, p)
        elif is_found and (unchecked := int((labels == NOT_CHECKED).sum())):
            message = "%s shares people with other training GWAS, and may do so with the %d that cannot be checked."
            logger.warning(message, name, unchecked)
        return Finding(labels, intercepts, p, checked)

    def test(
        self, finding: Finding, z: np.ndarray, errors: np.ndarray, blocks: Blocks
    ) -> tuple[Association, np.ndarray]:
        """The association with the biased scores corrected; and each score's z if it were corrected in any case."""
        if self._gains is None or np.isnan(finding.intercepts.value).all():
            return associate(self._scorer, z, errors, blocks), finding.intercepts.value
        chosen, scaled_z = finding.is_biased & ~finding.is_withheld, np.sqrt(self._library.panel.genotypes.variance)
        scaled_z *= z
        correction = Correction(self._gains, finding.intercepts, scaled_z, chosen)
        association = associate(self._scorer, z, errors, blocks, correction if chosen.any() else None)
        return association, correction.z_if_chosen(association.variance)
