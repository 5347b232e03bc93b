import numpy as np
import pytest

from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.relatedness.pedigree import pedigree_relationship
from kinlocus.simulation.cohort import GenomeModel, TraitModel, draw_pedigree, draw_traits, simulate_genotypes


def simulate(pedigree, threads=1, **model):
    chunks = list(simulate_genotypes(pedigree, GenomeModel(**model), seed=1, threads=threads))
    everyone = PeopleSubset(range(len(pedigree)), len(pedigree))
    dosages = decode(np.concatenate([chunk.genotypes for chunk in chunks]), everyone)
    return dosages, np.concatenate([chunk.frequencies for chunk in chunks]), chunks


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_relationship_equals_the_tabular_method(rng):
    pedigree = draw_pedigree(90, rng, generations=4, unrelated=0.1)
    expected = np.eye(90)
    for child in np.flatnonzero(pedigree.father >= 0):
        from_parents = expected[[pedigree.father[child], pedigree.mother[child]], :child].mean(axis=0)
        expected[child, :child] = expected[:child, child] = from_parents
        assert pedigree.female[pedigree.mother[child]] and not pedigree.female[pedigree.father[child]]
    np.testing.assert_allclose(pedigree_relationship(pedigree.parents).toarray(), expected)
    assert pedigree.generation.max() == 3 and (expected[-9:].sum(axis=1) == 1).all()


def test_genotypes_and_polygenic_effects_follow_the_pedigree(rng):
    pedigree = draw_pedigree(61, rng)
    expected = pedigree_relationship(pedigree.parents).toarray()
    dosages, frequencies, _ = simulate(pedigree, variants=40_000, min_maf=0.1)
    scaled = (dosages - 2 * frequencies[:, None]) / np.sqrt(2 * frequencies * (1 - frequencies))[:, None]
    realised = scaled.T @ scaled / len(scaled)
    for value in (0, 0.25, 0.5, 1):
        assert realised[expected == value].mean() == pytest.approx(value, abs=0.015)
    children = pedigree.father >= 0
    siblings = (pedigree.father[:, None] == pedigree.father) & children & (expected < 1)
    assert 0.025 < realised[siblings].std() < 0.06  # about 0.04 in humans, and 0.08 with no recombination
    draws = np.array([draw_traits(pedigree, TraitModel(sigma=2), rng).polygenic for _ in range(2000)])
    np.testing.assert_allclose(draws.T @ draws / 2000 / 4, expected, atol=0.13)


def test_inheritance_is_mendelian_and_x_comes_from_the_mother(rng):
    pedigree = draw_pedigree(50, rng)
    dosages, _, chunks = simulate(pedigree, variants=3000, chromosomes=1, x=True, min_maf=0.2)
    on_x = np.arange(3000) >= chunks[-1].first
    assert not (dosages[on_x][:, ~pedigree.female] == 1).any()
    for child in np.flatnonzero(pedigree.father >= 0):
        mother = dosages[:, pedigree.mother[child]]
        other = np.where(on_x & ~pedigree.female[child], mother, dosages[:, pedigree.father[child]])
        assert (dosages[:, child] >= (mother == 2).astype(int) + (other == 2)).all()
        assert (dosages[:, child] <= (mother > 0).astype(int) + (other > 0)).all()


def test_frequencies_ld_and_missing_calls(rng):
    pedigree, common = draw_pedigree(2000, rng, generations=1), {"min_maf": 0.3, "max_maf": 0.3, "chromosomes": 1}
    for ld in (0, 0.9):
        correlation = np.corrcoef(simulate(pedigree, variants=250, ld=ld, **common)[0])
        for distance in (1, 10):
            assert np.diagonal(correlation, distance).mean() == pytest.approx(ld**distance, abs=0.04)
    dosages, frequencies, _ = simulate(pedigree, variants=2000, missing_rate=0.05, ld=0)
    assert np.isnan(dosages).mean() == pytest.approx(0.05, abs=0.001)
    errors = (np.nanmean(dosages, axis=1) / 2 - frequencies) / np.sqrt(frequencies * (1 - frequencies) / 3800)
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.07)
    assert frequencies.min() >= 0.01 and np.median(frequencies) == pytest.approx(0.091, abs=0.015)


def test_populations_have_their_fst_and_admixed_people_their_shares(rng):
    pedigree = draw_pedigree(600, rng, generations=1, populations=2, admixed=0.3)
    dosages, _, _ = simulate(pedigree, variants=8000, fst=0.1, min_maf=0.1)
    share = pedigree.ancestry[:, 0]
    first, second = (dosages[:, share == value].mean(axis=1) / 2 for value in (1, 0))
    fst = np.sum((first - second) ** 2) / np.sum(first * (1 - second) + second * (1 - first))
    assert fst == pytest.approx(0.1, abs=0.01)
    mixed = (share > 0) & (share < 1)
    assert np.corrcoef((first - second) @ dosages[:, mixed], share[mixed])[0, 1] > 0.95


def test_chunks_do_not_depend_on_threads(rng):
    pedigree = draw_pedigree(9, rng)
    one, three = (simulate(pedigree, threads, variants=70_000, chromosomes=1) for threads in (1, 3))
    np.testing.assert_array_equal(one[0], three[0])
    assert len(one[2]) > 1 and (np.diff(np.concatenate([chunk.positions for chunk in one[2]])) > 0).all()


def test_traits_follow_the_cumulative_logit_model(rng):
    fixed = np.repeat([-1.0, 1.0], 20_000)
    model = TraitModel(sigma=0, level_shares=(0.2, 0.5, 0.3), prevalence=0.08)
    traits = draw_traits(draw_pedigree(40_000, rng, generations=1), model, rng, fixed)
    assert np.bincount(traits.stage)[1:].tolist() == [8000, 20_000, 12_000] and traits.case.sum() == 3200
    for eta in (-1, 1):
        below = [np.mean(traits.stage[fixed == eta] <= level) for level in (1, 2)] + [
            1 - traits.case[fixed == eta].mean()
        ]
        cuts = np.append(traits.stage_cuts, traits.case_cut)
        np.testing.assert_allclose(below, 1 / (1 + np.exp(eta - cuts)), atol=0.01)
    assert np.var(traits.score - fixed) == pytest.approx(np.pi**2 / 3, rel=0.03)
