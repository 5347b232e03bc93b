import gzip
import json

import numpy as np
import polars as pl
import pysam
import pytest
from family_data import REFERENCE, null_of, scan, sibships
from genotype_files import make_bed, make_bgen, make_pgen, make_vcf, names, needs_plink2, plink2, sites, vcf_records
from scipy import stats

import kinlocus

COLUMNS = (
    "chromosome base_pair_location effect_allele other_allele beta standard_error effect_allele_frequency p_value id n "
    "posterior_mean posterior_sd posterior_lower posterior_upper tail_probability log10_bf"
)
NUMBERS = ["beta", "standard_error", "log10_p_value", "posterior_mean", "posterior_sd", "log10_bf"]
ON_REFERENCE = (
    "--bfile",
    REFERENCE / "cohort",
    "--pheno",
    REFERENCE / "phenotypes.tsv",
    "--covar-name",
    "age",
    "female",
)
KINDS = {"stage": "ordinal", "case": "binary", "score": "quantitative"}


@pytest.fixture(scope="module")
def families():
    return sibships([4] * 60, 600, seed=1, frequencies=(0.1, 0.5), effect=1.5)


def phenotypes(data):
    columns = {"age": data.covariates[:, 0], "female": data.covariates[:, 1]}
    return pl.DataFrame({"IID": names(len(data.kinship)), **data.traits, **columns})


def in_memory(data, variants=None):
    fields = ["chromosome", "position", "id", "effect_allele", "other_allele"]
    table = pl.DataFrame(variants or sites(len(data.genotypes)), schema=fields, orient="row")
    return data.genotypes.T, names(len(data.kinship)), table


def run(data, trait="stage", **options):
    defaults = {"pheno": phenotypes(data), "pheno_name": trait, "trait_type": KINDS[trait], "covar_name": "age,female"}
    if not {"bfile", "pfile", "vcf", "bgen"} & set(options):
        defaults["genotypes"] = in_memory(data)
    return kinlocus.gwas(**{**defaults, "grm": data.kinship, **options})


def assert_same(first, second, tolerance=1e-5):
    assert first["id"].to_list() == second["id"].to_list()
    assert first[NUMBERS].to_numpy() == pytest.approx(second[NUMBERS].to_numpy(), rel=tolerance, abs=tolerance)


def test_command_writes_every_trait_with_the_reference_posteriors(cli, tmp_path):
    traits = ("--pheno-name", *KINDS, "--trait-type", *KINDS.values())
    outcome = cli("gwas", *ON_REFERENCE, *traits, "--grm", REFERENCE / "kinship", "--parquet", "--out", tmp_path)
    assert outcome.code == 0
    assert "Smallest P" in outcome.stdout
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t")
    for trait in KINDS:
        table = pl.read_csv(tmp_path / f"{trait}.tsv.gz", separator="\t")
        assert table.columns == COLUMNS.split()
        both = table.join(truth.filter(trait=trait), left_on="id", right_on="variant")
        assert both.height == 40
        assert ((both["posterior_mean"] - both["mean"]).abs() / both["sd"]).max() < 0.15
        assert pl.read_parquet(tmp_path / f"{trait}.parquet")["beta"].to_list() == pytest.approx(
            table["beta"].to_list()
        )
    with pysam.TabixFile(str(tmp_path / "stage.tsv.gz")) as indexed:
        assert [line.split("\t")[8] for line in indexed.fetch("1", 3_999_999, 4_000_000)] == ["v02"]

    null = pl.read_csv(tmp_path / "stage.null.tsv", separator="\t")
    assert null["parameter"].to_list() == ["1|2", "2|3", "3|4", "age", "female", "sigma", "heritability"]
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["traits"]["case"]["levels"] == {"0": 160, "1": 410}
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("People kept and lost", "Levels", "P = 5e-8", "QQ", "v02"))


