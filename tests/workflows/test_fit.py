import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from family_data import REFERENCE, reference
from scipy import special, stats
from visit_study import simulate_visits

import kinlocus
from kinlocus.errors import InputError

STUDY = simulate_visits(300, 1100, scores=4, effect=0.5)
VISITS, SCORES = STUDY
FAMILIES = {"bfile": REFERENCE / "cohort", "grm": REFERENCE / "kinship", "pheno": REFERENCE / "phenotypes.tsv"}
WORDS = ["no", "possible", "probable", "definite"]


def fit(formula, pheno=VISITS, **options):
    kind = "ordinal" if formula.startswith("stage") else None
    return kinlocus.fit(pheno=pheno, formula=formula, **{"repeated": True, "trait_type": kind, **options})


def estimate(result, name, column="mean"):
    return result.parameters.filter(parameter=name)[column].item()


def assert_same(one, other):
    assert np.allclose(*(result.parameters.select("mean", "sd").fill_null(0) for result in (one, other)), atol=2e-3)


@cache
def ordinal():
    return fit("stage ~ age + sex + (1 | FID)")


def test_known_truth_is_recovered():
    truth = {"age": 0.05, "sex": 0.3, "1|2": 2.7, "3|4": 5.7, "sigma[person]": 0.97, "sigma[FID]": 0.78}
    for name, value in truth.items():
        assert abs(estimate(ordinal(), name) - value) < 3 * estimate(ordinal(), name, "sd")
    assert estimate(ordinal(), "sex", "odds_ratio") == pytest.approx(np.exp(estimate(ordinal(), "sex")))
    assert (ordinal().traits["stage"]["people"], ordinal().traits["stage"]["rows"]) == (300, 1100)


def test_options_and_files_give_the_formulas_model():
    people = VISITS.select("IID", "sex").unique("IID")
    options = {"pheno_name": "stage", "trait_type": "ordinal", "covar_name": ["AGE", "sex"], "random": "fid"}
    assert_same(kinlocus.fit(pheno=VISITS.drop("sex").reverse(), covar=people, repeated=True, **options), ordinal())
    assert_same(fit("memory ~ age + sex + site", all_pairs=True), fit("memory ~ (age + sex + site)^2"))


def test_families_numbered_within_sites():
    local = VISITS.with_columns(number=pl.col("FID").rank("dense").over("site"))
    assert_same(fit("memory ~ (1 | site/number)", local), fit("memory ~ (1 | site) + (1 | FID) + (1 | IID)"))


def test_family_zero_is_no_family():
    is_alone = pl.col("FID") < "F3"
    zeros, own = (VISITS.with_columns(FID=pl.when(is_alone).then(x).otherwise("FID")) for x in (pl.lit("0"), "IID"))
    assert_same(fit("memory ~ (1 | FID)", zeros), fit("memory ~ (1 | FID)", own))


def test_an_interaction_is_least_squares_wherever_zero_lies():
    rng = np.random.default_rng(0)
    year, sex = rng.normal(1950, 8, 2000), rng.integers(2, size=2000)
    trait = 0.05 * (year - 1950) * sex + 0.004 * (year - 1950) ** 2 + rng.normal(size=2000)
    table = {"IID": np.arange(2000), "y": trait, "year of birth": year, "sex": sex}
    found = fit("y ~ `year of birth` * sex + I(`year of birth`^2)", table, repeated=False).parameters[:5]
    design = np.c_[np.ones(2000), year, sex, year**2, year * sex]
    exact = np.linalg.lstsq(design / design.max(axis=0), trait)[0] / design.max(axis=0)
    assert np.abs((found["mean"].to_numpy() - exact) / found["sd"].to_numpy()).max() < 0.05


def test_missing_values_lose_visits_and_people_are_counted():
    gaps = VISITS.with_columns(age=pl.when((pl.col("IID") != "P0") & (pl.int_range(pl.len()) % 9 > 0)).then("age"))
    found, complete = fit("memory ~ age", gaps), gaps.drop_nulls("age")
    assert_same(found, fit("memory ~ age", complete))
    assert (found.traits["memory"]["people"], found.traits["memory"]["rows"]) == (
        complete["IID"].n_unique(),
        len(complete),
    )


def test_level_probabilities_average_over_the_random_effects():
    table = ordinal().level_probabilities.filter(by="sex", value="1")
    cuts = np.array([estimate(ordinal(), name) for name in ("1|2", "2|3", "3|4")])
    sd = np.hypot(estimate(ordinal(), "sigma[person]"), estimate(ordinal(), "sigma[FID]"))
    predictor = estimate(ordinal(), "age") * VISITS["age"].to_numpy() + estimate(ordinal(), "sex")
    moves = sd * special.ndtri((np.arange(200) + 0.5) / 200)
    below = special.expit(cuts[:, None, None] - predictor[:, None] - moves).mean(axis=(1, 2))
    assert table["probability"].to_numpy() == pytest.approx(np.diff(below, prepend=0, append=1), abs=0.003)
    assert (table["lower"] < table["probability"]).all() and (table["probability"] < table["upper"]).all()


