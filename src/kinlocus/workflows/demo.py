"""`kinlocus demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.run_folder import open_run
from kinlocus.options.demo import DemoOptions
from kinlocus.report.page import Preformatted, Section, write_page
from kinlocus.workflows.command import command
from kinlocus.workflows.demo_gwas import demo_gwas
from kinlocus.workflows.demo_scores import demo_scores


@dataclass(frozen=True, repr=False)
class DemoResult:
    stories: dict[str, list[str]]
    """For each half of the demo, the lines that set its findings beside the truth."""

    def summary(self) -> str:
        return "\n\n".join("\n".join(lines) for lines in self.stories.values())

    __repr__ = summary


@command(DemoOptions)
def demo(options: DemoOptions) -> DemoResult:
    """Simulate a small study and run both methods on it, each step into its own folder within `out`."""
    if options.out is None:
        raise InputError("The demo writes files to look at. Give `out`, a folder for them.")
    folder = Path(options.out)
    shared: dict[str, Any] = {"seed": options.seed, "threads": options.threads, "overwrite": options.overwrite}
    with open_run("demo", options) as run:
        stories = {
            "Which variants matter?": demo_gwas(folder, **shared),
            "Which risk factors matter?": demo_scores(folder, **shared),
        }
        write_page(run, "Demo", [Section(title, [Preformatted(lines)]) for title, lines in stories.items()])
    return DemoResult(stories)
