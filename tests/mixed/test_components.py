import numpy as np
import pytest
from scipy import sparse, special
from scipy.linalg import block_diag
from visit_study import simulate_visits

from kinlocus.errors import InputError
from kinlocus.mixed.components import Component, Mixture
from kinlocus.mixed.components_posterior import probe
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.null_summary import summarise_null


def study(families=40, seed=0):
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(families), rng.integers(1, 5, families))
    person = rng.permutation(np.repeat(np.arange(len(family)), rng.integers(1, 4, len(family))))
    kinship = 0.5 * (family[:, None] == family) + 0.5 * np.eye(len(family))
    components = {
        "dense": Component("dense", person, kinship + 0.01),
        "sparse": Component("sparse", person, sparse.csr_array(kinship)),
        "person": Component("person", person),
        "family": Component("family", family[person]),
        "site": Component("site", family[person] % 4),
        "rater": Component("rater", np.arange(len(person)) // 2),
    }
    covariates = rng.normal(size=(len(person), 1))
    latent = covariates[:, 0] / 2 + rng.normal(size=len(family))[person] + rng.normal(size=families)[family[person]]
    return latent + rng.logistic(size=len(person)), covariates, components


def covariance(component):
    if component.matrix is None:
        return (component.levels[:, None] == component.levels).astype(float)
    return sparse.csr_array(component.matrix).toarray()[np.ix_(component.levels, component.levels)]


def exact_log_posterior(response, covariates, components, sds, residual_sd):
    design = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
    total = 25 + design @ design.T + residual_sd**2 * np.eye(len(response))
    total += sum(sd**2 * covariance(one) for sd, one in zip(sds, components, strict=True))
    standard = (response - response.mean()) / response.std()
    prior = sum(-2 * np.log(sd) - 1 / sd for sd in [*sds, residual_sd])
    return prior - (np.linalg.slogdet(total)[1] + standard @ np.linalg.solve(total, standard)) / 2, total


@pytest.mark.parametrize("names", ["person family", "sparse person site", "dense person", "site", "person rater"])
def test_the_fit_is_the_dense_model_at_its_mode(names):
    response, covariates, known = study()
    components = [known[name] for name in names.split()]
    null = fit_null(response, covariates, components, quantitative=True)
    sds = np.r_[null.fit.state.sigma * np.sqrt(null.data.shares), np.sqrt(null.fit.state.noise[0])]

    def height(sds):
        return exact_log_posterior(response, covariates, components, sds[:-1], sds[-1])

    value, total = height(sds)
    assert null.fit.log_posterior == pytest.approx(value, abs=1e-6)
    assert all(
        height(sds * factors)[0] < value + 0.01 for factors in np.exp(np.kron([[0.1], [-0.1]], np.eye(len(sds))))
    )
    exact, precision = np.linalg.inv(total)[np.ix_(null.order, null.order)], null.fit.precision
    assert np.allclose(precision @ np.eye(len(response)), exact, atol=1e-8)
    # The scan reads the entries themselves.
    entries = block_diag(*(block for batch in precision.blocks.batches for block in batch))
    assert np.allclose(entries - precision.low_rank @ precision.low_rank.T, exact, atol=1e-8)


def test_the_gradient_of_an_ordinal_fit():
    response, covariates, known = study()
    components = [known[name] for name in ("person", "family", "site")]
    null = fit_null(np.digitize(response, [-1, 1]), covariates, components, quantitative=False)
    point = np.array([0.3, -0.4, 0.1])
    heights = [
        [probe(null.mixture, null.data, point + side * move, None)[0].height for move in 0.02 * np.eye(3)]
        for side in (1, -1)
    ]
    assert probe(null.mixture, null.data, point, None)[0].gradient == pytest.approx(
        np.subtract(*heights) / 0.04, abs=0.03
    )


def test_intervals_hold_the_joint_uncertainty():
    """Kinship and a person's own intercept trade against each other. The oracle is a dense grid."""
    response, covariates, known = study(families=25)
    components = [known["sparse"], known["person"]]
    found = summarise_null(fit_null(response, covariates, components, quantitative=True)).variances
    wide, narrow = np.geomspace(0.08, 1.5, 14), np.geomspace(0.5, 1.05, 9)
    grid = np.stack(np.meshgrid(wide, wide, narrow), axis=-1).reshape(-1, 3)
    weights = special.softmax([exact_log_posterior(response, covariates, components, x[:2], x[2])[0] for x in grid])
    exact = dict(zip(["sigma[sparse]", "sigma[person]", "sigma_e"], grid.T * response.std(), strict=True))
    for name, values in (exact | {"heritability": grid[:, 0] ** 2 / np.square(grid).sum(axis=1)}).items():
        sd = np.sqrt(weights @ (values - weights @ values) ** 2)
        assert found[name].mean == pytest.approx(weights @ values, abs=0.15 * sd)
        assert found[name].sd == pytest.approx(sd, rel=0.08)


def test_a_component_without_variance_does_not_mislead_the_surrogate():
    """Its evidence is convex, so the first fits suggest mass at a large SD, where there is none."""
    visits = simulate_visits(1200, 5000, scores=48).visits
    components = [
        Component(name, visits[name].rank("dense").to_numpy().astype(int) - 1) for name in ("IID", "FID", "site")
    ]
    null = fit_null(visits["memory"].to_numpy(), visits.select("age", "sex").to_numpy(), components, quantitative=True)
    points = np.log(null.joint.sds / null.joint.residual_sds[:, None])
    drawn = np.random.default_rng(0).choice(points, 40, p=null.joint.weights)
    falls = [null.fit.log_posterior - probe(null.mixture, null.data, point, None)[0].height for point in drawn]
    assert 1 / np.square(null.joint.weights).sum() > 2000
    assert np.mean(falls) == pytest.approx(1.5, abs=0.6)  # half a chi-square with three degrees of freedom


def test_another_matrix_keeps_the_other_components():
    response, covariates, known = study()
    null = fit_null(response, covariates, [known["dense"], known["person"]], quantitative=True)
    other = known["dense"]._replace(matrix=known["dense"].matrix + 0.3 * np.eye(known["dense"].level_count))
    fit = null.with_kinship(other.matrix).fit
    sds, residual_sd = fit.state.sigma * np.sqrt(null.data.shares), np.sqrt(fit.state.noise[0])
    assert fit.log_posterior == pytest.approx(
        exact_log_posterior(response, covariates, [other, known["person"]], sds, residual_sd)[0]
    )


def test_a_few_large_sites_make_no_large_block():
    rows = np.arange(40_000)
    mixture = Mixture.of([Component("family", rows // 4), Component("site", rows // 4 % 50)])
    assert (mixture.blocks(0).sizes().max(), mixture.indicators.shape[1]) == (4, 50)


def test_large_crossed_intercepts_are_refused():
    rows = np.arange(40_000)
    with pytest.raises(InputError, match="rater has 2,001 levels"):
        Mixture.of([Component("family", rows // 4), Component("rater", rows % 2001)])


@pytest.mark.parametrize("seed", [9, 18, 26])
def test_a_false_peak_far_from_the_fits_gets_no_weight(seed):
    rng = np.random.default_rng(seed)
    markers = rng.normal(size=(150, 60))
    latent = 0.27 * markers @ rng.normal(size=60) + rng.logistic(size=150)
    levels, rows = np.searchsorted(np.quantile(latent, [0.3, 0.55, 0.8]), latent), np.arange(150)
    components = [Component("kinship", rows, markers @ markers.T / 60), Component("family", rows // 3)]
    null = fit_null(levels, np.empty((150, 0)), components, quantitative=False)
    grid = np.mgrid[-1:2.1:0.5, -2.5:1.1:0.5].reshape(2, -1).T
    exact = special.softmax([probe(null.mixture, null.data, point, null.fit)[0].height for point in grid]) @ grid
    assert null.joint.weights @ np.log(null.joint.sds) == pytest.approx(exact, abs=0.08)
