import json
import shutil

import numpy as np
import polars as pl
import pytest
from family_data import REFERENCE

import kinlocus
from kinlocus import FitError, InputError
from kinlocus.options.mcmc import McmcOptions
from kinlocus.workflows.gwas.reopened import open_scan
from kinlocus.workflows.mcmc import batches as mcmc_batches
from kinlocus.workflows.mcmc.model import model_options
from kinlocus.workflows.mcmc.tables import highest_density_interval, variant_labels

FILES = {"bfile": REFERENCE / "cohort", "pheno": REFERENCE / "phenotypes.tsv", "grm": REFERENCE / "kinship"}
MODEL = {"pheno_name": "stage,score", "trait_type": "ordinal,quantitative", "covar_name": "age,female"}
QUICK = {"pheno_name": "score", "extract": ["v02", "v30"]}


def scan(folder, **options):
    kinlocus.gwas(**FILES | MODEL | options, out=folder)
    return folder


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    return scan(tmp_path_factory.mktemp("scan"))


@pytest.fixture(scope="module")
def sampled(scanned, tmp_path_factory):
    out = tmp_path_factory.mktemp("mcmc")
    return kinlocus.mcmc(scanned, extract=["v02", "v30"], out=out), out


class Stopped(Exception):
    pass


@pytest.fixture
def given_to_sampler(monkeypatch):
    """Runs mcmc with a sampler that only notes what it is given."""

    def run(*arguments, **options):
        def note(model, *_):
            raise Stopped(model)

        monkeypatch.setattr(mcmc_batches, "Sampler", note)
        with pytest.raises(Stopped) as stop:
            kinlocus.mcmc(*arguments, **options)
        return stop.value.args[0]

    return run


@pytest.mark.parametrize("trait", ["stage", "score"])
def test_posteriors_are_those_of_a_long_nuts_run(sampled, trait):
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t").filter(trait=trait)[[1, 29]]
    found = pl.read_csv(sampled[1] / f"{trait}.tsv", separator="\t")
    sigma = sampled[0][trait].parameters.filter(kind="sigma")
    assert found["id"].to_list() == truth["variant"].to_list()
    assert ((found["posterior_mean"] - truth["mean"]) / truth["sd"]).abs().max() < 0.12
    assert (found["posterior_sd"] / truth["sd"] - 1).abs().max() < 0.1
    assert ((found["central_lower"] - truth["q025"]) / truth["sd"]).abs().max() < 0.25
    assert ((found["posterior_upper"] - found["scan_posterior_upper"]) / truth["sd"]).abs().max() < 0.3
    assert ((sigma["mean"] - truth["sigma_mean"]) / truth["sigma_sd"]).abs().max() < 0.15
    assert found["converged"].all() and found["r_hat"].max() <= 1.01 and found["ess"].min() >= 2000
    assert found["tail_method"].to_list() == ["integrated", "draws"] and 0 < found["tail_probability"][0] < 1e-6


@pytest.mark.parametrize(("trait", "kind"), [("stage", "ordinal"), ("score", "quantitative")])
def test_the_other_parameters_are_in_the_users_units_and_at_no_copy_of_the_allele(sampled, trait, kind):
    options = FILES | MODEL | {"pheno_name": trait, "trait_type": kind}
    fitted = kinlocus.fit(**options, condition="v02").parameters.filter(pl.col("kind") != "variance")[:-1]
    ours = sampled[0][trait].parameters.filter(variant="v02").head(fitted.height)
    assert ours["parameter"].equals(fitted["parameter"])
    assert ((ours["mean"] - fitted["mean"]) / fitted["sd"]).abs().max() < 0.2


def test_arviz_opens_the_draws(sampled):
    arviz = pytest.importorskip("arviz")
    result, out = sampled
    data = arviz.from_netcdf(out / "stage.draws.nc")
    assert dict(data.posterior.sizes) == {
        "chain": 4,
        "draw": 1000,
        "variant": 2,
        "cut": 3,
        "covariate": 2,
        "component": 1,
    }
    assert np.array_equal(data.posterior["effect"].sel(variant="v30"), result["stage"].draws["effect"][..., 1])
    assert data.sample_stats["diverging"].dtype == bool
    assert "coefficient[v02, age]" in arviz.summary(data, kind="stats").index
    assert {"report.html", "stage.trace1.png", "score.agreement.png"} <= {path.name for path in out.iterdir()}


