import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from score_study import Study, flip, read, save, swap

import kinlocus
from kinlocus.errors import InputError

STUDY = Study.draw()
RNG = np.random.default_rng(5)
COUNT = STUDY.variants.height
DEVIATION = STUDY.dosages.std(axis=1)
WEIGHTS = RNG.normal(size=(6, COUNT)) * (RNG.random((6, COUNT)) < 0.6)
WEIGHTS[1] = -100 * (WEIGHTS[0] + 0.5 * WEIGHTS[1])
APOE = 300 + 127  # 19:45,400,000
WEIGHTS[:, APOE] = [0, 0, 0, 12, 0, 0]
# Traits 0 and 2 are linked throughout, 1 through 0, and 3 at one variant.
SIGNAL = (WEIGHTS[0] + WEIGHTS[2]) * DEVIATION + 20 * (np.arange(COUNT) == APOE)
Z, Z_AGAIN = SIGNAL + 0.3 * RNG.normal(size=COUNT), SIGNAL / 2 + 0.3 * RNG.normal(size=COUNT)
GWAS, AGAIN = STUDY.sumstats(Z), STUDY.sumstats(Z_AGAIN, 2500)


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    return STUDY.write(tmp_path_factory.mktemp("panel") / "panel")


@pytest.fixture(scope="module")
def library(panel):
    return kinlocus.library_import(
        weights=STUDY.weights(WEIGHTS), bfile=panel, build="hg19", out=panel.parent / "lib"
    ).path


def scan(library, sumstats=GWAS, **options):
    return kinlocus.bwas(library=library, sumstats=sumstats, **options).associations.sort("outcome", "trait")


def test_in_its_own_panel_a_scan_is_regression_on_individuals(library):
    scores = WEIGHTS @ STUDY.dosages
    trait = 0.02 * scores[0] + np.random.default_rng(0).normal(size=301)
    named = ["t0", "t1", "t4"]
    result = kinlocus.bwas(library=library, sumstats=STUDY.gwas(trait), variance="genome", condition=named)
    single = result.associations.sort("trait")
    fits = [stats.linregress(score, trait) for score in scores]
    assert single["effect"].to_list() == pytest.approx([fit.slope for fit in fits])
    assert single["z"].to_list() == pytest.approx([fit.rvalue * np.sqrt(301) for fit in fits])
    assert single["effect_per_sd"].to_numpy() == pytest.approx(single["effect"].to_numpy() * scores.std(axis=1))
    design = np.column_stack([*scores[[0, 1, 4]], np.ones(301)])
    slopes, errors = np.linalg.lstsq(design, trait)[0], np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * trait.var())
    joint = result.conditional.filter(pl.col("model") == "named")
    assert joint["effect"].to_list() == pytest.approx(slopes[:3])
    assert joint["z"].to_list() == pytest.approx((slopes / errors)[:3])


