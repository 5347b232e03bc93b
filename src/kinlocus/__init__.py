"""Bayesian mixed-model GWAS and polygenic score scans.

Every command is a function here: `kinlocus gwas` is `kinlocus.gwas`, and `kinlocus simulate cohort` is both
`kinlocus.simulate.cohort` and `kinlocus.simulate_cohort`. Each loads on first use.
"""

from importlib import import_module
from keyword import iskeyword
from typing import TYPE_CHECKING, Any

from kinlocus.errors import FitError as FitError
from kinlocus.errors import InputError as InputError
from kinlocus.version import VERSION

if TYPE_CHECKING:
    from kinlocus.workflows.bwas.badgers import badgers as badgers
    from kinlocus.workflows.bwas.run import bwas as bwas
    from kinlocus.workflows.demo.run import demo as demo
    from kinlocus.workflows.fit.run import fit as fit
    from kinlocus.workflows.gwas.run import gwas as gwas
    from kinlocus.workflows.join.run import join as join
    from kinlocus.workflows.kinship.run import kinship as kinship
    from kinlocus.workflows.ldsc.correlation import ldsc_rg as ldsc_rg
    from kinlocus.workflows.ldsc.heritability import ldsc_h2 as ldsc_h2
    from kinlocus.workflows.ldsc.scores import ldsc_scores as ldsc_scores
    from kinlocus.workflows.library.build import library_build as library_build
    from kinlocus.workflows.library.importing import library_import as library_import
    from kinlocus.workflows.library.info import library_info as library_info
    from kinlocus.workflows.loci.run import loci as loci
    from kinlocus.workflows.mcmc.run import mcmc as mcmc
    from kinlocus.workflows.meta.run import meta as meta
    from kinlocus.workflows.mr.run import mr as mr
    from kinlocus.workflows.score.run import score as score
    from kinlocus.workflows.simulate.biobank import simulate_biobank as simulate_biobank
    from kinlocus.workflows.simulate.cohort import simulate_cohort as simulate_cohort
    from kinlocus.workflows.sumstats import sumstats as sumstats

__version__ = VERSION

# Each public function and its module in kinlocus.workflows. List it under TYPE_CHECKING too.
_FUNCTIONS: dict[str, str] = {
    "demo": "demo.run",
    "gwas": "gwas.run",
    "join": "join.run",
    "loci": "loci.run",
    "mcmc": "mcmc.run",
    "fit": "fit.run",
    "badgers": "bwas.badgers",
    "bwas": "bwas.run",
    "mr": "mr.run",
    "meta": "meta.run",
    "ldsc_scores": "ldsc.scores",
    "ldsc_h2": "ldsc.heritability",
    "ldsc_rg": "ldsc.correlation",
    "score": "score.run",
    "library_build": "library.build",
    "library_import": "library.importing",
    "library_info": "library.info",
    "simulate_biobank": "simulate.biobank",
    "sumstats": "sumstats",
    "kinship": "kinship.run",
    "simulate_cohort": "simulate.cohort",
}
_GROUPS = ("ldsc", "library", "simulate")


class _Group:
    """The functions of a command with subcommands. A Python keyword takes an underscore: `library.import_`."""

    def __init__(self, name: str) -> None:
        self._prefix = f"{name}_"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return __getattr__(self._prefix + name.rstrip("_"))

    def __dir__(self) -> list[str]:
        names = (name.removeprefix(self._prefix) for name in _FUNCTIONS if name.startswith(self._prefix))
        return [f"{name}_" if iskeyword(name) else name for name in names]

    def __repr__(self) -> str:
        return f"<kinlocus.{self._prefix[:-1]}, with the functions {', '.join(dir(self))}>"


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        return getattr(import_module(f"kinlocus.workflows.{_FUNCTIONS[name]}"), name)
    if name in _GROUPS:
        return _Group(name)
    raise AttributeError(f"module 'kinlocus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["FitError", "InputError", "__version__", *_FUNCTIONS, *_GROUPS]
