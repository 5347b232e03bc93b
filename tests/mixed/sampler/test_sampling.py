import numpy as np
import pytest
from scipy import special

from kinlocus.mixed import priors
from kinlocus.mixed.sampler import EffectPrior, Model, Sampler, Settings


def exact_log_density(response, genotypes, effects):
    """Of the likelihood without covariates or kinship, with the intercept and sigma_e integrated out."""
    standard, sds = (response - response.mean()) / response.std(), np.geomspace(0.05, 8, 500)[:, None]
    squares = standard @ standard - 2 * effects * (genotypes @ standard) + effects**2 * (genotypes @ genotypes)
    logs = (
        -squares / (2 * sds**2) - (len(response) + 1) * np.log(sds) - 1 / sds - np.log(25 + sds**2 / len(response)) / 2
    )
    return special.logsumexp(logs, axis=0)


def test_two_peaks_and_tails_far_beyond_the_draws_match_quadrature():
    rng = np.random.default_rng(8)
    genotypes = rng.binomial(2, 0.3, (3, 300)).astype(float)
    genotypes -= genotypes.mean(axis=1, keepdims=True)
    response = 2.0 * genotypes[0] + rng.normal(size=300)
    # The last variant says little, and what it says conflicts with its prior.
    genotypes[2] = -(response - response.mean()) / 700 + genotypes[2] / 80
    published = priors.Priors("z", np.array([np.nan, 3.0, 3.5]), np.ones(3))
    prior = EffectPrior.of(3, 1.0, published)
    model = Model(response, np.empty((300, 0)), [], True)
    found = list(Sampler(model, Settings(min_ess=4000), 3, "z").sample(genotypes, prior))

    effects = np.sinh(np.linspace(-6, 6, 8000)) / 2
    heights = prior.log_density(effects[:, None]) + np.log(np.gradient(effects))[:, None]
    for row, draws in enumerate(found):
        logs = special.log_softmax(exact_log_density(response, genotypes[row], effects) + heights[:, row])
        below = np.cumsum(np.exp(logs))
        points = np.interp([0.1, 0.3, 0.5, 0.7, 0.9], below, effects) * response.std()
        assert (draws.effect[..., None] < points).mean(axis=(0, 1)) == pytest.approx(
            [0.1, 0.3, 0.5, 0.7, 0.9], abs=0.025
        )
        log_tail = np.log(2) + min(special.logsumexp(logs[effects < 0]), special.logsumexp(logs[effects > 0]))
        assert draws.log_tail == pytest.approx(log_tail, abs=4 * draws.log_tail_error + 0.05)
        assert draws.converged and draws.log_tail_error < 1
    assert found[0].log_tail < -100 and not found[0].tail_is_counted
    assert found[2].tail_is_counted and found[2].log_tail > np.log(0.1)
