"""Which of an outcome's significant scores are independent signals."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from kinlocus.io.library.contents import OK
from kinlocus.normal_tail import neg_log10_p
from kinlocus.options.bwas import BwasOptions
from kinlocus.scores.conditional import NEAR_COLLINEAR, cluster, correlation_of, joint_test, panel_variance
from kinlocus.scores.meta import POOLED
from kinlocus.scores.overlap_correction import pool_corrected
from kinlocus.scores.scorer import Covariance
from kinlocus.workflows.bwas.scanner import Scan, Scanner
from kinlocus.workflows.bwas.tables import pooling_errors

logger = logging.getLogger(__name__)

REPRESENTATIVES, NAMED, GIVEN_NAMED = "representatives", "named", "given the named"
MOST_CLUSTERED = 2000

CLUSTER_SCHEMA = pl.Schema(
    {"outcome": pl.String, "trait": pl.String, "name": pl.String, "cluster": pl.Int64, "representative": pl.Boolean}
    | {"z": pl.Float64, "evidence": pl.String}
)
CONDITIONAL_SCHEMA = pl.Schema(
    dict.fromkeys(("trait", "outcome", "study", "model"), pl.String)
    | dict.fromkeys(("effect", "standard_error", "z", "p_value", "z_alone", "variance_inflation"), pl.Float64)
    | dict.fromkeys(("evidence", "status", "name"), pl.String)
    | {"neg_log10_p": pl.Float64}
)


@dataclass(frozen=True)
class FollowUps:
    clusters: pl.DataFrame
    correlations: pl.DataFrame
    conditional: pl.DataFrame


def follow_up(
    scanner: Scanner, scans: list[Scan], results: pl.DataFrame, named: np.ndarray, options: BwasOptions
) -> FollowUps:
    """`results` has a row for each score in the library's order, from the meta-analysis if there is one."""
    ranked = np.argsort(-np.nan_to_num(np.abs(results["z"].to_numpy())), kind="stable")
    hits = ranked[results["significant"].fill_null(False).to_numpy()[ranked]]
    if len(hits) > MOST_CLUSTERED:
        logger.warning("Only the %d strongest of %d significant scores are clustered.", MOST_CLUSTERED, len(hits))
        hits = hits[:MOST_CLUSTERED]
    models = _Models(scanner, scans, results, np.union1d(hits, named), options)
    correlation = correlation_of(models.covariance(0, hits).matrix)
    labels, order = cluster(correlation, count=options.clusters, least_correlation=options.cluster_r)
    is_first = pl.Series(labels).is_first_distinct()
    clusters = results[hits].with_columns(cluster=labels, representative=is_first)[order]
    names = clusters["trait"]
    rows, columns = np.indices(correlation.shape).reshape(2, -1)
    pairs = {
        "trait": names.gather(rows),
        "other_trait": names.gather(columns),
        "r": correlation[order][:, order].ravel(),
    }
    tests = [*models.test(REPRESENTATIVES, hits[is_first.to_numpy()]), *models.test(NAMED, named)]
    for hit in hits[~np.isin(hits, named)] if len(named) else ():
        tests += [rows[-1:] for rows in models.test(GIVEN_NAMED, np.append(named, hit))]
    conditional = pl.DataFrame([row for rows in tests for row in rows], schema=CONDITIONAL_SCHEMA).fill_nan(None)
    if len(
        collinear := conditional.filter(pl.col("status").str.contains("collinear")).unique("trait", maintain_order=True)
    ):
        listed = "; ".join(
            f"{trait} is {status}" for trait, status in collinear.select("trait", "status").head(5).rows()
        )
        logger.warning(
            "%s: conditional effects of collinear scores cannot be told apart. %s.", scans[0].source.name, listed
        )
    return FollowUps(
        clusters.select(CLUSTER_SCHEMA.names()).cast(CLUSTER_SCHEMA),
        pl.DataFrame(pairs).insert_column(0, pl.repeat(scans[0].source.name, len(rows), eager=True).alias("outcome")),
        conditional,
    )


