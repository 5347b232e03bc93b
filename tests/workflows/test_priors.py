import json

import numpy as np
import polars as pl
import pytest
from family_data import REFERENCE
from polars.testing import assert_frame_equal

import kinlocus
from kinlocus.errors import InputError

STUDY = {
    "bfile": REFERENCE / "cohort",
    "pheno": REFERENCE / "phenotypes.tsv",
    "grm": REFERENCE / "kinship",
    "covar_name": ["age", "female"],
}


def run(trait="case", **options):
    return kinlocus.gwas(**STUDY, pheno_name=trait, **options)


@pytest.fixture(scope="module")
def plain():
    return run().variants


@pytest.fixture(scope="module")
def published(plain):
    """Agrees with the data, but for the strongest variant, and lacks the last five."""
    is_strongest = pl.col("p_value") == pl.col("p_value").min()
    return plain.head(-5).select(
        "id",
        "effect_allele",
        "other_allele",
        beta=pl.when(is_strongest).then(-2 * pl.col("beta")).otherwise("beta"),
        se=pl.when(is_strongest).then(0.1).otherwise("standard_error"),
    )


@pytest.mark.parametrize("model", ["z-hierarchical", "effect"])
def test_a_prior_leaves_the_test_alone_and_may_be_on_either_allele(plain, published, model):
    found = run(prior=published, prior_model=model).variants
    assert_frame_equal(found.select(plain.columns[:10]), plain.select(plain.columns[:10]), check_exact=True)
    assert_frame_equal(found.select(plain.columns).tail(5), plain.tail(5), check_exact=True)
    assert found["prior_z"].to_list() == pytest.approx([*(published["beta"] / published["se"]), *[None] * 5])
    assert found["prior_conflict"].to_list() == [*(published["se"] == 0.1).cast(int), *[None] * 5]
    assert (found["posterior_mean"] != plain["posterior_mean"]).head(-5).all()

    other = published.with_columns(effect_allele="other_allele", other_allele="effect_allele", beta=-pl.col("beta"))
    assert_frame_equal(run(prior=other.reverse(), prior_model=model).variants, found, check_exact=True)
    few = run(prior=published, prior_model=model, extract=found["id"][:2].to_list()).variants
    assert_frame_equal(few, found.head(2), abs_tol=1e-4)


@pytest.mark.parametrize("model", ["effect", "effect-hierarchical"])
def test_a_published_row_that_says_nothing_leaves_the_posterior_to_the_data(published, model):
    """A logistic regression gives a separated variant an effect and a standard error in the hundreds."""
    rows = published.head(3).with_columns(beta=pl.Series([60.0, -500, 0]), se=pl.Series([2e3, 2e3, 2e3]))
    found = run(prior=rows, prior_model=model).variants.head(3)
    flat = run(prior_sd=2e3).variants.head(3)
    assert ((found["posterior_mean"] - flat["posterior_mean"]) / flat["posterior_sd"]).abs().to_numpy().max() < 0.05
    assert found["log10_bf"][:2].to_numpy() == pytest.approx(flat["log10_bf"][:2].to_numpy(), abs=0.05)


def test_an_endless_standard_error_is_none(plain, published):
    rows = published.head(2).drop("se").with_columns(beta=0.3)
    with pytest.raises(InputError, match="2 no standard error"):
        run(prior=rows.with_columns(p=1.0), prior_model="effect")
    with pytest.raises(InputError, match="P of 0, and no other tells how small"):
        run(prior=rows.with_columns(p=pl.Series([0.0, 1.0])), prior_model="effect")


def test_a_job_of_an_array_may_have_none_of_the_priors_variants(plain, published, tmp_path, caplog):
    run(null_only=True, out=tmp_path)
    found = run(null_fit=tmp_path, prior=published.with_columns(id=pl.col("id") + "0")).variants
    assert found["prior_z"].null_count() == found.height and "Only 0 variants get a prior" in caplog.text
    assert_frame_equal(found.select(plain.columns), plain, abs_tol=1e-5)


def test_the_run_folder_has_counts_and_curves(cli, tmp_path, plain, published):
    published.rename({"beta": "mine"}).write_csv(tmp_path / "prior.csv")
    study = [word for name, value in STUDY.items() for word in (f"--{name.replace('_', '-')}", *np.atleast_1d(value))]
    named, out = [plain["id"][0], plain["id"][-1]], tmp_path / "out"
    prior = ["--prior", tmp_path / "prior.csv", "--prior-beta-column", "mine", "--prior-curve", *named]
    assert cli("gwas", *study, "--pheno-name", "case", *prior, "--out", out)[0] == 0
    record = json.dumps(json.loads((out / "run.json").read_text()))
    assert '"with_prior": 35, "prior_conflicts": 1' in record
    assert "35 tested variants have a prior, and 1 conflict" in (out / "run.log").read_text()
    assert "In conflict with it" in (out / "report.html").read_text()
    assert (out / "case.prior_curve.2.png").exists()

    curves = pl.read_csv(out / "case.prior_curves.tsv", separator="\t")
    scanned = pl.read_csv(out / "case.tsv.gz", separator="\t", null_values="#NA")
    assert curves["id"].unique(maintain_order=True).to_list() == named
    assert curves.filter("is_published")["posterior_mean"].item() == pytest.approx(scanned["posterior_mean"][0], 1e-3)
    first = curves.filter(id=named[1])["posterior_mean"]
    assert first[0] < first[len(first) // 2] < first[-1]


def test_a_curve_needs_no_prior_file(plain):
    curves = run(id_column="IID", prior_curve=plain["id"][0], prior_model="z")["case"].prior_curves
    assert curves["prior_z"].to_list() == pytest.approx(np.linspace(-10, 10, 81))


def test_effects_follow_the_units_of_a_quantitative_trait():
    plain = run("score").variants
    exact = plain.select("id", "effect_allele", "other_allele", "beta", se=1e-3 * pl.col("standard_error"))
    found = run("score", prior=exact, prior_model="effect").variants
    assert found["posterior_mean"].to_numpy() == pytest.approx(plain["beta"].to_numpy(), abs=1e-4)
    assert found["posterior_sd"].to_numpy() == pytest.approx(exact["se"].to_numpy(), rel=2e-3)

    with_sizes = exact.with_columns(se=plain["standard_error"], n=570)
    assert run("score", prior=with_sizes, prior_model="effect").variants["prior_z"].count() == 40
    with pytest.raises(InputError, match="standard errors of a trait with an SD of about"):
        run("score", prior=with_sizes.with_columns(pl.col("beta", "se") / 10), prior_model="effect")


@pytest.mark.parametrize(
    ("trait", "change", "message"),
    [
        ("case", lambda table: table.with_columns(z=pl.col("beta") / pl.col("se")).drop("beta", "se"), "only z"),
        ("case", lambda table: table.rename({"beta": "mine"}), "--prior-beta-column"),
        ("case", lambda table: table.with_columns(n=20), "too small for log odds"),
        ("score", lambda table: table.with_columns(odds_ratio=pl.col("beta").exp()).drop("beta"), "another kind"),
        ("case", lambda table: table.with_columns(id="x" + pl.col("id")), "No variant gets a prior"),
    ],
)
def test_unusable_priors_are_refused(published, trait, change, message):
    with pytest.raises(InputError, match=message):
        run(trait, prior=change(published), prior_model="effect-hierarchical")


@pytest.mark.parametrize("options", [{"prior_model": "z"}, {"prior_beta_column": "b"}])
def test_prior_options_without_a_file_are_refused(options):
    with pytest.raises(InputError, match="Name one with --prior"):
        run(**options)
