import numpy as np
import pytest
from family_data import null_of, reference, sibships
from scipy import integrate, sparse, special, stats

from kinlocus.kernels.logistic_normal import interval_terms
from kinlocus.mixed.blocks import into_blocks
from kinlocus.mixed.conditional import fit_at
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.null_summary import summarise_null
from kinlocus.mixed.population_scale import _log_odds_above
from kinlocus.mixed.sites import foresee

SIZES = [1, 2, 3, 5, 8] * 12


@pytest.mark.parametrize("edges", [(-np.inf, 0.7), (-1.0, 0.2), (6.0, np.inf), (-14.0, -9.0)])
@pytest.mark.parametrize("variance", [0.01, 1.0, 81.0])
def test_averaged_likelihood_matches_quadrature(edges, variance):
    def value(lower, upper):
        def integrand(x):
            shift = x * np.sqrt(variance)
            return stats.norm.pdf(x) * (special.expit(upper - shift) - special.expit(lower - shift))

        return np.log(integrate.fixed_quad(integrand, -12, 12, n=1000)[0])

    step = 1e-2
    grid = np.array([[value(edges[0] + i * step, edges[1] + j * step) for j in (-1, 0, 1)] for i in (-1, 0, 1)])
    in_lower, in_upper = np.gradient(grid, step)
    bends = np.diff(grid[:, 1], 2)[0] / step**2, np.gradient(in_lower, step)[1][1, 1], np.diff(grid[1], 2)[0] / step**2
    assert interval_terms(*edges, variance) == pytest.approx(
        (grid[1, 1], in_lower[1, 1], in_upper[1, 1], *bends), abs=2e-4
    )


def test_blocks_rebuild_a_shuffled_matrix():
    shuffle = np.random.default_rng(0).permutation(sum(SIZES))
    kinship = sibships(SIZES, 1, seed=0).kinship[np.ix_(shuffle, shuffle)]
    blocks, order = into_blocks(sparse.csr_array(kinship))
    assert sorted(blocks.sizes()) == sorted(SIZES)
    assert np.array_equal(blocks @ np.eye(len(order)), kinship[np.ix_(order, order)])


@pytest.mark.parametrize("trait", ["stage", "case", "score"])
def test_precision_is_the_dense_inverse(trait):
    data = sibships([*SIZES, 60], 1, seed=1)
    null = null_of(data, trait)
    state, design = null.fit.state, null.data.design
    covariance = np.diag(state.noise) + state.sigma**2 * data.kinship[np.ix_(null.order, null.order)]
    covariance += design * null.fit.precision.prior_variance @ design.T
    assert null.fit.precision @ np.eye(len(design)) == pytest.approx(np.linalg.inv(covariance), abs=1e-9)
    assert null.fit.precision.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])


@pytest.mark.parametrize("trait", ["stage", "case", "score"])
def test_slope_is_the_derivative_of_the_log_posterior(trait):
    data = null_of(sibships(SIZES, 1, seed=2), trait).data
    below, here, above = (fit_at(data, log_ratio) for log_ratio in (0.68, 0.7, 0.72))
    assert here.slope == pytest.approx((above.log_posterior - below.log_posterior) / 0.04, rel=0.01, abs=0.02)


@pytest.mark.parametrize("trait", ["stage", "case"])
def test_foreseen_sites_are_close_and_do_not_change_the_fit(trait):
    data = null_of(sibships(SIZES, 1, seed=2), trait).data
    known = [fit_at(data, log_ratio).state for log_ratio in (0.1, 0.4, 0.4001, 0.7)]
    fresh = fit_at(data, 1.0)
    errors = [np.abs(np.log(state.noise / fresh.state.noise)).max() for state in (foresee(known, 1.0), known[-1])]
    assert errors[0] < errors[1] / 4
    assert foresee(known, 3.0) is known[-1]
    assert fit_at(data, 1.0, *known).residual == pytest.approx(fresh.residual, abs=2e-4)


