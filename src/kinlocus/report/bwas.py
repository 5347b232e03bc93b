"""The tables and the report of `bwas`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.bwas import BwasOptions
from kinlocus.report import bwas_text, mr, overlap, score_figures
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.bwas_text import OUTCOMES_IN_DETAIL
from kinlocus.report.charts import Chart, Plots
from kinlocus.report.numbers import format_p
from kinlocus.report.page import write_page
from kinlocus.report.score_figures import LABEL
from kinlocus.report.tables import matching_table, readable

_GRID = "traits_by_outcomes"
_EVIDENCE = (
    "Each hit has a label. Polygenic: a second P, which allows for the outcome's own heritability, passes the same "
    "threshold. Single locus: one LD block makes the hit. Unconfirmed: chance agreement with the outcome's loci could "
    "explain it. None of them shows a cause."
)
_CAPTIONS = {
    "ranked": "The strongest scores{pooled}. The lines mark Bonferroni's threshold.",
    "regions": "Each score with and without {left_out}.",
    "replication": "Each score in the outcome and in its replication.",
    "correlations": "Correlations of the significant scores in the panel. Boxes are clusters, with representatives in "
    "bold.",
    "overlap": "Each trait's cross-trait intercept, with its 95% interval. Without shared people it is 0.",
    _GRID: "z of the strongest scores. Grey: no P.",
}


@dataclass(frozen=True, repr=False)
class BwasTables:
    associations: pl.DataFrame
    """Each score against each file."""
    meta: pl.DataFrame | None
    """Each score against each outcome pooled with its replications, if there are any."""
    enrichment: pl.DataFrame | None
    clusters: pl.DataFrame
    """The significant scores, with similar ones next to each other."""
    correlations: pl.DataFrame
    conditional: pl.DataFrame
    matching: pl.DataFrame
    """What became of each file's rows."""
    overlap: pl.DataFrame
    """Whether each file shares people with the training GWAS."""
    mr: mr.MrTables | None
    """With --mr, Mendelian randomization of the significant scores."""
    threshold: float
    """The P under which a score is significant."""

    @property
    def decisive(self) -> pl.DataFrame:
        """The table that decides significance."""
        return self.associations if self.meta is None else self.meta


def summarise(tables: BwasTables) -> list[str]:
    return bwas_text.printed(tables)


def plots_of(tables: BwasTables) -> Plots:
    """With several outcomes, a plot's name begins with its outcome's."""
    outcomes = tables.decisive["outcome"].unique(maintain_order=True)
    makers = {
        f"{outcome}.{kind}" if len(outcomes) > 1 else kind: make
        for outcome in outcomes
        for kind, make in _figures(tables, outcome).items()
    }
    return Plots(makers | _grid(tables))


def write_bwas_report(run: RunFolder, tables: BwasTables, options: BwasOptions, failures: Mapping[str, str]) -> None:
    if run.path is None:
        return
    results = tables.decisive
    outcomes = results["outcome"].unique(maintain_order=True)
    facts = {
        "Scores": results["trait"].n_unique(),
        "Outcomes": len(outcomes),
        "Threshold for P": format_p(tables.threshold),
    }
    facts |= {"Significant": int(results["significant"].sum()), "Without a P": results["z"].null_count()}
    overview: list[Block] = [Facts(facts | {"With FDR under 0.05": int((results["q_value"] < 0.05).sum())}), _EVIDENCE]
    if len(outcomes) > OUTCOMES_IN_DETAIL:
        overview.append(f"The first {OUTCOMES_IN_DETAIL} outcomes are shown in detail. The table files have all.")
    grid = [Figure(name, make(), _CAPTIONS[name]) for name, make in _grid(tables).items()]
    sections = [Section("Overview", overview)]
    for outcome in outcomes[:OUTCOMES_IN_DETAIL]:
        sections += _outcome_sections(tables, outcome)
    sections.insert(1 if len(outcomes) > 1 else len(sections), Section("Traits by outcomes", grid))
    sections += mr.step_sections(tables.mr)
    files = [
        readable(tables.overlap, "Sample overlap. The last three columns count scores."),
        matching_table(tables.matching, "outcome"),
    ]
    sections.append(Section("Each file", files))
    found, care = bwas_text.findings(tables), bwas_text.cautions(tables, failures)
    methods = bwas_text.methods(tables, options)
    write_page(run, "Biobank-wide scan of scores", sections, found=found, care=care, methods=methods)


