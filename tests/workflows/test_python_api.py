"""The functions as a notebook uses them."""

import inspect
import re
import tempfile
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scan_tables import HOSTILE

import kinlocus
from kinlocus import InputError, progress
from kinlocus.workflows.api import notebook_bars
from kinlocus.workflows.api.result import Result

STAGES = ["no", "possible", "probable", "definite"]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """The variables that the examples of docs/python.md leave."""
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {"folder": tmp_path_factory.mktemp("notebook")}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(names["folder"])
        patch.setattr(tempfile, "tempdir", str(names["folder"]))
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(example, names)
    return names


@pytest.fixture
def scan(notebook):
    cohort = notebook["cohort"]
    return lambda **more: kinlocus.gwas(genotypes=cohort.genotypes, grm=cohort.relationship, chr=1, threads=1, **more)


def tags(html):
    parser, found = HTMLParser(), set()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(html)
    return found


def test_the_manual_s_examples_write_only_the_plots_that_they_save(notebook):
    assert {path.name for path in notebook["folder"].iterdir()} == {"qq.pdf", "effects.png"}
    assert notebook["scan"].top["id"][0] in notebook["cohort"].truth["id"]
    assert list(notebook["model"].traits["diagnosis"]["levels"]) == STAGES
    assert notebook["risk"].associations["outcome"].to_list() == ["memory"]


def test_every_result_shows_itself_and_its_plots(notebook):
    results = [value for value in notebook.values() if isinstance(value, Result)]
    assert len(results) == 8
    assert "<code>.variants</code>" in notebook["scan"]._repr_html_()
    for result in results:
        assert repr(result) == result.summary()
        assert "table" in tags(result._repr_html_())
        for plot in result.plots.values():
            assert ElementTree.fromstring(plot._repr_svg_()).tag.endswith("svg")


def test_arrays_series_and_records_give_the_table_s_result(notebook, scan):
    people, plain = notebook["people"], notebook["plain"].variants.filter(chromosome=1)
    shuffled = people.sample(frac=1, random_state=1).rename_axis(None)
    for pheno, covar in (
        (shuffled["score"], shuffled[["age", "female"]]),
        (people[["score"]].to_records(), {"IID": people.index, "age": people["age"], "female": people["female"]}),
    ):
        assert_frame_equal(scan(pheno=pheno, covar=covar).variants, plain, rel_tol=1e-3)


def test_an_array_whose_order_is_unclear_is_refused(notebook, scan):
    people = notebook["people"]
    with pytest.raises(InputError, match="could follow either"):
        scan(pheno=people[["score"]], covar=people["age"].to_numpy())
    with pytest.raises(InputError, match=r"shape \(399,\), and there are 400 genotyped people"):
        scan(pheno=people["score"].to_numpy()[1:])


def test_the_order_of_categories_is_the_order_of_levels(notebook, scan):
    people = notebook["people"]
    expected = scan(pheno=people[["stage"]], trait_type="ordinal").variants["beta"].to_numpy()
    backwards = people["diagnosis"].cat.reorder_categories(STAGES[::-1])
    np.testing.assert_allclose(scan(pheno=backwards).variants["beta"], -expected, atol=0.01)
    enum = pl.DataFrame({"IID": list(people.index), "y": pl.Series(list(people["diagnosis"]), dtype=pl.Enum(STAGES))})
    np.testing.assert_allclose(scan(pheno=enum, trait_type="ordinal").variants["beta"], expected)
    for unordered in (enum, people["diagnosis"].cat.as_unordered()):
        with pytest.raises(InputError, match="whose order cannot be guessed"):
            scan(pheno=unordered)


def test_names_stay_text_in_a_notebook_and_traits_are_told_apart(notebook, scan):
    result = scan(pheno=notebook["people"][["score", "case"]].rename(columns={"score": HOSTILE}))
    assert list(result) == [HOSTILE, "case"]
    assert not tags(result._repr_html_() + result.plots[f"{HOSTILE}.manhattan"]._repr_svg_()) & {"script", "img"}
    with pytest.raises(AttributeError, match="This run has 2 traits"):
        _ = result.top
    with pytest.raises(InputError, match="--prior takes one GWAS"):
        scan(pheno=notebook["people"]["score"], prior=result)


