"""What `mcmc` takes from a finished scan: its model, and the genotypes of the chosen rows."""

from collections import defaultdict
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import to_json
from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.ploidy import allele_totals
from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.genotypes.source import Block
from kinlocus.io.ssf.rows import RowRules
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.mcmc import McmcOptions
from kinlocus.options.priors import PriorOptions
from kinlocus.parallel import ordered_map

SITE = ("chromosome", "base_pair_location", "effect_allele", "other_allele")
_ROUNDING = 1e-4


class ModelOptions(NamedTuple):
    """The scan's settings, with those that mcmc overrides."""

    study: GwasOptions
    prior: PriorOptions
    changed: list[str]
    """The parts of the model that differ from the scan's."""
    is_job: bool
    """Whether the prior file is that of what may be one job of an array."""


def model_options(scan: GwasOptions, options: McmcOptions) -> ModelOptions:
    given = {"--grm": options.grm is not None, "--build-kinship": options.build_kinship}
    flags = [flag for flag, is_given in (given | {"--no-kinship": options.no_kinship}).items() if is_given]
    if len(flags) > 1:
        raise InputError(f"Both {flags[0]} and {flags[1]} are given. Choose one.")
    if options.grm is None and (options.grm_scale is not None or options.grm_ids is not None):
        raise InputError("--grm-scale and --grm-ids describe --grm, which is not given. Leave them out.")
    kinship = {name: getattr(options, name) for name in ("grm", "grm_ids", "grm_scale", "no_kinship") if flags}
    study = replace(scan, **kinship, null_fit=None) if flags else scan

    if options.prior is not None and options.no_prior:
        raise InputError("Both --prior and --no-prior are given. Choose one.")
    of_scan, asked = ({one.name: getattr(some, one.name) for one in fields(PriorOptions)} for some in (scan, options))
    # A new file has its own columns.
    kept = ["prior_sd"] if options.no_prior else ["prior_sd", "prior_model"] if options.prior is not None else of_scan
    if scan.prior is None:
        kept = ["prior_sd"]
    prior = PriorOptions(**{name: of_scan[name] for name in kept} | {k: v for k, v in asked.items() if v is not None})

    def essence(some: PriorOptions) -> Any:
        return [to_json(getattr(some, name)) for name in (["prior_sd"] if some.prior is None else of_scan)]

    differs = {"kinship": any(to_json(value) != to_json(getattr(scan, name)) for name, value in kinship.items())}
    differs["kinship"] |= bool(flags) and scan.null_fit is not None
    differs["prior"] = essence(prior) != essence(scan)
    changed = [part for part, is_changed in differs.items() if is_changed]
    return ModelOptions(study, prior, changed, is_job=scan.null_fit is not None and options.prior is None)


def read_genotypes(source: GenotypeSource, tables: list[pl.DataFrame], threads: int) -> list[Block]:
    """One pass finds the variants at the tables' positions."""
    positions = np.unique(np.concatenate([table["base_pair_location"].to_numpy() for table in tables]))
    parts = source.parts(part_size(source), lambda variants: np.isin(variants["position"].to_numpy(), positions))
    return [block for block in ordered_map(lambda part: part.load(), parts, threads) if block.variants.height]


def locate(
    table: pl.DataFrame, blocks: list[Block], people: PeopleSubset, autosomes: int, *, are_scans_people: bool
) -> list[tuple[Block, int]]:
    """Each row's place among the blocks. IDs may be absent or repeated, so they only break ties between sites."""
    rules, candidates = RowRules(autosomes=autosomes), defaultdict(list)
    for block in blocks:
        variants, counts = block.variants, count_alleles(block.genotypes, people)
        totals, alleles = allele_totals(block, counts, people), (variants[name].str.to_uppercase() for name in SITE[2:])
        frequencies = totals.effect / np.maximum(totals.observed, 1)
        sites = zip(rules.number_chromosomes(variants["chromosome"]), variants["position"], *alleles, strict=True)
        for row, site in enumerate(sites):
            candidates[site].append((variants["id"][row], counts.called[row], frequencies[row], block, row))
    places = []
    marks = table.select("id", "n", "effect_allele_frequency").iter_rows()
    for site, (name, called, frequency) in zip(table.select(SITE).iter_rows(), marks, strict=True):
        label = ":".join(map(str, site))
        if not (found := candidates[site]):
            raise InputError(f"The genotypes lack the scan's variant {label}. Run gwas again.")
        misfits = [(one[0] != name, one[1] != called, abs(one[2] - frequency)) for one in found]
        _, has_other_count, frequency_gap = best = min(misfits)
        if are_scans_people and (has_other_count or frequency_gap > _ROUNDING):
            raise InputError(f"The genotypes or the people at {label} are no longer the scan's. Run gwas again.")
        places.append(found.pop(misfits.index(best))[3:])
    return places
