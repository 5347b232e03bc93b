"""The plots that a result offers."""

from collections.abc import Callable, Iterator, Mapping

from kinlocus.report.charts.chart import Plot


class Plots(Mapping[str, Plot]):
    """`plots["manhattan"]` or `plots.manhattan` makes that plot. None is made until it is asked for."""

    def __init__(self, makers: Mapping[str, Callable[[], Plot]] | None = None) -> None:
        self._makers = dict(makers or {})

    @classmethod
    def by_trait(cls, traits: Mapping[str, Plots | Mapping[str, Callable[[], Plot]]]) -> Plots:
        """With several traits, each name starts with its trait, as in "stage.qq"."""
        makers = {}
        for trait, own in traits.items():
            for name, make in (own._makers if isinstance(own, Plots) else own).items():
                makers[f"{trait}.{name}" if len(traits) > 1 else name] = make
        return cls(makers)

    def __or__(self, other: Plots) -> Plots:
        return Plots(self._makers | other._makers)

    def __getitem__(self, name: str) -> Plot:
        if name not in self._makers:
            raise KeyError(f"There is no plot {name!r}. {self!r}")
        return self._makers[name]()

    def __getattr__(self, name: str) -> Plot:
        if name.startswith("_") or name not in self._makers:
            raise AttributeError(name if name.startswith("_") else f"There is no plot {name!r}. {self!r}")
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __dir__(self) -> list[str]:
        return [name for name in self if name.isidentifier()]

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        names = [*list(self)[:30], *["..."] * (len(self) > 30)]
        return f"Plots: {', '.join(names) or 'none'}."
