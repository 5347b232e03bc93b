import gzip

import numpy as np
import polars as pl
import pytest
import yaml
from score_study import Study, read, save, swap

import kinlocus
from kinlocus.errors import InputError
from kinlocus.io.sumstats.reader import open_sumstats
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, StatedSize, sample_sizes

GWAS = Study.draw(per_chromosome=10, people=50).sumstats(np.linspace(-3, 3, 30))
# 1:1-100 moves to 1:1001-1100, and 1:201-300 to 2:900-801, reversed.
CHAIN = "chain 1 chr1 5000 + 0 100 chr1 5000 + 1000 1100 1\n100\n\n"
CHAIN += "chain 1 chr1 5000 + 200 300 chr2 1000 - 100 200 2\n100\n\n"


def test_every_row_is_written_or_given_a_reason(tmp_path, cli):
    faulty = [GWAS[0], swap(GWAS[1]), GWAS[2].with_columns(pl.col("beta") * 1.2)]
    faulty += [
        GWAS[3].with_columns(position=None, id=pl.lit("rs1")),
        GWAS[4].with_columns(other_allele=pl.lit("<CN0>")),
    ]
    table = pl.concat([GWAS.reverse(), *faulty], how="vertical_relaxed")
    code, printed, _ = cli(
        "sumstats", save(table, tmp_path / "ad.txt"), "--n", 900, "--build", "hg19", "--out", tmp_path / "o"
    )
    written, skipped = read(tmp_path / "o" / "ad.tsv.gz"), read(tmp_path / "o" / "ad.skipped.tsv.gz")
    expected = GWAS.filter(np.arange(30) != 2)
    assert code == 0
    assert written.select("rsid", "effect_allele").rows() == expected.select("id", "effect_allele").rows()
    assert written["beta"].to_list() == pytest.approx(expected["beta"].to_list(), rel=1e-4)
    assert skipped.height == 6
    assert "2 copy of another row" in printed
    assert "2 conflicting duplicate" in printed
    description = yaml.safe_load((tmp_path / "o" / "ad.tsv.gz-meta.yaml").read_text())
    assert (description["genome_assembly"], description["samples"]) == ("GRCh37", [{"sample_size": 900}])
    with pytest.raises(InputError, match="is on GRCh37"):
        kinlocus.sumstats(tmp_path / "o" / "ad.tsv.gz", build="GRCh38")


@pytest.mark.parametrize("absent", [[], ["position"], ["other_allele"]])
def test_a_tiny_p_and_a_missing_column_survive(tmp_path, absent):
    table = GWAS[:2].with_columns(beta=pl.Series([-99.0, 0.1]), se=1.0, p=pl.Series(["1e-2134", "0.92"]))
    result = kinlocus.sumstats(table.drop("eaf", *absent), out=tmp_path)
    assert "e-2134\t" in gzip.decompress(result.path.read_bytes()).decode()
    assert result.results["log10_p_value"][0] == pytest.approx(-2134)
    assert kinlocus.sumstats(result.path).results["beta"].to_list() == [-99, 0.1]


def test_a_file_of_z_scores_keeps_them(tmp_path):
    table = GWAS.with_columns(z=pl.col("beta") / pl.col("se")).drop("beta", "se")
    again = kinlocus.sumstats(kinlocus.sumstats(table, out=tmp_path).path)
    assert again.results["z"].to_list() == pytest.approx(table["z"].to_list(), rel=1e-4)


def test_a_file_of_which_nothing_is_left_is_a_failure():
    assert kinlocus.sumstats(GWAS.with_columns(pl.col("eaf") + 100)).failures


def test_the_scale_survives_conversion(tmp_path):
    table = GWAS.with_columns(odds_ratio=pl.col("beta").exp()).drop("beta")
    assert kinlocus.sumstats(kinlocus.sumstats(table, out=tmp_path).path).scale == "log odds"


def test_liftover(tmp_path):
    (tmp_path / "a.chain").write_text(CHAIN)
    table = GWAS[:5].with_columns(
        position=pl.Series([1, 100, 101, 201, 250]), effect_allele=pl.lit("A"), other_allele=pl.Series([*"GGGG", "AT"])
    )
    result = kinlocus.sumstats(table, chain=tmp_path / "a.chain", build="GRCh38")
    moved = result.results.select("chromosome", "base_pair_location", "effect_allele", "other_allele")
    assert moved.rows() == [(1, 1001, "A", "G"), (1, 1100, "A", "G"), (2, 900, "T", "C")]
    assert result.results["beta"].to_list() == pytest.approx(table["beta"][[0, 1, 3]].to_list())
    assert result.dropped_counts == {"not in the chain file": 1, "indel on a reversed segment": 1}
    (tmp_path / "a.chain").write_text("not a chain\n")
    with pytest.raises(InputError, match=r"a\.chain"):
        kinlocus.sumstats(table, chain=tmp_path / "a.chain")


def test_published_files_convert_without_options(shared_data):
    for path in (shared_data / "sumstats").iterdir():
        if path.suffix != ".yaml":
            result = kinlocus.sumstats(path)
            assert result.results.height > 2 * result.dropped.height or "dirty" in path.name or "ALS" in path.name, (
                path.name
            )
            assert result.results["p_value"].is_between(0, 1).all()


@pytest.mark.parametrize(
    ("columns", "described"),
    [
        ({"n": 1000, "neff": 640.5, "info": 0.7}, {}),
        ({"n_case": 200, "n_ctrl": 800}, {}),
        ({"n": 1000}, {"samples": [{"sample_size": 1000, "case_count": 200, "control_count": 800}]}),
    ],
)
def test_a_converted_file_keeps_its_share_of_cases_and_its_quality(tmp_path, columns, described):
    def facts(path):
        file = open_sumstats(path, {})
        rows = file.read(extras=["info", *SIZE_EXTRAS]).rows
        sizes = sample_sizes(rows, file, StatedSize())
        return sizes.effective.tolist(), sizes.case_share, rows.select(pl.col("^info$")).rows()

    given = save(GWAS.drop("n", strict=False).with_columns(**columns), tmp_path / "ad.tsv")
    (tmp_path / "ad.tsv-meta.yaml").write_text(yaml.safe_dump(described))
    converted = facts(kinlocus.sumstats(given, out=tmp_path / "o").path)
    assert converted == facts(given)
    assert converted[0][0] == pytest.approx(640, abs=0.6)


def test_snps_marked_as_reversed_are_turned_to_the_forward_strand():
    alleles = {"effect_allele": pl.Series(["A", "A", "AT"]), "other_allele": pl.Series(["T", "T", "A"])}
    table = GWAS[:3].with_columns(**alleles, strand=pl.Series(["+", "-", "-"]))
    turned = kinlocus.sumstats(table).results.select("effect_allele", "other_allele")
    assert turned.rows() == [("A", "T"), ("T", "A"), ("AT", "A")]


def test_a_scans_log_odds_are_not_pooled_with_its_linear_effects(tmp_path):
    files = [save(GWAS, tmp_path / f"{name}.tsv") for name in ("case", "height")]
    notes = (
        "binary, and beta is a population-averaged log odds ratio",
        "quantitative, and beta is in the trait's units",
    )
    for file, note in zip(files, notes, strict=True):
        file.with_suffix(".tsv-meta.yaml").write_text(yaml.safe_dump({"author_notes": f"The trait is {note}."}))
    with pytest.raises(InputError, match=r"log odds; .*linear"):
        kinlocus.meta(sumstats=files)
