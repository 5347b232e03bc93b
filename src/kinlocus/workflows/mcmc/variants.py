"""Choosing rows of the scan's tables, and finding their genotypes."""

import logging
from collections import defaultdict

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.ploidy import allele_totals
from kinlocus.io.genotypes.sites import part_size
from kinlocus.io.genotypes.source import Block
from kinlocus.io.people import examples
from kinlocus.io.ssf.rows import RowRules
from kinlocus.io.tables import read_list
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.options.mcmc import McmcOptions
from kinlocus.parallel import ordered_map
from kinlocus.workflows.gwas.reopened import FinishedScan

logger = logging.getLogger(__name__)

SITE = ("chromosome", "base_pair_location", "effect_allele", "other_allele")
_ROUNDING = 1e-4


def choose_variants(scan: FinishedScan, options: McmcOptions) -> dict[str, pl.DataFrame]:
    names = list(dict.fromkeys(options.pheno_name or scan.tables))
    if unknown := [name for name in names if name not in scan.tables]:
        raise InputError(f"--pheno-name has {unknown[0]}, but the scan has results for {examples(list(scan.tables))}.")
    ids = None if options.extract is None else read_list(options.extract).unique(maintain_order=True)
    if ids is not None and not len(ids):
        raise InputError("The list given with --extract holds no IDs.")
    chosen = {name: scan.chosen(name, options.p, ids) for name in names}
    for name, rows in chosen.items():
        if rows.height > options.max_variants:
            raise InputError(
                f"{rows.height:,} variants are chosen for {name}, and --max-variants is {options.max_variants:,}. "
                "Choose fewer with a smaller --p or with --extract, or raise --max-variants."
            )
        if ids is not None and options.p is None:
            absent = ids.filter(~ids.is_in(rows["id"].implode())).to_list()
            if not any(table.height for table in chosen.values()):
                raise InputError(f"The scan tested none of the IDs in --extract ({examples(absent)}). Check them.")
            if absent:
                logger.warning(
                    "%s: the scan tested no variant with %d of the IDs (%s).", name, len(absent), examples(absent)
                )
        elif not rows.height:
            logger.warning("%s: no variant is chosen, so its table is empty. Try a larger --p.", name)
    return chosen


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
