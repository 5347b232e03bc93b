"""Methods say what a run did, and a page tells nothing about one person."""

import html
import re

import numpy as np
import polars as pl
import pytest
from scan_tables import digest_of, scan
from scipy.stats import chi2

import kinlocus
from kinlocus.report import gwas_text
from kinlocus.report.cohort import private_covariates, summarise_cohort
from kinlocus.report.digest import COMMON
from kinlocus.report.model import model_methods
from kinlocus.report.tables import readable
from kinlocus.report.wording import in_ranges, listed

PEOPLE, VARIANTS = 200, 40
FACTS = {"type": "binary", "people": 90, "rows": 90, "levels": {"0": 60, "1": 30}, "random_intercepts": {}}


def text_of(folder, section=None):
    page = (folder / "report.html").read_text()
    if section:
        page = re.search(f'<section id="{section}">.*?</section>', page, re.DOTALL)[0]
    return html.unescape(re.sub("<.*?>", " ", re.sub("</?span>", "", page)))


@pytest.fixture(scope="module")
def study():
    """The first person has an extreme trait, a site of their own, and the only copy of the allele `private`."""
    rng = np.random.default_rng(5)
    dosages = rng.binomial(2, 0.3, (PEOPLE, VARIANTS)).astype(float)
    dosages[:, 0] = np.arange(PEOPLE) == 0
    ids = [f"p{number}" for number in range(PEOPLE)]
    variants = pl.DataFrame({"id": ["private", *(f"v{at}" for at in range(1, VARIANTS))]}).with_columns(
        chromosome=1,
        position=pl.int_range(1, VARIANTS + 1) * 3_000_017,
        effect_allele=pl.lit("A"),
        other_allele=pl.lit("G"),
    )
    size = rng.normal(size=PEOPLE) + 20 * dosages[:, 0] + 1.5 * dosages[:, 7]
    sites = ["lonely", *rng.choice(["a", "b"], PEOPLE - 1)]
    pheno = pl.DataFrame({"IID": ids, "size": size, "case": (size > 1).astype(int), "site": sites})
    return {"genotypes": (dosages, ids, variants), "pheno": pheno, "threads": 1}


def test_a_page_does_not_name_an_allele_that_one_person_has(study, tmp_path):
    result = kinlocus.gwas(**study, pheno_name="size", no_kinship=True, mac=1, out=tmp_path / "scan")
    kinlocus.loci(result, out=tmp_path / "loci")
    best = result.top.row(0, named=True)
    assert best["id"] == result.loci.loci["id"][0] == "private"
    for folder in tmp_path.iterdir():
        page = text_of(folder)
        assert not any(secret in page for secret in ("private", "3,000,017", f"{best['beta']:.4g}"))
        assert "v7" in page
        assert "with under 5 copies" in text_of(folder, "care")
        assert not any("private" in path.read_text() for path in folder.glob("*.svg"))


def test_a_page_does_not_give_the_effect_of_one_person_s_category(study, tmp_path):
    result = kinlocus.fit(pheno=study["pheno"], pheno_name=["size", "case"], covar_name="site", out=tmp_path)
    effect = result.parameters.filter(trait="size", parameter="site=lonely")["mean"].item()
    assert effect > 10
    assert f"{effect:.4g}" not in text_of(tmp_path)
    assert "lonely" not in text_of(tmp_path, "found") + text_of(tmp_path, "section-1") + text_of(tmp_path, "section-2")
    assert "site=b" in text_of(tmp_path, "section-1")


def test_the_cohort_figure_does_not_place_a_few_carriers():
    values, people = np.repeat([0, 1], 50), np.arange(100)
    summary = summarise_cohort(
        ["a", "b"], values, people, ["one", "some"], np.c_[people == 3, people % 50 < 2 + 8 * values]
    )
    assert private_covariates(summary) == ["one"]
    assert summary.drop_nulls("mean").select("level", "covariate", "mean").rows() == [("b", "some", 0.2)]


def test_a_scan_s_methods_follow_its_settings(study, tmp_path):
    kinlocus.gwas(**study, pheno_name="case", no_kinship=True, prior_sd=np.inf, exclude=["v3"], out=tmp_path)
    methods = text_of(tmp_path, "methods")
    cases = study["pheno"]["case"].sum()
    assert all(said in methods for said in (f"200 people with {cases} cases", "flat prior", "list of exclusions"))
    assert not any(said in methods for said in ("linear mixed model (", "Bayes factor", "lambda", "t test"))
    assert "log10 BF" not in text_of(tmp_path)


def test_methods_name_the_random_effects_and_covariates_that_each_trait_had():
    kinship, components = {"source": "a", "matrices": 2}, [f"PC{number}" for number in range(1, 21)]
    traits = {"one": FACTS | {"covariates": ["sex", *components]}, "other": FACTS | {"covariates": components}}
    methods = model_methods(traits, kinship)
    assert "adjusted for sex and PC1 to PC20 (other without sex)" in methods
    assert "each of 2 supplied relationship matrices" in methods
    by_site = {"covariates": [], "random_intercepts": {"site": 3}, "random_effect": True}
    methods = model_methods({"one": FACTS | by_site | {"heritability": "not estimable: almost nobody"}}, kinship)
    assert "no polygenic random effect" in methods
    assert "linear mixed model" in methods


def test_methods_of_mr_name_only_the_estimators_that_ran(tmp_path):
    for count, ran in ((1, "Wald"), (2, "inverse-variance"), (3, "Egger")):
        table = {"bx": [0.1, 0.2, 0.3], "bxse": [0.01] * 3, "by": [0.05, 0.11, 0.14], "byse": [0.02] * 3}
        kinlocus.mr(harmonised=pl.DataFrame(table).head(count), out=tmp_path / ran)
        methods = text_of(tmp_path / ran, "methods")
        assert ran in methods
        assert ("weighted median" in methods) == (count == 3)


def test_inflation_is_judged_by_the_common_variants():
    frame = scan(60_000).with_columns(effect_allele_frequency=np.tile([0.3, 0.001, 0.9995], 20_000))
    is_common = pl.col("effect_allele_frequency") == 0.3
    frame = frame.with_columns(pl.when(is_common).then("log10_p_value").otherwise(np.log10(0.9)))
    digest = digest_of(frame)
    expected = chi2.isf(10 ** frame.filter(is_common)["log10_p_value"].median(), 1) / chi2.median(1)
    assert digest.lambdas() == pytest.approx({"": chi2.isf(0.9, 1) / chi2.median(1), COMMON: expected}, abs=0.002)
    (caution,) = gwas_text.cautions("case", digest, {})
    assert "67% of them are rare" in caution
    assert not digest_of(scan(20)).lambdas()


def test_a_table_keeps_tiny_p_values_and_drops_empty_columns():
    frame = pl.DataFrame({"p_value": [0.0, 0.5], "neg_log10_p": [500.0, None], "p_median": [0.0, 2e-9], "note": None})
    table = readable(frame, "", "p_value p_median note absent")
    assert table.frame.to_dict(as_series=False) == {"P": ["1e-500", "NA"], "P median": ["<1e-308", "2e-9"]}


def test_lists():
    assert listed("abcde", 3) == "a, b, c and 2 more"
    assert in_ranges(["PC1", "PC2", "PC3", "PC5", "rs1000", "x1", "x2"]) == ["PC1 to PC3", "PC5", "rs1000", "x1", "x2"]
