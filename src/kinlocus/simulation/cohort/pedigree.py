"""Outbred families of several generations."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

_SHARE_WHO_MARRY = 0.7
_NOBODY = -1

_Member = tuple[int, int, bool, int]  # father, mother, whether female, generation


@dataclass(frozen=True)
class Pedigree:
    """One entry a person. Families are consecutive, and parents come before their children."""

    family: np.ndarray
    father: np.ndarray
    """Index of the father, or -1 for a founder."""
    mother: np.ndarray
    female: np.ndarray
    generation: np.ndarray
    """0 for founders, else one more than the later parent's."""
    ancestry: np.ndarray
    """[people, populations]: the expected share of the genome from each."""

    def __len__(self) -> int:
        return len(self.family)

    def descendants(self) -> Iterator[np.ndarray]:
        """The indices of everybody but founders, a generation at a time."""
        return (np.flatnonzero(self.generation == number) for number in range(1, self.generation.max() + 1))

    @property
    def parents(self) -> np.ndarray:
        """[people, 2], as `relatedness.pedigree.pedigree_relationship` takes them."""
        return np.column_stack([self.father, self.mother])


def draw_pedigree(
    people: int,
    rng: np.random.Generator,
    *,
    generations: int = 3,
    children: float = 3.0,
    unrelated: float = 0.0,
    populations: int = 1,
    admixed: float = 0.0,
) -> Pedigree:
    """Families whose couples have `children` on average, then a share of `unrelated` people.

    A family comes from one population, or with probability `admixed` each of its founders has a mixture of all.
    """
    in_families = round(people * (1 - unrelated)) if generations > 1 else 0
    members: list[_Member] = []
    sizes = []
    while (first := len(members)) < in_families:
        members += islice(_draw_family(first, generations, children, rng), in_families - first)
        sizes.append(len(members) - first)
    members += [(_NOBODY, _NOBODY, female, 0) for female in rng.random(people - in_families) < 0.5]
    sizes += [1] * (people - in_families)
    father, mother, female, generation = (np.array(column) for column in zip(*members, strict=True))
    family = np.repeat(np.arange(len(sizes)), sizes)

    ancestry = np.eye(populations)[family % populations]
    mixed = (rng.random(len(sizes)) < admixed)[family]
    ancestry[mixed] = rng.dirichlet(np.ones(populations), mixed.sum())
    pedigree = Pedigree(family, father, mother, female, generation, ancestry)
    for offspring in pedigree.descendants():
        ancestry[offspring] = (ancestry[father[offspring]] + ancestry[mother[offspring]]) / 2
    return pedigree


def _draw_family(first: int, generations: int, children: float, rng: np.random.Generator) -> Iterator[_Member]:
    """A founding couple and its descendants, who marry outsiders. Members are numbered from `first`."""
    yield from ((_NOBODY, _NOBODY, False, 0), (_NOBODY, _NOBODY, True, 0))
    couples, index = deque([(first, first + 1, 1)]), first + 2
    while couples:
        father, mother, generation = couples.popleft()
        for _ in range(1 + rng.poisson(children - 1)):
            female = rng.random() < 0.5
            yield father, mother, female, generation
            child, index = index, index + 1
            if generation < generations - 1 and rng.random() < _SHARE_WHO_MARRY:
                yield _NOBODY, _NOBODY, not female, 0
                couples.append((index, child, generation + 1) if female else (child, index, generation + 1))
                index += 1
