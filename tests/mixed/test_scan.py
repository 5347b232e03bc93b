import gc
import weakref

import numpy as np
import polars as pl
import pytest
from family_data import REFERENCE, null_of, reference, scan, scanner_of, sibships, variants_of
from scipy import optimize, special, stats

from kinlocus.mixed import calibration, likelihood_curves
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.priors import Published

TRAITS = ["stage", "case", "score"]
SIZES = [1, 2, 3, 4, 7] * 24


def z_of(estimates):
    return estimates.beta / estimates.standard_error


def assert_same(first, second, tolerance=2e-3):
    """In units of the standard error."""
    for name in ("beta", "standard_error", "posterior_mean", "posterior_sd", "posterior_lower", "posterior_upper"):
        assert np.abs((getattr(first, name) - getattr(second, name)) / first.standard_error).max() < tolerance, name
    for name in ("log10_p_value", "log10_tail_probability", "log10_bf"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), abs=tolerance, rel=tolerance), name


def with_noise(data, markers, seed=0):
    """The kinship as that many markers would estimate it, in two populations."""
    rng = np.random.default_rng(seed)
    people = len(data.kinship)
    noise = np.triu(rng.normal(0, markers**-0.5, (people, people)), 1)
    ancestry = np.where(np.arange(people) < people // 2, 0.2, -0.2)
    return data._replace(kinship=data.kinship + noise + noise.T + np.outer(ancestry, ancestry))


def maximum_likelihood(levels, covariates, genotype):
    """Plain proportional odds: the genotype's effect and its standard error."""
    design = np.c_[genotype, (covariates - covariates.mean(0)) / covariates.std(0)]

    def loss(parameters):
        eta, edges = design @ parameters[:3], np.r_[-np.inf, np.sort(parameters[3:]), np.inf]
        return -np.log(special.expit(edges[levels + 1] - eta) - special.expit(edges[levels] - eta)).sum()

    start = special.logit(np.cumsum(np.bincount(levels))[:-1] / len(levels))
    best = optimize.minimize(loss, np.r_[0, 0, 0, start], method="BFGS").x
    steps = 1e-3 * np.eye(len(best))
    hessian = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
        for b in steps
    ]
    return best[0], np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6)[0, 0])


@pytest.mark.parametrize("trait", TRAITS)
def test_posteriors_agree_with_nuts(trait):
    truth = pl.read_csv(REFERENCE / "posterior.tsv", separator="\t").filter(trait=trait)
    found, sd = scan(null_of(reference(), trait), reference().genotypes), truth["sd"].to_numpy()
    assert np.abs((found.posterior_mean - truth["mean"].to_numpy()) / sd).max() < 0.12
    assert found.posterior_sd == pytest.approx(sd, rel=0.06)


@pytest.mark.parametrize(("markers", "tolerance"), [(None, 1e-4), (400_000, 0.012), (8_000, 3e-4), (1_000, 3e-4)])
def test_quantitative_test_is_generalised_least_squares(markers, tolerance):
    """The cases reach the walk over families, the compressed matrix without and with its noise, and the whole one."""
    data = sibships(SIZES, 200, seed=1)
    data = with_noise(data, markers) if markers else data
    data.genotypes[np.random.default_rng(0).random(data.genotypes.shape) < 0.02] = np.nan
    null = null_of(data, "score")
    assert scanner_of(null).is_compressed == (markers in (400_000, 8_000))
    found = scan(null, data.genotypes)

    people = len(data.kinship)
    whiten = np.linalg.inv(np.linalg.cholesky(np.eye(people) + np.exp(2 * null.fit.state.log_ratio) * data.kinship))
    basis, _ = np.linalg.qr(whiten @ np.c_[np.ones(people), data.covariates])
    project = (np.eye(people) - basis @ basis.T) @ whiten
    filled = np.where(np.isnan(data.genotypes), np.nanmean(data.genotypes, axis=1, keepdims=True), data.genotypes)
    g, y = filled @ project.T, project @ data.traits["score"]
    beta = g @ y / (g * g).sum(1)
    t = beta * np.sqrt((g * g).sum(1) * (people - 4) / (y @ y - beta * (g @ y)))
    # The covariates' prior, which least squares lacks, moves z by about 0.001.
    assert z_of(found) == pytest.approx(
        np.sign(t) * stats.norm.isf(stats.t.sf(np.abs(t), people - 4)), rel=tolerance, abs=3e-3
    )
    assert np.abs((found.beta - beta) / found.standard_error).max() < 2 * tolerance + 3e-3


