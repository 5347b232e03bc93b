"""A scan in words: what it found, what needs care, and its methods."""

import math
from collections.abc import Mapping

from kinlocus.options.common import as_names
from kinlocus.options.gwas import GwasOptions
from kinlocus.report.citations import cite
from kinlocus.report.digest import COMMON, TOP_VARIANTS, ScanDigest
from kinlocus.report.model import Recorded, model_methods, prior_methods, recoding_methods
from kinlocus.report.numbers import counted, format_log10, format_value
from kinlocus.report.privacy import is_private, private_note
from kinlocus.report.scan_figures import variant_label
from kinlocus.report.wording import listed, paragraph

# With fewer variants, lambda's own error can pass these limits.
FEWEST_FOR_LAMBDA, LAMBDA_LIMITS = 10_000, (0.9, 1.1)
_MANY_SKIPPED = 0.5


def finding(name: str, digest: ScanDigest) -> str:
    if not digest.count:
        return f"{name}: no variant was tested."
    verb = "reach" if digest.significant > 1 else "reaches"
    return (
        f"{name}: {f'{digest.significant:,}' if digest.significant else 'none'} of {counted(digest.count, 'variant')} "
        f"{verb} genome-wide significance (P < 5e-8). {strongest(digest)}"
    )


def strongest(digest: ScanDigest) -> str:
    best = digest.top.row(0, named=True)
    p = format_log10(best["log10_p_value"])
    if is_private(digest.top)[0]:
        return f"The smallest P is {p}."
    beta = best.get("beta")
    direction = f" and a beta of {beta:.3g} for each {best['effect_allele'][:20]} allele" if beta else ""
    return f"The strongest is {variant_label(best)}, with P = {p}{direction * math.isfinite(beta or 0)}."


def lambda_facts(digest: ScanDigest) -> dict[str, str]:
    return {paragraph("Lambda", label and f"({label})"): f"{value:.3f}" for label, value in digest.lambdas().items()}


def lambda_in_words(digest: ScanDigest) -> str:
    """Such as "Lambda: 0.812, and 1.004 at MAF 0.01 and up.", or nothing for a few variants."""
    values = [paragraph(f"{value:.3f}", label and f"at {label}") for label, value in digest.lambdas().items()]
    return f"Lambda: {', and '.join(values)}." * bool(values)


def cautions(name: str, digest: ScanDigest, facts: Recorded) -> list[str]:
    found = _inflation_cautions(digest)
    skipped = sum(facts.get("skipped", {}).values())
    if digest.count and skipped > _MANY_SKIPPED * (skipped + facts.get("variants", 0)):
        found.append(f"{skipped:,} variants, which is most, are in the file of skipped variants, each with its reason.")
    if facts.get("prior_conflicts"):
        found.append(
            f"the data conflict with the published prior at {facts['prior_conflicts']:,} of {facts['with_prior']:,} "
            "variants, where a correct prior would flag one in a thousand. Their posteriors are a compromise; their P "
            "values do not use the prior."
        )
    hidden = private_note(name, digest.top.head(TOP_VARIANTS), "top variant", "the table of results")
    return [*(f"{name}: {each}" for each in found), *hidden]


def _inflation_cautions(digest: ScanDigest) -> list[str]:
    """A rare allele's P can take only a few values, so their median says nothing about confounding."""
    low, high = LAMBDA_LIMITS
    common = digest.common_inflation if digest.common_count >= FEWEST_FOR_LAMBDA else None
    where = f" at {COMMON}" * (digest.common_count < digest.count)
    if common and common > high:
        return [
            f"P values are smaller than chance would give across the genome (lambda {common:.2f}{where}). Ancestry or "
            "relatives that the model misses can do that, and so can many true effects in a large study. "
            "kinlocus ldsc h2 tells them apart."
        ]
    if common and common < low:
        return [f"P values are larger than chance would give (lambda {common:.2f}{where}), so power may be lost."]
    if where and digest.count >= FEWEST_FOR_LAMBDA and not low <= (overall := digest.inflation or 1) <= high:
        return [
            f"lambda is {overall:.2f} over all variants, but {1 - digest.common_count / digest.count:.0%} of them are "
            "rare, and a rare allele's P can take only a few values. Judge inflation by the common variants and by "
            "the tail of the QQ plot."
        ]
    return []


def methods(
    traits: Mapping[str, Recorded],
    kinship: Recorded | None,
    prior: Recorded | None,
    options: GwasOptions,
    digests: Mapping[str, ScanDigest],
) -> str:
    has_levels = [facts["type"] != "quantitative" for facts in traits.values()]
    is_mixture = len(set(has_levels)) > 1
    for_levels = " for binary and ordinal traits" * is_mixture
    fitting = f", by expectation propagation {cite('expectation_propagation')}{for_levels}" * any(has_levels)
    if not any(digest.count for digest in digests.values()):
        model = model_methods(traits, kinship and {**kinship, "loco_chromosomes": ()})
        return paragraph(
            model, recoding_methods(vars(options)), f"The model was only fitted{fitting}, and no variant was tested."
        )
    tests = [f"a score test with a saddlepoint approximation in the tails {cite('saddlepoint')}{for_levels}"]
    tests *= any(has_levels)
    tests += ["the t test of generalised least squares" + " for quantitative traits" * is_mixture] * (
        not all(has_levels)
    )
    return paragraph(
        model_methods(traits, kinship),
        recoding_methods(vars(options)),
        f"The model was fitted without the variants under test{fitting}, and each one's additive effect was tested "
        "against that fit.",
        _choice_of_variants(options),
        f"P values came from {listed(tests)}, and P < 5e-8 was taken as genome-wide significant.",
        prior_methods(prior, options.prior_sd, traits),
        "Priors shaped the posteriors and Bayes factors, and not the P values."
        * (prior is not None or math.isfinite(options.prior_sd)),
        _inflation_methods(digests),
    )


def _choice_of_variants(options: GwasOptions) -> str:
    chromosomes = listed(as_names(options.chr), 30)
    scope = [f"were on chromosome {chromosomes}"] * bool(chromosomes)
    scope += ["were in a list"] * (options.extract is not None)
    scope += ["were not in a list of exclusions"] * (options.exclude is not None)
    limits = {
        "a minor allele count under": options.mac or None,
        "a minor allele frequency under": options.maf or None,
        "a missing rate over": options.geno,
        "a Hardy-Weinberg P under": options.hwe or None,
    }
    filters = " or ".join(f"{words} {format_value(limit)}" for words, limit in limits.items() if limit is not None)
    return paragraph(
        f"The scan was limited to variants that {listed(scope)}." * bool(scope),
        f"Variants with {filters} were left out." * bool(filters),
    )


def _inflation_methods(digests: Mapping[str, ScanDigest]) -> str:
    lambdas = [found for digest in digests.values() if (found := digest.lambdas())]
    if not lambdas:
        return ""
    label = COMMON if all(COMMON in found for found in lambdas) else ""
    low, high = (f"{end(found[label] for found in lambdas):.3f}" for end in (min, max))
    among = " among variants with a minor allele frequency of 0.01 or more" * bool(label)
    value = low if low == high else f"{low} to {high}"
    return f"The genomic-control lambda {cite('genomic_control')} was {value}{among}, and P values were not corrected."
