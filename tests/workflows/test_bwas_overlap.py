import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from score_study import flip, read, save

import kinlocus
from kinlocus.errors import InputError

DERIVED = ["effect", "standard_error", "z", "p_value", "p_polygenic", "z_without_top_locus", "significant", "q_value"]
DERIVED += ["top_locus", "evidence", "effect_per_sd", "neg_log10_p", "p_bonferroni"]


@pytest.fixture(scope="module")
def biobank(tmp_path_factory):
    """The outcome's errors correlate 0.3 with each trait's. Only the first trait acts on it."""
    folder = tmp_path_factory.mktemp("overlap")
    sizes = {"training_n": 20_000, "outcome_n": 20_000, "replication_n": 20_000, "variants": 16_000, "traits": 8}
    links = {"group_size": 1, "linked": 1, "effect": 0.3, "locus_effect": 0, "outcome_heritability": 0}
    data = kinlocus.simulate_biobank(out=folder / "data", overlap=1, ld=0.8, **sizes, **links)
    kinlocus.library_build(manifest=data.manifest, bfile=data.bfile, out=folder / "library")
    return data, folder / "library"


def rows(library, sumstats, **options):
    return kinlocus.bwas(library=library, sumstats=sumstats, **options).associations.sort("outcome", "trait")


def test_overlap_is_found_and_its_bias_taken_out(biobank, tmp_path, cli):
    data, library = biobank
    files = ["--sumstats", data.outcome, "--replication", data.replication]
    code, printed, _ = cli("bwas", "--library", library, *files, "--condition", "trait_2,trait_3", "--out", tmp_path)
    assert code == 0
    assert "Sample overlap was found for outcome" in printed
    assert read(tmp_path / "overlap.tsv").select("overlap", "corrected").rows() == [("found", 8), ("none found", 0)]
    found = read(tmp_path / "associations.tsv").filter(outcome="outcome").sort("trait")
    assert found["overlap_intercept"].mean() == pytest.approx(data.truth["overlap_intercept"][0], abs=0.04)
    assert rows(library, data.outcome, overlap="absent")["z"].min() > 7
    assert found["significant"].to_list() == [True] + [False] * 7
    assert (found["effect"] / found["standard_error"]).to_list() == pytest.approx(found["z"].to_list())
    assert found["p_allowing_overlap"].to_list() == pytest.approx(found["p_value"].to_list())
    assert found["p_polygenic"][1:].min() > 0.005
    for table in (found, read(tmp_path / "meta.tsv"), read(tmp_path / "conditional.tsv")):
        unlinked = table.filter(pl.col("trait") != "trait_1").select(pl.col("^z.*$").exclude("z_with_regions"))
        assert unlinked.height and np.abs(unlinked.to_numpy()).max() < 3.3


def test_without_overlap_the_test_is_the_papers(biobank):
    data, library = biobank
    imported = kinlocus.library_import(weights=kinlocus.library_info(library).weights, bfile=data.bfile)
    checked, unchecked = (rows(one, data.replication) for one in (library, imported))
    assert set(checked["overlap"]) == {"none found"} and set(unchecked["overlap"]) == {"not checked"}
    assert_frame_equal(checked.select(DERIVED), unchecked.select(DERIVED))
    assert "not checked" in kinlocus.bwas(library=imported, sumstats=data.replication).summary()


def test_a_declared_overlap_that_cannot_be_corrected_leaves_no_number(biobank, tmp_path):
    data, library = biobank
    imported = kinlocus.library_import(weights=kinlocus.library_info(library).weights, bfile=data.bfile)
    options = {"replication": data.replication, "condition": "trait_1,trait_2", "exclude_region": "1:1-9000000"}
    result = kinlocus.bwas(
        library=imported, sumstats=data.outcome, overlap=["present", "absent"], out=tmp_path, mr=True, **options
    )
    withheld = result.associations.filter(outcome="outcome")
    assert set(withheld["status"]) == {"sample overlap"}
    assert set(result.meta["status"]) == {"sample overlap in discovery"}
    for table in (withheld, result.meta):
        assert not table.select(pl.col(*DERIVED, "z_with_regions").count()).to_numpy().any()
    assert not result.meta.select(pl.col("z_discovery", "cochran_q", "same_sign").count()).to_numpy().any()
    assert set(result.conditional.filter(pl.any_horizontal(pl.col("^z.*$").is_not_null()))["study"]) == {"replication"}
    assert result.associations.filter(outcome="replication")["z"].count() == 8


def test_declarations_can_name_scores_and_a_contradicted_one_is_warned_of(biobank, tmp_path):
    data, library = biobank
    some = rows(library, data.replication, overlap="present", overlap_traits="trait_2")
    assert some["overlap"].to_list() == ["none found", "declared", *["none found"] * 6]
    assert (some["z"] != rows(library, data.replication)["z"]).to_list() == [False, True, *[False] * 6]
    kinlocus.bwas(library=library, sumstats=data.outcome, overlap="absent", out=tmp_path)
    assert "seems to share people" in json.loads((tmp_path / "run.json").read_text())["warnings"][0]
    for bad, cause in (
        ({"overlap": ["absent"] * 2}, "2 values for 1"),
        ({"overlap_traits": "trait_1"}, "Add --overlap"),
    ):
        with pytest.raises(InputError, match=cause):
            rows(library, data.outcome, **bad)