def test_a_variant_as_a_term():
    common = int(np.nanvar(reference().genotypes, axis=1).argmax())
    name = f"v{common + 1:02}"
    result = kinlocus.fit(**FAMILIES, formula=f"stage ~ age + female + {name}", trait_type="ordinal", by=name)
    scan = kinlocus.gwas(**FAMILIES, formula="stage ~ age + female", trait_type="ordinal").variants[common]
    assert estimate(result, name) == pytest.approx(
        scan["posterior_mean"].item(), abs=0.15 * scan["posterior_sd"].item()
    )
    assert result.level_probabilities["value"].unique(maintain_order=True).to_list() == ["0 A", "1 A", "2 A"]
    assert estimate(result, "heritability", "lower") < estimate(result, "heritability")


def test_proportional_odds_finds_the_term_that_breaks_it():
    rng = np.random.default_rng(1)
    fair, unfair, rare = rng.normal(size=1500), rng.integers(2, size=1500), np.arange(1500) < 6
    latent = fair + rng.logistic(size=1500)
    table = {"IID": np.arange(1500), "fair": fair, "unfair": unfair, "rare": rare.astype(int)}
    table["stage"] = (latent > -1).astype(int) + (latent + unfair > 1.5)
    odds = fit("stage ~ fair + unfair + rare", table, repeated=False).proportional_odds
    p_values = dict(odds.select("term", "p_value").rows())
    assert p_values["unfair"] < 1e-4 < 0.05 < p_values["fair"] and p_values["rare"] is None


def test_recodings_equal_columns_recoded_by_hand():
    table = VISITS.with_columns(
        word=pl.col("stage").replace_strict([1, 2, 3, 4], WORDS), case=pl.col("stage") > 2, rank=pl.col("stage") - 1
    )
    binary = fit("word ~ age", table, levels=WORDS, recode="binary", cases_from="Probable")
    assert_same(binary, fit("case ~ age", table))
    assert list(binary.traits["word"]["levels"]) == ["no or possible", "probable or definite"]
    numeric = fit("word ~ age", table, levels=WORDS, recode="numeric")
    assert_same(numeric, fit("rank ~ age", table, trait_type="quantitative"))


def test_several_matrices_and_a_stated_order():
    order = SCORES.reverse()
    family = order["FID"].to_numpy()
    siblings = 0.5 * (family[:, None] == family) + 0.5 * np.eye(300)
    found = fit("memory ~ age", grm=[siblings, np.kron(np.eye(150), [[1, 0.5], [0.5, 1]])], grm_ids=order["IID"])
    shares = estimate(found, "share[kinship1]"), estimate(found, "share[kinship2]")
    assert shares[0] > 2 * shares[1] and estimate(found, "heritability") == pytest.approx(sum(shares))
    with pytest.raises(InputError, match="--grm-ids"):
        fit("memory ~ age", grm=siblings)


def test_components_that_the_data_cannot_tell_apart_are_named(caplog):
    family = SCORES["FID"].to_numpy()
    siblings = 0.5 * (family[:, None] == family) + 0.5 * np.eye(300)
    fit("memory ~ (1 | FID)", grm=siblings, grm_ids=SCORES["IID"])
    assert "kinship and FID link the same pairs alike" in caplog.text


def test_scores():
    sex = VISITS.select("IID", female=3 * pl.col("sex")).unique("IID")
    scores = SCORES.join(sex, on="IID").with_columns(flat=7.0, huge=pl.col("S1") * -1e9 + 1e10, empty=None)
    table = fit("memory + impaired ~ age + sex + (1 | FID)", scores=scores).associations
    rows = {(row["trait"], row["score"]): row for row in table.iter_rows(named=True)}
    statuses = [rows["memory", name]["status"] for name in ("S2", "female", "flat", "empty")]
    assert statuses == ["ok", "collinear with the covariates", "constant", "too few values"]
    assert rows["impaired", "huge"]["z"] == pytest.approx(-rows["impaired", "S1"]["z"], rel=1e-3)
    tested = table.drop_nulls("p_value")
    assert tested["q_value"].to_numpy() == pytest.approx(stats.false_discovery_control(tested["p_value"]))

    # A score is what it would be as a covariate.
    for name in ("S1", "S2"):
        joint = fit(f"memory ~ age + sex + {name} + (1 | FID)", VISITS.join(SCORES, on="IID"))
        mean, sd, row = estimate(joint, name), estimate(joint, name, "sd"), rows["memory", name]
        assert row["beta"] == pytest.approx(mean, abs=0.2 * sd)
        assert row["standard_error"] == pytest.approx(sd, rel=0.1)
        assert row["beta_per_sd"] == pytest.approx(row["beta"] * SCORES[name].std(ddof=0))


