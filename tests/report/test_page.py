"""The page as a reader meets it, in a browser."""

import numpy as np
import polars as pl
import pytest
from browser import CHROMIUM, open_browser
from scan_tables import HOSTILE, digest_of, scan

from kinlocus.io.genotypes.samples import people_table
from kinlocus.io.run_folder import open_run
from kinlocus.options.common import RunOptions
from kinlocus.report.blocks import Figure, Section, Table
from kinlocus.report.charts import Chart
from kinlocus.report.citations import CITATIONS, cite
from kinlocus.report.gwas import TraitReport, write_gwas_report
from kinlocus.report.numbers import format_log10
from kinlocus.report.page import write_page
from kinlocus.report.score_figures import ranked_scores

P_VALUES = [0.5, 1e-5, None, 2133.5, 400, 7.3, 0, 400.2]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    with open_browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def page(folder, sections, **text):
    with open_run("test", RunOptions(out=folder)) as run:
        write_page(run, HOSTILE, sections, **{"found": [HOSTILE], "methods": HOSTILE} | text)
    return folder / "report.html"


def assert_quiet(tab):
    assert not tab.seen("Page.javascriptDialogOpening", "Runtime.exceptionThrown", "Log.entryAdded")
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [url.rpartition("/")[2] for url in requests if not url.startswith("data:")] == ["report.html"]
    assert tab.evaluate("[document.scripts.length, document.images.length]") == [1, 0]


def tip(tab):
    return tab.evaluate("document.getElementById('tip').checkVisibility() && document.getElementById('tip').innerText")


def test_tables_sort_by_number_however_small_and_missing_values_stay_last(tab, tmp_path):
    frame = pl.DataFrame(
        {
            HOSTILE: ["rs10", "rs9", "rs100", HOSTILE, "b", "A", "c", "d"],
            "P": [format_log10(None if at is None else -at) for at in P_VALUES],
            "effect": [-0.5, 12000.0, -30000.0, 0.0, None, 2e-7, -2e-7, 3.0],
            "interval": [f"{value} (0.1)" for value in (0.5, -1.2, 0.25, -0.3, 10, 2, 0, -11)],
        }
    )
    tab.open(page(tmp_path, [Section(HOSTILE, [HOSTILE, Table(frame, HOSTILE)])]))

    def after_click(column):
        tab.point_at(f"document.querySelectorAll('th button')[{column}]", click=True)
        return tab.evaluate(f"[...document.querySelector('tbody').rows].map(row => row.cells[{column}].textContent)")

    ascending = ["3.16e-2134", "6.31e-401", "1e-400", "5.01e-8", "0.316", "1", "1"]
    assert after_click(1) == [*ascending, "NA"]
    assert after_click(1) == [*ascending[::-1], "NA"]
    assert after_click(2) == ["-30,000", "-0.5", "-2e-7", "0", "2e-7", "3", "12,000", "NA"]
    assert after_click(3) == [f"{value} (0.1)" for value in (-11, -1.2, -0.3, 0, 0.25, 0.5, 2, 10)]
    assert after_click(0) == [HOSTILE, "A", "b", "c", "d", "rs9", "rs10", "rs100"]
    assert tab.evaluate("document.title") == HOSTILE
    assert_quiet(tab)


@pytest.mark.parametrize("width", [1300, 500])
def test_a_manhattan_plot_names_the_point_under_the_cursor(tab, tmp_path, width):
    frame = scan(30_000)
    frame[20_000, "log10_p_value"], frame[20_000, "id"] = -12.0, HOSTILE
    with open_run("gwas", RunOptions(out=tmp_path)) as run:
        write_gwas_report(run, [TraitReport(name=HOSTILE, digest=digest_of(frame))])
    tab.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
    tab.open(tmp_path / "report.html")
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert not tip(tab)
    # The one dot that is drawn large, and not the unseen mark that holds its name.
    peak = "document.querySelector('figure path[stroke-width=\"6\"][stroke-linecap]')"
    tab.point_at(peak)
    chromosome, position = frame.row(20_000)[:2]
    assert tip(tab) == f"{HOSTILE} ({chromosome}:{position:,})\nP = 1e-12"
    tab.point_at(peak, right=60)
    assert not tip(tab)
    tab.screenshot(tmp_path / "page.png")
    tab.call("Emulation.clearDeviceMetricsOverride")
    assert_quiet(tab)


def test_a_score_plot_names_the_point_under_the_cursor(tab, tmp_path):
    rows = pl.DataFrame(
        {"score": [HOSTILE, "ldl"], "z": [-9.0, 1.0], "neg_log10_p": [18.65, 0.5], "evidence": ["single locus", None]}
    )
    tab.open(page(tmp_path, [Section("Scores", [Figure("a #b?", ranked_scores(rows, 0.025), HOSTILE)])]))
    tab.point_at("document.querySelector('figure path[fill=\"#D55E00\"]')")
    assert tip(tab) == f"{HOSTILE}\nz = -9.00, P = 2.24e-19"
    links = tab.evaluate("[...document.querySelectorAll('figcaption a')].map(a => decodeURIComponent(a.pathname))")
    assert links == [str(tmp_path.resolve() / f"a #b?.{ending}") for ending in ("svg", "png")]
    assert_quiet(tab)


def test_a_page_opens_with_findings_and_ends_with_what_its_methods_cite(tmp_path):
    methods = f"We regressed {cite('ldsc', 'genetic_correlation')} and pooled {cite('metal')}."
    text = page(tmp_path, [Section("Middle", ["Text."])], care=["Mind the gap."], methods=methods).read_text()
    parts = ["<h2>What was found", "<h2>What needs care", "Mind the gap.", "<h2>Middle", "<h2>Methods", "References"]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)
    assert "(Bulik-Sullivan et al., 2015a; Bulik-Sullivan et al., 2015b)" in text
    assert text.partition("References")[2].count("<li>") == 3
    shorts = [citation.short for citation in CITATIONS.values()]
    assert all(sum(short in other for other in shorts) == 1 for short in shorts)


def test_a_page_stays_small_and_every_figure_is_saved(tmp_path):
    chart = Chart(50, 50)
    chart.points(np.arange(1000), 0, names=["身長" * 100] * 1000)
    sections = [Section(f"trait {at}", [Figure(f"figure{at}", chart)]) for at in range(10)]
    path = page(tmp_path, sections, care=[f"warning {at}" for at in range(10_000)])
    assert 3e6 < path.stat().st_size < 5e6
    assert all(text in path.read_text() for text in ("4 parts did not go in", "9,970 more", "<h2>Methods"))
    assert len(list(tmp_path.glob("*.svg"))) == len(list(tmp_path.glob("*.png"))) == 10


def test_a_warning_does_not_show_a_person_s_value(tmp_path):
    with open_run("test", RunOptions(out=tmp_path)) as run:
        people_table("cohort.fam", {"iid": ["p1", "p2"], "sex": ["1", "47,XXY"]})
        write_page(run, "Title", [], found=["Nothing."], methods="None.")
    text = (tmp_path / "report.html").read_text()
    assert "neither 1 nor 2" in text
    assert "XXY" not in text