def test_missing_variants_leave_numerator_and_denominator_alike(library):
    kept = np.random.default_rng(1).random(COUNT) < 0.7
    table = scan(library, flip(swap(GWAS, pl.Series(np.arange(COUNT) % 3 == 0))).filter(kept))
    assert table["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS * kept, Z))
    assert table["n_variants"].to_list() == ((WEIGHTS != 0) & kept).sum(axis=1).tolist()
    weight = (WEIGHTS * DEVIATION) ** 2
    assert table["coverage"].to_list() == pytest.approx(weight @ kept / weight.sum(axis=1))
    assert table["q_value"].to_list() == pytest.approx(stats.false_discovery_control(table["p_value"]))
    assert table["p_bonferroni"].to_list() == pytest.approx(np.minimum(6 * table["p_value"].to_numpy(), 1))


def test_corrected_p_values_keep_their_value_below_the_smallest_float(library, tmp_path):
    strong = STUDY.sumstats(8 * Z)
    result = kinlocus.bwas(library=library, sumstats=strong, replication=strong, out=tmp_path)
    for name, columns in {"associations": ["p_bonferroni", "q_value"], "meta": ["p_replication"]}.items():
        written = pl.read_csv(tmp_path / f"{name}.tsv", separator="\t", infer_schema=False).row(0, named=True)
        logs = -(stats.norm.logsf(abs(float(written.get("z_replication", written["z"])))) + np.log(2)) / np.log(10)
        for column in columns:
            mantissa, exponent = map(float, written[column].split("e"))
            assert 308 < -exponent - np.log10(mantissa) <= logs + 1e-4 < -exponent + np.log10(12)
    assert result.associations["p_bonferroni"][0] == 0


def test_effect_over_error_is_z_when_n_varies(library):
    table = scan(library, STUDY.sumstats(Z, np.where(np.arange(COUNT) % 2, 1000, 50_000)))
    assert (table["effect"] / table["standard_error"]).to_list() == pytest.approx(table["z"].to_list())
    assert (table["standard_error"] > 0).all()


def test_hits_are_labelled_by_their_evidence(library):
    table = scan(library)
    assert table["evidence"].to_list() == ["polygenic", "polygenic", "polygenic", "single locus", None, None]
    first, last = map(int, table["top_locus"][3].removeprefix("19:").split("-"))
    without = ~((STUDY.variants["chromosome"] == "19") & STUDY.variants["position"].is_between(first, last)).to_numpy()
    assert not without[APOE]
    assert table["z_without_top_locus"][3] == pytest.approx(STUDY.z(WEIGHTS[3] * without, Z))
    inflated = scan(library, STUDY.sumstats(10 * np.random.default_rng(2).normal(size=COUNT)))
    assert set(inflated["evidence"].drop_nulls()) == {"unconfirmed"}


def test_the_users_blocks_decide_the_second_p(library, tmp_path):
    (tmp_path / "b.bed").write_text("".join(f"chr{name}\t0\t90000000\n" for name in (1, 6, 19)))
    parts = (WEIGHTS * Z * DEVIATION).reshape(6, 3, -1).sum(axis=2)
    expected = 2 * stats.norm.sf(np.abs(parts.sum(axis=1)) / np.linalg.norm(parts, axis=1))
    assert scan(library, blocks=tmp_path / "b.bed")["p_polygenic"].to_list() == pytest.approx(expected)


def test_excluded_regions_change_the_variance_too(library, tmp_path):
    (tmp_path / "r.bed").write_text("1\t19999999\t20200000\n")
    kept = np.ones(COUNT, dtype=bool)
    kept[[0, 1, 10, APOE - 1, APOE, *range(150 + 25, 150 + 71)]] = False
    table = scan(library, exclude_region=["apoe", "mhc", tmp_path / "r.bed", "chr1:21,999,000-22,000,000"])
    assert table["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS * kept, Z))
    with pytest.raises(InputError, match="library is on GRCh37"):
        scan(library, exclude_region="1:5-9", build="GRCh38")


def test_a_score_that_loses_its_largest_weight_gets_no_p(panel):
    weights = WEIGHTS[2:4].copy()
    weights[1, APOE] = 1000
    library = kinlocus.library_import(weights=STUDY.weights(weights), bfile=panel, build="hg19")
    table = scan(library, GWAS.filter(np.arange(COUNT) != APOE))
    assert table["status"].to_list() == ["ok", "low coverage"]
    assert table.select("z", "p_value", "p_polygenic", "effect").row(1) == (None,) * 4
    assert scan(library, exclude_region="apoe")["status"].to_list() == ["ok", "ok"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (GWAS.with_columns(pl.col("position") + 777).drop("id"), "another genome build"),
        (GWAS.with_columns(id="x" + pl.col("id")).drop("position"), "IDs do not match.*no positions"),
        (GWAS.with_columns(other_allele=pl.lit("N")), "Check the allele columns"),
        (GWAS[:2], "only part of the genome"),
    ],
)
def test_few_matches_stop_with_the_likely_cause(library, table, cause):
    with pytest.raises(InputError, match=cause):
        scan(library, table)


def test_replication_pools_by_inverse_variance(library):
    result = kinlocus.bwas(library=library, sumstats=GWAS, replication=AGAIN)
    first, second = (result.associations.filter(role=role).sort("trait") for role in ("discovery", "replication"))
    meta, weights = result.meta.sort("trait"), np.array([first["standard_error"], second["standard_error"]]) ** -2.0
    assert meta["effect"].to_list() == pytest.approx(np.average([first["effect"], second["effect"]], 0, weights))
    assert meta["cochran_q"].to_list() == pytest.approx(
        (first["effect"] - second["effect"]).to_numpy() ** 2 / (1 / weights).sum(axis=0)
    )
    # With the same variants in both, the pooled scan is the scan of the pooled GWAS.
    pooled = scan(library, STUDY.sumstats((2 * Z + Z_AGAIN) / np.sqrt(5), 12_500))
    for column in ("z", "p_polygenic", "z_without_top_locus", "standard_error"):
        assert meta[column].to_list() == pytest.approx(pooled[column].to_list())
    row = result.enrichment.row(0, named=True)
    assert (row["discoveries"], row["discoveries_replicated"], row["p_value"]) == (4, 4, pytest.approx(1 / 15))


def test_a_hit_with_the_opposite_sign_in_replication_is_not_significant(library):
    meta = kinlocus.bwas(library=library, sumstats=GWAS, replication=STUDY.sumstats(-Z / 20, 100)).meta
    assert meta["p_value"].min() < 1e-10
    assert not meta["significant"].any()


def test_linear_effects_are_not_pooled_with_log_odds(library):
    ratios = GWAS.with_columns(odds_ratio=pl.col("beta").exp()).drop("beta")
    names = {"id": "SNP", "effect_allele": "A1", "other_allele": "A2", "eaf": "AF1"}
    linear = AGAIN.with_columns(pl.col("beta", "se") / 50).rename(names)
    options = {"library": library, "sumstats": ratios, "replication": linear}
    with pytest.raises(InputError, match=r"log odds.*linear.*--meta-weights sample-size"):
        kinlocus.bwas(**options)
    with pytest.raises(InputError, match=r"no sample size.*--n"):
        kinlocus.bwas(**options, meta_weights="sample-size")
    meta = kinlocus.bwas(**options, meta_weights="sample-size", n=[900, 1600]).meta.sort("trait")
    assert meta["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, 0.6 * Z + 0.8 * Z_AGAIN))
    assert meta["effect"].count() == 0


def test_an_option_for_one_file_cannot_reverse_another(library):
    unknown = GWAS.rename({"effect_allele": "A2", "other_allele": "A1"})
    assert scan(library, [unknown, AGAIN], effect_allele_column="A2")["z"][:6].equals(scan(library)["z"])
    fast_gwa = AGAIN.rename({"id": "SNP", "effect_allele": "A1", "other_allele": "A2", "eaf": "AF1"})
    with pytest.raises(InputError, match="fastGWA, where A2 is not the effect allele"):
        scan(library, [unknown, fast_gwa], effect_allele_column="A2")


def test_neither_n_nor_frequency_nor_effects_are_needed(library):
    expected = scan(library).select("z", "effect").to_numpy()
    assert scan(library, GWAS.drop("eaf", "p")).select("z", "effect").to_numpy() == pytest.approx(expected)
    only_z = STUDY.variants.with_columns(z=Z)
    assert scan(library, only_z)["z"].to_list() == pytest.approx(expected[:, 0])
    assert scan(library, only_z, n=10_000).select("z", "effect").to_numpy() == pytest.approx(expected)


def test_clusters_have_one_representative_and_conditioning_removes_a_passenger(library):
    result = kinlocus.bwas(library=library, sumstats=GWAS, replication=AGAIN, condition="t0")
    clusters = dict(result.clusters.select("trait", "cluster").rows())
    assert clusters["t0"] == clusters["t1"]
    assert sorted(result.clusters.filter("representative")["trait"]) == ["t0", "t2", "t3"]
    given = result.conditional.filter(model="given the named", study="meta-analysis")
    z = dict(given.select("trait", "z").rows())
    assert abs(z["t1"]) < 2 < 5 < z["t2"]
    assert kinlocus.bwas(library=library, sumstats=GWAS, clusters=4).clusters["representative"].all()


def test_a_strong_score_does_not_leak_into_another_through_a_small_panel():
    """Both have their weight on one chromosome, as at APOE. Without the panel's error, z has a variance of 12."""
    population, rng, found = Study.draw(per_chromosome=12, people=20_000), np.random.default_rng(1), []
    weights = rng.normal(size=(2, 36)) * (np.arange(36) < 12)
    weights[1] += weights[0]
    ld, strong = np.corrcoef(population.dosages), weights[0] * population.dosages.std(axis=1)
    signal, root = ld @ strong / np.sqrt(strong @ ld @ strong), np.linalg.cholesky(ld)
    for people in np.split(np.arange(12_000), 40):
        panel = (population.dosages[:, people].T, people, population.variants)
        library = kinlocus.library_import(weights=population.weights(weights), genotypes=panel)
        files = [population.sumstats(60 * signal + root @ rng.normal(size=36)) for _ in range(2)]
        tests = kinlocus.bwas(library=library, sumstats=files[0], replication=files[1], condition="t0,t1").conditional
        found.append(tests.filter(model="named", trait="t1")["z"])
    assert np.square(found).mean(axis=0) == pytest.approx([1, 1, 1], abs=0.5)


def test_collinear_scores_are_named(panel, caplog):
    weights = np.array([WEIGHTS[0], WEIGHTS[0] + 0.1 * WEIGHTS[4], 3 * WEIGHTS[0], WEIGHTS[2]])
    library = kinlocus.library_import(weights=STUDY.weights(weights), bfile=panel)
    table = kinlocus.bwas(library=library, sumstats=GWAS, condition="t0,t1,t2,t3").conditional.filter(model="named")
    assert table["status"][2] == "left out as collinear with t0"
    assert [status.split()[0] for status in table["status"]] == ["near-collinear", "near-collinear", "left", "ok"]
    assert table["z"].is_null().to_list() == [False, False, True, False]
    assert "collinear" in caplog.text


def test_the_command_writes_tables_and_a_safe_report(panel, tmp_path, cli):
    names = ["<script>x</script>", "=cmd|$a$", "t2", "t3", "t4", "t5"]
    kinlocus.library_import(weights=STUDY.weights(WEIGHTS, names), bfile=panel, out=tmp_path / "lib")
    first, second = (
        save(STUDY.sumstats(Z + 90 * (np.arange(COUNT) == APOE)), tmp_path / "igap.txt"),
        save(AGAIN, tmp_path / "adgc.txt"),
    )
    arguments = ["--library", tmp_path / "lib", "--sumstats", first, "--replication", second, "--out", tmp_path / "o"]
    code, printed, _ = cli("bwas", *arguments)
    assert code == 0
    assert "single locus" in printed
    text = (tmp_path / "o" / "associations.tsv").read_text()
    fixed = (
        "trait outcome effect standard_error z p_value p_polygenic n_variants coverage top_locus z_without_top_locus"
    )
    assert text.split()[:13] == [*fixed.split(), "evidence", "status"]
    strongest = text.splitlines()[1].split("\t")
    assert -int(strongest[5].split("e")[1]) == np.ceil(float(strongest[text.split().index("neg_log10_p")])) > 308
    assert "\n=" not in text
    page = (tmp_path / "o" / "report.html").read_text()
    assert "<script>x" not in page
    assert page.count("<figure") == len(list((tmp_path / "o").glob("*.png"))) == 5


def test_one_bad_outcome_does_not_stop_the_others(library, tmp_path, cli):
    files = [save(table, tmp_path / f"{name}.tsv") for name, table in {"a": GWAS, "b": GWAS[:2], "c": AGAIN}.items()]
    assert cli("bwas", "--library", library, "--sumstats", *files, "--out", tmp_path / "o").code == 1
    table = read(tmp_path / "o" / "associations.tsv")
    assert table.filter(outcome="c").sort("trait")["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS, Z_AGAIN))
    assert table["q_value"].to_list() == pytest.approx(stats.false_discovery_control(table["p_value"]))
    assert list(json.loads((tmp_path / "o" / "run.json").read_text())["failures"]) == ["b"]
    follow = scan(library, AGAIN, traits_from=tmp_path / "o" / "associations.tsv")
    assert follow["z"].to_list() == pytest.approx(STUDY.z(WEIGHTS[:4], Z_AGAIN))


def test_the_output_of_gwas_is_an_outcome(library, panel, tmp_path):
    score = WEIGHTS[2] @ STUDY.dosages
    trait = score / score.std() + np.random.default_rng(3).normal(size=301)
    phenotypes = pl.DataFrame({"IID": [f"p{at}" for at in range(301)], "y": trait})
    kinlocus.gwas(bfile=panel, pheno=phenotypes, pheno_name="y", no_kinship=True, out=tmp_path)
    table = scan(library, tmp_path / "y.tsv.gz", variance="genome")
    assert table["coverage"].min() == pytest.approx(1)
    assert table["effect"][2] == pytest.approx(stats.linregress(score, trait).slope, rel=0.05)
