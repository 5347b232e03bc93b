"""Options that name traits and covariates."""

from dataclasses import dataclass
from typing import Literal

from kinlocus.options.common import FileOrData, Names


@dataclass(frozen=True, kw_only=True)
class PhenotypeOptions:
    pheno: FileOrData | None = None
    """Table of traits, with an IID column. By default the phenotype in the .fam or .psam file."""
    pheno_name: Names | None = None
    """Traits to analyse. By default every column that is not an ID or a named covariate."""
    trait_type: Names | None = None
    """ordinal, binary or quantitative: one for all traits, or one for each. Inferred where there is one reading."""
    levels: Names | None = None
    """The levels of an ordinal or binary trait from lowest to highest, such as: no possible probable definite."""
    covar: FileOrData | None = None
    """Table of covariates. By default they come from the table of traits."""
    covar_name: Names | None = None
    """Covariates to use, or ranges of columns such as PC1-PC10. By default every column of --covar."""
    categorical: Names | None = None
    """Covariates whose numbers are labels, such as a batch. Text is always categorical."""
    id_column: str | None = None
    """The column of person IDs, where it is not called IID, ID, sample or the like."""
    missing_values: Names | None = None
    """More codes for a missing trait or covariate, beside NA, a dot, an empty cell and -9."""
    minus_nine: Literal["missing", "value"] | None = None
    """How to read -9. By default it is missing, and the run stops where it could be a real value."""
