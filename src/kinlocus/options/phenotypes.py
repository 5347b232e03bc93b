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
    formula: str | None = None
    """The model as in R and lme4, such as "stage ~ age * sex + (1 | family)". The part before ~ is optional."""
    all_pairs: bool = False
    """Add the interaction of every pair of covariates."""
    random: Names | None = None
    """Columns that get a random intercept, such as FID or site. site/family is families within sites."""
    repeated: bool = False
    """The table of traits has a row for each visit. Each person gets a random intercept."""
    recode: Literal["binary", "numeric"] | None = None
    """Analyse ordinal traits collapsed to binary (see --cases-from), or coded as the numbers 0, 1, 2 and so on."""
    cases_from: str | None = None
    """For --recode binary, the lowest level that is a case."""
    pheno_quantile_normalize: bool = False
    """Replace each quantitative trait by the normal quantiles of its ranks among the rows analysed."""
    categorical: Names | None = None
    """Covariates whose numbers are labels, such as a batch. Text is always categorical."""
    id_column: str | None = None
    """The column of person IDs, where it is not called IID, ID, sample or the like."""
    missing_values: Names | None = None
    """More codes for a missing trait or covariate, beside NA, a dot, an empty cell and -9."""
    minus_nine: Literal["missing", "value"] | None = None
    """How to read -9. By default it is missing, and the run stops where it could be a real value."""
