import gzip
import io
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from score_study import Study, save, swap

import kinlocus
from kinlocus.errors import InputError

STUDY = Study.draw(seed=3, per_chromosome=40, people=61)
RNG = np.random.default_rng(4)
WEIGHTS, Z = RNG.normal(size=(3, 120)) * (RNG.random((3, 120)) < 0.6), RNG.normal(size=120)
GWAS = STUDY.sumstats(Z)
IGAP = "--snp_column MarkerName --effect_allele_column Effect_allele --non_effect_allele_column Non_Effect_allele"


def write_files(folder, study=STUDY):
    """The second trait's database counts the other allele of every variant."""
    for name in ("db", "cov"):
        (folder / name).mkdir()
    for at, weights in enumerate(WEIGHTS):
        table = study.variants.with_columns(
            weight=weights, cho=pl.col("chromosome").replace({"1": "B", "6": "G", "19": "BJ"})
        )
        table = swap(table, at == 1).filter(weights != 0)
        with closing(sqlite3.connect(folder / "db" / f"t{at}.db")) as database, database:
            database.execute("CREATE TABLE weights (rsid, cho, weight, ref_allele, eff_allele)")
            rows = table.select("id", "cho", "weight", "other_allele", "effect_allele").rows()
            database.executemany("INSERT INTO weights VALUES (?, ?, ?, ?, ?)", rows)
        pairs = list(zip(table["id"], (2 - study.dosages if at == 1 else study.dosages)[weights != 0], strict=True))
        variances = "TRAIT RSID1 RSID2 VALUE\n" + "".join(f"t {name} {name} {row.var()}\n" for name, row in pairs)
        dosages = "".join(f"{name} {' '.join(map(str, row))}\n" for name, row in pairs)
        for suffix, text in (("cov", variances), ("cov_tn", dosages)):
            (folder / "cov" / f"t{at}_{suffix}.txt.gz").write_bytes(gzip.compress(text.encode(), 1))
    (folder / "traits.csv").write_text("t0,Leg fat, left\nt1,Leg fat, left\nt2,Height")
    return {"model_db_path": folder / "db", "covariance": folder / "cov", "db_name": folder / "traits.csv"}


@pytest.mark.parametrize("fractional", [False, True])
def test_single_and_joint_tests_follow_the_paper(tmp_path, fractional):
    study = Study(STUDY.variants, STUDY.dosages * 0.75 + 0.125 if fractional else STUDY.dosages)
    files, scores = write_files(tmp_path, study), WEIGHTS @ study.dosages
    single = kinlocus.badgers(**files, gwas_path=GWAS).results
    assert single["zscore"].to_list() == pytest.approx(study.z(WEIGHTS, Z, by_chromosome=False))
    assert single["var_g"].to_list() == pytest.approx(scores.var(axis=1))
    inverse = np.linalg.inv(np.cov(scores))
    joint = pl.read_csv(io.StringIO(kinlocus.badgers(**files, gwas_path=GWAS, mult=True).text))
    assert joint["trait"].to_list() == ["Leg fat, left", "Leg fat, left", "Height"]
    sums = WEIGHTS @ (Z * study.dosages.std(axis=1))
    assert joint["zscore"].to_list() == pytest.approx(inverse @ sums / np.sqrt(np.diag(inverse)))
    by_beta = WEIGHTS @ (GWAS["beta"].to_numpy() * study.dosages.var(axis=1))
    assert joint["effect_size"].to_list() == pytest.approx(inverse @ by_beta)


def test_the_originals_faults_are_gone(tmp_path, cli):
    flags = [word for name, path in write_files(tmp_path).items() for word in (f"--{name}", path)]
    (tmp_path / "db" / "t1.db").unlink()
    save(GWAS[:20], tmp_path / "g.txt")
    save(STUDY.sumstats(-Z), tmp_path / "g.txt.old")
    command = ["badgers", *flags, "--gwas_path", tmp_path / "g.txt", "--output_file", tmp_path / "out.csv"]
    code, _, said = cli(*command)
    assert code == 1
    assert "t1.db: no such file" in said
    assert "low coverage" in said
    expected = STUDY.z(WEIGHTS * (np.arange(120) < 20), Z, by_chromosome=False)
    found = pl.read_csv(tmp_path / "out.csv", null_values="NA")["zscore"].to_list()
    assert found == pytest.approx([expected[0], None, expected[2]])
    assert cli(*command).code == 1
    assert cli(*command, "--mult").code == 2


def test_an_imported_library_takes_positions_from_the_outcome(tmp_path):
    files = write_files(tmp_path)
    library = kinlocus.library_import(weights=files["model_db_path"], names=files["db_name"], out=tmp_path / "lib").path
    table = kinlocus.bwas(library=library, sumstats=GWAS, exclude_region="6:20000000-21000000").associations.sort(
        "trait"
    )
    kept = ~np.isin(np.arange(120), range(40, 46))
    assert table["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS * kept, Z))
    assert table["name"][2] == "Height"
    assert table["top_locus"].str.contains(r"^\d+:\d+-\d+$").all()
    assert set(kinlocus.bwas(library=library, sumstats=GWAS.drop("position")).associations["top_locus"]) <= {
        "1",
        "6",
        "19",
    }
    with pytest.raises(InputError, match=r"Neither the library nor .* has positions"):
        kinlocus.bwas(library=library, sumstats=GWAS.drop("position"), exclude_region="apoe")
    with_panel = kinlocus.library_import(weights=files["model_db_path"], bfile=STUDY.write(tmp_path / "panel"))
    table = kinlocus.bwas(library=with_panel, sumstats=GWAS).associations.sort("trait")
    assert table["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z))


@pytest.mark.parametrize("name", ["single_beta_se", "single_beta_p", "mult_beta_se", "mult_beta_p"])
def test_matches_the_original(shared_data, cli, name):
    folder = shared_data / "badgers"
    files = {"model_db_path": "weight_db", "covariance": "cov", "db_name": "traits.csv", "gwas_path": "sumstats.txt"}
    flags = [word for option, file in files.items() for word in (f"--{option}", folder / file)]
    flags += ["--se_column", "SE"] if name.endswith("se") else ["--pvalue_column", "Pvalue", "--se_column", "SE"]
    code, printed, _ = cli("badgers", *flags, *IGAP.split(), "--beta_column", "Beta", *["--mult"] * ("mult" in name))
    found, expected = pl.read_csv(io.StringIO(printed)), pl.read_csv(folder / "expected" / f"{name}.csv")
    assert (code, found.columns) == (0, expected.columns)
    assert_frame_equal(found, expected, rel_tol=1e-5, abs_tol=0)


def test_a_trait_list_may_have_a_title_or_be_in_memory(tmp_path):
    files = write_files(tmp_path) | {"gwas_path": GWAS}
    files["db_name"].write_text("Traits\nt0\nt2,Height\n")
    for listed in (
        files["db_name"],
        {"t0": "t0", "t2": "Height"},
        pl.DataFrame({"a": ["t0", "t2"], "b": [None, "Height"]}),
    ):
        result = kinlocus.badgers(**files | {"db_name": listed})
        assert (result.results["trait"].to_list(), result.failures) == (["t0", "Height"], {})
