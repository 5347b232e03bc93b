"""`bwas`: every score of a library against one or more outcomes, with the follow-ups of Yan et al. (2018)."""

from kinlocus.workflows.bwas.run import BwasResult, bwas

__all__ = ["BwasResult", "bwas"]