@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("markers", [None, 8_000])
def test_results_do_not_depend_on_storage_order_or_neighbours(trait, markers):
    data = sibships(SIZES, 70, seed=2, effect=1.2)
    data = with_noise(data, markers) if markers else data
    data.genotypes[np.random.default_rng(0).random(data.genotypes.shape) < 0.02] = np.nan
    null = null_of(data, trait)
    found = scan(null, data.genotypes)
    assert_same(found, scan(null, data.genotypes, as_dosages=True), 1e-5)

    reordered = scan(null, data.genotypes[:20:-1])
    assert_same(type(found)(*(field[:20:-1] for field in found)), reordered, 1e-5)

    flipped = scan(null, 2 - data.genotypes)
    mirrored = {"posterior_lower": -flipped.posterior_upper, "posterior_upper": -flipped.posterior_lower}
    assert_same(found, flipped._replace(beta=-flipped.beta, posterior_mean=-flipped.posterior_mean, **mirrored))

    order = np.random.default_rng(1).permutation(len(data.kinship))
    shuffled = fit_null(
        data.traits[trait][order],
        data.covariates[order],
        data.kinship[np.ix_(order, order)],
        quantitative=trait == "score",
    )
    assert_same(found, scan(shuffled, data.genotypes[:, order]), 5e-3)


@pytest.mark.parametrize("trait", TRAITS)
def test_the_quadratic_form_of_a_large_cohort_matches_the_full_one(trait, monkeypatch):
    data = sibships([1, 2, 3, 4, 7] * 300, 150, seed=13, frequencies=(0.02, 0.5), effect=0.4)
    data.genotypes[np.random.default_rng(0).random(data.genotypes.shape) < 0.02] = np.nan
    null, published = null_of(data, trait), Published("z", np.random.default_rng(1).normal(size=150), np.ones(150))
    quick = scanner_of(null)
    monkeypatch.setattr(likelihood_curves, "_QUADRATIC_PEOPLE", np.inf)
    full, variants = scanner_of(null), variants_of(data.genotypes)
    assert 0 < np.mean(quick.scan(variants).beta != full.scan(variants).beta) < 1
    whole, plain = full.scan(variants), quick.scan(variants)
    assert np.abs((plain.posterior_mean - whole.posterior_mean) / whole.posterior_sd).max() < 0.05
    assert_same(whole, plain, 0.1)  # Skew moves an interval's far end about twice as much as the mean.
    assert_same(quick.scan(variants), quick.scan(variants_of(data.genotypes, as_dosages=True)), 1e-5)
    assert_same(full.scan_with(variants, published)[0], quick.scan_with(variants, published)[0], 0.07)


@pytest.mark.parametrize("trait", TRAITS)
def test_a_real_effect_moves_the_variance_as_a_refit_does(trait):
    data = sibships([5] * 3000, 1, seed=14, sigma=1.5, frequencies=(0.3, 0.3), effect=0.5, as_sparse=True)
    scanner, variants = scanner_of(null_of(data, trait)), variants_of(data.genotypes)
    scanner._large_z = lambda: np.inf
    bulk = scanner.scan(variants)
    scanner._large_z = lambda: 0
    assert z_of(bulk)[0] > 10
    assert_same(scanner.scan(variants)._replace(log10_tail_probability=bulk.log10_tail_probability), bulk, 0.08)


def test_units_of_trait_and_covariates_do_not_matter():
    data = sibships(SIZES, 30, seed=3)
    found = scan(null_of(data, "score"), data.genotypes)
    grams = data._replace(traits={"score": 1000 * data.traits["score"] + 5e6}, covariates=data.covariates / 1e4)
    in_grams = scan(null_of(grams, "score"), data.genotypes)
    assert in_grams.posterior_mean == pytest.approx(1000 * found.posterior_mean, abs=0.1)
    assert in_grams.log10_bf == pytest.approx(found.log10_bf, abs=1e-4)


@pytest.mark.parametrize("trait", ["stage", "case"])
@pytest.mark.parametrize(("effect", "frequency"), [(0.2, 0.3), (0.7, 0.2), (2.5, 0.3), (2.5, 0.02)])
def test_without_kinship_the_flat_prior_gives_maximum_likelihood(trait, effect, frequency):
    data = sibships([1] * 900, 3, seed=4, sigma=0, frequencies=(frequency, frequency), effect=effect)
    found = scan(null_of(data, trait, related=False), data.genotypes, prior_sd=np.inf)
    beta, error = np.array([maximum_likelihood(data.traits[trait], data.covariates, g) for g in data.genotypes]).T
    assert np.abs((found.beta - beta) / error).max() < 0.1
    assert np.abs((found.posterior_mean - beta) / error).max() < 0.25
    assert found.posterior_sd == pytest.approx(error, rel=0.08)
    assert np.isnan(found.log10_bf).all()


