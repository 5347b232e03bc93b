"""The table of commands."""

from typing import NamedTuple


class Command(NamedTuple):
    options: str
    """`module:class` within kinlocus.options. A field declared with `field(kw_only=False)` is positional."""
    help: str
    needs_out: bool = True


# "simulate cohort" calls the public function kinlocus.simulate_cohort.
COMMANDS: dict[str, Command] = {
    "kinship": Command("kinship:BuildKinshipOptions", "Estimate kinship and principal components."),
    "simulate cohort": Command("simulate_cohort:SimulateCohortOptions", "Simulate families, genotypes and traits."),
}

GROUPS = {
    "library": "Build, import or describe a library of polygenic scores.",
    "simulate": "Simulate data with known truth.",
}
