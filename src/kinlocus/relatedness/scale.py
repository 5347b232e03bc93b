"""Recognise the scale of a kinship matrix, and bring it to that of a GRM: a diagonal near 1, siblings near 0.5."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinlocus.errors import InputError
from kinlocus.relatedness.dense import double_centre


@dataclass(frozen=True)
class Scale:
    name: str
    description: str
    factor: float = 1.0
    comparable: bool = True
    """Whether heritability on this scale can be compared with that from a GRM."""

    def apply(self, matrix: Any) -> Any:
        if self.name == "ibs":
            centred = double_centre(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
            return centred / max(centred.diagonal().mean(), 1e-12)
        # KING's values between ancestries are far below zero. That is no covariance until it is centred.
        if self.name == "kinship" and isinstance(matrix, np.ndarray) and matrix.mean() < 0:
            matrix = double_centre(matrix)
        return matrix if self.factor == 1 else matrix * self.factor


_KNOWN = {
    "relationship": Scale("relationship", "the GRM's scale, used as it is"),
    "kinship": Scale("kinship", "kinship coefficients with a diagonal near 0.5, doubled", 2.0),
    "ibs": Scale(
        "ibs",
        "identity by state, centred and scaled to a mean diagonal of 1; heritability is not comparable with a GRM's",
        comparable=False,
    ),
}


def recognise_scale(name: str, diagonal: np.ndarray, off_diagonal: np.ndarray, declared: str | None) -> Scale:
    """From the diagonal and a sample of the other entries, unless the format or the user has `declared` it."""
    if not np.any(diagonal > 0):
        raise InputError(
            f"{name} has no positive value on its diagonal, like a matrix of distances. Give similarities, such as a "
            "GRM or plink's .mibs."
        )
    if declared in _KNOWN:
        return _KNOWN[declared]
    usual, mean = np.median(diagonal), float(diagonal.mean())
    between = np.median(off_diagonal) if off_diagonal.size else 0
    if declared is None:
        if np.allclose(diagonal, 1, atol=1e-3) and between > 0.4 and between != 0.5:
            return _KNOWN["ibs"]
        if 0.75 <= usual <= 2.5:  # inbred lines reach 2
            return _KNOWN["relationship"]
        if 0.45 <= usual <= 0.6:
            return _KNOWN["kinship"]
    if declared == "centred" or (0.05 < usual < 0.75 and abs(between) < 0.1 * usual):
        return Scale("centred", f"a centred matrix like GEMMA's, divided by its mean diagonal of {mean:.3g}", 1 / mean)
    description = f"an unknown scale, divided by its mean diagonal of {mean:.3g}; heritability may not be comparable"
    return Scale("unknown", description, 1 / mean, comparable=False)