@pytest.mark.parametrize("prior_sd", [0.2, 1.0, 5.0])
def test_interval_tail_and_bayes_factor_match_quadrature(prior_sd):
    """Few carriers among many people: a skewed posterior, and an intercept that hardly moves."""
    rng = np.random.default_rng(5)
    cases = (np.arange(4000) < 400).astype(int)
    genotypes = np.zeros((5, 4000))
    for row, (ill, well) in zip(genotypes, [(0, 12), (1, 7), (4, 4), (6, 0), (14, 11)], strict=True):
        row[rng.choice(400, ill, replace=False)] = row[400 + rng.choice(3600, well, replace=False)] = 1
    found = scan(fit_null(cases, np.empty((4000, 0)), quantitative=False), genotypes, prior_sd=prior_sd)

    effects, intercepts = np.linspace(-25, 25, 5001), np.linspace(-2.6, -1.8, 81)[:, None]
    for variant, genotype in enumerate(genotypes):
        logs = sum(
            np.sum((genotype == g) & (cases == y)) * special.log_expit((2 * y - 1) * (intercepts + g * effects))
            for g in (0, 1)
            for y in (0, 1)
        )
        ratio = np.exp(special.logsumexp(logs, axis=0) - special.logsumexp(logs[:, 2500]))
        mass = ratio * stats.norm.pdf(effects, 0, prior_sd) * 0.01
        density = mass / mass.sum()
        mean = density @ effects
        sd = np.sqrt(density @ (effects - mean) ** 2)
        inside = effects[np.argsort(-density)[: np.searchsorted(np.cumsum(np.sort(density)[::-1]), 0.95) + 1]]
        tail = 2 * density[effects * mean < 0].sum() + density[2500]
        expected = mean, sd, inside.min(), inside.max()
        assert [field[variant] for field in found[3:7]] == pytest.approx(expected, abs=0.1 * sd)
        assert found.log10_tail_probability[variant] == pytest.approx(np.log10(tail), abs=0.03)
        assert found.log10_bf[variant] == pytest.approx(np.log10(mass.sum()), abs=0.02)


@pytest.mark.parametrize("related", [True, False])
def test_separation_leaves_a_finite_effect_whose_ratio_gives_the_p_value(related):
    data = sibships([4] * 150, 1, seed=6, prevalence=0.08)
    cases = data.traits["case"]
    genotypes = np.zeros((4, 600))
    genotypes[0, np.flatnonzero(cases)[:6]] = genotypes[1, np.flatnonzero(cases == 0)[::40]] = 1
    genotypes[2, np.flatnonzero(cases == 0)[::5]] = 1
    genotypes[3] = cases
    null = null_of(data, "case", related)
    found = scan(null, genotypes)
    assert np.isfinite(np.array(found)).all()
    assert np.array_equal(np.sign(found.beta), [1, -1, -1, 1])
    assert np.abs(found.beta).max() < 12
    assert np.log10(2) + stats.norm.logsf(np.abs(z_of(found))) / np.log(10) == pytest.approx(found.log10_p_value)

    flat = scan(null, genotypes, prior_sd=np.inf)
    assert np.array_equal(flat.beta, found.beta)
    assert np.isnan(flat.posterior_mean).all()


@pytest.mark.parametrize("trait", TRAITS)
def test_the_prior_leaves_the_test_alone(trait):
    data = sibships(SIZES, 200, seed=7, frequencies=(0.01, 0.5), effect=1.5)
    genotypes = data.genotypes[data.genotypes.sum(1) >= 5]
    null = null_of(data, trait)
    usual, narrow = scan(null, genotypes), scan(null, genotypes, prior_sd=0.05)
    assert all(np.array_equal(one, other) for one, other in zip(usual[:3], narrow[:3], strict=True))


@pytest.mark.parametrize("trait", TRAITS)
def test_a_variant_that_is_a_covariate_is_not_tested(trait):
    data = sibships(SIZES, 3, seed=8, frequencies=(0.3, 0.4))
    found = scan(null_of(data._replace(covariates=np.c_[data.covariates, data.genotypes[0]]), trait), data.genotypes)
    assert np.isnan(np.array(found)[:, 0]).all()
    assert np.isfinite(np.array(found)[:, 1:]).all()


