"""`kinlocus loci`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.people import select_people
from kinlocus.io.run_folder import open_run
from kinlocus.io.run_record import read_record
from kinlocus.io.sumstats.reader import name_of, named_columns, open_sumstats
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.options.common import as_names, as_path
from kinlocus.options.genotypes import GENOTYPE_SOURCES
from kinlocus.options.loci import LociOptions
from kinlocus.options.unused import warn_unused
from kinlocus.parallel import thread_count
from kinlocus.workflows.api.by_trait import ByTrait
from kinlocus.workflows.api.command import command
from kinlocus.workflows.loci import hits as loci_hits
from kinlocus.workflows.loci.annotation import Annotation
from kinlocus.workflows.loci.finder import Candidate, check_locus_options, find_loci
from kinlocus.workflows.loci.genotypes import HitGenotypes
from kinlocus.workflows.loci.result import LociResult, finish_loci
from kinlocus.workflows.loci.sumstats import match_panel, read_hits

logger = logging.getLogger(__name__)

_EXAMPLES = 1000
_OF_FAMILIES = ("leave_out_loci", "leave_out_families", "name_families")


@command(LociOptions)
def loci(options: LociOptions) -> LociResult:
    """Group a scan's or a published study's results into independent loci, with their genes and known associations.

    For a scan, each lead variant also gets its carriers by level, and its result without each carrier family.
    """
    check_locus_options(options)
    if (options.results is None) == (options.sumstats is None):
        raise InputError("Name one thing to group into loci: the folder of a gwas run, or summary statistics.")
    results = as_path(options.sumstats if options.results is None else options.results)
    if isinstance(results, Path) and results.is_dir():
        results = _sumstats_in(results) or results
        options = options if results.is_dir() else replace(options, results=results, sumstats=None)
    if isinstance(results, ByTrait) or (isinstance(results, Path) and (results.is_dir() or results.name == "run.json")):
        from kinlocus.workflows.loci.of_scan import loci_of_scan  # The mixed model is slow to import.

        return loci_of_scan(results, options)
    return _of_sumstats(results, options)


def _sumstats_in(folder: Path) -> Path | None:
    """The table of a run of `meta` or `sumstats`."""
    made_by = (read_record(folder) or {}).get("command")
    tables = [path for path in folder.glob("*.tsv.gz") if not path.name.endswith(".skipped.tsv.gz")]
    return tables[0] if made_by in ("meta", "sumstats") and len(tables) == 1 else None


def _of_sumstats(results: Any, options: LociOptions) -> LociResult:
    threads = thread_count(options.threads)
    has_panel = any(getattr(options, name) is not None for name in GENOTYPE_SOURCES)
    file = open_sumstats(results, named_columns(options), autosomes=options.autosome_num)
    if options.build and file.build and options.build != file.build:
        raise InputError(f"--build is {options.build}, but {file.name} says that it is on {file.build}. Leave it out.")
    source = open_genotypes(options, build=options.build or file.build) if has_panel else None
    name, *others = as_names(options.pheno_name) or [name_of(results, "trait")]
    if others:
        raise InputError("Summary statistics hold one trait. Give --pheno-name one name for it.")
    with open_run("loci", options, source.paths if source else ()) as run:
        warn_unused(options, _OF_FAMILIES, "on summary statistics, which have no families")
        annotation = Annotation(options, options.autosome_num, threads)
        hits, build, genotypes, people = read_hits(file, options, threads), options.build or file.build, None, None
        if source is None:
            if hits.height and not (hits["place"] > 0).any():
                raise InputError(f"{file.name} has no positions. Give genotypes with the same IDs, as with --bfile.")
            warn_unused(options, ("keep", "remove", "update_sex", "clump_r2", "clump_p2"), "without genotypes")
            logger.warning("No genotypes are given, so loci are grouped by distance and not by LD. Add --bfile.")
        else:
            genotypes = HitGenotypes(source, options.autosome_num, threads)
            people = PeopleSubset(select_people(source.people, options.keep, options.remove), source.people.height)
            first = next(source.parts(min(_EXAMPLES, 2**24 // source.people.height + 1))).load()
            build = build if (hits["place"] > 0).any() else options.build
            hits = match_panel(hits, file, genotypes, loci_hits.sites_of(first.variants, options.autosome_num), options)
        run.record(build=annotation.check_build(build, hits))
        found = find_loci([Candidate(name, hits, people)], genotypes, annotation, options, threads)
        return finish_loci(run, found, options, {})
