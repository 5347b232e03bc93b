"""What the reports of `gwas`, `mcmc` and `fit` say about the mixed model. `facts` are a trait's, as in run.json."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from kinlocus.report.blocks import Block
from kinlocus.report.citations import cite
from kinlocus.report.numbers import counted
from kinlocus.report.tables import readable
from kinlocus.report.wording import failure_sentences, file_name, in_ranges, listed, paragraph

Recorded = Mapping[str, Any]

_FEW_IN_LEVEL, _MANY_LOST, _MOST_COVARIATES = 10, 0.1, 50
_LINKS = {
    "ordinal": f"a proportional-odds link {cite('proportional_odds')}",
    "binary": "a logistic link",
    "quantitative": "normal residuals",
}
_PRIOR_MODELS = {
    "effect": "with the published effect as its mean and the standard error as its SD",
    "effect-hierarchical": "whose mean was normal around the published effect, with the standard error as SD, and "
    "whose SD was inverse gamma (2, 1)",
    "z": "whose SD was inverse gamma (2, 1), and whose mean was that SD times the published z",
    "z-hierarchical": "whose SD was inverse gamma (2, 1), and whose mean was that SD times a normal variable with the "
    "published z as mean and variance 1",
}


def has_polygenic_effect(facts: Recorded, kinship: Recorded | None) -> bool:
    """A scan's `random_effect` is also true of a random intercept alone."""
    is_estimable = not facts.get("heritability", "").startswith("not estimable")
    return kinship is not None and facts.get("random_effect") is not False and is_estimable


def has_random_effects(facts: Recorded, kinship: Recorded | None) -> bool:
    return bool(facts["random_intercepts"]) or has_polygenic_effect(facts, kinship)


def model_methods(traits: Mapping[str, Recorded], kinship: Recorded | None) -> str:
    described = (f"{name} ({_describe(facts)})" for name, facts in traits.items())
    kinds = dict.fromkeys(facts["type"] for facts in traits.values())
    links = (_LINKS[kind] + f" for {kind} traits" * (len(kinds) > 1) for kind in kinds)
    is_mixed = any(has_random_effects(facts, kinship) for facts in traits.values())
    family = f"{'generalized ' * any(kind != 'quantitative' for kind in kinds)}linear {'mixed ' * is_mixed}model"
    covariates, groups = (_terms(traits, key) for key in ("covariates", "random_intercepts"))
    ranked = [name for name, facts in traits.items() if facts.get("quantile_normalized")]
    return paragraph(
        f"We analysed {listed(described)}{', each' * (len(traits) > 1)} in a Bayesian {family} {cite('bayes_glmm')} "
        f"with {listed(links)}.",
        f"Beforehand, {listed(ranked)} had the rank-based inverse normal transformation." * bool(ranked),
        f"The model was adjusted for {covariates}." if covariates else "The model had no covariates.",
        f"It had random intercepts by {groups}." * bool(groups),
        _kinship_methods(traits, kinship),
    )


def recoding_methods(settings: Recorded) -> str:
    return {
        "binary": f"Ordinal traits were recoded as binary, with level {settings.get('cases_from')} and up as cases.",
        "numeric": "Ordinal traits were analysed as quantitative, with their levels coded 0, 1, 2 and so on.",
    }.get(settings.get("recode") or "", "")


def prior_methods(prior: Recorded | None, prior_sd: float, traits: Mapping[str, Recorded] | None = None) -> str:
    kinds = {facts["type"] for facts in traits.values()} if traits else set(_LINKS)
    units = ["in log odds"] * bool(kinds - {"quantitative"})
    units += ["in SDs of a quantitative trait"] * ("quantitative" in kinds)
    normal = f"a normal prior with mean 0 and SD {prior_sd:g} ({', or '.join(units)})"
    default = "a flat prior" if math.isinf(prior_sd) else normal
    if prior is None:
        return f"Each variant's effect had {default}."
    return (
        f"The effect of a variant with a result in {file_name(prior['file'])} had a normal prior "
        f"{_PRIOR_MODELS[prior['model']]}. Any other had {default}."
    )


