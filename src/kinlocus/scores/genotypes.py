"""A reference panel's genotypes, in the form that the score kernels read."""

from dataclasses import dataclass

import numpy as np

from kinlocus.kernels.packed import PeopleSubset, count_alleles, decode, pack, packed_width

_PEOPLE_PER_WORD = 32


@dataclass(frozen=True)
class PanelGenotypes:
    """One row per variant. A missing call counts as the variant's mean."""

    rows: np.ndarray
    """Float32 dosages; or uint64 words packed as in a .bed file, whose spare people have no effect allele."""
    people: int
    mean: np.ndarray
    variance: np.ndarray
    """With ddof 0, after missing calls are filled."""
    incomplete: np.ndarray
    """Whether the variant has a missing call."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_packed(self) -> bool:
        return self.rows.dtype == np.uint64

    def take(self, variants: np.ndarray) -> PanelGenotypes:
        return PanelGenotypes(
            self.rows[variants], self.people, self.mean[variants], self.variance[variants], self.incomplete[variants]
        )

    def dosages(self) -> np.ndarray:
        """[variants, people] as float32, with NaN for a missing call."""
        if not self.is_packed:
            return self.rows
        return decode(
            self.rows.view(np.uint8), PeopleSubset(np.arange(self.people), self.rows.shape[1] * _PEOPLE_PER_WORD)
        )


def hard_calls(genotypes: np.ndarray, subset: PeopleSubset) -> PanelGenotypes:
    """From either form of a genotype block. Dosages are rounded."""
    people = len(subset)
    if genotypes.dtype != np.uint8 or not subset.is_everyone:
        genotypes = pack(np.rint(decode(genotypes, subset)))
    counts = count_alleles(genotypes, PeopleSubset(np.arange(people), people))
    rows = np.full((len(genotypes), 8 * -(-people // _PEOPLE_PER_WORD)), 0xFF, dtype=np.uint8)
    width = packed_width(people)
    rows[:, :width] = genotypes
    if people % 4:
        rows[:, width - 1] |= (0xFF << 2 * (people % 4)) & 0xFF
    variance = counts.variance * counts.called / people
    return PanelGenotypes(rows.view(np.uint64), people, counts.mean, variance, counts.called < people)


def from_dosages(dosages: np.ndarray) -> PanelGenotypes:
    """From [variants, people] with none missing, without loss: packed only if all are whole numbers."""
    people = dosages.shape[1]
    if (dosages == np.rint(dosages)).all():
        return hard_calls(np.ascontiguousarray(dosages, dtype=np.float32), PeopleSubset(np.arange(people), people))
    rows = np.ascontiguousarray(dosages, dtype=np.float32)
    return PanelGenotypes(rows, people, rows.mean(1, dtype=float), rows.var(1, dtype=float), np.zeros(len(rows), bool))
