"""A scan of scores in words: what it found, what needs care, and its methods."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from kinlocus.options.bwas import BwasOptions
from kinlocus.options.common import as_names
from kinlocus.report import mr_text, overlap
from kinlocus.report.citations import cite
from kinlocus.report.mr import pairs_of
from kinlocus.report.numbers import counted, format_log10, format_p
from kinlocus.report.score_figures import LABEL, z_at
from kinlocus.report.wording import failure_sentences, listed, paragraph, regions_left_out
from kinlocus.scores.association import SINGLE_LOCUS, UNCONFIRMED

if TYPE_CHECKING:
    from kinlocus.report.bwas import BwasTables

OUTCOMES_IN_DETAIL = 6
_LINES_PRINTED, _MOST_NAMED, _PAIRS_LISTED = 5, 3, 5


def printed(tables: BwasTables) -> list[str]:
    lines = []
    outcomes = _by_outcome(tables)
    for rows in outcomes:
        lines.append(_count_of_hits(tables, rows))
        hits = rows.filter("significant").head(_LINES_PRINTED if len(outcomes) <= OUTCOMES_IN_DETAIL else 0)
        for row in hits.rows(named=True):
            locus = f" at {row['top_locus']}" if row["evidence"] == SINGLE_LOCUS else ""
            p = format_log10(-row["neg_log10_p"])
            lines.append(f"  {row['score']}: z = {row['z']:.2f}, P = {p}, {row['evidence']}{locus}")
    lines += overlap.cautions(tables.overlap, tables.associations, tables.threshold)
    return [*lines, *_mr_findings(tables), *(f"Take care: {each}" for each in _mr_cautions(tables)), *_no_mr(tables)]


def findings(tables: BwasTables) -> list[str]:
    """For each outcome, its count of hits, the strongest in each direction, and what the follow-ups made of them."""
    lines, limit = [], z_at(tables.threshold)
    for rows in _by_outcome(tables):
        hits, sentences = rows.filter("significant"), [_count_of_hits(tables, rows)]
        for word, own in (("higher", hits.filter(pl.col("z") > 0)), ("lower", hits.filter(pl.col("z") < 0))):
            best = own.select("score", "neg_log10_p", "evidence").rows()
            if named := listed(
                (f"{score} (P = {format_log10(-log)}, {kind})" for score, log, kind in best), _MOST_NAMED
            ):
                sentences.append(f"The outcome is {word} with a higher score for {named}.")
        if (lost := rows.filter(pl.col("z_with_regions").abs() > limit, pl.col("z").abs() <= limit)).height:
            sentences.append(f"Significant only with the regions that were left out: {listed(lost['score'])}.")
        lines.append(paragraph(*sentences, _joint_finding(tables, rows["outcome"][0], hits.height, limit)))
    return lines + _mr_findings(tables)


def cautions(tables: BwasTables, failures: Mapping[str, str]) -> list[str]:
    lines = failure_sentences(failures) + overlap.cautions(tables.overlap, tables.associations, tables.threshold)
    meanings = {SINGLE_LOCUS: "One locus makes", UNCONFIRMED: "The outcome's own heritability could explain"}
    for kind, meaning in meanings.items():
        if (hits := tables.decisive.filter(evidence=kind).with_columns(LABEL)).height:
            names = listed(hits["score"].unique(maintain_order=True), _MOST_NAMED)
            lines.append(f"{meaning} {counted(hits.height, 'hit')}, labelled {kind}: {names}.")
    return [*lines, *_no_mr(tables), *_mr_cautions(tables)]


def methods(tables: BwasTables, options: BwasOptions) -> str:
    results = tables.decisive
    scores, outcomes = (results[column].n_unique() for column in ("trait", "outcome"))
    variance = "summed over chromosomes" if options.variance == "chromosome" else "taken over the whole genome"
    untested, named = results["z"].null_count(), listed(as_names(options.condition))
    pooling = f"Each outcome was pooled with its replication by {options.meta_weights} weights, and signs had to agree."
    clusters = tables.clusters.group_by("outcome").agg(hits=pl.len(), clusters=pl.col("cluster").n_unique())
    joint = ", and the strongest of each cluster were tested in one model" * (clusters["clusters"] > 1).any()
    text = paragraph(
        f"We tested {counted(scores, 'polygenic score')} against {counted(outcomes, 'outcome')} from summary "
        f"statistics {cite('badgers')}, with each score's variance in a reference panel {variance}.",
        f"Of the {results.height:,} tests, {untested:,} could not be made." * bool(untested),
        regions_left_out(as_names(options.exclude_region)),
        overlap.methods(tables.overlap),
        pooling * (tables.meta is not None),
        f"Scores with P < {format_p(tables.threshold)} were significant (Bonferroni's correction of "
        f"{options.alpha:g}), and q values were also computed {cite('fdr')}.",
        "A second, polygenic P allowed for the outcome's own heritability, by taking the statistic's variance from "
        "its parts in the LD blocks.",
        f"Significant scores were clustered by their correlation{joint}." * (clusters["hits"] > 1).any(),
        f"Significant scores were tested again conditional on {named}." * bool(named and clusters.height),
        "Conditional tests allowed for the sampling error of the scores' correlations in the panel."
        * bool((joint or (named and clusters.height)) and options.variance == "chromosome"),
    )
    if tables.mr is None or pairs_of(tables.mr).is_empty():
        return text
    step = "Significant scores were followed up by Mendelian randomization, with instruments from among their variants."
    return paragraph(text, step, mr_text.methods(pairs_of(tables.mr), options.mr_rule()))


def final_models(conditional: pl.DataFrame, outcome: str) -> pl.DataFrame:
    """An outcome's conditional tests in its last study, which is the meta-analysis if there is one."""
    own = conditional.filter(outcome=outcome).with_columns(LABEL)
    return own.filter(pl.col("study") == pl.col("study").last())