def model_cautions(
    traits: Mapping[str, Recorded], people: pl.DataFrame | None, failures: Mapping[str, str]
) -> list[str]:
    cautions = failure_sentences(failures)
    for name, facts in traits.items():
        if rare := [f"{level} ({count})" for level, count in facts["levels"].items() if count < _FEW_IN_LEVEL]:
            cautions.append(f"{name}: few people have level {listed(rare)}, so the model knows little about it.")
    if people is not None and traits:
        at_first = people["remaining"][0]
        name, facts = min(traits.items(), key=lambda item: item[1]["people"])
        if facts["people"] < (1 - _MANY_LOST) * at_first:
            cautions.append(
                f"Only {facts['people']:,} of {at_first:,} people are in the analysis of {name}. The tables of people "
                "kept and lost give the reasons."
            )
    return cautions


def study_blocks(kinship: Recorded | None, people: pl.DataFrame | None, *, with_loco: bool = False) -> list[Block]:
    note = paragraph(kinship["description"], kinship["loco"] * with_loco) if kinship else "none."
    return [f"Kinship: {note}", *([] if people is None else [readable(people, "People kept and lost")])]


def heritability_facts(text: str) -> tuple[str, Sequence[str]]:
    """A short form for a headline, and the rest as a note."""
    estimate, _, note = text.partition("), ")
    if text.startswith("not estimable"):
        return "not estimable", [f"Heritability is {text}."]
    return estimate.replace("95% interval ", "") + ")" * bool(note), [f"Heritability: {note}."] * bool(note)


def _describe(facts: Recorded) -> str:
    has_visits, counts = facts["rows"] > facts["people"], list(facts["levels"].values())
    parts = [facts["type"] + f" with {len(counts)} levels" * (facts["type"] == "ordinal")]
    parts.append(counted(facts["people"], "person", "people"))
    if has_visits:
        parts.append(counted(facts["rows"], "visit"))
    elif facts["type"] == "binary":
        parts[-1] += f" with {counted(counts[1], 'case')}"
    return ", ".join(parts)


def _terms(traits: Mapping[str, Recorded], key: str) -> str:
    """A trait's model lacks a term that is constant in its people, or that is the trait itself."""
    names = dict.fromkeys(name for facts in traits.values() for name in facts[key])
    lacking = {trait: [name for name in names if name not in facts[key]] for trait, facts in traits.items()}
    exceptions = [f"{trait} without {listed(own)}" for trait, own in lacking.items() if own]
    return listed(in_ranges(names), _MOST_COVARIATES) + f" ({listed(exceptions)})" * bool(exceptions)


def _kinship_methods(traits: Mapping[str, Recorded], kinship: Recorded | None) -> str:
    unrelated = [name for name, facts in traits.items() if not has_polygenic_effect(facts, kinship)]
    if kinship is None:
        return "Kinship was not modelled."
    if len(unrelated) == len(traits):
        return "Almost nobody was related, so the model had no polygenic random effect."
    if (count := kinship.get("matrices", 1)) > 1:
        effect = f"a polygenic random effect for each of {count} supplied relationship matrices"
    else:
        effect = f"a polygenic random effect, whose covariance was proportional to {_matrix(kinship)}"
    exception = f"It was left out for {listed(unrelated)}, for lack of relatives." * bool(unrelated)
    return paragraph(f"Relatedness entered as {effect}.", exception)


def _matrix(kinship: Recorded) -> str:
    if kinship["source"] != "built":
        return f"a supplied {'identity-by-state' if kinship.get('scale') == 'ibs' else 'relationship'} matrix"
    variants = counted(kinship["variants"], "variant")
    if kinship["method"] == "sparse":
        removed = f", after {counted(kinship['components'], 'principal component')} of ancestry had been regressed out"
        return f"a sparse genomic relationship matrix of {variants}{removed * bool(kinship['components'])}"
    left_out = ", leaving out the chromosome under test" * bool(kinship.get("loco_chromosomes"))
    return f"a genomic relationship matrix {cite('gcta')} of {variants}{left_out}"
