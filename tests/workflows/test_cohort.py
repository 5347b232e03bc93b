import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinlocus.errors import InputError
from kinlocus.options.phenotypes import PhenotypeOptions
from kinlocus.workflows.model.cohort import load_cohort

N = 60
RANDOM = np.random.default_rng(1)
PEOPLE = pl.DataFrame({"fid": [f"f{at // 3}" for at in range(N)], "iid": [f"{at:03}" for at in range(N)]})
PEOPLE = PEOPLE.with_columns(sex=pl.Series(RANDOM.integers(1, 3, N)))
CASE, STAGE, AGE, SCORE = RANDOM.integers(0, 2, N), np.arange(N) % 4, RANDOM.normal(60, 9, N), RANDOM.normal(size=N)
WORDS = np.array(["no", "possible", "probable", "definite"])


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.INFO)


def table(**columns):
    return PEOPLE.select(FID="fid", IID="iid").with_columns(
        pl.Series(name, [str(value) for value in values]) for name, values in columns.items()
    )


def analyse(pheno, people=PEOPLE, **options):
    options.setdefault("pheno_name", "y")
    return load_cohort(PhenotypeOptions(pheno=pheno, **options), people).analysis("y")


def changed(values, **cells):
    return [cells.get(f"at{at}", value) for at, value in enumerate(values)]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.permutations(range(N)), st.permutations(range(N)))
def test_row_order_does_not_matter(first, second):
    data = analyse(table(y=SCORE)[list(first)], covar=table(age=AGE)[list(second)])
    assert data.values.tolist() == SCORE.tolist()
    assert data.covariates[:, 0].tolist() == AGE.tolist()


def test_losses_are_counted_for_each_file(tmp_path, caplog):
    stranger = pl.DataFrame({"FID": ["z"], "IID": ["5"], "y": ["1"]})
    pl.concat([table(y=changed(CASE, at20="NA"))[10:], stranger]).write_csv(tmp_path / "pheno.csv")
    options = PhenotypeOptions(pheno=tmp_path / "pheno.csv", covar=table(age=changed(AGE, at30="."))[:-2])
    cohort = load_cohort(options, PEOPLE, None, ["000"]).restricted(np.arange(55), "Not in the kinship matrix")
    data = cohort.analysis("y")
    assert data.losses["lost"].to_list() == [0, 1, 9, 2, 3, 1, 1]
    assert data.people.tolist() == [at for at in range(10, 55) if at not in (20, 30)]
    assert cohort.files["not_genotyped"].to_list() == [1, 0]
    assert cohort.selected.tolist() == list(range(1, N))
    assert "9 people lost (001, 002, 003, ...)" in caplog.text
    assert "leading zeros" in caplog.text


def test_iid_repeated_across_families():
    people = PEOPLE.with_columns(iid=pl.Series(np.arange(N) % 3).cast(pl.String))
    pheno = table(y=SCORE).with_columns(IID=people["iid"]).reverse()
    assert analyse(pheno, people).values.tolist() == SCORE.tolist()
    with pytest.raises(InputError, match="Add an FID column"):
        analyse(pheno.drop("FID"), people)


def test_a_repeated_person_is_refused():
    with pytest.raises(InputError, match="row 61: '004' is listed again, after line 5"):
        analyse(pl.concat([table(y=CASE), table(y=CASE)[4]]))


def test_id_columns(tmp_path):
    pheno = table(y=SCORE).drop("FID").rename({"IID": "barcode"})
    assert len(analyse(pheno).people) == N
    assert len(analyse(pheno.select("y", "barcode"), id_column="barcode").people) == N
    with pytest.raises(InputError, match="--id-column"):
        analyse(pheno.select("y", "barcode"))
    for headerless in (table(y=SCORE), pheno):
        headerless.write_csv(tmp_path / "plink.txt", separator=" ", include_header=False)
        cohort = load_cohort(PhenotypeOptions(pheno=tmp_path / "plink.txt"), PEOPLE)
        assert cohort.analysis("PHENO1").values.tolist() == SCORE.tolist()


@pytest.mark.parametrize(
    "coding", [(0, 1), (1, 2), ("0.0", "1.0"), ("FALSE", "TRUE"), ("control", "Case"), ("unaffected", "affected")]
)
def test_the_case_is_found_and_printed(coding, caplog):
    data = analyse(table(y=[coding[case] for case in CASE]))
    assert (data.kind, data.values.tolist()) == ("binary", CASE.tolist())
    assert f"The case is {data.levels[1]} ({CASE.sum()} people)" in caplog.text


def test_zero_one_two_needs_a_type():
    pheno = table(y=np.arange(N) % 3)
    with pytest.raises(InputError, match="--trait-type"):
        analyse(pheno)
    assert analyse(pheno, trait_type="ordinal").counts == [20, 20, 20]
    binary = analyse(pheno, trait_type="binary")
    assert (binary.levels, binary.counts) == (["1", "2"], [20, 20])


