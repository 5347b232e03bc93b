"""The tables and the report of Mendelian randomization."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.mr import InstrumentRule
from kinlocus.report import mr_figures, mr_text
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.charts import Chart, Plots
from kinlocus.report.mr_text import OVERLAPPING as OVERLAPPING
from kinlocus.report.notebook import notebook_html
from kinlocus.report.page import write_page
from kinlocus.report.tables import readable

IVW, IVW_FIXED, EGGER, INTERCEPT, MEDIAN = "ivw_random", "ivw_fixed", "egger", "egger_intercept", "weighted_median"
OK = "ok"

_DRAWN = {IVW: "IVW", EGGER: "Egger", MEDIAN: "Weighted median"}
_METHODS = _DRAWN | {IVW: "IVW, random effects", IVW_FIXED: "IVW, fixed effect", INTERCEPT: "Egger's intercept"}
_PAIR = ["exposure", "outcome"]
_PAIRS_IN_DETAIL, _PAIRS_DRAWN = 4, 40
_HEADINGS = {
    "p_intercept": "P of its intercept",
    "p_median": "P of the median",
    "mean_f": "Mean F",
    "p_heterogeneity": "P of Q",
}
UNCHECKED = (
    "Sample overlap was not checked. The estimates assume that nobody is in both an exposure's study and an outcome's."
)
_LABEL = pl.format("{} on {}", *_PAIR).alias("label")


@dataclass(frozen=True, repr=False)
class MrTables:
    estimates: pl.DataFrame
    """Each method for each exposure and outcome."""
    diagnostics: pl.DataFrame
    """The strength and the LD of each pair's instruments."""
    instruments: pl.DataFrame
    leave_one_out: pl.DataFrame
    selection: pl.DataFrame
    """What became of each exposure's associated variants."""

    @property
    def ivw(self) -> pl.DataFrame:
        """The main estimate of each pair."""
        return self.estimates.filter(method=IVW)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        tables = {one.name: getattr(self, one.name) for one in fields(MrTables)}
        return notebook_html(self.summary(), {"ivw": self.ivw} | tables, self.plots)

    def summary(self) -> str:
        return "\n".join(summarise(self))

    @property
    def plots(self) -> Plots:
        """`scatter`, `forest` and `leave_one_out` for one pair. For several, `overview`; `of` gives each one's."""
        if self.diagnostics.height != 1:
            return Plots({"overview": partial(_all_pairs, self)} if self.diagnostics.height else {})
        makers = {"scatter": _scatter, "forest": _forest, "leave_one_out": _leave_one_out}
        return Plots({name: partial(make, self) for name, make in makers.items()})

    def of(self, exposure: str | None = None, outcome: str | None = None) -> MrTables:
        """The rows of one pair that has an estimate. A name is needed only where there are several."""
        named = [pl.col(side) == name for side, name in zip(_PAIR, (exposure, outcome), strict=True) if name]
        pairs = self.diagnostics.filter(True, *named).select(_PAIR)
        if pairs.height != 1:
            listed = "; ".join(self.diagnostics.select(_LABEL).to_series().head(mr_text.MOST_LISTED))
            raise InputError(f"Name one exposure and one outcome. There are estimates for {listed or 'none'}.")
        return MrTables(*(getattr(self, one.name).filter(**pairs.row(0, named=True)) for one in fields(MrTables)))


def _scatter(own: MrTables) -> Chart:
    effects = dict(own.estimates.drop_nulls("effect").select("method", "effect").rows())
    lines = {
        name: (effects[INTERCEPT] if method == EGGER else 0.0, effects[method])
        for method, name in _DRAWN.items()
        if method in effects
    }
    return mr_figures.scatter(own.instruments, lines)


def _forest(own: MrTables) -> Chart:
    ratios = own.instruments.select(label="id", effect="ratio", standard_error="ratio_se").drop_nulls()
    by_method = own.estimates.with_columns(label=pl.col("method").replace_strict(_DRAWN, default=None))
    return mr_figures.forest(ratios.sort("effect"), by_method.drop_nulls(["label", "effect"]))


def _leave_one_out(own: MrTables) -> Chart:
    rows = own.leave_one_out.with_columns(label="id").drop_nulls("effect").sort("effect")
    return mr_figures.forest(rows, own.ivw.with_columns(label=pl.lit("All")))


def _all_pairs(tables: MrTables) -> Chart:
    rows = pairs_of(tables).filter((-pl.col("neg_log10_p").fill_null(0)).rank("ordinal") <= _PAIRS_DRAWN)
    return mr_figures.forest(rows, rows.clear())


