"""Who carries a lead variant's minor allele, by level of the trait, and what is left without each carrier family."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.genotypes.selection import VariantFilter
from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import PeopleSubset, count_genotypes, decode, pack
from kinlocus.options.genotypes import VariantFilterOptions
from kinlocus.relatedness.repair import close_pairs
from kinlocus.workflows.gwas.trait import TraitScan
from kinlocus.workflows.loci.genotypes import withhold
from kinlocus.workflows.model.relatedness import Relatedness
from kinlocus.workflows.model.trait_data import TraitData

_SECOND_DEGREE = 2**-2.5
_QUARTERS = ("Q1", "Q2", "Q3", "Q4")
_ANY_VARIANT = VariantFilter(VariantFilterOptions(mac=0))


class Carriers:
    """Of one trait's people. Dosages count as the nearest whole number."""

    def __init__(
        self, trait: TraitData, scan: TraitScan, everybody: pl.DataFrame, relatedness: Relatedness | None
    ) -> None:
        self._trait, self._scan, self._everybody, self._relatedness = trait, scan, everybody, relatedness
        people, self._person = np.unique(trait.people, return_inverse=True)
        self.people = PeopleSubset(people, everybody.height)
        scan.start_again()

    def by_level(self, genotypes: np.ndarray, effect_is_minor: np.ndarray) -> pl.DataFrame:
        """For each `row` of the genotypes and each `level`: the `people` with a call, `carriers` and `homozygous`."""
        calls = genotypes if genotypes.dtype == np.uint8 else pack(np.rint(genotypes))
        tables = []
        for level, people in self._levels.items():
            none, one, two = count_genotypes(calls, people)
            homozygous = np.where(effect_is_minor, two, none)
            counts = {"people": none + one + two, "carriers": one + homozygous, "homozygous": homozygous}
            tables.append(pl.DataFrame({"row": np.arange(len(calls)), "level": level, **counts}))
        return pl.concat(tables)

    def without_families(self, lead: Block, effect_is_minor: bool, beta: float, most: int) -> tuple[pl.DataFrame, int]:
        """The scan's result with one family's genotypes withheld, weakest first; and the number of carrier families.

        The null model stays that of the whole cohort, so a family costs what a variant does. Refitting the model
        around a large effect would cost thirty times as much, so each effect is scaled as the lead's was by its refit.
        """
        dosages = decode(lead.genotypes, self.people)[0]
        family, names = self._families
        carriers = np.bincount(family, np.rint(dosages if effect_is_minor else 2 - dosages) > 0).astype(np.int64)
        support = np.sign(beta) * np.bincount(family, np.nan_to_num(dosages - np.nanmean(dosages)) * self._residuals)
        carrying = np.flatnonzero(carriers)
        chosen = carrying[np.argsort(-support[carrying], kind="stable")[:most]]
        genotypes = np.repeat(lead.genotypes, len(chosen) + 1, axis=0)
        for row, number in zip(genotypes[1:], chosen, strict=True):
            withhold(row, self.people.indices[family == number])
        block = Block(lead.variants[np.zeros(len(genotypes), np.int64)], genotypes, lead.sex)
        results = self._scan.rows(block, _ANY_VARIANT, refit=False)
        results = results.select(pl.col("beta", "standard_error") * beta / pl.first("beta"), "log10_p_value")
        results = results[1:].fill_nan(None)
        described: dict[str, Any] = {
            "family_id": names.gather(chosen),
            "people": np.bincount(family)[chosen],
            "carriers": carriers[chosen],
        }
        ordered = results.with_columns(**described).sort("log10_p_value", descending=True, maintain_order=True)
        return ordered.with_row_index("family", 1), len(carrying)

    @cached_property
    def _levels(self) -> dict[str, PeopleSubset]:
        """With several visits, a person's highest level, or the mean of a quantitative trait."""
        trait, people = self._trait, self.people
        if trait.levels:
            codes = np.maximum.reduceat(trait.values, np.flatnonzero(np.diff(self._person, prepend=-1)))
        else:
            means = np.bincount(self._person, trait.values) / np.bincount(self._person)
            codes = np.searchsorted(np.quantile(means, [0.25, 0.5, 0.75]), means)
        return {
            level: PeopleSubset(people.indices[codes == code], people.people_in_file)
            for code, level in enumerate(trait.levels or _QUARTERS)
        }

    @cached_property
    def _residuals(self) -> np.ndarray:
        """They only choose which families to leave out, where there are too many, so least squares will do."""
        trait = self._trait
        design = np.c_[np.ones(len(trait.values)), trait.covariates]
        residuals = trait.values - design @ np.linalg.lstsq(design, trait.values.astype(float))[0]
        return np.bincount(self._person, residuals) / np.bincount(self._person)

    @cached_property
    def _families(self) -> tuple[np.ndarray, pl.Series]:
        """Each person's family, and each family's name: by FID where FIDs group people, and otherwise by kinship."""
        people = self._everybody[self.people.indices]
        own = -1 - np.arange(people.height)
        named = people["fid"].replace("0", None).rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
        labels, names = np.where(named > 0, named, own), people["fid"].replace("0", None).fill_null(people["iid"])
        if not _groups_people(labels):
            related, names = self._relatives(), people["iid"]
            labels = related if related is not None and _groups_people(related) else own
        _, firsts, family = np.unique(labels, return_index=True, return_inverse=True)
        return family, names.gather(firsts)

    def _relatives(self) -> np.ndarray | None:
        if self._relatedness is None:
            return None
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        rows, columns, _ = close_pairs(self._relatedness.matrix(self.people.indices), _SECOND_DEGREE)
        pairs = coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.people),) * 2)
        return connected_components(pairs, directed=False)[1]


def _groups_people(labels: np.ndarray) -> bool:
    """One label for most of the cohort names the study, and no family."""
    return 1 < int(np.unique(labels, return_counts=True)[1].max()) <= len(labels) / 2
