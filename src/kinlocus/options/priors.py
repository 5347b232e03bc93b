"""Options for the prior on each variant's effect."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.common import FileOrData
from kinlocus.options.sumstats import ColumnOptions

PriorModel = Literal["z-hierarchical", "z", "effect-hierarchical", "effect"]


@dataclass(frozen=True, kw_only=True)
class PriorOptions(ColumnOptions):
    """The column options are about the file of --prior."""

    prior: FileOrData | None = None
    """Summary statistics of a published GWAS, in any dialect. They shape the posterior, and never beta or P."""
    prior_model: PriorModel = "z-hierarchical"
    """How a published result becomes a prior. The two effect models need effects on the trait's own scale."""
    prior_sd: float = 1.0
    """SD of the normal prior on any other effect: in log odds, or in SDs of a quantitative trait. inf is flat."""
