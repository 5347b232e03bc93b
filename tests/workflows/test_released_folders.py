"""`tests/data/release-0.2.0` is what that version stored for a simulated study, without its reports and figures."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import kinlocus

DATA = Path(__file__).parents[1] / "data"
MODEL = {"bfile": "cohort", "pheno": "phenotypes.tsv", "pheno_name": "stage", "trait_type": "ordinal"}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "release-0.2.0", tmp_path.resolve() / "study")
    for record in folder.glob("*/run.json"):
        record.write_text(record.read_text().replace("DATA", str(folder)))
    monkeypatch.chdir(folder)


def read(*paths):
    return pl.concat(pl.read_csv(path, separator="\t", null_values=["NA", "#NA"]) for path in paths)


def test_its_null_fit_scans_as_it_did():
    found = kinlocus.gwas(**MODEL, covar_name="age", null_fit="fit").variants
    then = read("part1/stage.tsv.gz", "part2/stage.tsv.gz")
    assert found["id"].to_list() == then["id"].to_list()
    for column in ("beta", "posterior_mean"):
        assert ((found[column] - then[column]).abs() / then["posterior_sd"]).max() < 0.1


def test_its_parts_are_joined_unchanged(caplog):
    joined = kinlocus.join(["part1", "part2"], out="joined")
    assert_frame_equal(read("joined/stage.tsv.gz"), read("part1/stage.tsv.gz", "part2/stage.tsv.gz"))
    assert joined.loci.loci.height
    assert "scanned by kinlocus 0.2.0" in caplog.text


def test_its_parts_are_not_mixed_with_new_ones():
    kinlocus.gwas(**MODEL, covar_name="age", null_fit="fit", clump_p1=0.02, chr="1", out="new")
    with pytest.raises(kinlocus.InputError, match=r"and 0\.2\.0, whose results differ"):
        kinlocus.join(["new", "part2"], out="joined")


def test_its_scan_gives_the_same_loci():
    assert kinlocus.loci("part1", clump_p1=0.02).loci["id"].to_list() == read("part1/loci.tsv")["id"].to_list()


def test_its_library_gives_the_same_associations():
    found = kinlocus.bwas(library="library", sumstats=DATA / "library_v1/outcome.tsv").associations
    columns = ["trait", "effect", "z", "p_value", "n_variants", "overlap"]
    assert_frame_equal(found[columns], read("associations.tsv")[columns], check_dtypes=False, rel_tol=1e-9)
