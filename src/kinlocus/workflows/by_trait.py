"""A result with a part for each trait."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from kinlocus.errors import InputError

Part = TypeVar("Part")


@dataclass(frozen=True, repr=False)
class ByTrait(Generic[Part]):
    traits: dict[str, Part]
    failures: dict[str, str]
    """The cause for each trait that has no result."""

    def __getitem__(self, trait: str) -> Part:
        if trait in self.failures:
            raise InputError(f"{trait} has no result. {self.failures[trait]}")
        return self.traits[trait]

    def _only(self) -> Part:
        first, *others = [*self.traits, *self.failures]
        if others:
            raise ValueError(f"This run has {len(others) + 1} traits. Choose one, as in result[{first!r}].")
        return self[first]
