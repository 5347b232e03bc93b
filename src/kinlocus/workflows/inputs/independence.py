"""A check of studies that are to be pooled, for the same people twice."""

import logging
from itertools import combinations

import numpy as np

logger = logging.getLogger(__name__)

FEWEST_COMPARED = 100
_MOST_COMPARED, _SAME_PEOPLE = 20_000, 0.9


def sample_of(variants: int) -> np.ndarray:
    """Enough variants by which to compare studies."""
    return np.arange(0, variants, variants // _MOST_COMPARED + 1)


def warn_of_shared_people(names: list[str], z: np.ndarray) -> None:
    """`z` is [studies, variants], with NaN where a study lacks one."""
    present, z = (~np.isnan(z)).astype(float), np.nan_to_num(z)
    shared, products, squares = present @ present.T, z @ z.T, np.square(z) @ present.T
    for one, other in combinations(range(len(names)), 2):
        scale = np.sqrt(squares[one, other] * squares[other, one])
        if shared[one, other] >= FEWEST_COMPARED and abs(products[one, other]) > _SAME_PEOPLE * scale:
            logger.warning(
                "The z scores of %s and %s have a correlation of %.2f. If they share people, P is too small.",
                *(names[one], names[other], products[one, other] / scale),
            )
