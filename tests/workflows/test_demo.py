"""One run of the demo serves its own tests and the tutorials'."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from score_study import read

import kinlocus
from kinlocus.workflows.demo.steps import SCORE_STEPS, VARIANT_STEPS, Step, run_steps

DOCS = Path(__file__).resolve().parents[2] / "docs"
STEPS = [shlex.split(step.command) for step in (*VARIANT_STEPS, *SCORE_STEPS)]


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line) for line in lines if re.match(r"\s*(kinlocus|cd) ", line)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("a user's folder")


@pytest.fixture(scope="module")
def demo(home):
    with chdir(home):  # Users name relative folders.
        return kinlocus.demo(out="demo")


def test_the_printed_commands_are_those_that_ran(demo, home):
    assert not demo.failures
    assert commands_in(demo.summary()) == STEPS
    assert all((home / "demo" / words[-1] / "report.html").exists() for words in STEPS)
    page = (home / "demo/report.html").read_text()
    assert "Which risk factors matter?" in page
    assert page.count("<figure") == len(demo.plots) == 3
    assert all(f'href="./{words[-1]}/report.html"' in page for words in STEPS)


def test_it_finds_the_planted_variants(demo):
    rows = demo.variants
    assert sorted(rows["locus"]) == [1, 2, 3]
    assert (rows["p_value"] < 5e-8).all()
    for name in ("scan", "mcmc", "prior"):
        assert ((rows[name] - rows["planted"]).abs() < 3 * rows[f"{name}_sd"]).all()
    assert ((rows["scan"] - rows["mcmc"]).abs() < 0.12 * rows["mcmc_sd"]).all()
    assert (rows["prior_sd"] < 0.8 * rows["scan_sd"]).all()


def test_it_finds_the_planted_risk_factors(demo):
    assert set(demo.traits.select("link", "evidence").rows()) == {
        ("direct", "polygenic"),
        ("through its group", "polygenic"),
        ("shared locus", "single locus"),
        ("none", None),
    }
    causes, followers = demo.traits.filter(link="direct"), demo.traits.filter(link="through its group")
    assert ((causes["mr"] - causes["planted"]).abs() < 2 * causes["mr_se"]).all()
    assert (followers["z_conditional"].abs() < followers["z_discovery"].abs() / 2).all()
    hits = demo.traits.filter("significant")
    assert (hits["z_families"] * hits["z_discovery"].sign() > 2).all()
    assert "family_history rests on one variant" in demo.summary()


@pytest.mark.parametrize("page", ["tutorial-families.md", "tutorial-risk-factors.md"])
def test_a_tutorial_runs(demo, home, cli, monkeypatch, page):
    start, enter, *commands = commands_in("".join(blocks(page, "sh")))
    assert [start, enter] == [["kinlocus", "demo", "--out", "demo"], ["cd", "demo"]]
    monkeypatch.chdir(home / "demo")
    for words in commands:
        if words not in STEPS:  # The demo has run those, to the letter.
            outcome = cli(*words[1:])
            assert outcome.code == 0, outcome.stderr
    for code in blocks(page, "python"):
        exec(code, {})
    if "risk" in page:
        hits = read("without_locus/meta.tsv").filter("significant")["trait"]
        assert set(hits) == {"cholesterol", "apolipoprotein", "education", "reading"}
        assert all(
            sign in Path("causal/report.html").read_text() for sign in ("disagree", "directional", "takes P above")
        )
    else:
        assert read("model/parameters.tsv").select(pl.any_horizontal(pl.col(pl.String) == "v2667").any()).item()


def test_a_printed_command_can_run_again(demo, home, cli, monkeypatch):
    monkeypatch.chdir(home / "demo")
    for words in STEPS:
        if words[-1] in ("gwas", "library", "bwas"):
            outcome = cli(*words[1:])
            assert outcome.code == 0, outcome.stderr


def test_a_failed_step_stops_only_those_that_need_it(tmp_path):
    steps = [Step("a", "", "loci --no-such-option"), Step("b", "", "loci a", "a"), Step("c", "", "loci --help")]
    failures = run_steps(steps, tmp_path, 1, [])
    assert failures.keys() == {"a", "b"}
    assert "exit code 2" in failures["a"]
    assert "--no-such-option" in failures["a"]
