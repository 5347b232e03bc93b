"""Mendelian randomization of the significant scores, with instruments from among the library's variants."""

from dataclasses import replace

import numpy as np
import polars as pl

from kinlocus.io.instruments import Pair
from kinlocus.io.library.contents import Library
from kinlocus.io.run_folder import RunFolder
from kinlocus.options.bwas import BwasOptions
from kinlocus.parallel import thread_count
from kinlocus.report.mr import MrTables
from kinlocus.scores.meta import POOLED
from kinlocus.scores.overlap import BY_CONCERN
from kinlocus.workflows.bwas.scanner import Scan
from kinlocus.workflows.mr.instruments import CANDIDATE_SCHEMA, EXCLUDED, choose, in_panel, pooled, with_outcome
from kinlocus.workflows.mr.tables import analyse, write_tables

_NO_TRAINING = "the library has no standard errors for this trait. Build it from its GWAS, or use `kinlocus mr`"
_NO_UNIT = "its GWAS has neither effects nor a sample size. Build it again, with n in the manifest"
_NO_EFFECTS = "the outcome has neither effects nor a sample size. Give the size with --n"


class MrStep:
    """Chooses instruments while an outcome is in memory, and estimates once all are scanned. Idle without --mr."""

    def __init__(self, library: Library, options: BwasOptions) -> None:
        self._library, self._options, self._rule = library, options, options.mr_rule()
        self._pairs: list[Pair] = []

    def add(self, scans: list[Scan], results: pl.DataFrame) -> None:
        """`scans` are an outcome's and its replications'. `results` has a row for each score of the library."""
        if self._rule is None:
            return
        panel = self._library.panel
        hits = results.with_row_index().filter("significant").sort("neg_log10_p", descending=True)
        names = panel.names.collect() if hits.height else pl.DataFrame()
        for score, trait in hits.select("index", "trait").rows():
            training, threshold = self._library.training(score), self._rule.clump_p1
            problem = _NO_TRAINING if training is None else None if self._library.has_unit(score) else _NO_UNIT
            training = pl.DataFrame(schema=CANDIDATE_SCHEMA) if training is None or problem else training
            rows = in_panel(training.filter(pl.col("neg_log10_p") >= -np.log10(threshold)), panel, names)
            if rows.is_empty():
                problem = problem or f"no variant has P at most {threshold:g}"
            pairs = [_against(Pair(trait, "", rows, {}, scan.overlap_of(score), problem), scan) for scan in scans]
            # Under sample-size weights, the files' effects may be on different scales.
            if len(pairs) > 1 and self._options.meta_weights == "inverse-variance":
                worst = min((pair.overlap for pair in pairs), key=BY_CONCERN.index)
                pairs.append(replace(pooled(pairs, f"{pairs[0].outcome} ({POOLED})"), overlap=worst))
            self._pairs += [choose(pair, panel, self._rule) for pair in pairs]

    def finish(self, run: RunFolder) -> MrTables | None:
        if self._rule is None:
            return None
        threads = thread_count(self._options.threads)
        tables = analyse(self._pairs, self._library.panel, seed=self._options.seed, threads=threads)
        write_tables(run, tables)
        return tables


def _against(pair: Pair, scan: Scan) -> Pair:
    if scan.layout.excluded is not None:
        pair = pair.keep(~scan.layout.excluded[pair.rows["variant"].to_numpy()], EXCLUDED)
    z, errors = (scan.outcome.values[name][pair.rows["variant"].to_numpy()] for name in ("z", "standard_error"))
    if np.isfinite(z).any() and np.isnan(z * errors).all():
        pair = replace(pair, problem=_NO_EFFECTS)
    return with_outcome(pair, scan.source.name, z, errors)
