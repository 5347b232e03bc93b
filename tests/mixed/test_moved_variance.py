"""Variants that change what the genetic variance looks like, against integration over both variances."""

import numpy as np
import pytest
from family_data import scan, scanner_of, variants_of
from scipy import special

from kinlocus.mixed.components import Component
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.priors import Published


def exact_posteriors(trait, kinship, genotypes):
    """The mean, SD and two-sided tail under an N(0, 1) effect on the standardised trait, with a flat intercept."""
    values, vectors = np.linalg.eigh(kinship)
    columns = vectors.T @ np.c_[np.ones(len(trait)), trait / trait.std(), genotypes.T]
    log_noise, parts = np.linspace(-4, 0.7, 200)[:, None], []
    for log_ratio in np.linspace(-4, 3.5, 100):
        weights = 1 / (np.exp(2 * log_ratio) * values + 1)
        products = columns.T * weights @ columns
        left = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
        noise = np.exp(2 * log_noise)
        score, information = left[0, 1:] / noise, left.diagonal()[1:] / noise + 1
        height = np.log(weights).sum() - np.log(products[0, 0]) - (len(trait) - 1) * np.log(noise) - left[0, 0] / noise
        height = (height + score**2 / information - np.log(information)) / 2
        height -= sum(2 * log_sd + np.exp(-log_sd) for log_sd in (log_noise, log_noise + log_ratio))
        parts.append((height, score / information, information**-0.5))
    heights, means, sds = map(np.concatenate, zip(*parts, strict=True))
    weights = special.softmax(heights, axis=0)
    mean, above = (weights * means).sum(axis=0), (weights * special.ndtr(means / sds)).sum(axis=0)
    sd = np.sqrt((weights * (sds**2 + (means - mean) ** 2)).sum(axis=0))
    return mean * trait.std(), sd * trait.std(), 2 * np.minimum(above, 1 - above)


def both_scans(trait, kinship, genotypes):
    """The plain scan, and one with the same prior given as a published study."""
    null = fit_null(trait, np.empty((len(trait), 0)), kinship, quantitative=True)
    published = Published("effect", np.zeros(len(genotypes)), np.full(len(genotypes), trait.std()))
    return scan(null, genotypes), scanner_of(null).scan_with(variants_of(genotypes), published)[0]


def strains(rng, count, size, heritability, likeness):
    kinship = np.kron(np.eye(count), np.full((size, size), likeness) + (1 - likeness) * np.eye(size))
    covariance = heritability * kinship + (1 - heritability) * np.eye(count * size)
    return kinship, np.linalg.cholesky(covariance) @ rng.standard_normal(count * size)


def test_a_major_locus_outside_the_kinship_raises_the_ratio_of_variances():
    rng = np.random.default_rng(0)
    kinship, trait = strains(rng, 100, 4, 0.9, 0.9)
    genotypes = rng.binomial(2, 0.4, (1, 400)).astype(float)
    trait += 3 * genotypes[0]
    mean, sd, _ = exact_posteriors(trait, kinship, genotypes)
    for found in both_scans(trait, kinship, genotypes):
        assert found.posterior_mean == pytest.approx(mean, abs=0.05 * sd[0])
        assert found.posterior_sd == pytest.approx(sd, rel=0.02)


@pytest.mark.parametrize(("count", "size", "heritability"), [(10, 20, 0.02), (5, 16, 0.6)])
@pytest.mark.parametrize("is_informed", [False, True])
def test_variants_that_differ_mostly_between_a_few_families(count, size, heritability, is_informed):
    rng = np.random.default_rng(1)
    kinship, trait = strains(rng, count, size, heritability, 0.5)
    frequencies = np.repeat(rng.beta(0.15, 0.15, (150, count)), size, axis=1)
    genotypes = rng.binomial(2, frequencies).astype(float)
    genotypes = genotypes[genotypes.std(axis=1) > 0.3]
    found = both_scans(trait, kinship, genotypes)[is_informed]
    mean, sd, tail = exact_posteriors(trait, kinship, genotypes)
    assert np.abs((found.posterior_mean - mean) / sd).max() < 0.2
    assert found.posterior_sd == pytest.approx(sd, rel=0.12)
    assert found.log10_tail_probability == pytest.approx(np.log10(tail), abs=0.15)


@pytest.mark.parametrize("follows_strains", [True, False])
@pytest.mark.parametrize("as_matrix", [True, False])
def test_p_values_hold_among_inbred_strains(follows_strains, as_matrix):
    """The prior holds sigma far below its true value of 5."""
    rng, squares = np.random.default_rng(2), []
    kinship = np.kron(np.eye(25), np.ones((8, 8))) if as_matrix else [Component("strain", np.arange(200) // 8)]
    for _ in range(4):
        liability = np.repeat(5 * rng.standard_normal(25), 8) + rng.logistic(size=200)
        levels = np.searchsorted(np.quantile(liability, [0.2, 0.5, 0.9]), liability)
        null = fit_null(levels, np.empty((200, 0)), kinship, quantitative=False)
        genotypes = 2.0 * (rng.random((1000, 200)) < 0.4)
        found = scan(null, np.repeat(genotypes[:, :25], 8, axis=1) if follows_strains else genotypes)
        squares.append((found.beta / found.standard_error) ** 2)
    assert np.mean(squares) == pytest.approx(1, abs=0.08)


def test_a_random_intercept_of_few_levels_uses_up_no_variant():
    """Its levels are columns of the design, and must give what the same groups give as a matrix."""
    rng, strain = np.random.default_rng(3), np.repeat(np.arange(20), 10)
    genotypes = 2.0 * (rng.random((30, 20)) < 0.4)[:, strain]
    covariates = np.c_[rng.standard_normal(200), genotypes[0]]
    trait = rng.standard_normal(20)[strain] + rng.standard_normal(200)
    as_columns, as_matrix = (
        scan(fit_null(trait, covariates, kinship, quantitative=True), genotypes)
        for kinship in ([Component("strain", strain)], np.kron(np.eye(20), np.ones((10, 10))))
    )
    assert np.isnan(as_columns.beta).tolist() == [True] + [False] * 29
    assert as_columns.log10_p_value[1:] == pytest.approx(as_matrix.log10_p_value[1:], abs=0.02)
    assert np.abs((as_columns.posterior_mean - as_matrix.posterior_mean) / as_matrix.posterior_sd)[1:].max() < 0.05
    assert as_columns.posterior_sd[1:] == pytest.approx(as_matrix.posterior_sd[1:], rel=0.04)
