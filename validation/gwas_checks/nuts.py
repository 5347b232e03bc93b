"""The exact posterior of each variant's effect, by BlackJAX's NUTS. It shares no code with kinlocus."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

WARM_UP, DRAWS = 400, 3000


def sample_effects(response, covariates, kinship, genotypes, *, quantitative):
    """Draws of the effect, [variants, DRAWS], with one chain a variant. `genotypes` is [variants, people]."""
    values, vectors = np.linalg.eigh(kinship)
    values = values.clip(0)
    design = (covariates - covariates.mean(0)) / covariates.std(0)
    genotypes = genotypes - genotypes.mean(1, keepdims=True)
    if quantitative:
        unit = response.std()
        standard = (response - response.mean()) / unit
        density, start = _gaussian(vectors.T @ standard, vectors.T @ np.c_[np.ones(len(design)), design], values)
        genotypes = genotypes @ vectors
    else:
        unit = 1
        density, start = _cumulative_logit(response, design, vectors * np.sqrt(values))

    @jax.jit
    @jax.vmap
    def chain(key, genotype):
        def log_density(position):
            return density(position, genotype)

        warm_key, key = jax.random.split(key)
        adaptation = blackjax.window_adaptation(blackjax.nuts, log_density, max_num_doublings=6)
        (state, tuning), _ = adaptation.run(warm_key, start, WARM_UP)
        nuts = blackjax.nuts(log_density, **tuning)

        def step(state, key):
            state, _ = nuts.step(key, state)
            return state, state.position["effect"]

        return jax.lax.scan(step, state, jax.random.split(key, DRAWS))[1]

    return unit * np.asarray(chain(jax.random.split(jax.random.key(1), len(genotypes)), genotypes), float)


def _log_sd_prior(log_sd):
    return -2 * log_sd - jnp.exp(-log_sd)


def _gaussian(response, design, eigenvalues):
    """In the kinship's eigenbasis, where u integrates out."""
    prior_sd = np.r_[5, np.ones(design.shape[1] - 1)]

    def density(at, genotype):
        variance = jnp.exp(2 * at["log_sds"][0]) * eigenvalues + jnp.exp(2 * at["log_sds"][1])
        misfit = response - design @ at["beta"] - genotype * at["effect"]
        prior = _log_sd_prior(at["log_sds"]).sum() - (at["effect"] ** 2 + ((at["beta"] / prior_sd) ** 2).sum()) / 2
        return prior - (misfit**2 / variance + jnp.log(variance)).sum() / 2

    return density, {"effect": jnp.zeros(()), "beta": jnp.zeros(design.shape[1]), "log_sds": jnp.full(2, -0.4)}


def _cumulative_logit(levels, design, root):
    count = levels.max() + 1
    one_hot = np.eye(count)[levels]

    def density(at, genotype):
        sigma = jnp.exp(at["log_sigma"])
        stretch = jnp.sqrt(1 + 0.346 * sigma**2)
        # Cut points and coefficients are sampled in units of the stretch, in which their priors are standard.
        unit_cuts = at["first_cut"] + jnp.r_[0, jnp.cumsum(jnp.exp(at["log_gaps"]))]
        cuts = stretch * unit_cuts
        eta = stretch * design @ at["beta"] + genotype * at["effect"] + sigma * (root @ at["white"])
        lower, upper = one_hot @ jnp.r_[-500.0, cuts], one_hot @ jnp.r_[cuts, 500.0]
        likelihood = -(jax.nn.softplus(eta - upper) + jax.nn.softplus(lower - eta)).sum()
        likelihood += one_hot.sum(0)[1:-1] @ jnp.log(-jnp.expm1(-jnp.diff(cuts)))
        squares = at["effect"] ** 2 + at["beta"] @ at["beta"] + unit_cuts @ unit_cuts / 25 + at["white"] @ at["white"]
        return likelihood - squares / 2 + _log_sd_prior(at["log_sigma"]) + at["log_gaps"].sum()

    shapes = {"effect": (), "log_sigma": (), "first_cut": (), "log_gaps": count - 2}
    return density, {
        name: jnp.zeros(shape) for name, shape in {**shapes, "beta": design.shape[1], "white": len(root)}.items()
    }
