"""Loci of a finished scan, whose model is rebuilt to leave families out."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.run_folder import open_run
from kinlocus.options.common import as_names
from kinlocus.options.genotypes import GENOTYPE_SOURCES
from kinlocus.options.loci import LociOptions
from kinlocus.options.sumstats import ColumnOptions
from kinlocus.options.unused import warn_unused
from kinlocus.parallel import thread_count
from kinlocus.workflows.gwas.reopened import FinishedScan, open_scan
from kinlocus.workflows.gwas.study import ScanStudy
from kinlocus.workflows.loci import hits as loci_hits
from kinlocus.workflows.loci.annotation import Annotation
from kinlocus.workflows.loci.carriers import Carriers
from kinlocus.workflows.loci.finder import Candidate, find_loci
from kinlocus.workflows.loci.genotypes import HitGenotypes
from kinlocus.workflows.loci.result import LociResult, finish_loci
from kinlocus.workflows.model.study import Failures

_LEFT_OUT_LOCI = 100
_OF_OTHER_FILES = ("sample", "bgen_ref", "vcf_field", "update_sex", *(field.name for field in fields(ColumnOptions)))


def loci_of_scan(results: Any, options: LociOptions) -> LociResult:
    scan = open_scan(results)
    for name in (*GENOTYPE_SOURCES, "keep", "remove"):
        if getattr(options, name) is not None:
            raise InputError(
                f"--{name} is for summary statistics. A scan's loci use its own genotypes and people; for another "
                "panel, name the scan's table in place of its folder."
            )
    settings, threads = scan.options, thread_count(options.threads)
    if options.build and settings.build and options.build != settings.build:
        raise InputError(f"--build is {options.build}, but the scan was run with {settings.build}. Leave it out.")
    names = as_names(options.pheno_name) or list(scan.tables)
    if unknown := [name for name in names if name not in scan.tables]:
        raise InputError(f"The scan has no result for {unknown[0]}. Its traits: {', '.join(scan.tables)}.")
    inputs = [
        *scan.check_inputs([settings.prior, settings.genes, settings.regulatory, settings.catalog]),
        *([scan.folder] if scan.folder else []),
    ]
    with open_run("loci", replace(options, results=scan.folder or settings, sumstats=None), inputs) as run:
        warn_unused(options, _OF_OTHER_FILES, "on a scan, whose files are read as the scan read them")
        annotation = Annotation(options, settings.autosome_num, threads)
        hits = {name: _scan_hits(scan, name, options) for name in dict.fromkeys(names)}
        everything = pl.concat(rows.select("id", "place") for rows in hits.values())
        run.record(build=annotation.check_build(options.build or settings.build, everything))
        source, failures = open_genotypes(settings, build=settings.build), Failures()
        candidates = {name: Candidate(name, rows, None) for name, rows in hits.items()}
        significant = [
            name for name, rows in hits.items() if (rows["log10_p_value"] <= loci_hits.at_most(options.clump_p1)).any()
        ]
        if significant:
            study = ScanStudy(replace(settings, device="cpu"), source, threads)
            leave_out = _LEFT_OUT_LOCI if options.leave_out_loci is None else options.leave_out_loci
            for fitted in study.fits(failures, significant):
                name, carriers = (
                    fitted.trait.name,
                    Carriers(fitted.trait, study.scan(fitted), source.people, study.relatedness),
                )
                candidates[name] = Candidate(name, hits[name], carriers.people, carriers, leave_out)
        with threadpool_limits(1):
            genotypes = HitGenotypes(source, settings.autosome_num, threads)
            remaining = [one for one in candidates.values() if one.name not in failures]
            found = find_loci(remaining, genotypes, annotation, options, threads)
        return finish_loci(run, found, options, {name: str(error) for name, error in failures.items()})


def _scan_hits(scan: FinishedScan, name: str, options: LociOptions) -> pl.DataFrame:
    table, autosomes = scan.tables[name], scan.options.autosome_num
    if not isinstance(table, Path):
        output = table._output
        return loci_hits.from_output(output, loci_hits.largest_p(options, output.count), autosomes)
    facts = json.loads((table.parent / "run.json").read_bytes())["traits"][name]
    return loci_hits.from_files(table, facts["skipped"], loci_hits.largest_p(options, facts["variants"]), autosomes)