def test_a_strong_score_has_the_standard_error_of_a_regression():
    rng = np.random.default_rng(5)
    score = stats.zscore(rng.normal(size=500))
    people = pl.DataFrame({"IID": np.arange(500).astype(str), "strong": score}).with_columns(
        height=2 * score + rng.normal(size=500), ill=(2 * score > rng.logistic(size=500)).astype(int)
    )
    found = fit("height + ill ~ 1", people, repeated=False, scores=people, score_name="strong").associations
    height, ill = (found.filter(trait=name).row(0, named=True) for name in ("height", "ill"))
    assert height["standard_error"] == pytest.approx(stats.linregress(score, people["height"]).stderr, rel=0.01)
    design, logistic = np.c_[np.ones(500), score], np.zeros(2)
    for _ in range(12):
        risk = special.expit(design @ logistic)
        covariance = np.linalg.inv(design.T * risk * (1 - risk) @ design)
        logistic += covariance @ design.T @ (people["ill"].to_numpy() - risk)
    assert (ill["beta"], ill["standard_error"]) == pytest.approx((logistic[1], covariance[1, 1] ** 0.5), rel=0.01)


def test_a_score_that_explains_most_of_the_variance_between_people_is_what_it_is_as_a_covariate():
    rng, person = np.random.default_rng(6), np.repeat(np.arange(300), 4)
    score, own = stats.zscore(rng.normal(size=300))[person], 0.4 * rng.normal(size=300)[person]
    visits = pl.DataFrame({"IID": person.astype(str), "strong": score}).with_columns(
        height=score + own + rng.normal(size=1200), ill=(score + own > rng.logistic(size=1200)).astype(int)
    )
    found = fit("height + ill ~ 1", visits, scores=visits.unique("IID"), score_name="strong").associations
    joint = fit("height + ill ~ strong", visits).parameters.filter(parameter="strong")
    height, ill = (found.filter(trait=name).select("beta", "standard_error").row(0) for name in ("height", "ill"))
    assert height == pytest.approx(joint.select("mean", "sd").row(0), rel=0.02)
    # A plain regression estimates the population-averaged effect, though with too small a standard error.
    plain = fit("ill ~ strong", visits.with_columns(IID=pl.int_range(1200)), repeated=False)
    assert ill[0] == pytest.approx(estimate(plain, "strong"), abs=0.25 * ill[1])
    assert ill[1] == pytest.approx(joint["sd"][1], rel=0.08)


@pytest.mark.parametrize(
    ("columns", "scores"),
    [
        ("memory ALLELE_CT NAMED_ALLELE_DOSAGE_SUM a_AVG b_AVG a_SUM b_SUM", "a_AVG b_AVG"),
        ("PHENO1 DENOM NAMED_ALLELE_DOSAGE_SUM SCORE1_SUM", "SCORE1_SUM"),
        ("PHENO CNT CNT2 SCORESUM", "SCORESUM"),
        ("memory a_AVG", "a_AVG memory"),
    ],
)
def test_the_phenotypes_and_counts_in_plinks_files_are_not_scores(columns, scores):
    table = SCORES.select("IID", **dict.fromkeys(columns.split(), pl.col("S1")))
    assert sorted(fit("memory ~ age", scores=table).associations["score"]) == scores.split()


def test_a_score_under_dense_kinship_keeps_its_far_values():
    people = pl.read_csv(FAMILIES["pheno"], separator="\t")
    people = people.with_columns(skewed=-np.random.default_rng(3).lognormal(size=570))
    alone = fit("score ~ age", **FAMILIES, scores=people.select("IID", "skewed")).associations
    joint = fit("score ~ age + skewed", **FAMILIES | {"pheno": people}, minus_nine="value")
    assert alone["beta"].item() == pytest.approx(estimate(joint, "skewed"), abs=0.05 * estimate(joint, "skewed", "sd"))
    assert alone["standard_error"].item() == pytest.approx(estimate(joint, "skewed", "sd"), rel=0.02)


