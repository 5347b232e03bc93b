"""`kinlocus demo`."""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.run_folder import open_run
from kinlocus.options.demo import DemoOptions
from kinlocus.parallel import thread_count
from kinlocus.report.charts import Plots
from kinlocus.report.citations import cite
from kinlocus.report.page import write_page
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.demo.data import IN_FAMILIES, TRAITS, write_data
from kinlocus.workflows.demo.findings import trait_findings, variant_findings
from kinlocus.workflows.demo.steps import SCORE_STEPS, VARIANT_STEPS, run_steps
from kinlocus.workflows.demo.story import Chapter, about_traits, about_variants

logger = logging.getLogger(__name__)

_MOST_PROCESSES = 3


@dataclass(frozen=True, repr=False)
class DemoResult(Result):
    variants: pl.DataFrame | None
    """Each planted variant, with what was found. None if a step failed."""
    traits: pl.DataFrame | None
    """The same for each trait of the biobank."""
    path: Path
    failures: dict[str, str]

    @property
    def plots(self) -> Plots:
        return Plots({name: make for chapter in self._chapters() for name, make in chapter.plots.items()})

    def summary(self) -> str:
        chapters = ["\n".join(chapter.lines()) for chapter in self._chapters()]
        ending = (
            f"The commands run as printed after `cd {shlex.quote(str(self.path))}`, and on your files in place of "
            f"those in data/.\nEach one's folder has a report.html, and this story is in {self.path / 'report.html'}."
        )
        return "\n\n".join([*chapters, *self._failed(), ending])

    def _chapters(self) -> list[Chapter]:
        return [
            *([] if self.variants is None else [about_variants(self.variants, self.path)]),
            *([] if self.traits is None else [about_traits(self.traits)]),
        ]

    def _failed(self) -> list[str]:
        return [f"The step {name} failed: {cause}" for name, cause in self.failures.items()]


@command(DemoOptions)
def demo(options: DemoOptions) -> DemoResult:
    """Simulates studies of one disease and analyses them, each step into its own folder within `out`."""
    if options.out is None:
        raise InputError("The demo writes files to look at. Give `out`, a folder for them.")
    folder, threads = Path(options.out), thread_count(options.threads)
    with open_run("demo", options) as run:
        logger.info("Simulating the studies. A first run also compiles kinlocus' kernels, which takes about a minute.")
        write_data(run, options.seed)
        processes = min(threads, _MOST_PROCESSES)
        extra = ["--threads", str(threads // processes), *["--overwrite"] * options.overwrite]
        failures = run_steps([*VARIANT_STEPS, *SCORE_STEPS], folder, processes, extra)
        variants, traits = (
            None if any(step.out in failures for step in steps) else findings(folder)
            for steps, findings in ((VARIANT_STEPS, variant_findings), (SCORE_STEPS, trait_findings))
        )
        result = DemoResult(variants, traits, folder, failures)
        run.record(failures=failures)
        chapters = result._chapters()
        sections = [one.section() for one in chapters]
        care = ["All data are simulated, and the names of traits and genes mean nothing.", *result._failed()]
        methods = (
            f"Genotypes and disease stages of {IN_FAMILIES} people in families, a reference panel, and GWAS of the "
            f"disease and of {len(TRAITS)} other traits were simulated from one model, with seed {options.seed}. "
            f"Variants were tested in a Bayesian mixed model {cite('bayes_glmm')}, and polygenic scores from summary "
            f"statistics {cite('badgers')}. Each step's own report has its methods."
        )
        write_page(run, "Demo", sections, found=[one.remarks[0] for one in chapters], care=care, methods=methods)
    return result