def test_levels(caplog):
    assert analyse(table(y=WORDS[STAGE]), levels=list(WORDS)).values.tolist() == STAGE.tolist()
    assert analyse(table(y=np.array([2, 9, 10, 11])[STAGE]), trait_type="ordinal").values.tolist() == STAGE.tolist()
    assert analyse(table(y=STAGE * 1.0), levels="3,2,1,0").values.tolist() == (3 - STAGE).tolist()
    assert analyse(table(y=WORDS[STAGE]), levels=["no", "rare", *WORDS[1:]]).values.tolist() == STAGE.tolist()
    assert "nobody has the level rare" in caplog.text


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (WORDS[STAGE], {}, "--levels"),
        (np.array(["AD", "MCI"])[CASE], {}, "--levels"),
        (changed(WORDS[STAGE], at7="probabel"), {"levels": list(WORDS)}, "row 8, column y: 'probabel' is not among"),
        (changed(SCORE, at2="high"), {}, "row 3, column y: 'high' is not a number"),
        (STAGE, {"trait_type": "binary"}, "a binary trait has two"),
        (SCORE, {"trait_type": "ordinal"}, "--trait-type quantitative"),
        (SCORE, {"trait_type": "linear"}, "Choose from"),
        ([1] * N, {}, "is 1 for all"),
        ([0, 1] * 3 + ["NA"] * (N - 6), {}, "has 6 people"),
        (changed(np.round(SCORE * 5), at0=-9), {}, "--minus-nine"),
    ],
)
def test_traits_that_are_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        analyse(table(y=values), **options)


def test_missing_values():
    marks = {"at0": -9, "at1": "NA", "at2": ".", "at3": "", "at4": "-9.0", "at5": "-999"}
    for values in (CASE, SCORE, np.array(["no", "yes"])[CASE]):
        assert analyse(table(y=changed(values, **marks)), missing_values="-999").people.tolist() == list(range(6, N))
    wide = table(y=changed(SCORE * 8, at0=-9))
    assert analyse(wide, minus_nine="value").values[0] == -9
    assert analyse(wide, minus_nine="missing").people[0] == 1


def test_covariates_are_expanded_and_thinned(caplog):
    site = np.array(["b", "a", "c"])[np.arange(N) % 3]
    pheno = table(y=SCORE, age=AGE, months=AGE * 12 + 3, one=[1] * N, site=changed(site, at0="B"), batch=STAGE)
    data = analyse(pheno, covar_name="age-site,sex", categorical="batch")
    assert data.covariate_names == ["age", "site=B", "site=c", "sex=female", "batch=1", "batch=2", "batch=3"]
    assert data.covariates[:, 1].tolist() == (site == "b").tolist()
    assert "months follows exactly from age" in caplog.text
    assert "one is the same for everybody" in caplog.text


@pytest.mark.parametrize(
    ("trait", "columns", "message"),
    [
        (CASE, {"age": changed(AGE, at3="old")}, "row 4, column age: 'old' is not a number"),
        (CASE, {"age": [f"{age:.1f} years" for age in AGE]}, "column age has .* different labels"),
        (CASE, {"age": AGE, "drug": CASE * 5 + SCORE / 9}, "predicted perfectly by the covariate drug,"),
        (CASE, {"a": AGE + CASE, "b": AGE}, "predicted perfectly by the covariate a, b"),
        (SCORE, {"age": AGE, "twice": 2 * SCORE}, "predicted perfectly by the covariate twice,"),
    ],
)
def test_covariates_that_are_refused(trait, columns, message):
    with pytest.raises(InputError, match=message):
        analyse(table(y=trait), covar=table(**columns))


def test_partial_separation_is_named(caplog):
    assert analyse(table(y=CASE), covar=table(clinic=CASE * (STAGE == 0))).covariate_names == ["clinic"]
    assert "covariate clinic separates" in caplog.text


def test_added_covariates_are_checked_last():
    cohort = load_cohort(PhenotypeOptions(pheno=table(y=CASE, age=AGE), covar_name="age"), PEOPLE)
    extra = np.column_stack([AGE, np.where(np.arange(N) == 0, np.nan, SCORE)])
    data = cohort.with_covariates(["copy", "pc"], extra).analysis("y")
    assert (data.covariate_names, data.people[0]) == (["age", "pc"], 1)


def test_a_batch_equals_separate_runs_and_survives_a_bad_trait():
    site = ["a"] * 5 + ["b", "c"] * 27 + ["b"]
    pheno = table(y=WORDS[STAGE], case=["NA"] * 5 + [*CASE[5:]], score=SCORE, bad=changed(SCORE, at1="x"), site=site)
    batch = load_cohort(PhenotypeOptions(pheno=pheno, covar_name="site", levels=list(WORDS)), PEOPLE)
    assert batch.trait_names == ["y", "case", "score", "bad"]
    for name in batch.trait_names[:3]:
        levels = list(WORDS) if name == "y" else None
        options = PhenotypeOptions(pheno=pheno, pheno_name=name, covar_name="site", levels=levels)
        alone, together = load_cohort(options, PEOPLE).analysis(name), batch.analysis(name)
        for field in ("people", "values", "covariates"):
            assert np.array_equal(getattr(alone, field), getattr(together, field))
    assert batch.analysis("case").covariate_names == ["site=c"]
    with pytest.raises(InputError, match="'x' is not a number"):
        batch.analysis("bad")