def _own(table: pl.DataFrame, outcome: str) -> pl.DataFrame:
    rows = table.filter(pl.col("outcome") == outcome)
    return rows.with_columns(LABEL) if "name" in rows.columns else rows


def _grid(tables: BwasTables) -> dict[str, Callable[[], Chart]]:
    if tables.associations["outcome"].n_unique() < 2:
        return {}
    return {_GRID: partial(score_figures.traits_by_outcomes, tables.associations.with_columns(LABEL))}


def _figures(tables: BwasTables, outcome: str) -> dict[str, Callable[[], Chart]]:
    tested, clusters = _own(tables.decisive, outcome).drop_nulls("z"), _own(tables.clusters, outcome)
    makers: dict[str, Callable[[], Chart]] = {}
    if tested.height:
        makers["ranked"] = partial(score_figures.ranked_scores, tested, tables.threshold)
        makers["regions"] = partial(score_figures.with_and_without, tested, tables.threshold)
        if tables.meta is not None:
            makers["replication"] = partial(score_figures.discovery_against_replication, tested)
    if clusters.height > 1:
        makers["correlations"] = lambda: score_figures.correlation_map(clusters, _own(tables.correlations, outcome))
    if (single := _own(tables.associations, outcome))["overlap_intercept"].count():
        makers["overlap"] = partial(overlap.intercepts, single)
    return makers


def _outcome_sections(tables: BwasTables, outcome: str) -> list[Section]:
    rows, makers = _own(tables.decisive, outcome), _figures(tables, outcome)
    tested = rows.drop_nulls("z")

    words = {
        "pooled": ", pooled with the replication" * (tables.meta is not None),
        "left_out": "the regions that were left out" if rows["z_with_regions"].count() else "its own top locus",
    }

    def figures(*kinds: str) -> list[Block]:
        stem = safe_file_name(outcome)
        return [
            Figure(f"{stem}.{kind}", makers[kind](), _CAPTIONS[kind].format(**words))
            for kind in kinds
            if kind in makers
        ]

    ranked, replication, signals = figures("ranked", "regions"), figures("replication"), figures("correlations")
    if tested.height:
        columns = "score effect_per_sd z p_value p_polygenic evidence top_locus z_without_top_locus coverage overlap"
        ranked.append(readable(tested.head(max(int(tested["significant"].sum()), 10)), "", columns, most_rows=100))
    if tested.height < rows.height:
        ranked.append(readable(rows.filter(pl.col("z").is_null()), "No P", "score status coverage", most_rows=20))
    if tables.enrichment is not None and tested.height:
        row = _own(tables.enrichment, outcome).row(0, named=True)
        facts = {"Discoveries": row["discoveries"], "Replicated at P < 0.05": row["discoveries_replicated"]}
        replication.insert(
            0, Facts(facts | {"Enrichment": row["enrichment"], "P of the enrichment": format_p(row["p_value"])})
        )
        if (hits := tested.filter("significant")).height:
            replication.append(readable(hits, "", "score evidence z_discovery z_replication p_heterogeneity i_squared"))
    if (models := bwas_text.final_models(tables.conditional, outcome)).height:
        columns = "model score evidence z_alone z p_value variance_inflation status"
        signals.append(readable(models, "Scores tested in one model, and each one's z alone", columns))
    parts = {"ranked scores": ranked, "replication": replication}
    parts |= {"independent signals": signals, "sample overlap": figures("overlap")}
    return [Section(f"{outcome}: {title}", blocks) for title, blocks in parts.items()]
