"""The report and the printed summary of `bwas`."""

from dataclasses import dataclass

import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.bwas import BwasOptions
from kinlocus.report import score_figures
from kinlocus.report.page import Block, Facts, Figure, Notes, Section, Table, format_log10, write_page

_OUTCOMES_IN_DETAIL, _LINES_PRINTED = 6, 5
_LABEL = pl.coalesce("name", "trait").alias("score")
_EVIDENCE = (
    "Polygenic: the second P, which allows for the outcome's own heritability, passes the same threshold. "
    "Single locus: one LD block makes the hit. Unconfirmed: chance overlap with the outcome's loci could explain it. "
    "None of them shows a cause, and people who are in both the training and the outcome GWAS inflate every P."
)


@dataclass(frozen=True)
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

    @property
    def decisive(self) -> pl.DataFrame:
        """The table that decides significance."""
        return self.associations if self.meta is None else self.meta


def summarise(tables: BwasTables) -> list[str]:
    lines = []
    outcomes = tables.decisive.partition_by("outcome", maintain_order=True)
    for rows in outcomes:
        hits = rows.filter("significant")
        kinds = ", ".join(f"{count} {kind}" for kind, count in hits["evidence"].value_counts().sort("evidence").rows())
        stage = "" if tables.meta is None else " with its replication"
        lines.append(
            f"{rows['outcome'][0]}{stage}: {hits.height:,} of {rows['z'].count():,} tested scores are significant"
            + (f" ({kinds})." if kinds else ".")
        )
        for row in (
            hits.head(_LINES_PRINTED if len(outcomes) <= _OUTCOMES_IN_DETAIL else 0)
            .with_columns(_LABEL)
            .rows(named=True)
        ):
            locus = f" at {row['top_locus']}" if row["evidence"] == "single locus" else ""
            p = format_log10(-row["neg_log10_p"])
            lines.append(f"  {row['score']}: z = {row['z']:.2f}, P = {p}, {row['evidence']}{locus}")
    return lines


def write_bwas_report(run: RunFolder, tables: BwasTables, options: BwasOptions) -> None:
    if run.path is None:
        return
    results = tables.decisive.with_columns(_LABEL)
    outcomes = results.partition_by("outcome", maintain_order=True)
    scores = results["trait"].n_unique()
    facts = {"Scores": scores, "Outcomes": len(outcomes), "Significant": int(results["significant"].sum())}
    facts |= {"With FDR under 0.05": int((results["q_value"] < 0.05).sum()), "Without a P": results["z"].null_count()}
    overview: list[Block] = [Facts(facts | {"Threshold for P": options.alpha / scores})]
    overview += [Notes(run.warnings[:50], warning=True), _EVIDENCE]
    if len(outcomes) > _OUTCOMES_IN_DETAIL:
        overview.append(f"The first {_OUTCOMES_IN_DETAIL} outcomes are shown in detail. The table files have all.")
    sections = [Section("Overview", overview)]
    if tables.associations["outcome"].n_unique() > 1:
        caption = "z of the strongest scores. Circle: polygenic. Diamond: single locus. Square: unconfirmed. "
        caption += "Dot: only an FDR under 0.05. Grey: no P."
        grid = score_figures.traits_by_outcomes(tables.associations.with_columns(_LABEL))
        sections.append(Section("Traits by outcomes", [Figure("traits_by_outcomes", grid, caption)]))
    for rows in outcomes[:_OUTCOMES_IN_DETAIL]:
        sections += _outcome_sections(tables, rows, options.alpha / scores)
    matching = (
        tables.matching.pivot("outcome", index="rows", values="count", maintain_order=True)
        if len(outcomes) <= 3 and "rows" not in tables.matching["outcome"]
        else tables.matching
    )
    sections.append(Section("Matching variants", [Table(matching, "What became of the rows of each file.")]))
    write_page(run, "Biobank-wide scan of scores", sections)


def _outcome_sections(tables: BwasTables, rows: pl.DataFrame, threshold: float) -> list[Section]:
    outcome, tested = rows["outcome"][0], rows.drop_nulls("z")
    stem = safe_file_name(outcome)

    def own(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(pl.col("outcome") == outcome)

    ranked: list[Block] = []
    if tested.height:
        caption = "The strongest scores" + ("" if tables.meta is None else ", pooled with the replication")
        caption += ". The lines mark Bonferroni's threshold."
        ranked.append(Figure(f"{stem}.ranked", score_figures.ranked_scores(tested, threshold), caption))
        columns = "score effect_per_sd z p_value p_polygenic evidence top_locus z_without_top_locus coverage"
        ranked.append(Table(_shown(tested.head(max(int(tested["significant"].sum()), 10)), columns), most_rows=100))
    if tested.height < rows.height:
        ranked.append(Table(_shown(rows.filter(pl.col("z").is_null()), "score status coverage"), "No P.", most_rows=20))
    sections = [Section(f"{outcome}: ranked scores", ranked)]
    if tables.enrichment is not None and tested.height:
        row = own(tables.enrichment).row(0, named=True)
        facts = {"Discoveries": row["discoveries"], "Replicated at P < 0.05": row["discoveries_replicated"]}
        facts |= {"Enrichment": row["enrichment"], "P of the enrichment": row["p_value"]}
        figure = Figure(f"{stem}.replication", score_figures.discovery_against_replication(tested))
        table = _shown(
            tested.filter("significant"), "score evidence z_discovery z_replication p_heterogeneity i_squared"
        )
        sections.append(
            Section(f"{outcome}: replication", [Facts(facts), figure, *([Table(table)] if len(table) else [])])
        )
    clusters, conditional = (own(table).with_columns(_LABEL) for table in (tables.clusters, tables.conditional))
    signals: list[Block] = []
    if clusters.height > 1:
        figure = Figure(
            f"{stem}.correlations",
            score_figures.correlation_map(clusters, own(tables.correlations)),
            "Correlations of the significant scores in the panel. Boxes are clusters, with representatives in bold.",
        )
        signals.append(figure)
    if conditional.height:
        final = conditional.filter(pl.col("study") == conditional["study"][-1])
        caption = "Scores tested in one model. z_alone is each one's z by itself."
        signals.append(
            Table(_shown(final, "model score evidence z_alone z p_value variance_inflation status"), caption)
        )
    return [*sections, *([Section(f"{outcome}: independent signals", signals)] if signals else [])]


def _shown(table: pl.DataFrame, columns: str) -> pl.DataFrame:
    p = pl.Series([format_log10(None if log is None else -log) for log in table["neg_log10_p"]], dtype=pl.String)
    table = table.with_columns(pl.col("evidence").fill_null(""), p_value=p)
    return table.select(name for name in columns.split() if name in table.columns)