def test_rare_variants_are_calibrated_with_few_cases():
    passed = tested = 0
    for seed in range(6):
        data = sibships([5] * 100, 6000, seed=seed, frequencies=(0.02, 0.02), prevalence=0.08)
        found = scan(null_of(data, "case"), data.genotypes[data.genotypes.sum(1) >= 5])
        passed, tested = passed + (found.log10_p_value < np.log10(0.002)).sum(), tested + len(found.beta)
    assert 0.55 < passed / tested / 0.002 < 1.35


@pytest.mark.parametrize("trait", TRAITS)
def test_chi_square_averages_one_in_a_small_cohort(trait):
    data = sibships([5] * 40, 20_000, seed=12, frequencies=(0.2, 0.5))
    assert np.mean(z_of(scan(null_of(data, trait), data.genotypes)) ** 2) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("trait", ["stage", "case"])
def test_beta_is_on_the_scale_of_plain_regression(trait):
    data = sibships([4] * 1200, 1, seed=9, sigma=2.0, frequencies=(0.3, 0.3), effect=1.5)
    found = scan(null_of(data, trait), data.genotypes)
    assert found.beta[0] == pytest.approx(
        maximum_likelihood(data.traits[trait], data.covariates, data.genotypes[0])[0], rel=0.06
    )
    assert found.posterior_mean[0] == pytest.approx(1.5, abs=3 * found.posterior_sd[0])


@pytest.mark.parametrize("trait", TRAITS)
def test_an_overwhelming_variant_keeps_its_p_value(trait):
    data = sibships([3] * 1500, 1, seed=10, frequencies=(0.4, 0.4), effect=4.0)
    found = scan(null_of(data, trait), data.genotypes)
    assert -1500 < found.log10_p_value[0] < -308
    assert found.log10_tail_probability[0] < -308
    assert found.posterior_mean[0] == pytest.approx(4, abs=3 * found.posterior_sd[0])


@pytest.mark.parametrize("freedom", [8, 50, 5000])
def test_student_z_matches_the_t_distribution(freedom):
    t = np.array([0.01, 1, 3, 8, 20])
    expected = stats.norm.isf(stats.t.sf(t, freedom))
    assert calibration.student_z(t / np.sqrt(freedom + t**2), freedom) == pytest.approx(expected, rel=2e-4)


def test_no_variants_give_no_rows():
    data = sibships(SIZES, 1, seed=11)
    assert len(scanner_of(null_of(data, "stage")).scan(variants_of(data.genotypes).take(np.arange(0))).beta) == 0


@pytest.mark.parametrize("chromosomes", [3, 20])
@pytest.mark.parametrize("is_quantitative", [False, True])
def test_leaving_out_a_chromosome_with_a_major_locus_equals_a_fit_without_it(chromosomes, is_quantitative):
    rng = np.random.default_rng(2)
    genotypes = rng.binomial(2, 0.4, (600, 200)).astype(float)
    genotypes[1:8] = genotypes[0]  # LD gives the locus weight in the kinship
    standard, per_chromosome = stats.zscore(genotypes, axis=1), 600 // chromosomes
    latent = 2 * genotypes[0] + rng.normal(0, 0.05, 600) @ standard + rng.logistic(size=200)
    trait = latent if is_quantitative else np.searchsorted(np.quantile(latent, [0.3, 0.6]), latent)

    def fitted(kinship):
        return fit_null(trait, np.empty((200, 0)), kinship, quantitative=is_quantitative)

    whole = fitted(standard.T @ standard / 600)
    for start in (0, per_chromosome):
        rest = np.delete(standard, np.s_[start : start + per_chromosome], axis=0)
        kinship, tested = rest.T @ rest / len(rest), genotypes[start : start + 20]
        found, expected = scan(whole.with_kinship(kinship), tested), scan(fitted(kinship), tested)
        assert np.abs((found.posterior_mean - expected.posterior_mean) / expected.posterior_sd).max() < 0.1
        assert found.posterior_sd == pytest.approx(expected.posterior_sd, rel=0.08)


def test_a_scanner_is_freed_without_the_garbage_collector():
    """A scan makes one for each chromosome, and each holds several dense matrices."""
    scanner = scanner_of(null_of(sibships(SIZES, 1, seed=0), "stage"))
    watched = weakref.ref(scanner)
    gc.disable()
    try:
        del scanner
        assert watched() is None
    finally:
        gc.enable()