def summarise(tables: MrTables) -> list[str]:
    pairs = pairs_of(tables)
    return [*mr_text.findings(pairs), *(f"Take care: {caution}" for caution in mr_text.cautions(pairs))]


def overview(tables: MrTables) -> list[Block]:
    """All pairs side by side."""
    rows = pairs_of(tables)
    blocks: list[Block] = []
    if rows.height > 1:
        caption = "IVW estimates, per unit of each exposure."
        caption += f" The {_PAIRS_DRAWN} strongest are drawn." * (rows.height > _PAIRS_DRAWN)
        blocks.append(Figure("mr_overview", tables.plots.overview, caption))
    if rows.height:
        columns = "n_instruments effect standard_error p_value Egger p_intercept median p_median p_heterogeneity mean_f"
        caption = "Random-effects IVW, and its checks"
        blocks.append(readable(rows, caption, f"exposure outcome {columns} overlap", headings=_HEADINGS))
    if (failed := tables.ivw.filter(pl.col("effect").is_null())).height:
        blocks.append(readable(failed, "No estimate", "exposure outcome status", most_rows=20))
    return blocks


def step_sections(tables: MrTables | None) -> list[Section]:
    """For the report of `bwas`."""
    if tables is None or tables.estimates.is_empty():
        return []
    return [Section("Mendelian randomization", overview(tables)), *_details(tables, 1)]


def _details(tables: MrTables, count: int) -> list[Section]:
    strongest = pairs_of(tables).sort("neg_log10_p", descending=True, nulls_last=True).head(count)
    return [_pair_section(tables.of(*pair)) for pair in strongest.select(_PAIR).rows()]


def write_mr_report(
    run: RunFolder, tables: MrTables, rule: InstrumentRule | None, regions: Sequence[str], failed: Sequence[str]
) -> None:
    if run.path is None:
        return
    sections = [Section("Estimates", overview(tables)), *_details(tables, _PAIRS_IN_DETAIL)]
    pairs = pairs_of(tables)
    found, care = mr_text.findings(pairs), [*failed, *mr_text.cautions(pairs), UNCHECKED]
    methods = mr_text.methods(pairs, rule, regions)
    write_page(run, "Mendelian randomization", sections, found=found, care=care, methods=methods)


def _pair_section(own: MrTables) -> Section:
    row: dict[str, Any] = pairs_of(own).row(0, named=True)
    stem = safe_file_name(f"{row['exposure']}.{row['outcome']}")
    facts = {"Instruments": "n_instruments", "Mean F": "mean_f", "Smallest F": "min_f", "Cochran's Q": "cochran_q"}
    facts |= {"I\u00b2 of the exposure's effects": "i_squared_gx", "Largest r\u00b2": "largest_r2"}
    blocks: list[Block] = [
        Facts({label: row[name] for label, name in facts.items() if row[name] is not None}),
        readable(
            own.estimates.with_columns(pl.col("method").replace(_METHODS)),
            "Each method's estimate",
            "method effect standard_error lower upper p_value p_heterogeneity status",
            headings=_HEADINGS,
        ),
        readable(own.selection, "What became of the variants", "variants count"),
        "The figures show how far the estimate rests on single instruments.",
        Figure(f"{stem}.scatter", own.plots.scatter, "Each instrument's effects, with one standard error."),
    ]
    if row["n_instruments"] > 1:
        blocks.append(Figure(f"{stem}.forest", own.plots.forest, "Each instrument's own estimate."))
        caption = f"IVW without each instrument. Leaving out {row['most_influential']} moves it most."
        blocks.append(Figure(f"{stem}.leave_one_out", own.plots.leave_one_out, caption))
    return Section(row["label"], blocks)


def pairs_of(tables: MrTables) -> pl.DataFrame:
    """One row for each pair that has an estimate: IVW, with every check beside it."""
    rows = tables.ivw.join(tables.diagnostics.drop("n_instruments"), _PAIR, maintain_order="left").with_columns(_LABEL)
    for others in (
        tables.estimates.filter(method=EGGER).select(*_PAIR, Egger="effect"),
        tables.estimates.filter(method=INTERCEPT).select(*_PAIR, p_intercept="p_value"),
        tables.estimates.filter(method=MEDIAN).select(*_PAIR, median="effect", p_median="p_value"),
        tables.leave_one_out.group_by(_PAIR).agg(p_without_one=pl.col("p_value").max()),
    ):
        rows = rows.join(others, _PAIR, "left", maintain_order="left")
    return rows
