"""Allele counts and Hardy-Weinberg tests that know who has one copy of a chromosome. They follow plink2."""

from dataclasses import dataclass

import numpy as np

from kinlocus.io.genotypes.source import FEMALE, MALE, Block
from kinlocus.kernels.hwe import hardy_weinberg_p
from kinlocus.kernels.packed import AlleleCounts, PeopleSubset, count_alleles, count_genotypes


@dataclass(frozen=True)
class AlleleTotals:
    """Per variant. A haploid call, whose dosage is 0 or 2, counts as one allele."""

    effect: np.ndarray
    observed: np.ndarray
    expected_calls: np.ndarray
    """People who carry the chromosome."""


def allele_totals(block: Block, counts: AlleleCounts, people: PeopleSubset) -> AlleleTotals:
    """Effect alleles and all alleles observed among `people`, whose `counts` are given."""
    effect, observed = counts.mean * counts.called, 2.0 * counts.called
    expected_calls = np.full(len(effect), people.distinct)
    if not _is_all_diploid(block):
        sex = _sex(block, people)
        on_x, on_y, single = _haploid_rows(block, people)
        males = count_alleles(block.genotypes[on_x], people.where(sex == MALE))
        effect[on_x] -= males.mean * males.called / 2
        observed[on_x] -= males.called
        effect[single] /= 2
        observed[single] /= 2
        expected_calls[on_y] = people.where(sex != FEMALE).distinct
    return AlleleTotals(effect, observed, expected_calls)


def hardy_weinberg(block: Block, people: PeopleSubset) -> np.ndarray:
    """The exact test's P, and 1 on Y and MT. On X it leaves out heterozygous males and people of unknown sex."""
    diploid = count_genotypes(block.genotypes, people)
    haploid = np.zeros((2, diploid.shape[1]), dtype=np.int64)
    if not _is_all_diploid(block):
        sex = _sex(block, people)
        on_x, _, single = _haploid_rows(block, people)
        diploid[:, on_x] = count_genotypes(block.genotypes[on_x], people.where(sex == FEMALE))
        haploid[:, on_x] = count_genotypes(block.genotypes[on_x], people.where(sex == MALE))[::2]
        diploid[:, single] = 0
    return hardy_weinberg_p(diploid, haploid)


def _is_all_diploid(block: Block) -> bool:
    return "diploid" not in block.variants.columns or bool(block.variants["diploid"].all(ignore_nulls=False))


def _sex(block: Block, people: PeopleSubset) -> np.ndarray:
    return np.zeros(people.people_in_file, dtype=np.int8) if block.sex is None else block.sex


def _haploid_rows(block: Block, people: PeopleSubset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flags: on X where males have one copy, on Y, and on Y or MT."""
    chromosome, stated = block.variants["chromosome"], block.variants["diploid"]
    diploid, undecided = stated.fill_null(False).to_numpy().copy(), stated.is_null().to_numpy()
    if undecided.any():
        # With no genome build, a heterozygous male shows that a variant near an end of X is pseudoautosomal.
        males = people.where(_sex(block, people) == MALE)
        diploid[undecided] = (count_genotypes(block.genotypes[undecided], males)[1] > 0) | (not len(males))
    is_x = (chromosome == "X").to_numpy()
    return is_x & ~diploid, (chromosome == "Y").to_numpy(), ~is_x & ~diploid
