"""One trait of a scan: its null model, and its rows for each block of variants."""

import logging
import threading
from itertools import pairwise

import numpy as np
import polars as pl

from kinlocus.io.genotypes.ploidy import allele_totals
from kinlocus.io.genotypes.selection import SKIP_REASONS, VariantFilter
from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.mixed.likelihood_curves import Variants
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.null_summary import Estimate, summarise_null
from kinlocus.mixed.priors import Published
from kinlocus.mixed.scan import Estimates, Scanner
from kinlocus.workflows.cohort import TraitData
from kinlocus.workflows.relatedness import Relatedness

logger = logging.getLogger(__name__)

_REASONS = pl.Series("reason", [None, *SKIP_REASONS, "collinear with the covariates"])
_SCANNERS_KEPT = 3


class TraitScan:
    """Worker threads may call `rows` at the same time."""

    def __init__(self, trait: TraitData, relatedness: Relatedness | None, people_in_file: int, prior_sd: float) -> None:
        self.trait = trait
        self._relatedness, self._prior_sd = relatedness, prior_sd
        self._people = PeopleSubset(trait.people, people_in_file)
        kinship = relatedness.matrix(trait.people) if relatedness else None
        self._null = fit_null(trait.values, trait.covariates, kinship, quantitative=trait.kind == "quantitative")
        self._left_out = relatedness.loco_chromosomes if relatedness and self._null.has_random_effect else ()
        self._scanners: dict[str | None, Scanner] = {}
        self._met: list[str | None] = []
        self._lock = threading.Lock()
        self.null_model = self._null_table()
        logger.info("%s: heritability %s.", trait.name, self.heritability)

    @property
    def has_random_effect(self) -> bool:
        return self._null.has_random_effect

    @property
    def heritability(self) -> str:
        row = self.null_model.filter(kind="variance", parameter="heritability").row(0, named=True)
        if row["mean"] is None:
            return row["note"]
        return "{mean:.3f} (95% interval {lower:.3f} to {upper:.3f})".format(**row) + (
            f", {row['note']}" if row["note"] else ""
        )

    def rows(self, block: Block, variant_filter: VariantFilter, published: Published | None = None) -> pl.DataFrame:
        """A row for each variant of the block, as the GWAS-SSF writer takes them."""
        counts = count_alleles(block.genotypes, self._people)
        codes = variant_filter.skip_codes(block, counts, self._people)
        columns = np.full((len(Estimates._fields), len(codes)), np.nan)
        chromosomes, conflicts = block.variants["chromosome"], np.zeros(len(codes), np.int64)
        for chromosome in chromosomes.unique(maintain_order=True) if self._left_out else [None]:
            tested = codes == 0 if chromosome is None else (codes == 0) & (chromosomes == chromosome).to_numpy()
            if (rows := np.flatnonzero(tested)).size:
                scanner = self._scanner(chromosome)
                chosen = Variants(block.genotypes, rows, counts.mean[rows], counts.variance[rows])
                if published is None:
                    columns[:, rows] = scanner.scan(chosen)
                else:
                    columns[:, rows], conflicts[rows] = scanner.scan_with(chosen, published.take(rows))
        estimates = Estimates(*columns)._asdict()
        codes[(codes == 0) & np.isnan(estimates["log10_p_value"])] = len(_REASONS) - 1

        totals = allele_totals(block, counts, self._people)
        frequency = np.divide(
            totals.effect, totals.observed, out=np.full(len(codes), np.nan), where=totals.observed > 0
        )
        variants, of_prior = block.variants, {}
        if published is not None:
            of_prior["prior_z"] = pl.Series(published.z, nan_to_null=True)
            of_prior["prior_conflict"] = pl.Series(conflicts).set(pl.Series(np.isnan(published.z) | (codes > 0)), None)
        return pl.DataFrame(
            {
                "chromosome": chromosomes,
                "base_pair_location": variants["position"],
                "effect_allele": variants["effect_allele"],
                "other_allele": variants["other_allele"],
                "beta": estimates.pop("beta"),
                "standard_error": estimates.pop("standard_error"),
                "effect_allele_frequency": frequency,
                "log10_p_value": estimates.pop("log10_p_value"),
                "id": variants["id"],
                "n": counts.called.astype(np.int64),
                **estimates,
                **of_prior,
                "reason": _REASONS.gather(codes),
            }
        )

    def _scanner(self, chromosome: str | None) -> Scanner:
        key = chromosome if chromosome in self._left_out else None
        with self._lock:
            if key not in self._scanners:
                null = self._null
                if key is not None and self._relatedness is not None:
                    null = null.with_kinship(self._relatedness.matrix(self.trait.people, key))
                self._met.append(key)
                # A sorted file never returns to a chromosome. Once a file has, every fit is kept.
                if len(self._scanners) >= _SCANNERS_KEPT and len(set(self._met)) == len(self._met):
                    del self._scanners[next(iter(self._scanners))]
                self._scanners[key] = Scanner(null, self._people, self._prior_sd)
            return self._scanners[key]

    def _null_table(self) -> pl.DataFrame:
        summary, levels = summarise_null(self._null), self.trait.levels
        baseline = [(f"{low}|{high}", "cut point") for low, high in pairwise(levels)] or [("intercept", "intercept")]
        names = [
            *baseline,
            *((name, "covariate") for name in self.trait.covariate_names),
            *((name, "variance") for name in summary.variances),
        ]
        estimates = [*summary.baseline, *summary.covariates, *summary.variances.values()]
        rows: list[tuple[object, ...]] = [
            (*name, *estimate, None) for name, estimate in zip(names, estimates, strict=True)
        ]
        if not self.has_random_effect:
            cause = (
                "almost nobody is related, so the model has no random effect"
                if self._relatedness
                else "the model has no kinship"
            )
            rows.append(("heritability", "variance", *[None] * len(Estimate._fields), f"not estimable: {cause}"))
        elif self._relatedness and not self._relatedness.on_grm_scale:
            rows[-1] = (
                *rows[-1][:-1],
                "not comparable with a figure from a GRM, since the kinship is on another scale",
            )
        schema = {
            "parameter": pl.String,
            "kind": pl.String,
            **dict.fromkeys(Estimate._fields, pl.Float64),
            "note": pl.String,
        }
        return pl.DataFrame(rows, schema=schema, orient="row")
