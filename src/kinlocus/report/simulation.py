"""The reports of `simulate cohort` and `simulate biobank`."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.report.blocks import Facts, Section
from kinlocus.report.numbers import counted
from kinlocus.report.page import write_page
from kinlocus.report.tables import readable
from kinlocus.simulation.biobank import NONE

_CARE = ["Everything here is simulated, with a simpler genome than any real one."]


def write_cohort_report(
    run: RunFolder, phenotypes: pl.DataFrame, truth: pl.DataFrame, parameters: Mapping[str, Any]
) -> None:
    if run.path is None:
        return
    settings, people, families = run.settings, phenotypes.height, phenotypes["FID"].n_unique()
    facts = {"People": people, "Families": families, "Cases": int(phenotypes["case"].sum())}
    levels = phenotypes["stage"].value_counts(name="people").sort("stage")
    sections = [
        Section("Cohort", [Facts(facts | {"Heritability": parameters["heritability"]}), readable(levels, "Levels")]),
        Section("Planted effects", [readable(truth, "Per effect allele, on the latent scale")] * bool(truth.height)),
    ]
    variants = counted(settings["variants"], "variant")
    made = f"{people:,} people in {counted(families, 'family', 'families')}, with {variants}"
    planted = f"{counted(truth.height, 'planted effect')} and a heritability of {parameters['heritability']:.2f}"
    methods = (
        f"We simulated {made}, by dropping the founders' haplotypes through pedigrees of up to "
        f"{counted(settings['generations'], 'generation')} from {counted(settings['populations'], 'population')}. An "
        f"ordinal, a binary and a quantitative trait had {planted} on the latent scale. "
        f"The seed was {settings['seed']}."
    )
    found = [f"The cohort has {made}.", f"Its traits stage, case and score have {planted}."]
    write_page(run, "Simulated cohort", sections, found=found, care=_CARE, methods=methods)


def write_biobank_report(run: RunFolder, truth: pl.DataFrame) -> None:
    settings, linked = run.settings, int((truth["link"] != NONE).sum())
    traits = f"{counted(truth.height, 'trait')}, {linked:,} of them linked with the outcome"
    methods = (
        f"We simulated GWAS summary statistics at {settings['variants']:,} variants for {traits}. Each trait had a "
        f"heritability of {settings['heritability']:g} and a sample of {settings['training_n']:,}. The outcome had "
        f"samples of {settings['outcome_n']:,} and {settings['replication_n']:,}, and the reference panel had "
        f"{settings['people']:,} people. The seed was {settings['seed']}."
    )
    sections = [Section("Planted links", [readable(truth, "As in truth.tsv")])]
    write_page(run, "Simulated biobank", sections, found=[f"There are {traits}."], care=_CARE, methods=methods)
