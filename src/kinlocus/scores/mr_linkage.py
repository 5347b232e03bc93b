"""The correlations of instruments, from a panel."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kinlocus.scores.genotypes import PanelGenotypes

_RIDGE = 1e-9  # lets copies of one variant have a Cholesky factor


@dataclass(frozen=True)
class Linkage:
    """A block-diagonal correlation matrix R. Instruments outside the blocks are independent of all others."""

    count: int
    blocks: tuple[tuple[slice, np.ndarray], ...] = ()

    @staticmethod
    def in_panel(genotypes: PanelGenotypes, chromosomes: np.ndarray, signs: np.ndarray) -> Linkage:
        """Signed r within each run of `chromosomes`. `signs` are -1 where effects are for the panel's other allele."""
        blocks = []
        for start, stop in pairwise([*np.flatnonzero(np.diff(chromosomes, prepend=-1)), len(chromosomes)]):
            if stop - start > 1:
                some = genotypes.take(np.arange(start, stop))
                centred = np.nan_to_num(some.dosages() - some.mean[:, None])
                unit = centred * (signs[start:stop] / np.linalg.norm(centred, axis=1))[:, None]
                blocks.append((slice(start, stop), unit @ unit.T))
        return Linkage(len(chromosomes), tuple(blocks))

    @property
    def sum_of_squares(self) -> float:
        return self.count + sum(float((block**2).sum()) - len(block) for _, block in self.blocks)

    @property
    def largest_r2(self) -> float:
        return max((float((np.triu(block, 1) ** 2).max()) for _, block in self.blocks), default=0.0)

    def times(self, values: np.ndarray) -> np.ndarray:
        product = values.copy()
        for span, block in self.blocks:
            product[span] = block @ values[span]
        return product

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """[*shape, instruments]: normal draws with the covariance R."""
        draws = rng.standard_normal((*shape, self.count))
        for span, block in self.blocks:
            draws[..., span] = draws[..., span] @ np.linalg.cholesky(block + _RIDGE * np.eye(len(block))).T
        return draws
