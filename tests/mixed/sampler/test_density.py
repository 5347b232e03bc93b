"""The whitened density against the model written out densely, with no sampling and no compilation."""

import numpy as np
import pytest
from family_data import sibships
from scipy import sparse, special, stats

from kinlocus.mixed.components import Component
from kinlocus.mixed.sampler import EffectPrior, Model
from kinlocus.mixed.sampler.density import log_excess, white_size
from kinlocus.mixed.sampler.pilot import Layout, first_guess


def visits(trait, component_count):
    data = sibships([1, 2, 2, 3, 1, 3], 1, seed=5)
    person = np.random.default_rng(2).permutation(np.repeat(np.arange(12), 1 + (component_count > 1)))
    rng, kinship = np.random.default_rng(4), sparse.csr_array(data.kinship)
    components = [Component("person", person), Component("site", rng.integers(3, size=len(person)))]
    components = [*components[: component_count - 1], Component("kinship", person, kinship)][:component_count]
    response = (
        rng.normal(size=len(person)) if trait == "score" else np.arange(len(person)) % {"case": 2, "stage": 4}[trait]
    )
    return Model(response, rng.normal(5, 2, (len(person), 2)), components, trait == "score"), rng.normal(
        size=len(person)
    )


def dense_log_prior(model, head):
    """In the head's coordinates: logs of the SDs, and coefficients and log gaps in units of the stretch."""
    effect, coefficients, log_gaps, *log_sds = model.split(head)
    log_sds, cuts = np.concatenate(log_sds), np.r_[0, np.cumsum(np.exp(log_gaps))]
    total = stats.norm.logpdf([effect, *coefficients[1:]]).sum() + log_gaps.sum() + log_sds.sum()
    return (
        total
        + stats.norm.logpdf(cuts - cuts.mean() - coefficients[0], 0, 5).sum()
        + stats.invgamma.logpdf(np.exp(log_sds), 2).sum()
    )


def dense_log_likelihood(model, head, genotypes, random):
    """From the parameters as the user gets them. `random` is [rows, draws] of the summed random effects."""
    found = model.parameters(head)
    eta = (model.covariates @ found.coefficients + genotypes * found.effect)[:, None] + random * model.unit
    if model.quantitative:
        return stats.norm.logpdf(model.response[:, None], found.baseline + eta, found.residual_sd).sum(axis=0)
    edges = np.r_[-np.inf, found.baseline, np.inf][:, None]
    return np.log(special.expit(edges[model.response + 1] - eta) - special.expit(edges[model.response] - eta)).sum(
        axis=0
    )


@pytest.mark.parametrize(
    ("trait", "component_count"), [("stage", 0), ("stage", 3), ("case", 1), ("score", 1), ("score", 3)]
)
def test_the_marginal_density_of_the_parameters_is_the_models(trait, component_count):
    """Averaging over the white coordinates must give what averaging the likelihood over the prior of u gives."""
    model, genotypes = visits(trait, component_count)
    rng, layout = np.random.default_rng(0), Layout(model, first_guess(model), "cpu")
    (variant,) = layout.variants(genotypes[None], EffectPrior.of(1))
    variant = variant._replace(genotypes=variant.genotypes[:, None], projected=variant.projected[:, None])
    differences = []
    for _ in range(3):
        head = layout.pilot.centre + 0.25 * rng.normal(size=len(layout.pilot.centre))
        white = rng.normal(size=(white_size(layout.target), 20_000))
        ours = log_excess(layout.target, variant, np.repeat(head[:, None], 20_000, axis=1), white)[0]

        covariance = np.zeros((len(genotypes),) * 2)
        for sd, (_, levels, matrix) in zip(np.exp(model.split(head).log_sds), model.components, strict=True):
            covariance += sd**2 * (np.eye(12) if matrix is None else matrix.toarray())[np.ix_(levels, levels)]
        if model.quantitative:
            found = model.parameters(head)
            mean = found.baseline + model.covariates @ found.coefficients + genotypes * found.effect
            covariance = covariance * model.unit**2 + found.residual_sd**2 * np.eye(len(mean))
            theirs = stats.multivariate_normal.logpdf(model.response, mean, covariance)
        else:
            random = rng.multivariate_normal(np.zeros(len(genotypes)), covariance, 100_000, method="eigh").T
            theirs = special.logsumexp(dense_log_likelihood(model, head, genotypes, random))
        differences.append(special.logsumexp(np.asarray(ours, float)) - theirs - dense_log_prior(model, head))
    assert np.ptp(differences) < (0.002 if component_count == 0 or (trait, component_count) == ("score", 1) else 0.08)