def _by_outcome(tables: BwasTables) -> list[pl.DataFrame]:
    return tables.decisive.with_columns(LABEL).partition_by("outcome", maintain_order=True)


def _count_of_hits(tables: BwasTables, rows: pl.DataFrame) -> str:
    evidence = rows.filter("significant")["evidence"]
    kinds = ", ".join(f"{count} {kind}" for kind, count in evidence.value_counts().sort("evidence").rows())
    stage = "" if tables.meta is None else " with its replication"
    tested, verb = (
        counted(rows["z"].count(), "tested score"),
        "is" if 1 in (len(evidence), rows["z"].count()) else "are",
    )
    return (
        f"{rows['outcome'][0]}{stage}: {len(evidence):,} of {tested} {verb} significant{f' ({kinds})' * bool(kinds)}."
    )


def _joint_finding(tables: BwasTables, outcome: str, hits: int, limit: float) -> str:
    models = final_models(tables.conditional, outcome)
    best = models.filter(model="representatives")
    if hits < 2 or not best["z"].count():
        return ""
    if best.height == 1:
        return f"The significant scores form one cluster, led by {best['score'][0]}."
    holding = best.filter(pl.col("z").abs() > limit)["score"]
    return (
        f"The significant scores form {best.height:,} clusters. With the strongest of each in one model, "
        f"{listed(holding) or 'none'} "
        f"{'stay' if len(holding) > 1 else 'stays'} significant."
    )


def _main_pairs(tables: BwasTables) -> pl.DataFrame | None:
    """Where studies were pooled, each one's own estimate would only repeat the pooled one."""
    if tables.mr is None or (pairs := pairs_of(tables.mr)).is_empty():
        return None
    pooled = pairs.filter(mr_text.is_pooled())
    return pooled if pooled.height else pairs


def _mr_findings(tables: BwasTables) -> list[str]:
    pairs = _main_pairs(tables)
    if pairs is None:
        return []
    return mr_text.findings(pairs.with_columns(label="Mendelian randomization of " + pl.col("label")), _PAIRS_LISTED)


def _mr_cautions(tables: BwasTables) -> list[str]:
    pairs = _main_pairs(tables)
    return [] if pairs is None else mr_text.cautions(pairs)


def _no_mr(tables: BwasTables) -> list[str]:
    if tables.mr is None:
        return []
    if tables.mr.estimates.is_empty():
        return ["No score is significant, so Mendelian randomization has none to follow up."]
    lacking = tables.mr.ivw.filter(pl.col("effect").is_null())
    return [
        f"Mendelian randomization has no estimate for {counted(lacking.height, 'pair')}, such as {exposure} on "
        f"{outcome}: {status}."
        for exposure, outcome, status in lacking.select("exposure", "outcome", "status").head(1).rows()
    ]
