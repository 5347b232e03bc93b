"""Options of `kinlocus fit`."""

from dataclasses import dataclass, field
from typing import Literal

from kinlocus.options.common import FileOrData, Names, RunOptions
from kinlocus.options.genotypes import GenotypeOptions
from kinlocus.options.kinship import KinshipOptions
from kinlocus.options.phenotypes import PhenotypeOptions


@dataclass(frozen=True, kw_only=True)
class FitOptions(KinshipOptions, PhenotypeOptions, GenotypeOptions, RunOptions):
    method: Literal["ep", "mcmc"] = "ep"
    """Expectation propagation, or exact sampling, which is slower."""
    condition: Names | None = None
    """IDs of variants to add as terms. A --formula can name variants too."""
    by: Names | None = None
    """Covariates and variants for which to give the probability of each level. By default all."""
    scores: FileOrData | None = None
    """Scores to test one at a time: the folder or table that kinlocus score wrote, or any table of IID and scores."""
    score_name: Names | None = None
    """Test only these columns of --scores."""
    loco: bool = field(default=False, metadata={"python_only": True})
    """No chromosome is tested, so none is left out."""
