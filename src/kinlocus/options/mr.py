"""Options of `mr`, and of the same step in `bwas`."""

from dataclasses import dataclass, replace
from typing import Literal

from kinlocus.options.common import FileOrData, FilePaths, Names
from kinlocus.options.library import PanelOptions
from kinlocus.options.sumstats import ColumnOptions


@dataclass(frozen=True)
class InstrumentRule:
    clump_p1: float
    clump_r2: float
    clump_kb: float
    top: int | None

    def describe(self) -> str:
        chosen = {None: "variants", 1: "the strongest variant"}.get(self.top, f"the {self.top} strongest variants")
        return (
            f"{chosen} with P at most {self.clump_p1:g} for the "
            f"exposure, after clumping at r2 {self.clump_r2:g} within {self.clump_kb:,g} kb"
        )


PRESETS = {"strict": InstrumentRule(5e-8, 0.001, 10_000, None), "paper": InstrumentRule(0.01, 0.1, 1000, 30)}


@dataclass(frozen=True, kw_only=True)
class MrOptions(PanelOptions, ColumnOptions):
    exposure: FilePaths | None = None
    """Summary statistics of one or more exposures. They need --outcome and a reference panel."""
    outcome: FilePaths | None = None
    """Summary statistics of one or more outcomes."""
    harmonised: FileOrData | None = None
    """In place of those, a table of ready instruments with both effects for one allele, as TwoSampleMR writes it."""
    exposure_name: Names | None = None
    """Names for the exposures. By default the files' or the table's."""
    outcome_name: Names | None = None
    """Names for the outcomes. By default the files' or the table's."""
    meta: bool = False
    """The outcomes are independent studies of one trait: pool them too."""
    exclude_region: Names | None = None
    """Leave out apoe, mhc, coordinates such as 19:45147340-45594595, or the regions of a BED file."""
    preset: Literal["strict", "paper"] | None = None
    """How to choose instruments. strict, the default: P 5e-8, r2 0.001, 10,000 kb. paper: the top 30 at P 0.01, r2 0.1,
    1,000 kb."""
    clump_p1: float | None = None
    """Use variants with at most this P for the exposure, in place of the preset's."""
    clump_r2: float | None = None
    """An instrument removes weaker variants with at least this r2, in place of the preset's."""
    clump_kb: float | None = None
    """The radius within which it does, in kilobases, in place of the preset's."""
    top: int | None = None
    """Use only this many of the strongest instruments."""
    exposure_n: list[float] | None = None
    """Sample sizes, for exposures that have z scores but neither effects nor a sample size."""
    outcome_n: list[float] | None = None
    """The same for outcomes."""
    exposure_beta: Names | None = None
    """Columns of --harmonised with the effects on each exposure, if its header is not recognised."""
    exposure_se: Names | None = None
    """Columns of their standard errors."""
    outcome_beta: Names | None = None
    """Columns of --harmonised with the effects on each outcome."""
    outcome_se: Names | None = None
    """Columns of their standard errors."""

    def rule(self) -> InstrumentRule:
        preset = PRESETS[self.preset or "strict"]
        return replace(preset, **{name: value for name in vars(preset) if (value := getattr(self, name)) is not None})


@dataclass(frozen=True, kw_only=True)
class MrStepOptions:
    mr: bool = False
    """Follow each significant score up by Mendelian randomization."""
    mr_preset: Literal["strict", "paper"] | None = None
    """The same, with the instruments of this preset of `kinlocus mr`. By default strict."""

    def mr_rule(self) -> InstrumentRule | None:
        return PRESETS[self.mr_preset or "strict"] if self.mr or self.mr_preset else None
