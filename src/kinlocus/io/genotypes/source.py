"""What every genotype format provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from kinlocus.kernels.carrier_lists import Carriers, count_by_carriers, find_carriers
from kinlocus.kernels.packed import AlleleCounts, PeopleSubset

MALE, FEMALE = 1, 2

type Wanted = Callable[[pl.DataFrame], np.ndarray]
"""From a block's `variants` to a flag for each one that is to be read."""


@dataclass(frozen=True)
class Block:
    """Consecutive variants, one row per effect allele, for every person in the file.

    `variants` has `chromosome` (text: 1 to 22, X, Y, MT, or the contig's own name), `position`, `id`, `effect_allele`,
    `other_allele` and `diploid` (whether males have two copies; null on X where only the genome build could tell).
    `genotypes` is C-contiguous with one row per variant, in one of two forms:

    - uint8, hard calls packed as in a .bed file: four people a byte from the low bits up, where 0, 1, 2 and 3
      stand for two effect alleles, a missing call, one and none. Spare bits hold anything.
    - float32, one dosage of the effect allele per person from 0 to 2, with NaN where it is missing.

    Haploid calls, and males on X outside the pseudoautosomal regions, count 0 or 2. Females have no call on Y.
    `sex` has each person's, as stated or as shown by haploid calls on X.
    """

    variants: pl.DataFrame
    genotypes: np.ndarray
    sex: np.ndarray | None = None
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def tally(self, people: PeopleSubset) -> tuple[AlleleCounts, Carriers | None]:
        """These people's counts and the block's lists of carriers. Both are found once, however many traits ask."""
        if not self._known:
            self._known[None] = find_carriers(self.genotypes, people.people_in_file)
        if people.key not in self._known:
            self._known[people.key] = count_by_carriers(self.genotypes, people, self._known[None])
        return self._known[people.key], self._known[None]

    def filter(self, flags: np.ndarray) -> Block:
        """The variants whose flag is true."""
        return self if flags.all() else Block(self.variants.filter(flags), self.genotypes[flags], self.sex)


class Part(Protocol):
    """A range of variants that any thread can load."""

    def load(self) -> Block: ...


class Deferred:
    """A part that calls a function when it is loaded."""

    def __init__(self, function: Callable[..., Block], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    def load(self) -> Block:
        return self._function(*self._arguments)


class GenotypeSource(Protocol):
    """One or more genotype files with the same people."""

    @property
    def people(self) -> pl.DataFrame:
        """`fid`, `iid`, `father` and `mother` (text, null where unknown) and `sex` (1 male, 2 female, 0 unknown)."""

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""

    @property
    def variant_count(self) -> int | None:
        """Sites, of which a multi-allelic one gives several rows. None where only a full pass could tell."""

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        """The variants in file order, about `size` at a time. Each call starts a new pass.

        Blocks hold only the `wanted` variants, and so may be empty. Genotypes of an empty block are not decoded.
        """