def test_the_phenotype_of_a_fam_or_psam(tmp_path):
    def from_file(name, frame, header):
        frame.write_csv(tmp_path / name, separator="\t", include_header=header)
        return load_cohort(PhenotypeOptions(covar_name="sex"), PEOPLE, genotype_paths=[tmp_path / name])

    fam = table(PAT=[0] * N, MAT=[0] * N, SEX=PEOPLE["sex"], y=changed(CASE + 1, at0=0, at1=-9), extra=AGE)
    data = from_file("a.fam", fam, False).analysis("PHENO1")
    assert (data.values.tolist(), data.covariate_names) == (CASE[2:].tolist(), ["SEX=female"])
    assert from_file("a.psam", fam.rename({"FID": "#FID"}), True).trait_names == ["y", "extra"]
    with pytest.raises(InputError, match="holds no phenotype"):
        from_file("b.fam", fam.with_columns(y=-9), False)


def test_numbered_people_are_not_matched_to_a_count_of_rows():
    people = pl.DataFrame({"fid": None, "iid": np.arange(1, N + 1)}).cast(pl.String)
    for count, person in [("No.", "patient"), ("sample", "subject")]:
        pheno = pl.DataFrame({count: people["iid"], person: people["iid"].reverse(), "y": SCORE[::-1]})
        with pytest.raises(InputError, match=f"{count} and {person} both hold IDs"):
            analyse(pheno, people)
        assert analyse(pheno, people, id_column=person).values.tolist() == SCORE.tolist()
    with pytest.raises(InputError, match="no column 'subjet'"):
        analyse(pheno.drop("subject"), people, id_column="subjet")


def test_a_range_of_numbered_columns_goes_by_number():
    components = {name: RANDOM.normal(size=N) for name in sorted(f"PC{number}" for number in range(1, 13))}
    for last in (3, 10):
        names = analyse(table(y=SCORE, **components), covar_name=f"PC1-PC{last}").covariate_names
        assert names == [f"PC{number}" for number in range(1, last + 1)]


@pytest.mark.parametrize("name", ["Test Centre", "test_centre", "test_centre-batch"])
def test_categorical_takes_a_column_however_it_is_named(name):
    pheno = table(y=SCORE, **{"Test Centre": np.arange(N) % 3, "batch": CASE})
    assert analyse(pheno, categorical=name).covariate_names[:2] == ["Test Centre=1", "Test Centre=2"]


@pytest.mark.parametrize("unknown", [0, 9])
def test_a_code_for_unknown_sex_is_no_quantity(unknown):
    sex = changed(CASE + 1, at0=unknown, at1=unknown)
    covariates = analyse(table(y=SCORE, Sex=sex), covar_name="sex").covariates
    assert covariates.shape == (N, 2) and set(covariates.ravel()) == {0, 1}


def test_sex_comes_from_a_psam_that_is_given_as_the_table_of_traits(tmp_path):
    table(SEX=CASE + 1, y=SCORE).write_csv(tmp_path / "other.psam", separator="\t")
    assert analyse(tmp_path / "other.psam", covar_name="sex").covariates[:, 0].tolist() == (CASE + 1).tolist()


def test_a_person_is_not_listed_again_under_another_spelling():
    people = PEOPLE.with_columns(iid=pl.Series(np.arange(N)).cast(pl.String))
    with pytest.raises(InputError, match="listed again"):
        analyse({"IID": [*people["iid"], "5.0"], "y": [*SCORE, 0.0]}, people)


def test_numbers_of_a_categorical_type_are_labels():
    frame = pd.DataFrame({"IID": PEOPLE["iid"].to_list(), "y": SCORE, "site": pd.Categorical(np.arange(N) % 3)})
    for pheno in (frame, table(y=SCORE, site=np.arange(N) % 3).cast({"site": pl.Categorical})):
        assert analyse(pheno, covar_name="site").covariate_names == ["site=1", "site=2"]


def test_tables_in_memory_that_would_be_misread():
    frame = pd.DataFrame({"IID": PEOPLE["iid"].to_list(), "y": SCORE})
    for pheno, message in [
        ({"IID": frame["IID"], "y": frame["y"].sort_values()}, "differ in their index"),
        (pd.concat([frame, -frame["y"]], axis=1), "several columns named 'y'"),
        (frame.assign(y=pd.to_timedelta(AGE, unit="D")), "Duration"),
    ]:
        with pytest.raises(InputError, match=message):
            analyse(pheno)
    with pytest.raises(InputError, match="True and False"):
        load_cohort(PhenotypeOptions(pheno=frame), PEOPLE, None, SCORE > 1)