def test_a_report_does_not_quote_the_value_that_failed_a_trait(notebook, scan, tmp_path):
    people = notebook["people"][["score"]].assign(weight=["123.4 kg's", *map(str, range(399))])
    assert "123.4" in scan(pheno=people, out=tmp_path).failures["weight"]
    page = (tmp_path / "report.html").read_text()
    assert page.count("row 1, column weight: the value (see run.log) is not a number") == 1
    assert "kg" not in page.replace("background", "")
    assert not any(f">{person}<" in page or f" {person} " in page for person in people.index)
    assert "We analysed score (quantitative, 400 people)" in page


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"covar_names": "age"}, TypeError, "gwas has no argument covar_names. Did you mean covar_name?"),
        ({"maf": "0.05"}, InputError, "--maf is '0.05'. Give a number."),
        ({"loco": "False"}, InputError, "--loco is 'False'. Give True or False."),
        ({"autosome_num": 2.5}, InputError, "--autosome-num is 2.5. Give a whole number."),
        ({"formula": ["age"]}, InputError, "Give one string."),
        ({"bfile": pd.DataFrame()}, InputError, "Genotypes in memory go in `genotypes`."),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=re.escape(message)):
        kinlocus.gwas(**arguments)


def test_a_scan_in_memory_is_pooled_and_grouped_as_its_folder_is(notebook, scan, tmp_path):
    people = notebook["cohort"].genotypes.people["iid"]
    rng = np.random.default_rng(0)
    draws = {"rare": rng.random(len(people)) < 0.15, "common": rng.random(len(people)) < 0.5}
    pheno = pl.DataFrame({"IID": people, **draws, "size": rng.normal(size=len(people))}).cast({pl.Boolean: pl.Int64})
    held, written = (scan(pheno=pheno, pheno_name=list(draws), out=out) for out in (None, tmp_path / "scan"))
    expected = kinlocus.meta(sumstats=written, method="sample-size", out=tmp_path / "meta").results
    for given in (held, {name: written[name] for name in draws}):
        pooled = kinlocus.meta(sumstats=given, method="sample-size").results
        assert_frame_equal(pooled.select("z", "n_effective"), expected.select("z", "n_effective"), abs_tol=1e-3)
    with pytest.raises(InputError, match="one scale"):
        kinlocus.meta(sumstats=scan(pheno=pheno, pheno_name=["rare", "size"]))
    lead = kinlocus.loci(tmp_path / "meta", clump_p1=0.05).loci["id"][0]
    assert lead == expected.sort("p_value")["id"][0]


def test_an_error_names_the_argument_and_has_no_frames_of_ours(notebook, scan):
    with pytest.raises(InputError, match="--trait-type is `trait_type`") as caught:
        scan(pheno=notebook["people"]["stage"])
    assert len(caught.traceback) <= 3


def test_help_is_in_python_s_terms():
    assert "pheno" in list(inspect.signature(kinlocus.gwas).parameters)[:7]
    assert "Path" not in str(inspect.signature(kinlocus.gwas))
    assert "prior_model : {'z-hierarchical', " in kinlocus.gwas.__doc__
    assert "for `null_fit`" in kinlocus.gwas.__doc__


def test_a_notebook_gets_one_bar_that_goes_when_the_step_is_done(monkeypatch):
    drawn = []

    def draw(content, **_):
        drawn.append(content["text/html"])
        return SimpleNamespace(update=draw)

    monkeypatch.setattr(notebook_bars, "_SECONDS_BETWEEN_DRAWINGS", 0)
    with progress.shown_on(notebook_bars.NotebookBars(draw)), progress.track("<b>Scanning", 2000) as advance:
        advance(1500)
    assert drawn[1:] == [
        '<div><progress value="1500" max="2000"></progress> &lt;b&gt;Scanning: 1,500 of 2,000</div>',
        "",
    ]