def test_a_failed_trait_spares_the_others_and_shows_in_the_exit_code(cli, tmp_path):
    pl.read_csv(REFERENCE / "phenotypes.tsv", separator="\t").with_columns(flat=1).write_csv(tmp_path / "traits.csv")
    common = ("gwas", "--bfile", REFERENCE / "cohort", "--pheno", tmp_path / "traits.csv", "--no-kinship")
    assert cli(*common, "--pheno-name", "flat", "case", "--out", tmp_path / "both").code == 1
    assert [path.name for path in (tmp_path / "both").glob("*.null.tsv")] == ["case.null.tsv"]
    alone = cli(*common, "--pheno-name", "flat", "--out", tmp_path / "alone")
    assert alone.code == 2
    assert "flat" in alone.stderr.splitlines()[-1]


@pytest.mark.parametrize(("option", "message"), [(("--prior-sd", "0"), "--prior-sd"), (("--chr", "21"), "No variant")])
def test_bad_options_leave_no_result(cli, tmp_path, option, message):
    outcome = cli("gwas", *ON_REFERENCE, "--pheno-name", "case", "--no-kinship", *option, "--out", tmp_path)
    assert outcome.code == 2
    assert message in outcome.stderr
    assert not list(tmp_path.glob("*.gz"))


def test_every_format_gives_the_arrays_result(families, tmp_path):
    calls = families.genotypes[:40].astype(np.float32)
    calls[np.random.default_rng(0).random(calls.shape) < 0.03] = np.nan
    data = families._replace(genotypes=calls)
    make_bed(tmp_path / "x", calls)
    make_pgen(tmp_path / "x", calls)
    make_bgen(tmp_path / "x.bgen", calls)
    make_vcf(tmp_path / "x.vcf", vcf_records(calls), 240)
    expected = run(data).variants
    assert expected["beta"].to_numpy() == pytest.approx(scan(null_of(data, "stage"), calls).beta, abs=1e-5)
    assert expected["n"].to_list() == (~np.isnan(calls)).sum(1).tolist()
    for option, name in [("bfile", "x"), ("pfile", "x"), ("vcf", "x.vcf"), ("bgen", "x.bgen")]:
        assert_same(run(data, **{option: tmp_path / name}).variants, expected)


def test_a_batch_equals_separate_runs_with_different_missing_people(families):
    row = pl.int_range(pl.len())
    table = phenotypes(families).with_columns(pl.when(row % 7 > 0).then("stage"), pl.when(row > 30).then("score"))
    batch = run(families, pheno=table.reverse(), pheno_name=list(KINDS), trait_type=list(KINDS.values()), threads=2)
    assert [batch[trait].people for trait in KINDS] == [205, 240, 209]
    for trait in KINDS:
        assert_same(batch[trait].variants, run(families, trait, pheno=table, threads=1).variants, 1e-9)