def test_a_scan_takes_visits_and_components():
    """A variant's effect is what it would be as a term, while its counts are of people."""
    rng, ids = np.random.default_rng(2), SCORES["IID"]
    dosages = np.c_[np.digitize(stats.zscore(SCORES["S1"]), [-0.5, 1]), rng.binomial(2, 0.3, (300, 400))].astype(float)
    dosages[:, 1] = np.arange(300) < 4
    variants = pl.DataFrame({"chromosome": np.arange(401) % 3 + 1, "position": np.arange(401) + 1}).with_columns(
        id=pl.format("v{}", "position"), effect_allele=pl.lit("A"), other_allele=pl.lit("G")
    )
    options = {"genotypes": (dosages, pl.DataFrame({"iid": ids}), variants), "pheno": VISITS, "repeated": True}
    formula = "memory + impaired ~ age * sex + (1 | FID) + (1 | site)"
    scan, joint = kinlocus.gwas(formula=formula, **options), kinlocus.fit(formula=formula + " + v1", **options)
    for trait in ("memory", "impaired"):
        row, term = scan[trait].variants.row(0, named=True), joint.parameters.filter(trait=trait, parameter="v1")
        assert (row["n"], row["effect_allele_frequency"]) == (300, pytest.approx(dosages[:, 0].mean() / 2, abs=1e-4))
        assert row["posterior_mean"] == pytest.approx(term["mean"].item(), abs=0.3 * term["sd"].item())
        assert row["posterior_sd"] == pytest.approx(term["sd"].item(), rel=0.1)
        assert scan[trait].skipped.height == 1 and 0.7 < scan[trait].inflation < 1.3
        assert "sigma[site]" in scan[trait].null_model["parameter"]


def test_command_line(cli, tmp_path):
    VISITS.rename({"age": "<b>age$"}).write_csv(tmp_path / "visits.csv")
    (tmp_path / "scored").mkdir()
    SCORES[5:].write_csv(tmp_path / "scored" / "scores.tsv", separator="\t")
    common = ["fit", "--pheno", tmp_path / "visits.csv", "--repeated", "--formula", "impaired + stage ~ `<b>age$`"]
    outcome = cli(*common, "--out", tmp_path / "a")
    assert outcome.code == 1 and "stage failed" in outcome.stdout and "300 people, 1,100 visits" in outcome.stdout
    assert {"parameters.tsv", "impaired.levels.png"} <= {path.name for path in (tmp_path / "a").iterdir()}
    assert "<b>age" not in (tmp_path / "a" / "report.html").read_text()
    outcome = cli(*common, "--trait-type", "ordinal", "--scores", tmp_path / "scored", "--out", tmp_path / "b")
    assert outcome.code == 0
    assert pl.read_csv(tmp_path / "b" / "associations.tsv", separator="\t")["n"].to_list() == [295] * 8
    assert json.loads((tmp_path / "b" / "run.json").read_text())["traits"]["stage"]["people"] == 295


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("memory ~ age", {"repeated": False}, "give --repeated"),
        ("memory ~ sex", {"pheno": VISITS.drop("FID", "IID")}, "no column of person IDs"),
        ("memory ~ agee", {}, "Did you mean 'age'"),
        ("memory ~ (1 | clinic)", {}, "no column 'clinic'"),
        ("memory ~ age", {"covar": VISITS}, "go in the --pheno table"),
        ("memory ~ age", {"pheno_name": "speed"}, "different traits"),
        ("memory ~ age", {"by": "sex"}, "not in the model"),
        ("memory ~ age", {"condition": "rs1"}, "no genotypes"),
        ("memory ~ age", {"recode": "numeric"}, "for ordinal traits"),
        ("stage ~ age", {"recode": "binary"}, "one of 2, 3, 4"),
        ("sex ~ age", {}, "never changes"),
        ("memory ~ age", {"scores": pl.concat([SCORES, SCORES])}, "listed again"),
        ("score ~ agee", FAMILIES, "no variant's ID, and .* Did you mean 'age'"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit(formula, **options)


def test_gmmat_example(shared_data):
    found = fit("y.repeated ~ sex", shared_data / "gmmat" / "pheno2.txt", grm=shared_data / "gmmat" / "GRM.txt.bz2")
    for name, variance in {"sigma[kinship]": 0.241, "sigma[person]": 0.213, "sigma_e": 0.509}.items():
        assert estimate(found, name) == pytest.approx(variance**0.5, abs=0.35 * estimate(found, name, "sd"))


def test_sampling_agrees():
    few = VISITS.filter(pl.col("FID") < "F3")
    exact, fast = fit("memory ~ age * sex", few, method="mcmc"), fit("memory ~ age * sex", few)
    gaps = (exact.parameters["mean"] - fast.parameters["mean"]) / exact.parameters["sd"]
    assert gaps.abs().max() < 0.2 and exact.traits["memory"]["mcmc"]["converged"]
