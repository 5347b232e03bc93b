"""The report of a library."""

from collections.abc import Collection
from typing import Any

import polars as pl

from kinlocus.io.library.contents import FAILED, NOT_HERITABLE, OK, Library
from kinlocus.io.run_folder import RunFolder
from kinlocus.options.library import LibraryBuildOptions
from kinlocus.report.blocks import Facts, Section
from kinlocus.report.citations import cite
from kinlocus.report.numbers import counted, format_value
from kinlocus.report.page import write_page
from kinlocus.report.tables import readable
from kinlocus.report.wording import paragraph

_FAILURES_NAMED = 5
_HEADINGS = {"n_variants": "Weights", "n_listed": "Rows of its GWAS", "n": "N"}


def library_facts(library: Library) -> dict[str, Any]:
    status = library.traits["status"]
    filtered = int((status == NOT_HERITABLE).sum())
    return {
        "Scores": int((status == OK).sum()),
        **({"Traits left out as not heritable": filtered} if filtered else {}),
        "Failed traits": int(status.str.starts_with(FAILED).sum()),
        "Weights": len(library.weights.values),
        "Variants": len(library.panel),
        "Scores checked for overlap": int((library.contrasts.rows >= 0).sum()) if library.contrasts else 0,
        "People in the panel": library.panel.genotypes.people,
        "Genome build": library.panel.build or ("not known" if library.panel.has_positions else "no positions"),
    }


def write_library_report(run: RunFolder, library: Library, options: object, own: Collection[str] | None = None) -> None:
    """`own` are the traits that this run made or confirmed, if it added to a library."""
    facts, traits = library_facts(library), library.traits
    failed = traits.filter(pl.col("status").str.starts_with(FAILED)).select("trait", "status")
    scores = traits.filter(pl.col("status") == OK).drop("status", "source", "total_weight", "path", strict=False)
    found = [
        f"The library has {counted(scores.height, 'score')}, with {counted(facts['Weights'], 'weight')} on "
        f"{counted(facts['Variants'], 'variant')}."
    ]
    care = [f"{trait} {status}" for trait, status in failed.head(_FAILURES_NAMED).rows()]
    if unchecked := scores.height - facts["Scores checked for overlap"]:
        care.append(f"Sample overlap with an outcome cannot be checked for {counted(unchecked, 'score')}.")
    care.append("The library holds the panel's genotypes. Share it only as you may share the panel.")
    sections = [Section("Overview", [Facts(facts)]), Section("Failed traits", [readable(failed)] * bool(failed.height))]
    if (filtered := traits.filter(pl.col("status") == NOT_HERITABLE)).height:
        found.append(f"The heritability filter left out {counted(filtered.height, 'trait')}.")
        sections.append(Section("Not heritable", [readable(filtered, "", "trait h2 h2_se h2_p")]))
    sections.append(Section("Scores", [readable(scores, "All are in traits.tsv", headings=_HEADINGS)]))
    earlier = 0 if own is None else int((~scores["trait"].is_in(list(own))).sum())
    others = f"This does not describe {counted(earlier, 'score')} that the library already had." * bool(earlier)
    methods = paragraph(_methods(library, options), others)
    write_page(run, "Library of scores", sections, found=found, care=care, methods=methods)


def _methods(library: Library, options: object) -> str:
    panel = f"a reference panel of {library.panel.genotypes.people:,} people"
    if not isinstance(options, LibraryBuildOptions):
        return f"The scores' weights were aligned to the alleles of {panel}."
    limit = format_value(options.clump_p1)
    text = (
        f"Scores were built as for BADGERS {cite('badgers')}. Variants with P at most {limit} were "
        f"clumped {cite('plink')} at r2 {options.clump_r2:g} within {options.clump_kb:,g} kb in {panel}, and the lead "
        "variants' effects were the weights."
    )
    if options.has_ld_scores and options.heritability_p < 1:
        text += f" Traits were kept if their heritability by LD score regression {cite('ldsc')} had a one-sided "
        text += f"P under {options.heritability_p:g}."
    return text
