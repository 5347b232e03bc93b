"""A result with a part for each trait."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kinlocus.errors import InputError
from kinlocus.report.charts import Plots
from kinlocus.workflows.api.result import Result


@dataclass(frozen=True, repr=False)
class ByTrait[Part: Result](Result):
    traits: dict[str, Part]
    failures: dict[str, str]
    """The cause for each trait that has no result."""

    def __getitem__(self, trait: str) -> Part:
        if trait in self.failures:
            raise InputError(f"{trait} has no result. {self.failures[trait]}")
        if trait not in self.traits:
            raise KeyError(f"There is no trait {trait!r}. This run has: {', '.join(self.traits)}.")
        return self.traits[trait]

    def __iter__(self) -> Iterator[str]:
        return iter(self.traits)

    def __dir__(self) -> list[str]:
        own = {name for part in self.traits.values() for name in dir(part)} if len(self.traits) == 1 else set()
        return sorted({*super().__dir__(), *own})

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.traits)

    @property
    def plots(self) -> Plots:
        """With several traits, `plots["stage.qq"]` is `result["stage"].plots.qq`."""
        return Plots.by_trait({name: part.plots for name, part in self.traits.items()})

    def summary(self) -> str:
        failed = (f"{name} failed. {cause}" for name, cause in self.failures.items())
        return "\n".join([*(trait.summary() for trait in self.traits.values()), *failed])

    def _tables(self) -> dict[str, Any]:
        of_traits = ((trait, part._tables()) for trait, part in self.traits.items())
        place = "{1}" if len(self.traits) + len(self.failures) == 1 else "traits[{!r}].{}"
        tables = {place.format(trait, name): table for trait, own in of_traits for name, table in own.items()}
        return tables | {name: table for name, table in super()._tables().items() if table is not None}

    def _gwas_tables(self) -> dict[str, Any]:
        return {name: table for part in self.traits.values() for name, table in part._gwas_tables().items()}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """With a single trait, the result has that trait's tables and methods too."""
            parts = list(vars(self).get("traits", {}).values())
            if name.startswith("_") or not (parts and hasattr(parts[0], name)):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            try:
                return getattr(self._only(), name)
            except ValueError as error:
                raise AttributeError(str(error)) from None

    def _only(self) -> Part:
        first, *others = [*self.traits, *self.failures]
        if others:
            raise ValueError(f"This run has {len(others) + 1} traits. Choose one, as in result[{first!r}].")
        return self[first]
