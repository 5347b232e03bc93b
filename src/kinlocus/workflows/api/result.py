"""What every command's result has: a summary, plots on demand, and a view for notebooks."""

import inspect
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from kinlocus.report.charts import Plots
from kinlocus.report.notebook import notebook_html

if TYPE_CHECKING:
    from kinlocus.io.ssf import SsfOutput


class Result:
    """A subclass is a dataclass with `repr=False`. It defines `summary`, and `plots` if it has any."""

    def summary(self) -> str:
        """What the command line prints."""
        raise NotImplementedError

    @property
    def plots(self) -> Plots:
        """Each is made when it is asked for, and shows itself in a notebook."""
        return Plots()

    def _tables(self) -> dict[str, Any]:
        """The tables by attribute. A notebook shows the head of the first. Properties may read files, so are None."""
        tables: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, pl.DataFrame)}
        for name, member in inspect.getmembers(type(self), lambda each: isinstance(each, property | cached_property)):
            getter = member.fget if isinstance(member, property) else member.func
            if inspect.signature(getter).return_annotation is pl.DataFrame:  # type: ignore[arg-type]
                tables.setdefault(name, None)
        return {name: table for name, table in tables.items() if not name.startswith("_")}

    def _gwas_tables(self) -> dict[str, SsfOutput]:
        """By name, the summary statistics that it stands for where a command takes a GWAS."""
        return {}

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        inner = (name for name, value in vars(self).items() if name[0] != "_" and hasattr(value, "summary"))
        return notebook_html(self.summary(), self._tables() | dict.fromkeys(inner), self.plots)


def written_to(path: Path | None) -> list[str]:
    """The last line of a summary, if anything was written."""
    return [f"Written to {path}"] if path else []