def test_a_seed_repeats_from_any_directory_on_any_threads(sampled, scanned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = sampled[0]["score"].variants
    assert kinlocus.mcmc(scanned, **QUICK, threads=3).variants.equals(first)
    assert not kinlocus.mcmc(scanned, **QUICK, seed=2).variants.equals(first)
    assert not list(tmp_path.iterdir())


def test_too_few_draws_are_reported_and_more_are_thinned(scanned, caplog):
    result = kinlocus.mcmc(scanned, **QUICK, draws=50, max_draws=170)
    assert not result.variants["converged"].any() and "2 NOT converged" in result.summary()
    assert "2 of 2 variants (v02, v30) did not reach" in caplog.text
    assert result.variants["draws"].to_list() == [600, 600] and result.draws["effect"].shape == (4, 50, 2)


def test_the_two_step_procedure(sampled, tmp_path, caplog, given_to_sampler):
    screened = scan(tmp_path / "screen", grm=None, no_kinship=True)
    full = kinlocus.mcmc(screened, **QUICK, grm=REFERENCE / "kinship").variants
    assert full["posterior_mean"].equals(sampled[0]["score"].variants["posterior_mean"])
    assert "relatives count as unrelated" not in caplog.text
    assert not given_to_sampler(screened, **QUICK).components
    assert "relatives count as unrelated" in caplog.text


def test_a_prior_is_the_scans_unless_replaced_and_either_allele_will_do(sampled, tmp_path):
    site = "chromosome\tbase_pair_location\teffect_allele\tother_allele\tbeta\tstandard_error\n1\t4000000\t{}\n"
    (tmp_path / "a.tsv").write_text(site.format("A\tG\t-2\t1.5"))
    (tmp_path / "g.tsv").write_text(site.format("G\tA\t2\t1.5"))
    informed = scan(
        tmp_path / "scan", pheno_name="score", trait_type=None, prior=tmp_path / "a.tsv", prior_model="effect"
    )
    found, plain = kinlocus.mcmc(informed, **QUICK).variants, sampled[0]["score"].variants
    assert ((found["posterior_mean"] - found["scan_posterior_mean"]) / found["posterior_sd"]).abs().max() < 0.15
    assert found["posterior_mean"][0] > plain["posterior_mean"][0] + plain["posterior_sd"][0]
    assert found["prior_z"].to_list() == [pytest.approx(-4 / 3, rel=1e-5), None]
    assert kinlocus.mcmc(informed, **QUICK, prior=tmp_path / "g.tsv").variants.equals(found)
    assert kinlocus.mcmc(informed, **QUICK, no_prior=True).variants["posterior_mean"].equals(plain["posterior_mean"])
    swapped = {"prior_effect_allele_column": "other_allele", "prior_other_allele_column": "effect_allele"}
    assert model_options(open_scan(informed).options, McmcOptions(informed, **swapped)).changed == ["prior"]


def test_a_published_effect_is_converted_as_in_the_scan_when_its_chromosome_is_left_out(tmp_path, monkeypatch):
    kinlocus.simulate_cohort(people=200, variants=450, chromosomes=3, spectrum="uniform", effect=1.5, out=tmp_path)
    model = {"bfile": tmp_path / "cohort", "pheno": tmp_path / "phenotypes.tsv", "pheno_name": "case"}
    sites = pl.read_csv(tmp_path / "cohort.bim", separator="\t", has_header=False)[::150]
    prior = pl.DataFrame({"id": sites[:, 1], "effect_allele": sites[:, 4], "other_allele": sites[:, 5]})
    # So precise that the scan's posterior is the converted prior.
    result = kinlocus.gwas(**model, prior=prior.with_columns(beta=0.5, se=1e-4), prior_model="effect")
    given = []
    monkeypatch.setattr(mcmc_batches.BatchSampler, "sample", lambda _, batch, *__: given.append(batch.prior) or "No.")
    with pytest.raises(FitError):
        kinlocus.mcmc(result, extract=prior["id"], threads=1)
    expected = result.variants.drop_nulls("prior_z")["posterior_mean"].to_numpy()
    assert np.ptp(expected) > 0.005
    assert np.concatenate([one.centre for one in given]) == pytest.approx(expected, abs=1e-4)


def test_data_in_memory_that_was_edited_after_the_scan_is_refused():
    rng, ids = np.random.default_rng(0), [f"p{number}" for number in range(60)]
    dosages, people = rng.binomial(2, 0.3, (60, 1)).astype(float), pl.DataFrame({"IID": ids, "y": rng.normal(size=60)})
    site = {"chromosome": "1", "position": 5, "id": "v", "effect_allele": "A", "other_allele": "G"}
    result = kinlocus.gwas(genotypes=(dosages, people[["IID"]], pl.DataFrame([site])), pheno=people, no_kinship=True)
    dosages[:] = 2 - dosages
    with pytest.raises(InputError, match="at 1:5:A:G are no longer the scan's"):
        kinlocus.mcmc(result, p=1)
    people[0, "y"] = 9.0
    with pytest.raises(InputError, match="`pheno` has changed"):
        kinlocus.mcmc(result, p=1)


def test_the_tested_chromosome_is_left_out_of_a_scan_of_tables_in_memory(tmp_path):
    kinlocus.simulate_cohort(people=150, variants=600, chromosomes=3, spectrum="uniform", out=tmp_path)
    people = pl.read_csv(tmp_path / "phenotypes.tsv", separator="\t")
    model = {"bfile": tmp_path / "cohort", "pheno": people, "pheno_name": "score"}
    result = kinlocus.gwas(**model)
    best = result.variants.sort("p_value").unique("chromosome", keep="first")["id"]
    found = kinlocus.mcmc(result, extract=best).variants
    assert found["chromosome"].to_list() == [1, 2, 3]
    for row in found.iter_rows(named=True):
        others, out = [str(number) for number in (1, 2, 3) if number != row["chromosome"]], tmp_path / row["id"]
        kinlocus.kinship(bfile=model["bfile"], chr=others, out=out)
        refitted = kinlocus.gwas(**model, grm=out, extract=[row["id"]]).variants
        assert row["posterior_mean"] == pytest.approx(refitted["posterior_mean"][0], abs=0.08 * row["posterior_sd"])


def test_visits_and_random_intercepts_are_the_scans(tmp_path, given_to_sampler):
    people = pl.read_csv(REFERENCE / "phenotypes.tsv", separator="\t")
    visits = pl.concat([people, people.with_columns(pl.col("score").reverse())]).with_columns(
        site=pl.int_range(1140) % 5
    )
    visits.write_csv(tmp_path / "visits.tsv", separator="\t")
    options = {"pheno_name": None, "trait_type": None, "covar_name": None, "formula": "score ~ age + (1 | site)"}
    model = given_to_sampler(scan(tmp_path / "scan", pheno=tmp_path / "visits.tsv", repeated=True, **options), **QUICK)
    assert len(model.response) == 1140
    assert sorted(component.level_count for component in model.components) == [5, 570, 570]


def test_changed_and_missing_inputs_are_refused(tmp_path):
    pheno = shutil.copy(REFERENCE / "phenotypes.tsv", tmp_path / "mine.tsv")
    folder = scan(tmp_path / "scan", pheno=pheno)
    pheno.write_text(pheno.read_text().replace("\t1\t", "\t2\t", 1))
    with pytest.raises(InputError, match=r"mine\.tsv has changed"):
        kinlocus.mcmc(folder, p=1)
    pheno.unlink()
    with pytest.raises(InputError, match=r"mine\.tsv, which is no longer there"):
        kinlocus.mcmc(folder, p=1)
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | {"status": "running"}))
    with pytest.raises(InputError, match="has not finished"):
        kinlocus.mcmc(folder, p=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Choose variants with --p"),
        ({"p": 5}, "--p is 5"),
        ({"p": 1, "max_variants": 10}, "40 variants are chosen for stage"),
        ({"extract": ["rs1"]}, "none of the IDs"),
        ({"p": 1, "pheno_name": "case"}, "results for stage, score"),
        ({"p": 1, "grm": REFERENCE / "kinship", "no_kinship": True}, "Choose one"),
        ({"p": 1, "prior_model": "effect"}, "about a prior file"),
        ({"p": 1, "prior_sd": 0}, "--prior-sd is 0"),
        ({"p": 1, "chains": 1}, "--chains is 1"),
    ],
)
def test_bad_options_are_named(scanned, options, message):
    with pytest.raises(InputError, match=message):
        kinlocus.mcmc(scanned, **options)