def clones(seed, people, size, likeness, shares):
    """Groups of nearly the same genome, as in inbred strains, and a trait that is nearly all genetic."""
    rng, block = np.random.default_rng(seed), np.full((size, size), likeness) + (1 - likeness) * np.eye(size)
    genetic = 10 * (rng.standard_normal((people // size, size)) @ np.linalg.cholesky(block).T).ravel()
    covariates = rng.standard_t(2, (people, 2))
    liability = genetic + covariates[:, 0] + rng.logistic(size=people)
    levels = np.searchsorted(np.quantile(liability, shares), liability)
    return fit_null(
        levels, covariates, sparse.block_diag([sparse.coo_array(block)] * (people // size)), quantitative=False
    )


@pytest.mark.parametrize(("size", "shares"), [(50, [0.5]), (12, [0.1, 0.5, 0.9]), (5, [0.97])])
def test_fits_of_clones_settle_from_a_distant_start(size, shares):
    null = clones(0, 600, size, 0.99, shares)
    for log_ratio in (-0.6, 2.5):
        from_afar, fresh = fit_at(null.data, log_ratio, null.fit.state), fit_at(null.data, log_ratio)
        assert from_afar.log_posterior == pytest.approx(fresh.log_posterior, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_grid_is_spaced_by_the_posterior_sd(seed):
    null = clones(seed, 1000, 2, 0.5, [0.03, 0.06, 0.97])
    below, here, above = null.grid[null.centre - 1 : null.centre + 2]
    bend = 2 * here.log_posterior - below.log_posterior - above.log_posterior
    assert 1 < bend < 3 or above.state.log_ratio - here.state.log_ratio == pytest.approx(0.55)


def test_likelihood_under_a_very_wide_normal_is_normal():
    sd = np.sqrt(1e5 + np.pi**2 / 3)
    value, _, slope, *_ = interval_terms(-np.inf, -500.0, 1e5)
    assert value == pytest.approx(stats.norm.logcdf(-500 / sd), abs=1e-4)
    assert slope == pytest.approx(stats.norm.pdf(-500 / sd) / stats.norm.cdf(-500 / sd) / sd, rel=1e-4)


@pytest.mark.parametrize("variance", [0.04, 7.0, 400.0])
def test_tabulated_log_odds_match_quadrature(variance):
    edges = np.array([-30, -4.2, -0.3, 0, 0.01, 2.7, 11])
    noise, weights = np.linspace(-14, 14, 20001, retstep=True)
    weights *= stats.norm.pdf(noise)
    above, below = (special.expit(noise * variance**0.5 - sign * edges[:, None]) @ weights for sign in (1, -1))
    assert _log_odds_above(edges, variance) == pytest.approx(np.log(above / below), abs=1e-4)


@pytest.mark.parametrize(("trait", "mean", "sd"), [("stage", 1.42, 0.30), ("case", 2.0, 0.59), ("score", 10.0, 1.07)])
def test_sigma_agrees_with_nuts(trait, mean, sd):
    """NUTS's figures are those of the reference variants without an effect."""
    sigma = summarise_null(null_of(reference(), trait)).variances["sigma"]
    assert sigma.mean == pytest.approx(mean, abs=0.15 * sd)
    assert sigma.sd == pytest.approx(sd, rel=0.1)


def test_parameters_come_back_in_the_users_units():
    data = sibships([1] * 3000, 1, seed=3)
    summary = summarise_null(null_of(data, "score", related=False))
    design = np.c_[np.ones(3000), data.covariates]
    fitted, squares, *_ = np.linalg.lstsq(design, data.traits["score"])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 2997)
    estimates = [*summary.baseline, *summary.covariates]
    assert [estimate.mean for estimate in estimates] == pytest.approx(fitted, abs=2e-3)
    assert [estimate.sd for estimate in estimates] == pytest.approx(errors, rel=2e-3)
    assert summary.variances["sigma_e"].mean == pytest.approx(np.sqrt(squares[0] / 2997), rel=2e-3)


def test_a_trait_with_no_heritability_has_an_interval_near_zero():
    share = summarise_null(null_of(sibships([4] * 700, 1, seed=4, sigma=0), "score")).variances["heritability"]
    assert 0 < share.lower < share.mean < share.upper < 0.15


@pytest.mark.parametrize(("pairs", "expected"), [(5, False), (40, True)])
def test_random_effect_is_left_out_where_almost_nobody_is_related(pairs, expected):
    assert null_of(sibships([2] * pairs + [1] * 900, 1, seed=5), "case").has_random_effect == expected


def test_a_trait_that_never_differs_within_families_is_fitted():
    data = sibships([5] * 60, 1, seed=6)
    null = fit_null(np.repeat(np.arange(60) % 2, 5), data.covariates, data.kinship, quantitative=False)
    assert summarise_null(null).variances["heritability"].lower > 0.8
