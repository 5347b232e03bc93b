"""`badgers`: the command line, files and numbers of the original BADGERS."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.badgers import read_badgers, read_trait_list
from kinlocus.io.library.contents import OK
from kinlocus.io.p_values import with_exact_p
from kinlocus.io.spreadsheet import keep_as_text
from kinlocus.io.sumstats.reader import SumstatsFile, open_sumstats
from kinlocus.normal_tail import neg_log10_p
from kinlocus.options.bwas import BadgersOptions
from kinlocus.parallel import thread_count
from kinlocus.scores.association import associate
from kinlocus.scores.conditional import NEAR_COLLINEAR, joint_test
from kinlocus.scores.scorer import Blocks, Scorer, Weights
from kinlocus.workflows.api.command import command
from kinlocus.workflows.api.result import Result
from kinlocus.workflows.inputs.outcome import read_outcome

logger = logging.getLogger(__name__)

_LOW_COVERAGE, _TRAITS_NAMED = 0.5, 10
_OPTION_OF = {"id": "snp", "effect_allele": "effect_allele", "other_allele": "non_effect_allele", "beta": "beta"}
_OPTION_OF |= {"or": "or", "se": "se", "p": "pvalue", "z": "zscore"}


@dataclass(frozen=True, repr=False)
class BadgersResult(Result):
    results: pl.DataFrame
    """The original's columns, and then `n_variants`, `coverage`, `status` and `neg_log10_p`."""
    text: str
    """The original's CSV."""
    path: Path | None
    failures: dict[str, str]
    """The traits that have no result, by ID, and why."""

    def summary(self) -> str:
        tested = f"Tested {self.results['zscore'].count():,} of {self.results.height:,} traits."
        return self.text.rstrip("\n") if self.path is None else f"{tested} Written to {self.path}"


@command(BadgersOptions)
def badgers(options: BadgersOptions) -> BadgersResult:
    """Tests the traits of BADGERS' weight databases against a GWAS, each alone or all in one model."""
    folder = Path(options.model_db_path)
    listed = pl.DataFrame(read_trait_list(options.db_name, folder), ["trait_id", "trait"], orient="row")
    file, threads = _open_gwas(options), thread_count(options.threads)
    databases = {trait: folder / f"{trait}.db" for trait in listed["trait_id"]}
    panel, scores = read_badgers(databases, Path(options.covariance), threads)
    outcome = read_outcome(file, panel, threads=threads, extras=["beta"], as_written=True)
    if not outcome.found:
        raise outcome.too_few_error(panel)
    weights, edges = Weights.join([(score.variants, score.values) for score in scores]), panel.chromosome_edges
    scorer = Scorer(weights, panel.genotypes, edges, by_chromosome=False, threads=threads)
    chromosomes = np.arange(len(edges) - 1, dtype=np.int32)
    blocks, errors = Blocks(np.repeat(chromosomes, np.diff(edges)), chromosomes), outcome.values["standard_error"]
    association = associate(scorer, outcome.values["z"], errors, blocks)
    by_beta = scorer.evidence(outcome.values["beta"] * np.sqrt(panel.genotypes.variance), errors, blocks)
    effect_sums = np.where(by_beta.variants > 0, by_beta.parts.sum(axis=1), np.nan)
    z, effect = association.z.copy(), effect_sums / association.variance
    status = [
        "failed: the GWAS has none of its variants"
        if score.facts["status"] == OK and np.isnan(value)
        else score.facts["status"]
        for score, value in zip(scores, z, strict=True)
    ]
    if options.mult and len(members := np.flatnonzero(~np.isnan(z))):
        people = panel.genotypes.people
        covariance = scorer.covariance(association.used, members).matrix * people / (people - 1)
        joint = joint_test(covariance, association.evidence.parts[members].sum(axis=1))
        z[members], effect[members] = joint.z, np.where(np.isnan(joint.z), np.nan, joint.inverse @ effect_sums[members])
        for at in np.flatnonzero(~(joint.inflation < NEAR_COLLINEAR)):
            trait, other = (scores[members[index]].facts["trait"] for index in (at, joint.closest[at]))
            if np.isnan(joint.z[at]):
                status[members[at]] = f"failed: the traits before it determine it, above all {other}"
            else:
                logger.warning("%s is near-collinear with %s, so their effects cannot be told apart.", trait, other)
    totals, logs = np.array([score.facts.get("total_weight", np.nan) for score in scores]), neg_log10_p(z)
    columns = {"trait_id": list(databases), "zscore": z, "effect_size": effect, "var_g": association.variance}
    columns |= {"pvalue": 10**-logs, "n_variants": association.evidence.variants}
    columns |= {"coverage": association.evidence.covered / totals, "status": status, "neg_log10_p": logs}
    results = (
        listed.select("trait", "trait_id")
        .join(pl.DataFrame(columns), on="trait_id", maintain_order="left")
        .fill_nan(None)
    )
    failures = dict(results.filter(pl.col("status") != OK).select("trait_id", "status").iter_rows())
    _warn(results, failures)
    written = ["trait", "zscore", "effect_size", "pvalue"] if options.mult else results.columns[:6]
    text = keep_as_text(with_exact_p(results, "pvalue").select(written)).write_csv(null_value="NA")
    path = None if options.output_file is None else _write(text, Path(options.output_file), options.overwrite)
    return BadgersResult(results, text, path, failures)


def _open_gwas(options: BadgersOptions) -> SumstatsFile:
    """As in the original, z comes from a named z column, else from a named P, else from beta / SE."""
    given = {quantity: getattr(options, f"{option}_column") for quantity, option in _OPTION_OF.items()}
    named = {quantity: column for quantity, column in given.items() if column is not None}
    is_complete = "z" in named or bool(named.keys() & {"beta", "or"} and named.keys() & {"se", "p"})
    if is_complete and named.keys() & {"z", "p"}:
        named.pop("se", None)
    return open_sumstats(options.gwas_path, named, only_named=is_complete)


def _warn(results: pl.DataFrame, failures: dict[str, str]) -> None:
    for trait, status in failures.items():
        logger.warning("%s %s", trait, status)
    thin = results.filter(pl.col("zscore").is_not_null(), pl.col("coverage") < _LOW_COVERAGE).sort("coverage")
    for trait, count, coverage in thin.select("trait_id", "n_variants", "coverage").head(_TRAITS_NAMED).rows():
        message = "%s has low coverage: its P rests on only %d variants, which have %.1f%% of its weight."
        logger.warning(message, trait, count, 100 * coverage)
    if thin.height > _TRAITS_NAMED:
        logger.warning("%d more traits have under half of their weight.", thin.height - _TRAITS_NAMED)


def _write(text: str, path: Path, overwrite: bool) -> Path:
    if path.exists() and not overwrite and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists and holds something else. Choose another --output_file, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.partial")
    unfinished.write_bytes(text.encode())
    unfinished.replace(path)
    return path