def test_the_command_line(cli, scanned, sampled, tmp_path):
    nothing = cli("mcmc", scanned, "--p", "1e-30", "--out", tmp_path / "out")
    assert nothing.code == 0 and "no variant is chosen" in nothing.stderr
    assert pl.read_csv(tmp_path / "out" / "stage.tsv", separator="\t").columns == sampled[0]["stage"].variants.columns
    for folder, out, message in [
        (tmp_path, tmp_path / "other", "holds no run.json"),
        (sampled[1], tmp_path / "other", "holds a run of mcmc"),
        (scanned, scanned, "is an input of this run"),
    ]:
        refused = cli("mcmc", folder, "--p", "1", "--out", out, "--overwrite")
        assert refused.code == 2 and message in refused.stderr


def test_variants_without_a_name_of_their_own_are_labelled_by_site():
    sites = {"chromosome": 1, "base_pair_location": [5, 6, 7, 8, 8], "effect_allele": "A", "other_allele": "G"}
    labels = variant_labels(pl.DataFrame(sites | {"id": ["a", "b", "b", None, "."]}))
    assert labels == ["a", "1:6:G:A", "1:7:G:A", "1:8:G:A#1", "1:8:G:A#2"]


def test_the_interval_is_the_shortest():
    # For a gamma distribution of shape 3 the central interval is 0.62 to 7.22.
    draws = np.random.default_rng(0).gamma(3, size=(4, 20_000))
    assert highest_density_interval(draws) == pytest.approx((0.304, 6.401), abs=0.08)
