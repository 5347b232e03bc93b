"""Options for the prior on each variant's effect."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.common import FileOrData

PriorModel = Literal["z-hierarchical", "z", "effect-hierarchical", "effect"]


@dataclass(frozen=True, kw_only=True)
class PriorColumnOptions:
    """Needed only for a prior file whose header kinlocus does not recognise."""

    prior_id_column: str | None = None
    """Column of variant IDs."""
    prior_chromosome_column: str | None = None
    """Column of chromosomes."""
    prior_position_column: str | None = None
    """Column of base-pair positions."""
    prior_effect_allele_column: str | None = None
    """Column of the allele that the effect and the frequency refer to."""
    prior_other_allele_column: str | None = None
    """Column of the other allele."""
    prior_beta_column: str | None = None
    """Column of effects, or of log odds ratios."""
    prior_or_column: str | None = None
    """Column of odds ratios or hazard ratios."""
    prior_se_column: str | None = None
    """Column of standard errors, of the log if the effect is a ratio."""
    prior_z_column: str | None = None
    """Column of signed z scores."""
    prior_direction_column: str | None = None
    """Column of + and -, for effects that have no sign."""
    prior_p_column: str | None = None
    """Column of P values."""
    prior_log10p_column: str | None = None
    """Column of -log10 P."""
    prior_frequency_column: str | None = None
    """Column of the effect allele's frequency."""
    prior_n_column: str | None = None
    """Column of sample sizes."""


@dataclass(frozen=True, kw_only=True)
class PriorOptions(PriorColumnOptions):
    prior: FileOrData | None = None
    """Summary statistics of a published GWAS, in any dialect. They shape the posterior, and never beta or P."""
    prior_model: PriorModel = "z-hierarchical"
    """How a published result becomes a prior. The two effect models need effects on the trait's own scale."""
    prior_sd: float = 1.0
    """SD of the normal prior on any other effect: in log odds, or in SDs of a quantitative trait. inf is flat."""