class _Fit(NamedTuple):
    z: np.ndarray
    standard_error: np.ndarray
    common_error: np.ndarray
    """The part of z's error that the panel and the correction for overlap repeat in each file."""
    inflation: np.ndarray
    status: list[str]


class _Models:
    """Joint tests of any of `scores`, in each file and pooled."""

    def __init__(
        self, scanner: Scanner, scans: list[Scan], results: pl.DataFrame, scores: np.ndarray, options: BwasOptions
    ) -> None:
        self._scans, self._scores, self._options = scans, scores, options
        self._covariances = [scanner.scorer.covariance(scan.association.used, scores) for scan in scans]
        self._labels = results.select("trait", "outcome", "name", "evidence").rows(named=True)
        self._z_alone = [*(scan.z for scan in scans), results["z"].to_numpy()]

    def covariance(self, file: int, scores: np.ndarray) -> Covariance:
        return self._covariances[file].take(np.searchsorted(self._scores, scores))

    def test(self, model: str, scores: np.ndarray) -> list[list[dict[str, object]]]:
        """The rows of each file, and then those of the files that could fit the same model as the first, pooled."""
        if not len(scores):
            return []
        fits = [self._fit(file, scores) for file in range(len(self._scans))]
        if len(fits) > 1:
            z, errors, common = (np.array([fit[part] for fit in fits]) for part in (0, 1, 2))
            same_model = (np.isnan(z) == np.isnan(z[0])).all(axis=1)
            errors = pooling_errors(self._scans, errors, self._options)
            pooled = pool_corrected(z[same_model], errors[same_model], common[same_model])
            unknown = np.full(len(scores), np.nan)
            error = pooled.standard_error if self._options.meta_weights == "inverse-variance" else unknown
            lacking = _Fit(
                unknown, unknown, unknown, unknown, ["no replication has all scores of the model"] * len(scores)
            )
            fits.append(fits[0]._replace(z=pooled.z, standard_error=error) if same_model[1:].any() else lacking)
        studies = [*(scan.source.name for scan in self._scans), POOLED]
        tables = []
        for study, alone, (z, error, _, inflation, status) in zip(studies, self._z_alone, fits, strict=False):
            logs = neg_log10_p(z)
            columns = {"effect": z * error, "standard_error": error, "z": z, "p_value": 10**-logs, "neg_log10_p": logs}
            columns |= {"z_alone": alone[scores], "variance_inflation": inflation}
            tables.append(
                [
                    self._labels[score]
                    | {"study": study, "model": model, "status": status[at]}
                    | {name: float(values[at]) for name, values in columns.items()}
                    for at, score in enumerate(scores)
                ]
            )
        return tables

    def _fit(self, file: int, scores: np.ndarray) -> _Fit:
        scan = self._scans[file]
        z, error, common, inflation = np.full((4, len(scores)), np.nan)
        status = scan.status[scores].tolist()
        usable = np.flatnonzero(scan.status[scores] == OK)
        if len(usable):
            evidence, members = scan.association.evidence, scores[usable]
            covariance = self.covariance(file, members)
            joint = joint_test(covariance.matrix, evidence.parts[members].sum(axis=1))
            # `genome` is the paper's test, which is exact where the panel is the study itself.
            of_panel = 0 if self._options.variance == "genome" else panel_variance(joint, covariance)
            # The overlap corrections' errors count as independent, though those of similar scores partly cancel.
            bias, plain = scan.association.bias, np.where(np.isnan(joint.z), np.nan, np.diag(joint.inverse))
            variance = plain + joint.inverse**2 @ bias.variance[members] + of_panel
            z[usable], inflation[usable] = joint.z * np.sqrt(plain / variance), joint.inflation
            error[usable] = evidence.noise[members] * variance**0.5
            common[usable] = np.sqrt((joint.inverse**2 @ bias.common_error[members] ** 2 + of_panel) / variance)
            for at in np.flatnonzero(~(joint.inflation < NEAR_COLLINEAR)):
                kind = "left out as collinear" if np.isnan(joint.z[at]) else "near-collinear"
                status[usable[at]] = f"{kind} with {self._labels[members[joint.closest[at]]]['trait']}"
        return _Fit(z, error, common, inflation, status)