def test_built_kinship_leaves_out_the_tested_chromosome(families):
    layout = [site for chromosome in "1234X" for site in sites(120, chromosome)]
    genotypes = in_memory(families, layout)
    found = run(families, "score", genotypes=genotypes, grm=None).variants
    frequency = families.genotypes.mean(1, keepdims=True) / 2
    standard = (families.genotypes - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    null = null_of(families._replace(kinship=standard[:480].T @ standard[:480] / 480), "score")
    rest = np.r_[standard[:120], standard[240:480]]
    second = scan(null.with_kinship(rest.T @ rest / 360), families.genotypes[120:240])
    assert found["beta"][120:240].to_numpy() == pytest.approx(second.beta, abs=1e-4)
    assert found["beta"][480:].to_numpy() == pytest.approx(scan(null, families.genotypes[480:]).beta, abs=1e-4)
    assert np.abs(second.beta - scan(null, families.genotypes[120:240]).beta).max() > 0.02

    # Neither the scan's filters nor the order of the file changes the kinship.
    assert_same(run(families, "score", genotypes=genotypes, grm=None, chr="2").variants, found[120:240])
    order = np.random.default_rng(0).permutation(600)
    shuffled = in_memory(families._replace(genotypes=families.genotypes[order]), [layout[row] for row in order])
    assert_same(run(families, "score", genotypes=shuffled, grm=None).variants, found, 1e-3)


def test_skipped_variants_have_their_reason(families, tmp_path):
    genotypes = families.genotypes[:6].copy()
    genotypes[1], genotypes[2], genotypes[3] = 0, np.arange(240) < 4, genotypes[0]
    layout = sites(6)
    layout[4] = ("1", 0, "unplaced", "A", "G")
    result = run(
        families, genotypes=in_memory(families._replace(genotypes=genotypes), layout), condition="rs1_0", out=tmp_path
    )
    assert result.variants["id"].to_list() == ["rs1_5"]
    skipped = result["stage"].skipped
    collinear = "collinear with the covariates"
    reasons = {
        "unplaced": "no valid position",
        "rs1_0": collinear,
        "rs1_1": "monomorphic",
        "rs1_2": "mac",
        "rs1_3": collinear,
    }
    assert dict(skipped.select("id", "reason").iter_rows()) == reasons
    assert skipped.drop_nulls("beta")["id"].to_list() == ["unplaced"]
    assert result.null_model.filter(parameter="rs1_0")["mean"].item() == pytest.approx(1.5, abs=0.8)


def test_a_truncated_file_leaves_no_result(families, tmp_path):
    make_vcf(tmp_path / "x.vcf", vcf_records(families.genotypes), 240)
    whole = gzip.compress((tmp_path / "x.vcf").read_bytes())
    (tmp_path / "x.vcf.gz").write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(kinlocus.InputError, match=r"x\.vcf\.gz"):
        run(families, vcf=tmp_path / "x.vcf.gz", out=tmp_path / "out")
    assert not list((tmp_path / "out").glob("*.gz"))


def test_heritability_says_when_it_cannot_be_trusted(families):
    assert "not estimable" in run(families, grm=np.eye(240))["stage"].heritability
    calls = families.genotypes
    by_state = 1 - np.abs(calls[:, :, None] - calls[:, None, :]).mean(0) / 2
    assert "not comparable" in run(families, grm=by_state)["stage"].heritability


@needs_plink2
@pytest.mark.parametrize(("trait", "suffix"), [("case", "logistic.hybrid"), ("score", "linear")])
def test_without_kinship_effects_agree_with_plink2(families, tmp_path, trait, suffix):
    make_bed(tmp_path / "x", families.genotypes[:60])
    phenotypes(families).with_columns(pl.col("case") + 1).insert_column(0, pl.Series("FID", ["0"] * 240)).write_csv(
        tmp_path / "p", separator="\t"
    )
    files = ("--bfile", tmp_path / "x", "--pheno", tmp_path / "p", "--pheno-name", trait, "--covar", tmp_path / "p")
    plink2(
        *files,
        "--covar-name",
        "age",
        "female",
        "--glm",
        "hide-covar",
        "omit-ref",
        "cols=+beta",
        "--out",
        tmp_path / "x",
    )
    theirs = pl.read_csv(tmp_path / f"x.{trait}.glm.{suffix}", separator="\t")
    ours = run(families, trait, bfile=tmp_path / "x", grm=None, no_kinship=True).variants
    assert ((ours["beta"] - theirs["BETA"]).abs() / theirs["SE"]).max() < 0.1
    assert (ours["standard_error"] / theirs["SE"]).median() == pytest.approx(1, abs=0.02)


def test_a_skewed_trait_gets_a_warning_that_normalizing_ends(families, caplog, tmp_path):
    skewed = np.exp(families.traits["score"] / 2).round(1)
    table = phenotypes(families).with_columns(score=skewed)
    run(families, "score")
    assert "far from normal" not in caplog.text
    run(families, "score", pheno=table)
    assert "far from normal" in caplog.text

    caplog.clear()
    found = run(families, "score", pheno=table, pheno_quantile_normalize=True, out=tmp_path)
    assert "far from normal" not in caplog.text
    assert "rank-based inverse normal" in (tmp_path / "report.html").read_text()
    by_hand = table.with_columns(score=stats.norm.ppf((stats.rankdata(skewed) - 0.5) / len(skewed)))
    assert_same(found.variants, run(families, "score", pheno=by_hand).variants, 1e-4)
