import numpy as np
import polars as pl
import pytest
from genotype_files import load

import kinlocus


def test_files_equal_the_result_in_memory(cli, tmp_path):
    arguments = ["--people", 50, "--variants", 300, "--x", "--missing-rate", 0.02, "--level-shares", 1, 3, 1]
    assert cli("simulate", "cohort", *arguments, "--out", tmp_path).code == 0
    result = kinlocus.simulate_cohort(people=50, variants=300, x=True, missing_rate=0.02, level_shares=[1, 3, 1])
    on_disk, in_memory = load(100, bfile=tmp_path / "cohort"), load(100, genotypes=result.genotypes)
    np.testing.assert_array_equal(on_disk.dosages, in_memory.dosages)
    assert on_disk.variants.equals(in_memory.variants) and on_disk.people.equals(in_memory.people)
    assert pl.read_csv(tmp_path / "phenotypes.tsv", separator="\t").equals(result.phenotypes)
    assert np.bincount(result.phenotypes["stage"]).tolist() == [0, 10, 30, 10]
    assert (on_disk.people["sex"] - 1).to_list() == result.phenotypes["female"].to_list()
    rows, columns, values = np.loadtxt(tmp_path / "pedigree.grm.sp").T
    lower = np.zeros((50, 50))
    lower[rows.astype(int), columns.astype(int)] = values
    np.testing.assert_array_equal(lower, np.tril(result.relationship.toarray()))
    other_seed = kinlocus.simulate_cohort(people=50, variants=300, seed=2)
    assert not other_seed.phenotypes["score"].equals(result.phenotypes["score"])


def test_regression_recovers_what_was_planted():
    result = kinlocus.simulate_cohort(
        people=20_000, variants=60, generations=1, effect=0.5, heritability=0.2, populations=2, ancestry_effect=1
    )
    dosages, _, variants = result.genotypes
    planted = dosages[:, variants["id"].is_in(result.truth["id"].implode()).to_numpy()]
    design = np.column_stack(
        [planted, result.phenotypes["age", "female"], result.people["ancestry_1"], np.ones(20_000)]
    )
    fitted, residual, *_ = np.linalg.lstsq(design, result.phenotypes["score"].to_numpy())
    assert result.truth["effect"].to_list() == [0.5, -0.5, 0.5]
    np.testing.assert_allclose(fitted[:6], [0.5, -0.5, 0.5, 0.05, 0.3, 1], rtol=0.25)
    assert 1 - np.pi**2 / 3 / (residual[0] / 20_000) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    "arguments",
    [
        "--people 0",
        "--fst nan",
        "--level-shares a b",
        "--sigma 1 --heritability 0.3",
        "--admixed 0.5",
        "--causal 9 --variants 5",
    ],
)
def test_impossible_options_are_named(cli, tmp_path, arguments):
    outcome = cli("simulate", "cohort", *arguments.split(), "--out", tmp_path / "out")
    assert outcome.code == 2 and arguments.split()[0] in outcome.stderr and not (tmp_path / "out").exists()