def test_the_correction_depends_on_neither_the_files_form_nor_the_scores_chosen(biobank):
    data, library = biobank
    given, numbers = read(data.outcome), ["z", "p_polygenic", "overlap_intercept"]
    whole, some = rows(library, given).select(numbers), pl.int_range(pl.len()) % 3 == 0
    other = {"effect_allele": pl.col("other_allele"), "other_allele": pl.col("effect_allele"), "beta": -pl.col("beta")}
    swapped = given.with_columns(pl.when(some).then(value).otherwise(name).alias(name) for name, value in other.items())
    swapped = swapped.drop("effect_allele_frequency").reverse()
    for form in (flip(swapped).drop("variant_id"), swapped.drop("chromosome", "base_pair_location")):
        assert_frame_equal(rows(library, form).select(numbers), whole)
    assert_frame_equal(rows(library, given, traits="trait_5").select(numbers), whole[4])


def test_a_part_of_the_genome_is_corrected_for_that_part(biobank):
    data, library = biobank
    without = rows(library, data.outcome, exclude_region=[f"{number}:1-250000000" for number in range(1, 11)])
    assert without["z"][1:].abs().max() < 3
    assert without["z_with_regions"].to_list() == pytest.approx(rows(library, data.outcome)["z"].to_list())


def test_adding_traits_keeps_the_markers_and_a_file_of_hits_is_not_checked(biobank, tmp_path):
    data, library = biobank
    files = [data.manifest.parent / f"gwas/trait_{number}.tsv" for number in (2, 3)]
    hits = save(read(files[0]).filter(pl.col("p_value") < 0.05), tmp_path / "hits.tsv")
    options = {"bfile": data.bfile, "out": tmp_path / "library"}
    kinlocus.library_build(manifest={"trait": ["trait_2", "hits"], "path": [str(files[0]), str(hits)]}, **options)
    kinlocus.library_import(weights=kinlocus.library_info(library).weights.filter(trait="trait_1"), **options)
    kinlocus.library_build(manifest={"trait": ["trait_3"], "path": [str(files[1])]}, **options)
    found = rows(tmp_path / "library", data.outcome)
    assert found["overlap"].to_list() == ["not checked", "not checked", "found", "found"]
    assert_frame_equal(found["z", "overlap_intercept"][2:], rows(library, data.outcome)["z", "overlap_intercept"][1:3])


def test_the_heritability_filter_keeps_what_ldsc_finds_heritable(biobank, tmp_path, cli):
    data, _ = biobank
    kinlocus.ldsc_scores(bfile=data.bfile, out=tmp_path / "ld")
    heritable = data.manifest.parent / "gwas/trait_2.tsv"
    noise = pl.Series(np.random.default_rng(2).normal(size=16_000)) * pl.col("standard_error")
    flat = save(read(heritable).with_columns(beta=noise).drop("p_value"), tmp_path / "flat.tsv")
    listed = {"trait": ["heritable", "flat"], "path": [str(heritable), str(flat)], "h2": ["stale", "stale"]}
    command = ["library", "build", "--manifest", save(pl.DataFrame(listed), tmp_path / "traits.txt")]
    command += ["--bfile", data.bfile, "--out", tmp_path / "library"]
    assert cli(*command, "--h2-p", 0.01).code == 2
    command += ["--ref-ld-chr", tmp_path / "ld"]
    assert cli(*command).code == 0
    traits = read(tmp_path / "library" / "traits.tsv")
    assert traits["status"].to_list() == ["ok", "not heritable"]
    expected = kinlocus.ldsc_h2(sumstats=[heritable, flat], ref_ld_chr=tmp_path / "ld").h2
    assert_frame_equal(traits["h2", "h2_se"], expected["h2", "h2_se"])
    assert rows(tmp_path / "library", data.outcome)["trait", "overlap"].rows() == [("heritable", "found")]
    assert "2 of 2 traits are done" in cli(*command).stderr
    assert cli(*command, "--h2-p", 1, "--overwrite").code == 0
    assert read(tmp_path / "library" / "traits.tsv")["status"].to_list() == ["ok", "ok"]


@pytest.mark.parametrize("columns", ["beta standard_error effect_allele_frequency", "beta standard_error", "z n"])
def test_sample_sizes_that_vary_alike_in_both_gwas_are_no_overlap(two_arrays, columns):
    library, outcome = two_arrays
    found = rows(library, outcome.select("variant_id", "effect_allele", "other_allele", *columns.split()))
    assert found["overlap"].to_list() == ["none found"]
    assert abs(found["overlap_intercept"][0]) < 2.5 * found["overlap_intercept_se"][0] < 0.2


@pytest.fixture(scope="module")
def two_arrays():
    """Two GWAS of different people, with much genetics in common. Both have a third of the variants in a tenth of N."""
    sizes = {"training_n": 50_000, "outcome_n": 50_000, "variants": 16_000, "traits": 1}
    data = kinlocus.simulate_biobank(ld=0.8, linked=1, effect=0.3, locus_effect=0, outcome_heritability=0, **sizes)
    rng = np.random.default_rng(0)
    share = np.where(rng.random(16_000) < 1 / 3, 0.1, 1)

    def thinned(table):
        z = np.sqrt(share) * (table["beta"] / table["standard_error"]).to_numpy()
        z, error = z + np.sqrt(1 - share) * rng.normal(size=len(z)), table["standard_error"].to_numpy() / np.sqrt(share)
        return table.drop("p_value").with_columns(z=z, beta=z * error, standard_error=error, n=50_000 * share)

    training = {trait: thinned(table) for trait, table in data.manifest.items()}
    return kinlocus.library_build(manifest=training, genotypes=data.genotypes), thinned(data.outcome)
